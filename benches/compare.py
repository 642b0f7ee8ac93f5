"""Time spanwise and its peers in turns, on the same weights, sentences and threads, and print a Markdown table.

    benches/run --row bert-single --peer onnxruntime

spanwise is timed from words to entities. The peers are spared the tokenising, the sorting, the padding and the reading
of spans. The first run converts the models and tries each peer in several ways; both results are kept in --cache.
It needs Linux and an idle machine.
"""

import argparse
import tempfile
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path

import bert_rows
import byte_rows
import nested_rows
import process_rows
from contest import PEERS, Line
from harness import ROOT, cores, existing, option_parser, positive
from machine import processor

ROWS: dict[str, Callable[[argparse.Namespace], Line]] = {
    "bert-single": partial(bert_rows.tagging, "f32", False),
    "bert-batched": partial(bert_rows.tagging, "f32", True),
    "int8-single": partial(bert_rows.tagging, "int8", False),
    "int8-batched": partial(bert_rows.tagging, "int8", True),
    "int8-f1": bert_rows.int8_f1,
    "bert-training": bert_rows.training,
    "nested-training": nested_rows.training,
    "nested-single": nested_rows.single,
    "byte-tagging": partial(byte_rows.tagging, "f32"),
    "byte-int8": partial(byte_rows.tagging, "int8"),
    "byte-training": byte_rows.training,
    "bert-start": bert_rows.first_answer,
    "embedded-start": process_rows.embedded_start,
    "many-lines": partial(process_rows.scaling, "\n"),
    "one-line": partial(process_rows.scaling, " "),
}


def parse_options() -> argparse.Namespace:
    parser = option_parser(__doc__)
    parser.add_argument("--row", choices=ROWS, action="append", help="measure this row; may be repeated (default: all)")
    parser.add_argument("--peer", choices=PEERS, action="append", help="run this peer; may be repeated (default: all)")
    parser.add_argument("--sentences", type=positive, help="use about this many sentences in each row")
    parser.add_argument("--rounds", type=positive, default=5)
    parser.add_argument("--seconds", type=float, default=1.0, help="a turn repeats its pass for at least this long")
    parser.add_argument("--threads", type=positive, default=cores())
    parser.add_argument("--cache", type=Path, default=ROOT / "target/peers", help="for converted models and best ways")
    parser.add_argument("--choose", action="store_true", help="find each peer's best way again")
    parser.add_argument("--model", type=existing, help="an attn-seq2biseq trained on GENIA (default: the embedded one)")
    options = parser.parse_args()
    options.row, options.peer = options.row or [*ROWS], options.peer or [*PEERS]
    return options


def main() -> None:
    options, notes = parse_options(), []
    print(f"| work | spanwise | fastest peer | times as fast | other peers | answers |\n{'|---' * 6}|", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        options.scratch = Path(scratch)
        for name in options.row:
            line = ROWS[name](options)
            cells = [line.work, line.ours, line.fastest_peer, line.ratio, line.other_peers, line.answers]
            print(f"| {' | '.join(cells)} |", flush=True)
            notes += [f"- {line.work}: {'; '.join(line.notes)}."] if line.notes else []
    versions = ", ".join(f"{PEERS[package]} {version(package)}" for package in options.peer)
    print(f"\n{processor()}; {options.threads} threads; {versions}.")
    print(f"Medians of {options.rounds} rounds, with the ratio's range. One at a time, times are means for a sentence.")
    print("", *notes, sep="\n")


if __name__ == "__main__":
    main()
