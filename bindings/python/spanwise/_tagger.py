"""Tagging and scoring."""

import json
import os
from collections.abc import Iterable
from typing import Any, NamedTuple

from . import _arguments, _native
from ._arguments import Corpus, PathLike


class Entity(NamedTuple):
    """A labelled stretch of a text: `text[start:end]`."""

    start: int
    end: int
    label: str
    text: str
    score: float


class Tagger:
    """A model ready to find entities. Threads may share one, and it pickles as its model's name and its options.

    `model` is a folder, a file or a Hugging Face name, or None for the embedded GENIA model. The options are those of
    `spanwise tag`.
    """

    def __init__(
        self,
        model: PathLike | None = None,
        *,
        device: str | None = None,
        precision: str | None = None,
        threads: int | None = None,
        beam: int | None = None,
        combine: bool | None = None,
        threshold: float | None = None,
    ) -> None:
        # A pickle may be opened in another working directory.
        name = None if model is None else os.path.abspath(model) if os.path.exists(model) else os.fspath(model)
        options = _arguments.options(
            device=device, precision=precision, threads=threads, beam=beam, combine=combine, threshold=threshold
        )
        self.__setstate__((name, options))

    def __getstate__(self) -> tuple[str | None, dict[str, str]]:
        return self._state

    def __setstate__(self, state: tuple[str | None, dict[str, str]]) -> None:
        self._state, self._model = state, _native.Model(*state)

    @property
    def types(self) -> list[str]:
        """The entity types that the model knows, sorted."""
        return self._model.types()

    def tag(self, text: str) -> list[Entity]:
        """The entities in a text of any length, sorted by start, the longer first."""
        if not isinstance(text, str):
            raise TypeError(f"tag takes a str, not a {type(text).__name__}; tag_many takes several")
        return self.tag_many([text])[0]

    def tag_many(self, texts: Iterable[str]) -> list[list[Entity]]:
        """The entities of each text. It is faster than a call for each, with the same answers."""
        if isinstance(texts, str):
            raise TypeError("tag_many takes several texts; tag takes one")
        return [list(map(Entity._make, found)) for found in self._model.tag(list(texts))]

    def evaluate(self, gold: Corpus) -> dict[str, Any]:
        """What `spanwise eval --json` prints. `gold` is a corpus's path, or records shaped as its JSON lines."""
        report: dict[str, Any] = json.loads(self._model.evaluate(_arguments.corpus(gold)))
        return report
