//! The convolution with its rectifier, and max-pooling.

mod direct;
mod toom_cook;

use super::Cpu;
use super::gemm::Panels;
use super::rows::{drop_values, write_row};
use super::simd::{Narrow, Vector, for_lanes, math, with_simd};
use super::view::{View, ViewMut};
use crate::backend::{Convolution, Rectifier, Sequences, Write};

impl Cpu {
    pub(super) fn takes_tiles(&self, convolution: &Convolution<Self>) -> bool {
        toom_cook::suits(convolution)
            && self.panels_of(convolution.weight, convolution.width) != Panels::Narrow(Narrow::Int8)
    }

    pub(super) fn run_convolve(
        &self,
        convolution: &Convolution<Self>,
        x: View,
        rectifier: &Rectifier<Self>,
        out: ViewMut,
    ) {
        let (bias, residual) = (View::from(rectifier.bias).row(0), rectifier.residual.map(View::from));
        let finish = |index, product: &[f32], out: &mut [f32]| {
            let residual = residual.map(|residual| residual.row(index));
            with_simd!(self.isa, rectify(rectifier, index, product, bias, residual, out));
        };
        if self.takes_tiles(convolution) {
            self.convolve_by_tiles(convolution, x, out, finish);
        } else {
            self.convolve_directly(convolution, x, out, finish);
        }
    }

    pub(super) fn run_rectifier_backward(
        &self,
        rectifier: &Rectifier<Self>,
        out: View,
        d_out: View,
        d_product: ViewMut,
    ) {
        assert_eq!((out.size(), d_out.size()), (d_product.size(), d_product.size()));
        let (slope, residual) = (rectifier.slope(), rectifier.residual.map(View::from));
        self.for_rows(d_product, |index, d_product| {
            let residual = residual.map(|residual| residual.row(index));
            with_simd!(self.isa, rectify_backward(slope, out.row(index), residual, d_out.row(index), d_product));
        });
    }

    pub(super) fn run_convolve_backward(
        &self,
        convolution: &Convolution<Self>,
        x: View,
        d_product: View,
        d_weight: ViewMut,
        write: Write,
        d_x: ViewMut,
    ) {
        let finish = |_, gradient: &[f32], d_x: &mut [f32]| with_simd!(self.isa, write_row(gradient, 1.0, write, d_x));
        if toom_cook::suits(convolution) {
            self.convolve_backward_by_tiles(convolution, x, d_product, d_weight, d_x, finish);
        } else {
            self.convolve_backward_directly(convolution, x, d_product, d_weight, d_x, finish);
        }
    }

    pub(super) fn run_max_pool(&self, x: View, sequences: &Sequences<Self>, out: ViewMut) {
        assert_eq!((sequences.count(), x.cols()), out.size());
        self.for_rows(out, |index, out| with_simd!(self.isa, highest(x.row_range(sequences.range(index)), out)));
    }

    pub(super) fn run_max_pool_backward(&self, x: View, sequences: &Sequences<Self>, d_out: View, d_x: ViewMut) {
        assert_eq!((x.size(), d_out.rows()), (d_x.size(), sequences.count()));
        self.pool.for_each(d_x.by_sequence(sequences).enumerate(), |(index, (rows, d_x))| {
            with_simd!(self.isa, highest_backward(x.row_range(rows), d_out.row(index), d_x));
        });
    }
}

#[inline(always)]
fn rectify<V: Vector>(
    rectifier: &Rectifier<Cpu>,
    index: usize,
    product: &[f32],
    bias: &[f32],
    residual: Option<&[f32]>,
    out: &mut [f32],
) {
    for_lanes!(V, at in out.len(), {
        let sum = at.load::<V>(product).add(at.load(bias));
        at.store(out, sum.if_negative(V::splat(0.0), sum.mul(V::splat(rectifier.scale))));
    });
    if let Some(dropout) = rectifier.dropout {
        drop_values::<V>(dropout, index * out.len(), out);
    }
    if let Some(residual) = residual {
        math::add_scaled::<V>(out, 1.0, residual);
    }
}

#[inline(always)]
fn rectify_backward<V: Vector>(
    slope: f32,
    out: &[f32],
    residual: Option<&[f32]>,
    d_out: &[f32],
    d_product: &mut [f32],
) {
    let zero = V::splat(0.0);
    for_lanes!(V, at in out.len(), {
        let floor = if let Some(residual) = residual { at.load(residual) } else { zero };
        at.store(d_product, floor.sub(at.load(out)).if_negative(at.load::<V>(d_out).mul(V::splat(slope)), zero));
    });
}

#[inline(always)]
fn highest<V: Vector>(x: View, out: &mut [f32]) {
    if x.rows() == 0 {
        return out.fill(0.0);
    }
    for_lanes!(V, at in out.len(), {
        let mut best = at.load::<V>(x.row(0));
        for index in 1..x.rows() {
            let next = at.load::<V>(x.row(index));
            best = best.sub(next).if_negative(next, best);
        }
        at.store(out, best);
    });
}

#[inline(always)]
fn highest_backward<V: Vector>(x: View, d_out: &[f32], mut d_x: ViewMut) {
    if x.rows() == 0 {
        return;
    }
    let zero = V::splat(0.0);
    for_lanes!(V, at in d_out.len(), {
        let mut best = at.load::<V>(x.row(0));
        for index in 1..x.rows() {
            let next = at.load::<V>(x.row(index));
            best = best.sub(next).if_negative(next, best);
        }
        // The first row that reaches the best takes the gradient, and leaves none for its equals.
        let mut left = at.load::<V>(d_out);
        for index in 0..x.rows() {
            let shortfall = at.load::<V>(x.row(index)).sub(best);
            at.store(d_x.row(index), shortfall.if_negative(zero, left));
            left = shortfall.if_negative(left, zero);
        }
    });
}
