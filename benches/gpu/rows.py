"""The work that is timed. This file says what it is, and peer_work.py how PyTorch does it."""

from dataclasses import dataclass
from pathlib import Path

SINGLE_PIECES = 32
# The bytes that byteNER reads at once.
WINDOW = 150
# The peers besides PyTorch, by their packages' names.
RUNTIMES = {"onnxruntime": "ONNX Runtime", "tensorrt": "TensorRT"}


@dataclass(frozen=True)
class Row:
    title: str
    # As `spanwise bench --measure` names it, or "product".
    measure: str
    # The names of the model and of the sentences in the folder of inputs. Only PyTorch trains on those.
    model: str
    text: str
    # How many times as fast as PyTorch at its best spanwise aims to be, and the time that it aims to stay under.
    aim: float
    most_ms: float | None = None

    @property
    def tags(self) -> bool:
        return self.measure in ("latency", "throughput")

    @property
    def unit(self) -> str | None:
        """What its speed counts. A row with none gives a time."""
        return None if self.measure in ("latency", "product") else "bytes" if self.model == "byte" else "words"

    def arguments(self, inputs: Path) -> list[object]:
        return [self.text_path(inputs), "--model", self.model_path(inputs)]

    def model_path(self, inputs: Path) -> Path:
        return inputs / self.model

    def text_path(self, inputs: Path) -> Path:
        return inputs / f"{self.text}.conll"


ROWS = {
    "bert-single": Row(f"BERT-base, one sentence of {SINGLE_PIECES} pieces", "latency", "bert", "single", 2, 0.3),
    "bert-tagging": Row("BERT-base, batched tagging", "throughput", "bert", "bert-tagged", 1.5),
    "bert-training": Row("BERT-base, fine-tuning", "training", "bert", "bert-trained", 1.5),
    "nested-tagging": Row("AttnSeq2Biseq, batched tagging", "throughput", "nested", "nested-tagged", 10),
    "nested-training": Row("AttnSeq2Biseq, training", "training", "nested", "nested-trained", 10),
    "nested-bert-tagging": Row("the same on BERT, batched tagging", "throughput", "nested-bert", "nested-tagged", 3),
    "nested-bert-training": Row("the same on BERT, training", "training", "nested-bert", "nested-trained", 3),
    "byte-training": Row("byteNER at the paper's size, training", "training", "byte", "", 2),
    "product": Row("a large GEMM, against cuBLAS", "product", "", "", 0.9),
}
