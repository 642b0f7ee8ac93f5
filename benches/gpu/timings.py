"""The rows, timed for the engine and its peers. All get ready together; then one program at a time has the card."""

import json
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

from gpu.agreement import Reference, as_answers, engine_answers
from gpu.jobs import Failure, Job
from gpu.preparation import prepare, recipe
from gpu.rows import ROWS, RUNTIMES
from gpu.step import Step
from gpu.timings_table import PeerTime, TimingsTable
from harness import chunks

# The share of the time that is left in which programs may get ready.
PREPARING = 0.55
# A program may take this many times its share of the time that is left.
PATIENCE = 3
# The first epoch chooses tiles and records graphs, and the second is timed.
EPOCHS = 2
AT_ONCE = 4


def title(way: str) -> str:
    return RUNTIMES.get(way, f"PyTorch {way}")


class Timings:
    def __init__(self, step: Step) -> None:
        self.step, self.options, self.jobs, self.report = step, step.options, step.jobs, step.report
        self.table = TimingsTable(self.options.row, step.precision)
        self.report.table = self.table.lines
        self.references: dict[str, Reference] = {}
        self.turns_left = sum(1 + len(self.ways(name)) for name in self.options.row)

    def ways(self, name: str) -> list[str]:
        """A lone product goes to cuBLAS either way, and the other runtimes only tag with BERT."""
        others = self.step.runtimes if ROWS[name].tags and ROWS[name].model == "bert" else []
        chosen = [way for way in self.options.way if way not in RUNTIMES or way in others]
        return ["eager"] if name == "product" else chosen

    def turn(self) -> float:
        """The deadline of the next program that has the card."""
        self.turns_left -= 1
        return self.jobs.after(PATIENCE / (self.turns_left + PATIENCE))

    def run(self) -> None:
        options, deadline = self.options, self.jobs.after(PREPARING)
        if absent := [RUNTIMES[way] for way in options.way if way in RUNTIMES and way not in self.step.runtimes]:
            self.report.add(f"not installed for {options.peer_device}, and so not timed: {', '.join(absent)}")
        prepare(self.step, options.row, deadline)
        most_ways = max(len(self.ways(name)) for name in options.row)
        for number, rows in enumerate(chunks(options.row, max(1, options.jobs // max(1, most_ways)))):
            peers = self.get_ready(rows, self.jobs.after(PREPARING) if number else deadline)
            for name in rows:
                with self.report.part(f"{name}, spanwise"):
                    self.time_engine(name, self.turn())
                for way in self.ways(name):
                    deadline = self.turn()
                    if (name, way) in peers:
                        self.time_peer(name, way, peers[name, way], deadline)

    def get_ready(self, rows: Sequence[str], deadline: float) -> dict[tuple[str, str], Job]:
        """Gives the peers that are ready. Only a failure of PyTorch's fails the step, since the aims name it."""
        step, options, started, ready = self.step, self.options, {}, {}
        for name, way in [(row, way) for row in rows for way in self.ways(row)]:
            command = step.python("peer", name, way, step.scratch, options.size, options.peer_device, step.precision)
            with self.report.part(f"{name}, {title(way)}", way not in RUNTIMES):
                started[name, way] = self.jobs.start(f"{name}-{way}", command, deadline)
        with ThreadPoolExecutor(AT_ONCE) as pool:
            list(pool.map(partial(self.rehearse, deadline), rows))
        for (name, way), job in started.items():
            with self.report.part(f"{name}, {title(way)}", way not in RUNTIMES):
                job.wait_until_ready(deadline)
                ready[name, way] = job
        # These were timed while other programs had the card too.
        for choices in (step.scratch / "cache/kernels").rglob("*.tiles.json"):
            choices.unlink()
        return ready

    def rehearse(self, deadline: float, name: str) -> None:
        """Gets PyTorch's answers, and has the engine compile its kernels. Its failures show when it is timed."""
        if ROWS[name].tags:
            with self.report.part(f"{name}, PyTorch's answers"):
                self.references[name] = Reference(self.step, name, [self.step.precision], deadline)
        with suppress(Failure):
            if self.options.device != "cpu":
                self.engine_seconds(name, True, deadline)

    def engine_seconds(self, name: str, is_rehearsal: bool, deadline: float) -> float:
        step, row, log = self.step, ROWS[name], f"{name}-rehearsal" if is_rehearsal else name

        def run(*arguments: object) -> str:
            return self.jobs.run(log, step.spanwise(*arguments), deadline)

        if row.measure == "product":
            return float(json.loads(run("check", "--json", "--time-product", step.scale.product))["seconds"])
        if row.measure == "training":
            corpus, epochs = ("few", 1) if is_rehearsal else ("corpus", EPOCHS)
            files = ["--train", step.scratch / f"{corpus}.conll", "--out", step.scratch / f"trained-{log}"]
            run("train", *files, *recipe(step, row.model), "--epochs", epochs)
            printed = (self.jobs.logs / f"{log}.log").read_text(encoding="utf-8")
            speeds = re.findall(rf"epoch {epochs}/{epochs} .*? (\d+) {row.unit}/s", printed)
            if not speeds:
                raise Failure(f"its log gives no speed ({log}.log)")
            # The log rounds a speed to a whole number, which under emulation may be 0.
            return 1 / max(0.5, float(speeds[-1]))
        flags = ["--json", "--measure", row.measure, "--seconds", 0 if is_rehearsal else step.scale.seconds]
        timed = json.loads(run("bench", *row.arguments(step.scratch), *flags))
        if not is_rehearsal and (device := f"spanwise on {timed['device']}") not in self.report.findings:
            self.report.add(device)
        speed = timed[row.measure]
        return float(speed["median_ms"] / 1e3 if row.measure == "latency" else 1 / speed["words_per_second"])

    def time_engine(self, name: str, deadline: float) -> None:
        self.table.ours[name] = self.engine_seconds(name, False, deadline)
        if reference := self.references.get(name):
            answers = engine_answers(self.step, name, None, deadline)
            self.table.agreement[name] = reference.score(answers)
            if not reference.accepts(answers, self.step.precision):
                raise Failure(reference.verdict(answers, self.step.precision))

    def time_peer(self, name: str, way: str, job: Job, deadline: float) -> None:
        reference, precision, is_pytorch = self.references.get(name), self.step.precision, way not in RUNTIMES
        with self.report.part(f"{name}, {title(way)}", is_pytorch):
            job.finish(deadline)
        # What it timed before a failure still counts, but not a time with wrong answers.
        for timed in map(json.loads, job.printed.split(b"\n")[1:-1]):
            label = RUNTIMES.get(way, way) + " in graphs" * timed["in_graphs"]
            with self.report.part(f"{name}, {label}", is_pytorch):
                if reference and not reference.accepts(as_answers(timed["answers"]), precision):
                    raise Failure(reference.verdict(as_answers(timed["answers"]), precision))
                (self.table.pytorch if is_pytorch else self.table.others)[name].append(
                    PeerTime(timed["seconds"], label)
                )
