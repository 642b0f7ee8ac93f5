"""One row in PyTorch, eager or compiled, in a process of its own.

It gets ready and says so, waits for its input to end, then prints a line of JSON for each way in which it was timed.
"""

import json
import os
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import median

import torch
from torch import Tensor

from gpu.models import Target
from gpu.peer_work import work_of
from gpu.rows import ROWS
from gpu.scales import SCALES

Calls = Sequence[Callable[[], Tensor]]
DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16}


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


def as_graphs(calls: Calls) -> Calls:
    """A graph for each batch, which spares the peer copying its inputs in, and padding them to a bucket."""

    def replay(graph: torch.cuda.CUDAGraph, result: Tensor) -> Tensor:
        graph.replay()
        return result

    pool, replays = torch.cuda.graph_pool_handle(), []
    for call in calls:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool, torch.cuda.current_stream()):
            result = call()
        replays.append(partial(replay, graph, result))
    return replays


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
    torch._dynamo.config.cache_size_limit = 64
    work = work_of(row, Path(inputs), scale, Target(device, DTYPES[precision], way == "compiled"))
    results = [one_pass(work.calls) for _ in range(2)][-1]
    assert all(result.isfinite().all() for result in results), "a result is not finite"
    print(f"PyTorch {torch.__version__} on {device if device == 'cpu' else torch.cuda.get_device_name()}", file=replies)

    sys.stdin.read()
    torch.backends.cudnn.deterministic, torch.backends.cudnn.benchmark = False, True
    # cuBLAS gets as many products between two waits as the engine does.
    repeats = 8 if row.measure == "product" else 1

    def report(title: str, calls: Calls) -> None:
        results = one_pass(calls)
        answers = work.read(results) if work.read else None
        taken = seconds([*calls] * repeats, row.measure == "latency", scale.seconds) / repeats
        print(json.dumps({"way": title, "seconds": taken, "answers": answers}), file=replies)

    report(way, work.calls)
    if device != "cpu" and row.measure != "product":
        report(f"{way} in graphs", as_graphs(work.calls))


if __name__ == "__main__":
    main(*sys.argv[1:])
