"""The rows for byteNER at the paper's size, on JNLPBA. The weights are random, since they have no bearing on speed."""

import argparse
import json
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

import byte_ner
from answers import Answers
from byte_model_file import ByteModel, read_jnlpba
from columns import Tagged, spans
from contest import Work, bench_work
from contestants import Bench, Steps, Way, Worker
from encoder_peers import onnx_session
from harness import chunks, kept, spread
from peer_settings import Peer

ABSTRACTS = 3
ABSTRACT_SENTENCES = 10
TRAINING_WINDOWS = 32
CALIBRATION_WINDOWS = 16
LAYOUTS = ["channels-first", "channels-last"]
# Random weights leave many near ties, so int8 changes far more entities than it would in a trained model.
LEAST_INT8_OVERLAP = 0.5


def load(options: argparse.Namespace) -> tuple[list[str], ByteModel]:
    abstracts, codes = read_jnlpba(options.data)
    return [" ".join(abstract["text"].split()) for abstract in abstracts], ByteModel(abstracts, codes)


def saved(options: argparse.Namespace, peer: ByteModel) -> list[str]:
    peer.save(options.scratch / "byte-ner.safetensors", {})
    return ["--model", str(options.scratch / "byte-ner.safetensors")]


def whole_windows(abstracts: list[str], peer: ByteModel, count: int) -> list[str]:
    whole = re.compile(rf"\S.{{{peer.settings['text']['window'] - 2}}}\S")
    return spread([window for abstract in abstracts for window in whole.findall(abstract)], count)


class Unpadded(torch.nn.Module):
    """The network as a function of one tensor, for export. Its windows must all be whole."""

    def __init__(self, model: byte_ner.ByteNer) -> None:
        super().__init__()
        self.model = model
        self.eval()

    def forward(self, symbols: Tensor) -> Any:
        return self.model(SimpleNamespace(symbols=symbols, ragged=False))


def to_onnx(abstracts: list[str], peer: ByteModel, folder: Path) -> None:
    from onnxruntime import quantization

    windows = [peer.symbols(text)[None] for text in whole_windows(abstracts, peer, CALIBRATION_WINDOWS)]
    for layout in LAYOUTS:
        peer.model.channels_last, path = layout == "channels-last", folder / f"{layout}.onnx"
        names: Any = {"input_names": ["symbols"], "dynamic_axes": {"symbols": {0: "windows"}}}
        torch.onnx.export(Unpadded(peer.model), (torch.cat(windows[:2]),), path, **names, dynamo=False)
    # Without VNNI, 8-bit weights can saturate the products, and 7-bit ones cannot.
    weights: Any = {"per_channel": True, "reduce_range": True}
    path, calibrated = folder / f"{LAYOUTS[0]}.onnx", folder / "calibrated.onnx"
    quantization.quantize_dynamic(path, folder / "dynamic.onnx", ["Conv", "MatMul", "LSTM"], **weights)
    for name, operators in (("convolutions", ["Conv", "Relu"]), ("stack", ["Conv", "Relu", "Add", "Mul"])):
        inputs = ({"symbols": window.numpy()} for window in windows)
        reader = SimpleNamespace(get_next=partial(next, inputs, None))
        unsigned = quantization.QuantType.QUInt8
        quantization.quantize_static(
            path, calibrated, reader, op_types_to_quantize=operators, activation_type=unsigned, **weights
        )
        quantization.quantize_dynamic(calibrated, folder / f"calibrated-{name}.onnx", ["MatMul", "LSTM"], **weights)
    calibrated.unlink()


def tagging_steps(options: argparse.Namespace, onnx: Path | None, symbols: list[Tensor], way: Way) -> Steps:
    """ONNX Runtime runs the network, and leaves Viterbi to PyTorch."""
    torch.set_num_threads(1 if onnx else options.threads)
    torch.set_flush_denormal(True)
    _, peer = load(options)
    peer.model.channels_last = way["model"] == "channels-last"
    texts = byte_ner.Texts(symbols, peer.settings["text"]["window"], way["batch"])
    network: Callable[[byte_ner.Windows], Tensor] | None = None
    if onnx:
        session = onnx_session(str(onnx), options.threads, way)

        def network(windows: byte_ner.Windows) -> Tensor:
            return torch.from_numpy(session.run(None, {"symbols": windows.symbols.numpy()})[0])

    return [partial(byte_ner.tag, peer.model, texts, network)]


def tagging(options: argparse.Namespace) -> Work:
    abstracts, peer = load(options)
    texts = spread(abstracts, max(1, options.sentences // ABSTRACT_SENTENCES) if options.sentences else ABSTRACTS)
    symbols = [peer.symbols(text) for text in texts]

    def read(results: list[Any]) -> Answers:
        return [spans(peer.as_bio(path)) for path in results[0]]

    def enter(exported: bool, way: Way) -> Worker:
        onnx = kept(options.cache / "byte-ner", partial(to_onnx, abstracts, peer)) if exported else None
        return Worker(options, partial(tagging_steps, options, onnx, symbols), read, way)

    def peers(precision: str) -> list[Peer]:
        models = LAYOUTS if precision == "f32" else ["calibrated-convolutions", "calibrated-stack", "dynamic"]
        exported = Peer("onnxruntime", precision, partial(enter, True), {"model": models, "batch": [16, 4, 64]})
        eager = Peer("torch", precision, partial(enter, False), {"model": LAYOUTS, "batch": [16, 64]})
        return [exported, eager] if precision == "f32" else [exported]

    ours = Bench(options, [Tagged(text.split(), []) for text in texts], "throughput", saved(options, peer))
    return bench_work("byteNER, tagging", ours, peers, least_in_int8=LEAST_INT8_OVERLAP)


def training_steps(options: argparse.Namespace, texts: list[str], way: Way) -> Steps:
    torch.set_num_threads(options.threads)
    torch.set_flush_denormal(True)
    _, peer = load(options)
    peer.model.channels_last = way["model"] == "channels-last"
    parameters = list(peer.trained().values())
    optimiser = torch.optim.Adam(parameters, lr=peer.training["rate"], fused=True)
    parts = chunks(texts, way["windows_in_a_pass"])
    passes = [byte_ner.Windows([*map(peer.symbols, part)], [[0] * len(text) for text in part]) for part in parts]

    def step() -> None:
        optimiser.zero_grad()
        for windows in passes:
            (peer.model.loss(windows) / sum(map(len, texts))).backward()
        torch.nn.utils.clip_grad_norm_(parameters, peer.training["clip"], foreach=True)
        optimiser.step()

    return [step]


def training(options: argparse.Namespace) -> Work:
    abstracts, peer = load(options)
    # Each text is exactly one window, so both do the same work and PyTorch needs no padding.
    texts = whole_windows(abstracts, peer, options.sentences or TRAINING_WINDOWS)
    settings = peer.training | {"batch": len(texts)}
    flags = saved(options, peer) + [f"--set=train.{key}={json.dumps(value)}" for key, value in settings.items()]
    enter = partial(Worker, options, partial(training_steps, options, texts), list)
    choices: Any = {"model": LAYOUTS, "windows_in_a_pass": [TRAINING_WINDOWS, TRAINING_WINDOWS // 2]}
    ours = Bench(options, [Tagged(text.split(), []) for text in texts], "training", flags)
    return bench_work("byteNER, training", ours, lambda precision: [Peer("torch", precision, enter, choices)])
