"""BERT-base in each peer's format, made by that peer's own converter, optimiser and quantiser, and kept on disk."""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor

from bert_peers import padded
from columns import read_columns
from harness import kept, spread

BERT = "dslim/bert-base-NER"
CALIBRATION_SENTENCES = 100


def dividing_attention(_: Any, query: Tensor, key: Tensor, value: Tensor, mask: Tensor, **settings: Any) -> Any:
    weights = (query @ key.transpose(2, 3) / (1 / settings["scaling"]) + mask).softmax(-1)
    return (weights @ value).transpose(1, 2), weights


class Logits(torch.nn.Module):
    """The model for export. ONNX Runtime's transformer optimiser knows only this mask, and attention that divides."""

    def __init__(self, source: Path, attention: str) -> None:
        from transformers import AttentionInterface, AutoModelForTokenClassification

        super().__init__()
        AttentionInterface.register("dividing", dividing_attention)
        self.model = AutoModelForTokenClassification.from_pretrained(source, attn_implementation=attention)
        self.eval()

    def forward(self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor) -> Any:
        mask = (1.0 - attention_mask[:, None, None].float()) * -10000.0
        hidden = self.model.bert.embeddings(input_ids=input_ids, token_type_ids=token_type_ids)
        return self.model.classifier(self.model.bert.encoder(hidden, attention_mask=mask)[0])


def example() -> dict[str, Tensor]:
    return {name: torch.from_numpy(values) for name, values in padded([[1, 2, 3], [1, 2]]).items()}


def download(folder: Path) -> None:
    from transformers import AutoModelForTokenClassification, AutoTokenizer

    AutoModelForTokenClassification.from_pretrained(BERT, dtype=torch.float32).save_pretrained(folder)
    AutoTokenizer.from_pretrained(BERT).save_pretrained(folder)


def source(options: argparse.Namespace) -> Path:
    return kept(options.cache / "bert/pytorch", download)


def tokenizer(options: argparse.Namespace) -> Any:
    return Tokenizer.from_file(str(source(options) / "tokenizer.json"))


def to_onnx(options: argparse.Namespace, folder: Path) -> None:
    from onnxruntime.transformers.optimizer import optimize_model

    inputs, plain = example(), folder / "plain.onnx"
    axes = {name: {0: "batch", 1: "pieces"} for name in [*inputs, "logits"]}
    network = Logits(source(options), "dividing")
    torch.onnx.export(
        network,
        tuple(inputs.values()),
        plain,
        input_names=list(inputs),
        output_names=["logits"],
        dynamic_axes=axes,
        opset_version=17,
        dynamo=False,
    )
    sizes = network.model.config
    fused = optimize_model(str(plain), "bert", sizes.num_attention_heads, sizes.hidden_size)
    assert fused.get_fused_operator_statistics()["Attention"], "the optimiser did not recognise the attention"
    # Weights in a file of their own are mapped, which makes for a quicker start.
    fused.save_model_to_file(str(folder / "fused.onnx"), use_external_data_format=True)


def to_onnx_int8(options: argparse.Namespace, folder: Path) -> None:
    import onnx
    from onnxruntime.quantization import quantize_dynamic

    # Without VNNI, 8-bit weights can saturate the products, and 7-bit ones cannot.
    for graph in ("plain", "fused"):
        for scales, narrow in (("per-tensor", False), ("per-channel-7-bit", True)):
            quantize_dynamic(
                converted(options, "onnxruntime", "f32") / f"{graph}.onnx",
                folder / f"{graph}-{scales}.onnx",
                op_types_to_quantize=["MatMul", "Attention"],
                per_channel=narrow,
                reduce_range=narrow,
                extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
            )


def to_openvino(options: argparse.Namespace, folder: Path) -> None:
    import openvino

    inputs, shape = example(), dict.fromkeys([0, 1], torch.export.Dim.DYNAMIC)
    program = torch.export.export(
        Logits(source(options), "sdpa"), (), inputs, dynamic_shapes=dict.fromkeys(inputs, shape)
    )
    for name, model in (("sdpa", program), ("from-onnx", converted(options, "onnxruntime", "f32") / "plain.onnx")):
        openvino.save_model(openvino.convert_model(model), folder / f"{name}.xml", compress_to_fp16=False)


def to_openvino_int8(options: argparse.Namespace, folder: Path) -> None:
    import nncf
    import openvino

    read = partial(openvino.Core().read_model, converted(options, "openvino", "f32") / "sdpa.xml")
    sentences = spread(read_columns(options.data / "conll2003/eng.train.gz"), CALIBRATION_SENTENCES)
    pieces = tokenizer(options).encode_batch([sentence.words for sentence in sentences], is_pretokenized=True)
    calibration = nncf.Dataset([padded([sentence.ids]) for sentence in pieces])
    for name, fix in (("calibrated", nncf.OverflowFix.DISABLE), ("calibrated-7-bit", nncf.OverflowFix.ENABLE)):
        advanced, kind = nncf.AdvancedQuantizationParameters(overflow_fix=fix), nncf.ModelType.TRANSFORMER
        model = nncf.quantize(read(), calibration, model_type=kind, advanced_parameters=advanced)
        openvino.save_model(model, folder / f"{name}.xml", compress_to_fp16=False)
    openvino.save_model(nncf.compress_weights(read()), folder / "compressed-weights.xml", compress_to_fp16=False)


def to_ctranslate2(options: argparse.Namespace, folder: Path) -> None:
    """CTranslate2 has BERT's encoder only, so NumPy applies the last layer."""
    from ctranslate2.converters import TransformersConverter
    from safetensors.numpy import load_file

    TransformersConverter(str(source(options))).convert(str(folder / "encoder"))
    tensors = load_file(source(options) / "model.safetensors")
    np.savez(folder / "classifier.npz", weight=tensors["classifier.weight"], bias=tensors["classifier.bias"])


def converted(options: argparse.Namespace, peer: str, precision: str) -> Path:
    if peer == "torch":
        return source(options)
    # CTranslate2 quantises as it loads.
    name = peer if precision == "f32" or peer == "ctranslate2" else f"{peer}-{precision}"
    convert = {
        "onnxruntime": to_onnx,
        "onnxruntime-int8": to_onnx_int8,
        "openvino": to_openvino,
        "openvino-int8": to_openvino_int8,
        "ctranslate2": to_ctranslate2,
    }[name]
    return kept(options.cache / "bert" / name, partial(convert, options))
