"""Entities as the runtimes give them, and whether they agree."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from columns import Label, Span, spans

# Each text's entities, by characters.
Answers = list[set[Span]]
# A near tie may fall either way in f32, so this share of the texts may differ.
DISAGREEMENT = 0.005


def entities_of(documents: Sequence[Any]) -> Answers:
    return [{(found["start"], found["end"], found["label"]) for found in d["entities"]} for d in documents]


def by_characters(words: Sequence[str], labels: Sequence[Label]) -> set[Span]:
    starts = [0, *accumulate(len(word) + 1 for word in words)]
    return {(starts[first], starts[after] - 1, kind) for first, after, kind in spans(labels)}


def shared(first: Answers, second: Answers) -> int:
    return sum(len(a & b) for a, b in zip(first, second, strict=True))


def f1(first: Answers, second: Answers) -> float:
    """It is 0 if neither has an entity, so that finding nothing never passes for agreeing."""
    return 2 * shared(first, second) / max(1, sum(map(len, first + second)))


@dataclass(frozen=True)
class Judge:
    """Compares answers with those of spanwise in f32. In f32 they must be the same; otherwise their F1 has a floor."""

    expected: Answers
    least_in_16_bits: float = 0.97
    least_in_int8: float = 0.9

    def accepts(self, answers: Answers, precision: str) -> bool:
        if precision == "f32":
            same = sum(a == b for a, b in zip(answers, self.expected, strict=True))
            return same / len(answers) >= 1 - DISAGREEMENT
        return f1(answers, self.expected) >= (self.least_in_int8 if precision == "int8" else self.least_in_16_bits)

    def verdict(self, everyone: dict[str, Answers]) -> str:
        total = f"{sum(map(len, self.expected)):,} entities in {len(self.expected):,} texts"
        if all(found == self.expected for found in everyone.values()):
            return f"the same {total}"
        scores = (f"{name} {f1(found, self.expected):.1%}" for name, found in everyone.items())
        return f"F1 against {total}: {', '.join(scores)}"


@dataclass(frozen=True)
class GoldJudge(Judge):
    """For different models, which can only be held to the corpus's own entities. The floor shows that each works."""

    least: float = 0.25

    def accepts(self, answers: Answers, precision: str) -> bool:
        return f1(answers, self.expected) >= self.least
