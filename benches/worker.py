"""The process in which one peer runs in one way. It reads pickled requests and writes pickled replies.

The first request is a function that makes the steps of a pass, and the way; the reply is what a pass returned. Each
later one is the least number of seconds to go on for; the reply is a pass's seconds, and the process's peak bytes.
"""

import faulthandler
import os
import pickle
import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

# A peer that takes longer over one request has hung. The worker then says where, and ends.
PATIENCE_SECONDS, PATIENCE_TO_COMPILE = 300, 1200


def main() -> None:
    # Whatever a peer prints goes to standard error.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)

    def request() -> Any:
        asked = pickle.load(sys.stdin.buffer)
        faulthandler.dump_traceback_later(PATIENCE_SECONDS, exit=True)
        return asked

    def reply(value: object) -> None:
        faulthandler.cancel_dump_traceback_later()
        pickle.dump(value, replies)
        replies.flush()

    start, way = request()
    if way.get("compiled"):
        faulthandler.dump_traceback_later(PATIENCE_TO_COMPILE, exit=True)
    steps, streams = start(way), way.get("streams", 1)
    if streams > 1:
        # OpenVINO has hung when two threads made its first call at once.
        steps[-1]()
    each = ThreadPoolExecutor(streams).map if streams > 1 else map

    def one_pass() -> list[Any]:
        return list(each(lambda step: step(), steps))

    reply(one_pass())
    while sys.stdin.buffer.peek():  # type: ignore[union-attr]
        least, began, passes = request(), time.perf_counter(), 0
        while not passes or time.perf_counter() - began < least:
            one_pass()
            passes += 1
        seconds = (time.perf_counter() - began) / passes
        [peak] = re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())
        reply((seconds, 1024 * int(peak)))


if __name__ == "__main__":
    main()
