"""Programs that run beside each other under one deadline, each with its messages in a file."""

import os
import select
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

LONGEST_CAUSE = 200
# A killed program may take a moment to give its card back.
EXIT_SECONDS = 1


class Failure(Exception):
    """One part's, which goes in the report and stops no other."""


class OutOfTime(Failure):
    pass


class Job:
    def __init__(self, command: Sequence[object], log: Path, environment: Mapping[str, str], wraps: bool) -> None:
        """One that `wraps` another program gets a process group, so that both can be stopped."""
        self.log, self.wraps, self.printed = log, wraps, b""
        with log.open("w", encoding="utf-8") as errors:
            print(*command, file=errors, flush=True)
            self.process = subprocess.Popen(
                list(map(str, command)),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                env=environment,
                process_group=0 if wraps else None,
            )

    def _read(self, deadline: float) -> bool:
        """Takes what it prints next, and says whether it may print more. If not, it has ended."""
        assert self.process.stdout
        if select.select([self.process.stdout], [], [], max(0.0, deadline - time.monotonic()))[0]:
            if more := os.read(self.process.stdout.fileno(), 1 << 20):
                self.printed += more
                return True
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(deadline - time.monotonic())
                return False
        self.stop()
        raise OutOfTime(f"ran out of time ({self.log.name})")

    def wait_until_ready(self, deadline: float) -> None:
        """It is ready once it has printed a line."""
        while b"\n" not in self.printed:
            if not self._read(deadline):
                raise self._failure()

    def finish(self, deadline: float) -> str:
        """Ends its input, and gives all that it printed. `printed` has that even after a failure."""
        assert self.process.stdin
        self.process.stdin.close()
        while self._read(deadline):
            pass
        if self.process.returncode:
            raise self._failure()
        return self.printed.decode()

    def _failure(self) -> Failure:
        lines = self.log.read_text(encoding="utf-8", errors="replace").splitlines()[1:]
        errors = [line.strip() for line in lines if "error:" in line.lower()]
        cause = errors[-1] if errors else f"exit status {self.process.returncode}"
        return Failure(f"{cause[:LONGEST_CAUSE]} ({self.log.name})")

    def stop(self) -> None:
        if self.process.poll() is None:
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                (os.killpg if self.wraps else os.kill)(self.process.pid, signal.SIGKILL)
                self.process.wait(EXIT_SECONDS)


class Jobs:
    """Times are those of `time.monotonic`."""

    def __init__(self, logs: Path, environment: Mapping[str, str], seconds: float) -> None:
        self.logs, self.environment, self.end = logs, environment, time.monotonic() + seconds
        self.started: list[Job] = []
        logs.mkdir(parents=True, exist_ok=True)

    def after(self, share: float) -> float:
        """When that share of the time that is left will have gone."""
        now = time.monotonic()
        return now + min(1.0, share) * (self.end - now)

    def start(self, name: str, command: Sequence[object], deadline: float, wraps: bool = False) -> Job:
        if min(deadline, self.end) <= time.monotonic():
            raise OutOfTime("no time was left")
        job = Job(command, self.logs / f"{name}.log", self.environment, wraps)
        self.started.append(job)
        return job

    def run(self, name: str, command: Sequence[object], deadline: float) -> str:
        return self.start(name, command, deadline).finish(deadline)

    def stop(self) -> None:
        self.end = time.monotonic()
        for job in self.started:
            job.stop()
