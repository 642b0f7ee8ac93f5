//! The weights of additive attention, for one step over its own sequence.
//!
//! `tanh(q + k) = 1 − 2u` with `u = 1 / (1 + e^2q · e^2k)`, so a sequence needs n·d exponentials rather than n²·d.
//!
//! Keys lie in blocks of [`BLOCK`]: a register of each in turn, then the next register of each.

use crate::backend::cpu::Cpu;
use crate::backend::cpu::arena::Block;
use crate::backend::cpu::simd::{Lanes, Vector, for_lanes, math, with_simd};
use crate::backend::cpu::view::{View, ViewMut, fetch};

/// `exp` clamps `2k` at ±87. Beside a query within this bound, such a key saturates tanh either way.
const TAME_QUERY: f32 = 34.0;
/// The keys that share one reading of the query.
const BLOCK: usize = 4;

pub struct Keys<'a> {
    keys: View<'a>,
    /// Whether `u` may be good to only 11 bits.
    rough: bool,
    /// `e^2k`, in blocks.
    raised: Block,
    /// Whether `raised` has a query in it as well, since that was not tame.
    holds_query: bool,
    /// Three rows of whole registers: the vector, the query, and `e^2q`.
    rows: Block,
}

impl<'a> Keys<'a> {
    pub fn new(cpu: &Cpu, keys: View<'a>, vector: &[f32], rough: bool) -> Self {
        with_simd!(cpu.isa, new(cpu, keys, vector, rough))
    }

    /// Zeros for [`Self::backward`] to add to.
    pub fn zero_sums(&self, cpu: &Cpu) -> Block {
        cpu.arena.zeros(self.raised.len())
    }

    /// Sets `raised` to `e^2(k + q)` with the current query, or else to `e^2k`.
    #[inline(always)]
    fn raise<V: Vector>(&mut self, with_query: bool) {
        let width = self.rows.len() / 3;
        let (query, factor) = (&self.rows[width..], V::splat(2.0));
        for index in 0..self.keys.rows() {
            fetch::<V>(self.keys.row_range(index + 1..self.keys.rows().min(index + 2)));
            let (key, raised) = (self.keys.row(index), &mut self.raised[first::<V>(index, width)..]);
            for_lanes!(V, at in key.len(), {
                let sum = if with_query { at.load::<V>(key).add(at.load(query)) } else { at.load(key) };
                Lanes { start: BLOCK * at.start, count: V::LANES }.store(raised, math::exp(sum.mul(factor)));
            });
        }
        self.holds_query = with_query;
    }

    /// Returns the vector, and the two factors of each `e^2(q + k)`.
    #[inline(always)]
    fn ask<V: Vector>(&mut self, query: &[f32]) -> [&[f32]; 3] {
        let width = self.rows.len() / 3;
        let (kept, raised_query) = self.rows[width..].split_at_mut(width);
        let mut largest = V::splat(0.0);
        for_lanes!(V, at in query.len(), {
            let values = at.load::<V>(query);
            largest = largest.max(values.abs());
            Lanes { count: V::LANES, ..at }.store(raised_query, math::exp(values.add(values)));
        });
        let wild = largest.highest() > TAME_QUERY;
        if wild {
            kept[..query.len()].copy_from_slice(query);
            raised_query.fill(1.0);
        }
        if wild || self.holds_query {
            self.raise::<V>(wild);
        }
        [&self.rows[..width], &self.rows[2 * width..], &self.raised]
    }

    /// Writes a weight for each key.
    #[inline(always)]
    pub fn weigh<V: Vector>(&mut self, query: &[f32], weights: &mut [f32]) {
        if self.rough {
            scores::<V, true>(self.ask::<V>(query), weights)
        } else {
            scores::<V, false>(self.ask::<V>(query), weights)
        }
        math::softmax::<V>(weights, 2.0);
    }

    /// From the gradients of the scores, writes those of the query and the vector, and adds to `sums`.
    #[inline(always)]
    pub fn backward<V: Vector>(
        &mut self,
        query: &[f32],
        d_scores: &[f32],
        d_query: &mut [f32],
        d_vector: &mut [f32],
        sums: &mut [f32],
    ) {
        let ([vector, raised_query, raised], d, one) = (self.ask::<V>(query), query.len(), V::splat(1.0));
        let (d_query, d_vector, block_len) = (&mut d_query[..d], &mut d_vector[..d], BLOCK * vector.len());
        d_query.fill(0.0);
        d_vector.fill(0.0);
        let blocks = raised.chunks_exact(block_len).zip(sums.chunks_exact_mut(block_len));
        for ((raised, sums), given) in blocks.zip(d_scores.chunks(BLOCK)) {
            let mut d_scores = [V::splat(0.0); BLOCK];
            for (d_score, &given) in d_scores.iter_mut().zip(given) {
                *d_score = V::splat(given);
            }
            for_lanes!(V, at in d, {
                let raised = &raised[BLOCK * at.start..][..BLOCK * V::LANES];
                let sums = &mut sums[BLOCK * at.start..][..BLOCK * V::LANES];
                let (query, mut slopes, mut total) = (at.load::<V>(raised_query), at.load(d_query), at.load::<V>(d_vector));
                for (key, d_score) in d_scores.into_iter().enumerate() {
                    let key = Lanes::register::<V>(key);
                    let u = one.div(query.mul_add(key.load(raised), one));
                    let (weighted, rest) = (u.mul(d_score), one.sub(u));
                    key.store(sums, weighted.mul_add(rest, key.load(sums)));
                    (slopes, total) = (weighted.mul_add(rest, slopes), total.add(weighted));
                }
                at.store(d_query, slopes);
                at.store(d_vector, total);
            });
        }
        // tanh is 1 − 2u, and its slope 4u (1 − u).
        let total = V::splat(math::sum::<V>(d_scores));
        for_lanes!(V, at in d, {
            at.store(d_query, at.load::<V>(d_query).mul(at.load(vector)).mul(V::splat(4.0)));
            at.store(d_vector, at.load::<V>(d_vector).mul_add(V::splat(-2.0), total));
        });
    }

    /// Writes the keys' gradients, once every step has added to `sums`.
    pub fn gradients(&self, cpu: &Cpu, sums: &[f32], d_keys: ViewMut) {
        with_simd!(cpu.isa, gradients(&self.rows[..self.rows.len() / 3], sums, d_keys));
    }
}

#[inline(always)]
fn new<'a, V: Vector>(cpu: &Cpu, keys: View<'a>, vector: &[f32], rough: bool) -> Keys<'a> {
    let width = keys.cols().next_multiple_of(V::LANES);
    let mut raised = cpu.arena.take(keys.rows().next_multiple_of(BLOCK) * width);
    raised[keys.rows() / BLOCK * BLOCK * width..].fill(0.0);
    let mut rows = cpu.arena.zeros(3 * width);
    rows[..vector.len()].copy_from_slice(vector);
    let mut keys = Keys { keys, rough, raised, holds_query: false, rows };
    keys.raise::<V>(false);
    keys
}

/// Where a key's first register lies.
#[inline(always)]
fn first<V: Vector>(key: usize, width: usize) -> usize {
    key / BLOCK * BLOCK * width + key % BLOCK * V::LANES
}

/// Half of each score `Σv − 2 v·u`, less the constant, which softmax ignores.
#[inline(always)]
fn scores<V: Vector, const ROUGH: bool>([vector, raised_query, raised]: [&[f32]; 3], out: &mut [f32]) {
    let (one, at) = (V::splat(1.0), Lanes::register::<V>(0));
    for (block, out) in raised.chunks_exact(BLOCK * vector.len()).zip(out.chunks_mut(BLOCK)) {
        let mut sums = [V::splat(0.0); BLOCK];
        let registers = raised_query.chunks_exact(V::LANES).zip(vector.chunks_exact(V::LANES));
        for (keys, (query, vector)) in block.chunks_exact(BLOCK * V::LANES).zip(registers) {
            for (key, sum) in sums.iter_mut().enumerate() {
                let below = at.load::<V>(query).mul_add(Lanes::register::<V>(key).load(keys), one);
                *sum = if ROUGH { below.rough_reciprocal() } else { one.div(below) }.mul_add(at.load(vector), *sum);
            }
        }
        let mut totals = [0.0; BLOCK];
        for (total, sum) in totals.iter_mut().zip(sums) {
            *total = -sum.sum();
        }
        match out.first_chunk_mut() {
            Some(whole) => *whole = totals,
            None => out.iter_mut().zip(totals).for_each(|(out, total)| *out = total),
        }
    }
}

#[inline(always)]
fn gradients<V: Vector>(vector: &[f32], sums: &[f32], mut d_keys: ViewMut) {
    for index in 0..d_keys.rows() {
        let (d_key, sums) = (d_keys.row(index), &sums[first::<V>(index, vector.len())..]);
        for_lanes!(V, at in d_key.len(), {
            let sum = Lanes { start: BLOCK * at.start, count: V::LANES }.load::<V>(sums);
            at.store(d_key, sum.mul(at.load(vector)).mul(V::splat(4.0)));
        });
    }
}
