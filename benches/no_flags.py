"""What `train` gives with no flags, beside two presets and spaCy's defaults: the table of docs/choosing.md.

Each run is kept under --work, so the same command goes on after an interruption and scores nothing twice.
"""

import argparse
import json
import random
import statistics
from functools import partial
from pathlib import Path
from typing import Any

import spacy_defaults
from harness import ROOT, cores, kept, option_parser, positive, run

JNLPBA = ["jnlpba/train.jsonl.gz", "jnlpba/dev.jsonl.gz", "jnlpba/test.jsonl.gz"]
# The files of train, dev and test, and how many training documents are drawn.
CORPORA: dict[str, tuple[list[str], int | None]] = {
    "jnlpba-50": (JNLPBA, 50),
    "jnlpba-200": (JNLPBA, 200),
    "jnlpba": (JNLPBA, None),
    "conll": (["conll2003/eng.train.gz", "conll2003/eng.testa.gz", "conll2003/eng.testb.gz"], None),
    "wnut": (["wnut17/train.conll.gz", "wnut17/dev.conll.gz", "wnut17/test.conll.gz"], None),
    "genia": (["genia/train.jsonl.gz", "genia/dev.jsonl.gz", "genia/test.jsonl.gz"], None),
}
FLAGS = {
    "default": [],
    # With this batch it is what `train` did with no flags before there was a preset `auto`.
    "attn-seq2biseq": ["--preset", "attn-seq2biseq", "--set", "train.batch=32"],
    "word-crf": ["--preset", "word-crf", "--set", "sparse.columns=false"],
}
SYSTEMS = [*FLAGS, "spacy"]
# The active learner starts from so many abstracts, and is given so many more.
SEEN, ADDED = 50, 100


def documents_in(options: argparse.Namespace, name: str | Path) -> list[Any]:
    return run(options.binary, "convert", options.data / name, "--format", "jsonl", "--quiet").records()


def written(path: Path, documents: list[Any]) -> Path:
    path.write_text("".join(json.dumps(document) + "\n" for document in documents))
    return path


def drawn(options: argparse.Namespace, corpus: str, seed: int) -> tuple[list[Any], list[Any]]:
    """The documents to train on, and the others."""
    (train, _, _), count = CORPORA[corpus]
    documents = documents_in(options, train)
    if count is not None:
        random.Random(seed).shuffle(documents)
    return documents[:count], documents[count or len(documents) :]


def train(options: argparse.Namespace, system: str, seed: int, documents: list[Any], folder: Path) -> None:
    if system == "spacy":
        command = spacy_defaults.command(documents, seed, folder)
    else:
        files = ["--train", written(folder / "train.jsonl", documents), "--out", folder / "model"]
        command = [options.binary, "train", *files, "--seed", str(seed), "--threads", str(options.threads)]
        command += FLAGS[system]
    (folder / "seconds").write_text(str(run(*command).seconds))


def trained(options: argparse.Namespace, corpus: str, system: str, seed: int) -> Path:
    def fill(folder: Path) -> None:
        train(options, system, seed, drawn(options, corpus, seed)[0], folder)

    return kept(options.work / f"{corpus}.{system}.{seed}", fill)


def extended(options: argparse.Namespace, seed: int, way: str) -> Path:
    """A model of the first abstracts and of more, which `suggest` or chance chose."""

    def fill(folder: Path) -> None:
        seen, pool = drawn(options, f"jnlpba-{SEEN}", seed)
        added = pool[:ADDED]
        if way == "suggested":
            texts = written(folder / "pool.jsonl", [{"text": document["text"]} for document in pool])
            flags: list[Any] = [
                "--model",
                trained(options, f"jnlpba-{SEEN}", "default", seed) / "model",
                "--count",
                str(ADDED),
            ]
            by_text = {document["text"]: document for document in pool}
            added = [by_text[chosen["text"]] for chosen in run(options.binary, "suggest", texts, *flags).records()]
        train(options, "default", seed, seen + added, folder)
        (folder / "characters").write_text(str(sum(len(document["text"]) for document in added)))

    return kept(options.work / f"jnlpba-{SEEN}+{ADDED}.{way}.{seed}", fill)


def scored(options: argparse.Namespace, corpus: str, folder: Path) -> Any:
    gold = options.data / CORPORA[corpus][0][1 if options.dev else 2]
    report = folder / ("dev.json" if options.dev else "test.json")
    if not report.exists():
        answers: list[Any] = ["--model", folder / "model"]
        if spacy_defaults.has_model(folder):
            answers = [
                "--predictions",
                written(folder / "found.jsonl", spacy_defaults.tag(folder, documents_in(options, gold))),
            ]
        run(options.binary, "eval", gold, *answers, "--threads", str(options.threads), "--output", report)
    return json.loads(report.read_text())


def print_row(options: argparse.Namespace, corpus: str, name: str, folders: list[Path]) -> None:
    reports = [scored(options, corpus, folder) for folder in folders]
    scores = [100 * report["f1"] for report in reports]
    errors = [report["calibration_error"] for report in reports if "calibration_error" in report]
    seconds = statistics.mean(float((folder / "seconds").read_text()) for folder in folders)
    cells = [corpus, name, f"{statistics.mean(scores):.2f}", ", ".join(f"{score:.2f}" for score in scores)]
    cells += [f"{statistics.mean(errors):.3f}" if errors else "", f"{seconds:.0f}"]
    print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = option_parser(__doc__)
    parser.add_argument("--corpus", nargs="*", choices=list(CORPORA), default=list(CORPORA))
    parser.add_argument("--system", nargs="*", choices=SYSTEMS, default=SYSTEMS)
    parser.add_argument("--seeds", type=positive, default=3, help="for the small corpora; the others have one")
    parser.add_argument("--suggest", action="store_true", help="also compare suggested abstracts with random ones")
    parser.add_argument("--dev", action="store_true", help="score on the dev sets, and leave the test sets alone")
    parser.add_argument("--threads", type=positive, default=cores())
    parser.add_argument("--work", type=Path, default=ROOT / "target/no-flags", help="holds the models and their scores")
    options = parser.parse_args()
    seeds = range(1, options.seeds + 1)
    print("| corpus | system | F1 | of each seed | calibration error | seconds |\n|---|---|---|---|---|---|")
    for corpus in options.corpus:
        for system in options.system:
            own_seeds = seeds if CORPORA[corpus][1] else seeds[:1]
            print_row(options, corpus, system, list(map(partial(trained, options, corpus, system), own_seeds)))
    for way in ["random", "suggested"] * options.suggest:
        folders = [extended(options, seed, way) for seed in seeds]
        characters = statistics.mean(int((folder / "characters").read_text()) for folder in folders)
        print_row(options, f"jnlpba-{SEEN}", f"and {ADDED} {way}, of {characters:,.0f} characters", folders)


if __name__ == "__main__":
    main()
