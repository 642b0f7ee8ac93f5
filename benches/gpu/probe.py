"""Prints what Python has on this machine. It is a program of its own, so that the script never opens the card."""

import json
import sys
from importlib.util import find_spec

NEEDED = ["torch", "transformers", "tokenizers", "safetensors"]
OLDEST_PYTORCH = (2, 11)


def runtimes(device: str) -> list[str]:
    """The other peers that can run there. Both read BERT from ONNX."""
    found = []
    if find_spec("onnx") and find_spec("onnxruntime"):
        import onnxruntime

        if device == "cpu" or "CUDAExecutionProvider" in onnxruntime.get_available_providers():
            found.append("onnxruntime")
    if find_spec("onnx") and find_spec("tensorrt") and device != "cpu":
        found.append("tensorrt")
    return found


def main(device: str) -> None:
    if missing := [name for name in NEEDED if not find_spec(name)]:
        sys.exit(f"error: {sys.executable} lacks {', '.join(missing)}; $PYTHON may name another interpreter")
    import torch

    if tuple(map(int, torch.__version__.split(".")[:2])) < OLDEST_PYTORCH:
        sys.exit(f"error: PyTorch {torch.__version__} is older than {'.'.join(map(str, OLDEST_PYTORCH))}")
    card = None if device == "cpu" else torch.cuda.get_device_properties(device)
    title = f"PyTorch {torch.__version__} on {card.name if card else 'the CPU'}"
    print(json.dumps({"title": title, "capability": card and card.major, "runtimes": runtimes(device)}))


if __name__ == "__main__":
    main(sys.argv[1])
