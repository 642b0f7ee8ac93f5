//! What the operations take, with the equations that every back end must follow.

use super::{Backend, Dropout, Mat, MatMut, Sequences};

/// Whether a result replaces the output or is added to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Write {
    Set,
    Add,
}

// `derive` would ask the back end itself to be `Copy`.
macro_rules! copy_for_any_backend {
    ($($name:ident),*) => {$(
        impl<B: Backend> Clone for $name<'_, B> {
            fn clone(&self) -> Self {
                *self
            }
        }
        impl<B: Backend> Copy for $name<'_, B> {}
    )*};
}
copy_for_any_backend!(Mat, Weight, Epilogue, Norm, SelfAttention, Recurrent, BiGru, Sweep, Attend, Choice);

/// A matrix of `[outputs, inputs]`.
pub struct Weight<'a, B: Backend> {
    pub values: Mat<'a, B>,
    /// Given only if `values` will never change; it then belongs to this weight alone.
    pub prepared: Option<&'a B::Prepared>,
}

/// What a product becomes on its way out. Biases are views of one row.
pub enum Epilogue<'a, B: Backend> {
    /// `out = product`.
    Set,
    /// `out += product`.
    Add,
    /// `out = product + bias`.
    Bias(Mat<'a, B>),
    /// `out = gelu(product + bias)`.
    BiasGelu(Mat<'a, B>),
    /// `out = product + bias + residual`.
    BiasResidual { bias: Mat<'a, B>, residual: Mat<'a, B> },
}

/// Two dense layers, with GELU between them.
pub struct FeedForward<'a, B: Backend> {
    pub first: Weight<'a, B>,
    /// That of the first layer.
    pub bias: Mat<'a, B>,
    pub second: Weight<'a, B>,
    /// That of the second layer.
    pub epilogue: Epilogue<'a, B>,
}

pub struct Norm<'a, B: Backend> {
    pub gain: Mat<'a, B>,
    pub bias: Mat<'a, B>,
    pub epsilon: f32,
}

pub struct SelfAttention<'a, B: Backend> {
    /// `[rows, 3 · width]`: queries, keys and values, each with its heads side by side.
    pub qkv: Mat<'a, B>,
    pub sequences: &'a Sequences<B>,
    pub heads: usize,
    /// The probability with which row `i` reads position `j` of its sequence has the index
    /// `(i · heads + head) · sequences.longest() + j`.
    pub dropout: Option<Dropout>,
}

/// The recurrent half of a GRU of `d` units, in PyTorch's form. With `g` a row's input gates and `s` the state before:
///
/// ```text
/// a = W s + b    r = σ(g_r + a_r)    z = σ(g_z + a_z)    n = tanh(g_n + r · a_n)    s′ = (1 − z) · n + z · s
/// ```
///
/// States start at zero.
pub struct Recurrent<'a, B: Backend> {
    /// `[3d, d]`, in the order r, z, n. Under attention `[4d, d]`: the last `d` rows make the query, with no bias.
    pub weight: Weight<'a, B>,
    /// `[1, 3d]`.
    pub bias: Mat<'a, B>,
}

/// A GRU step saves this many blocks of `d` columns: `r`, `z`, `n`, `a_n`, and the state before the step.
pub const GRU_SAVED: usize = 5;
/// The block of a saved step that holds the state before it.
pub const SAVED_STATE: usize = 4;

pub struct BiGru<'a, B: Backend> {
    /// `[rows, 6d]`: the input gates of the forward direction, then those of the backward one.
    pub gates: Mat<'a, B>,
    pub recurrent: [Recurrent<'a, B>; 2],
    pub sequences: &'a Sequences<B>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Forward,
    Backward,
}

impl Direction {
    /// The row that a sweep over `rows` visits at `step`.
    pub fn row(self, rows: &std::ops::Range<usize>, step: usize) -> usize {
        match self {
            Self::Forward => rows.start + step,
            Self::Backward => rows.end - 1 - step,
        }
    }
}

/// In place of a label: the decoder chooses.
pub const CHOOSE: u32 = u32::MAX;
/// The widest beam.
pub const MAX_BEAM: usize = 32;

/// A GRU that reads the label of the step before, and may attend to its own sequence.
/// Row `i`'s input gates are `gates[i] + label_gates[previous label] + Σ_j α_ij values[j, ..3d]`.
pub struct Sweep<'a, B: Backend> {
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
/// sweep mixes the projections.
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

pub struct SweepOutput<'a, B: Backend> {
    /// `[rows, d]`.
    pub states: MatMut<'a, B>,
    /// `[rows, extra]`: `Σ_j α_ij values[j, 3d..]`. Given exactly when there is attention.
    pub mixed: Option<MatMut<'a, B>>,
    /// `[rows, sweep.saved_cols()]`: the blocks of [`GRU_SAVED`]; under attention then the query, and `α_i`, after
    /// which the rest of the row is left as it was.
    pub saved: Option<MatMut<'a, B>>,
}

impl<B: Backend> Sweep<'_, B> {
    pub fn units(&self) -> usize {
        self.gates.cols() / 3
    }

    pub fn labels(&self) -> usize {
        self.label_gates.rows() - 1
    }

    pub fn saved_cols(&self) -> usize {
        GRU_SAVED * self.units() + self.attention.map_or(0, |_| self.units() + self.sequences.longest())
    }
}

pub struct SweepGradients<'a, B: Backend> {
    /// Read: `[rows, d]`.
    pub d_states: Mat<'a, B>,
    /// Written: `[rows, 3d]`. Scattered by previous label, it is also the gradient of `label_gates`.
    pub d_gates: MatMut<'a, B>,
    /// Written: the gradient of the recurrent product, `[rows, 3d]`, or `[rows, 4d]` with the query's.
    pub d_recurrent: MatMut<'a, B>,
    /// Given exactly when there is attention.
    pub attention: Option<AttendGradients<'a, B>>,
}

pub struct AttendGradients<'a, B: Backend> {
    /// Read: `[rows, extra]`.
    pub d_mixed: Mat<'a, B>,
    /// Written: `[rows, d]`.
    pub d_keys: MatMut<'a, B>,
    /// Written: `[rows, 3d + extra]`.
    pub d_values: MatMut<'a, B>,
    /// Written: `[rows, d]`, each step's share of the gradient of `vector`.
    pub d_vector: MatMut<'a, B>,
}

/// With `g = gradient_scale · gradient + l2 · w`:
///
/// ```text
/// m = β₁ m + (1 − β₁) g    v = β₂ v + (1 − β₂) g²
/// w = (1 − rate · decay) w − rate · m̂ / (√(v / correction₂) + ε)
/// ```
///
/// For Adam `m̂ = m / correction₁`. For Nadam (Dozat 2016, with a constant β₁) it looks a step ahead:
/// `m̂ = β₁ m / nesterov + (1 − β₁) g / correction₁`.
#[derive(Clone, Copy, Debug)]
pub struct AdamStep {
    pub rate: f32,
    pub beta1: f32,
    pub beta2: f32,
    pub epsilon: f32,
    pub correction1: f32,
    pub correction2: f32,
    pub gradient_scale: f32,
    /// Adam's weight decay, which passes through the moments.
    pub l2: f32,
    /// AdamW's weight decay, which does not.
    pub decay: f32,
    /// Given for Nadam: the next step's `correction1`.
    pub nesterov: Option<f32>,
}

pub struct AdamState<'a, B: Backend> {
    pub weights: MatMut<'a, B>,
    pub gradients: MatMut<'a, B>,
    pub first_moments: MatMut<'a, B>,
    pub second_moments: MatMut<'a, B>,
}
