//! Additive attention of one step over its own sequence.
//!
//! `tanh(q + k) = 1 − 2u` with `u = 1 / (1 + e^2q · e^2k)`, so a sequence needs n·d exponentials rather than n²·d.

use std::ops::Range;

use crate::backend::Attend;
use crate::backend::cpu::Cpu;
use crate::backend::cpu::arena::Block;
use crate::backend::cpu::simd::{Lanes, Vector, for_lanes, math, with_simd};
use crate::backend::cpu::view::{View, ViewMut};

/// `exp` clamps `2k` at ±87. Beside a query within this bound, such a key saturates tanh either way.
const TAME_QUERY: f32 = 30.0;

/// What a sequence's steps attend to.
pub struct Memory<'a> {
    keys: View<'a>,
    vector: &'a [f32],
    pub values: View<'a>,
    /// `e^2k`.
    raised_keys: Block,
    /// `e^2q`, then `u` for one key.
    scratch: Block,
}

impl<'a> Memory<'a> {
    pub fn new(cpu: &Cpu, attend: Attend<'a, Cpu>, rows: Range<usize>) -> Self {
        let keys = View::from(attend.keys).row_range(rows.clone());
        let mut raised_keys = cpu.arena.take(keys.rows() * keys.cols());
        for (index, raised) in raised_keys.chunks_mut(keys.cols()).enumerate() {
            with_simd!(cpu.isa, raise(keys.row(index), raised));
        }
        let (vector, values) = (View::from(attend.vector).row(0), View::from(attend.values).row_range(rows));
        Self { keys, vector, values, raised_keys, scratch: cpu.arena.take(2 * keys.cols()) }
    }

    /// Makes `query` the current one, and says whether the product form holds for it.
    #[inline(always)]
    fn ask<V: Vector>(&mut self, query: &[f32]) -> bool {
        raise::<V>(query, &mut self.scratch[..query.len()]);
        query.iter().fold(true, |tame, value| tame & (value.abs() <= TAME_QUERY))
    }

    /// `u` for the current query and key `index`.
    #[inline(always)]
    fn falling<V: Vector>(&mut self, query: &[f32], tame: bool, index: usize) -> &[f32] {
        let (d, one) = (query.len(), V::splat(1.0));
        let (raised_query, out) = self.scratch.split_at_mut(d);
        let out = &mut out[..d];
        if tame {
            let raised_key = &self.raised_keys[index * d..][..d];
            for_lanes!(V, at in d, {
                at.store(out, one.div(at.load::<V>(raised_query).mul_add(at.load(raised_key), one)));
            });
        } else {
            let key = self.keys.row(index);
            for_lanes!(V, at in d, {
                at.store(out, math::sigmoid(at.load::<V>(query).add(at.load(key)).mul(V::splat(-2.0))));
            });
        }
        out
    }

    /// Writes the attention `weights`, and the values mixed by them.
    #[inline(always)]
    pub fn attend<V: Vector>(&mut self, query: &[f32], weights: &mut [f32], mixed: &mut [f32]) {
        let (tame, vector) = (self.ask::<V>(query), self.vector);
        for (index, weight) in weights.iter_mut().enumerate() {
            // The score is Σv − 2 v·u, and softmax ignores the constant.
            *weight = -math::dot::<V>(self.falling::<V>(query, tame, index), vector);
        }
        math::softmax::<V>(weights, 2.0);
        mix::<V>(weights, self.values, mixed);
    }

    /// From the gradients of the scores, writes those of the query and the vector, and adds to those of the keys.
    #[inline(always)]
    pub fn scores_backward<V: Vector>(
        &mut self,
        query: &[f32],
        d_scores: &[f32],
        d_query: &mut [f32],
        d_vector: &mut [f32],
        d_keys: &mut ViewMut,
    ) {
        let (d, one) = (query.len(), V::splat(1.0));
        let (tame, vector) = (self.ask::<V>(query), &self.vector[..d]);
        let (d_query, d_vector) = (&mut d_query[..d], &mut d_vector[..d]);
        d_query.fill(0.0);
        d_vector.fill(0.0);
        for (index, &d_score) in d_scores.iter().enumerate() {
            let (falling, d_key) = (self.falling::<V>(query, tame, index), &mut d_keys.row(index)[..d]);
            for_lanes!(V, at in d, {
                let u = at.load::<V>(falling);
                let d_sum = u.mul(one.sub(u)).mul(at.load(vector)).mul(V::splat(4.0 * d_score));
                at.store(d_vector, u.mul_add(V::splat(-2.0), one).mul_add(V::splat(d_score), at.load(d_vector)));
                at.store(d_query, d_sum.add(at.load(d_query)));
                at.store(d_key, d_sum.add(at.load(d_key)));
            });
        }
    }
}

#[inline(always)]
fn raise<V: Vector>(x: &[f32], out: &mut [f32]) {
    for_lanes!(V, at in x.len(), { at.store(out, math::exp(at.load::<V>(x).mul(V::splat(2.0)))) });
}

/// `out = Σ_j weights[j] · values[j]`.
#[inline(always)]
fn mix<V: Vector>(weights: &[f32], values: View, out: &mut [f32]) {
    const REGISTERS: usize = 8;
    let width = REGISTERS * V::LANES;
    if out.len() < width {
        out.fill(0.0);
        for (index, &weight) in weights.iter().enumerate() {
            math::add_scaled::<V>(out, weight, values.row(index));
        }
        return;
    }
    for start in (0..out.len()).step_by(width) {
        // The last stretch overlaps the one before, rather than fall short of a whole one.
        let start = start.min(out.len() - width);
        let at = |register: usize| Lanes { start: register * V::LANES, count: V::LANES };
        let mut sums = [V::splat(0.0); REGISTERS];
        for (index, &weight) in weights.iter().enumerate() {
            let row = &values.row(index)[start..][..width];
            for (register, sum) in sums.iter_mut().enumerate() {
                *sum = at(register).load::<V>(row).mul_add(V::splat(weight), *sum);
            }
        }
        for (register, sum) in sums.into_iter().enumerate() {
            at(register).store(&mut out[start..], sum);
        }
    }
}
