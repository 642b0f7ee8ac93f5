"""What every part of a step works with: the options, the machine, the programs and the report."""

import argparse
import json
import sys
from collections.abc import Mapping
from pathlib import Path

from gpu.jobs import Jobs
from gpu.report import Report
from gpu.scales import SCALES

# A card of a lower compute capability has no bf16.
AMPERE = 8


def settings(values: Mapping[str, object]) -> list[str]:
    return [f"--set={key}={json.dumps(value)}" for key, value in values.items()]


class Step:
    def __init__(self, options: argparse.Namespace, scratch: Path, jobs: Jobs, report: Report) -> None:
        self.options, self.scratch, self.jobs, self.report = options, scratch, jobs, report
        self.scale = SCALES[options.size]
        probed = json.loads(jobs.run("probe", self.python("probe", options.peer_device), jobs.after(0.25)))
        report.add(probed["title"])
        self.runtimes: list[str] = probed["runtimes"]
        halves = ["f16"] if (probed["capability"] or AMPERE) < AMPERE else ["bf16", "f16"]
        # What spanwise is expected to compute in, and so the peers too.
        self.precision: str = halves[0] if options.precision == "auto" else options.precision
        self.checked_precisions = [self.precision] if options.device == "cpu" else ["f32", *halves]

    def python(self, module: str, *arguments: object) -> list[object]:
        return [sys.executable, "-m", f"gpu.{module}", *arguments]

    def spanwise(self, *arguments: object, precision: str | None = None, device: str | None = None) -> list[object]:
        """At its default it gets no flag for the precision, as from a user."""
        precision = precision or self.options.precision
        flags = [] if precision == "auto" else ["--precision", precision]
        return [self.options.binary, *arguments, "--device", device or self.options.device, *flags]
