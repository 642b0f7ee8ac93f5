//! The label decoder: a GRU that reads its own labels, with optional attention.

use crate::backend::{Backend, Direction, GRU_SAVED, Mat, MatMut, Recurrent, Sequences, Weight};

/// In place of a label: the decoder chooses.
pub const CHOOSE: u32 = u32::MAX;
/// The widest beam.
pub const MAX_BEAM: usize = 32;

/// A GRU that reads the label of the step before, and may attend to its own sequence.
/// Row `i`'s input gates are `gates[i] + label_gates[previous label] + Σ_j α_ij values[j, ..3d]`.
pub struct DecoderPass<'a, B: Backend> {
    pub direction: Direction,
    pub sequences: &'a Sequences<B>,
    /// `[rows, 3d]`.
    pub gates: Mat<'a, B>,
    /// `[labels + 1, 3d]`. The last row is the boundary label, which a sequence's first step reads.
    pub label_gates: Mat<'a, B>,
    pub recurrent: Recurrent<'a, B>,
    pub attention: Option<Attend<'a, B>>,
}

/// Additive attention: `α_i = softmax_j(vector · tanh(query_i + keys[j]))`, the query made from the state before.
///
/// Every use of the context `c_i = Σ_j α_ij h_j` is linear, so the caller projects `h` once, into `values`, and the
/// pass mixes the projections.
pub struct Attend<'a, B: Backend> {
    /// `[rows, d]`.
    pub keys: Mat<'a, B>,
    /// `[1, d]`.
    pub vector: Mat<'a, B>,
    /// `[rows, 3d + extra]`, with `extra ≥ labels`.
    pub values: Mat<'a, B>,
}

/// How a decoder scores labels: `logits_i = base[i] + weight · s_i + mixed[i, ..labels]`.
/// A greedy step takes the highest `logits_i + prior[i] + transitions[previous label]`.
pub struct Choice<'a, B: Backend> {
    /// `[rows, labels]`.
    pub base: Mat<'a, B>,
    /// `[labels, d]`.
    pub weight: Weight<'a, B>,
    /// `[rows, labels]`.
    pub prior: Option<Mat<'a, B>>,
    /// `[labels + 1, labels]`: 0 where a label may come next and −∞ where it may not. Every row allows one.
    /// Whatever the scores, NaN included, the label written is a valid index.
    pub transitions: Mat<'a, B>,
}

pub struct DecoderOutput<'a, B: Backend> {
    /// `[rows, d]`.
    pub states: MatMut<'a, B>,
    /// `[rows, extra]`: `Σ_j α_ij values[j, 3d..]`. Given exactly when there is attention.
    pub mixed: Option<MatMut<'a, B>>,
    /// `[rows, pass.saved_cols()]`: the blocks of [`GRU_SAVED`]; under attention then the query, and `α_i`, after
    /// which the rest of the row is left as it was.
    pub saved: Option<MatMut<'a, B>>,
}

/// One of the passes of [`Backend::decoders`].
pub struct DecoderRun<'a, B: Backend> {
    pub pass: DecoderPass<'a, B>,
    /// Must be given if any label is [`CHOOSE`].
    pub choice: Option<Choice<'a, B>>,
    /// On entry each row's label, or [`CHOOSE`] for the decoder to take the best allowed one (the lowest of equals) and
    /// write it there.
    pub labels: &'a mut B::Ints,
    pub out: DecoderOutput<'a, B>,
}

impl<B: Backend> DecoderPass<'_, B> {
    pub fn units(&self) -> usize {
        self.gates.cols() / 3
    }

    pub fn labels(&self) -> usize {
        self.label_gates.rows() - 1
    }

    /// The columns of the gates, the keys and the values together.
    pub fn input_cols(&self) -> usize {
        self.gates.cols() + self.attention.map_or(0, |attend| attend.keys.cols() + attend.values.cols())
    }

    pub fn saved_cols(&self) -> usize {
        GRU_SAVED * self.units() + self.attention.map_or(0, |_| self.units() + self.sequences.longest())
    }
}

/// The backward pass of a [`DecoderRun`], whose labels count as given.
pub struct DecoderBackward<'a, B: Backend> {
    pub pass: DecoderPass<'a, B>,
    /// What the run saved.
    pub saved: Mat<'a, B>,
    /// Read: `[rows, d]`.
    pub d_states: Mat<'a, B>,
    /// Written: `[rows, pass.input_cols()]`, the gradients of the gates, the keys and the values, side by side.
    /// Scattered by previous label, the first is also the gradient of `label_gates`.
    pub d_inputs: MatMut<'a, B>,
    /// Written: the gradient of the recurrent product, `[rows, 3d]`, or `[rows, 4d]` with the query's.
    pub d_recurrent: MatMut<'a, B>,
    /// Given exactly when there is attention.
    pub attention: Option<AttendGradients<'a, B>>,
}

pub struct AttendGradients<'a, B: Backend> {
    /// Read: `[rows, extra]`.
    pub d_mixed: Mat<'a, B>,
    /// Written: `[rows, d]`, each step's share of the gradient of `vector`.
    pub d_vector: MatMut<'a, B>,
}

copy_for_any_backend!(DecoderPass, Attend, Choice);
