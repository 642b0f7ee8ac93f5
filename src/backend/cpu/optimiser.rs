//! The passes over all parameters: the gradient's norm, and Adam.

use super::Cpu;
use super::simd::math::dot;
use super::simd::{Vector, for_lanes, with_simd};
use super::view::ViewMut;
use crate::backend::{AdamState, AdamStep};

/// A fixed size, so that the norm is summed in one order whatever the threads.
const TASK_VALUES: usize = 1 << 15;

impl Cpu {
    pub(super) fn run_sum_squares(&self, x: &[f32]) -> f32 {
        let mut parts = vec![0.0; x.len().div_ceil(TASK_VALUES)];
        self.pool.for_each(x.chunks(TASK_VALUES).zip(&mut parts), |(x, part)| {
            *part = f64::from(with_simd!(self.isa, dot(x, x)));
        });
        parts.iter().sum::<f64>() as f32
    }

    pub(super) fn run_adam(&self, step: AdamStep, state: AdamState<Self>) {
        let [w, g, m, v] = [state.weights, state.gradients, state.first_moments, state.second_moments]
            .map(|values| ViewMut::from(values).column_chunks(TASK_VALUES).map(|(_, part)| part));
        self.pool.for_each(w.zip(g).zip(m.zip(v)), |((mut w, mut g), (mut m, mut v))| {
            with_simd!(self.isa, adam(step, w.row(0), g.row(0), m.row(0), v.row(0)));
        });
    }
}

#[inline(always)]
fn adam<V: Vector>(step: AdamStep, weights: &mut [f32], gradients: &mut [f32], first: &mut [f32], second: &mut [f32]) {
    let kept = V::splat(1.0 - step.rate * step.decay);
    let rate = V::splat(step.rate / step.correction1);
    let unbias = V::splat(1.0 / step.correction2);
    for_lanes!(V, at in weights.len(), {
        let w = at.load::<V>(weights);
        let g = at.load::<V>(gradients).mul_add(V::splat(step.gradient_scale), w.mul(V::splat(step.l2)));
        let m = at.load::<V>(first).mul_add(V::splat(step.beta1), g.mul(V::splat(1.0 - step.beta1)));
        let v = at.load::<V>(second).mul_add(V::splat(step.beta2), g.mul(g).mul(V::splat(1.0 - step.beta2)));
        let change = rate.mul(m).div(v.mul(unbias).sqrt().add(V::splat(step.epsilon)));
        at.store(weights, w.mul(kept).sub(change));
        at.store(gradients, V::splat(0.0));
        at.store(first, m);
        at.store(second, v);
    });
}
