"""What a run leaves: report.md and logs.tar.gz. A step replaces its own share of each, and keeps the other steps'."""

import argparse
import io
import re
import tarfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Lock

from gpu.jobs import Failure
from harness import cores, progress
from machine import processor

# A longer log keeps its two ends, so that the archive stays small.
LONGEST_LOG = 256 << 10


def table(heads: list[str], rows: list[list[str]]) -> list[str]:
    return ["", *(f"| {' | '.join(cells)} |" for cells in [heads, ["---"] * len(heads), *rows])]


class Report:
    """It is written again at every finding, so whatever stops the step leaves what was found."""

    def __init__(self, options: argparse.Namespace, step: str) -> None:
        self.options, self.step, self.started, self.lock = options, step, time.monotonic(), Lock()
        self.failed = False
        self.findings: list[str] = []
        self.table: Callable[[], list[str]] = list
        self.file = options.out / "report.md"
        earlier = self.file.read_text(encoding="utf-8") if self.file.exists() else ""
        self.sections: dict[str, str] = dict(re.findall(r"(?ms)^## (\w+)\n(.*?)(?=^## |\Z)", earlier))
        options.out.mkdir(parents=True, exist_ok=True)

    def add(self, finding: str, well: bool = True) -> None:
        self.failed |= not well
        self.findings.append(("" if well else "**FAILED** ") + finding)
        progress(f"[{time.monotonic() - self.started:3.0f} s] {self.findings[-1]}")
        self.write()

    @contextmanager
    def part(self, name: str, counts: bool = True) -> Iterator[None]:
        """A failure inside ends this part alone. It fails the step if it `counts`."""
        try:
            yield
        except Failure as failure:
            self.add(f"{name}: {failure}", not counts)
        self.write()

    def write(self) -> str:
        """Gives this step's section."""
        with self.lock:
            machine = f"{processor()}, {cores()} cores; {self.options.size} sizes"
            head = f"On {self.options.device}; {machine}; {time.monotonic() - self.started:.0f} s in all."
            lines = ["", head, "", *(f"- {finding}" for finding in self.findings), *self.table()]
            self.sections[self.step] = "\n".join(lines) + "\n\n"
            sections = "".join(f"## {step}\n{text}" for step, text in self.sections.items())
            self.file.write_text(f"# spanwise beside its peers\n\n{sections}", encoding="utf-8")
            return self.sections[self.step]

    def archive(self, logs: Path) -> None:
        file, contents = self.options.out / "logs.tar.gz", {}
        if file.exists():
            with tarfile.open(file) as earlier:
                for member in earlier:
                    if not member.name.startswith(f"{self.step}/") and (log := earlier.extractfile(member)):
                        contents[member.name] = log.read()
        for path in sorted(logs.iterdir()):
            text, half = path.read_bytes(), LONGEST_LOG // 2
            cut = text if len(text) <= LONGEST_LOG else text[:half] + b"\n[cut]\n" + text[-half:]
            contents[f"{self.step}/{path.name}"] = cut
        with tarfile.open(file, "w:gz") as archive:
            for name, text in contents.items():
                member = tarfile.TarInfo(name)
                member.size, member.mtime = len(text), time.time()
                archive.addfile(member, io.BytesIO(text))
