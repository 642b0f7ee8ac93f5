//! LayerNorm. The backward pass computes the statistics again, which is cheaper than keeping them.

use super::Cpu;
use super::rows::task_rows;
use super::simd::{Vector, for_lanes, math, with_simd};
use super::view::{View, ViewMut};
use crate::backend::{Mat, MatMut, Norm};

impl Cpu {
    pub(super) fn run_layer_norm(&self, x: Mat<Self>, norm: Norm<Self>, out: MatMut<Self>) {
        let (gain, bias) = (View::from(norm.gain).row(0), norm.bias.map(|bias| View::from(bias).row(0)));
        assert_eq!(x.cols(), out.cols());
        self.map_rows(x, out, &|x, out| with_simd!(self.isa, forward(x, gain, bias, norm.epsilon, out)));
    }

    pub(super) fn run_layer_norm_backward(
        &self,
        x: View,
        norm: Norm<Self>,
        d_out: View,
        d_x: ViewMut,
        d_gain: ViewMut,
    ) {
        assert_eq!((x.size(), x.size()), (d_out.size(), d_x.size()));
        let gain = View::from(norm.gain).row(0);
        let size = task_rows(x.cols());
        let mut shares = self.arena.take(x.rows() * x.cols());
        let tasks = d_x.row_chunks(size).zip(ViewMut::dense(&mut shares, x.rows(), x.cols()).row_chunks(size));
        self.pool.for_each(tasks, |((rows, d_x), (_, shares))| {
            let (x, d_out) = (x.row_range(rows.clone()), d_out.row_range(rows));
            with_simd!(self.isa, backward(x, gain, norm.epsilon, d_out, d_x, shares));
        });
        self.run_sum_rows(View::dense(&shares, x.rows(), x.cols()), d_gain);
    }
}

/// Writes `x − mean` and returns the reciprocal of the deviation.
#[inline(always)]
fn centre<V: Vector>(x: &[f32], epsilon: f32, out: &mut [f32]) -> f32 {
    let mean = V::splat(math::sum::<V>(x) / x.len() as f32);
    for_lanes!(V, at in x.len(), { at.store(out, at.load::<V>(x).sub(mean)) });
    1.0 / (math::dot::<V>(out, out) / x.len() as f32 + epsilon).sqrt()
}

#[inline(always)]
fn forward<V: Vector>(x: View, gain: &[f32], bias: Option<&[f32]>, epsilon: f32, mut out: ViewMut) {
    for index in 0..x.rows() {
        let out = out.row(index);
        let inverse = V::splat(centre::<V>(x.row(index), epsilon, out));
        match bias {
            Some(bias) => for_lanes!(V, at in out.len(), {
                at.store(out, at.load::<V>(out).mul(inverse).mul_add(at.load(gain), at.load(bias)))
            }),
            None => {
                for_lanes!(V, at in out.len(), { at.store(out, at.load::<V>(out).mul(inverse).mul(at.load(gain))) })
            }
        }
    }
}

/// `shares` gets each row's share of the gain's gradient.
#[inline(always)]
fn backward<V: Vector>(x: View, gain: &[f32], epsilon: f32, d_out: View, mut d_x: ViewMut, mut shares: ViewMut) {
    let cols = x.cols();
    for index in 0..x.rows() {
        let (d_out, d_x, normed) = (d_out.row(index), d_x.row(index), shares.row(index));
        let inverse = centre::<V>(x.row(index), epsilon, normed);
        math::scale::<V>(normed, inverse);
        for_lanes!(V, at in cols, { at.store(d_x, at.load::<V>(d_out).mul(at.load(gain))) });
        let mean = V::splat(math::sum::<V>(d_x) / cols as f32);
        let slope = V::splat(math::dot::<V>(d_x, normed) / cols as f32);
        for_lanes!(V, at in cols, {
            let value = at.load::<V>(normed);
            at.store(d_x, at.load::<V>(d_x).sub(value.mul_add(slope, mean)).mul(V::splat(inverse)));
            at.store(normed, value.mul(at.load(d_out)));
        });
    }
}
