"""What a table of timings says of the machine."""

import platform
from pathlib import Path


def processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    return next((line.split(":")[1].strip() for line in lines if line.startswith("model name")), platform.machine())


def features() -> set[str]:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return {word for line in lines if line.startswith(("flags", "Features")) for word in line.split(":")[1].split()}


def computes_in_bf16() -> bool:
    return bool(features() & {"avx512_bf16", "amx_bf16", "bf16"})


def instruction_set() -> str:
    names = {"avx512f": "AVX-512", "avx2": "AVX2", "asimd": "NEON"}
    return next((name for feature, name in names.items() if feature in features()), platform.machine())
