"""Rows that time the same work: everyone whom they name is checked, then timed in turns, once for all of them."""

import argparse
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from statistics import median

from answers import Judge
from contestants import Bench, Contestant, take_turns
from harness import DEFAULT, progress
from machine import computes_in_bf16, instruction_set
from peer_settings import PEERS, Peer, best_way

OURS = "spanwise"
# A package, or spanwise, and its precision.
Entrant = tuple[str, str]


@dataclass(frozen=True)
class Work:
    name: str
    # Both take a row's precision.
    ours: Callable[[str], Contestant]
    peers: Callable[[str], Sequence[Peer]]
    # None in training, where dropout differs.
    judge: Judge | None
    # Words a pass's seconds for the table.
    show: Callable[[float], str]
    shows_memory: bool = False
    note: str = ""


@dataclass(frozen=True)
class Race:
    title: str
    work: Callable[[argparse.Namespace], Work]
    precision: str
    # How many times as fast spanwise aims to be.
    aim: float
    # The one whom the aim names, if not the fastest peer. spanwise stands for itself in f32.
    against: str | None = None


@dataclass
class Line:
    work: str
    ours: str
    rival: str = ""
    ratio: str = ""
    aim: str = ""
    other_peers: str = ""
    answers: str = ""
    # What the cells have no room for.
    notes: list[str] = field(default_factory=list)


def ratios(above: Sequence[float], below: Sequence[float]) -> list[float]:
    return [a / b for a, b in zip(above, below, strict=True)]


def ratio_and_range(above: Sequence[float], below: Sequence[float]) -> str:
    each = ratios(above, below)
    return f"**{median(each):.2f}** ({min(each):.2f} to {max(each):.2f})"


def aim_cell(aim: object, met: bool) -> str:
    return f"{aim}" if met else f"{aim}, missed"


def bench_work(name: str, ours: Bench, peers: Callable[[str], Sequence[Peer]], note: str = "", **floors: float) -> Work:
    """Work that `spanwise bench` times. `floors` are those of `Judge`."""

    def show(seconds: float) -> str:
        if ours.measure == "latency":
            return f"{1e3 * seconds / len(ours.sentences):.2f} ms"
        return f"{ours.words / seconds:,.0f} words/s"

    judge = None if ours.measure == "training" else Judge(ours.tag("f32"), **floors)
    return Work(name, ours.in_precision, peers, judge, show, shows_memory=judge is None, note=note)


class Contest:
    def __init__(self, options: argparse.Namespace, races: Sequence[Race]) -> None:
        self.options, self.races, self.work = options, races, races[0].work(options)
        if self.work.judge and not any(self.work.judge.expected):
            sys.exit(f"{self.work.name}: there are no entities by which to compare the answers")
        self.peers = {(peer.package, peer.precision): peer for race in races for peer in self.peers_of(race)}
        self.ways = {key: best_way(options, self.work.name, peer, self.work.judge) for key, peer in self.peers.items()}

    def lacks_bf16(self, race: Race) -> bool:
        return race.precision == "bf16" and not computes_in_bf16()

    def precision(self, race: Race) -> str:
        """Without the instructions, a row for bf16 gives what the machine does at the defaults."""
        return DEFAULT if self.lacks_bf16(race) and not self.options.force_bf16 else race.precision

    def peers_of(self, race: Race) -> list[Peer]:
        offered = [] if race.against == OURS else self.work.peers(self.precision(race))
        return [peer for peer in offered if peer.package in self.options.peer]

    def entrants(self, race: Race) -> list[Entrant]:
        """spanwise comes first. There is no one if the rival was not chosen."""
        rivals = [(OURS, "f32")] if race.against == OURS else [(p.package, p.precision) for p in self.peers_of(race)]
        is_run = any(race.against in (None, package) for package, _ in rivals)
        return [(OURS, self.precision(race)), *rivals] if is_run else []

    def run(self) -> list[Line]:
        # spanwise goes in the middle, which keeps its turns near to every peer's.
        named = [*dict.fromkeys(entrant for race in self.races for entrant in self.entrants(race))]
        ours, peers = [key for key in named if key[0] == OURS], [key for key in named if key[0] != OURS]
        order = peers[::2][::-1] + ours + peers[1::2]
        with ExitStack() as stack:
            everyone = {key: stack.enter_context(closing(self.enter(key))) for key in order}
            self.check(everyone)
            seconds = dict(zip(order, take_turns([*everyone.values()], self.options.rounds), strict=True))
        for key, own in seconds.items():
            progress(f"{self.work.name}, {' in '.join(key)}: {', '.join(map(self.work.show, own))}")
        return [self.line(race, everyone, seconds) for race in self.races]

    def enter(self, key: Entrant) -> Contestant:
        return self.work.ours(key[1]) if key[0] == OURS else self.peers[key].enter(self.ways[key])

    def check(self, everyone: Mapping[Entrant, Contestant]) -> None:
        """Stops unless the answers agree. What a peer loses below f32 is only reported."""
        for (name, precision), contestant in everyone.items():
            judge, must_agree = self.work.judge, name == OURS or precision == "f32"
            if judge and must_agree and not judge.accepts(contestant.answers(), precision):
                sys.exit(f"{self.work.name}, in {precision}: {judge.verdict({name: contestant.answers()})}")

    def line(self, race: Race, everyone: Mapping[Entrant, Contestant], seconds: Mapping[Entrant, list[float]]) -> Line:
        work, title = self.work, race.title
        if not self.entrants(race):
            return Line(title, "not run: none of its peers was chosen")
        if self.lacks_bf16(race):
            instead = "forced all the same" if self.options.force_bf16 else f"the defaults in {instruction_set()}"
            title += f" (this CPU has no bf16 arithmetic: {instead})"
        ours, *rivals = self.entrants(race)
        rivals.sort(key=lambda key: (race.against not in (None, key[0]), median(seconds[key])))

        def name(key: Entrant) -> str:
            return PEERS.get(key[0], OURS) + f" in {key[1]}" * (key[1] != ours[1])

        def figure(key: Entrant) -> str:
            return work.show(median(seconds[key])) + f", {everyone[key].peak_bytes / 1e6:,.0f} MB" * work.shows_memory

        rival, *others = rivals
        line = Line(title, figure(ours) + everyone[ours].remark(), f"{name(rival)} {figure(rival)}")
        line.ratio = ratio_and_range(seconds[rival], seconds[ours])
        if work.shows_memory:
            line.ratio += f", in {everyone[ours].peak_bytes / everyone[rival].peak_bytes:.2f} of its memory"
        line.aim = aim_cell(race.aim, median(ratios(seconds[rival], seconds[ours])) >= race.aim)
        line.other_peers = "; ".join(f"{name(key)} {figure(key)}" for key in others)
        line.answers = "not compared: dropout differs"
        if work.judge:
            line.answers = work.judge.verdict({name(key): everyone[key].answers() for key in [ours, *rivals]})
        ways = {name(key): self.ways[key] for key in rivals if self.ways.get(key)}
        line.notes = [f"{OURS} on {everyone[ours].device}"] * bool(everyone[ours].device)
        line.notes += [f"{peer} with {', '.join(f'{k} = {v}' for k, v in way.items())}" for peer, way in ways.items()]
        line.notes += [work.note] * bool(work.note)
        return line
