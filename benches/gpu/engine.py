"""The command lines of the spanwise binary that both the checks and the timings use."""

import argparse
import json
from collections.abc import Mapping


def spanwise(options: argparse.Namespace, *arguments: object, precision: str | None = None) -> list[object]:
    return [options.binary, *arguments, "--device", options.device, "--precision", precision or options.precision]


def settings(values: Mapping[str, object], prefix: str = "") -> list[str]:
    return [f"--set={prefix}{key}={json.dumps(value)}" for key, value in values.items()]
