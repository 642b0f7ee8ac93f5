//! One step of Adam, AdamW or Nadam.

use crate::backend::{Backend, Mat, MatMut};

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

/// Clipping by a norm that the host has not seen yet.
pub struct Clipping<'a, B: Backend> {
    /// `[1, 2]`: the loss, and the sum of all gradients' squares. Unless both are finite, no step is taken.
    pub totals: Mat<'a, B>,
    /// The largest norm of the gradient after `gradient_scale`, or 0 for none.
    pub limit: f64,
}

copy_for_any_backend!(Clipping);
