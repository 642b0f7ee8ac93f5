"""byteNER (Sheng and Natarajan 2018) in PyTorch: the peer for correctness and for speed.

It shares no code with the engine. Its convolutions are PyTorch's own, and its CRF works on log-probabilities.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence

# The score of what the labels' scheme forbids. Minus infinity would make gradients NaN.
FORBIDDEN = -1e4


@dataclass(frozen=True)
class Sizes:
    # Each table's rows and columns, in the order of the features.
    tables: Mapping[str, tuple[int, int]]
    layers: int
    filters: int
    width: int
    dense: int
    units: int


@dataclass(frozen=True)
class Dropouts:
    bytes: float
    features: float
    convolutions: float


class Windows:
    """Windows padded to the longest, from each one's `[bytes, tables]` row numbers."""

    def __init__(self, symbols: Sequence[Tensor], labels: Sequence[Sequence[int]] = ((),)) -> None:
        self.symbols = pad_sequence(list(symbols), batch_first=True)
        self.labels = pad_sequence([torch.tensor(row, dtype=torch.long) for row in labels], batch_first=True)
        self.lengths = torch.tensor([len(window) for window in symbols])
        self.is_byte = torch.arange(self.symbols.shape[1]) < self.lengths[:, None]
        # Windows of one length need neither masks nor packing, which is much faster.
        self.ragged = not self.is_byte.all()


class Crf(nn.Module):
    """Over IOBES tags such as `B-protein`."""

    def __init__(self, tags: Sequence[str]) -> None:
        super().__init__()
        self.transitions = nn.Parameter(torch.zeros(len(tags), len(tags)))
        self.start, self.end = nn.Parameter(torch.zeros(len(tags))), nn.Parameter(torch.zeros(len(tags)))
        opens, continues = (torch.tensor([tag[0] in kinds for tag in tags]) for kinds in ("BI", "IE"))
        same_type = torch.tensor([[before[2:] == tag[2:] for tag in tags] for before in tags])
        self.barred = [torch.where(opens[:, None], ~(continues & same_type), continues), continues, opens]

    def scores(self) -> list[Tensor]:
        parts = zip([self.transitions, self.start, self.end], self.barred, strict=True)
        return [scores.masked_fill(barred, FORBIDDEN) for scores, barred in parts]

    def loss(self, emissions: Tensor, windows: Windows) -> Tensor:
        """The negative log-likelihood, summed over the windows."""
        (transitions, start, end), labels, is_byte = self.scores(), windows.labels, windows.is_byte
        gold = emissions.gather(2, labels[..., None])[..., 0][is_byte].sum()
        gold = gold + transitions[labels[:, :-1], labels[:, 1:]][is_byte[:, 1:]].sum()
        gold = gold + start[labels[:, 0]].sum() + end[labels.gather(1, windows.lengths[:, None] - 1)].sum()
        first, *rest = emissions.unbind(1)
        alpha = start + first
        for step, scores in enumerate(rest, 1):
            advanced = (alpha[:, :, None] + transitions).logsumexp(1) + scores
            alpha = torch.where(is_byte[:, step, None], advanced, alpha) if windows.ragged else advanced
        return (alpha + end).logsumexp(1).sum() - gold

    def viterbi(self, texts: Sequence[Tensor]) -> list[list[int]]:
        """Each text's best path, from its `[bytes, labels]` emissions. All texts advance together."""
        transitions, start, end = self.scores()
        first, *rest = pad_sequence(list(texts))
        best, sources = [start + first], [torch.zeros(first.shape, dtype=torch.long)]
        for scores in rest:
            reached, source = (best[-1][:, :, None] + transitions).max(1)
            # Kept near zero, long paths' scores do not round away their differences.
            best.append(reached - reached.amax(1, keepdim=True) + scores)
            sources.append(source)
        paths = []
        for index, (text, steps) in enumerate(zip(texts, torch.stack(sources, 1).numpy(), strict=True)):
            path = [int((best[len(text) - 1][index] + end).argmax())]
            for step in range(len(text) - 1, 0, -1):
                path.append(steps.item(step, path[-1]))
            paths.append(path[::-1])
        return paths


class ByteNer(nn.Module):
    def __init__(self, sizes: Sizes, dropouts: Dropouts, tags: Sequence[str]) -> None:
        super().__init__()
        self.dropouts = dropouts
        # Whether activations keep each byte's channels side by side, which some of PyTorch's kernels prefer.
        self.channels_last = False
        self.tables = nn.ModuleDict({name: nn.Embedding(*shape) for name, shape in sizes.tables.items()})
        channels = [sum(columns for _, columns in sizes.tables.values()), *[sizes.filters] * sizes.layers]
        self.convolutions = nn.ModuleList(
            nn.Conv1d(inputs, outputs, sizes.width, padding=sizes.width // 2) for inputs, outputs in pairwise(channels)
        )
        self.dense = nn.Linear(sizes.filters, sizes.dense)
        self.encoder = nn.LSTM(sizes.dense, sizes.units, batch_first=True, bidirectional=True)
        # As in Keras, where the paper's model was built, a gate has one bias.
        for name, parameter in self.encoder.named_parameters():
            if name.startswith("bias_hh"):
                parameter.requires_grad_(False).zero_()
        self.classifier = nn.Linear(2 * sizes.units, len(tags))
        self.crf = Crf(tags)

    def dropout(self, x: Tensor, rate: float) -> Tensor:
        return functional.dropout(x, rate) if self.training else x

    def convolve(self, layer: nn.Module, x: Tensor) -> Tensor:
        assert isinstance(layer, nn.Conv1d)
        if self.channels_last:
            # Conv1d would copy its input back into the usual order.
            padding = (0, layer.kernel_size[0] // 2)
            return functional.conv2d(x[:, :, None], layer.weight[:, :, None], layer.bias, padding=padding).squeeze(2)
        product: Tensor = layer(x)
        return product

    def embed(self, windows: Windows) -> Tensor:
        features = []
        for (name, table), symbols in zip(self.tables.items(), windows.symbols.unbind(2), strict=True):
            if name == "bytes" and self.training:
                symbols = symbols * (torch.rand(symbols.shape) >= self.dropouts.bytes)
            features.append(table(symbols))
        return self.dropout(torch.cat(features, 2), self.dropouts.features)

    def forward(self, windows: Windows) -> Tensor:
        """Each byte's label scores."""
        x = self.embed(windows).transpose(1, 2)
        for index, layer in enumerate(self.convolutions):
            if windows.ragged:
                x = x * windows.is_byte[:, None]
            y = self.dropout(self.convolve(layer, x).relu(), self.dropouts.convolutions)
            x = torch.add(x, y, alpha=len(self.convolutions) ** -0.5) if index else y
        x = self.dense(x.transpose(1, 2)).relu()
        if windows.ragged:
            packed = pack_padded_sequence(x, windows.lengths, batch_first=True, enforce_sorted=False)
            h = pad_packed_sequence(self.encoder(packed)[0], batch_first=True)[0]
        else:
            h = self.encoder(x)[0]
        scores: Tensor = self.classifier(h)
        return scores

    def loss(self, windows: Windows) -> Tensor:
        """The negative log-likelihood, summed over the windows."""
        return self.crf.loss(self(windows), windows)


class Texts:
    """Whole texts, cut into evenly spaced windows that overlap by at least half, in batches of `batch`."""

    def __init__(self, symbols: Sequence[Tensor], size: int, batch: int) -> None:
        windows: list[Tensor] = []
        # For each text, the window in which each byte is most central, and its place there.
        self.owners: list[tuple[Tensor, Tensor]] = []
        for text in symbols:
            spare = max(0, len(text) - size)
            gaps = -(-spare // (size // 2))
            starts = torch.arange(gaps + 1) * spare // max(1, gaps)
            positions = torch.arange(len(text))
            owner = torch.bucketize(positions, (starts[:-1] + starts[1:] + size) // 2, right=True)
            self.owners.append((len(windows) + owner, positions - starts[owner]))
            windows += [text[start : start + size] for start in starts.tolist()]
        self.batches = [Windows(windows[start : start + batch]) for start in range(0, len(windows), batch)]


@torch.inference_mode()
def tag(model: ByteNer, texts: Texts, network: Callable[[Windows], Tensor] | None = None) -> list[list[int]]:
    """One Viterbi pass over each text's stitched scores. The texts are ASCII, so any boundary is allowed.

    Another runtime's `network` may stand in for all of the model but its CRF.
    """
    network = network or model.eval()
    scores = pad_sequence([window for batch in texts.batches for window in network(batch)], batch_first=True)
    return model.crf.viterbi([scores[window, place] for window, place in texts.owners])
