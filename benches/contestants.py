"""What can be timed: `spanwise bench`, a peer in a worker process, and a program from its start."""

import argparse
import os
import pickle
import signal
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any

from columns import Label, Span, Tagged, spans, write_words
from harness import on_cpu, run

# A peer's settings, such as {"batch": 16, "streams": 2}. Streams are threads that each take whole batches.
Way = Mapping[str, Any]
# The calls that make one pass over all the texts.
Steps = Sequence[Callable[[], Any]]
# Each text's entities, by characters.
Answers = list[set[Span]]


def entities_of(documents: Sequence[Any]) -> Answers:
    return [{(found["start"], found["end"], found["label"]) for found in d["entities"]} for d in documents]


def by_characters(words: Sequence[str], labels: Sequence[Label]) -> set[Span]:
    starts = [0, *accumulate(len(word) + 1 for word in words)]
    return {(starts[first], starts[after] - 1, kind) for first, after, kind in spans(labels)}


class Contestant(ABC):
    peak_bytes = 0.0

    @abstractmethod
    def answers(self) -> Answers: ...

    @abstractmethod
    def turn(self) -> float:
        """The seconds for one pass."""

    def close(self) -> None:
        return None


class Bench(Contestant):
    """spanwise, from words to entities. Each turn is a new process."""

    def __init__(
        self, options: argparse.Namespace, sentences: list[Tagged], measure: str, flags: list[str], precision: str
    ) -> None:
        self.options, self.sentences, self.measure, self.precision = options, sentences, measure, precision
        self.words = sum(len(sentence.words) for sentence in sentences)
        self.shares_of_peak: list[float] = []
        file = options.scratch / "sentences.conll"
        write_words(file, sentences)
        self.arguments = [file, "--input-format", "conll", *flags]

    def tag(self, precision: str) -> Answers:
        hardware = on_cpu(self.options, precision)
        documents = run(self.options.binary, "tag", *self.arguments, "--format", "jsonl", *hardware).records()
        assert [d["text"] for d in documents] == [" ".join(s.words) for s in self.sentences], "spanwise read other text"
        return entities_of(documents)

    @cached_property
    def in_f32(self) -> Answers:
        return self.tag("f32")

    def answers(self) -> Answers:
        return self.in_f32 if self.precision == "f32" else self.tag(self.precision)

    def turn(self) -> float:
        flags = ["--json", "--measure", self.measure, "--seconds", str(self.options.seconds)]
        done = run(self.options.binary, "bench", *self.arguments, *flags, *on_cpu(self.options, self.precision))
        [report], self.peak_bytes = done.records(), max(self.peak_bytes, done.peak_bytes)
        assert (report["documents"], report["words"]) == (len(self.sentences), self.words), "spanwise read other words"
        speed = report[self.measure]
        if report.get("peak") and speed.get("gflops"):
            self.shares_of_peak.append(speed["gflops"] / report["peak"]["gflops"])
        return self.words / float(speed["words_per_second"])


class Worker(Contestant):
    """A peer in its own process, which is stopped between turns so that no spinning thread slows the next in line."""

    def __init__(
        self, options: argparse.Namespace, start: Callable[[Way], Steps], read: Callable[[Any], Answers], way: Way
    ) -> None:
        self.seconds, self.read = options.seconds, read
        # NumPy's own threads would compete with the peer's.
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}
        command = [sys.executable, str(Path(__file__).with_name("worker.py"))]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
        self.results = self.ask((start, way))

    def ask(self, request: object) -> Any:
        assert self.process.stdin and self.process.stdout
        self.process.send_signal(signal.SIGCONT)
        pickle.dump(request, self.process.stdin)
        self.process.stdin.flush()
        try:
            reply = pickle.load(self.process.stdout)
        except EOFError:
            sys.exit("a peer failed")
        self.process.send_signal(signal.SIGSTOP)
        return reply

    def answers(self) -> Answers:
        return self.read(self.results)

    def turn(self) -> float:
        seconds, self.peak_bytes = self.ask(self.seconds)
        return float(seconds)

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()


class Program(Contestant):
    """A command, from its start to its first line. A run beforehand puts its files in the page cache."""

    def __init__(self, command: Sequence[str | Path], read: Callable[[Any], Answers]) -> None:
        self.command, self.found = command, read(run(*command).records())

    def answers(self) -> Answers:
        return self.found

    def turn(self) -> float:
        done = run(*self.command)
        self.peak_bytes = max(self.peak_bytes, done.peak_bytes)
        return done.first_line_seconds
