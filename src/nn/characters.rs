//! A word's vector from its characters: `k = dense(Σ_t BiGRU(characters)_t)`.

use super::{BiGruLayer, BiGruSaved, Context, Embedding, Gradients, Linear, ParamLayout};
use crate::backend::{Backend, Mat, MatMut, Matrix, Sequences, Training, Write};

pub struct CharacterEncoder {
    embedding: Embedding,
    gru: BiGruLayer,
    dense: Linear,
}

/// The distinct words of a batch, each spelled once.
pub struct Spellings<B: Backend> {
    pub(super) characters: B::Ints,
    pub(super) sequences: Sequences<B>,
    /// For each character, its spelling.
    owners: B::Ints,
    /// For each word of the batch, its spelling.
    pub(super) of_words: B::Ints,
}

impl<B: Backend> Spellings<B> {
    pub fn new(backend: &B, spellings: &[Vec<u32>], of_words: &[u32]) -> Self {
        let owners = (0..).zip(spellings).flat_map(|(index, spelling)| std::iter::repeat_n(index, spelling.len()));
        Self {
            characters: backend.upload_ints(&spellings.concat()),
            sequences: Sequences::new(backend, spellings.iter().map(Vec::len)),
            owners: backend.upload_ints(&owners.collect::<Vec<u32>>()),
            of_words: backend.upload_ints(of_words),
        }
    }
}

pub struct CharactersSaved<B: Backend> {
    gru: BiGruSaved<B>,
    sums: Matrix<B>,
}

impl CharacterEncoder {
    pub fn new(
        layout: &mut ParamLayout,
        name: &str,
        alphabet: usize,
        size: usize,
        units: usize,
        outputs: usize,
    ) -> Self {
        Self {
            embedding: Embedding::new(layout, &format!("{name}.embedding"), alphabet, size),
            gru: BiGruLayer::new(layout, &format!("{name}.gru"), size, units),
            dense: Linear::new(layout, &format!("{name}.dense"), 2 * units, outputs),
        }
    }

    pub fn outputs(&self) -> usize {
        self.dense.outputs
    }

    fn states<B: Backend>(&self, cx: &Context<B>, spellings: &Spellings<B>) -> (Matrix<B>, Option<BiGruSaved<B>>) {
        let Spellings { characters, sequences, .. } = spellings;
        let embed = |characters, count| {
            let mut embedded = cx.matrix(count, self.embedding.size);
            self.embedding.forward_into(cx, characters, embedded.view_mut());
            embedded
        };
        let alphabet = cx.values(self.embedding.table).rows();
        if cx.training() || B::QUEUES_WORK || sequences.rows() <= alphabet {
            return self.gru.forward(cx, embed(characters, sequences.rows()), sequences);
        }
        // A character has the same input gates wherever it stands.
        let all = cx.backend.upload_ints(&Vec::from_iter(0..alphabet as u32));
        let table = self.gru.input.forward(cx, embed(&all, alphabet).view());
        let mut gates = cx.matrix(sequences.rows(), table.cols());
        cx.backend.gather(table.view(), characters, Write::Set, gates.view_mut());
        (self.gru.sweep(cx, gates.view(), sequences).0, None)
    }

    pub fn forward_into<B: Backend>(
        &self,
        cx: &Context<B>,
        spellings: &Spellings<B>,
        out: MatMut<B>,
    ) -> Option<CharactersSaved<B>> {
        let sequences = &spellings.sequences;
        let (states, saved) = self.states(cx, spellings);
        let mut sums = cx.matrix(sequences.count(), states.cols());
        cx.backend.sum_sequences(states.view(), sequences, sums.view_mut());
        cx.backend.gather(self.dense.forward(cx, sums.view()).view(), &spellings.of_words, Write::Set, out);
        saved.map(|gru| CharactersSaved { gru, sums })
    }

    pub fn backward<B: Training>(
        &self,
        cx: &Context<B>,
        grads: &mut Gradients<B>,
        saved: CharactersSaved<B>,
        spellings: &Spellings<B>,
        d_out: Mat<B>,
    ) {
        let sequences = &spellings.sequences;
        let mut d_vectors = Matrix::zeros(cx.backend, sequences.count(), self.outputs());
        cx.backend.scatter_add(d_out, &spellings.of_words, d_vectors.view_mut());
        let d_sums = self.dense.backward(cx, grads, saved.sums.view(), d_vectors.view());
        let mut d_states = cx.matrix(sequences.rows(), d_sums.cols());
        cx.backend.gather(d_sums.view(), &spellings.owners, Write::Set, d_states.view_mut());
        let d_embedded = self.gru.backward(cx, grads, saved.gru, sequences, d_states.view());
        self.embedding.backward(cx, grads, &spellings.characters, d_embedded.view());
    }
}
