"""The PyTorch models of benches/, in a form that `torch.compile` and a CUDA graph can hold.

No step waits for the card or copies to it.
"""

import copy
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from attn_seq2biseq import AttnSeq2Biseq, Batch, Constraints, Decoder, GreedyTagger, Sweep, padded
from byte_ner import ByteNer

# What cross_entropy leaves out.
IGNORED = -100
DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16, "f16": torch.float16}


class Target:
    """Where and how a peer runs."""

    def __init__(self, device: str, dtype: torch.dtype, compiled: bool) -> None:
        self.device, self.dtype, self.compiled = torch.device(device), dtype, compiled
        if compiled:
            # Past its limit of shapes, PyTorch would fall back to running eagerly.
            torch._dynamo.config.cache_size_limit = 64

    def autocast(self, enabled: bool = True) -> Any:
        return torch.autocast(self.device.type, self.dtype, enabled and self.dtype != torch.float32)

    def compile(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Layers and steps are compiled, not whole models: it gives the same fusions in a fraction of the time."""
        return torch.compile(function) if self.compiled else function


class Pieces:
    """A batch's word pieces, padded to the longest."""

    def __init__(self, encodings: Sequence[Any], target: Target) -> None:
        ids = padded([encoding.ids for encoding in encodings])
        self.ids = ids.to(target.device)
        self.mask = None if ids.all() else (ids > 0)[:, None, None].to(target.device)
        firsts = [[e.word_ids.index(word) for word in range(e.word_ids[-2] + 1)] for e in encodings]
        self.firsts = padded(firsts).to(target.device)

    def of_words(self, x: Tensor) -> Tensor:
        return x.gather(1, self.firsts[..., None].expand(-1, -1, x.shape[2]))


class Bert(nn.Module):
    def __init__(self, folder: Path, target: Target) -> None:
        from transformers import BertForTokenClassification

        super().__init__()
        # Left to itself, transformers looks for a GPU's kernels on the network.
        settings: Any = {"attn_implementation": "sdpa", "use_kernels": False}
        self.model: Any = BertForTokenClassification.from_pretrained(folder, **settings)
        self.layers = [target.compile(layer) for layer in self.model.bert.encoder.layer]

    def forward(self, pieces: Pieces, last: int) -> Tensor:
        """The mean of the `last` layers, at each word's first piece."""
        states = [self.model.bert.embeddings(input_ids=pieces.ids)]
        for layer in self.layers:
            output = layer(states[-1], pieces.mask)
            states.append(output[0] if isinstance(output, tuple) else output)
        return pieces.of_words(states[-1] if last == 1 else torch.stack(states[-last:]).mean(0))

    def logits(self, pieces: Pieces) -> Tensor:
        logits: Tensor = self.model.classifier(self.model.dropout(self(pieces, 1)))
        return logits


class DeviceBatch(Batch):
    """Its sentences come longest first. Their lengths, and `is_word`, stay on the host."""

    def __init__(self, batch: Batch, pieces: Pieces | None, target: Target) -> None:
        stay = ("lengths", "spelling_lengths", "is_word")
        vars(self).update({name: x if name in stay else x.to(target.device) for name, x in vars(batch).items()})
        self.attention_mask, self.pieces = self.attention_mask.to(target.dtype), pieces
        if batch.labels.numel():
            self.gold = batch.labels.masked_fill(~batch.is_word, IGNORED).flatten().to(target.device)

    def mirrored(self, x: Tensor) -> Tensor:
        return x.gather(1, self._mirror if x.dim() == 2 else self._mirror[..., None].expand_as(x))


def choose(sweep: Sweep, gates: Tensor, logits: Tensor, label: Tensor, scorer: Tensor, tables: Any) -> Any:
    context = sweep.step(gates + tables.label_gates[label])
    known = torch.cat([sweep.state, context], 1)
    return torch.addmm(logits + tables.transitions[label], known, scorer).argmax(1), known


class Nested(nn.Module):
    """AttnSeq2Biseq. Given a transformer, that takes the place of its table of words."""

    def __init__(self, model: AttnSeq2Biseq, bert: Bert | None, layers: int, target: Target) -> None:
        super().__init__()
        self.model, self.bert, self.layers, self.target = model, bert, layers, target
        self.step, self.choose = target.compile(Sweep.step), target.compile(choose)

    def encode(self, batch: DeviceBatch) -> Tensor:
        model = self.model
        words = self.bert(batch.pieces, self.layers) if self.bert else model.words(batch.words)
        with self.target.autocast():
            x = model.dropout(torch.cat([words.float(), model.characters(batch).float()], 2), model.dropouts.features)
            if batch.is_word.all():
                h = model.encoder(x)[0]
            else:
                h = pad_packed_sequence(model.encoder(pack_padded_sequence(x, batch.lengths, True))[0], True)[0]
        return model.dropout(h.to(self.target.dtype), model.dropouts.encoded)

    def sweep(self, decoder: Decoder, h: Tensor, batch: DeviceBatch) -> Sweep:
        """Its weights are cast once, rather than at every step."""
        sweep = Sweep(decoder, h, batch)
        vars(sweep).update({name: x.to(h.dtype) for name, x in vars(sweep).items() if isinstance(x, Tensor)})
        return sweep

    def forced(self, decoder: Decoder, h: Tensor, labels: Tensor, batch: DeviceBatch) -> Tensor:
        sweep = self.sweep(decoder, h, batch)
        previous = functional.pad(labels[:, :-1], (1, 0), value=sweep.boundary)
        inputs = sweep.word_gates + functional.embedding(previous, decoder.label_gates())
        with self.target.autocast(False):
            steps = [(self.step(sweep, gates), sweep.state) for gates in inputs.transpose(0, 1).contiguous().unbind()]
        contexts, states = (torch.stack(parts, 1) for parts in zip(*steps, strict=True))
        return torch.cat([self.model.dropout(states, self.model.dropouts.states), contexts], 2)

    def loss(self, batch: DeviceBatch) -> Tensor:
        model, h = self.model, self.encode(batch)
        behind = self.forced(model.backward_decoder, batch.mirrored(h), batch.mirrored(batch.labels), batch)
        ahead = self.forced(model.forward_decoder, h, batch.labels, batch)
        features = torch.cat([h, batch.mirrored(behind), ahead], 2).flatten(0, 1)
        logits = model.backward_output(features[:, : model.backward_output.in_features]), model.forward_output(features)
        return (functional.cross_entropy(logits[0], batch.gold) + functional.cross_entropy(logits[1], batch.gold)) / 2

    def ready_to_tag(self, constraints: Constraints) -> None:
        """Casts the weights for good, but for those of the encoder, which cuDNN keeps in its own form."""
        device, dtype, model = self.target.device, self.target.dtype, self.model
        self.to(device).eval().requires_grad_(False)
        parts = [self.bert, model.backward_decoder, model.forward_decoder, model.backward_output, model.forward_output]
        nn.ModuleList(filter(None, parts)).to(dtype)
        self.tagger = GreedyTagger(model, Constraints(*(x.to(device, dtype) for x in vars(constraints).values())))

    def greedy(self, decoder: Decoder, output: nn.Linear, tables: Any, parts: list[Tensor], batch: DeviceBatch) -> Any:
        """The labels, and the states beside the contexts. `parts` is `h`, then all else that is known."""
        sweep = self.sweep(decoder, parts[0], batch)
        base, scorer = self.tagger._split(output, torch.cat(parts, 2))
        steps = [(batch.words.new_full([len(base)], sweep.boundary), base)]
        for gates, logits in zip(*(x.transpose(0, 1).contiguous() for x in (sweep.word_gates, base)), strict=True):
            steps.append(self.choose(sweep, gates, logits, steps[-1][0], scorer, tables))
        return [torch.stack(parts, 1) for parts in zip(*steps[1:], strict=True)]

    def tag(self, batch: DeviceBatch) -> Any:
        model, tagger, h = self.model, self.tagger, self.encode(batch)
        _, behind = self.greedy(
            model.backward_decoder, model.backward_output, tagger.backward, [batch.mirrored(h)], batch
        )
        return self.greedy(
            model.forward_decoder, model.forward_output, tagger.forward, [h, batch.mirrored(behind)], batch
        )[0]


def advance(alpha: Tensor, transitions: Tensor, emissions: Tensor) -> Tensor:
    return (alpha[:, :, None] + transitions).logsumexp(1) + emissions


class Bytes(nn.Module):
    """byteNER over whole windows."""

    def __init__(self, model: ByteNer, target: Target) -> None:
        super().__init__()
        self.model = copy.deepcopy(model).to(target.device)
        self.model.channels_last = True
        self.model.crf.barred = [barred.to(target.device) for barred in model.crf.barred]
        self.block, self.advance = target.compile(Bytes._block), target.compile(advance)

    def _block(self, layer: nn.Module, x: Tensor, residual: bool) -> Tensor:
        model = self.model
        y = model.dropout(model.convolve(layer, x).relu(), model.dropouts.convolutions)
        return torch.add(x, y, alpha=len(model.convolutions) ** -0.5) if residual else y

    def loss(self, symbols: Tensor, labels: Tensor) -> Tensor:
        model, (own, units) = self.model, symbols.unbind(2)
        if model.training:
            own = own * (torch.rand(own.shape, device=own.device) >= model.dropouts.bytes)
        x = torch.cat([model.tables["bytes"](own), model.tables["bpe"](units)], 2)
        x = model.dropout(x, model.dropouts.features).transpose(1, 2)
        for index, layer in enumerate(model.convolutions):
            x = self.block(self, layer, x, index > 0)
        emissions = model.classifier(model.encoder(model.dense(x.transpose(1, 2)).relu())[0]).float()

        transitions, start, end = model.crf.scores()
        pairs = (labels[:, :-1] * len(start) + labels[:, 1:]).flatten()
        gold = emissions.gather(2, labels[..., None]).sum() + transitions.flatten().gather(0, pairs).sum()
        gold = gold + start.gather(0, labels[:, 0]).sum() + end.gather(0, labels[:, -1]).sum()
        first, *rest = emissions.transpose(0, 1).contiguous().unbind()
        alpha = start + first
        for scores in rest:
            alpha = self.advance(alpha, transitions, scores)
        loss: Tensor = (alpha + end).logsumexp(1).sum() - gold
        return loss
