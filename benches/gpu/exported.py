"""BERT's tagging in ONNX Runtime and TensorRT. Both read it from ONNX, and work on tensors that PyTorch holds."""

import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from columns import read_columns
from encoder_models import Logits, export_to_onnx, fused_by_onnxruntime
from gpu.peer_work import Calls, Work, as_graphs, bert_batches, bert_reader
from gpu.rows import Row
from gpu.scales import Scale
from static_models import Pieces, Target

OUTPUT = "labels"
# A batch's inputs and its output, by name.
Tensors = dict[str, Tensor]


class Labels(torch.nn.Module):
    def __init__(self, logits: Logits) -> None:
        super().__init__()
        self.logits = logits

    def forward(self, *inputs: Tensor) -> Any:
        return self.logits(*inputs).argmax(2).int()


def tensors_of(batch: Pieces) -> Tensors:
    ids = batch.ids.int()
    inputs = {"input_ids": ids, "attention_mask": (ids > 0).int(), "token_type_ids": torch.zeros_like(ids)}
    return inputs | {OUTPUT: torch.zeros_like(ids)}


def export(network: Logits, batch: Tensors, path: Path) -> None:
    device = next(network.parameters()).device
    inputs = {name: tensor[:2].to(device) for name, tensor in batch.items() if name != OUTPUT}
    export_to_onnx(Labels(network).eval(), inputs, OUTPUT, path)


def onnxruntime_calls(network: Logits, batches: Sequence[Tensors], target: Target, folder: Path) -> Any:
    """Its calls, and what makes those that replay its own CUDA graphs."""
    import onnxruntime

    export(network, batches[0], folder / "plain.onnx")
    fused = fused_by_onnxruntime(folder / "plain.onnx", network.model.config, "Attention")
    if target.device.type == "cuda" and target.dtype != torch.float32:
        fused.convert_float_to_float16(keep_io_types=True)
    model, kind, index = fused.model.SerializeToString(), target.device.type, target.device.index or 0

    def calls(in_graphs: bool) -> Calls:
        card = ("CUDAExecutionProvider", {"device_id": index, "enable_cuda_graph": int(in_graphs)})
        runtime = onnxruntime.InferenceSession(model, providers=[card if kind == "cuda" else "CPUExecutionProvider"])

        def call(number: int, batch: Tensors) -> Callable[[], Tensor]:
            binding, settings = runtime.io_binding(), onnxruntime.RunOptions()
            settings.add_run_config_entry("gpu_graph_id", str(number))
            for name, tensor in batch.items():
                bind = binding.bind_output if name == OUTPUT else binding.bind_input
                bind(name, kind, index, np.int32, tuple(tensor.shape), tensor.data_ptr())
            return lambda: runtime.run_with_iobinding(binding, settings) or batch[OUTPUT]

        return [call(number, batch) for number, batch in enumerate(batches, 1)]

    return calls(False), partial(calls, True)


def tensorrt_calls(network: Logits, batches: Sequence[Tensors], target: Target, folder: Path) -> Any:
    import tensorrt

    # A strongly typed network computes in the types of its file.
    dtype = torch.float32 if target.dtype == torch.float32 else torch.float16
    export(network.to(target.device, dtype), batches[0], folder / "plain.onnx")
    logger = tensorrt.Logger(tensorrt.Logger.WARNING)
    builder = tensorrt.Builder(logger)
    graph = builder.create_network(1 << int(tensorrt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = tensorrt.OnnxParser(graph, logger)
    assert parser.parse_from_file(str(folder / "plain.onnx")), parser.get_error(0)

    names = [name for name in batches[0] if name != OUTPUT]
    rows, lengths = map(sorted, zip(*(batch[OUTPUT].shape for batch in batches), strict=True))
    profile, config = builder.create_optimization_profile(), builder.create_builder_config()
    for name in names:
        profile.set_shape(name, *((rows[at], lengths[at]) for at in (0, len(batches) // 2, -1)))
    config.add_optimization_profile(profile)
    engine = tensorrt.Runtime(logger).deserialize_cuda_engine(builder.build_serialized_network(graph, config))

    def call(context: Any, batch: Tensors) -> Tensor:
        assert context.execute_async_v3(torch.cuda.current_stream().cuda_stream), "TensorRT did not run"
        return batch[OUTPUT]

    # A context for each batch keeps its shape, which a CUDA graph needs.
    calls = []
    for batch in batches:
        context = engine.create_execution_context()
        for name in names:
            context.set_input_shape(name, tuple(batch[name].shape))
        for name, tensor in batch.items():
            context.set_tensor_address(name, tensor.data_ptr())
        calls.append(partial(call, context, batch))
    return calls, partial(as_graphs, calls)


def exported_work(runtime: str, row: Row, inputs: Path, scale: Scale, target: Target) -> Work:
    sentences = read_columns(row.text_path(inputs))
    pieces = bert_batches(row, inputs, scale, target)
    batches, network = [*map(tensors_of, pieces)], Logits(inputs / "bert", "dividing")
    if target.device.type == "cuda":
        # ONNX Runtime works on a stream of its own.
        torch.cuda.synchronize()
    with tempfile.TemporaryDirectory() as folder:
        make = {"onnxruntime": onnxruntime_calls, "tensorrt": tensorrt_calls}[runtime]
        calls, in_graphs = make(network, batches, target, Path(folder))

    def read(results: list[Tensor]) -> list[Any]:
        of_words = [labels.gather(1, batch.firsts.cpu()) for labels, batch in zip(results, pieces, strict=True)]
        return bert_reader(inputs, sentences)(of_words)

    return Work(calls, read, in_graphs)
