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
    encoder_units: int = 200
    label_embedding: int = 200
    decoder_units: int = 200


@dataclass(frozen=True)
class Dropouts:
    features: float = 0.0
    encoded: float = 0.0
    states: float = 0.0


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

    # `[previous, next]`, in reading order.
    follows: Tensor
    # For a sentence's first word.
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
        d, width = sizes.decoder_units, 2 * sizes.encoder_units
        # The last row is the boundary label.
        self.labels = nn.Embedding(sizes.labels + 1, sizes.label_embedding)
        self.input_widths = [sizes.label_embedding, width, width]
        self.gru = nn.GRUCell(sum(self.input_widths), d)
        self.query = nn.Linear(d, d, bias=False)
        self.key = nn.Linear(width, d, bias=False)
        self.vector = nn.Parameter(torch.empty(d).uniform_(-(d**-0.5), d**-0.5))

    def label_gates(self) -> Tensor:
        return functional.linear(self.labels.weight, self.gru.weight_ih[:, : self.labels.embedding_dim])


@dataclass(frozen=True)
class GreedyTables:
    """Rows by previous label, the boundary last."""

    label_gates: Tensor
    transitions: Tensor


class Sweep:
    """One pass of a decoder over a batch. What does not depend on the state is computed here, once."""

    def __init__(self, decoder: Decoder, h: Tensor, batch: Batch) -> None:
        d = decoder.gru.hidden_size
        _, from_word, from_context = decoder.gru.weight_ih.split(decoder.input_widths, dim=1)
        self.decoder, self.boundary, self.from_context = decoder, decoder.labels.num_embeddings - 1, from_context.T
        self.word_gates = functional.linear(h, from_word, decoder.gru.bias_ih)
        self.h, self.keys, self.vector = h, decoder.key(h), decoder.vector
        self.mask = None if batch.is_word.all() else batch.attention_mask
        self.query, self.recurrent, self.bias = decoder.query.weight.T, decoder.gru.weight_hh.T, decoder.gru.bias_hh
        self.blocks = [2 * d, d]
        self.state = h.new_zeros(len(h), d)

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
        previous = functional.pad(labels[:, :-1], (1, 0), value=self.boundary)
        states, contexts = [], []
        for gates in (self.word_gates + functional.embedding(previous, self.decoder.label_gates())).unbind(1):
            contexts.append(self.step(gates))
            states.append(self.state)
        return torch.stack(states, 1), torch.stack(contexts, 1)

    def greedy(self, base: Tensor, scorer: Tensor, tables: GreedyTables) -> tuple[Tensor, Tensor, Tensor]:
        """The labels, states and contexts, where a step's logits are `base + [state ; context] scorer`."""
        label = torch.full((len(base),), self.boundary)
        labels, states, contexts = [], [], []
        for gates, logits in zip(self.word_gates.unbind(1), base.unbind(1), strict=True):
            context = self.step(gates + tables.label_gates.index_select(0, label))
            allowed = logits + tables.transitions.index_select(0, label)
            label = torch.addmm(allowed, torch.cat([self.state, context], 1), scorer).argmax(1)
            labels.append(label)
            states.append(self.state)
            contexts.append(context)
        return torch.stack(labels, 1), torch.stack(states, 1), torch.stack(contexts, 1)


class AttnSeq2Biseq(nn.Module):
    def __init__(self, sizes: Sizes, dropouts: Dropouts) -> None:
        super().__init__()
        self.sizes, self.dropouts = sizes, dropouts
        self.words = nn.Embedding(sizes.words, sizes.word_embedding)
        self.characters = CharacterBiGru(sizes)
        features = sizes.word_embedding + sizes.character_output
        self.encoder = nn.GRU(features, sizes.encoder_units, batch_first=True, bidirectional=True)
        self.backward_decoder, self.forward_decoder = Decoder(sizes), Decoder(sizes)
        d, width = sizes.decoder_units, 2 * sizes.encoder_units
        # The first reads `[h ; s← ; c←]`, and the second `[h ; s← ; c← ; s→ ; c→]`.
        self.output_widths = [width, d, width, d, width]
        self.backward_output = nn.Linear(sum(self.output_widths[:3]), sizes.labels)
        self.forward_output = nn.Linear(sum(self.output_widths), sizes.labels)

    def dropout(self, x: Tensor, rate: float) -> Tensor:
        return functional.dropout(x, rate) if self.training else x

    def encode(self, batch: Batch) -> Tensor:
        x = self.dropout(torch.cat([self.words(batch.words), self.characters(batch)], 2), self.dropouts.features)
        if len(x) == 1:
            h = self.encoder(x)[0]
        else:
            packed = pack_padded_sequence(x, batch.lengths, batch_first=True, enforce_sorted=False)
            h = pad_packed_sequence(self.encoder(packed)[0], batch_first=True)[0]
        return self.dropout(h, self.dropouts.encoded)

    def forced(self, decoder: Decoder, h: Tensor, labels: Tensor, batch: Batch) -> Tensor:
        states, contexts = Sweep(decoder, h, batch).forced(labels)
        return torch.cat([self.dropout(states, self.dropouts.states), contexts], 2)

    def loss(self, batch: Batch) -> Tensor:
        """The mean of the two decoders' negative log-likelihoods per word, under teacher forcing."""
        h = self.encode(batch)
        behind = self.forced(self.backward_decoder, batch.mirrored(h), batch.mirrored(batch.labels), batch)
        ahead = self.forced(self.forward_decoder, h, batch.labels, batch)
        features, gold = torch.cat([h, batch.mirrored(behind), ahead], 2)[batch.is_word], batch.labels[batch.is_word]
        backward_logits = self.backward_output(features[:, : self.backward_output.in_features])
        forward_logits = self.forward_output(features)
        return (functional.cross_entropy(backward_logits, gold) + functional.cross_entropy(forward_logits, gold)) / 2


class GreedyTagger:
    """Constrained greedy decoding, with what depends on the weights alone computed once."""

    @torch.inference_mode()
    def __init__(self, model: AttnSeq2Biseq, constraints: Constraints) -> None:
        self.model, follows, starts = model.eval(), constraints.follows, constraints.starts[None]
        self.backward = GreedyTables(
            model.backward_decoder.label_gates(), torch.cat([follows.T, torch.zeros_like(starts)])
        )
        self.forward = GreedyTables(model.forward_decoder.label_gates(), torch.cat([follows, starts]))

    @staticmethod
    def _split(output: nn.Linear, known: Tensor) -> tuple[Tensor, Tensor]:
        """The logits from what is known before a sweep, and the weights of its own state and context."""
        width = known.shape[2]
        return functional.linear(known, output.weight[:, :width], output.bias), output.weight[:, width:].T

    @torch.inference_mode()
    def __call__(self, batch: Batch) -> list[list[int]]:
        model = self.model
        h = model.encode(batch)
        mirrored = batch.mirrored(h)
        base, scorer = self._split(model.backward_output, mirrored)
        _, states, contexts = Sweep(model.backward_decoder, mirrored, batch).greedy(base, scorer, self.backward)

        base, scorer = self._split(model.forward_output, torch.cat([h, *map(batch.mirrored, (states, contexts))], 2))
        labels, _, _ = Sweep(model.forward_decoder, h, batch).greedy(base, scorer, self.forward)
        return [row[:length] for row, length in zip(labels.tolist(), batch.lengths.tolist(), strict=True)]
