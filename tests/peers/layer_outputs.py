"""Write what PyTorch's LSTM and Conv1d make of a few sequences, for src/nn/parity_tests.rs.

    python tests/peers/layer_outputs.py

The weights are f32 values, and PyTorch computes with them in f64, one sequence at a time.
"""

from collections.abc import Callable
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional

LENGTHS = [9, 1, 4]

Tensors = dict[str, Tensor]


def drawn(**shapes: tuple[int, ...]) -> Tensors:
    return {
        name.replace("_", "."): (torch.empty(shape).uniform_(-2, 2) / shape[-1] ** 0.5).double().requires_grad_()
        for name, shape in shapes.items()
    }


def lstm(weights: Tensors, x: Tensor) -> Tensor:
    units, stated = weights["layer.forward.weight"].shape[1], {}
    for side, (name, suffix) in enumerate([("forward", "l0"), ("backward", "l0_reverse")]):
        stated[f"weight_ih_{suffix}"] = weights["layer.input.weight"].chunk(2)[side]
        stated[f"bias_ih_{suffix}"] = weights["layer.input.bias"].chunk(2)[side]
        stated[f"weight_hh_{suffix}"] = weights[f"layer.{name}.weight"]
        stated[f"bias_hh_{suffix}"] = x.new_zeros(4 * units)
    module = nn.LSTM(x.shape[1], units, bidirectional=True, dtype=x.dtype)
    states: Tensor = torch.func.functional_call(module, stated, x)[0]
    return states


def convolve(weights: Tensors, layer: int, x: Tensor) -> Tensor:
    kernel = weights[f"layer.{layer}.weight"].unflatten(1, (-1, x.shape[1])).transpose(1, 2)
    return functional.conv1d(x.T, kernel, weights[f"layer.{layer}.bias"], padding="same").T.relu()


def authors(weights: Tensors, x: Tensor) -> Tensor:
    first = convolve(weights, 0, x)
    second = convolve(weights, 1, first)
    return convolve(weights, 2, second + first) + second


def outputs(case: str, layer: Callable[[Tensors, Tensor], Tensor], weights: Tensors) -> Tensors:
    out = torch.cat([layer(weights, x) for x in weights["x"].split(LENGTHS)])
    slopes = torch.empty(out.shape).uniform_(-1, 1)
    gradients = torch.autograd.grad((out * slopes).sum(), list(weights.values()))
    tensors = weights | {"out": out, "slopes": slopes}
    tensors |= {f"gradient.{name}": gradient for name, gradient in zip(weights, gradients, strict=True)}
    return {f"{case}.{name}": tensor.detach().float().contiguous() for name, tensor in tensors.items()}


def main() -> None:
    torch.manual_seed(1)
    rows = sum(LENGTHS)
    recurrent = {f"layer_{side}_weight": (20, 5) for side in ("forward", "backward")}
    tensors = outputs("lstm", lstm, drawn(x=(rows, 3), layer_input_weight=(40, 3), layer_input_bias=(40,), **recurrent))
    wide = drawn(x=(rows, 32), layer_0_weight=(32, 7 * 32), layer_0_bias=(32,))
    tensors |= outputs("wide", lambda weights, x: convolve(weights, 0, x), wide)
    stack = drawn(x=(rows, 3), layer_0_weight=(4, 5 * 3), layer_1_weight=(4, 5 * 4), layer_2_weight=(4, 5 * 4))
    stack |= drawn(layer_0_bias=(4,), layer_1_bias=(4,), layer_2_bias=(4,))
    tensors |= outputs("authors", authors, stack)
    save_file(tensors, Path(__file__).parents[1] / "fixtures/layers-pytorch.safetensors")


if __name__ == "__main__":
    main()
