//! The transformer's self-attention.
//!
//! A task works on one head of one sequence, a block of queries at a time. Only that block's scores exist, so memory
//! grows linearly with the sequence. Each row of scores is whole, so the softmax needs no second pass.

mod relative;

use std::ops::Range;

use super::Cpu;
use super::arena::Block;
use super::gemm::Operand::{self, Plain, Transposed};
use super::gemm::Packed;
use super::rows::drop_values;
use super::simd::math::{self, softmax_backward};
use super::simd::{Lanes, MAX_LANES, Narrow, Vector, with_simd};
use super::view::{View, ViewMut, chunks, fetch};
use crate::backend::{SelfAttention, Write};

const BLOCK_QUERIES: usize = 96;
/// Under a window, fewer queries at a time compute fewer scores that lie outside it.
const LOCAL_QUERIES: usize = 48;
/// The forward pass splits a longer sequence into several tasks, each of which packs the keys again.
const TASK_QUERIES: usize = 8 * BLOCK_QUERIES;
/// A shorter sequence stays in `f32` rather than int16, as finding its scales would cost more than the products save.
const LEAST_SCALED: usize = 64;

const QUERIES: usize = 0;
const KEYS: usize = 1;
const VALUES: usize = 2;

/// Positions in a sequence.
type Positions = Range<usize>;

#[derive(Clone)]
struct Head<'a> {
    cpu: &'a Cpu,
    attention: SelfAttention<'a, Cpu>,
    rows: Range<usize>,
    index: usize,
    size: usize,
}

/// A value for each pair of a query and a key. Zeros fill each row out to whole panels, so that no product or softmax
/// has a ragged end.
struct Scores {
    values: Block,
    queries: Positions,
    keys: Positions,
    stride: usize,
}

impl Scores {
    fn view(&self) -> View<'_> {
        View::dense(&self.values, self.queries.len(), self.stride).columns(0..self.keys.len())
    }

    /// Each query's position and its row.
    fn rows_mut(&mut self) -> impl Iterator<Item = (usize, &mut [f32])> {
        self.queries.clone().zip(self.values.chunks_exact_mut(self.stride))
    }

    /// Sets the scores of the keys that are more than `window` from their query.
    fn fill_outside(&mut self, window: usize, value: f32) {
        let (first, count) = (self.keys.start, self.keys.len());
        for (query, row) in self.rows_mut() {
            row[..(query - first).saturating_sub(window)].fill(value);
            row[count.min(query - first + window + 1)..count].fill(value);
        }
    }
}

fn blocks(positions: &Positions, size: usize) -> impl Iterator<Item = Positions> + use<> {
    let first = positions.start;
    chunks(positions.len(), size).map(move |block| first + block.start..first + block.end)
}

impl<'a> Head<'a> {
    /// This head's columns among the queries, keys or values.
    fn columns(&self, part: usize) -> Range<usize> {
        let start = (part * self.attention.heads + self.index) * self.size;
        start..start + self.size
    }

    fn input(&self, part: usize, at: &Positions) -> View<'a> {
        View::from(self.attention.qkv).row_range(self.rows.clone()).row_range(at.clone()).columns(self.columns(part))
    }

    fn pack(&self, operand: Operand) -> Packed {
        let pays = |&format: &Narrow| format == Narrow::Bf16 || self.rows.len() >= LEAST_SCALED;
        self.cpu.pack_here_as(self.cpu.mixed().filter(pays), operand)
    }

    /// The window, if it hides any key of this sequence.
    fn window(&self) -> Option<usize> {
        self.attention.window.filter(|&window| window < self.rows.len() - 1)
    }

    /// Splits `queries` into runs, each with the keys that it reads. Global attention has one run.
    fn runs(&self, queries: &Positions) -> impl Iterator<Item = (Positions, Positions)> {
        let len = self.rows.len();
        let (size, reach) = self.window().map_or((len, len), |window| (LOCAL_QUERIES, window));
        blocks(queries, size).map(move |run| (run.clone(), run.start.saturating_sub(reach)..len.min(run.end + reach)))
    }

    /// The keys or the values as the right side of [`Self::dots`].
    fn pack_for_dots(&self, part: usize, keys: &Positions) -> Packed {
        self.pack(Transposed(self.input(part, keys))).filled_out()
    }

    fn dots(&self, left: View, right: &Packed, queries: &Positions, keys: &Positions) -> Scores {
        let stride = keys.len().next_multiple_of(self.cpu.panel_width());
        let mut values = self.cpu.arena.take(queries.len() * stride);
        self.cpu.multiply_here(Plain(left), right, Write::Set, ViewMut::dense(&mut values, queries.len(), stride));
        Scores { values, queries: queries.clone(), keys: keys.clone(), stride }
    }

    fn prefetch(&self, queries: &Positions, keys: &Positions) {
        for (part, at) in [(QUERIES, queries), (KEYS, keys), (VALUES, keys)] {
            with_simd!(self.cpu.isa, fetch(self.input(part, at)));
        }
    }

    fn probabilities(&self, packed_keys: &Packed, queries: &Positions, keys: &Positions) -> Scores {
        let mut scores = self.dots(self.input(QUERIES, queries), packed_keys, queries, keys);
        if let Some(table) = self.attention.relative {
            relative::add_scores(self, table.into(), &mut scores);
        }
        if let Some(window) = self.window() {
            scores.fill_outside(window, f32::NEG_INFINITY);
        }
        with_simd!(self.cpu.isa, softmax_rows(&mut scores.values, scores.stride, keys.len(), self.attention.scale));
        if let Some(window) = self.window() {
            // Our `exp` never quite reaches 0.
            scores.fill_outside(window, 0.0);
        }
        scores
    }

    fn drop_out(&self, scores: &mut Scores) {
        let (Some(dropout), keys) = (self.attention.dropout, scores.keys.clone()) else { return };
        for (query, row) in scores.rows_mut() {
            let head_row = (self.rows.start + query) * self.attention.heads + self.index;
            let first = head_row.wrapping_mul(self.attention.sequences.longest()).wrapping_add(keys.start);
            with_simd!(self.cpu.isa, drop_values(dropout, first, &mut row[..keys.len()]));
        }
    }

    /// `out` has the rows of `queries`.
    fn forward(&self, queries: &Positions, mut out: ViewMut) {
        for (run, keys) in self.runs(queries) {
            self.prefetch(&run, &keys);
            let (packed_keys, values) = (self.pack_for_dots(KEYS, &keys), self.pack(Plain(self.input(VALUES, &keys))));
            for queries in blocks(&run, BLOCK_QUERIES) {
                let mut probabilities = self.probabilities(&packed_keys, &queries, &keys);
                self.drop_out(&mut probabilities);
                self.cpu.multiply_here(Plain(probabilities.view()), &values, Write::Set, out.take_rows(queries.len()));
            }
        }
    }

    /// The blocks add to the keys' and values' gradients in order, so their size changes no sum.
    fn backward(&self, d_out: View, mut d_qkv: [ViewMut; 3], mut d_relative: Option<ViewMut>) {
        let (cpu, len, size) = (self.cpu, self.rows.len(), self.size);
        for (run, keys) in self.runs(&(0..len)) {
            self.prefetch(&run, &keys);
            let [packed_keys, packed_values] = [KEYS, VALUES].map(|part| self.pack_for_dots(part, &keys));
            let plain_keys = self.pack(Plain(self.input(KEYS, &keys)));
            for queries in blocks(&run, BLOCK_QUERIES) {
                let d_out = d_out.row_range(queries.clone());
                let mut probabilities = self.probabilities(&packed_keys, &queries, &keys);
                let mut d_scores = self.dots(d_out, &packed_values, &queries, &keys);
                self.drop_out(&mut d_scores);
                for ((_, row), (_, d_row)) in probabilities.rows_mut().zip(d_scores.rows_mut()) {
                    with_simd!(cpu.isa, softmax_backward(row, d_row, self.attention.scale));
                }
                self.drop_out(&mut probabilities);

                let d_queries = d_qkv[QUERIES].part(queries.clone(), 0..size);
                cpu.multiply_here(Plain(d_scores.view()), &plain_keys, Write::Set, d_queries);
                let write = if queries.start == 0 { Write::Set } else { Write::Add };
                for (part, left, right) in
                    [(VALUES, &probabilities, d_out), (KEYS, &d_scores, self.input(QUERIES, &queries))]
                {
                    if write == Write::Set {
                        d_qkv[part].part(keys.end..len, 0..size).fill(0.0);
                    }
                    let out = d_qkv[part].part(keys.clone(), 0..size);
                    cpu.multiply_here(Transposed(left.view()), &self.pack(Plain(right)), write, out);
                }
                if let (Some(table), Some(d_table)) = (self.attention.relative, &mut d_relative) {
                    relative::add_gradients(self, table.into(), &d_scores, &mut d_qkv, d_table);
                }
            }
        }
    }
}

/// Replaces the first `len` values of each row by `softmax(scale · values)`; the others stay 0. Each stage goes over
/// all rows, so that one row's chain of dependent steps does not hold up the next row.
#[inline(always)]
fn softmax_rows<V: Vector>(rows: &mut [f32], stride: usize, len: usize, scale: f32) {
    let (filled, at) = (len.next_multiple_of(V::LANES), Lanes { start: 0, count: V::LANES });
    // Negative in the lanes of the last register that hold a key.
    let places: [f32; MAX_LANES] = std::array::from_fn(|lane| (filled - V::LANES + lane) as f32 - len as f32);
    let (places, last) = (at.load::<V>(&places), at.after(filled - V::LANES));
    let mut figures = [0.0; BLOCK_QUERIES];
    for (row, figure) in rows.chunks_exact_mut(stride).zip(&mut figures) {
        let mut highest = places.if_negative(last.load(row), V::splat(f32::NEG_INFINITY));
        last.store(row, highest);
        for values in row[..last.start].chunks_exact(V::LANES) {
            highest = highest.max(at.load(values));
        }
        *figure = highest.highest();
    }
    for (row, figure) in rows.chunks_exact_mut(stride).zip(&mut figures) {
        let (highest, mut total) = (V::splat(*figure), V::splat(0.0));
        for values in row[..filled].chunks_exact_mut(V::LANES) {
            let power = math::exp(at.load::<V>(values).sub(highest).mul(V::splat(scale)));
            at.store(values, power);
            total = total.add(power);
        }
        *figure = 1.0 / total.sum();
    }
    for (row, &figure) in rows.chunks_exact_mut(stride).zip(&figures) {
        last.store(row, places.if_negative(last.load(row), V::splat(0.0)));
        math::scale::<V>(&mut row[..filled], figure);
    }
}

impl Cpu {
    /// Every head of every sequence that has rows, each with its part of `out`.
    fn heads<'a>(
        &'a self,
        attention: SelfAttention<'a, Self>,
        out: ViewMut<'a>,
    ) -> impl Iterator<Item = (Head<'a>, ViewMut<'a>)> + Send {
        assert_eq!(attention.qkv.cols(), 3 * out.cols());
        let size = out.cols() / attention.heads;
        out.by_sequence(attention.sequences).filter(|(rows, _)| !rows.is_empty()).flat_map(move |(rows, out)| {
            let head = move |index| Head { cpu: self, attention, rows: rows.clone(), index, size };
            out.column_chunks(size).enumerate().map(move |(index, (_, out))| (head(index), out))
        })
    }

    pub(super) fn run_self_attention(&self, attention: SelfAttention<Self>, out: ViewMut) {
        let tasks = self.heads(attention, out).flat_map(|(head, out)| {
            out.row_chunks(TASK_QUERIES).map(move |(queries, out)| (head.clone(), queries, out))
        });
        self.pool.for_each(tasks, |(head, queries, out)| head.forward(&queries, out));
    }

    pub(super) fn run_self_attention_backward(
        &self,
        attention: SelfAttention<Self>,
        d_out: View,
        mut d_qkv: ViewMut,
        d_relative: Option<ViewMut>,
    ) {
        assert_eq!(attention.relative.is_some(), d_relative.is_some());
        let mut shares = d_relative.as_ref().map(|_| relative::Shares::new(self, attention));
        let mut each_share = shares.as_mut().map(relative::Shares::by_head);
        let [queries, keys, values] = [(); 3].map(|()| self.heads(attention, d_qkv.take_columns(d_out.cols())));
        let tasks = queries.zip(keys).zip(values).map(move |(((head, d_queries), (_, d_keys)), (_, d_values))| {
            (head, [d_queries, d_keys, d_values], each_share.as_mut().and_then(Iterator::next))
        });
        self.pool.for_each(tasks, |(head, d_qkv, mut share)| {
            share.iter_mut().for_each(|share| share.fill(0.0));
            head.backward(d_out.row_range(head.rows.clone()).columns(head.columns(QUERIES)), d_qkv, share);
        });
        if let (Some(shares), Some(d_relative)) = (shares, d_relative) {
            shares.sum_into(self, d_relative);
        }
    }
}
