"""Whether spanwise finds the entities that PyTorch finds in f32, with the same weights."""

import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from answers import Answers, entities_of, f1
from gpu.preparation import prepare
from gpu.rows import ROWS
from gpu.step import Step

# Random weights leave many near ties, which rounding flips. PyTorch in the same precision shows how many.
# Another runtime may lose that much F1 so many times over, and a little more, but must never fall under the floor.
TIMES_PYTORCH, SLACK, FLOOR = 2, 0.05, 0.5


def as_answers(texts: Sequence[Any]) -> Answers:
    return [{*map(tuple, entities)} for entities in texts]


class Reference:
    """PyTorch's answers for a row, in f32 and in each precision that is to be judged."""

    def __init__(self, step: Step, name: str, precisions: Sequence[str], deadline: float) -> None:
        options, wanted = step.options, [*dict.fromkeys(["f32", *precisions])]
        command = step.python("reference", name, step.scratch, options.size, options.peer_device, *wanted)
        found = json.loads(step.jobs.run(f"{name}-reference", command, deadline))
        self.answers = {precision: as_answers(texts) for precision, texts in found.items()}

    def score(self, answers: Answers) -> float:
        return f1(answers, self.answers["f32"]) if len(answers) == len(self.answers["f32"]) else 0.0

    def least(self, precision: str) -> float:
        return max(FLOOR, 1 - SLACK - TIMES_PYTORCH * (1 - self.score(self.answers[precision])))

    def accepts(self, answers: Answers, precision: str) -> bool:
        return self.score(answers) >= self.least(precision)

    def verdict(self, answers: Answers, precision: str) -> str:
        word = "agrees" if self.accepts(answers, precision) else "disagrees"
        return f"{word} with PyTorch in f32: F1 {self.score(answers):.1%}, and {self.least(precision):.1%} is needed"


def engine_answers(step: Step, name: str, precision: str | None, deadline: float) -> Answers:
    command = step.spanwise("tag", *ROWS[name].arguments(step.scratch), "--format", "jsonl", precision=precision)
    lines = step.jobs.run(f"{name}-answers-{precision or 'timed'}", command, deadline).splitlines()
    return entities_of([*map(json.loads, lines)])


def check_row(step: Step, deadline: float, name: str) -> None:
    with step.report.part(f"{name}, PyTorch's answers"):
        reference = Reference(step, name, step.checked_precisions, deadline)
        for precision in step.checked_precisions:
            with step.report.part(f"{name} in {precision}"):
                answers = engine_answers(step, name, precision, deadline)
                verdict = reference.verdict(answers, precision)
                step.report.add(f"{name} in {precision} {verdict}", reference.accepts(answers, precision))


def check_agreement(step: Step, deadline: float) -> None:
    """Every row that tags, in every precision."""
    rows = [name for name in step.options.row if ROWS[name].tags]
    with step.report.part("making the inputs"), ThreadPoolExecutor(step.options.jobs) as pool:
        prepare(step, rows, deadline)
        list(pool.map(partial(check_row, step, deadline), rows))
