"""The peers, and the search for each one's fastest settings."""

import argparse
import json
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from importlib.metadata import version
from statistics import median
from typing import Any

from answers import Judge
from contestants import Contestant, Way, take_turns
from harness import DEFAULT, progress
from machine import computes_in_bf16, processor

# By their packages' names.
PEERS = {
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
    "ctranslate2": "CTranslate2",
    "torch": "PyTorch",
    "spacy": "spaCy",
}
CHOOSING_ROUNDS = 3


@dataclass(frozen=True)
class Peer:
    package: str
    # What it computes in. Two rows that name the same precision share one peer.
    precision: str
    enter: Callable[[Way], Contestant]
    # Each setting's values to try, the likeliest first.
    choices: Mapping[str, Sequence[Any]]


def pytorch_at_its_best(
    options: argparse.Namespace,
    precision: str,
    enter: Callable[[Way], Contestant],
    choices: Mapping[str, Sequence[Any]],
) -> Peer:
    """Eager or compiled. Against the default it may take bf16 too, unless the CPU would have to emulate that."""
    has_bf16 = computes_in_bf16() or options.force_bf16
    precisions = [precision] if precision != DEFAULT else ["f32", "bf16"] if has_bf16 else ["f32"]
    return Peer(
        "torch", " or ".join(precisions), enter, {"precision": precisions, **choices, "compiled": [False, True]}
    )


def choose(options: argparse.Namespace, peer: Peer, judge: Judge | None, way: Way, setting: str) -> Any:
    """The setting's fastest value whose answers are acceptable."""
    values = peer.choices[setting]
    with ExitStack() as stack:
        rivals = [stack.enter_context(closing(peer.enter({**way, setting: value}))) for value in values]
        seconds = [*map(median, take_turns(rivals, min(CHOOSING_ROUNDS, options.rounds)))]
        wrong = [bool(judge and not judge.accepts(rival.answers(), peer.precision)) for rival in rivals]
    trials = [*zip(wrong, seconds, values, strict=True)]
    shown = (f"{value} {taken:.3f} s{' but too inexact' * inexact}" for inexact, taken, value in trials)
    progress(f"{PEERS[peer.package]} in {peer.precision}, {setting}: {', '.join(shown)}")
    return min(trials)[2]


def best_way(options: argparse.Namespace, work: str, peer: Peer, judge: Judge | None) -> Way:
    """Settles one setting at a time, and keeps each at once, so that an interrupted search goes on where it stopped.

    A choice is kept for this machine and version, and serves runs on no more texts than it was made on.
    """
    file, texts = options.cache / "ways.json", len(judge.expected) if judge else options.sentences or sys.maxsize
    known = json.loads(file.read_text()) if file.exists() else {}
    machine = f"{processor()}; {options.threads} threads"
    key = f"{work}; {peer.package} {version(peer.package)} in {peer.precision}; {machine}; {peer.choices}"
    if options.choose or key not in known or known[key]["texts"] < texts:
        known[key] = {"texts": texts, "way": {}}
    settled, likeliest = known[key]["way"], {setting: values[0] for setting, values in peer.choices.items()}
    for setting, values in peer.choices.items():
        if len(values) > 1 and setting not in settled:
            settled[setting] = choose(options, peer, judge, likeliest | settled, setting)
            known[key]["texts"] = min(texts, known[key]["texts"])
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(json.dumps(known, indent=1))
    return likeliest | dict(settled)
