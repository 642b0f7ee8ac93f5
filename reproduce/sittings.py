"""Running spanwise, and keeping account of where and for how long, across interruptions."""

import argparse
import hashlib
import json
import platform
import shlex
import subprocess
import sys
import time
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

from harness import ROOT, cores
from machine import processor

# The most time that a kill can leave out of the account.
SAVE_SECONDS = 10


def write_text(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".draft")
    draft.write_text(text)
    draft.replace(path)


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=1) + "\n")


def fingerprint(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def git(*arguments: str) -> str | None:
    done = subprocess.run(["git", "-C", ROOT, *arguments], capture_output=True, text=True)
    return None if done.returncode else done.stdout.strip()


def hardware_flags(options: argparse.Namespace) -> list[str]:
    return ["--device", options.device, "--precision", options.precision, "--threads", str(options.threads)]


@cache
def device_name(binary: Path, *hardware: str) -> str:
    """Hours of training should not rest on a wrong kernel, so the device is checked as well."""
    checked = subprocess.run([binary, "check", "--json", *hardware], stdout=subprocess.PIPE)
    if checked.returncode:
        sys.exit(f"error: `spanwise check {shlex.join(hardware)}` failed")
    return str(json.loads(checked.stdout)["device"])


class Sittings:
    """Each time that work on one folder was taken up. The last is this one."""

    def __init__(self, folder: Path, options: argparse.Namespace) -> None:
        self.path, self.binary = folder / "sittings.json", options.binary
        self.all: list[dict[str, Any]] = json.loads(self.path.read_text()) if self.path.exists() else []
        self.all.append(
            {
                "started": datetime.now(UTC).isoformat(timespec="seconds"),
                "seconds": 0.0,
                "commit": git("rev-parse", "HEAD"),
                "uncommitted_changes": bool(git("status", "--porcelain", "--untracked-files=no")),
                "binary": fingerprint(options.binary),
                "machine": f"{processor()}, {cores()} cores, {platform.system()}",
                "device": device_name(options.binary, *hardware_flags(options)),
                "threads": options.threads,
            }
        )
        self.started = time.monotonic()

    def save(self) -> None:
        self.all[-1]["seconds"] = round(time.monotonic() - self.started, 1)
        write_json(self.path, self.all)

    def spanwise(self, *arguments: object, warns: bool = True) -> str:
        command = [str(self.binary), *map(str, arguments)]
        stderr = None if warns else subprocess.PIPE
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr, encoding="utf-8") as process:
            while True:
                try:
                    output, messages = process.communicate(timeout=SAVE_SECONDS)
                    break
                except subprocess.TimeoutExpired:
                    pass
                finally:
                    self.save()
        if process.returncode:
            sys.stderr.write(messages or "")
            sys.exit(f"error: this failed: {shlex.join(command)}\nhelp: to start afresh, remove {self.path.parent}")
        return output
