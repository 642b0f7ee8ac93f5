"""Write seeded random tags and seqeval's scores of them, for tests/cli/seqeval.rs.

python tests/peers/seqeval_outputs.py                                       # the small fixture
SPANWISE_PEER_OUTPUTS=FOLDER python tests/peers/seqeval_outputs.py --full   # for the ignored test
"""

import argparse
import json
import os
import random
from pathlib import Path

from seqeval.metrics import classification_report
from seqeval.scheme import BILOU, IOB2, IOBES

FIXTURE = Path(__file__).parents[1] / "fixtures" / "seqeval.jsonl"
TYPES = ["a", "b", "c-d"]
# Each scheme's prefixes for an entity's only, first, inner and last word.
SCHEMES = {"bio": (IOB2, "BBII"), "iobes": (IOBES, "SBIE"), "bilou": (BILOU, "UBIL")}

Tags = list[list[str]]


def well_formed(draw: random.Random, prefixes: str) -> list[str]:
    only, first, inner, last = list(prefixes)
    tags = []
    for _ in range(draw.randint(1, 5)):
        kind, words = draw.choice(TYPES), draw.randint(0, 3)
        entity = only if words == 1 else first + inner * (words - 2) + last
        tags += [f"{prefix}-{kind}" for prefix in entity] if words else ["O"]
    return tags


def spoiled(draw: random.Random, sentences: Tags, prefixes: str, rate: float) -> Tags:
    others = ["O", *(f"{prefix}-{kind}" for prefix in prefixes for kind in TYPES)]
    return [[draw.choice(others) if draw.random() < rate else tag for tag in tags] for tags in sentences]


def figures(gold: Tags, predicted: Tags, scheme: object = None) -> dict[str, list[float]]:
    mode = "strict" if scheme else None
    report = classification_report(gold, predicted, output_dict=True, mode=mode, scheme=scheme, zero_division=0)
    del report["weighted avg"]
    names = ["precision", "recall", "f1-score", "support"]
    return {kind: [round(float(row[name]), 12) for name in names] for kind, row in report.items()}


def case(name: str, seed: int, sentences: int, noise: float) -> str:
    scheme, prefixes = SCHEMES[name]
    draw = random.Random(f"{name} {seed}")
    gold = spoiled(draw, [well_formed(draw, prefixes) for _ in range(sentences)], prefixes, noise / 3)
    predicted = spoiled(draw, gold, prefixes, noise)
    modes = {f"--strict {name}": figures(gold, predicted, scheme)}
    # seqeval's default mode does not know L and U.
    if scheme is not BILOU:
        modes[""] = figures(gold, predicted)
    gold_lines, predicted_lines = ([" ".join(tags) for tags in side] for side in (gold, predicted))
    return json.dumps({"gold": gold_lines, "predicted": predicted_lines, "modes": modes}) + "\n"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true")
    if parser.parse_args().full:
        outputs = Path(os.environ["SPANWISE_PEER_OUTPUTS"])
        outputs.mkdir(parents=True, exist_ok=True)
        shapes = [(sentences, noise) for sentences in (3, 30, 500) for noise in (0.05, 0.3, 1.0)] * 4
        cases = [case(name, seed, *shape) for name in SCHEMES for seed, shape in enumerate(shapes)]
        (outputs / FIXTURE.name).write_text("".join(cases))
    else:
        FIXTURE.write_text("".join(case(name, 1, 40, 0.3) for name in SCHEMES))
