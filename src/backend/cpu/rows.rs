//! Operations that treat each row, or each column, on its own.

use super::Cpu;
use super::simd::{Vector, for_lanes, math, with_simd};
use super::view::{View, ViewMut};
use crate::backend::{Dropout, Mat, MatMut, RowTargets, Sequences, Write};

/// Values in a task: enough to pay for handing it to another thread.
const TASK_VALUES: usize = 1 << 14;

pub fn task_rows(cols: usize) -> usize {
    TASK_VALUES.div_ceil(cols.max(1))
}

impl Cpu {
    /// Runs `task` on each row of `out`, with its index.
    pub(super) fn for_rows(&self, out: ViewMut, task: impl Fn(usize, &mut [f32]) + Sync) {
        let size = task_rows(out.cols());
        self.pool.for_each(out.row_chunks(size), |(rows, mut out)| {
            rows.enumerate().for_each(|(local, row)| task(row, out.row(local)));
        });
    }

    /// Splits by columns, so that each sum over `rows` rows keeps its order whatever the threads.
    fn for_columns(&self, rows: usize, out: ViewMut, task: impl Fn(std::ops::Range<usize>, ViewMut) + Sync) {
        let size = out.cols().div_ceil(self.pool.threads()).max(task_rows(rows)).next_multiple_of(16);
        self.pool.for_each(out.column_chunks(size), |(cols, out)| task(cols, out));
    }

    pub(super) fn run_zero(&self, out: ViewMut) {
        self.for_rows(out, |_, row| row.fill(0.0));
    }

    pub(super) fn run_copy(&self, x: View, scale: f32, write: Write, out: ViewMut) {
        assert_eq!(x.size(), out.size());
        self.for_rows(out, |index, row| with_simd!(self.isa, write_row(x.row(index), scale, write, row)));
    }

    pub(super) fn run_gather(&self, table: Mat<Self>, rows: &[u32], write: Write, out: ViewMut) {
        assert_eq!((rows.len(), table.cols()), out.size());
        if let Some(stored) = table.data.coded().filter(|_| write == Write::Set) {
            return self.for_rows(out, |index, row| stored.read(table.shape.row(rows[index] as usize).start, row));
        }
        let table = View::from(table);
        self.for_rows(out, |index, row| {
            with_simd!(self.isa, write_row(table.row(rows[index] as usize), 1.0, write, row));
        });
    }

    pub(super) fn run_scatter_add(&self, d_out: View, rows: &[u32], d_table: ViewMut) {
        assert_eq!((rows.len(), d_table.cols()), d_out.size());
        self.for_columns(rows.len(), d_table, |cols, mut d_table| {
            for (index, &row) in rows.iter().enumerate() {
                let gradient = &d_out.row(index)[cols.clone()];
                with_simd!(self.isa, write_row(gradient, 1.0, Write::Add, d_table.row(row as usize)));
            }
        });
    }

    pub(super) fn run_sum_rows(&self, x: View, total: ViewMut) {
        assert_eq!((1, x.cols()), total.size());
        self.for_columns(x.rows(), total, |cols, mut total| {
            with_simd!(self.isa, add_rows(x.columns(cols), total.row(0)));
        });
    }

    pub(super) fn run_sum_sequences(&self, x: View, sequences: &Sequences<Self>, out: ViewMut) {
        assert_eq!((sequences.count(), x.cols()), out.size());
        self.for_rows(out, |index, total| {
            total.fill(0.0);
            with_simd!(self.isa, add_rows(x.row_range(sequences.range(index)), total));
        });
    }

    pub(super) fn run_dropout(&self, dropout: Dropout, x: ViewMut) {
        self.for_rows(x, |index, row| with_simd!(self.isa, drop_values(dropout, index * row.len(), row)));
    }

    pub(super) fn run_gelu(&self, x: Mat<Self>, out: MatMut<Self>) {
        assert_eq!(x.cols(), out.cols());
        self.map_rows(x, out, &|x, mut out| {
            (0..x.rows()).for_each(|index| with_simd!(self.isa, gelu(x.row(index), out.row(index))));
        });
    }

    pub(super) fn run_gelu_backward(&self, x: View, d: ViewMut) {
        assert_eq!(x.size(), d.size());
        self.for_rows(d, |index, row| with_simd!(self.isa, gelu_backward(x.row(index), row)));
    }

    pub(super) fn run_softmax_loss(&self, logits: ViewMut, targets: RowTargets<Self>, scale: f32, losses: ViewMut) {
        let (labels, sets) = (targets.labels, View::from(targets.sets));
        assert_eq!(sets.cols(), logits.cols());
        assert_eq!((logits.rows(), losses.rows()), (labels.len(), labels.len()));
        let size = task_rows(logits.cols());
        self.pool.for_each(
            logits.row_chunks(size).zip(losses.row_chunks(size)),
            |((rows, mut logits), (_, mut out))| {
                let mut scratch = vec![0.0; sets.cols()];
                for (index, &label) in labels[rows].iter().enumerate() {
                    let logits = logits.row(index);
                    out.row(index)[0] = match (label as usize).checked_sub(sets.cols()) {
                        None => with_simd!(self.isa, softmax_loss(logits, label as usize, scale)),
                        Some(set) => with_simd!(self.isa, set_loss(logits, sets.row(set), scale, &mut scratch)),
                    };
                }
            },
        );
    }
}

#[inline(always)]
pub fn write_row<V: Vector>(x: &[f32], scale: f32, write: Write, out: &mut [f32]) {
    match write {
        Write::Set => for_lanes!(V, at in out.len(), { at.store(out, at.load::<V>(x).mul(V::splat(scale))) }),
        Write::Add => math::add_scaled::<V>(out, scale, x),
    }
}

#[inline(always)]
fn add_rows<V: Vector>(x: View, total: &mut [f32]) {
    for index in 0..x.rows() {
        math::add_scaled::<V>(total, 1.0, x.row(index));
    }
}

/// The compiler vectorises the hash, given `V`'s instructions.
#[inline(always)]
pub fn drop_values<V: Vector>(dropout: Dropout, first_index: usize, values: &mut [f32]) {
    for (index, value) in values.iter_mut().enumerate() {
        *value *= dropout.factor(first_index.wrapping_add(index));
    }
}

#[inline(always)]
fn gelu<V: Vector>(x: &[f32], out: &mut [f32]) {
    for_lanes!(V, at in x.len(), { at.store(out, math::gelu(at.load::<V>(x))) });
}

#[inline(always)]
fn gelu_backward<V: Vector>(x: &[f32], d: &mut [f32]) {
    for_lanes!(V, at in x.len(), { at.store(d, math::gelu_slope(at.load::<V>(x)).mul(at.load(d))) });
}

#[inline(always)]
fn softmax_loss<V: Vector>(logits: &mut [f32], label: usize, scale: f32) -> f32 {
    let right = logits[label];
    let loss = math::softmax::<V>(logits, 1.0) - right;
    logits[label] -= 1.0;
    math::scale::<V>(logits, scale);
    scale * loss
}

/// The set has a softmax of its own, since its share of the whole may be too small for `f32`.
#[inline(always)]
fn set_loss<V: Vector>(logits: &mut [f32], set: &[f32], scale: f32, within: &mut [f32]) -> f32 {
    for ((within, &logit), &flag) in within.iter_mut().zip(&*logits).zip(set) {
        *within = if flag > 0.0 { logit } else { f32::NEG_INFINITY };
    }
    let loss = math::softmax::<V>(logits, 1.0) - math::softmax::<V>(within, 1.0);
    math::add_scaled::<V>(logits, -1.0, within);
    math::scale::<V>(logits, scale);
    scale * loss
}
