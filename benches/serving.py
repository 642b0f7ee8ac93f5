"""A server of our own on a free loopback port, for as long as a block lasts."""

import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

HOST = "127.0.0.1"


@dataclass(frozen=True)
class Server:
    pid: int
    port: int

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}"


@contextmanager
def serving(binary: str | Path, *flags: str) -> Iterator[Server]:
    command = [str(binary), "serve", "--host", HOST, "--port", "0", *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, encoding="utf-8") as process:
        try:
            assert process.stderr
            line = process.stderr.readline()
            assert line.startswith("listening on"), line
            messages = threading.Thread(target=sys.stderr.writelines, args=[process.stderr])
            messages.start()
            yield Server(process.pid, int(line.rsplit(":", 1)[1]))
        finally:
            process.terminate()
        messages.join()
    assert process.returncode == 0, f"the server ended with {process.returncode}"
