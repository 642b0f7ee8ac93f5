"""The rows, timed for the engine and for PyTorch. Peers get ready together; then one program at a time has the card."""

import argparse
import json
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from contestants import entities_of
from gpu.engine import settings, spanwise
from gpu.jobs import Job, Jobs
from gpu.report import PeerTime, Report
from gpu.rows import ROWS, TRAINING, WINDOW
from gpu.scales import SCALES
from harness import chunks

# In f32 only a near tie may fall differently.
LEAST_F32_AGREEMENT = 0.95
# A program may take this many times its share of the time that is left.
PATIENCE = 3


def agreement(ours: Sequence[Any], theirs: Sequence[Any]) -> float:
    """The F1 of one side's entities against the other's."""
    first, second = ({(n, *entity) for n, found in enumerate(side) for entity in found} for side in (ours, theirs))
    return 2 * len(first & second) / max(1, len(first) + len(second))


class Timings:
    def __init__(self, options: argparse.Namespace, inputs: Path, jobs: Jobs, report: Report) -> None:
        self.options, self.inputs, self.jobs, self.report = options, inputs, jobs, report
        self.scale = SCALES[options.size]
        self.answers: dict[str, Sequence[Any]] = {}
        self.turns_left = sum(1 + len(self.ways(name)) for name in options.row)

    def ways(self, name: str) -> list[str]:
        """A lone product goes to cuBLAS either way."""
        return ["eager"] if name == "product" else self.options.way

    def turn(self) -> float:
        """The deadline of the next program that has the card."""
        self.turns_left -= 1
        return self.jobs.after(PATIENCE / (self.turns_left + PATIENCE))

    def run(self, deadline: float, free_the_card: Callable[[], None]) -> None:
        """The first peers have until `deadline` to get ready."""
        options = self.options
        with self.report.part("making the inputs"):
            command = [sys.executable, "-m", "gpu.inputs", options.corpus, self.inputs, options.size]
            self.report.add(f"in {options.corpus.name} {self.jobs.run('inputs', command, deadline).strip()}")
        with ThreadPoolExecutor() as pool:
            models = sorted({ROWS[name].model for name in options.row} - {"bert", ""})
            list(pool.map(self.make, models, [deadline] * len(models)))

        for number, rows in enumerate(chunks(options.row, max(1, options.jobs // len(options.way)))):
            peers = self.ready_peers(rows, self.jobs.after(0.5) if number else deadline)
            if number == 0:
                free_the_card()
            for name in rows:
                with self.report.part(f"{name}, spanwise"):
                    self.time_engine(name, self.turn())
                for way in self.ways(name):
                    deadline = self.turn()
                    if (name, way) in peers:
                        self.time_peer(name, way, peers[name, way], deadline)

    def make(self, model: str, deadline: float) -> None:
        """Steps too small to matter, on the CPU, give a model with its first weights, whatever the kernels' state."""
        flags: Sequence[object] = {
            "nested": settings(self.scale.nested),
            "nested-bert": ["--transformer", str(self.inputs / "bert"), *settings(self.scale.nested)],
            "byte": ["--preset", "byte-ner", *settings(self.scale.byte)],
        }[model]
        untouched = settings({"epochs": 1, "rate": 1e-12, "transformer_rate": 1e-12}, "train.")
        files = ["--train", self.inputs / "labels.conll", "--out", self.inputs / model]
        with self.report.part(f"making the model {model}"):
            command = [self.options.binary, "train", *files, *flags, *untouched, "--device", "cpu"]
            self.jobs.run(f"make-{model}", command, deadline)

    def ready_peers(self, rows: Sequence[str], deadline: float) -> dict[tuple[str, str], Job]:
        options, started, ready = self.options, {}, {}
        for name, way in [(row, way) for row in rows for way in self.ways(row)]:
            arguments = [name, way, self.inputs, options.size, options.peer_device, options.precision]
            with self.report.part(f"{name}, PyTorch {way}"):
                command = [sys.executable, "-m", "gpu.peer", *arguments]
                started[name, way] = self.jobs.start(f"{name}-{way}", command, deadline)
        for (name, way), job in started.items():
            with self.report.part(f"{name}, PyTorch {way}"):
                job.wait_until_ready(deadline)
                ready[name, way] = job
                if (title := job.printed.decode().strip()) not in self.report.findings:
                    self.report.add(title)
        return ready

    def time_engine(self, name: str, deadline: float) -> None:
        row, scale = ROWS[name], self.scale

        def run(log: str, *arguments: object) -> str:
            return self.jobs.run(log, spanwise(self.options, *arguments), deadline)

        if row.measure == "product":
            timed = json.loads(run(name, "check", "--json", "--time-product", scale.product))
            self.report.ours[name] = timed["seconds"]
            return
        text = [row.text_path(self.inputs), "--model", row.model_path(self.inputs)]
        batch = scale.windows if row.model == "byte" else scale.batch
        # A batch goes through whole, and the decoders are fed the gold labels, as the peer's are.
        whole = {"batch": batch, "pass_words": batch * WINDOW, "sampling": 0.0, "own_backward": False}
        changes = settings({**TRAINING, **whole, "optimiser": "adamw"}, "train.")
        flags = ["--json", "--measure", row.measure, "--seconds", scale.seconds, *changes]
        speed = json.loads(run(name, "bench", *text, *flags))[row.measure]
        one_pass = speed["seconds"] / speed["passes"]
        self.report.ours[name] = speed["median_ms"] / 1e3 if row.measure == "latency" else one_pass
        if row.measure != "training":
            lines = run(f"{name}-answers", "tag", *text, "--format", "jsonl").splitlines()
            self.answers[name] = entities_of([json.loads(line) for line in lines])

    def time_peer(self, name: str, way: str, job: Job, deadline: float) -> None:
        with self.report.part(f"{name}, PyTorch {way}"):
            job.finish(deadline)
        # What it timed before a failure still counts.
        for timed in map(json.loads, job.printed.split(b"\n")[1:-1]):
            same = agreement(self.answers[name], timed["answers"]) if name in self.answers else None
            self.report.peers[name].append(PeerTime(timed["seconds"], timed["way"], same))
            if self.options.precision == "f32" and same is not None and same < LEAST_F32_AGREEMENT:
                self.report.add(f"{name}: PyTorch {timed['way']} finds other entities", False)
        self.report.write()
