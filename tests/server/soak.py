"""Overload a server of our own with good, malformed, oversized, slow and abandoned requests. `.ci/full soak` runs this.

Each accepted request must get the command line's answer, each other one its refusal, and memory must stay flat.
"""

import asyncio
import json
import random
import re
import time
from collections import Counter
from pathlib import Path
from statistics import median
from typing import Any

from columns import read_columns
from harness import option_parser, positive, run
from serving import HOST, Server, serving

MAX_BODY = 100_000
FLAGS = ["--max-queue", "32", "--max-body", str(MAX_BODY), "--timeout", "5", "--device", "cpu"]
CLIENTS = 128
MOST_REQUESTS_EACH = 100_000
KINDS = {"good": 80, "malformed": 6, "not HTTP": 2, "oversized": 4, "abandoned": 4, "cut short": 3.5, "slow": 0.5}
REFUSALS = {"malformed": 400, "not HTTP": 400, "oversized": 413, "slow": 408}


def posted(body: bytes) -> bytes:
    return b"POST /tag HTTP/1.1\r\nHost: a\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)


def request(kind: str, answers: list[Any], draw: random.Random) -> bytes:
    good = json.dumps([{"text": answer["text"]} for answer in answers]).encode()
    match kind:
        case "malformed":
            return posted(draw.choice([good[:-2], b"\xff" + good, b'{"text": 1}', b"[" * 5000]))
        case "not HTTP":
            return b"\0" + draw.randbytes(200)
        case "oversized":
            return posted(b" " * draw.randint(MAX_BODY + 1, 5 * MAX_BODY))
        case "slow" | "cut short":
            return posted(good)[:-1]
    return posted(good)


async def exchange(server: Server, kind: str, answers: list[Any], draw: random.Random) -> int:
    """The status, or 0 if the client left."""
    reader, writer = await asyncio.open_connection(HOST, server.port)
    try:
        writer.write(request(kind, answers, draw))
        if kind in ("abandoned", "cut short"):
            await asyncio.sleep(draw.random() / 10)
            return 0
        head, body = (await asyncio.wait_for(reader.read(), 120)).split(b"\r\n\r\n", 1)
    finally:
        writer.transport.abort()
    status = int(head[9:12])
    assert status in ([200, 429] if kind == "good" else [REFUSALS[kind]]), f"{kind}: {head!r} {body!r}"
    if status == 200:
        assert json.loads(body) == answers, f"a wrong answer: {body!r}"
    elif kind != "not HTTP":
        assert json.loads(body)["error"]
    return status


async def client(server: Server, answers: list[Any], number: int, counts: Counter[tuple[str, int]]) -> None:
    draw = random.Random(number)
    for _ in range(MOST_REQUESTS_EACH):
        [kind] = draw.choices(list(KINDS), list(KINDS.values()))
        status = await exchange(server, kind, draw.sample(answers, draw.choice([1, 1, 2, 8])), draw)
        counts[kind, status] += 1
        if status == 429:
            await asyncio.sleep(draw.random())


async def watch_memory(server: Server, seconds: int) -> list[float]:
    megabytes, end = [], time.monotonic() + seconds
    while time.monotonic() < end:
        await asyncio.sleep(1)
        [resident] = re.findall(r"VmRSS:\s+(\d+)", Path(f"/proc/{server.pid}/status").read_text())
        megabytes.append(int(resident) * 1024 / 1e6)
    return megabytes


async def soak(server: Server, answers: list[Any], seconds: int) -> None:
    counts: Counter[tuple[str, int]] = Counter()
    async with asyncio.TaskGroup() as group:
        clients = [group.create_task(client(server, answers, number, counts)) for number in range(CLIENTS)]
        megabytes = await watch_memory(server, seconds)
        for task in clients:
            task.cancel()
    fifth = len(megabytes) // 5
    fifths = [median(megabytes[start : start + fifth]) for start in range(0, 5 * fifth, fifth)]
    for (kind, status), count in sorted(counts.items()):
        print(f"{kind}, {status or 'left'}: {count:,}")
    print("MB in each fifth of the run:", ", ".join(f"{size:.1f}" for size in fifths))
    assert counts["good", 200] and counts["good", 429] and {kind for kind, _ in counts} == set(KINDS)
    assert fifths[4] < 1.1 * fifths[1], "memory grew"


def main() -> None:
    parser = option_parser(__doc__)
    parser.add_argument("--seconds", type=positive, default=600)
    options = parser.parse_args()
    texts = [" ".join(sentence.words) for sentence in read_columns(options.data / "genia/dev.iob2.gz")]
    answers = run(options.binary, "tag", "--device", "cpu", *(f"--text={text}" for text in texts)).records()
    with serving(options.binary, *FLAGS) as server:
        asyncio.run(soak(server, answers, options.seconds))


if __name__ == "__main__":
    main()
