"""Write what subword-nmt learns and how it cuts words, for the tests of src/text/bpe.

python tests/peers/subword_nmt_outputs.py                    # the small fixtures
SPANWISE_PEER_OUTPUTS=FOLDER python tests/peers/subword_nmt_outputs.py ../shared/data   # for the ignored test
"""

import argparse
import gzip
import io
import os
import random
from collections import Counter
from pathlib import Path

from subword_nmt.apply_bpe import BPE
from subword_nmt.learn_bpe import learn_bpe

FIXTURES = Path(__file__).parents[1] / "fixtures" / "bpe"
TEXT = """The kinase phosphorylates the receptor, and the phosphorylated receptor binds NF-κB and IκBα.
Interleukin-2 and interleukin-4 induce interferon-γ; kinases and phosphatases regulate the induction.
AAAAAAA AAAA ATATATAT TATATA GATTACA pHA-APG12 pHA-APG5 細胞 細胞膜 細胞質 🧬🧬🧬 a I 5′-end 3′-end
Binding of receptors to regulators is regulated by bound inducers, interfering with the interaction."""


def learn(words: list[str], merges: int, counts: Path) -> str:
    counts.write_text("".join(f"{word} {count}\n" for word, count in Counter(words).items()), encoding="utf-8")
    codes = io.StringIO()
    with counts.open(encoding="utf-8") as file:
        learn_bpe(file, codes, merges, is_dict=True)
    return codes.getvalue()


def write_units(codes: str, words: list[str], path: Path) -> None:
    bpe = BPE(io.StringIO(codes))
    path.write_text("".join(f"{word}\t{bpe.segment(word)}\n" for word in words), encoding="utf-8")


def write_fixtures() -> None:
    FIXTURES.mkdir(exist_ok=True)
    draw = random.Random(1)
    words = TEXT.split() + ["".join(draw.choices("ab", k=draw.randint(1, 12))) for _ in range(80)]
    learned = learn(words, 1000, FIXTURES / "counts.txt")
    version, *merges = learned.splitlines(keepends=True)
    ends = [f"{letter} </w>\n" for letter in "abens"]
    # Out of order and with repeats, a merge can make a pair that outranks it.
    shuffled = draw.sample(merges * 2, 2 * len(merges))
    unseen = ["x", "unphosphorylated", "κ", "ab</w>ab", "a@@", "AAAAAAAAAAAAA", "細細胞胞"]
    for name, lines in {
        "learned": [learned],
        "unversioned": merges[:3] + ends + merges[3:],
        "shuffled": [version, *shuffled],
    }.items():
        (FIXTURES / f"{name}.codes").write_text("".join(lines), encoding="utf-8")
        write_units("".join(lines), sorted(set(words + unseen)), FIXTURES / f"{name}.tsv")


def write_full(data: Path, outputs: Path) -> None:
    outputs.mkdir(parents=True, exist_ok=True)
    lines = gzip.decompress((data / "bc2gm/test.in.gz").read_bytes()).decode().splitlines()
    words = [word for line in lines for word in line.split()[1:]]
    codes = gzip.decompress((data / "bytener/pmc_codes_file_ALL_50000.gz").read_bytes()).decode()
    write_units(codes, words, outputs / "bpe-bc2gm.tsv")
    # The published file has a stray line above its version line, and is read as version 0.2 only without it.
    mended = codes[codes.index("#version") :]
    (outputs / "bpe-mended.codes").write_text(mended, encoding="utf-8")
    write_units(mended, words, outputs / "bpe-bc2gm-mended.tsv")
    (outputs / "bpe-bc2gm.codes").write_text(learn(words, 5000, outputs / "bpe-bc2gm-counts.txt"), encoding="utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="the folder of corpora")
    if data := parser.parse_args().data:
        write_full(data, Path(os.environ["SPANWISE_PEER_OUTPUTS"]))
    else:
        write_fixtures()
