"""The rows for tagging with an encoder: BERT-base on CoNLL-2003's sentences, and ModernBERT-base on whole abstracts."""

import argparse
import json
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import encoder_peers
from answers import Answers, Judge, by_characters, entities_of, f1, shared
from columns import Tagged, joint, read_columns, read_documents
from contest import Line, Work, aim_cell, bench_work
from contestants import Bench, Program, Way, Worker
from encoder_models import BERT, MODERNBERT, Encoder, converted, encode, source
from harness import DEFAULT, on_cpu, shuffled, sorted_sample, spread
from peer_settings import Peer

# Sentences with their pieces, longest first.
Sample = list[tuple[Tagged, Any]]
Choices = Mapping[str, Sequence[Any]]

TEST = "conll2003/eng.testb.gz"
SINGLE_SENTENCES = 48
BATCHED_SENTENCES = 128
BATCH = 32
ABSTRACTS = 4
ABSTRACT_SENTENCES = 10
FIRST_SENTENCE = "Ada Lovelace wrote to Charles Babbage from London about the Analytical Engine ."

# Who can compute in each precision. At the defaults, those of f32 take part.
RUNTIMES = {
    "f32": ["onnxruntime", "openvino", "ctranslate2", "torch"],
    "bf16": ["openvino", "torch"],
    "int8": ["onnxruntime", "openvino", "ctranslate2"],
}
MODELS = {"onnxruntime": ["fused", "plain"], "openvino": ["sdpa", "from-onnx"]}
INT8_MODELS = {
    "onnxruntime": [f"{g}-{s}" for g in ("fused", "plain") for s in ("per-channel-7-bit", "per-tensor")],
    "openvino": ["calibrated-7-bit", "calibrated"],
}
PRODUCTS = ["oneDNN", "MKL", "MKL packed"]
# The most F1 that each precision may lose, and the share of f32's entities that the default must keep.
MOST_LOSS = {DEFAULT: 0.1, "int8": 0.2}
LEAST_KEPT = 0.998


def runtimes(precision: str) -> list[tuple[str, str]]:
    """Each with the precision that it computes in."""
    if precision == DEFAULT:
        return [(package, encoder_peers.default_precision(package)) for package in RUNTIMES["f32"]]
    return [(package, precision) for package in RUNTIMES[precision]]


def batched_sample(options: argparse.Namespace, file: str) -> Sample:
    corpus = encode(options, BERT, read_columns(options.data / file))
    return sorted_sample(corpus, lambda pair: len(pair[1].ids), options.sentences or BATCHED_SENTENCES, BATCH)


def read_entities(options: argparse.Namespace, encoder: Encoder, sample: Sample, rows: Sequence[Any]) -> Answers:
    tags = json.loads((source(options, encoder) / "config.json").read_text())["id2label"]

    def entities(sentence: Tagged, pieces: Any, row: Sequence[int]) -> Any:
        firsts = map(pieces.word_ids.index, range(len(sentence.words)))
        return by_characters(sentence.words, [joint([tags[str(row[at])]]) for at in firsts])

    return [entities(*pair, row) for pair, row in zip(sample, rows, strict=True)]


def tagging_peers(
    options: argparse.Namespace, encoder: Encoder, sample: Sample, batches: Sequence[int]
) -> Callable[[str], list[Peer]]:
    """`batches` are the sizes to try. With none, sentences go one at a time."""
    ids = [pieces.ids for _, pieces in sample]

    # The peers get the sentences sorted, and spanwise does not.
    def read(results: list[Any]) -> Answers:
        return shuffled(read_entities(options, encoder, sample, [row for batch in results for row in batch]))

    def enter(package: str, precision: str, way: Way) -> Worker:
        folder = str(converted(options, encoder, package, precision))
        return Worker(
            options, partial(encoder_peers.steps, package, folder, options.threads, precision, ids), read, way
        )

    def peer(package: str, precision: str) -> Peer:
        choices: dict[str, Sequence[Any]] = {"products": PRODUCTS} if package == "ctranslate2" else {}
        if package in MODELS:
            choices["model"] = (INT8_MODELS if precision == "int8" else MODELS)[package]
        if (package, precision) == ("openvino", "int8") and not batches:
            # One sentence is bound by reading the weights, so it may do best with those alone in 8 bits.
            choices["model"] = [*choices["model"], "compressed-weights"]
        if batches:
            choices |= {"streams": sorted({1, options.threads}), "batch": batches}
        return Peer(package, precision, partial(enter, package, precision), choices)

    # CTranslate2 has no ModernBERT.
    return lambda asked: [peer(*each) for each in runtimes(asked) if encoder == BERT or each[0] != "ctranslate2"]


def bench(options: argparse.Namespace, sample: Sample, measure: str, model: object) -> Bench:
    return Bench(options, shuffled([sentence for sentence, _ in sample]), measure, ["--model", str(model)])


def single(options: argparse.Namespace) -> Work:
    by_length = sorted(shuffled(read_columns(options.data / TEST)), key=lambda sentence: -len(sentence.words))
    sample = encode(options, BERT, spread(by_length, options.sentences or SINGLE_SENTENCES))
    ours = bench(options, sample, "latency", BERT.published)
    return bench_work("BERT-base, one sentence", ours, tagging_peers(options, BERT, sample, []))


def batched(options: argparse.Namespace) -> Work:
    sample = batched_sample(options, TEST)
    ours = bench(options, sample, "throughput", BERT.published)
    return bench_work("BERT-base, batched", ours, tagging_peers(options, BERT, sample, [16, 8, BATCH]))


def abstracts(options: argparse.Namespace) -> Work:
    """Each abstract is one sequence. They are those of median length, so the peers hardly pad."""
    texts = [Tagged(document["text"].split(), []) for document in read_documents(options.data / "jnlpba/test.jsonl.gz")]
    count = max(1, options.sentences // ABSTRACT_SENTENCES) if options.sentences else ABSTRACTS
    sample = sorted_sample(encode(options, MODERNBERT, texts), lambda pair: len(pair[1].ids), count, count)
    ours = bench(options, sample, "throughput", source(options, MODERNBERT))
    note = f"{sum(len(pieces.ids) for _, pieces in sample) / count:.0f} pieces in an abstract, and a random classifier"
    # A random classifier leaves more near ties than a trained one.
    peers = tagging_peers(options, MODERNBERT, sample, [1, 2])
    return bench_work("ModernBERT-base, abstracts", ours, peers, note, least_in_16_bits=0.9)


def accuracy(precision: str, options: argparse.Namespace) -> Line:
    corpus = read_columns(options.data / TEST)
    sentences = spread(corpus, options.sentences or len(corpus))
    # The tags follow the part of speech and the chunk.
    gold = [by_characters(sentence.words, [label[2:] for label in sentence.labels]) for sentence in sentences]
    ours = Bench(options, sentences, "throughput", ["--model", BERT.published])
    exact, rounded = ours.tag("f32"), ours.tag(precision)
    before, after, kept = 100 * f1(exact, gold), 100 * f1(rounded, gold), shared(exact, rounded) / sum(map(len, exact))
    aim, met = f"a loss of at most {MOST_LOSS[precision]}", before - after <= MOST_LOSS[precision]
    if precision == DEFAULT:
        aim, met = f"{aim}, and {LEAST_KEPT:.1%} kept", met and kept >= LEAST_KEPT
    title = f"BERT-base in {precision}, F1 on {'a sample' if options.sentences else 'all'} of CoNLL-2003 test"
    figures = f"{after:.2f}", f"spanwise in f32 {before:.2f}", f"{after - before:+.2f} F1"
    return Line(title, *figures, aim_cell(aim, met), answers=f"keeps {kept:.2%} of f32's entities")


def first_answer(options: argparse.Namespace) -> Work:
    read = partial(read_entities, options, BERT, encode(options, BERT, [Tagged(FIRST_SENTENCE.split(), [])]))

    def enter(package: str, precision: str, way: Way) -> Program:
        script = [sys.executable, encoder_peers.__file__, package, str(converted(options, BERT, package, precision))]
        settings = [str(options.threads), precision, json.dumps(way), str(source(options, BERT) / "tokenizer.json")]
        return Program([*script, *settings, FIRST_SENTENCE], read)

    choices: dict[str, Choices] = {
        "onnxruntime": {"model": ["fused"], "prepare": [False, True]},
        "openvino": {"model": ["sdpa"], "compiled_cache": [True, False]},
        "ctranslate2": {"products": PRODUCTS[:2]},
        "torch": {},
    }

    def peers(precision: str) -> list[Peer]:
        return [Peer(*each, partial(enter, *each), choices[each[0]]) for each in runtimes(precision)]

    def ours(precision: str) -> Program:
        flags = ["--text", FIRST_SENTENCE, "--model", BERT.published, *on_cpu(options, precision)]
        return Program([options.binary, "tag", *flags], entities_of)

    note = "each peer is a lean Python script with `tokenizers` and a converted model; the page cache is warm"
    judge = Judge(ours("f32").answers())
    return Work("BERT-base, first answer", ours, peers, judge, lambda seconds: f"{1e3 * seconds:,.0f} ms", note=note)
