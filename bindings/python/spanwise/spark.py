"""Tagging a column of a PySpark table."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import pandas
from pyspark import TaskContext
from pyspark.sql import Column
from pyspark.sql.functions import pandas_udf

from ._tagger import Tagger

SCHEMA = "array<struct<start: long, end: long, label: string, text: string, score: float>>"


@cache
def _tagger(model: str | None, **options: Any) -> Tagger:
    """Spark reuses its Python workers, so each opens the model once for all of its tasks."""
    return Tagger(model, **options)


def entities(column: Column | str, model: str | None = None, **options: Any) -> Column:
    """A column with the entities of each text in `column`, or null where that is null.

    Every worker must find `model` under the same name. The options are those of `Tagger`, and `threads` is by default
    the number of cores that Spark gives a task.
    """

    def tag(batches: Iterator[pandas.Series]) -> Iterator[pandas.Series]:
        task = TaskContext.get()
        tagger = _tagger(model, **{"threads": max(1, int(task.cpus())) if task else 1, **options})
        for texts in batches:
            missing = texts.isna()
            found = iter(tagger.tag_many(texts[~missing]))
            rows = [None if is_missing else [one._asdict() for one in next(found)] for is_missing in missing]
            yield pandas.Series(rows, dtype=object)

    untyped: Any = pandas_udf
    tagged: Column = untyped(tag, SCHEMA)(column)
    return tagged
