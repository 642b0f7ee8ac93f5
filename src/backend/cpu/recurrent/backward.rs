//! Backward passes through time.

use std::ops::Range;

use super::additive::Memory;
use super::{cell, deal, running};
use crate::backend::cpu::Cpu;
use crate::backend::cpu::gemm::Operand::{Plain, Transposed};
use crate::backend::cpu::gemm::Packed;
use crate::backend::cpu::simd::{Vector, math, with_simd};
use crate::backend::cpu::view::{View, ViewMut};
use crate::backend::{Attend, BiGru, DecoderBackward, Direction, GRU_SAVED, Sequences, Write};

/// What all steps read.
struct BackwardPass<'a> {
    direction: Direction,
    /// The recurrent weight, not transposed.
    weight: Packed,
    saved: View<'a>,
    d_states: View<'a>,
    /// With the gradient of the mixed values.
    attention: Option<(Attend<'a, Cpu>, View<'a>)>,
}

/// For all rows or for one sequence's.
struct Outputs<'a> {
    d_gates: ViewMut<'a>,
    d_recurrent: ViewMut<'a>,
    /// The gradients of the keys, the values and the vector.
    attention: Option<[ViewMut<'a>; 3]>,
}

impl<'a> Outputs<'a> {
    fn by_sequence(mut self, sequences: &Sequences<Cpu>) -> impl Iterator<Item = (Range<usize>, Self)> {
        sequences.ranges().map(move |rows| {
            let take = |view: &mut ViewMut<'a>| view.take_rows(rows.len());
            let attention = self.attention.as_mut().map(|views| views.each_mut().map(take));
            (
                rows.clone(),
                Self { d_gates: take(&mut self.d_gates), d_recurrent: take(&mut self.d_recurrent), attention },
            )
        })
    }
}

impl Cpu {
    pub(in crate::backend::cpu) fn run_bigru_backward(
        &self,
        gru: BiGru<Self>,
        saved: View,
        d_states: View,
        mut d_gates: ViewMut,
        mut d_recurrent: ViewMut,
    ) {
        let d = d_states.cols() / 2;
        let passes = [(0, Direction::Forward), (1, Direction::Backward)].map(|(side, direction)| BackwardPass {
            direction,
            weight: self.pack(Plain(gru.recurrent[side].weight.values.into())),
            saved: saved.columns(GRU_SAVED * d * side..GRU_SAVED * d * (side + 1)),
            d_states: d_states.columns(d * side..d * (side + 1)),
            attention: None,
        });
        let mut tasks = Vec::new();
        for pass in &passes {
            let (d_gates, d_recurrent) = (d_gates.take_columns(3 * d), d_recurrent.take_columns(3 * d));
            let all = Outputs { d_gates, d_recurrent, attention: None };
            let groups = deal(all.by_sequence(gru.sequences), self.pool.threads().div_ceil(2));
            tasks.extend(groups.into_iter().map(|group| (pass, group)));
        }
        self.pool.for_each(tasks.into_iter(), |(pass, group)| self.backward_group(pass, group));
    }

    pub(in crate::backend::cpu) fn run_decoder_backward(&self, run: DecoderBackward<Self>) {
        let DecoderBackward { pass, saved, d_states, d_inputs, d_recurrent, attention } = run;
        let backward = BackwardPass {
            direction: pass.direction,
            weight: self.pack(Plain(pass.recurrent.weight.values.into())),
            saved: saved.into(),
            d_states: d_states.into(),
            attention: pass.attention.zip(attention.as_ref().map(|given| given.d_mixed.into())),
        };
        let mut d_inputs = ViewMut::from(d_inputs);
        let all = Outputs {
            d_gates: d_inputs.take_columns(3 * pass.units()),
            d_recurrent: d_recurrent.into(),
            attention: attention.map(|out| [d_inputs.take_columns(pass.units()), d_inputs, out.d_vector.into()]),
        };
        let groups = deal(all.by_sequence(pass.sequences), self.pool.threads());
        self.pool.for_each(groups.into_iter(), |group| self.backward_group(&backward, group));
    }

    fn backward_group(&self, pass: &BackwardPass, mut group: Vec<(Range<usize>, Outputs)>) {
        let (d, product_cols) = (pass.d_states.cols(), group[0].1.d_recurrent.cols());
        let longest = group[0].0.len();
        let mut carried = self.arena.zeros(group.len() * d);
        let mut d_products = self.arena.take(group.len() * product_cols);
        let mut d_weights = self.arena.take(longest);
        let mut memories = Vec::new();
        for (rows, outputs) in &mut group {
            memories.push(pass.attention.map(|(attend, _)| Memory::new(self, attend, rows.clone())));
            outputs.attention.iter_mut().for_each(|[d_keys, ..]| d_keys.fill(0.0));
        }

        for step in (0..longest).rev() {
            let slots = running(&group, step);
            for (slot, (rows, outputs)) in group[..slots].iter_mut().enumerate() {
                let row = pass.direction.row(rows, step);
                let scratch = Scratch {
                    carried: &mut carried[slot * d..][..d],
                    d_product: &mut d_products[slot * product_cols..][..product_cols],
                    d_weights: &mut d_weights[..rows.len()],
                    memory: memories[slot].as_mut(),
                };
                with_simd!(self.isa, step_back(pass, row, row - rows.start, outputs, scratch));
            }
            let d_products = Plain(View::dense(&d_products, slots, product_cols));
            self.multiply_here(d_products, &pass.weight, Write::Add, ViewMut::dense(&mut carried, slots, d));
        }

        let Some((_, d_mixed)) = pass.attention else { return };
        for (rows, Outputs { d_gates, attention, .. }) in group {
            let [_, mut d_values, _] = attention.expect("attention has gradients");
            let first = (GRU_SAVED + 1) * d;
            let weights = Transposed(pass.saved.row_range(rows.clone()).columns(first..first + rows.len()));
            for d_part in [d_gates.view(), d_mixed.row_range(rows)] {
                self.multiply_here(
                    weights,
                    &self.pack(Plain(d_part)),
                    Write::Set,
                    d_values.take_columns(d_part.cols()),
                );
            }
        }
    }
}

struct Scratch<'a, 'm> {
    carried: &'a mut [f32],
    d_product: &'a mut [f32],
    d_weights: &'a mut [f32],
    memory: Option<&'a mut Memory<'m>>,
}

#[inline(always)]
fn step_back<V: Vector>(pass: &BackwardPass, row: usize, local: usize, outputs: &mut Outputs, scratch: Scratch) {
    let Scratch { carried, d_product, d_weights, memory } = scratch;
    let (d, saved, d_gates) = (carried.len(), pass.saved.row(row), outputs.d_gates.row(local));
    cell::backward::<V>(saved, pass.d_states.row(row), carried, d_gates, d_product);
    if let (Some(memory), Some((_, d_mixed)), Some([d_keys, _, d_vector])) =
        (memory, pass.attention, &mut outputs.attention)
    {
        let (query, weights) = saved[GRU_SAVED * d..][..d + d_weights.len()].split_at(d);
        for (index, d_weight) in d_weights.iter_mut().enumerate() {
            let (gate_values, other_values) = memory.values.row(index).split_at(3 * d);
            *d_weight = math::dot::<V>(d_gates, gate_values) + math::dot::<V>(d_mixed.row(row), other_values);
        }
        math::softmax_backward::<V>(weights, d_weights, 1.0);
        memory.scores_backward::<V>(query, d_weights, &mut d_product[3 * d..], d_vector.row(local), d_keys);
    }
    outputs.d_recurrent.row(local).copy_from_slice(d_product);
}
