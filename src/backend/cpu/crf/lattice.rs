//! The forward and backward passes over one sequence, in place: its rows hold emissions, then `ln α`, then marginals.
//!
//! `ln α` is kept with its highest value at 0, and a step is a product of `α` with `exp(transitions)`. Where that
//! product is too faint for `f32`, the label's sum is taken again in logarithms over its predecessors, so no path is
//! lost however far behind it falls. The backward pass hands each marginal back to the label's predecessors in
//! proportion to what they gave it, so all that it holds lies between 0 and 1.

use std::f32::consts::{FRAC_1_SQRT_2, LN_2};

use super::scores::{Factors, Scores, Table, allowed_emission};
use crate::backend::TILE;
use crate::backend::cpu::Isa;
use crate::backend::cpu::simd::{Lanes, Vector, for_lanes, math, with_simd};
use crate::backend::cpu::view::ViewMut;

/// Below this, `ln α` adds nothing to the product.
const LEAST_LOG: f32 = -80.0;
/// A product below this could miss those terms.
const FAINT: f32 = 1e-25;
/// The most registers that a tile takes.
const MOST_PARTS: usize = TILE / 4;

/// All its values go by place, padded to whole tiles.
pub struct Lattice<'a> {
    isa: Isa,
    pub scores: &'a Scores<'a>,
    factors: &'a Factors,
    log_alpha: Vec<f32>,
    alpha: Vec<f32>,
    /// The product of `alpha` and the factors.
    sums: Vec<f32>,
    marginals: Vec<f32>,
    /// What a step makes: `ln α` going forward, and marginals going backward.
    next: Vec<f32>,
}

impl<'a> Lattice<'a> {
    pub fn new(isa: Isa, scores: &'a Scores<'a>, factors: &'a Factors) -> Self {
        let [log_alpha, alpha, sums, marginals, next] =
            [f32::NEG_INFINITY, 0.0, 0.0, 0.0, 0.0].map(|value| vec![value; factors.offsets.len()]);
        Self { isa, scores, factors, log_alpha, alpha, sums, marginals, next }
    }

    /// Returns `ln Z`, which is −∞ if no path is allowed. There is at least one row.
    pub fn forward(&mut self, rows: &mut ViewMut) -> f64 {
        with_simd!(self.isa, forward(self, rows))
    }

    /// Follows `forward`. It adds the expected uses of each score, times a weight, to the counts.
    pub fn backward(&mut self, rows: &mut ViewMut, counts: Option<(f32, &mut Table)>) {
        with_simd!(self.isa, backward(self, rows, counts));
    }

    /// The scores of ending at each place, after the step that `log_alpha` holds.
    fn endings(&self) -> impl Iterator<Item = f32> + Clone {
        let ends = &self.scores.table.end[..self.scores.constraints.labels()];
        self.log_alpha.iter().zip(ends).map(|(log_alpha, end)| log_alpha + end)
    }

    /// Makes `alpha` and `sums` from `log_alpha`.
    #[inline(always)]
    fn multiply<V: Vector>(&mut self) {
        for_lanes!(V, at in self.alpha.len(), {
            let log = at.load::<V>(&self.log_alpha);
            at.store(&mut self.alpha, log.sub(V::splat(LEAST_LOG)).if_negative(V::splat(0.0), math::exp(log)));
        });
        let constraints = self.scores.constraints;
        for (links, sums) in constraints.tiles.iter().zip(self.sums.as_chunks_mut::<TILE>().0) {
            let mut totals = [V::splat(0.0); MOST_PARTS];
            for (&source, factors) in constraints.sources[links.clone()].iter().zip(&self.factors.links[links.clone()])
            {
                let alpha = V::splat(self.alpha[source]);
                for (at, total) in parts::<V>().zip(&mut totals) {
                    *total = at.load::<V>(factors).mul_add(alpha, *total);
                }
            }
            for (at, total) in parts::<V>().zip(totals) {
                at.store(sums, total);
            }
        }
    }

    #[inline(never)]
    fn faint_sum(&self, place: usize) -> f32 {
        log_sum_exp(self.scores.arrivals(&self.log_alpha, place).map(|(_, score)| score))
    }

    /// Hands back the marginal of a place whose sum is faint.
    #[inline(never)]
    fn hand_back_faint(&mut self, place: usize, counts: &mut Option<(f32, &mut Table)>) {
        let total = self.faint_sum(place);
        for (link, score) in self.scores.arrivals(&self.log_alpha, place) {
            let flow = self.marginals[place] * (score - total).exp();
            self.next[self.scores.constraints.sources[link]] += flow;
            if let Some((weight, counts)) = counts {
                counts.links[link][place % TILE] += *weight * flow;
            }
        }
    }

    /// Hands back the marginals of all places whose sums are not faint.
    #[inline(always)]
    fn hand_back<V: Vector>(&mut self, counts: &mut Option<(f32, &mut Table)>) {
        let constraints = self.scores.constraints;
        for (tile, links) in constraints.tiles.iter().enumerate() {
            let mut ratios = [V::splat(0.0); MOST_PARTS];
            for (at, ratio) in parts::<V>().map(|at| at.after(tile * TILE)).zip(&mut ratios) {
                let sums = at.load::<V>(&self.sums);
                *ratio = sums.sub(V::splat(FAINT)).if_negative(V::splat(0.0), at.load::<V>(&self.marginals).div(sums));
            }
            for link in links.clone() {
                let (source, factors) = (constraints.sources[link], &self.factors.links[link]);
                let (alpha, mut total) = (self.alpha[source], V::splat(0.0));
                for (at, &ratio) in parts::<V>().zip(&ratios) {
                    let share = at.load::<V>(factors).mul(ratio);
                    total = total.add(share);
                    if let Some((weight, counts)) = counts {
                        let counts = &mut counts.links[link];
                        let sum = share.mul_add(V::splat(*weight * alpha), at.load(counts));
                        at.store(counts, sum);
                    }
                }
                self.next[source] += alpha * total.sum();
            }
        }
    }
}

/// The registers of a tile.
#[inline(always)]
fn parts<V: Vector>() -> impl Iterator<Item = Lanes> {
    (0..TILE / V::LANES).map(|part| Lanes { start: part * V::LANES, count: V::LANES })
}

#[inline(always)]
fn forward<V: Vector>(lattice: &mut Lattice, rows: &mut ViewMut) -> f64 {
    let (order, mut total) = (&lattice.scores.constraints.order, 0.0);
    for step in 0..rows.rows() {
        if step == 0 {
            lattice.next.copy_from_slice(&lattice.scores.table.start);
        } else {
            lattice.multiply::<V>();
            for ((next, &sum), offset) in lattice.next.iter_mut().zip(&lattice.sums).zip(&lattice.factors.offsets) {
                *next = ln(sum) + offset;
            }
        }
        let (row, mut highest) = (rows.row(step), f32::NEG_INFINITY);
        for (place, &label) in order.iter().enumerate() {
            let emission = allowed_emission(row[label]);
            let faint = lattice.sums[place] < FAINT && step > 0 && emission > f32::NEG_INFINITY;
            let score = emission + if faint { lattice.faint_sum(place) } else { lattice.next[place] };
            lattice.next[place] = score;
            highest = if score > highest { score } else { highest };
        }
        let scores = &lattice.next[..order.len()];
        if highest == f32::NEG_INFINITY {
            // −∞, or NaN if any of them is.
            return scores.iter().sum::<f32>().into();
        }
        for ((log_alpha, kept), score) in lattice.log_alpha.iter_mut().zip(row).zip(scores) {
            (*log_alpha, *kept) = (score - highest, score - highest);
        }
        total += f64::from(highest);
    }
    total + f64::from(log_sum_exp(lattice.endings()))
}

#[inline(always)]
fn backward<V: Vector>(lattice: &mut Lattice, rows: &mut ViewMut, mut counts: Option<(f32, &mut Table)>) {
    let (order, last) = (&lattice.scores.constraints.order, rows.rows() - 1);
    let total = log_sum_exp(lattice.endings());
    for ((marginal, log_alpha), end) in lattice.next.iter_mut().zip(&lattice.log_alpha).zip(&lattice.scores.table.end) {
        *marginal = (log_alpha + end - total).exp();
    }
    for step in (0..=last).rev() {
        // Rounding would otherwise build up over a long sequence.
        std::mem::swap(&mut lattice.marginals, &mut lattice.next);
        let whole = math::sum::<V>(&lattice.marginals);
        math::scale::<V>(&mut lattice.marginals, 1.0 / whole);
        let row = rows.row(step);
        for (&label, &marginal) in order.iter().zip(&lattice.marginals) {
            row[label] = marginal;
        }
        if let Some((weight, counts)) = counts.as_mut().filter(|_| step == last) {
            math::add_scaled::<V>(&mut counts.end, *weight, &lattice.marginals);
        }
        if step == 0 {
            break;
        }
        lattice.log_alpha[..order.len()].copy_from_slice(rows.row(step - 1));
        lattice.multiply::<V>();
        lattice.next.fill(0.0);
        lattice.hand_back::<V>(&mut counts);
        for place in 0..order.len() {
            if lattice.sums[place] < FAINT && lattice.marginals[place] > 0.0 {
                lattice.hand_back_faint(place, &mut counts);
            }
        }
    }
    if let Some((weight, counts)) = counts {
        math::add_scaled::<V>(&mut counts.start, weight, &lattice.marginals);
    }
}

fn log_sum_exp(scores: impl Iterator<Item = f32> + Clone) -> f32 {
    let highest = scores.clone().fold(f32::MIN, f32::max);
    let weighty = scores.map(|score| score - highest).filter(|&score| score >= LEAST_LOG || score.is_nan());
    highest + weighty.map(f32::exp).sum::<f32>().ln()
}

/// The logarithm of a normal number, in a form that the compiler vectorises. It is finite at 0, and NaN stays NaN.
#[inline(always)]
fn ln(x: f32) -> f32 {
    // x = 2^power · mantissa, with the mantissa between √½ and √2.
    let power = x.to_bits().wrapping_sub(FRAC_1_SQRT_2.to_bits()).cast_signed() >> 23;
    let mantissa = f32::from_bits(x.to_bits().wrapping_sub((power << 23).cast_unsigned()));
    let z = (mantissa - 1.0) / (mantissa + 1.0);
    let square = z * z;
    let series = 2.0 + square * (2.0 / 3.0 + square * (2.0 / 5.0 + square * (2.0 / 7.0)));
    z * series + (power as f32 * LN_2 + 0.0 * x)
}
