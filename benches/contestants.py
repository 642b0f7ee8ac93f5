"""What can be timed: `spanwise bench`, a peer in a worker process, and a program from its start."""

import argparse
import os
import pickle
import signal
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from pathlib import Path
from statistics import median
from typing import Any

from answers import Answers, entities_of
from columns import Tagged, write_words
from harness import DEFAULT, on_cores, on_cpu, run

# A peer's settings, such as {"batch": 16, "streams": 2}. Streams are threads that each take whole batches.
Way = Mapping[str, Any]
# The calls that make one pass over all the texts.
Steps = Sequence[Callable[[], Any]]


class Contestant(ABC):
    peak_bytes = 0.0
    # As spanwise names it, with the precision that it chose.
    device = ""

    @abstractmethod
    def answers(self) -> Answers: ...

    @abstractmethod
    def turn(self) -> float:
        """The seconds for one pass."""

    def remark(self) -> str:
        """Follows its figure in the table."""
        return ""

    def close(self) -> None:
        return None


def take_turns(contestants: Sequence[Contestant], rounds: int) -> list[list[float]]:
    """Each one's seconds in each round. Every other round runs backwards, so that a steady drift favours no one."""
    seconds: list[list[float]] = [[] for _ in contestants]
    for index in range(rounds):
        for contestant, own in [*zip(contestants, seconds, strict=True)][:: -1 if index % 2 else 1]:
            own.append(contestant.turn())
    return seconds


class Bench(Contestant):
    """spanwise, from words to entities. Each turn is a new process."""

    def __init__(self, options: argparse.Namespace, sentences: list[Tagged], measure: str, flags: list[str]) -> None:
        self.options, self.sentences, self.measure, self.precision = options, sentences, measure, DEFAULT
        self.words = sum(len(sentence.words) for sentence in sentences)
        self.shares_of_peak: list[float] = []
        self.tagged: dict[str, Answers] = {}
        file = options.scratch / "sentences.conll"
        write_words(file, sentences)
        self.arguments = [file, "--input-format", "conll", *flags]

    def in_precision(self, precision: str) -> "Bench":
        other = copy(self)
        other.precision, other.shares_of_peak = precision, []
        return other

    def tag(self, precision: str) -> Answers:
        if precision not in self.tagged:
            hardware = on_cpu(self.options, precision)
            found = run(self.options.binary, "tag", *self.arguments, "--format", "jsonl", *hardware).records()
            assert [d["text"] for d in found] == [" ".join(s.words) for s in self.sentences], "spanwise read other text"
            self.tagged[precision] = entities_of(found)
        return self.tagged[precision]

    def answers(self) -> Answers:
        return self.tag(self.precision)

    def turn(self) -> float:
        flags = ["--json", "--measure", self.measure, "--seconds", str(self.options.seconds)]
        done = run(self.options.binary, "bench", *self.arguments, *flags, *on_cpu(self.options, self.precision))
        [report], self.peak_bytes = done.records(), max(self.peak_bytes, done.peak_bytes)
        assert (report["documents"], report["words"]) == (len(self.sentences), self.words), "spanwise read other words"
        speed, self.device = report[self.measure], report["training_device"] or report["device"]
        if (self.measure, self.precision) == ("throughput", "f32") and report.get("peak") and speed.get("gflops"):
            self.shares_of_peak.append(speed["gflops"] / report["peak"]["gflops"])
        return self.words / float(speed["words_per_second"])

    def remark(self) -> str:
        return f", {median(self.shares_of_peak):.0%} of the peak" if self.shares_of_peak else ""


class Worker(Contestant):
    """A peer in its own process, which is stopped between turns so that no spinning thread slows the next in line."""

    def __init__(
        self, options: argparse.Namespace, start: Callable[[Way], Steps], read: Callable[[Any], Answers], way: Way
    ) -> None:
        self.seconds, self.read = options.seconds, read
        # NumPy's own threads would compete with the peer's.
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}
        environment["TORCHINDUCTOR_CACHE_DIR"] = str(options.cache.resolve() / "inductor")
        command = [sys.executable, str(Path(__file__).with_name("worker.py"))]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
        self.results = self.ask((start, way))

    def ask(self, request: object) -> Any:
        assert self.process.stdin and self.process.stdout
        self.process.send_signal(signal.SIGCONT)
        try:
            pickle.dump(request, self.process.stdin)
            self.process.stdin.flush()
            reply = pickle.load(self.process.stdout)
        except (BrokenPipeError, EOFError):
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
    """A command, from its start to its first line or to its exit. A run beforehand puts its files in the page cache."""

    def __init__(
        self,
        command: Sequence[str | Path],
        read: Callable[[Any], Answers],
        to_exit: bool = False,
        cores: int = sys.maxsize,
    ) -> None:
        self.command, self.found, self.to_exit, self.cores = command, read(run(*command).records()), to_exit, cores

    def answers(self) -> Answers:
        return self.found

    def turn(self) -> float:
        with on_cores(self.cores):
            done = run(*self.command)
        self.peak_bytes = max(self.peak_bytes, done.peak_bytes)
        return done.seconds if self.to_exit else done.first_line_seconds
