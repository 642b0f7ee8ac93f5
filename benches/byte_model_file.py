"""A byte-ner with random weights, as a PyTorch model and as a spanwise model file."""

import gzip
import io
import json
import re
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from subword_nmt.apply_bpe import BPE
from torch import Tensor

from byte_ner import ByteNer, Dropouts, Sizes
from columns import Label, joint
from model_file import DESCRIPTION_KEY

PRESETS = Path(__file__).parents[1] / "presets"

# A text, and its entities under the keys of a JSON Lines corpus.
Document = dict[str, Any]


def read_jnlpba(data: Path) -> tuple[list[Document], list[str]]:
    """JNLPBA's test abstracts, which are ASCII, and the lines of the paper's BPE codes."""
    abstracts, codes = (
        gzip.decompress((data / name).read_bytes()).decode().splitlines()
        for name in ("jnlpba/test.jsonl.gz", "bytener/pmc_codes_file_ALL_50000.gz")
    )
    return [json.loads(line) for line in abstracts], codes


def preset(name: str) -> dict[str, dict[str, Any]]:
    own = tomllib.loads((PRESETS / f"{name}.toml").read_text(encoding="utf-8"))
    base = preset(own.pop("extends")) if "extends" in own else {}
    return base | {section: base.get(section, {}) | values for section, values in own.items()}


class ByteModel:
    """The `byte-ner` preset with `changes`, over the types and the BPE units of `documents`."""

    def __init__(self, documents: Sequence[Document], codes: Sequence[str], *changes: Mapping[str, Any]) -> None:
        self.settings = settings = preset("byte-ner")
        self.training = settings.pop("train")
        for section, values in (item for change in changes for item in change.items()):
            settings[section] |= values
        self.bpe = BPE(io.StringIO("\n".join(codes)), merges=settings["bpe"]["merges"])
        units = {unit for document in documents for unit in self.bpe.segment_tokens(document["text"].split())}
        # Number 0 stands for what is unknown.
        self.units = {unit: number for number, unit in enumerate(sorted(units), 1)}
        types = sorted({entity["label"] for document in documents for entity in document["entities"]})
        self.tags = ["O", *(f"{place}-{kind}" for place in "BIES" for kind in types)]

        stack = settings["convolutions"]
        tables = {"bytes": (257, settings["bytes"]["size"]), "bpe": (len(units) + 1, settings["bpe"]["size"])}
        shape = {key: stack[key] for key in ("layers", "filters", "width", "dense")}
        dropouts = Dropouts(settings["bytes"]["dropout"], settings["encoder"]["dropout"], stack["dropout"])
        self.model = ByteNer(Sizes(tables, **shape, units=settings["encoder"]["units"]), dropouts, self.tags)
        torch.manual_seed(1)
        for name, parameter in self.trained().items():
            # Large enough that the scores depend on the text, and the labels chosen are many.
            inputs = 4 if name.startswith("tables") else parameter[0].numel() if parameter.dim() > 1 else len(parameter)
            parameter.detach().uniform_(-2, 2).mul_((4 if name == "classifier.weight" else 1) / inputs**0.5)

    def trained(self) -> dict[str, Tensor]:
        return {name: parameter for name, parameter in self.model.named_parameters() if parameter.requires_grad}

    def symbols(self, text: str) -> Tensor:
        """For each byte, its own number and that of its BPE unit."""
        units: list[int] = []
        for run in re.findall(r"\s+|\S+", text):
            for unit in [run] if run.isspace() else self.bpe.segment_tokens([run]):
                units += [self.units.get(unit) or self.units.get(unit.lower(), 0)] * len(
                    unit.removesuffix("@@").encode()
                )
        return torch.tensor([(byte + 1, unit) for byte, unit in zip(text.encode(), units, strict=True)])

    def labels(self, document: Document) -> list[int]:
        text = document["text"]
        tags = ["O"] * len(text.encode())
        for entity in document["entities"]:
            start, end = (len(text[: entity[side]].encode()) for side in ("start", "end"))
            places = "S" if end - start == 1 else "B" + "I" * (end - start - 2) + "E"
            tags[start:end] = [f"{place}-{entity['label']}" for place in places]
        return [self.tags.index(tag) for tag in tags]

    def as_bio(self, labels: Sequence[int]) -> list[Label]:
        return [joint([{"S": "B", "E": "I"}.get(self.tags[x][0], self.tags[x][0]) + self.tags[x][1:]]) for x in labels]

    def save(self, path: Path, more: Mapping[str, Tensor]) -> None:
        codes = {
            "version": "{}.{}".format(*self.bpe.version),
            "merges": sorted(self.bpe.bpe_codes, key=self.bpe.bpe_codes.get),
        }
        description = {
            "format": 1,
            "settings": self.settings,
            "splitter": "fine",
            "labels": {"scheme": "iobes", "labels": [[], *([tag.split("-", 1)] for tag in self.tags[1:])]},
            "bpe": {"merges": codes, "units": list(self.units), "size": self.settings["bpe"]["size"]},
        }
        save_file({**stacked(blocks(self.trained()), ""), **more}, path, {DESCRIPTION_KEY: json.dumps(description)})


def blocks(tensors: Mapping[str, Tensor]) -> dict[str, list[Tensor]]:
    """Each of the engine's tensors as blocks to be stacked by rows, from `tensors` under PyTorch's names."""
    found = {
        name.removeprefix("tables."): [tensor.transpose(1, 2).flatten(1) if tensor.dim() == 3 else tensor]
        for name, tensor in tensors.items()
        if not name.startswith("encoder.")
    }
    for kind in ("weight", "bias"):
        found[f"encoder.input.{kind}"] = [tensors[f"encoder.{kind}_ih_l0"], tensors[f"encoder.{kind}_ih_l0_reverse"]]
    found["encoder.forward.weight"] = [tensors["encoder.weight_hh_l0"]]
    found["encoder.backward.weight"] = [tensors["encoder.weight_hh_l0_reverse"]]
    assert sum(map(len, found.values())) == len(tensors), "a parameter has no place in the engine"
    return found


def stacked(found: Mapping[str, list[Tensor]], prefix: str) -> dict[str, Tensor]:
    return {prefix + name: torch.cat(parts).detach().float() for name, parts in found.items()}
