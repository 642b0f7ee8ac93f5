//! One forward step, shared by greedy passes and the beam.

use super::memory::Memory;
use super::{cell, values};
use crate::backend::cpu::Cpu;
use crate::backend::cpu::arena::Block;
use crate::backend::cpu::gemm::{Operand, PackedWeight};
use crate::backend::cpu::simd::{Vector, with_simd};
use crate::backend::cpu::view::{View, ViewMut};
use crate::backend::{Attend, DecoderPass, Direction, GRU_SAVED, Recurrent};

/// What all steps of a pass read.
pub struct Stepper<'a> {
    pub cpu: &'a Cpu,
    pub direction: Direction,
    pub units: usize,
    pub attention: Option<Attend<'a, Cpu>>,
    pub gates: View<'a>,
    label_gates: Option<View<'a>>,
    pub weight: PackedWeight<'a>,
    bias: &'a [f32],
}

/// A thread's rows for the steps it takes together.
pub struct Workspace {
    pub states: Block,
    products: Block,
    /// The last attention's weights, and the values mixed by them.
    weights: Block,
    mixed: Block,
    /// Where a step that saves nothing keeps its gates.
    unsaved: Block,
}

/// One sequence's part in a step.
pub struct Step<'s, 'm> {
    pub slot: usize,
    pub row: usize,
    pub previous_label: u32,
    /// `None` also if [`Stepper::multiply_and_attend`] has attended already.
    pub memory: Option<&'s mut Memory<'m>>,
    /// The sequence's length, and the row for what the step saves.
    pub saved: Option<(usize, &'s mut [f32])>,
}

impl<'a> Stepper<'a> {
    pub fn plain(cpu: &'a Cpu, direction: Direction, gates: View<'a>, recurrent: Recurrent<'a, Cpu>) -> Self {
        let (weight, bias) = (cpu.packed(recurrent.weight), View::from(recurrent.bias).row(0));
        Self { cpu, direction, units: gates.cols() / 3, attention: None, gates, label_gates: None, weight, bias }
    }

    pub fn decoding(cpu: &'a Cpu, pass: DecoderPass<'a, Cpu>) -> Self {
        let plain = Self::plain(cpu, pass.direction, pass.gates.into(), pass.recurrent);
        Self { attention: pass.attention, label_gates: Some(pass.label_gates.into()), ..plain }
    }

    /// The label that a sequence's first step reads.
    pub fn boundary(&self) -> u32 {
        self.label_gates.map_or(0, |gates| gates.rows() as u32 - 1)
    }

    fn product_cols(&self) -> usize {
        self.units * if self.attention.is_some() { 4 } else { 3 }
    }

    /// Room for `slots` states of sequences up to `longest`. The states are zero, and so are their products.
    pub fn workspace(&self, slots: usize, longest: usize) -> Workspace {
        let arena = &self.cpu.arena;
        Workspace {
            states: arena.zeros(slots * self.units),
            products: arena.zeros(slots * self.product_cols()),
            weights: arena.take(longest),
            mixed: arena.take(self.attention.map_or(0, |attend| values::filled_out(attend.values.cols()))),
            unsaved: arena.take(GRU_SAVED * self.units),
        }
    }

    /// The recurrent products of the first `slots` states, on up to `threads` threads.
    pub fn multiply(&self, space: &mut Workspace, slots: usize, threads: usize) {
        let states = View::dense(&space.states, slots, self.units);
        let products = ViewMut::dense(&mut space.products, slots, self.product_cols());
        self.cpu.multiply_step(states, &self.weight, threads, products);
    }

    /// For a lone sequence: one thread makes the query and attends, while the others multiply for the gates.
    pub fn multiply_and_attend(&self, space: &mut Workspace, memory: &mut Memory, threads: usize) {
        let (cpu, d, panel) = (self.cpu, self.units, self.weight.panel_width());
        let state = Operand::Plain(View::dense(&space.states, 1, d));
        let mut products = ViewMut::dense(&mut space.products, 1, 4 * d);
        let gates = products.take_columns(3 * d / panel * panel);
        let attending = (gates.cols(), products, Some((memory, &mut space.weights, &mut space.mixed)));
        let share = gates.cols().div_ceil(threads - 1).next_multiple_of(panel);
        let others = gates.column_chunks(share).map(|(cols, out)| (cols.start, out, None));
        cpu.pool.for_each([attending].into_iter().chain(others), |(first_col, mut out, attention)| {
            cpu.multiply_columns_here(state, &self.weight, first_col, out.reborrow());
            if let Some((memory, weights, mixed)) = attention {
                self.attend(memory, &out.row(0)[3 * d - first_col..], weights, mixed);
            }
        });
    }

    #[inline(never)]
    fn attend(&self, memory: &mut Memory, query: &[f32], weights: &mut [f32], mixed: &mut [f32]) {
        with_simd!(self.cpu.isa, attend(memory, query, weights, mixed));
    }

    /// Advances one state, after its product. Returns it, and what attention mixed beyond the gates.
    pub fn advance<'s>(&self, space: &'s mut Workspace, step: Step) -> [&'s [f32]; 2] {
        let (d, slot) = (self.units, step.slot);
        with_simd!(self.cpu.isa, advance(self, space, step));
        [&space.states[slot * d..][..d], self.attention.map_or(&[], |attend| &space.mixed[3 * d..attend.values.cols()])]
    }
}

#[inline(always)]
fn attend<V: Vector>(memory: &mut Memory, query: &[f32], weights: &mut [f32], mixed: &mut [f32]) {
    let weights = &mut weights[..memory.values.rows];
    memory.keys.weigh::<V>(query, weights);
    memory.values.mix::<V>(weights, mixed);
}

#[inline(always)]
fn advance<V: Vector>(stepper: &Stepper, space: &mut Workspace, step: Step) {
    let (d, gates) = (stepper.units, stepper.gates.row(step.row));
    let (product, query) =
        space.products[step.slot * stepper.product_cols()..][..stepper.product_cols()].split_at(3 * d);
    if let Some(memory) = step.memory {
        stepper.attend(memory, query, &mut space.weights, &mut space.mixed);
    }
    let saved = match step.saved {
        Some((len, saved)) if stepper.attention.is_some() => {
            saved[GRU_SAVED * d..][..d].copy_from_slice(query);
            saved[(GRU_SAVED + 1) * d..][..len].copy_from_slice(&space.weights[..len]);
            saved
        }
        Some((_, saved)) => saved,
        None => &mut space.unsaved,
    };
    let (state, recurrent) = (&mut space.states[step.slot * d..][..d], [product, stepper.bias]);
    match stepper.label_gates.map(|all| all.row(step.previous_label as usize)) {
        None => cell::advance::<V, 1>([gates], recurrent, state, saved),
        Some(label) if query.is_empty() => cell::advance::<V, 2>([gates, label], recurrent, state, saved),
        Some(label) => cell::advance::<V, 3>([gates, label, &space.mixed], recurrent, state, saved),
    }
}
