"""The rows for BERT-base, on CoNLL-2003."""

import argparse
import gzip
import json
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import torch

import bert_peers
from bert_models import BERT, converted, source, tokenizer
from columns import Tagged, joint, read_columns
from contest import PEERS, Judge, Line, Peer, against_bench, contest
from contestants import Answers, Bench, Program, Steps, Way, Worker, by_characters, entities_of
from harness import chunks, on_cpu, run, shuffled, sorted_sample, spread

TEST = "conll2003/eng.testb.gz"
SINGLE_SENTENCES = 48
BATCHED_SENTENCES = 128
BATCH = 32
FIRST_SENTENCE = "Ada Lovelace wrote to Charles Babbage from London about the Analytical Engine ."
TRAINING: dict[str, Any] = {"batch": BATCH, "optimiser": "adamw", "rate": 5e-5, "weight_decay": 0.01, "clip": 1.0}

MODELS = {
    ("onnxruntime", "f32"): ["fused", "plain"],
    ("onnxruntime", "int8"): [f"{g}-{s}" for g in ("fused", "plain") for s in ("per-channel-7-bit", "per-tensor")],
    ("openvino", "f32"): ["sdpa", "from-onnx"],
    ("openvino", "int8"): ["calibrated-7-bit", "calibrated", "compressed-weights"],
}
PRODUCTS = ["oneDNN", "MKL", "MKL packed"]


def encode(options: argparse.Namespace, sentences: Sequence[Tagged]) -> list[tuple[Tagged, Any]]:
    pieces = tokenizer(options).encode_batch([sentence.words for sentence in sentences], is_pretokenized=True)
    return [*zip(sentences, pieces, strict=True)]


def batched_sample(options: argparse.Namespace, file: str) -> list[tuple[Tagged, Any]]:
    corpus = encode(options, read_columns(options.data / file))
    return sorted_sample(corpus, lambda pair: len(pair[1].ids), options.sentences or BATCHED_SENTENCES, BATCH)


def first_pieces(sentence: Tagged, pieces: Any) -> list[int]:
    return [pieces.word_ids.index(word) for word in range(len(sentence.words))]


def read_entities(options: argparse.Namespace, sample: list[tuple[Tagged, Any]], rows: Sequence[Any]) -> Answers:
    tags = json.loads((source(options) / "config.json").read_text())["id2label"]
    return [
        by_characters(sentence.words, [joint([tags[str(row[at])]]) for at in first_pieces(sentence, pieces)])
        for (sentence, pieces), row in zip(sample, rows, strict=True)
    ]


def tagging(precision: str, batched: bool, options: argparse.Namespace) -> Line:
    if batched:
        sample = batched_sample(options, TEST)
    else:
        by_length = sorted(shuffled(read_columns(options.data / TEST)), key=lambda sentence: -len(sentence.words))
        sample = encode(options, spread(by_length, options.sentences or SINGLE_SENTENCES))
    ids = [pieces.ids for _, pieces in sample]

    # The peers get the sentences sorted, and spanwise does not.
    def read(batches: list[Any]) -> Answers:
        return shuffled(read_entities(options, sample, [row for batch in batches for row in batch]))

    def enter(package: str, way: Way) -> Worker:
        folder = str(converted(options, package, precision))
        return Worker(options, partial(bert_peers.steps, package, folder, options.threads, precision, ids), read, way)

    def peer(package: str) -> Peer:
        choices: dict[str, list[Any]] = {"products": PRODUCTS} if package == "ctranslate2" else {}
        choices |= {"model": MODELS[package, precision]} if (package, precision) in MODELS else {}
        choices |= {"streams": sorted({1, options.threads}), "batch": [16, 8, BATCH]} if batched else {}
        return Peer(package, partial(enter, package), choices)

    sentences = shuffled([sentence for sentence, _ in sample])
    ours = Bench(options, sentences, "throughput" if batched else "latency", ["--model", BERT], precision)
    peers = [peer(package) for package in PEERS if precision == "f32" or package != "torch"]
    title = f"BERT-base, {precision}, {'batched' if batched else 'one sentence at a time'}"
    line = against_bench(options, title, ours, peers)
    if batched and precision == "f32" and ours.shares_of_peak:
        line.ours += f", {median(ours.shares_of_peak):.0%} of the peak"
    return line


def int8_f1(options: argparse.Namespace) -> Line:
    gold = options.data / TEST
    if options.sentences:
        blocks = gzip.decompress(gold.read_bytes()).decode().split("\n\n")
        gold = options.scratch / "gold.conll"
        gold.write_text("\n\n".join(spread(blocks, options.sentences)), encoding="utf-8")
    command = [options.binary, "eval", gold, "--json", "--model", BERT]
    f32, int8 = (100 * run(*command, *on_cpu(options, kind)).records()[0]["f1"] for kind in ("f32", "int8"))
    title = f"BERT-base, F1 on {'a sample' if options.sentences else 'all'} of CoNLL-2003 test"
    return Line(title, f"{f32:.2f} in f32, {int8:.2f} in int8: {int8 - f32:+.2f}")


def training_steps(folder: Path, threads: int, batches: list[Any], way: Way) -> Steps:
    from transformers import BertForTokenClassification

    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    model = BertForTokenClassification.from_pretrained(folder, attn_implementation=way["attention"]).train()
    optimiser = torch.optim.AdamW(
        model.parameters(), TRAINING["rate"], weight_decay=TRAINING["weight_decay"], fused=True
    )

    def step(batch: dict[str, Any]) -> None:
        optimiser.zero_grad()
        model(**{name: torch.from_numpy(values) for name, values in batch.items()}).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), TRAINING["clip"], foreach=True)
        optimiser.step()

    return [partial(step, batch) for batch in batches]


def training(options: argparse.Namespace) -> Line:
    sample = batched_sample(options, "conll2003/eng.train.gz")
    batches = [bert_peers.padded([pieces.ids for _, pieces in batch]) for batch in chunks(sample, BATCH)]
    for batch in batches:
        # Every piece but the padding is taught O. A step's time does not depend on the labels.
        batch["labels"] = 100 * (batch["attention_mask"] - 1)
    start = partial(training_steps, source(options), options.threads, batches)
    peer = Peer("torch", partial(Worker, options, start, list), {"attention": ["sdpa", "eager"]})
    flags = ["--model", BERT, *(f"--set=train.{key}={json.dumps(value)}" for key, value in TRAINING.items())]
    # spanwise does not sort when it trains, so it gets the same sentences shuffled.
    ours = Bench(options, shuffled([sentence for sentence, _ in sample]), "training", flags, "f32")
    return against_bench(options, f"BERT-base, fine-tuning in batches of {BATCH}", ours, [peer])


def first_answer(options: argparse.Namespace) -> Line:
    read = partial(read_entities, options, encode(options, [Tagged(FIRST_SENTENCE.split(), [])]))

    def enter(package: str, way: Way) -> Program:
        script = [sys.executable, bert_peers.__file__, package, str(converted(options, package, "f32"))]
        settings = [str(options.threads), json.dumps(way), str(source(options) / "tokenizer.json"), FIRST_SENTENCE]
        return Program([*script, *settings], read)

    choices: dict[str, dict[str, list[Any]]] = {
        "onnxruntime": {"model": ["fused"], "prepare": [False, True]},
        "openvino": {"model": ["sdpa"], "compiled_cache": [True, False]},
        "ctranslate2": {"products": PRODUCTS[:2]},
        "torch": {},
    }
    peers = [Peer(package, partial(enter, package), own) for package, own in choices.items()]
    ours = Program([options.binary, "tag", "--text", FIRST_SENTENCE, "--model", BERT, *on_cpu(options)], entities_of)
    title = "BERT-base, process start to first answer"
    line = contest(options, title, ours, peers, Judge(ours.answers()), lambda seconds: f"{1e3 * seconds:,.0f} ms")
    line.notes.append(
        "each peer is a lean Python script with `tokenizers` and a converted model; the page cache is warm"
    )
    return line
