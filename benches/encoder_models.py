"""The encoders in each peer's format, made by that peer's own converter, optimiser and quantiser, and kept on disk."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor

from columns import Tagged, read_columns
from encoder_peers import padded
from harness import kept, spread

CALIBRATION_SENTENCES = 100


@dataclass(frozen=True)
class Encoder:
    # Its folder in the cache.
    family: str
    published: str
    # What goes before each word but the first.
    space: str = ""
    # For one that is published without a classifier, and so gets a random one.
    tags: tuple[str, ...] = ()


BERT = Encoder("bert", "dslim/bert-base-NER")
# With no I tag, every sequence of tags is well formed, so each word's tag is compared.
MODERNBERT = Encoder("modernbert", "answerdotai/ModernBERT-base", " ", ("O", "B-a", "B-b", "B-c", "B-d"))


def dividing_attention(_: Any, query: Tensor, key: Tensor, value: Tensor, mask: Tensor, **settings: Any) -> Any:
    weights = (query @ key.transpose(2, 3) / (1 / settings["scaling"]) + mask).softmax(-1)
    return (weights @ value).transpose(1, 2), weights


class Logits(torch.nn.Module):
    """The model for export. ONNX Runtime's transformer optimiser knows only this mask, and attention that divides."""

    def __init__(self, source: Path, attention: str) -> None:
        from transformers import AttentionInterface, AutoModelForTokenClassification

        super().__init__()
        AttentionInterface.register("dividing", dividing_attention)
        # Left to itself, transformers looks for a GPU's kernels on the network.
        settings: Any = {"attn_implementation": attention, "use_kernels": False}
        self.model = AutoModelForTokenClassification.from_pretrained(source, **settings)
        self.eval()

    def forward(self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor) -> Any:
        mask = (1.0 - attention_mask[:, None, None].to(self.model.dtype)) * -10000.0
        if self.model.config.model_type == "modernbert":
            positions = torch.arange(input_ids.shape[1])
            is_far = (positions[:, None] - positions).abs() > self.model.config.sliding_window
            masks = {"full_attention": mask, "sliding_attention": mask + is_far.float() * -10000.0}
            return self.model(input_ids, attention_mask=masks).logits
        hidden = self.model.bert.embeddings(input_ids=input_ids, token_type_ids=token_type_ids)
        return self.model.classifier(self.model.bert.encoder(hidden, attention_mask=mask)[0])


def example() -> dict[str, Tensor]:
    return {name: torch.from_numpy(values) for name, values in padded([[1, 2, 3], [1, 2]]).items()}


def download(encoder: Encoder, folder: Path) -> None:
    from transformers import AutoModelForTokenClassification, AutoTokenizer

    torch.manual_seed(1)
    head: Any = {"id2label": dict(enumerate(encoder.tags))} if encoder.tags else {}
    model = AutoModelForTokenClassification.from_pretrained(encoder.published, dtype=torch.float32, **head)
    model.save_pretrained(folder)
    AutoTokenizer.from_pretrained(encoder.published).save_pretrained(folder)


def source(options: argparse.Namespace, encoder: Encoder) -> Path:
    return kept(options.cache / encoder.family / "pytorch", partial(download, encoder))


def encode(options: argparse.Namespace, encoder: Encoder, sentences: Sequence[Tagged]) -> list[tuple[Tagged, Any]]:
    """Each sentence with its pieces."""
    tokenizer = Tokenizer.from_file(str(source(options, encoder) / "tokenizer.json"))
    words = [[s.words[0], *(encoder.space + word for word in s.words[1:])] for s in sentences]
    return [*zip(sentences, tokenizer.encode_batch(words, is_pretokenized=True), strict=True)]


def export_to_onnx(network: torch.nn.Module, inputs: dict[str, Tensor], output: str, path: Path) -> None:
    axes = {name: {0: "batch", 1: "pieces"} for name in [*inputs, output]}
    names: Any = {"input_names": list(inputs), "output_names": [output], "dynamic_axes": axes}
    torch.onnx.export(network, tuple(inputs.values()), path, **names, opset_version=17, dynamo=False)


def fused_by_onnxruntime(plain: Path, sizes: Any, expected: str) -> Any:
    from onnxruntime.transformers.optimizer import optimize_model

    fused = optimize_model(str(plain), "bert", sizes.num_attention_heads, sizes.hidden_size)
    assert fused.get_fused_operator_statistics()[expected], f"the optimiser did not recognise {expected}"
    return fused


def to_onnx(options: argparse.Namespace, encoder: Encoder, folder: Path) -> None:
    network = Logits(source(options, encoder), "dividing")
    export_to_onnx(network, example(), "logits", folder / "plain.onnx")
    # The optimiser has no pattern for ModernBERT's attention.
    fused = fused_by_onnxruntime(
        folder / "plain.onnx", network.model.config, "Attention" if encoder == BERT else "Gelu"
    )
    # Weights in a file of their own are mapped, which makes for a quicker start.
    fused.save_model_to_file(str(folder / "fused.onnx"), use_external_data_format=True)


def to_onnx_int8(options: argparse.Namespace, encoder: Encoder, folder: Path) -> None:
    import onnx
    from onnxruntime.quantization import quantize_dynamic

    # Without VNNI, 8-bit weights can saturate the products, and 7-bit ones cannot.
    for graph in ("plain", "fused"):
        for scales, narrow in (("per-tensor", False), ("per-channel-7-bit", True)):
            quantize_dynamic(
                converted(options, encoder, "onnxruntime", "f32") / f"{graph}.onnx",
                folder / f"{graph}-{scales}.onnx",
                op_types_to_quantize=["MatMul", "Attention"],
                per_channel=narrow,
                reduce_range=narrow,
                extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
            )


def to_openvino(options: argparse.Namespace, encoder: Encoder, folder: Path) -> None:
    import openvino

    inputs, shape = example(), dict.fromkeys([0, 1], torch.export.Dim.DYNAMIC)
    program = torch.export.export(
        Logits(source(options, encoder), "sdpa"), (), inputs, dynamic_shapes=dict.fromkeys(inputs, shape)
    )
    exported = converted(options, encoder, "onnxruntime", "f32") / "plain.onnx"
    for name, model in (("sdpa", program), ("from-onnx", exported)):
        openvino.save_model(openvino.convert_model(model), folder / f"{name}.xml", compress_to_fp16=False)


def to_openvino_int8(options: argparse.Namespace, encoder: Encoder, folder: Path) -> None:
    import nncf
    import openvino

    read = partial(openvino.Core().read_model, converted(options, encoder, "openvino", "f32") / "sdpa.xml")
    sentences = spread(read_columns(options.data / "conll2003/eng.train.gz"), CALIBRATION_SENTENCES)
    calibration = nncf.Dataset([padded([pieces.ids]) for _, pieces in encode(options, encoder, sentences)])
    for name, fix in (("calibrated", nncf.OverflowFix.DISABLE), ("calibrated-7-bit", nncf.OverflowFix.ENABLE)):
        advanced, kind = nncf.AdvancedQuantizationParameters(overflow_fix=fix), nncf.ModelType.TRANSFORMER
        model = nncf.quantize(read(), calibration, model_type=kind, advanced_parameters=advanced)
        openvino.save_model(model, folder / f"{name}.xml", compress_to_fp16=False)
    openvino.save_model(nncf.compress_weights(read()), folder / "compressed-weights.xml", compress_to_fp16=False)


def to_ctranslate2(options: argparse.Namespace, encoder: Encoder, folder: Path) -> None:
    """CTranslate2 has BERT's encoder only, so NumPy applies the last layer."""
    from ctranslate2.converters import TransformersConverter
    from safetensors.numpy import load_file

    TransformersConverter(str(source(options, encoder))).convert(str(folder / "encoder"))
    tensors = load_file(source(options, encoder) / "model.safetensors")
    np.savez(folder / "classifier.npz", weight=tensors["classifier.weight"], bias=tensors["classifier.bias"])


def converted(options: argparse.Namespace, encoder: Encoder, peer: str, precision: str) -> Path:
    if peer == "torch":
        return source(options, encoder)
    # CTranslate2 quantises as it loads.
    name = f"{peer}-int8" if precision == "int8" and peer != "ctranslate2" else peer
    convert = {
        "onnxruntime": to_onnx,
        "onnxruntime-int8": to_onnx_int8,
        "openvino": to_openvino,
        "openvino-int8": to_openvino_int8,
        "ctranslate2": to_ctranslate2,
    }[name]
    return kept(options.cache / encoder.family / name, partial(convert, options, encoder))
