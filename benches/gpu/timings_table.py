"""The table of timings, with each row's aim."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from gpu.report import table
from gpu.rows import ROWS

HEADS = ["spanwise", "PyTorch", "times as fast", "aim", "met", "other peers", "agreement"]


@dataclass(frozen=True, order=True)
class PeerTime:
    seconds: float
    way: str


class TimingsTable:
    """Seconds are those of one unit of a row's work: a word, a byte, a sentence or a product."""

    def __init__(self, rows: Sequence[str], precision: str) -> None:
        self.rows, self.precision = rows, precision
        self.ours: dict[str, float] = {}
        # The F1 of spanwise's entities against those of PyTorch in f32.
        self.agreement: dict[str, float] = {}
        self.pytorch: dict[str, list[PeerTime]] = defaultdict(list)
        self.others: dict[str, list[PeerTime]] = defaultdict(list)

    def cells(self, name: str) -> list[str]:
        row, ours, pytorch = ROWS[name], self.ours.get(name), sorted(self.pytorch[name])

        def figure(seconds: float) -> str:
            return f"{1 / seconds:,.0f} {row.unit}/s" if row.unit else f"{1e3 * seconds:.3f} ms"

        def other(peer: PeerTime) -> str:
            return f"{peer.way} {figure(peer.seconds)}" + (f" ({peer.seconds / ours:.2f})" if ours else "")

        ratio = pytorch[0].seconds / ours if ours and pytorch else None
        met = ours and ratio and ratio >= row.aim and (row.most_ms is None or 1e3 * ours < row.most_ms)
        return [
            row.title,
            figure(ours) if ours else "none",
            "; ".join(f"{peer.way} {figure(peer.seconds)}" for peer in pytorch) or "none",
            f"{ratio:.2f}" if ratio else "",
            f"{row.aim}" + (f", and under {row.most_ms} ms" if row.most_ms else ""),
            "" if ratio is None else "yes" if met else "no",
            "; ".join(map(other, sorted(self.others[name]))),
            f"{self.agreement[name]:.1%}" if name in self.agreement else "",
        ]

    def lines(self) -> list[str]:
        return table([f"work in {self.precision}", *HEADS], [*map(self.cells, self.rows)])
