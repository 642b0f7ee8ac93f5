"""What each way in costs: C, Python and HTTP against Rust, with the embedded model. `.ci/full ways-in` runs this.

It needs the wheel installed, wrk, a C compiler, and the C library and the examples beside the binary.
"""

import argparse
import json
import re
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import spanwise

from columns import read_columns
from contest import ratio_and_range
from harness import ROOT, cores, option_parser, positive, run
from machine import processor
from serving import HOST, Server, serving

SENTENCE = "We show that GATA-3 binds the IL-4 promoter in human T cells, and that CD28 signals raise IL-2 mRNA."
CALLS = 200
CLIENTS = 64
LOAD_SECONDS = 10
# wrk's script: one request for each line of a file, round and round.
REQUESTS = """
local requests, last = {}, 0
function init(arguments)
  for line in io.lines(arguments[1]) do
    requests[#requests + 1] = wrk.format("POST", "/tag", {["Content-Type"] = "text/plain"}, line)
  end
end
function request() last = last % #requests + 1; return requests[last] end
"""


def median_seconds(call: Callable[[], object]) -> float:
    times = []
    for _ in range(CALLS):
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return median(times)


def over_http(server: Server) -> float:
    """On a bare socket, since Python's own client takes longer than the server adds."""
    body = json.dumps({"text": SENTENCE})
    request = f"POST /tag HTTP/1.1\r\nHost: {HOST}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
    with socket.create_connection((HOST, server.port)) as connection:

        def call() -> None:
            connection.sendall(request)
            answer = connection.recv(1 << 16)
            assert answer.startswith(b"HTTP/1.1 200") and answer.endswith(b"]}\n"), answer

        return median_seconds(call)


def one_sentence(options: argparse.Namespace, server: Server, scratch: Path) -> None:
    built, program, tagger = options.binary.parent, scratch / "latency", spanwise.Tagger()
    link = [f"-I{ROOT}/bindings/c", f"-L{built}", "-lspanwise", f"-Wl,-rpath,{built}"]
    subprocess.run(["cc", "-O2", ROOT / "benches/latency.c", *link, "-o", program], check=True)
    ways: dict[str, Callable[[], float]] = {
        "Rust": lambda: float(run(built / "examples/latency", SENTENCE, str(CALLS)).output),
        "C": lambda: float(run(program, SENTENCE, str(CALLS)).output),
        "Python": lambda: median_seconds(lambda: tagger.tag(SENTENCE)),
        "HTTP": lambda: over_http(server),
    }
    rounds = [{name: way() for name, way in ways.items()} for _ in range(3 * options.rounds)]
    times = {name: [one[name] for one in rounds] for name in ways}
    print("| one sentence from | ms | times Rust's | ms more |\n|---|---|---|---|")
    for name, own in times.items():
        more = median(mine - rust for mine, rust in zip(own, times["Rust"], strict=True))
        print(f"| {name} | {1e3 * median(own):.2f} | {ratio_and_range(own, times['Rust'])} | {1e3 * more:+.2f} |")


def under_load(options: argparse.Namespace, server: Server, scratch: Path) -> None:
    lines = [" ".join(sentence.words) + "\n" for sentence in read_columns(options.data / "genia/test.iob2.gz")]
    once, thrice, script = scratch / "once.txt", scratch / "thrice.txt", scratch / "requests.lua"
    for file, text in [(once, "".join(lines)), (thrice, "".join(lines * 3)), (script, REQUESTS)]:
        file.write_text(text, encoding="utf-8")
    batched, served = [], []
    for _ in range(options.rounds):
        batched.append(3 * len(lines) / run(options.binary, "tag", "--input-format", "text", thrice).seconds)
        load = ["-t1", f"-c{CLIENTS}", f"-d{LOAD_SECONDS}", "--timeout", "30", "-s", str(script)]
        report = run("wrk", *load, server.url, "--", once).output
        rate = re.search(r"Requests/sec: +([\d.]+)", report)
        assert rate and "Non-2xx" not in report and "errors" not in report, report
        served.append(float(rate[1]))
    print(f"\n{CLIENTS} clients: {median(served):,.0f} sentences/s, against {median(batched):,.0f} by `tag`: ", end="")
    print(f"{ratio_and_range(served, batched)} times")


def main() -> None:
    parser = option_parser(__doc__)
    parser.add_argument("--rounds", type=positive, default=5)
    options = parser.parse_args()
    print(f"{processor()}, {cores()} cores\n")
    with tempfile.TemporaryDirectory() as scratch, serving(options.binary) as server:
        one_sentence(options, server, Path(scratch))
        under_load(options, server, Path(scratch))


if __name__ == "__main__":
    main()
