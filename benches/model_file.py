"""Between a spanwise model file and the PyTorch AttnSeq2Biseq."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor

from attn_seq2biseq import AttnSeq2Biseq, Constraints, Dropouts, Sentence, Sizes
from columns import Label, joint, may_follow

DESCRIPTION_KEY = "spanwise"
SCALES_SUFFIX = ".int8_scales"
# A longer word is spelled by its two ends.
LONGEST_SPELLING = 48


class Description:
    """The settings, labels and vocabularies that a model file holds as JSON."""

    def __init__(self, stored: dict[str, Any]) -> None:
        self.stored, self.settings = stored, stored["settings"]
        if stored["transformer"] or not (
            stored["lexicon"] and stored["alphabet"] and self.settings["head"]["attention"]
        ):
            raise SystemExit("the PyTorch peer takes an attn-seq2biseq with words, characters and no transformer")
        self.labels: list[Label] = [
            joint(["-".join(slot) if slot else "O" for slot in label]) for label in stored["labels"]["labels"]
        ]
        # Number 0 stands for what is unknown.
        self._words = {word: number for number, word in enumerate(stored["lexicon"], 1)}
        self._characters = {character: number for number, character in enumerate(stored["alphabet"], 1)}

    def model(self) -> AttnSeq2Biseq:
        characters, encoder, head = (self.settings[part] for part in ("characters", "encoder", "head"))
        sizes = Sizes(
            words=len(self._words) + 1,
            characters=len(self._characters) + 1,
            labels=len(self.labels),
            word_embedding=self.settings["words"]["size"],
            character_embedding=characters["size"],
            character_units=characters["units"],
            character_output=characters["outputs"],
            encoder_units=encoder["units"],
            label_embedding=head["label_size"],
            decoder_units=head["units"],
        )
        return AttnSeq2Biseq(sizes, Dropouts(encoder["dropout"], head["dropout"], head["state_dropout"]))

    def constraints(self) -> Constraints:
        allowed = torch.tensor([[may_follow(before, label) for label in self.labels] for before in [*self.labels, ()]])
        costs = torch.where(allowed, 0.0, -torch.inf)
        return Constraints(follows=costs[:-1], starts=costs[-1])

    def sentence(self, words: Sequence[str], labels: Sequence[int] = ()) -> Sentence:
        half = LONGEST_SPELLING // 2
        spellings = [word if len(word) <= LONGEST_SPELLING else word[:half] + word[-half:] for word in words]
        characters = [[self._characters.get(character, 0) for character in word] for word in spellings]
        return Sentence([self._words.get(word.lower(), 0) for word in words], characters, labels)


def blocks(model: AttnSeq2Biseq, tensors: Mapping[str, Tensor]) -> dict[str, list[Tensor]]:
    """Each of the engine's tensors as views to be stacked by rows, from `tensors` under PyTorch's names."""
    same = ["words.weight", "characters.embedding.weight", "characters.dense.weight", "characters.dense.bias"]
    found = {name: [tensors[name]] for name in same}
    for gru in ("characters.gru", "encoder"):
        for kind in ("weight", "bias"):
            found[f"{gru}.input.{kind}"] = [tensors[f"{gru}.{kind}_ih_l0"], tensors[f"{gru}.{kind}_ih_l0_reverse"]]
            found[f"{gru}.forward.{kind}"] = [tensors[f"{gru}.{kind}_hh_l0"]]
            found[f"{gru}.backward.{kind}"] = [tensors[f"{gru}.{kind}_hh_l0_reverse"]]

    back_h, back_state, back_context = tensors["backward_output.weight"].split(model.output_widths[:3], 1)
    h, behind_state, behind_context, state, context = tensors["forward_output.weight"].split(model.output_widths, 1)
    found["decoders.backward_state_output.weight"] = [behind_state]
    for side, from_h, from_state, from_contexts in [
        ("backward", back_h, back_state, [back_context, behind_context]),
        ("forward", h, state, [context]),
    ]:
        decoder = {name.removeprefix(f"{side}_decoder."): tensor for name, tensor in tensors.items()}
        label_gates, gates, context_gates = decoder["gru.weight_ih"].split(model.forward_decoder.input_widths, 1)
        parts = {
            "labels.weight": [decoder["labels.weight"]],
            "label_gates.weight": [label_gates],
            "gates.weight": [gates],
            "gates.bias": [decoder["gru.bias_ih"]],
            "recurrent.weight": [decoder["gru.weight_hh"], decoder["query.weight"]],
            "recurrent.bias": [decoder["gru.bias_hh"]],
            "attention.keys.weight": [decoder["key.weight"]],
            "attention.vector": [decoder["vector"]],
            "attention.values.weight": [context_gates, *from_contexts],
            "output.weight": [from_h],
            "output.bias": [tensors[f"{side}_output.bias"]],
            "state_output.weight": [from_state],
        }
        found |= {f"decoders.{side}.{name}": views for name, views in parts.items()}
    covered = sum(view.numel() for views in found.values() for view in views)
    assert covered == sum(tensor.numel() for tensor in tensors.values()), "a parameter has no place in the engine"
    return found


def load(path: Path) -> tuple[Description, AttnSeq2Biseq]:
    with safe_open(path, "pt") as file:
        description = Description(json.loads(file.metadata()[DESCRIPTION_KEY]))
        model = description.model()
        for name, views in blocks(model, model.state_dict()).items():
            stored = file.get_tensor(name)
            if stored.dtype == torch.int8:
                stored = stored * file.get_tensor(name + SCALES_SUFFIX)[:, None]
            for view, values in zip(views, stored.split([len(view) for view in views]), strict=True):
                view.copy_(values)
    return description, model
