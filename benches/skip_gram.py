"""Time spanwise's skip-gram and gensim's in turns, with the same text, settings and threads, and print a table.

    benches/run skip_gram

spanwise is timed as a whole process: counting, training, and writing its file. gensim is timed on counting and
training alone, in whichever of its two ways is faster. Both read the same uncompressed file.
"""

import argparse
import gzip
import statistics
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

import gensim
import numpy as np
from gensim.models import KeyedVectors, Word2Vec
from gensim.models.word2vec import LineSentence

from harness import cores, option_parser, positive, progress, run, shuffled
from machine import processor

# Each setting's flag in spanwise, its name in gensim, and its value.
SETTINGS: list[tuple[str, str, float]] = [
    ("--size", "vector_size", 200),
    ("--window", "window", 5),
    ("--negatives", "negative", 5),
    ("--min-count", "min_count", 5),
    ("--subsample", "sample", 0.001),
    ("--rate", "alpha", 0.025),
]
WAYS = ("corpus_file", "sentences")
# The corpora whose entity types judge the vectors.
LABELLED = ("bc2gm", "bc5cdr", "ncbi-disease")
NEIGHBOURS = 10
# Threaded runs differ, so spanwise's vectors may score this much lower than gensim's.
TOLERANCE = 0.02


def run_spanwise(options: argparse.Namespace, text: Path, out: Path) -> float:
    flags = [str(part) for flag, _, value in SETTINGS for part in (flag, value)]
    flags += ["--splitter", "space", "--passes", str(options.passes), "--threads", str(options.threads), "--quiet"]
    return run(options.binary, "pretrain", "vectors", text, "--out", out, *flags).seconds


def run_gensim(options: argparse.Namespace, text: Path, way: str) -> tuple[float, KeyedVectors]:
    settings = {name: value for _, name, value in SETTINGS}
    source = {way: str(text) if way == "corpus_file" else LineSentence(text)}
    start = time.perf_counter()
    model = Word2Vec(**source, **settings, sg=1, epochs=options.passes, workers=options.threads)
    return time.perf_counter() - start, model.wv


def entity_types(data: Path) -> dict[str, str]:
    """The words that are nearly always inside an entity of one type."""
    seen: dict[str, Counter[str]] = defaultdict(Counter)
    for corpus in LABELLED:
        with gzip.open(data / corpus / "train.tsv.gz", "rt", encoding="utf-8") as file:
            for word, tag in (line.split() for line in file if line.strip()):
                seen[word][tag[2:]] += 1
    commonest = {word: counts.most_common(1)[0] for word, counts in seen.items()}
    return {word: kind for word, (kind, count) in commonest.items() if kind and count >= 0.9 * seen[word].total()}


def quality(vectors: KeyedVectors, types: dict[str, str]) -> float:
    """Among the words that have a type, the share of each one's nearest neighbours that have the same.

    Each type counts equally, since most such words are genes.
    """
    words = [word for word in types if word in vectors]
    rows, kinds = np.stack([vectors.get_vector(word, norm=True) for word in words]), np.array([types[w] for w in words])
    similarities = rows @ rows.T
    np.fill_diagonal(similarities, -np.inf)
    nearest = np.argpartition(-similarities, NEIGHBOURS, axis=1)[:, :NEIGHBOURS]
    return statistics.fmean((kinds[nearest[kinds == kind]] == kind).mean() for kind in set(types.values()))


def main() -> None:
    parser = option_parser(__doc__)
    parser.add_argument("--passes", type=positive, default=2)
    parser.add_argument("--rounds", type=positive, default=3)
    parser.add_argument("--threads", type=positive, default=cores())
    options = parser.parse_args()
    if gensim.models.word2vec.FAST_VERSION < 0:
        sys.exit("gensim lacks its compiled loops")

    types = entity_types(options.data)
    seconds: dict[str, list[float]] = defaultdict(list)
    scores: dict[str, list[float]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        text, out = Path(folder) / "text.txt", Path(folder) / "vectors.bin"
        lines = gzip.decompress((options.data / "unlabelled/biomedical.txt.gz").read_bytes()).splitlines()
        # The corpus is in order of source. Unshuffled, only threads that start far apart would see a mixture.
        text.write_bytes(b"\n".join(shuffled(lines)) + b"\n")
        words = len(text.read_text(encoding="utf-8").split())
        for index in range(options.rounds):
            seconds["spanwise"].append(run_spanwise(options, text, out))
            ours = KeyedVectors.load_word2vec_format(out, binary=True)
            scores["spanwise"].append(quality(ours, types))
            # The first round shows which way is faster.
            for way in WAYS if index == 0 else [min(WAYS, key=lambda way: seconds[way][0])]:
                taken, theirs = run_gensim(options, text, way)
                assert set(ours.index_to_key) == set(theirs.index_to_key), "the vocabularies differ"
                seconds[way].append(taken)
                scores[way].append(quality(theirs, types))
            progress(f"round {index + 1}: {dict(seconds)}")

    print("| | seconds | words/s | neighbours of the same entity type |\n| --- | --- | --- | --- |")
    for name in ("spanwise", *WAYS):
        taken, title = statistics.median(seconds[name]), name if name == "spanwise" else f"gensim, `{name}`"
        print(f"| {title} | {taken:.2f} | {words * options.passes / taken:,.0f} | {np.mean(scores[name]):.1%} |")
    best = min(WAYS, key=lambda way: seconds[way][0])
    ratios = [their / our for our, their in zip(seconds["spanwise"], seconds[best], strict=True)]
    kinds = Counter(kind for word, kind in types.items() if word in ours)
    print(f"\nspanwise is {statistics.median(ratios):.2f}× as fast ({min(ratios):.2f} to {max(ratios):.2f}).")
    print(f"{processor()}; {options.threads} threads; {options.passes} passes; gensim {gensim.__version__}.")
    print(f"{len(ours)} vectors. {kinds.total()} words have a type, and chance would score {1 / len(kinds):.1%}.")
    if np.mean(scores["spanwise"]) < np.mean(scores[best]) - TOLERANCE:
        sys.exit("spanwise's vectors are worse than gensim's")


if __name__ == "__main__":
    main()
