"""Time spanwise and PyTorch in turns, on the same weights, sentences and threads, and print a Markdown table.

    cargo build --release && python benches/compare.py

spanwise is timed from words to entities. PyTorch is spared the tokenising, the padding and the reading of spans, and
runs in whichever of a few ways proves fastest.
"""

import argparse
import json
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate
from pathlib import Path
from typing import Any, TypeVar

import torch

import byte_ner
import model_file
from attn_seq2biseq import Batch, GreedyTagger
from byte_model_file import ByteModel, Document, read_jnlpba
from columns import Label, Tagged, joint, read_columns, spans, write_words
from machine import processor

ROOT = Path(__file__).parents[1]
BERT = "dslim/bert-base-NER"
BERT_BATCHES = (8, 16, 32)
TRAINING_BATCH = 32
TRAINING_BATCHES = 16
# byteNER is slow enough to be measured on this many abstracts, and trained on one batch of this many windows.
BYTE_ABSTRACTS = 4
BYTE_WINDOWS = 32
# Tagging is measured on one sentence in this many.
EVERY = 8
# Each side repeats its pass until this many seconds have gone.
LEAST_SECONDS = 2.0
# A near tie may fall either way in f32, so this share of the sentences may differ.
DISAGREEMENT = 0.005

T = TypeVar("T")


@dataclass(frozen=True)
class Way:
    """One way for PyTorch to go over all the sentences. Tagging steps return each of their sentences' labels."""

    name: str
    steps: Sequence[Callable[[], Any]]
    threads: int

    def run(self, warm_up: bool = False) -> list[Any]:
        torch.set_num_threads(self.threads)
        return [step() for step in (self.steps[:: max(1, len(self.steps) // 3)] if warm_up else self.steps)]

    def seconds(self) -> float:
        """For one pass."""
        start, passes = time.perf_counter(), 0
        while not passes or time.perf_counter() - start < LEAST_SECONDS:
            self.run()
            passes += 1
        return (time.perf_counter() - start) / passes


@dataclass(frozen=True)
class Row:
    title: str
    sentences: list[Tagged]
    # What follows the file in spanwise's commands.
    model: list[str]
    measure: str
    ways: list[Way]
    # PyTorch's labels for each sentence, from what a way's steps returned. Training has none.
    labels: Callable[[list[Any]], list[list[Label]]] | None
    # Whether those labels are for bytes, and not for words.
    over_bytes: bool = False


def chunks(items: Sequence[T], size: int) -> list[Sequence[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def spread(items: Sequence[T], count: int) -> list[T]:
    """At most `count` of the items, each from the middle of an equal stretch."""
    count = min(count, len(items))
    return [items[(2 * index + 1) * len(items) // (2 * count)] for index in range(count)]


class Rows:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.options, self.threads, self.folder = options, options.threads, folder

    def test_sentences(self, file: str) -> list[Tagged]:
        sentences = read_columns(self.options.data / file)[::EVERY]
        return spread(sentences, self.options.sentences or len(sentences))

    @cached_property
    def bert(self) -> tuple[Any, Any]:
        from transformers import AutoModelForTokenClassification, AutoTokenizer

        model = AutoModelForTokenClassification.from_pretrained(BERT, dtype=torch.float32, attn_implementation="sdpa")
        return AutoTokenizer.from_pretrained(BERT), model.eval()

    def bert_row(self, title: str, measure: str, sizes: Sequence[int]) -> Row:
        tokenizer, model = self.bert
        sentences = self.test_sentences("conll2003/eng.testb.gz")
        pieces = [tokenizer(sentence.words, is_split_into_words=True) for sentence in sentences]
        order = sorted(range(len(sentences)), key=lambda index: len(pieces[index]["input_ids"]))

        @torch.inference_mode()
        def tag(inputs: Any) -> Any:
            return model(**inputs).logits.argmax(2).tolist()

        def way(size: int) -> Way:
            words = [[sentences[index].words for index in batch] for batch in chunks(order, size)]
            encode = partial(tokenizer, is_split_into_words=True, padding=True, return_tensors="pt")
            inputs = [encode(batch, return_attention_mask=size > 1) for batch in words]
            name = f"sorted batches of {size}" if size > 1 else "no mask"
            return Way(f"sdpa, {name}", [partial(tag, batch) for batch in inputs], self.threads)

        def labels(results: list[Any]) -> list[list[Label]]:
            rows = dict(zip(order, (row for batch in results for row in batch), strict=True))
            firsts = [map(p.word_ids().index, range(len(s.words))) for p, s in zip(pieces, sentences, strict=True)]
            return [[joint([model.config.id2label[rows[i][at]]]) for at in first] for i, first in enumerate(firsts)]

        return Row(title, sentences, ["--model", BERT], measure, [way(size) for size in sizes], labels)

    def bert_single(self) -> Row:
        return self.bert_row("BERT-base, one sentence at a time", "latency", [1])

    def bert_batched(self) -> Row:
        return self.bert_row("BERT-base, batched", "throughput", BERT_BATCHES)

    def nested_model(self) -> tuple[Path, list[str]]:
        path = self.options.model or next((ROOT / "weights").glob("*.safetensors"))
        path = path / "model.safetensors" if path.is_dir() else path
        return path, ["--model", str(path), "--beam", "1", "--combine=false"]

    def nested_single(self) -> Row:
        path, flags = self.nested_model()
        description, model = model_file.load(path)
        tagger = GreedyTagger(model, description.constraints())
        sentences = self.test_sentences("genia/test.iob2.gz")
        steps = [partial(tagger, Batch([description.sentence(sentence.words)])) for sentence in sentences]
        ways = [Way(f"{threads} thread{'s' * (threads > 1)}", steps, threads) for threads in sorted({1, self.threads})]

        def labels(results: list[Any]) -> list[list[Label]]:
            return [[description.labels[label] for label in row] for [row] in results]

        return Row(
            f"AttnSeq2Biseq ({size_of(model)}), one sentence at a time", sentences, flags, "latency", ways, labels
        )

    def nested_training(self) -> Row:
        path, flags = self.nested_model()
        description, model = model_file.load(path)
        # Batches cut from the whole sorted corpus hold as little padding as they would in a real epoch.
        corpus = sorted(read_columns(self.options.data / "genia/train.iob2.gz"), key=lambda s: len(s.words))
        wanted = max(1, self.options.sentences // TRAINING_BATCH) if self.options.sentences else TRAINING_BATCHES
        batches = spread(chunks(corpus, TRAINING_BATCH), wanted)
        optimiser = torch.optim.Adam(model.parameters(), lr=1e-3, fused=True)

        def step(batch: Batch) -> None:
            optimiser.zero_grad()
            model.loss(batch).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 5.0, foreach=True)
            optimiser.step()

        numbers = {label: number for number, label in enumerate(description.labels)}
        encoded = [[description.sentence(s.words, [numbers.get(x, 0) for x in s.labels]) for s in b] for b in batches]
        way = Way("sorted batches, fused Adam", [partial(step, Batch(batch)) for batch in encoded], self.threads)
        # spanwise does not sort when it trains, so it gets the same sentences shuffled.
        sentences = [sentence for batch in batches for sentence in batch]
        random.Random(1).shuffle(sentences)
        for setting in (f"batch={TRAINING_BATCH}", "sampling=0.0", "own_backward=false"):
            flags += ["--set", f"train.{setting}"]
        title = f"AttnSeq2Biseq ({size_of(model)}), training in batches of {TRAINING_BATCH}"
        return Row(title, sentences, flags, "training", [way], None)

    def byte_model(self) -> tuple[list[Document], ByteModel, list[str]]:
        """The weights are random, since they have no bearing on speed."""
        abstracts, codes = read_jnlpba(self.options.data)
        peer, path = ByteModel(abstracts, codes), self.folder / "byte-ner.safetensors"
        peer.save(path, {})
        return abstracts, peer, ["--model", str(path)]

    def byte_ways(self, peer: ByteModel, step: Callable[[int], Callable[[], Any]]) -> list[Way]:
        def run(channels_last: bool, work: Callable[[], Any]) -> Any:
            peer.model.channels_last = channels_last
            return work()

        return [
            Way(f"{size} windows at once, channels {order}", [partial(run, order == "last", step(size))], self.threads)
            for order in ("first", "last")
            for size in (BYTE_WINDOWS // 2, BYTE_WINDOWS)
        ]

    def byte_tagging(self) -> Row:
        abstracts, peer, flags = self.byte_model()
        texts = [abstract["text"].split() for abstract in spread(abstracts, self.options.sentences or BYTE_ABSTRACTS)]
        symbols, window = [peer.symbols(" ".join(words)) for words in texts], peer.settings["text"]["window"]
        ways = self.byte_ways(
            peer, lambda size: partial(byte_ner.tag, peer.model, byte_ner.Texts(symbols, window, size))
        )

        def labels(results: list[Any]) -> list[list[Label]]:
            return [peer.as_bio(path) for path in results[0]]

        title = f"byteNER ({size_of(peer.model)}), tagging abstracts"
        return Row(title, [Tagged(words, []) for words in texts], flags, "throughput", ways, labels, over_bytes=True)

    def byte_training(self) -> Row:
        abstracts, peer, flags = self.byte_model()
        # Each text is exactly one window, so both do the same work and PyTorch needs no padding.
        whole = re.compile(rf"\S.{{{peer.settings['text']['window'] - 2}}}\S")
        texts = [text for abstract in abstracts for text in whole.findall(" ".join(abstract["text"].split()))]
        texts = spread(texts, self.options.sentences or BYTE_WINDOWS)
        parameters = list(peer.trained().values())
        optimiser = torch.optim.Adam(parameters, lr=peer.training["rate"], fused=True)

        def step(passes: list[byte_ner.Windows]) -> None:
            optimiser.zero_grad()
            for windows in passes:
                (peer.model.loss(windows) / sum(map(len, texts))).backward()
            torch.nn.utils.clip_grad_norm_(parameters, peer.training["clip"], foreach=True)
            optimiser.step()

        def passes(size: int) -> list[byte_ner.Windows]:
            parts = chunks(texts, size)
            return [byte_ner.Windows([*map(peer.symbols, part)], [[0] * len(x) for x in part]) for part in parts]

        for key, value in (peer.training | {"batch": len(texts)}).items():
            flags += ["--set", f"train.{key}={json.dumps(value)}"]
        title = f"byteNER ({size_of(peer.model)}), training in batches of {len(texts)} windows"
        ways = self.byte_ways(peer, lambda size: partial(step, passes(size)))
        return Row(title, [Tagged(text.split(), []) for text in texts], flags, "training", ways, None)


ROWS = {
    "bert-single": Rows.bert_single,
    "bert-batched": Rows.bert_batched,
    "nested-training": Rows.nested_training,
    "nested-single": Rows.nested_single,
    "byte-training": Rows.byte_training,
    "byte-tagging": Rows.byte_tagging,
}


def size_of(model: torch.nn.Module) -> str:
    return f"{sum(parameter.numel() for parameter in model.parameters()) / 1e6:.1f}M parameters"


def spanwise(options: argparse.Namespace, *arguments: str) -> list[Any]:
    hardware = ["--device", "cpu", "--precision", "f32", "--threads", str(options.threads), "--input-format", "conll"]
    done = subprocess.run([options.binary, *arguments, *hardware], stdout=subprocess.PIPE, encoding="utf-8")
    if done.returncode:
        sys.exit(f"spanwise {arguments[0]} failed")
    return [json.loads(line) for line in done.stdout.splitlines()]


def agreement(row: Row, ours: list[Any], theirs: list[list[Label]]) -> str:
    """Stops unless the two find the same entities."""
    same = entities = 0
    for sentence, document, labels in zip(row.sentences, ours, theirs, strict=True):
        assert document["text"] == " ".join(sentence.words)
        expected = spans(labels)
        if not row.over_bytes:
            starts = [0, *accumulate(len(word) + 1 for word in sentence.words)]
            expected = {(starts[first], starts[after] - 1, kind) for first, after, kind in expected}
        same += expected == {(entity["start"], entity["end"], entity["label"]) for entity in document["entities"]}
        entities += len(expected)
    summary = f"{same} of {len(ours)} sentences, {entities} entities"
    if not entities or same < (1 - DISAGREEMENT) * len(ours):
        sys.exit(f"{row.title}: the answers are not shown to agree: {summary}")
    return summary


def fastest(ways: list[Way]) -> tuple[Way, list[Any]]:
    """The fastest way, warmed up, and what its steps returned."""
    tried = []
    for way in ways:
        way.run(warm_up=True)
        start = time.perf_counter()
        results = way.run()
        tried.append((time.perf_counter() - start, way, results))
    return min(tried, key=lambda trial: trial[0])[1:]


def measure(options: argparse.Namespace, row: Row, file: Path) -> tuple[list[str], str]:
    """The row's cells, and spanwise's name for the device."""
    write_words(file, row.sentences)
    words = sum(len(sentence.words) for sentence in row.sentences)
    way, results = fastest(row.ways)
    agreed = "not compared: dropout differs"
    if row.labels:
        agreed = agreement(
            row, spanwise(options, "tag", str(file), "--format", "jsonl", *row.model), row.labels(results)
        )

    bench = ["bench", str(file), "--json", "--measure", row.measure, "--seconds", str(LEAST_SECONDS), *row.model]
    ours, theirs = [], []
    for index in range(options.rounds):
        [report] = spanwise(options, *bench)
        assert (report["documents"], report["words"]) == (len(row.sentences), words), "spanwise read other words"
        ours.append(report[row.measure]["words_per_second"])
        theirs.append(words / way.seconds())
        print(f"{row.title}, round {index + 1}: {ours[-1]:.0f} and {theirs[-1]:.0f} words/s", file=sys.stderr)

    def speed(rates: list[float]) -> str:
        rate = statistics.median(rates)
        return (
            f"{1e3 * words / len(row.sentences) / rate:.2f} ms" if row.measure == "latency" else f"{rate:,.0f} words/s"
        )

    ratios = [our / their for our, their in zip(ours, theirs, strict=True)]
    ratio = f"{statistics.median(ratios):.2f}× ({min(ratios):.2f} to {max(ratios):.2f})"
    return [row.title, speed(ours), speed(theirs), ratio, way.name, agreed], report["device"]


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def main() -> None:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--row", choices=ROWS, action="append", help="measure this row; may be repeated (default: all)")
    parser.add_argument("--sentences", type=positive, help="use about this many sentences in each row")
    parser.add_argument("--rounds", type=positive, default=3)
    parser.add_argument("--threads", type=positive, default=cores)
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/spanwise")
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared/data", help="holds the corpora")
    parser.add_argument("--model", type=Path, help="an attn-seq2biseq trained on GENIA (default: the one in weights/)")
    options = parser.parse_args()
    for path in (options.binary, options.data, options.model):
        if path and not path.exists():
            parser.error(f"{path} does not exist")
    torch.set_flush_denormal(True)

    table = [["job", "spanwise", "PyTorch", "times as fast", "PyTorch's way", "same entities"], ["---"] * 6]
    with tempfile.TemporaryDirectory() as folder:
        rows = Rows(options, Path(folder))
        for name in options.row or ROWS:
            cells, device = measure(options, ROWS[name](rows), Path(folder) / "sentences.conll")
            table.append(cells)
    print("\n".join(f"| {' | '.join(cells)} |" for cells in table))
    print(f"\n{processor()}; spanwise on {device}; PyTorch {torch.__version__}; f32.")
    print(f"Medians of {options.rounds} rounds, with the ratio's range. Times are means for a sentence.")


if __name__ == "__main__":
    main()
