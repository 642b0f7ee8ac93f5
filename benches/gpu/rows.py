"""The work that is timed. This file says what it is, and peer_work.py how PyTorch does it."""

from dataclasses import dataclass
from pathlib import Path

SINGLE_PIECES = 32
# The bytes that byteNER reads at once.
WINDOW = 150


@dataclass(frozen=True)
class Row:
    title: str
    # As `spanwise bench --measure` names it, or "product".
    measure: str
    # The names of the model and of the sentences in the folder of inputs.
    model: str
    text: str
    # How many times as fast as the fastest peer spanwise aims to be, and the time that it aims to stay under.
    aim: float
    most_ms: float | None = None

    def model_path(self, inputs: Path) -> Path:
        return inputs / self.model

    def text_path(self, inputs: Path) -> Path:
        return inputs / f"{self.text}.conll"


ROWS = {
    "bert-single": Row(f"BERT, one sentence of {SINGLE_PIECES} pieces", "latency", "bert", "single", 2, 0.4),
    "bert-tagging": Row("BERT, batched tagging", "throughput", "bert", "bert-tagged", 1.5),
    "bert-training": Row("BERT, fine-tuning", "training", "bert", "bert-trained", 1.5),
    "nested-tagging": Row("AttnSeq2Biseq, batched tagging", "throughput", "nested", "nested-tagged", 5),
    "nested-training": Row("AttnSeq2Biseq, training", "training", "nested", "nested-trained", 5),
    "nested-bert-tagging": Row("the same on BERT, batched tagging", "throughput", "nested-bert", "nested-tagged", 3),
    "nested-bert-training": Row("the same on BERT, training", "training", "nested-bert", "nested-trained", 3),
    "byte-training": Row("byteNER, training", "training", "byte", "windows", 2),
    "product": Row("a large matrix product", "product", "", "", 0.85),
}

# Both sides train with these.
TRAINING = {"rate": 1e-4, "weight_decay": 0.01, "clip": 1.0}
