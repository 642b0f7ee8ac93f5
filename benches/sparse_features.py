"""The features of `word-crf` as strings, for a peer to train on. src/model/sparse.rs knows the same ones by hashes."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain, groupby

LONGEST_WORD = 48
LONGEST_AFFIX = 4
GRAM_LENGTHS = (3, 4)
PLAIN = str.maketrans("\u2010\u2011\u2012\u2013\u2014\u2015\u2212\u2018\u2019\u2032\u201c\u201d", "-------'''\"\"")


def ends(word: str) -> str:
    return word if len(word) <= LONGEST_WORD else word[: LONGEST_WORD // 2] + word[-LONGEST_WORD // 2 :]


def character_class(character: str) -> str:
    return "X" if character.isupper() else "x" if character.isalpha() else "0" if character.isnumeric() else character


@cache
def as_neighbour(word: str, offset: int) -> list[str]:
    shape = "".join(map(character_class, word))
    brief = "".join(run for run, _ in groupby(shape))
    return [f"word{offset} {word}", f"lower{offset} {word.lower()}", f"shape{offset} {shape}", f"brief{offset} {brief}"]


@cache
def parts(lower: str) -> list[str]:
    lengths = range(1, min(LONGEST_AFFIX, len(lower)) + 1)
    grams = [f"gram {lower[start : start + n]}" for n in GRAM_LENGTHS for start in range(len(lower) - n + 1)]
    return [*(f"prefix {lower[:n]}" for n in lengths), *(f"suffix {lower[-n:]}" for n in lengths), *grams]


def features(sentence: Sequence[str], window: int) -> list[list[str]]:
    """For each word, its features."""
    words = [ends(word).translate(PLAIN) for word in sentence]
    lower = [word.lower() for word in words]
    rows = []
    for index in range(len(words)):
        row = ["bias", *parts(lower[index])]
        for offset in range(-window, window + 1):
            at = index + offset
            if not 0 <= at < len(words):
                row.append(f"beyond{offset}")
                continue
            row += as_neighbour(words[at], offset)
            if at > 0 and offset > -window:
                row.append(f"bigram{offset} {lower[at - 1]} {lower[at]}")
        rows.append(row)
    return rows


def frequent(sentences: Iterable[list[list[str]]], min_count: int) -> set[str]:
    counts = Counter(chain.from_iterable(chain.from_iterable(sentences)))
    return {feature for feature, count in counts.items() if count >= min_count}
