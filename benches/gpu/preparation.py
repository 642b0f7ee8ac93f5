"""Makes the texts and the models that rows need, in the scratch folder, on the CPU."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from gpu.rows import ROWS
from gpu.step import Step, settings


def recipe(step: Step, model: str) -> list[object]:
    """The flags of `spanwise train`. At full size they name a preset and change nothing in it."""
    scale, bert = step.scale, step.scratch / "bert"
    flags: dict[str, list[object]] = {
        "bert": ["--preset", "bert", "--transformer", bert],
        "nested": [*settings(scale.nested)],
        "nested-bert": ["--transformer", bert, *settings(scale.nested)],
        "byte": ["--preset", "byte-ner", *settings(scale.byte)],
    }
    return [*flags[model], *settings(scale.training)]


def make(step: Step, deadline: float, model: str) -> None:
    """Steps too small to matter give a model with its first weights, whatever the state of the GPU's kernels."""
    untouched = settings({"train.epochs": 1, "train.rate": 1e-12, "train.transformer_rate": 1e-12})
    corpus = "flat-labels" if model == "byte" else "labels"
    files = ["--train", step.scratch / f"{corpus}.conll", "--out", step.scratch / model]
    with step.report.part(f"making the model {model}"):
        command = step.spanwise("train", *files, *recipe(step, model), *untouched, precision="f32", device="cpu")
        step.jobs.run(f"make-{model}", command, deadline)


def prepare(step: Step, rows: Iterable[str], deadline: float) -> None:
    corpus = step.options.corpus
    made = step.jobs.run("inputs", step.python("inputs", corpus, step.scratch, step.options.size), deadline)
    step.report.add(f"in the corpus {made.strip()}")
    with ThreadPoolExecutor() as pool:
        list(pool.map(partial(make, step, deadline), sorted({ROWS[name].model for name in rows} - {"bert", ""})))
