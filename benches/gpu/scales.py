"""How large the work is: in full, or tiny, to try the script without a GPU."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Scale:
    # Changes to BERT-base, and to the presets.
    bert: dict[str, int]
    nested: dict[str, int]
    byte: dict[str, int]
    training: dict[str, int]
    tagged_sentences: int
    single_sentences: int
    # For the CPU, and for a run that only compiles the kernels.
    few_sentences: int
    # spanwise trains on so many sentences, and PyTorch on so many batches of them, or on one of windows.
    trained_sentences: int
    batch: int
    batches: int
    windows: int
    # The most sentences in the short training.
    learned_sentences: int
    product: int
    # The least time for which a row is repeated.
    seconds: float


FULL = Scale(
    bert={},
    nested={},
    byte={},
    training={},
    tagged_sentences=2048,
    single_sentences=16,
    few_sentences=96,
    trained_sentences=4096,
    batch=32,
    batches=8,
    windows=256,
    learned_sentences=16384,
    product=8192,
    seconds=1.0,
)
TINY = Scale(
    bert={"hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 64, "num_hidden_layers": 4},
    nested={"words.size": 16, "characters.units": 8, "encoder.units": 16, "head.units": 16, "head.label_size": 8},
    byte={"convolutions.layers": 2, "convolutions.filters": 16, "convolutions.dense": 16, "encoder.units": 16},
    training={"train.batch": 2},
    tagged_sentences=4,
    single_sentences=2,
    few_sentences=2,
    trained_sentences=4,
    batch=2,
    batches=2,
    windows=2,
    learned_sentences=21,
    product=96,
    seconds=0.0,
)
SCALES = {"full": FULL, "tiny": TINY}
