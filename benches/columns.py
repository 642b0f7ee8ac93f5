"""Corpora in CoNLL columns and JSON lines, and the spans that BIO tags spell."""

import gzip
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

# A word's tags, such as ("B-protein", "I-DNA"): innermost level first, without trailing O levels.
Label = tuple[str, ...]
# The first word, the word after the last, and the type.
Span = tuple[int, int, str]


@dataclass(frozen=True)
class Tagged:
    words: list[str]
    labels: list[Label]


def joint(tags: Sequence[str]) -> Label:
    return joint(tags[:-1]) if tags and tags[-1] == "O" else tuple(tags)


def read_columns(path: Path) -> list[Tagged]:
    """Takes every column after the first for a level of tags."""
    text = (gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()).decode()
    blocks = [[line.split() for line in block.splitlines() if line.strip()] for block in text.split("\n\n")]
    sentences = [rows for rows in blocks if rows and rows[0][0] != "-DOCSTART-"]
    return [Tagged([row[0] for row in rows], [joint(row[1:]) for row in rows]) for rows in sentences]


def read_documents(path: Path) -> list[Any]:
    return [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]


def write_words(path: Path, sentences: Iterable[Tagged]) -> None:
    path.write_text("".join("".join(f"{word}\tO\n" for word in s.words) + "\n" for s in sentences), encoding="utf-8")


def may_follow(previous: Label, label: Label) -> bool:
    pairs = zip_longest(previous, label, fillvalue="O")
    return all(not tag.startswith("I-") or before[2:] == tag[2:] for before, tag in pairs)


def spans(labels: Sequence[Label]) -> set[Span]:
    """An I tag that continues nothing starts a span."""
    found = set()
    for tags in zip_longest(*labels, fillvalue="O"):
        start, kind = 0, ""
        for position, tag in enumerate([*tags, "O"]):
            if tag != f"I-{kind}":
                if kind:
                    found.add((start, position, kind))
                start, kind = position, tag[2:]
    return found
