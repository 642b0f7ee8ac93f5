//! Backward passes through time.

use std::ops::Range;

use super::memory::Memory;
use super::{cell, deal, fetch_row, running, threads_of_pass, values};
use crate::backend::cpu::Cpu;
use crate::backend::cpu::arena::Block;
use crate::backend::cpu::gemm::Operand::{Plain, Transposed};
use crate::backend::cpu::gemm::Packed;
use crate::backend::cpu::simd::{MAX_LANES, Vector, math, with_simd};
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
            weight: self.pack_mixed(Plain(gru.recurrent[side].weight.values.into()), 1),
            saved: saved.columns(GRU_SAVED * d * side..GRU_SAVED * d * (side + 1)),
            d_states: d_states.columns(d * side..d * (side + 1)),
            attention: None,
        });
        let outputs = [(); 2].map(|()| {
            let (d_gates, d_recurrent) = (d_gates.take_columns(3 * d), d_recurrent.take_columns(3 * d));
            (gru.sequences, Outputs { d_gates, d_recurrent, attention: None })
        });
        self.run_passes_backward(&passes, outputs);
    }

    pub(in crate::backend::cpu) fn run_decoders_backward(&self, runs: Vec<DecoderBackward<Self>>) {
        let (mut passes, mut outputs) = (Vec::new(), Vec::new());
        for DecoderBackward { pass, saved, d_states, d_inputs, d_recurrent, attention } in runs {
            passes.push(BackwardPass {
                direction: pass.direction,
                weight: self.pack_mixed(Plain(pass.recurrent.weight.values.into()), 1),
                saved: saved.into(),
                d_states: d_states.into(),
                attention: pass.attention.zip(attention.as_ref().map(|given| given.d_mixed.into())),
            });
            let mut d_inputs = ViewMut::from(d_inputs);
            let all = Outputs {
                d_gates: d_inputs.take_columns(3 * pass.units()),
                d_recurrent: d_recurrent.into(),
                attention: attention.map(|out| [d_inputs.take_columns(pass.units()), d_inputs, out.d_vector.into()]),
            };
            outputs.push((pass.sequences, all));
        }
        self.run_passes_backward(&passes, outputs);
    }

    fn run_passes_backward<'a>(
        &self,
        passes: &[BackwardPass],
        outputs: impl IntoIterator<Item = (&'a Sequences<Self>, Outputs<'a>)>,
    ) {
        let mut tasks = Vec::new();
        for (index, (pass, (sequences, all))) in passes.iter().zip(outputs).enumerate() {
            let groups = deal(all.by_sequence(sequences), threads_of_pass(index, passes.len(), self.pool.threads()));
            tasks.extend(groups.into_iter().map(|group| (pass, group)));
        }
        self.pool.for_each(tasks.into_iter(), |(pass, group)| self.backward_group(pass, group));
    }

    fn backward_group(&self, pass: &BackwardPass, mut group: Vec<(Range<usize>, Outputs)>) {
        let (d, product_cols) = (pass.d_states.cols(), group[0].1.d_recurrent.cols());
        let longest = group[0].0.len();
        let mut carried = self.arena.zeros(group.len() * d);
        let mut d_products = self.arena.take(group.len() * product_cols);
        let mut attending = pass.attention.map(|(attend, d_mixed)| {
            let remember = |(rows, _): &(Range<usize>, _)| {
                let memory = Memory::new(self, attend, rows.clone());
                let sums = memory.keys.zero_sums(self);
                (memory, sums)
            };
            Attending {
                memories: group.iter().map(remember).collect(),
                d_mixed,
                d_all_mixed: self.arena.zeros(values::filled_out(attend.values.cols())),
                d_weights: self.arena.take(longest),
                partial: self.arena.take(longest * MAX_LANES),
            }
        });

        for step in (0..longest).rev() {
            let slots = running(&group, step);
            for slot in 0..slots {
                if let Some((rows, Outputs { d_gates, d_recurrent, attention })) = group[..slots].get(slot + 1) {
                    let (row, d_mixed) = (pass.direction.row(rows, step), pass.attention.map(|(_, d_mixed)| d_mixed));
                    let written =
                        [d_gates, d_recurrent].into_iter().chain(attention.iter().map(|[.., d_vector]| d_vector));
                    fetch_row(self, row, [pass.saved, pass.d_states].into_iter().chain(d_mixed));
                    fetch_row(self, row - rows.start, written.map(ViewMut::view));
                }
                let (rows, outputs) = &mut group[slot];
                let row = pass.direction.row(rows, step);
                let step = Step {
                    slot,
                    row,
                    local: row - rows.start,
                    carried: &mut carried[slot * d..][..d],
                    d_product: &mut d_products[slot * product_cols..][..product_cols],
                };
                with_simd!(self.isa, step_back(pass, step, attending.as_mut(), outputs));
            }
            if step > 0 {
                let d_products = Plain(View::dense(&d_products, slots, product_cols));
                self.multiply_here(d_products, &pass.weight, Write::Add, ViewMut::dense(&mut carried, slots, d));
            }
        }

        let Some(Attending { memories, d_mixed, .. }) = attending else { return };
        for ((rows, Outputs { d_gates, attention, .. }), (memory, sums)) in group.into_iter().zip(memories) {
            let [d_keys, mut d_values, _] = attention.expect("attention has gradients");
            memory.keys.gradients(self, &sums, d_keys);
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

/// A group's part in attention.
struct Attending<'a> {
    /// Each sequence's, with the sums that make its keys' gradients.
    memories: Vec<(Memory<'a>, Block)>,
    d_mixed: View<'a>,
    /// For one step: the gradients of the gates and the other mixed values, and those of the weights.
    d_all_mixed: Block,
    d_weights: Block,
    partial: Block,
}

/// One sequence's part in a step.
struct Step<'a> {
    slot: usize,
    row: usize,
    /// The row's place in its sequence.
    local: usize,
    carried: &'a mut [f32],
    d_product: &'a mut [f32],
}

#[inline(always)]
fn step_back<V: Vector>(pass: &BackwardPass, step: Step, attending: Option<&mut Attending>, outputs: &mut Outputs) {
    let Step { slot, row, local, carried, d_product } = step;
    let (d, saved, d_gates) = (carried.len(), pass.saved.row(row), outputs.d_gates.row(local));
    cell::backward::<V>(saved, pass.d_states.row(row), carried, d_gates, d_product);
    if let (Some(attending), Some([.., d_vector])) = (attending, &mut outputs.attention) {
        let Attending { memories, d_mixed, d_all_mixed, d_weights, partial } = attending;
        let (memory, sums) = &mut memories[slot];
        let d_weights = &mut d_weights[..memory.values.rows];
        let (query, weights) = saved[GRU_SAVED * d..][..d + d_weights.len()].split_at(d);
        d_all_mixed[..3 * d].copy_from_slice(d_gates);
        d_all_mixed[3 * d..][..d_mixed.cols()].copy_from_slice(d_mixed.row(row));
        memory.values.dots::<V>(d_all_mixed, partial, d_weights);
        math::softmax_backward::<V>(weights, d_weights, 1.0);
        memory.keys.backward::<V>(query, d_weights, &mut d_product[3 * d..], d_vector.row(local), sums);
    }
    outputs.d_recurrent.row(local).copy_from_slice(d_product);
}
