//! The scores of all spans in a band, and their backward pass. Each row of an output is one thread's work.

use super::Cpu;
use super::simd::{Lanes, Vector, for_lanes, with_simd};
use super::view::{View, ViewMut, chunks};
use crate::backend::{Band, Biaffine};

const TASK_ROWS: usize = 32;
/// Independent sums that hide the latency of a fused multiply-add.
const SUMS: usize = 4;

#[derive(Clone, Copy)]
struct Operands<'a> {
    band: &'a Band,
    forms: View<'a>,
    ends: View<'a>,
}

impl<'a> Operands<'a> {
    fn new(Biaffine { band, forms, ends }: Biaffine<'a, Cpu>, scores: View) -> Self {
        assert_eq!((forms.rows(), ends.rows(), scores.rows()), (band.rows(), band.rows(), band.spans()));
        assert_eq!(forms.cols(), scores.cols() * (ends.cols() + 1));
        Self { band, forms: forms.into(), ends: ends.into() }
    }
}

impl Cpu {
    pub(super) fn run_span_scores(&self, biaffine: Biaffine<Self>, mut out: ViewMut) {
        let operands = Operands::new(biaffine, out.view());
        let band = operands.band;
        let tasks =
            chunks(band.rows(), TASK_ROWS).map(|rows| (out.take_rows(band.starting_in(rows.clone()).len()), rows));
        self.pool.for_each(tasks, |(mut out, rows)| {
            for row in rows {
                let out = out.take_rows(band.starting_in(row..row + 1).len());
                with_simd!(self.isa, score_spans(operands, row, out));
            }
        });
    }

    pub(super) fn run_span_scores_backward(
        &self,
        biaffine: Biaffine<Self>,
        d_out: View,
        d_forms: ViewMut,
        d_ends: ViewMut,
    ) {
        let operands = Operands::new(biaffine, d_out);
        assert_eq!((d_forms.size(), d_ends.size()), (operands.forms.size(), operands.ends.size()));
        let tasks = d_forms.row_chunks(TASK_ROWS).zip(d_ends.row_chunks(TASK_ROWS));
        self.pool.for_each(tasks, |((rows, mut d_forms), (_, mut d_ends))| {
            let mut terms = Vec::new();
            for (local, row) in rows.enumerate() {
                let gradients = (d_forms.row(local), d_ends.row(local));
                with_simd!(self.isa, row_gradients(operands, d_out, row, gradients, &mut terms));
            }
        });
    }
}

/// Scores the spans that start at `row`, several at a time so that they share the loads of a form.
#[inline(always)]
fn score_spans<V: Vector>(Operands { forms, ends, .. }: Operands, row: usize, mut out: ViewMut) {
    let size = ends.cols();
    for widths in chunks(out.rows(), SUMS) {
        let ends: [&[f32]; SUMS] = std::array::from_fn(|k| ends.row(row + (widths.start + k).min(widths.end - 1)));
        for (class, form) in forms.row(row).chunks_exact(size + 1).enumerate() {
            let mut totals = [V::splat(0.0); SUMS];
            for_lanes!(V, at in size, {
                let form = at.load::<V>(form);
                for (total, end) in totals.iter_mut().zip(ends) {
                    *total = form.mul_add(at.load(end), *total);
                }
            });
            for (width, total) in widths.clone().zip(totals) {
                out.row(width)[class] = total.sum() + form[size];
            }
        }
    }
}

/// The gradients of the forms and the end vector of `row`. `terms` is scratch.
#[inline(always)]
fn row_gradients<'a, V: Vector>(
    Operands { band, forms, ends }: Operands<'a>,
    d_out: View,
    row: usize,
    (d_forms, d_end): (&mut [f32], &mut [f32]),
    terms: &mut Vec<(f32, &'a [f32])>,
) {
    let size = ends.cols();
    for (class, d_form) in d_forms.chunks_exact_mut(size + 1).enumerate() {
        terms.clear();
        terms.extend(band.starting_at(row).map(|(span, last)| (d_out.row(span)[class], ends.row(last))));
        mix::<V>(terms, &mut d_form[..size]);
        d_form[size] = terms.iter().map(|(weight, _)| weight).sum();
    }
    terms.clear();
    for (first, span) in (0..=row).rev().map_while(|first| Some((first, band.span(first, row)?))) {
        terms.extend(d_out.row(span).iter().copied().zip(forms.row(first).chunks_exact(size + 1)));
    }
    mix::<V>(terms, d_end);
}

/// `out = Σ weight · values`, with the sums in registers.
#[inline(always)]
fn mix<V: Vector>(terms: &[(f32, &[f32])], out: &mut [f32]) {
    let part = |index: usize| Lanes { start: index * V::LANES, count: V::LANES };
    let (block, mut done) = (SUMS * V::LANES, 0);
    for out in out.chunks_exact_mut(block) {
        let mut totals = [V::splat(0.0); SUMS];
        for &(weight, values) in terms {
            let values = &values[done..][..block];
            for (index, total) in totals.iter_mut().enumerate() {
                *total = part(index).load::<V>(values).mul_add(V::splat(weight), *total);
            }
        }
        for (index, total) in totals.into_iter().enumerate() {
            part(index).store(out, total);
        }
        done += block;
    }
    for_lanes!(V, at in out.len() - done, {
        let (at, mut total) = (at.after(done), V::splat(0.0));
        for &(weight, values) in terms {
            total = at.load::<V>(values).mul_add(V::splat(weight), total);
        }
        at.store(out, total);
    });
}
