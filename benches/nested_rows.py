"""The rows for AttnSeq2Biseq without a transformer, on GENIA."""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

import torch

import model_file
from attn_seq2biseq import Batch, GreedyTagger
from columns import Tagged, read_columns
from contest import Line, Peer, against_bench
from contestants import Answers, Bench, Steps, Way, Worker, by_characters
from harness import ROOT, chunks, shuffled, sorted_sample, spread

SINGLE_SENTENCES = 128
BATCH = 32
TRAINING_SENTENCES = 8 * BATCH


def model_and_flags(options: argparse.Namespace) -> tuple[Path, list[str]]:
    path = options.model or next((ROOT / "weights").glob("*.safetensors"))
    path = path / "model.safetensors" if path.is_dir() else path
    return path, ["--model", str(path), "--beam", "1", "--combine=false"]


def tagging_steps(path: Path, sentences: list[Tagged], way: Way) -> Steps:
    torch.set_num_threads(way["threads"])
    torch.set_flush_denormal(True)
    description, model = model_file.load(path)
    tagger = GreedyTagger(model, description.constraints())
    return [partial(tagger, Batch([description.sentence(sentence.words)])) for sentence in sentences]


def single(options: argparse.Namespace) -> Line:
    path, flags = model_and_flags(options)
    labels = model_file.load(path)[0].labels
    sentences = spread(read_columns(options.data / "genia/test.iob2.gz"), options.sentences or SINGLE_SENTENCES)

    def read(results: list[Any]) -> Answers:
        return [by_characters(s.words, [labels[x] for x in row]) for s, [row] in zip(sentences, results, strict=True)]

    enter = partial(Worker, options, partial(tagging_steps, path, sentences), read)
    peer = Peer("torch", enter, {"threads": sorted({1, options.threads})})
    ours = Bench(options, sentences, "latency", flags, "f32")
    return against_bench(options, "AttnSeq2Biseq, one sentence at a time", ours, [peer])


def training_steps(path: Path, threads: int, sentences: list[Tagged], way: Way) -> Steps:
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    description, model = model_file.load(path)
    optimiser = torch.optim.Adam(model.parameters(), lr=1e-3, fused=True)

    def step(batch: Batch) -> None:
        optimiser.zero_grad()
        model.loss(batch).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 5.0, foreach=True)
        optimiser.step()

    numbers = {label: number for number, label in enumerate(description.labels)}
    encoded = [description.sentence(s.words, [numbers.get(label, 0) for label in s.labels]) for s in sentences]
    return [partial(step, Batch(batch)) for batch in chunks(encoded, BATCH)]


def training(options: argparse.Namespace) -> Line:
    path, flags = model_and_flags(options)
    corpus = read_columns(options.data / "genia/train.iob2.gz")
    sentences = sorted_sample(corpus, lambda s: len(s.words), options.sentences or TRAINING_SENTENCES, BATCH)
    peer = Peer("torch", partial(Worker, options, partial(training_steps, path, options.threads, sentences), list), {})
    flags += [f"--set=train.{setting}" for setting in (f"batch={BATCH}", "sampling=0.0", "own_backward=false")]
    # spanwise does not sort when it trains, so it gets the same sentences shuffled.
    ours = Bench(options, shuffled(sentences), "training", flags, "f32")
    return against_bench(options, f"AttnSeq2Biseq, training in batches of {BATCH}", ours, [peer])
