"""AttnSeq2Biseq (Samassi et al. 2024) in PyTorch, in the paper's own form: the peer for correctness and for speed.

It shares no code with the engine. Where the engine projects the encoder's states and mixes the projections, this mixes
a context vector and projects it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence, pad_sequence


@dataclass(frozen=True)
class Sizes:
    words: int
    characters: int
    labels: int
    word_embedding: int = 200
    character_embedding: int = 30
    character_units: int = 50
    character_output: int = 50
    label_embedding: int = 200
    units: int = 200


@dataclass(frozen=True)
class Sentence:
    """Indices into the tables of words, characters and labels."""

    words: Sequence[int]
    characters: Sequence[Sequence[int]]
    labels: Sequence[int] = ()


def padded(rows: Sequence[Sequence[int]]) -> Tensor:
    return pad_sequence([torch.tensor(row, dtype=torch.long) for row in rows], batch_first=True)


class Batch:
    """Sentences padded to the longest. Each distinct spelling goes through the character GRU once."""

    def __init__(self, sentences: Sequence[Sentence]) -> None:
        self.lengths = torch.tensor([len(sentence.words) for sentence in sentences])
        self.words = padded([sentence.words for sentence in sentences])
        self.labels = padded([sentence.labels for sentence in sentences])

        spellings = sorted({tuple(word) for s in sentences for word in s.characters}, key=lambda word: -len(word))
        index = {spelling: position for position, spelling in enumerate(spellings)}
        self.spellings = padded(spellings)
        self.spelling_lengths = torch.tensor([len(spelling) for spelling in spellings])
        self.spelling_of_word = padded([[index[tuple(word)] for word in s.characters] for s in sentences])

        positions = torch.arange(self.words.shape[1])
        self.is_word = positions < self.lengths[:, None]
        self.attention_mask = torch.zeros(self.words.shape).masked_fill(~self.is_word, -torch.inf)
        self._mirror = torch.where(self.is_word, self.lengths[:, None] - 1 - positions, positions)
        self._sentence = torch.arange(len(sentences))[:, None]

    def mirrored(self, x: Tensor) -> Tensor:
        """Reverses each sentence, and leaves its padding at the end."""
        return x[self._sentence, self._mirror]


@dataclass(frozen=True)
class Constraints:
    """0 where a label is allowed and minus infinity where it is not."""

    #: `[previous, next]`, in reading order.
    follows: Tensor
    #: For a sentence's first word.
    starts: Tensor


class CharacterBiGru(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.embedding = nn.Embedding(sizes.characters, sizes.character_embedding)
        self.gru = nn.GRU(sizes.character_embedding, sizes.character_units, batch_first=True, bidirectional=True)
        self.dense = nn.Linear(2 * sizes.character_units, sizes.character_output)

    def forward(self, batch: Batch) -> Tensor:
        packed = pack_padded_sequence(batch.spellings, batch.spelling_lengths, batch_first=True)
        states, _ = self.gru(PackedSequence(self.embedding(packed.data), packed.batch_sizes))
        summed = pad_packed_sequence(states)[0].sum(0)
        return functional.embedding(batch.spelling_of_word, self.dense(summed))


class Decoder(nn.Module):
    """`c_i = attend(s_{i-1})`, `s_i = GRU(s_{i-1}, [E y_{i-1} ; h_i ; c_i])`, over words in the order given."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        d = sizes.units
        self.input_widths = [sizes.label_embedding, 2 * d, 2 * d]
        self.gru = nn.GRUCell(sum(self.input_widths), d)
        self.query = nn.Linear(d, d, bias=False)
        self.key = nn.Linear(2 * d, d, bias=False)
        self.vector = nn.Linear(d, 1, bias=False)


class Sweep:
    """One pass of a decoder over a batch. What does not depend on the state is computed here, once."""

    def __init__(self, decoder: Decoder, label_table: Tensor, h: Tensor, batch: Batch) -> None:
        d = decoder.gru.hidden_size
        from_label, from_word, from_context = decoder.gru.weight_ih.split(decoder.input_widths, dim=1)
        self.label_table, self.from_label, self.from_context = label_table, from_label, from_context.T
        self.word_gates = functional.linear(h, from_word, decoder.gru.bias_ih)
        self.h, self.keys, self.vector = h, decoder.key(h), decoder.vector.weight[0]
        self.mask = None if batch.is_word.all() else batch.attention_mask
        self.query, self.recurrent, self.bias = decoder.query.weight.T, decoder.gru.weight_hh.T, decoder.gru.bias_hh
        self.blocks = [2 * d, d]
        self.state = h.new_zeros(len(h), d)

    def label_gates(self) -> Tensor:
        return functional.linear(self.label_table, self.from_label)

    def step(self, gates: Tensor) -> Tensor:
        """Advances the state, from the gates of a word and the label before it. Returns the context."""
        scores = (self.keys + (self.state @ self.query).unsqueeze(1)).tanh_() @ self.vector
        alpha = (scores if self.mask is None else scores + self.mask).softmax(1)
        context = torch.bmm(alpha.unsqueeze(1), self.h).squeeze(1)
        g_rz, g_n = torch.addmm(gates, context, self.from_context).split_with_sizes(self.blocks, 1)
        a_rz, a_n = torch.addmm(self.bias, self.state, self.recurrent).split_with_sizes(self.blocks, 1)
        r, z = (g_rz + a_rz).sigmoid_().chunk(2, 1)
        self.state = torch.lerp(torch.addcmul(g_n, r, a_n).tanh_(), self.state, z)
        return context

    def forced(self, labels: Tensor) -> tuple[Tensor, Tensor]:
        """The states and contexts under teacher forcing."""
        previous = functional.pad(labels[:, :-1], (1, 0), value=len(self.label_table) - 1)
        states, contexts = [], []
        for gates in (self.word_gates + functional.embedding(previous, self.label_gates())).unbind(1):
            contexts.append(self.step(gates))
            states.append(self.state)
        return torch.stack(states, 1), torch.stack(contexts, 1)

    def greedy(self, base: Tensor, scorer: Tensor, tables: "GreedyTables") -> tuple[Tensor, Tensor, Tensor]:
        """The labels, states and contexts, where a step's logits are `base + [state ; context] scorer`."""
        label = torch.full((len(base),), len(self.label_table) - 1)
        labels, states, contexts = [], [], []
        for gates, logits in zip(self.word_gates.unbind(1), base.unbind(1), strict=True):
            context = self.step(gates + tables.label_gates.index_select(0, label))
            allowed = logits + tables.transitions.index_select(0, label)
            label = torch.addmm(allowed, torch.cat([self.state, context], 1), scorer).argmax(1)
            labels.append(label)
            states.append(self.state)
            contexts.append(context)
        return torch.stack(labels, 1), torch.stack(states, 1), torch.stack(contexts, 1)


@dataclass(frozen=True)
class GreedyTables:
    """Rows by previous label, the boundary last."""

    label_gates: Tensor
    transitions: Tensor


class AttnSeq2Biseq(nn.Module):
    def __init__(self, sizes: Sizes, dropout: float = 0.0) -> None:
        super().__init__()
        d = sizes.units
        self.words = nn.Embedding(sizes.words, sizes.word_embedding)
        self.characters = CharacterBiGru(sizes)
        self.encoder = nn.GRU(sizes.word_embedding + sizes.character_output, d, batch_first=True, bidirectional=True)
        self.dropout = nn.Dropout(dropout)
        #: The last row is the boundary label.
        self.labels = nn.Embedding(sizes.labels + 1, sizes.label_embedding)
        self.backward_decoder, self.forward_decoder = Decoder(sizes), Decoder(sizes)
        #: Over `[h ; s← ; c←]`.
        self.backward_output = nn.Linear(5 * d, sizes.labels)
        #: Over `[h ; s← ; c← ; s→ ; c→]`.
        self.forward_output = nn.Linear(8 * d, sizes.labels)

    def encode(self, batch: Batch) -> Tensor:
        x = self.dropout(torch.cat([self.words(batch.words), self.characters(batch)], 2))
        if len(x) == 1:
            h = self.encoder(x)[0]
        else:
            packed = pack_padded_sequence(x, batch.lengths, batch_first=True, enforce_sorted=False)
            h = pad_packed_sequence(self.encoder(packed)[0], batch_first=True)[0]
        encoded: Tensor = self.dropout(h)
        return encoded

    def loss(self, batch: Batch) -> Tensor:
        """The mean of the two decoders' negative log-likelihoods per word, under teacher forcing."""
        h = self.encode(batch)
        backward = Sweep(self.backward_decoder, self.labels.weight, batch.mirrored(h), batch)
        behind = batch.mirrored(torch.cat(backward.forced(batch.mirrored(batch.labels)), 2))
        ahead = Sweep(self.forward_decoder, self.labels.weight, h, batch).forced(batch.labels)
        features, gold = torch.cat([h, behind, *ahead], 2)[batch.is_word], batch.labels[batch.is_word]
        backward_logits = self.backward_output(features[:, : self.backward_output.in_features])
        forward_logits = self.forward_output(features)
        return (functional.cross_entropy(backward_logits, gold) + functional.cross_entropy(forward_logits, gold)) / 2


class GreedyTagger:
    """Constrained greedy decoding, with what depends on the weights alone computed once."""

    @torch.inference_mode()
    def __init__(self, model: AttnSeq2Biseq, constraints: Constraints) -> None:
        self.model, self.starts = model.eval(), constraints.starts

        def tables(decoder: Decoder, transitions: Tensor, first: Tensor) -> GreedyTables:
            label_gates = functional.linear(model.labels.weight, decoder.gru.weight_ih[:, : model.labels.embedding_dim])
            return GreedyTables(label_gates, torch.cat([transitions, first[None]]))

        self.backward = tables(model.backward_decoder, constraints.follows.T, torch.zeros_like(self.starts))
        self.forward = tables(model.forward_decoder, constraints.follows, self.starts)

    @staticmethod
    def _split(output: nn.Linear, known: Tensor) -> tuple[Tensor, Tensor]:
        """The logits from what is known before a sweep, and the weights of its own state and context."""
        width = known.shape[2]
        return functional.linear(known, output.weight[:, :width], output.bias), output.weight[:, width:].T

    @torch.inference_mode()
    def __call__(self, batch: Batch) -> list[list[int]]:
        model = self.model
        h = model.encode(batch)
        base, scorer = self._split(model.backward_output, h)
        base[:, 0] += self.starts
        backward = Sweep(model.backward_decoder, model.labels.weight, batch.mirrored(h), batch)
        _, states, contexts = backward.greedy(batch.mirrored(base), scorer, self.backward)

        base, scorer = self._split(model.forward_output, torch.cat([h, *map(batch.mirrored, (states, contexts))], 2))
        labels, _, _ = Sweep(model.forward_decoder, model.labels.weight, h, batch).greedy(base, scorer, self.forward)
        return [row[:length] for row, length in zip(labels.tolist(), batch.lengths.tolist(), strict=True)]
