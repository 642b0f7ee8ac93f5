//! GeGLU and tanh.

use super::Cpu;
use super::simd::{Vector, for_lanes, math, with_simd};
use super::view::{View, ViewMut};
use crate::backend::{Mat, MatMut};

impl Cpu {
    pub(super) fn run_geglu(&self, x: Mat<Self>, out: MatMut<Self>) {
        assert_eq!(x.cols(), 2 * out.cols());
        self.map_rows(x, out, &|x, mut out| {
            (0..x.rows()).for_each(|index| with_simd!(self.isa, geglu(x.row(index), out.row(index))));
        });
    }

    pub(super) fn run_geglu_backward(&self, x: View, d_out: View, d_x: ViewMut) {
        assert_eq!((x.size(), x.size()), ((d_out.rows(), 2 * d_out.cols()), d_x.size()));
        self.for_rows(d_x, |index, row| with_simd!(self.isa, geglu_backward(x.row(index), d_out.row(index), row)));
    }

    pub(super) fn run_tanh(&self, x: View, out: ViewMut) {
        assert_eq!(x.size(), out.size());
        self.for_rows(out, |index, row| with_simd!(self.isa, tanh(x.row(index), row)));
    }

    pub(super) fn run_tanh_backward(&self, x: View, d: ViewMut) {
        assert_eq!(x.size(), d.size());
        self.for_rows(d, |index, row| with_simd!(self.isa, tanh_backward(x.row(index), row)));
    }
}

#[inline(always)]
fn geglu<V: Vector>(x: &[f32], out: &mut [f32]) {
    let (a, b) = x.split_at(out.len());
    for_lanes!(V, at in a.len(), { at.store(out, math::gelu(at.load::<V>(a)).mul(at.load(b))) });
}

#[inline(always)]
fn geglu_backward<V: Vector>(x: &[f32], d_out: &[f32], d_x: &mut [f32]) {
    let ((a, b), (d_a, d_b)) = (x.split_at(d_out.len()), d_x.split_at_mut(d_out.len()));
    for_lanes!(V, at in a.len(), {
        let (a, d) = (at.load::<V>(a), at.load::<V>(d_out));
        at.store(d_a, math::gelu_slope(a).mul(at.load(b)).mul(d));
        at.store(d_b, math::gelu(a).mul(d));
    });
}

#[inline(always)]
fn tanh<V: Vector>(x: &[f32], out: &mut [f32]) {
    for_lanes!(V, at in x.len(), { at.store(out, math::tanh(at.load::<V>(x))) });
}

#[inline(always)]
fn tanh_backward<V: Vector>(x: &[f32], d: &mut [f32]) {
    for_lanes!(V, at in x.len(), {
        let y = math::tanh(at.load::<V>(x));
        at.store(d, V::splat(1.0).sub(y.mul(y)).mul(at.load(d)));
    });
}
