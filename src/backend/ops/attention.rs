//! Multi-head self-attention.

use crate::backend::{Backend, Dropout, Mat, MatMut, Rotary, Sequences};

/// In each head, the query at position `i` of a sequence scores the key at position `j` of the same sequence:
///
/// ```text
/// score = scale · (q_i · k_j + q_i · offset_keys[j − i] + k_j · offset_queries[j − i])
/// out_i = Σ_j dropout(softmax_j(score)) v_j
/// ```
pub struct SelfAttention<'a, B: Backend> {
    /// `[rows, 3 · width]`: queries, keys and values, each with its heads side by side.
    pub qkv: Mat<'a, B>,
    pub sequences: &'a Sequences<B>,
    pub heads: usize,
    /// Positive.
    pub scale: f32,
    /// For local attention: the largest `|j − i|` that a query reads.
    pub window: Option<usize>,
    /// For DeBERTa's disentangled attention: `[offsets, 2 · width]`, the offset queries and then the offset keys.
    /// The offset `j − i` has row `j − i + sequences.longest() − 1`. Without it, the score has only its first term.
    pub relative: Option<Mat<'a, B>>,
    /// The probability with which row `i` reads position `j` of its sequence has the index
    /// `(i · heads + head) · sequences.longest() + j`.
    pub dropout: Option<Dropout>,
}

copy_for_any_backend!(SelfAttention);

impl<B: Backend> SelfAttention<'_, B> {
    /// No query reads a key that is farther away than this.
    pub fn reach(self) -> usize {
        self.window.unwrap_or(usize::MAX).min(self.sequences.longest())
    }
}

/// [`SelfAttention`] on queries and keys that are rotated first, with no backward pass to follow.
pub struct RotaryAttention<'a, B: Backend> {
    /// What it holds afterwards is unspecified.
    pub qkv: MatMut<'a, B>,
    /// Not its inverse.
    pub rotary: Rotary<'a, B>,
    pub sequences: &'a Sequences<B>,
    pub heads: usize,
    pub scale: f32,
    pub window: Option<usize>,
}

impl<B: Backend> RotaryAttention<'_, B> {
    /// The attention alone.
    pub fn plain(&self) -> SelfAttention<'_, B> {
        let Self { sequences, heads, scale, window, .. } = *self;
        SelfAttention { qkv: self.qkv.view(), sequences, heads, scale, window, relative: None, dropout: None }
    }

    pub fn in_two_steps(mut self, backend: &B, out: MatMut<B>) {
        backend.rotate(self.rotary, self.qkv.columns(0..2 * out.cols()));
        backend.self_attention(self.plain(), out);
    }
}

/// How many offsets there are between the positions of a sequence of this length.
pub fn offset_count(length: usize) -> usize {
    (2 * length).saturating_sub(1)
}
