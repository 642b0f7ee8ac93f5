"""Each row's work in PyTorch, as one call for each batch. The peer is spared tokenising, padding and reading spans."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from tokenizers import BertWordPieceTokenizer
from torch import Tensor, nn
from torch.nn import functional

import byte_ner
import model_file
from answers import by_characters
from attn_seq2biseq import Batch
from columns import Label, Tagged, joint, read_columns
from gpu.rows import SINGLE_PIECES, WINDOW, Row
from gpu.scales import Scale
from harness import chunks
from static_models import IGNORED, Bert, Bytes, DeviceBatch, Nested, Pieces, Target

# Sentences in a batch when tagging. A sweep's launches do not grow with its batch, so that is larger.
BERT_BATCH, SWEEP_BATCH = 128, 512
# They have no bearing on a step's time.
TRAINING = {"rate": 1e-4, "weight_decay": 0.01, "clip": 1.0}
Calls = Sequence[Callable[[], Tensor]]


@dataclass(frozen=True)
class Work:
    calls: Calls
    # From the calls' results, each sentence's entities by characters.
    read: Callable[[list[Tensor]], list[Any]] | None = None
    # The same calls as CUDA graphs, where `as_graphs` cannot record them.
    in_graphs: Callable[[], Calls] | None = None


def as_graphs(calls: Calls) -> Calls:
    """A graph for each batch, which spares the peer copying its inputs in, and padding them to a bucket."""

    def replay(graph: torch.cuda.CUDAGraph, result: Tensor) -> Tensor:
        graph.replay()
        return result

    pool, replays = torch.cuda.graph_pool_handle(), []
    for call in calls:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool, torch.cuda.current_stream()):
            result = call()
        replays.append(partial(replay, graph, result))
    return replays


def units_of(row: Row, inputs: Path, scale: Scale) -> int:
    """How many of the row's units one pass holds."""
    if row.unit == "words":
        return sum(len(sentence.words) for sentence in read_columns(row.text_path(inputs)))
    return scale.windows * WINDOW if row.unit else 1


def description(model: Path) -> Any:
    with safe_open(model, "pt") as file:
        return json.loads(file.metadata()[model_file.DESCRIPTION_KEY])


def reader(sentences: list[Tagged], labels: Sequence[Label]) -> Callable[[list[Tensor]], list[Any]]:
    def entities(sentence: Tagged, row: list[int]) -> list[Any]:
        return [*by_characters(sentence.words, [labels[number] for number in row[: len(sentence.words)]])]

    return lambda results: list(map(entities, sentences, (row for result in results for row in result.tolist())))


def training(model: nn.Module, losses: Sequence[Callable[[], Tensor]], target: Target) -> Work:
    model.to(target.device).train()
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    rate, decay, on_card = TRAINING["rate"], TRAINING["weight_decay"], target.device.type == "cuda"
    optimiser = torch.optim.AdamW(parameters, rate, weight_decay=decay, fused=True, capturable=on_card)

    def step(compute: Callable[[], Tensor]) -> Tensor:
        optimiser.zero_grad()
        with target.autocast():
            loss = compute()
        loss.backward()
        nn.utils.clip_grad_norm_(parameters, TRAINING["clip"], foreach=True)
        optimiser.step()
        return loss.detach()

    return Work([partial(step, compute) for compute in losses])


def word_pieces(inputs: Path, batch: Sequence[Tagged], target: Target) -> Pieces:
    tokenizer = BertWordPieceTokenizer(str(inputs / "bert/vocab.txt"), lowercase=False)
    return Pieces(tokenizer.encode_batch([sentence.words for sentence in batch], is_pretokenized=True), target)


def bert_batches(row: Row, inputs: Path, scale: Scale, target: Target) -> list[Pieces]:
    size = {"latency": 1, "throughput": BERT_BATCH, "training": scale.batch}[row.measure]
    pieces = [word_pieces(inputs, batch, target) for batch in chunks(read_columns(row.text_path(inputs)), size)]
    assert row.measure != "latency" or all(batch.ids.shape[1] == SINGLE_PIECES for batch in pieces), "another length"
    return pieces


def bert_reader(inputs: Path, sentences: list[Tagged]) -> Callable[[list[Tensor]], list[Any]]:
    tags = json.loads((inputs / "bert/config.json").read_text())["id2label"]
    return reader(sentences, [joint([tags[str(number)]]) for number in range(len(tags))])


def bert(row: Row, inputs: Path, scale: Scale, target: Target) -> Work:
    model, pieces = Bert(inputs / "bert", target), bert_batches(row, inputs, scale, target)
    if row.measure == "training":

        def loss(batch: Pieces, gold: Tensor) -> Tensor:
            return functional.cross_entropy(model.logits(batch).flatten(0, 1), gold)

        # Every word is taught O, since a step's time does not depend on the labels.
        golds = [torch.where(batch.firsts > 0, 0, IGNORED).flatten() for batch in pieces]
        return training(model, [partial(loss, *pair) for pair in zip(pieces, golds, strict=True)], target)

    def tag(batch: Pieces) -> Tensor:
        return model.logits(batch).argmax(2)

    model.to(target.device, target.dtype).eval().requires_grad_(False)
    return Work([partial(tag, batch) for batch in pieces], bert_reader(inputs, read_columns(row.text_path(inputs))))


def load_nested(path: Path, inputs: Path, target: Target) -> tuple[model_file.Description, Nested]:
    stored = description(path)
    transformer = Bert(inputs / "bert", target) if stored["transformer"] else None
    if transformer:
        stored["settings"]["words"]["size"] = transformer.model.config.hidden_size
        stored |= {"transformer": None, "lexicon": [""]}
    described = model_file.Description(stored)
    model = described.model()
    with safe_open(path, "pt") as file:
        for name, views in model_file.blocks(model, model.state_dict()).items():
            if transformer and name == "words.weight":
                continue
            for view, values in zip(views, file.get_tensor(name).split([len(view) for view in views]), strict=True):
                view.copy_(values)
    return described, Nested(model, transformer, stored["settings"]["transformer"]["layers"], target)


def nested(row: Row, inputs: Path, scale: Scale, target: Target) -> Work:
    described, model = load_nested(row.model_path(inputs) / "model.safetensors", inputs, target)
    sentences, numbers = read_columns(row.text_path(inputs)), {label: n for n, label in enumerate(described.labels)}

    def on_host(batch: Sequence[Tagged]) -> Batch:
        return Batch([described.sentence(s.words, [numbers.get(label, 0) for label in s.labels]) for s in batch])

    def on_device(batch: Sequence[Tagged]) -> DeviceBatch:
        return DeviceBatch(on_host(batch), word_pieces(inputs, batch, target) if model.bert else None, target)

    if row.measure == "training":
        plain, sample = Target("cpu", torch.float32, False), on_host([sentences[0], sentences[-1]])
        ours = Nested(model.model.eval(), None, 0, plain).loss(DeviceBatch(sample, None, plain))
        torch.testing.assert_close(ours, model.model.loss(sample))
        return training(
            model, [partial(model.loss, on_device(batch)) for batch in chunks(sentences, scale.batch)], target
        )
    model.ready_to_tag(described.constraints())
    calls = [partial(model.tag, on_device(batch)) for batch in chunks(sentences, SWEEP_BATCH)]
    return Work(calls, reader(sentences, described.labels))


def byte(row: Row, inputs: Path, scale: Scale, target: Target) -> Work:
    """The engine's sizes, with weights and BPE units drawn at random: they have no bearing on speed."""
    path = row.model_path(inputs) / "model.safetensors"
    stored = description(path)
    with safe_open(path, "pt") as file:
        shapes = {name: file.get_slice(name).get_shape() for name in file.keys()}  # noqa: SIM118
    settings, stack = stored["settings"], stored["settings"]["convolutions"]
    tables = {name: (shapes[f"{name}.weight"][0], settings[name]["size"]) for name in ("bytes", "bpe")}
    shape = {key: stack[key] for key in ("layers", "filters", "width", "dense")}
    sizes = byte_ner.Sizes(tables, **shape, units=settings["encoder"]["units"])
    dropouts = byte_ner.Dropouts(settings["bytes"]["dropout"], settings["encoder"]["dropout"], stack["dropout"])
    original = byte_ner.ByteNer(
        sizes, dropouts, ["-".join(label[0]) if label else "O" for label in stored["labels"]["labels"]]
    )
    weights = sum(parameter.numel() for parameter in original.parameters() if parameter.requires_grad)
    assert weights == sum(map(prod, shapes.values())), "the engine's model has other weights"

    symbols = torch.stack([torch.randint(rows, (scale.windows, WINDOW)) for rows, _ in tables.values()], 2)
    sample = byte_ner.Windows(list(symbols[:2]), [[0] * WINDOW] * 2)
    ours = Bytes(original.eval(), Target("cpu", torch.float32, False)).loss(sample.symbols, sample.labels)
    torch.testing.assert_close(ours, original.loss(sample), rtol=1e-4, atol=0)

    model, symbols = Bytes(original, target), symbols.to(target.device)
    labels = torch.zeros_like(symbols[..., 0])
    return training(model, [lambda: model.loss(symbols, labels) / labels.numel()], target)


def product(row: Row, inputs: Path, scale: Scale, target: Target) -> Work:
    x, weight = (
        torch.empty(scale.product, scale.product).uniform_(-1, 1).to(target.device, target.dtype) for _ in "xw"
    )
    return Work([lambda: functional.linear(x, weight)[0, 0]])


def work_of(row: Row, inputs: Path, scale: Scale, target: Target) -> Work:
    make = {"bert": bert, "nested": nested, "nested-bert": nested, "byte": byte, "": product}[row.model]
    return make(row, inputs, scale, target)
