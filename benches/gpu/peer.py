"""One row in one peer, in a process of its own.

It gets ready and says so, waits for its input to end, then prints a line of JSON for each way in which it was timed.
"""

import json
import os
import sys
import time
from pathlib import Path
from statistics import median

import torch
from torch import Tensor

from gpu.exported import exported_work
from gpu.peer_work import Calls, as_graphs, units_of, work_of
from gpu.rows import ROWS, RUNTIMES
from gpu.scales import SCALES
from static_models import DTYPES, Target


def one_pass(calls: Calls) -> list[Tensor]:
    """The peer may queue all its batches before it fetches their results."""
    return [result.cpu() for result in [call() for call in calls]]


def seconds(calls: Calls, one_at_a_time: bool, least: float) -> float:
    """For a pass, or for a call if they are timed one at a time."""
    times: list[float] = []
    while not times or sum(times) < least:
        for timed in [[call] for call in calls] if one_at_a_time else [calls]:
            start = time.perf_counter()
            one_pass(timed)
            times.append(time.perf_counter() - start)
    return median(times)


def main(name: str, way: str, inputs: str, size: str, device: str, precision: str) -> None:
    row, scale = ROWS[name], SCALES[size]
    # Whatever PyTorch and its compilers print goes to standard error.
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    if device != "cpu":
        torch.cuda.set_device(device)
        # The default stream cannot be captured.
        torch.cuda.set_stream(torch.cuda.Stream())
    # cuDNN must time its algorithms on a free card. Those chosen until then are kept apart, under this setting.
    torch.backends.cudnn.deterministic = True
    torch.set_num_threads(1)
    torch.manual_seed(1)
    given = row, Path(inputs), scale, Target(device, DTYPES[precision], way == "compiled")
    work = exported_work(way, *given) if way in RUNTIMES else work_of(*given)
    results = [one_pass(work.calls) for _ in range(2)][-1]
    assert all(result.isfinite().all() for result in results), "a result is not finite"
    print("ready", file=replies)

    sys.stdin.read()
    torch.backends.cudnn.deterministic, torch.backends.cudnn.benchmark = False, True
    # cuBLAS gets as many products between two waits as the engine does.
    repeats = 8 if row.measure == "product" else 1

    def report(in_graphs: bool, calls: Calls) -> None:
        # ONNX Runtime records a graph only after some ordinary runs.
        results = [one_pass(calls) for _ in range(3 if way in RUNTIMES else 1)][-1]
        answers = work.read(results) if work.read else None
        taken = seconds([*calls] * repeats, row.measure == "latency", scale.seconds) / repeats
        taken /= units_of(row, Path(inputs), scale)
        print(json.dumps({"in_graphs": in_graphs, "seconds": taken, "answers": answers}), file=replies)

    report(False, work.calls)
    if device != "cpu" and row.measure != "product":
        report(True, work.in_graphs() if work.in_graphs else as_graphs(work.calls))


if __name__ == "__main__":
    main(*sys.argv[1:])
