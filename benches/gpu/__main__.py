"""Check spanwise on a GPU, train a small model there, and time it beside PyTorch. It writes OUT/report.md.

It needs no Rust and no network: only the binary, a corpus, the folder benches, PyTorch and transformers.
"""

import argparse
import os
import shutil
import signal
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from gpu.checks import Checks
from gpu.jobs import Jobs
from gpu.report import Report
from gpu.rows import ROWS
from gpu.scales import SCALES
from gpu.timings import Timings
from harness import ROOT, cores, existing, positive

CHOICES = {"part": ["training", "checks", "sanitizer", "timings"], "row": [*ROWS], "way": ["eager", "compiled"]}
PEER_BYTES = 5 << 30
# The share of the time in which the checks run and the peers compile, side by side. Nothing is timed before its end.
PREPARING = 0.55


def parse_options() -> argparse.Namespace:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    parser = argparse.ArgumentParser("benches/gpu/run", description=__doc__)
    add = parser.add_argument
    add("--out", type=Path, required=True, help="the folder for the report and the logs")
    add("--binary", type=existing, default=str(ROOT / "target/release/spanwise"), help="a release build of spanwise")
    genia = str(ROOT.parent / "shared/data/genia/train.iob2.gz")
    add("--corpus", type=existing, default=genia, help="a word to a line, then a BIO tag for each level; may be .gz")
    add("--device", default="cuda:0", help="spanwise's: cuda:N or cpu (default: %(default)s)")
    add("--peer-device", help="PyTorch's (default: the same)")
    add("--precision", choices=["f32", "bf16"], default="bf16", help="a GPU is checked in all (default: %(default)s)")
    for name, choices in CHOICES.items():
        add(f"--{name}", choices=choices, action="append", help="may be repeated (default: all)")
    add("--kernel", action="append", default=[], help="to check; may be repeated (default: all)")
    add("--size", choices=SCALES, default="full", help="tiny models serve to try the script")
    add("--minutes", type=float, default=9.5, help="stop, and report, after this (default: %(default)s)")
    at_once = min(2 * cores(), max(1, memory // PEER_BYTES))
    add("--jobs", type=positive, default=at_once, help="peers in memory at once (default: %(default)s)")
    options = parser.parse_args()
    if not (options.binary.is_file() and os.access(options.binary, os.X_OK)):
        parser.error(f"{options.binary} is not a program")
    options.device = "cuda:0" if options.device == "cuda" else options.device
    options.peer_device = options.peer_device or options.device
    for name, choices in CHOICES.items():
        setattr(options, name, [choice for choice in choices if choice in (getattr(options, name) or choices)])
    return options


def environment(cache: Path) -> dict[str, str]:
    """PyTorch brings an NVRTC, which serves where the machine has no other."""
    wheels = Path(sysconfig.get_path("purelib"), "nvidia").glob("*/lib/libnvrtc.so*")
    libraries = [os.environ.get("LD_LIBRARY_PATH"), *{str(library.parent) for library in wheels}]
    own = {"SPANWISE_CACHE": str(cache), "LD_LIBRARY_PATH": os.pathsep.join(filter(None, libraries))}
    return {"TORCHINDUCTOR_COMPILE_THREADS": "2", "HF_HUB_OFFLINE": "1", **os.environ, **own}


def run(options: argparse.Namespace, scratch: Path, jobs: Jobs, report: Report) -> None:
    kernels = scratch / "cache/kernels"
    kernels.mkdir(parents=True)
    if prepared := os.environ.get("SPANWISE_CACHE"):
        for code in Path(prepared, "kernels").glob("*.cubin"):
            shutil.copy(code, kernels)
    deadline = jobs.after(PREPARING if "timings" in options.part else 1)
    checking = ThreadPoolExecutor().submit(Checks(options, scratch, jobs, report, deadline).run)

    def free_the_card() -> None:
        checking.exception()
        # These were timed while other programs had the card too.
        for choices in kernels.glob("*.tiles.json"):
            choices.unlink()

    if "timings" in options.part:
        Timings(options, scratch, jobs, report).run(deadline, free_the_card)
    checking.result()


def main() -> None:
    options = parse_options()
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        jobs = Jobs(options.out / "logs", environment(Path(scratch, "cache")), 60 * options.minutes)
        report = Report(options)
        try:
            run(options, Path(scratch), jobs, report)
        except BaseException as stop:
            report.add(f"the script was stopped by {stop!r}", False)
            raise
        finally:
            jobs.stop()
            print(report.write())
    sys.exit(int(report.failed))


main()
