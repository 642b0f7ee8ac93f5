//! What a head is taught, and the softmax loss.

use super::{Context, Exposure};
use crate::backend::{Backend, MatMut, Matrix, Targets, Training};

/// What a pass in training is to learn, and how.
#[derive(Clone, Copy)]
pub struct Lesson<'a> {
    /// Each row's label, or the number of labels plus `k` for "one of those in `sets[k]`".
    pub gold: &'a [u32],
    /// Each has a flag for every label, and at least one is true. A set of all labels leaves its rows out of the loss.
    pub sets: &'a [Vec<bool>],
    /// The weight of a row's loss.
    pub scale: f32,
    pub exposure: Exposure,
}

/// A lesson's labels and sets in a back end's memory.
pub(super) struct Gold<B: Backend> {
    labels: B::Ints,
    sets: Matrix<B>,
}

impl<B: Backend> Gold<B> {
    pub fn new(backend: &B, lesson: Lesson, labels: usize) -> Self {
        let flags: Vec<f32> = lesson.sets.iter().flatten().map(|&flag| flag.into()).collect();
        Self {
            labels: backend.upload_ints(lesson.gold),
            sets: Matrix::from_host(backend, lesson.sets.len(), labels, &flags),
        }
    }

    pub fn targets(&self) -> Targets<'_, B> {
        Targets { labels: &self.labels, sets: self.sets.view() }
    }
}

/// Adds `scale · Σ −ln p(label or set)` to `total`, a 1×1 matrix, and replaces the logits by their gradient.
pub fn softmax_loss<B: Training>(cx: &Context<B>, logits: MatMut<B>, lesson: Lesson, total: MatMut<B>) {
    let (gold, mut losses) = (Gold::new(cx.backend, lesson, logits.cols()), cx.matrix(logits.rows(), 1));
    cx.backend.softmax_loss(logits, gold.targets(), lesson.scale, losses.view_mut());
    cx.backend.sum_rows(losses.view(), total);
}
