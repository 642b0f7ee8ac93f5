"""A call shaped like transformers' `pipeline("token-classification")`."""

from collections.abc import Collection, Iterable
from typing import Any, TypedDict, overload

from ._arguments import PathLike
from ._tagger import Tagger


class EntityGroup(TypedDict):
    entity_group: str
    score: float
    word: str
    start: int
    end: int


def _require_grouping(strategy: str | None) -> None:
    if strategy is not None and strategy.lower() not in ("simple", "first", "average", "max"):
        raise ValueError("spanwise answers with whole entities, so the strategy is simple, first, average or max")


class Pipeline:
    """Answers a text with its entities, and several texts with a list for each. `pipeline` makes one."""

    def __init__(self, tagger: Tagger, ignore_labels: Collection[str] = ()) -> None:
        self.tagger, self._ignored = tagger, ignore_labels

    @overload
    def __call__(self, inputs: str, **parameters: Any) -> list[EntityGroup]: ...
    @overload
    def __call__(self, inputs: Iterable[str], **parameters: Any) -> list[list[EntityGroup]]: ...
    def __call__(self, inputs: str | Iterable[str], **parameters: Any) -> Any:
        ignored = _take_parameters(parameters, self._ignored)
        if parameters:
            raise TypeError(f"there is no parameter {next(iter(parameters))!r}")
        answers = [
            [
                EntityGroup(entity_group=label, score=score, word=word, start=start, end=end)
                for start, end, label, word, score in entities
                if label not in ignored
            ]
            for entities in self.tagger.tag_many([inputs] if isinstance(inputs, str) else inputs)
        ]
        return answers[0] if isinstance(inputs, str) else answers


def _take_parameters(parameters: dict[str, Any], ignored: Collection[str]) -> Collection[str]:
    """Removes those of transformers, and returns the labels to leave out."""
    _require_grouping(parameters.pop("aggregation_strategy", None))
    # spanwise batches by itself, and never truncates.
    for idle in ("batch_size", "stride"):
        parameters.pop(idle, None)
    given = parameters.pop("ignore_labels", None)
    return ignored if given is None else given


def pipeline(task: str = "token-classification", model: PathLike | None = None, **parameters: Any) -> Pipeline:
    """Takes transformers' `aggregation_strategy`, `ignore_labels` and `device`, and the options of `Tagger`."""
    if task not in ("token-classification", "ner"):
        raise ValueError(f"the only task is token-classification, not {task!r}")
    ignored = _take_parameters(parameters, ())
    if isinstance(device := parameters.get("device"), int):
        parameters["device"] = "cpu" if device < 0 else f"cuda:{device}"
    return Pipeline(Tagger(model, **parameters), ignored)
