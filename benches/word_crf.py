"""Train `word-crf` and CRFsuite on the same words and features of JNLPBA, one thread each, and print a Markdown table.

    benches/run word_crf

spanwise is timed from starting the program to its saved model. CRFsuite is spared the reading, the features and their
loading. `spanwise eval` scores both. To choose CRFsuite's settings, give several on the dev set:

    benches/run word_crf --split dev --peer lbfgs,c2=1,max_iterations=100 --peer pa,max_iterations=10
"""

import argparse
import gzip
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pycrfsuite

from columns import Tagged, joint, read_columns, spans
from harness import option_parser, run
from machine import processor
from sparse_features import features, frequent

# CRFsuite's labels, and enough epochs to reach its F1 on dev.
LIKE_THE_PEER = ["labels.scheme=bio", "train.epochs=3"]
# Of seven tried on the dev set, the most accurate, and the quickest to reach an F1 of 74. SGD and 100 steps of L-BFGS
# were less accurate than either.
PEERS = ["ap,max_iterations=15", "pa,max_iterations=5"]


def spanwise(options: argparse.Namespace, *arguments: str | Path) -> str:
    return run(options.binary, "--quiet", *arguments).output


def as_columns(options: argparse.Namespace, corpus: Path, columns: Path) -> list[Tagged]:
    spanwise(options, "convert", corpus, "--format", "conll", "--output", columns)
    return read_columns(columns)


def write_json_lines(path: Path, records: Iterable[dict[str, Any]]) -> Path:
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def timed(work: Callable[[], object]) -> tuple[float, float]:
    """Wall and CPU seconds, those of child processes included."""
    wall, cpu = time.perf_counter(), sum(os.times()[:4])
    work()
    return time.perf_counter() - wall, sum(os.times()[:4]) - cpu


def documents(texts: list[str], sentences: list[Tagged]) -> Iterator[dict[str, Any]]:
    """Places the entities of `sentences` in the texts from which their words were split."""
    remaining = iter(sentences)
    for text in texts:
        entities, end = [], 0
        while text[end:].strip():
            sentence, starts, ends = next(remaining), [], []
            for word in sentence.words:
                starts.append(text.index(word, end))
                ends.append(end := starts[-1] + len(word))
            entities += [[starts[first], ends[after - 1], kind] for first, after, kind in spans(sentence.labels)]
        yield {"text": text, "entities": entities}


def loaded_trainer(sentences: list[Tagged], window: int, min_count: int, rows: int) -> Any:
    """Stops unless the features are as many as the `rows` of spanwise's table."""
    described = [features(sentence.words, window) for sentence in sentences]
    kept = frequent(described, min_count)
    if len(kept) != rows:
        sys.exit(f"the features are not the same: {len(kept)} here, and {rows} in spanwise")
    trainer = pycrfsuite.Trainer(verbose=False)
    for sentence, words in zip(sentences, described, strict=True):
        tags = [label[0] if label else "O" for label in sentence.labels]
        trainer.append([list(filter(kept.__contains__, word)) for word in words], tags)
    return trainer


def compare(options: argparse.Namespace, folder: Path) -> None:
    gold = options.data / f"jnlpba/{options.split}.jsonl.gz"
    train, ours, theirs = folder / "train.conll", folder / "model", str(folder / "model.crfsuite")
    sentences = as_columns(options, options.data / "jnlpba/train.jsonl.gz", train)
    # Without the gold entities, which would cut words and join sentences.
    texts = [json.loads(line)["text"] for line in gzip.decompress(gold.read_bytes()).splitlines()]
    raw = write_json_lines(folder / "raw.jsonl", ({"text": text} for text in texts))
    unseen = [sentence.words for sentence in as_columns(options, raw, folder / "raw.conll")]

    def report(name: str, seconds: tuple[float, float], *source: str | Path) -> None:
        f1 = json.loads(spanwise(options, "eval", gold, "--json", *source))["f1"]
        print(f"| {name} | {100 * f1:.2f} | {seconds[0]:.1f} | {seconds[1]:.1f} |", flush=True)

    print(f"| trainer | {options.split} F1 | seconds | CPU seconds |\n|---|---|---|---|")
    whole_sentences = f"text.max_words={max(map(len, [*unseen, *(sentence.words for sentence in sentences)]))}"
    settings = [whole_sentences, *LIKE_THE_PEER, *options.set]
    flags = ["--preset", "word-crf", "--threads", "1", *(f"--set={setting}" for setting in settings)]
    seconds = timed(partial(spanwise, options, "train", "--train", train, "--out", ours, *flags))
    report("spanwise", seconds, "--model", ours, "--device", "cpu")

    model = json.loads(spanwise(options, "inspect", ours, "--json"))
    window, min_count = (model["settings"]["sparse"][key] for key in ("window", "min_count"))
    [rows] = [layer["shape"][0] for layer in model["layers"] if "sparse" in layer["name"]]
    trainer = loaded_trainer(sentences, window, min_count, rows)
    described = [pycrfsuite.ItemSequence(features(words, window)) for words in unseen]
    for peer in options.peer or PEERS:
        algorithm, *settings = peer.split(",")
        trainer.select(algorithm)
        trainer.set_params(dict(setting.split("=") for setting in settings))
        seconds = timed(partial(trainer.train, theirs))
        tagger = pycrfsuite.Tagger()
        with tagger.open(theirs):
            labels = [[joint([tag]) for tag in tagger.tag(words)] for words in described]
        found = write_json_lines(folder / "found.jsonl", documents(texts, list(map(Tagged, unseen, labels))))
        report(f"CRFsuite, {peer.replace(',', ', ')}", seconds, "--predictions", found)
    print(f"\n{processor()}; python-crfsuite {version('python-crfsuite')}; {rows:,} features on each side.")


def main() -> None:
    parser = option_parser(__doc__)
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    parser.add_argument("--peer", action="append", help=f"an algorithm and settings; repeatable (default: {PEERS})")
    parser.add_argument("--set", action="append", default=[], help="a setting of spanwise; may be repeated")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        compare(options, Path(folder))


if __name__ == "__main__":
    main()
