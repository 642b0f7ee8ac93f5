"""The folder that goes to a machine with a GPU: these scripts, the binary and a corpus."""

import shutil
import subprocess
import sys
from pathlib import Path

from harness import ROOT

MOST_BYTES = 60 << 20
# Their places in the folder.
BINARY, CORPUS = "spanwise", "corpus"
LAUNCHER = """#!/usr/bin/env bash
here=$(dirname "$0")
exec "$here/benches/gpu/run" --binary "$here/{binary}" --corpus "$here/{corpus}" "$@"
"""


def pack(binary: Path | None, corpus: Path, out: Path) -> None:
    """With no binary, it builds one."""
    is_earlier_pack = (out / BINARY).is_file() and (out / "run").is_file() and out.resolve() != ROOT
    if out.exists() and any(out.iterdir()) and not is_earlier_pack:
        sys.exit(f"error: {out} holds something other than an earlier pack")
    if binary is None:
        subprocess.run(["cargo", "build", "--release", "--locked"], cwd=ROOT, check=True)
        binary = ROOT / "target/release/spanwise"
    scripts = [path for path in (ROOT / "benches").rglob("*") if path.is_file() and "__pycache__" not in path.parts]
    files = {str(path.relative_to(ROOT)): path for path in scripts} | {BINARY: binary, CORPUS + corpus.suffix: corpus}
    size = sum(path.stat().st_size for path in files.values()) + len(LAUNCHER)
    if size >= MOST_BYTES:
        sys.exit(f"error: the pack would take {size / 2**20:.0f} MiB, and must stay under {MOST_BYTES >> 20}")
    for name, path in files.items():
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        (out / name).unlink(missing_ok=True)
        shutil.copy(path, out / name)
    (out / "run").write_text(LAUNCHER.format(binary=BINARY, corpus=CORPUS + corpus.suffix))
    (out / "run").chmod(0o755)
    print(f"{out} takes {size / 2**20:.1f} MiB. On the other machine: {out / 'run'} checks --out RESULTS")
