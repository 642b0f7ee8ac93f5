"""Check spanwise on a GPU and time it beside its peers. It writes OUT/report.md and OUT/logs.tar.gz.

  pack      make OUT, a small folder with all that another machine needs; its `run` takes the steps below
  checks    train a small model, check every kernel, and compare the answers with PyTorch's
  timings   time each row beside PyTorch, and beside TensorRT and ONNX Runtime if they are installed
  cpu       time tagging on 1, 2, 4 and up to all of the machine's cores

With no step it runs the last three, each within its own limit. They need no Rust and no network.
"""

import argparse
import os
import shutil
import signal
import sys
import sysconfig
import tempfile
from collections.abc import Callable
from pathlib import Path

from gpu.checks import Checks
from gpu.cores import time_cores
from gpu.jobs import Jobs
from gpu.pack import pack
from gpu.report import Report
from gpu.rows import ROWS, RUNTIMES
from gpu.scales import SCALES
from gpu.step import Step
from gpu.timings import Timings
from harness import ROOT, cores, existing, positive

# Each step's parts, and what runs it.
STEPS: dict[str, tuple[list[str], Callable[[Step], None]]] = {
    "checks": (["training", "checks", "agreement", "sanitizer"], lambda step: Checks(step).run()),
    "timings": (["timings"], lambda step: Timings(step).run()),
    "cpu": (["cpu"], time_cores),
}
CHOICES = {
    "part": [part for parts, _ in STEPS.values() for part in parts],
    "row": [*ROWS],
    "way": ["eager", "compiled", *RUNTIMES],
}
PEER_BYTES = 3 << 30


def parse_options() -> argparse.Namespace:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser("benches/gpu/run", description=__doc__, formatter_class=layout)
    add = parser.add_argument
    add("step", nargs="?", choices=["pack", *STEPS])
    add("--out", type=Path, required=True, help="the folder for the report and the logs, or for the pack")
    add("--binary", type=existing, help="a release build of spanwise (default: cargo's, which `pack` builds)")
    genia = str(ROOT.parent / "shared/data/genia/train.iob2.gz")
    add("--corpus", type=existing, default=genia, help="a word to a line, then a BIO tag for each level; may be .gz")
    add("--device", default="cuda:0", help="spanwise's: cuda:N or cpu (default: %(default)s)")
    add("--peer-device", help="the peers' (default: the same)")
    precisions = ["auto", "f32", "bf16", "f16"]
    add("--precision", choices=precisions, default="auto", help="to time; a GPU is checked in all (default: auto)")
    for name, choices in CHOICES.items():
        add(f"--{name}", choices=choices, action="append", help="may be repeated (default: all)")
    add("--kernel", action="append", default=[], help="to check; may be repeated (default: all)")
    add("--size", choices=SCALES, default="full", help="tiny models serve to try the script")
    add("--minutes", type=float, default=7.75, help="a step stops, and reports, after this (default: %(default)s)")
    at_once = min(3 * cores(), max(1, memory // PEER_BYTES))
    add("--jobs", type=positive, default=at_once, help="peers in memory at once (default: %(default)s)")
    options = parser.parse_args()
    if options.step != "pack":
        options.binary = options.binary or ROOT / "target/release/spanwise"
    if options.binary and not (options.binary.is_file() and os.access(options.binary, os.X_OK)):
        parser.error(f"{options.binary} is not a program")
    if options.out.is_file():
        parser.error(f"{options.out} is not a folder")
    options.device = "cuda:0" if options.device == "cuda" else options.device
    options.peer_device = options.peer_device or options.device
    for name, choices in CHOICES.items():
        setattr(options, name, [choice for choice in choices if choice in (getattr(options, name) or choices)])
    options.steps = [name for name in STEPS if options.step in (None, name) and {*STEPS[name][0]} & {*options.part}]
    if not options.steps and options.step != "pack":
        parser.error(f"the step {options.step} has none of those parts")
    return options


def environment(cache: Path) -> dict[str, str]:
    """PyTorch brings an NVRTC, which serves where the machine has no other."""
    wheels = Path(sysconfig.get_path("purelib"), "nvidia").glob("*/lib/libnvrtc.so*")
    libraries = [os.environ.get("LD_LIBRARY_PATH"), *{str(library.parent) for library in wheels}]
    own = {"SPANWISE_CACHE": str(cache), "LD_LIBRARY_PATH": os.pathsep.join(filter(None, libraries))}
    return {"TORCHINDUCTOR_COMPILE_THREADS": "2", "HF_HUB_OFFLINE": "1", **os.environ, **own}


def run_step(options: argparse.Namespace, name: str) -> bool:
    """Says whether anything failed."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        scratch, report = Path(folder), Report(options, name)
        jobs = Jobs(scratch / "logs", environment(scratch / "cache"), 60 * options.minutes)
        (scratch / "cache/kernels").mkdir(parents=True)
        if prepared := os.environ.get("SPANWISE_CACHE"):
            for code in Path(prepared, "kernels").glob("sm_*/"):
                shutil.copytree(code, scratch / "cache/kernels" / code.name)
        try:
            with report.part(f"the step {name}"):
                STEPS[name][1](Step(options, scratch, jobs, report))
        except BaseException as stop:
            report.add(f"the script was stopped by {stop!r}", False)
            raise
        finally:
            jobs.stop()
            report.archive(jobs.logs)
            print(f"## {name}\n{report.write()}")
    return report.failed


def main() -> None:
    options = parse_options()
    if options.step == "pack":
        return pack(options.binary, options.corpus, options.out)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    failures = [run_step(options, name) for name in options.steps]
    sys.exit(int(any(failures)))


main()
