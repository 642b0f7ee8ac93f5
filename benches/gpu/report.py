"""The report. It is written again at every finding, so whatever stops the run leaves what was found."""

import argparse
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from threading import Lock

from gpu.jobs import Failure
from gpu.rows import ROWS
from harness import progress
from machine import processor


@dataclass(frozen=True, order=True)
class PeerTime:
    seconds: float
    way: str
    # The F1 of its entities against the engine's, in a row that has any.
    agreement: float | None


class Report:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options, self.started, self.lock = options, time.monotonic(), Lock()
        self.failed = False
        self.findings: list[str] = []
        self.ours: dict[str, float] = {}
        self.peers: dict[str, list[PeerTime]] = {name: [] for name in options.row if "timings" in options.part}

    def add(self, finding: str, well: bool = True) -> None:
        self.failed |= not well
        self.findings.append(("" if well else "**FAILED** ") + finding)
        progress(f"[{time.monotonic() - self.started:3.0f} s] {self.findings[-1]}")
        self.write()

    @contextmanager
    def part(self, name: str) -> Iterator[None]:
        """A failure inside ends this part alone."""
        try:
            yield
        except Failure as failure:
            self.add(f"{name}: {failure}", False)
        self.write()

    def _line(self, name: str) -> str:
        row, ours, peers = ROWS[name], self.ours.get(name), sorted(self.peers[name])
        ratio = peers[0].seconds / ours if ours and peers else None
        met = ours and ratio and ratio >= row.aim and (row.most_ms is None or 1e3 * ours < row.most_ms)
        cells = [
            row.title,
            f"{1e3 * ours:.3f}" if ours else "none",
            ", ".join(f"{1e3 * peer.seconds:.3f} {peer.way}" for peer in peers) or "none",
            f"{ratio:.2f}" if ratio else "",
            f"{row.aim}" + (f", and {row.most_ms} ms" if row.most_ms else ""),
            "" if ratio is None else "yes" if met else "no",
            f"{peers[0].agreement:.1%}" if peers and peers[0].agreement is not None else "",
        ]
        return f"| {' | '.join(cells)} |"

    def write(self) -> str:
        options = self.options
        with self.lock:
            lines = [
                f"# spanwise on {options.device}\n",
                f"{processor()}; {options.size} sizes; {time.monotonic() - self.started:.0f} s in all.\n",
                *(f"- {finding}" for finding in self.findings),
            ]
            if self.peers:
                heads = ["spanwise, ms", "PyTorch, ms", "times as fast", "aim", "met", "same entities"]
                lines += [f"\n| work in {options.precision} | {' | '.join(heads)} |", "|---" * (1 + len(heads)) + "|"]
            text = "\n".join([*lines, *map(self._line, self.peers)]) + "\n"
            (options.out / "report.md").write_text(text, encoding="utf-8")
        return text
