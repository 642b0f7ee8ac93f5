"""Whether the kernels are right: a short training, `spanwise check`, and the same under compute-sanitizer."""

import json
import re
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

from columns import read_columns
from gpu.agreement import check_agreement
from gpu.inputs import write_corpus
from gpu.jobs import LONGEST_CAUSE, Failure, OutOfTime
from gpu.preparation import recipe
from gpu.step import Step
from harness import spread

EPOCHS = 2
# Programs that take turns on the card, each with one kernel.
AT_ONCE = 4
SANITIZER_TOOLS = ["memcheck", "racecheck"]
# The sanitiser's exit status when it finds something.
FOUND = 9
# The share of the step that it may spend on one kernel.
ONE_KERNEL = 0.08


class Checks:
    def __init__(self, step: Step) -> None:
        self.step, self.options, self.jobs, self.report = step, step.options, step.jobs, step.report
        self.kernels: dict[str, list[str]] = {}

    def run(self) -> None:
        step, options, report = self.step, self.options, self.report
        for precision in step.checked_precisions:
            with report.part(f"opening {options.device} in {precision}"):
                command = step.spanwise("check", "--list", precision=precision)
                names = self.jobs.run(f"list-{precision}", command, self.jobs.after(0.25)).split()
                self.kernels[precision] = [name for name in names if name in (options.kernel or names)]
        for name in sorted({*options.kernel}.difference(*self.kernels.values())) if self.kernels else ():
            report.add(f"there is no kernel `{name}`", False)
        parts = [partial(self.check, p) for p in self.kernels if self.kernels[p] and "checks" in options.part]
        parts += [partial(check_agreement, step, self.jobs.after(0.6))] * ("agreement" in options.part)
        with ThreadPoolExecutor(len(parts) + 1) as pool:
            running = [pool.submit(part) for part in parts]
            if "training" in options.part:
                with report.part("`train`"):
                    self.train()
            for part in running:
                part.result()
        if "sanitizer" in options.part and step.precision in self.kernels:
            self.sanitize()

    def train(self) -> None:
        step = self.step
        sentences = spread(read_columns(self.options.corpus), step.scale.learned_sentences)
        cut = len(sentences) * 9 // 10
        files = ["--train", write_corpus(step.scratch / "train.conll", sentences[:cut])]
        files += ["--dev", write_corpus(step.scratch / "dev.conll", sentences[cut:]), "--out", step.scratch / "learned"]
        command = step.spanwise("train", *files, *recipe(step, "nested"), "--epochs", EPOCHS)
        self.jobs.run("training", command, self.jobs.after(0.5))
        epochs = re.findall(r"loss (\S+) .*dev F1 (\S+)", (self.jobs.logs / "training.log").read_text(encoding="utf-8"))
        if len(epochs) != EPOCHS:
            raise Failure("its log does not show each epoch (training.log)")
        losses, scores = (" → ".join(column) for column in zip(*epochs, strict=True))
        fell = float(epochs[-1][0]) < float(epochs[0][0])
        self.report.add(f"`train` on {cut} sentences, by epoch: loss {losses}; dev F1 {scores}", fell)

    def command(self, precision: str, kernels: list[str]) -> list[object]:
        return self.step.spanwise("check", "--json", "--kernel", ",".join(kernels), precision=precision)

    def cases(self, name: str, precision: str, kernels: list[str], share: float) -> list[Any]:
        deadline = self.jobs.after(share)
        job = self.jobs.start(name, self.command(precision, kernels), deadline)
        try:
            job.finish(deadline)
        except Failure:
            # `check` fails if a case does, and prints its report all the same.
            if not job.printed.rstrip().endswith(b"}"):
                raise
        job.log.with_suffix(".json").write_bytes(job.printed)
        return list(json.loads(job.printed)["cases"])

    def check(self, precision: str) -> None:
        """A fault on a card fails all that follows it, and a hang leaves no report, so doubtful kernels run alone."""
        kernels = doubtful = self.kernels[precision]
        with self.report.part(f"`check` in {precision}, of all kernels together"):
            cases = self.cases(f"check-{precision}", precision, kernels, 0.5)
            doubtful = [*dict.fromkeys(case["kernel"] for case in cases if case["failure"])]
        with ThreadPoolExecutor(AT_ONCE) as pool:
            failed = [*pool.map(partial(self.passes_alone, precision), doubtful)].count(False)
        finding = f"`check` in {precision}: {len(kernels) - failed} of {len(kernels)} kernels pass"
        alone = f", {len(doubtful) - failed} of them only alone" if len(doubtful) > failed else ""
        self.report.add(finding + alone, not doubtful)

    def passes_alone(self, precision: str, kernel: str) -> bool:
        with self.report.part(f"`{kernel}` in {precision}"):
            cases = self.cases(f"check-{precision}-{kernel}", precision, [kernel], 0.1)
            failed = [case for case in cases if case["failure"]]
            if not failed:
                return True
            cause = " ".join(failed[0]["failure"].split())[:LONGEST_CAUSE]
            raise Failure(f"{len(failed)} of {len(cases)} cases, first {failed[0]['case']}: {cause}")
        return False

    def sanitize(self) -> None:
        """It may slow a kernel a hundredfold, so each runs alone, and the report names those left unfinished."""
        program, kernels = shutil.which("compute-sanitizer"), self.kernels[self.step.precision]
        if program is None or self.options.device == "cpu":
            return self.report.add("compute-sanitizer was not run: it needs a GPU, and a place in PATH")
        longest = 60 * self.options.minutes * ONE_KERNEL
        for done, tool in enumerate(SANITIZER_TOOLS):
            deadline = self.jobs.after(1 / (len(SANITIZER_TOOLS) - done))
            with ThreadPoolExecutor(AT_ONCE) as pool:
                verdicts = [*pool.map(partial(self.sanitized, program, tool, deadline, longest), kernels)]
            unfinished = [kernel for kernel, verdict in zip(kernels, verdicts, strict=True) if verdict is None]
            finding = f"compute-sanitizer's {tool}: {verdicts.count(True)} of {len(kernels)} kernels are clean"
            rest = f"; no time to finish {', '.join(unfinished)}" if unfinished else ""
            self.report.add(finding + rest, False not in verdicts)

    def sanitized(self, program: str, tool: str, deadline: float, longest: float, kernel: str) -> bool | None:
        """None if it ran out of time with nothing found."""
        name, deadline = f"{tool}-{kernel}", min(deadline, time.monotonic() + longest)
        findings = self.jobs.logs / f"{name}.txt"
        findings.unlink(missing_ok=True)
        flags = ["--tool", tool, "--error-exitcode", FOUND, "--print-limit", 10, "--log-file", findings]
        command = [program, *flags, *self.command(self.step.precision, [kernel])]
        try:
            self.jobs.start(name, command, deadline, wraps=True).finish(deadline)
            return True
        except Failure as failure:
            # Its first line is its title, and its last, if it got so far, a summary.
            lines: list[str] = []
            with suppress(FileNotFoundError):
                lines = findings.read_text(errors="replace").splitlines()[1:]
            found = [line.strip("= ") for line in lines if line.strip("= ") and "SUMMARY" not in line]
            if isinstance(failure, OutOfTime) and not found:
                return None
            cause = f"{found[0][:LONGEST_CAUSE]} ({findings.name})" if found else failure
            self.report.add(f"`{kernel}` under {tool}: {cause}", False)
            return False
