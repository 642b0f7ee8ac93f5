//! The softmax loss.

use super::Context;
use crate::backend::{MatMut, Training};

/// Adds `scale · Σ −ln p(label)` to `total`, a 1×1 matrix, and replaces the logits by their gradient.
pub fn softmax_loss<B: Training>(cx: &Context<B>, logits: MatMut<B>, labels: &B::Ints, scale: f32, total: MatMut<B>) {
    let mut losses = cx.matrix(logits.rows(), 1);
    cx.backend.softmax_loss(logits, labels, scale, losses.view_mut());
    cx.backend.sum_rows(losses.view(), total);
}
