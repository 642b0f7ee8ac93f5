"""Python's values as the native part takes them."""

import json
import os
from collections.abc import Iterable, Mapping
from typing import Any

PathLike = str | os.PathLike[str]
Corpus = PathLike | Iterable[Mapping[str, Any]]


def options(**values: object) -> dict[str, str]:
    return {name: str(value) for name, value in values.items() if value is not None}


def plain(value: Any) -> Any:
    """For json: NumPy's numbers and arrays, as pandas and datasets give them; and paths."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} cannot be written as JSON")


def corpus(source: Corpus) -> str | bytes:
    """A path, or JSON lines."""
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    return "".join(json.dumps(_record(record), default=plain) + "\n" for record in source).encode()


def _record(record: Any) -> Any:
    """An entity of ours is a tuple, which JSON would make a list of five."""
    if not isinstance(record, Mapping) or not isinstance(record.get("entities"), list):
        return record
    return {**record, "entities": [one._asdict() if hasattr(one, "_asdict") else one for one in record["entities"]]}
