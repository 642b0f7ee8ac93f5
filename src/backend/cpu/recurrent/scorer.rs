//! A decoder's scores for the labels, and its choice among them.

use crate::backend::cpu::Cpu;
use crate::backend::cpu::gemm::{Operand, PackedWeight};
use crate::backend::cpu::simd::{Vector, for_lanes, math, with_simd};
use crate::backend::cpu::view::{View, ViewMut};
use crate::backend::{Choice, Write};

pub struct Scorer<'a> {
    cpu: &'a Cpu,
    pub labels: usize,
    pub base: View<'a>,
    weight: PackedWeight<'a>,
    prior: Option<View<'a>>,
    transitions: View<'a>,
}

impl<'a> Scorer<'a> {
    pub fn new(cpu: &'a Cpu, choice: Choice<'a, Cpu>) -> Self {
        Self {
            cpu,
            labels: choice.base.cols(),
            base: choice.base.into(),
            weight: cpu.packed(choice.weight),
            prior: choice.prior.map(View::from),
            transitions: choice.transitions.into(),
        }
    }

    /// Writes the part of `row`'s logits that does not depend on the new state.
    pub fn start(&self, row: usize, mixed: &[f32], logits: &mut [f32]) {
        logits.copy_from_slice(self.base.row(row));
        logits.iter_mut().zip(mixed).for_each(|(logit, mixed)| *logit += mixed);
    }

    /// Adds the part that does, for each of `states`.
    pub fn complete(&self, states: View, logits: &mut [f32]) {
        let logits = ViewMut::dense(logits, states.rows(), self.labels);
        self.cpu.multiply_here(Operand::Plain(states), &self.weight, Write::Add, logits);
    }

    /// The labels that may come after `previous_label`, each with its logit plus its prior.
    pub fn candidates(&self, row: usize, previous_label: u32, logits: &[f32]) -> impl Iterator<Item = (u32, f32)> {
        let prior = self.prior.map(|prior| prior.row(row));
        let allowed =
            self.transitions.row(previous_label as usize).iter().enumerate().filter(|(_, cost)| **cost == 0.0);
        allowed.map(move |(label, _)| (label as u32, logits[label] + prior.map_or(0.0, |prior| prior[label])))
    }

    /// The first of the best candidates. It spoils `logits`.
    pub fn best(&self, row: usize, previous_label: u32, logits: &mut [f32]) -> u32 {
        let (prior, costs) = (self.prior.map(|prior| prior.row(row)), self.transitions.row(previous_label as usize));
        let best = with_simd!(self.cpu.isa, best_score(logits, prior, costs));
        logits.iter().zip(costs).position(|(&score, &cost)| score == best && cost == 0.0).unwrap_or(0) as u32
    }
}

/// Turns the logits into scores.
#[inline(always)]
fn best_score<V: Vector>(logits: &mut [f32], prior: Option<&[f32]>, costs: &[f32]) -> f32 {
    if let Some(prior) = prior {
        math::add_scaled::<V>(logits, 1.0, prior);
    }
    for_lanes!(V, at in logits.len(), { at.store(logits, at.load::<V>(logits).add(at.load(costs))) });
    math::highest::<V>(logits)
}
