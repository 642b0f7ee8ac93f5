"""Prints, as JSON, the entities that eager PyTorch finds for one row in each of the precisions named."""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import torch

from gpu.peer_work import work_of
from gpu.rows import ROWS
from gpu.scales import SCALES
from static_models import DTYPES, Target


def main(name: str, inputs: str, size: str, device: str, *precisions: str) -> None:
    # cuDNN would otherwise compute its recurrent layers in TF32.
    torch.backends.cudnn.allow_tf32 = False

    def answers(precision: str) -> Any:
        work = work_of(ROWS[name], Path(inputs), SCALES[size], Target(device, DTYPES[precision], False))
        assert work.read, "the row does not tag"
        return work.read([call().cpu() for call in work.calls])

    with redirect_stdout(sys.stderr):
        found = {precision: answers(precision) for precision in precisions}
    print(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
