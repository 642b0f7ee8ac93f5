"""Whether a test set's text is among what a model learns from, as GENIA's is among JNLPBA's training abstracts."""

import re
from collections.abc import Iterable, Iterator

RUN_WORDS = 10
# Stock phrases and repeated news tables stay well below this.
MOST_SHARED = 0.1


def runs(texts: Iterable[str]) -> Iterator[tuple[str, ...]]:
    """Runs of words, without the case and punctuation in which two copies of one text may differ."""
    for text in texts:
        words = re.findall(r"[^\W_]+", text.lower())
        yield from zip(*(words[offset:] for offset in range(RUN_WORDS)), strict=False)


def shared(test: Iterable[str], learned: Iterable[str]) -> float:
    """The share of the test set's runs that the other texts hold too."""
    wanted = set(runs(test))
    return len(wanted.intersection(runs(learned))) / max(len(wanted), 1)
