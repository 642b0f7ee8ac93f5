"""One row of the table: find each peer's best way, check the answers, and time everyone in turns."""

import argparse
import json
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from importlib.metadata import version
from statistics import median
from typing import Any

from contestants import Answers, Bench, Contestant, Way
from harness import progress
from machine import processor

# By their packages' names.
PEERS = {"onnxruntime": "ONNX Runtime", "openvino": "OpenVINO", "ctranslate2": "CTranslate2", "torch": "PyTorch"}
CHOOSING_ROUNDS = 3
# A near tie may fall either way in f32, so this share of the texts may differ.
DISAGREEMENT = 0.005


@dataclass(frozen=True)
class Peer:
    package: str
    enter: Callable[[Way], Contestant]
    # Each setting's values to try, the likeliest first.
    choices: Mapping[str, Sequence[Any]]


@dataclass
class Line:
    work: str
    ours: str
    fastest_peer: str = ""
    ratio: str = ""
    other_peers: str = ""
    answers: str = ""
    # What the cells have no room for.
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Judge:
    """Compares answers with those of spanwise in f32."""

    expected: Answers
    # In int8, the share of the entities that must stay. In f32 they must be the same.
    least_overlap: float | None = None

    def same_texts(self, answers: Answers) -> float:
        return sum(a == b for a, b in zip(answers, self.expected, strict=True)) / len(answers)

    def overlap(self, answers: Answers) -> float:
        """F1, with the expected entities for gold."""
        shared = sum(len(a & b) for a, b in zip(answers, self.expected, strict=True))
        return 2 * shared / sum(map(len, answers + self.expected))

    def accepts(self, answers: Answers) -> bool:
        if self.least_overlap is None:
            return self.same_texts(answers) >= 1 - DISAGREEMENT
        return self.overlap(answers) >= self.least_overlap

    def verdict(self, everyone: Mapping[str, Contestant]) -> str:
        """Stops unless the answers agree. In int8, a peer's loss is only reported."""
        answers = {name: contestant.answers() for name, contestant in everyone.items()}
        for name in answers if self.least_overlap is None else ["spanwise"]:
            if not self.accepts(answers[name]):
                sys.exit(
                    f"{name} differs from spanwise in f32: they share {self.overlap(answers[name]):.1%} of entities"
                )
        if self.least_overlap is None:
            same = min(map(self.same_texts, answers.values()))
            return f"the same in {same:.1%} of {len(self.expected)} texts, {sum(map(len, self.expected))} entities"
        shares = (f"{name} {self.same_texts(found):.0%} ({self.overlap(found):.0%})" for name, found in answers.items())
        return f"texts (entities) as in f32: {', '.join(shares)}"


def take_turns(contestants: Sequence[Contestant], rounds: int) -> list[list[float]]:
    """Each one's seconds in each round. Every other round runs backwards, so that a steady drift favours no one."""
    seconds: list[list[float]] = [[] for _ in contestants]
    for index in range(rounds):
        for contestant, own in [*zip(contestants, seconds, strict=True)][:: -1 if index % 2 else 1]:
            own.append(contestant.turn())
    return seconds


def choose(options: argparse.Namespace, peer: Peer, judge: Judge | None) -> Way:
    """Settles one setting at a time, for the fastest value whose answers are acceptable."""
    way = {setting: values[0] for setting, values in peer.choices.items()}
    for setting, values in peer.choices.items():
        if len(values) > 1:
            with ExitStack() as stack:
                rivals = [stack.enter_context(closing(peer.enter(way | {setting: value}))) for value in values]
                seconds = [*map(median, take_turns(rivals, min(CHOOSING_ROUNDS, options.rounds)))]
                wrong = [bool(judge and not judge.accepts(rival.answers())) for rival in rivals]
            trials = [*zip(wrong, seconds, values, strict=True)]
            way[setting] = min(trials)[2]
            shown = (f"{value} {taken:.3f} s{' but too inexact' * inexact}" for inexact, taken, value in trials)
            progress(f"{PEERS[peer.package]}, {setting}: {', '.join(shown)}")
    return way


def best_way(options: argparse.Namespace, title: str, peer: Peer, judge: Judge | None) -> Way:
    """A choice is kept for this machine and version, and serves runs on no more texts than it was made on."""
    file, texts = options.cache / "ways.json", len(judge.expected) if judge else options.sentences or sys.maxsize
    known = json.loads(file.read_text()) if file.exists() else {}
    key = f"{title}; {peer.package} {version(peer.package)}; {processor()}; {options.threads} threads; {peer.choices}"
    if options.choose or key not in known or known[key]["texts"] < texts:
        known[key] = {"texts": texts, "way": choose(options, peer, judge)}
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(known, indent=1))
    return dict(known[key]["way"])


def ratio_and_range(above: Sequence[float], below: Sequence[float]) -> str:
    ratios = [a / b for a, b in zip(above, below, strict=True)]
    return f"**{median(ratios):.2f}** ({min(ratios):.2f} to {max(ratios):.2f})"


def contest(
    options: argparse.Namespace,
    title: str,
    ours: Contestant,
    peers: Sequence[Peer],
    judge: Judge | None,
    show: Callable[[float], str],
    memory: bool = False,
) -> Line:
    """`show` words a pass's seconds for the table."""
    peers = [peer for peer in peers if peer.package in options.peer]
    if not peers:
        return Line(title, "not run: none of its peers was chosen")
    if judge and not any(judge.expected):
        sys.exit(f"{title}: there are no entities by which to compare the answers")
    ways = {PEERS[peer.package]: best_way(options, title, peer, judge) for peer in peers}
    with ExitStack() as stack:
        everyone = {"spanwise": ours}
        for peer, (name, way) in zip(peers, ways.items(), strict=True):
            everyone[name] = stack.enter_context(closing(peer.enter(way)))
        verdict = judge.verdict(everyone) if judge else "not compared: dropout differs"
        seconds = dict(zip(everyone, take_turns([*everyone.values()], options.rounds), strict=True))
    for name, own in seconds.items():
        progress(f"{title}, {name}: {', '.join(map(show, own))}")

    def figure(name: str) -> str:
        return show(median(seconds[name])) + f", {everyone[name].peak_bytes / 1e6:,.0f} MB" * memory

    fastest, *others = sorted(ways, key=lambda name: median(seconds[name]))
    ratio = ratio_and_range(seconds[fastest], seconds["spanwise"])
    ratio += f", in {ours.peak_bytes / everyone[fastest].peak_bytes:.2f} of its memory" if memory else ""
    rest = "; ".join(f"{name} {figure(name)}" for name in others)
    notes = [f"{name} with {', '.join(f'{k} = {v}' for k, v in way.items())}" for name, way in ways.items() if way]
    return Line(title, figure("spanwise"), f"{fastest} {figure(fastest)}", ratio, rest, verdict, notes)


def against_bench(
    options: argparse.Namespace, title: str, ours: Bench, peers: Sequence[Peer], least_int8_overlap: float = 0.9
) -> Line:
    def show(seconds: float) -> str:
        if ours.measure == "latency":
            return f"{1e3 * seconds / len(ours.sentences):.2f} ms"
        return f"{ours.words / seconds:,.0f} words/s"

    if ours.measure == "training":
        return contest(options, title, ours, peers, None, show, memory=True)
    judge = Judge(ours.in_f32, least_int8_overlap if ours.precision == "int8" else None)
    return contest(options, title, ours, peers, judge, show)
