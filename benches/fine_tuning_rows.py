"""The rows for fine-tuning BERT-base, on CoNLL-2003."""

import argparse
import gzip
import json
from functools import partial
from pathlib import Path
from typing import Any

import torch

from contest import Line, Work, bench_work
from contestants import Bench, Steps, Way, Worker
from encoder_models import BERT, source
from encoder_peers import padded
from encoder_rows import BATCH, batched_sample
from harness import DEFAULT, chunks, on_cpu, run, shuffled, spread
from peer_settings import Peer, pytorch_at_its_best
from static_models import DTYPES, Target

TRAINING: dict[str, Any] = {"batch": BATCH, "optimiser": "adamw", "rate": 5e-5, "weight_decay": 0.01, "clip": 1.0}
UNTUNED = "google-bert/bert-base-cased"
LEARNED_SENTENCES = 2000


def training_steps(folder: Path, threads: int, batches: list[Any], way: Way) -> Steps:
    from transformers import BertForTokenClassification

    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    target = Target("cpu", DTYPES[way["precision"]], way["compiled"])
    model: Any = BertForTokenClassification.from_pretrained(folder, attn_implementation=way["attention"]).train()
    for layer in model.bert.encoder.layer if target.compiled else ():
        layer.compile(dynamic=True)
    optimiser = torch.optim.AdamW(
        model.parameters(), TRAINING["rate"], weight_decay=TRAINING["weight_decay"], fused=True
    )

    def step(batch: dict[str, Any]) -> None:
        optimiser.zero_grad()
        with target.autocast():
            loss = model(**{name: torch.from_numpy(values) for name, values in batch.items()}).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), TRAINING["clip"], foreach=True)
        optimiser.step()

    return [partial(step, batch) for batch in batches]


def training(options: argparse.Namespace) -> Work:
    sample = batched_sample(options, "conll2003/eng.train.gz")
    batches = [padded([pieces.ids for _, pieces in batch]) for batch in chunks(sample, BATCH)]
    for batch in batches:
        # Every piece but the padding is taught O. A step's time does not depend on the labels.
        batch["labels"] = 100 * (batch["attention_mask"] - 1)
    enter = partial(Worker, options, partial(training_steps, source(options, BERT), options.threads, batches), list)

    def peers(precision: str) -> list[Peer]:
        return [pytorch_at_its_best(options, precision, enter, {"attention": ["sdpa", "eager"]})]

    flags = ["--model", BERT.published, *(f"--set=train.{key}={json.dumps(value)}" for key, value in TRAINING.items())]
    # Only the peer gets its sentences sorted.
    ours = Bench(options, shuffled([sentence for sentence, _ in sample]), "training", flags)
    return bench_work("BERT-base, fine-tuning", ours, peers)


def accuracy(options: argparse.Namespace) -> Line:
    """One epoch of the preset in each precision, from one seed."""
    count, files = options.sentences or LEARNED_SENTENCES, []
    for name in ("train", "testa"):
        blocks = gzip.decompress((options.data / f"conll2003/eng.{name}.gz").read_bytes()).decode().split("\n\n")
        files.append(options.scratch / f"{name}.conll")
        files[-1].write_text("\n\n".join(spread(blocks, count)), encoding="utf-8")

    def dev_f1(precision: str) -> float:
        model = options.scratch / f"tuned in {precision}"
        recipe = ["--preset", "bert", "--transformer", UNTUNED, "--set=train.epochs=1", "--set=train.batch=16"]
        run(options.binary, "train", "--train", files[0], "--out", model, *recipe, *on_cpu(options, precision))
        [scores] = run(options.binary, "eval", files[1], "--json", "--model", model, *on_cpu(options, "f32")).records()
        return 100 * float(scores["f1"])

    exact, mixed = dev_f1("f32"), dev_f1(DEFAULT)
    title = f"BERT-base, dev F1 after an epoch on {count:,} sentences, defaults"
    return Line(title, f"{mixed:.2f}", f"spanwise in f32 {exact:.2f}", f"{mixed - exact:+.2f} F1", "the same F1")
