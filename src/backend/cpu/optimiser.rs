//! The passes over parameters, all of them or some rows of a table: the gradient's norm, and Adam.

use super::Cpu;
use super::simd::math::dot;
use super::simd::{Vector, for_lanes, with_simd};
use super::view::{View, ViewMut};
use crate::backend::{AdamState, AdamStep};

/// A fixed size, so that the norm is summed in one order whatever the threads.
const TASK_VALUES: usize = 1 << 15;
/// Fewer rows of a table than this are not worth a second thread.
const TASK_ROWS: usize = 1 << 10;
/// A table's rows are scattered, so each is fetched this many rows before its turn.
const AHEAD: usize = 8;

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

    pub(super) fn run_sum_squares_rows(&self, x: View, rows: &[u32]) -> f32 {
        let mut parts = vec![0.0; rows.len().div_ceil(TASK_ROWS)];
        self.pool.for_each(rows.chunks(TASK_ROWS).zip(&mut parts), |(rows, part)| {
            *part = f64::from(with_simd!(self.isa, sum_squares_rows(x, rows)));
        });
        parts.iter().sum::<f64>() as f32
    }

    /// Each task takes a stretch of the table, and those of the rows that fall in it.
    pub(super) fn run_adam_rows(&self, step: AdamStep, rows: &[u32], state: AdamState<Self>) {
        let views = [state.weights, state.gradients, state.first_moments, state.second_moments].map(ViewMut::from);
        let size = views[0].size();
        assert!(views.iter().all(|view| view.size() == size) && rows.iter().all(|&row| (row as usize) < size.0));
        let tasks = if self.pool.threads() == 1 { 1 } else { rows.len().div_ceil(TASK_ROWS) };
        let stretch = size.0.div_ceil(tasks.clamp(1, 4 * self.pool.threads())).max(1);
        let mut shares = vec![Vec::new(); size.0.div_ceil(stretch)];
        rows.iter().for_each(|&row| shares[(row / stretch as u32) as usize].push(row % stretch as u32));
        let [w, g, m, v] = views.map(|view| view.row_chunks(stretch).map(|(_, part)| part));
        self.pool.for_each(shares.iter().zip(w.zip(g).zip(m.zip(v))), |(rows, ((w, g), (m, v)))| {
            with_simd!(self.isa, adam_rows(step, rows, [w, g, m, v]));
        });
    }
}

/// Fetches both ends of the row, if there is one; the processor follows a longer row by itself.
#[inline(always)]
fn fetch<V: Vector>(table: View, row: Option<&u32>) {
    if let Some(&row) = row {
        let row = table.row(row as usize).as_ptr_range();
        V::prefetch(row.start);
        V::prefetch(row.end.wrapping_sub(1));
    }
}

#[inline(always)]
fn sum_squares_rows<V: Vector>(x: View, rows: &[u32]) -> f32 {
    let mut total = V::splat(0.0);
    for (index, &row) in rows.iter().enumerate() {
        fetch::<V>(x, rows.get(index + AHEAD));
        let (row, mut squares) = (x.row(row as usize), V::splat(0.0));
        for_lanes!(V, at in row.len(), { squares = at.load::<V>(row).mul_add(at.load(row), squares) });
        total = total.add(squares);
    }
    total.sum()
}

#[inline(always)]
fn adam_rows<V: Vector>(step: AdamStep, rows: &[u32], mut tables: [ViewMut; 4]) {
    for (index, &row) in rows.iter().enumerate() {
        for table in &tables {
            fetch::<V>(table.view(), rows.get(index + AHEAD));
        }
        let ([w, g, m, v], row) = (&mut tables, row as usize);
        adam::<V>(step, w.row(row), g.row(row), m.row(row), v.row(row));
    }
}

#[inline(always)]
fn adam<V: Vector>(step: AdamStep, weights: &mut [f32], gradients: &mut [f32], first: &mut [f32], second: &mut [f32]) {
    let kept = V::splat(1.0 - step.rate * step.decay);
    let rate = V::splat(step.rate / step.correction1);
    let ahead = step.nesterov.map(|next| step.beta1 * step.correction1 / next);
    let unbias = V::splat(1.0 / step.correction2);
    for_lanes!(V, at in weights.len(), {
        let w = at.load::<V>(weights);
        let g = at.load::<V>(gradients).mul_add(V::splat(step.gradient_scale), w.mul(V::splat(step.l2)));
        let m = at.load::<V>(first).mul_add(V::splat(step.beta1), g.mul(V::splat(1.0 - step.beta1)));
        let v = at.load::<V>(second).mul_add(V::splat(step.beta2), g.mul(g).mul(V::splat(1.0 - step.beta2)));
        let momentum = match ahead {
            Some(ahead) => m.mul_add(V::splat(ahead), g.mul(V::splat(1.0 - step.beta1))),
            None => m,
        };
        let change = rate.mul(momentum).div(v.mul(unbias).sqrt().add(V::splat(step.epsilon)));
        at.store(weights, w.mul(kept).sub(change));
        at.store(gradients, V::splat(0.0));
        at.store(first, m);
        at.store(second, v);
    });
}
