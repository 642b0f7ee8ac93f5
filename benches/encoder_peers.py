"""Each peer's runtime for an encoder. A peer is imported only when opened, so a process holds no other's threads.

As a script it is the least that a user of that peer would run to tag one sentence:

    encoder_peers.py PEER MODEL_FOLDER THREADS PRECISION WAY_AS_JSON TOKENIZER_FILE TEXT
"""

import json
import os
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

# From a padded batch to its pieces' scores. Each of a way's streams calls it from a thread of its own.
Scorer = Callable[[dict[str, Any]], Any]


def padded(sentences: Sequence[Sequence[int]]) -> dict[str, Any]:
    longest = max(map(len, sentences))
    ids = np.array([[*pieces, *[0] * (longest - len(pieces))] for pieces in sentences])
    mask = np.arange(longest) < np.array([[len(pieces)] for pieces in sentences])
    return {"input_ids": ids, "attention_mask": mask.astype(np.int64), "token_type_ids": np.zeros_like(ids)}


def onnx_session(folder: str, threads: int, way: Mapping[str, Any]) -> Any:
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = threads // way.get("streams", 1)
    settings.add_session_config_entry("session.set_denormal_as_zero", "1")
    if not way.get("prepare", True):
        settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        settings.add_session_config_entry("session.disable_prepacking", "1")
    return onnxruntime.InferenceSession(f"{folder}/{way['model']}.onnx", settings, ["CPUExecutionProvider"])


def open_onnxruntime(folder: str, threads: int, precision: str, way: Mapping[str, Any]) -> Scorer:
    session = onnx_session(folder, threads, way)
    types = {input.name: np.int32 if input.type == "tensor(int32)" else np.int64 for input in session.get_inputs()}
    return lambda batch: session.run(None, {name: np.asarray(batch[name], kind) for name, kind in types.items()})[0]


def open_openvino(folder: str, threads: int, precision: str, way: Mapping[str, Any]) -> Scorer:
    import openvino

    settings = {"INFERENCE_NUM_THREADS": threads, "NUM_STREAMS": str(way.get("streams", 1))}
    # In int8 it is left to choose the precision of what is not quantised.
    if precision != "int8":
        settings["INFERENCE_PRECISION_HINT"] = precision
    if way.get("compiled_cache"):
        settings["CACHE_DIR"] = f"{folder}/compiled"
    model, own = openvino.Core().compile_model(f"{folder}/{way['model']}.xml", "CPU", settings), threading.local()
    known = {name for input in model.inputs for name in input.names}

    def scores(batch: dict[str, Any]) -> Any:
        if not hasattr(own, "request"):
            own.request = model.create_infer_request()
        inputs = {name: values for name, values in batch.items() if name in known}
        return own.request.infer(inputs, share_inputs=True, share_outputs=True)[0]

    return scores


def open_ctranslate2(folder: str, threads: int, precision: str, way: Mapping[str, Any]) -> Scorer:
    os.environ["CT2_USE_MKL"] = str(int("MKL" in way["products"]))
    os.environ["CT2_PACKED_GEMM"] = str(int("packed" in way["products"]))
    import ctranslate2

    streams, kind = way.get("streams", 1), {"f32": "float32", "int8": "int8_float32"}[precision]
    encoder = ctranslate2.Encoder(
        f"{folder}/encoder", compute_type=kind, inter_threads=streams, intra_threads=threads // streams
    )
    weight, bias = np.load(f"{folder}/classifier.npz").values()

    def scores(batch: dict[str, Any]) -> Any:
        ids = [row[mask > 0].tolist() for row, mask in zip(batch["input_ids"], batch["attention_mask"], strict=True)]
        return np.asarray(encoder.forward_batch(ids).last_hidden_state) @ weight.T + bias

    return scores


def open_torch(folder: str, threads: int, precision: str, way: Mapping[str, Any]) -> Scorer:
    import torch
    from transformers import AutoModelForTokenClassification

    torch.set_num_threads(threads // way.get("streams", 1))
    dtype = {"f32": torch.float32, "bf16": torch.bfloat16}[precision]
    model = AutoModelForTokenClassification.from_pretrained(folder, attn_implementation="sdpa", dtype=dtype)

    def scores(batch: dict[str, Any]) -> Any:
        mask = None if batch["attention_mask"].all() else torch.from_numpy(batch["attention_mask"])
        with torch.inference_mode():
            return model(torch.from_numpy(batch["input_ids"]), attention_mask=mask).logits.float().numpy()

    return scores


OPEN = {
    "onnxruntime": open_onnxruntime,
    "openvino": open_openvino,
    "ctranslate2": open_ctranslate2,
    "torch": open_torch,
}


def default_precision(peer: str) -> str:
    """OpenVINO's depends on the processor. The others compute in the weights' own f32."""
    if peer != "openvino":
        return "f32"
    import openvino

    return str(openvino.Core().get_property("CPU", "INFERENCE_PRECISION_HINT").get_type_name())


def steps(
    peer: str, folder: str, threads: int, precision: str, sentences: list[list[int]], way: Mapping[str, Any]
) -> list[Callable[[], Any]]:
    """For each batch, a call that returns its pieces' labels."""
    scores, size = OPEN[peer](folder, threads, precision, way), way.get("batch", 1)

    def step(batch: dict[str, Any]) -> Callable[[], Any]:
        return lambda: scores(batch).argmax(2).tolist()

    return [step(padded(sentences[start : start + size])) for start in range(0, len(sentences), size)]


if __name__ == "__main__":
    from tokenizers import Tokenizer

    peer, folder, threads, precision, way, tokenizer, text = sys.argv[1:]
    ids = Tokenizer.from_file(tokenizer).encode(text).ids
    [tag] = steps(peer, folder, int(threads), precision, [ids], json.loads(way))
    print(json.dumps(tag()[0]), flush=True)
