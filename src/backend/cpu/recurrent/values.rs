//! The values that a sequence's steps mix. Every step reads them all, so they are laid out in the order of reading: in
//! panels of a few registers' columns, each with all the rows.

use crate::backend::cpu::Cpu;
use crate::backend::cpu::arena::Block;
use crate::backend::cpu::simd::{Lanes, MAX_LANES, Vector, with_simd};
use crate::backend::cpu::view::{View, fetch};

/// The registers in a row of a panel.
const REGISTERS: usize = 8;

/// The length of a row that holds `cols` values in whole panels, on any instruction set.
pub fn filled_out(cols: usize) -> usize {
    cols.next_multiple_of(REGISTERS * MAX_LANES)
}

pub struct Values {
    panels: Block,
    pub rows: usize,
    /// Whether a word holds two values, each as precise as a bfloat16.
    halved: bool,
}

impl Values {
    pub fn new(cpu: &Cpu, values: View, halved: bool) -> Self {
        Self { panels: with_simd!(cpu.isa, lay_out(cpu, values, halved)), rows: values.rows(), halved }
    }

    /// `out = Σ_j weights[j] · values[j]`. `out` is [`filled_out`].
    #[inline(always)]
    pub fn mix<V: Vector>(&self, weights: &[f32], out: &mut [f32]) {
        assert_eq!(weights.len(), self.rows);
        if self.halved {
            mix::<V, true>(&self.panels, weights, out)
        } else {
            mix::<V, false>(&self.panels, weights, out)
        }
    }

    /// `out[j] = values[j] · row`. `row` is [`filled_out`] with zeros, and `partial` has a register for each `j`.
    #[inline(always)]
    pub fn dots<V: Vector>(&self, row: &[f32], partial: &mut [f32], out: &mut [f32]) {
        let partial = &mut partial[..self.rows * V::LANES];
        partial.fill(0.0);
        if self.halved {
            add_products::<V, true>(&self.panels, row, partial)
        } else {
            add_products::<V, false>(&self.panels, row, partial)
        }
        for (out, partial) in out.iter_mut().zip(partial.chunks_exact(V::LANES)) {
            *out = Lanes::register::<V>(0).load::<V>(partial).sum();
        }
    }
}

/// The words in a row of a panel.
#[inline(always)]
fn words<V: Vector>(halved: bool) -> usize {
    REGISTERS * V::LANES / if halved { 2 } else { 1 }
}

#[inline(always)]
fn lay_out<V: Vector>(cpu: &Cpu, values: View, halved: bool) -> Block {
    let (width, words) = (REGISTERS * V::LANES, words::<V>(halved));
    let mut panels = cpu.arena.take(values.cols().div_ceil(width) * values.rows() * words);
    let mut last = [0.0; REGISTERS * MAX_LANES];
    for index in 0..values.rows() {
        fetch::<V>(values.row_range(index + 1..values.rows().min(index + 2)));
        let whole = values.row(index).chunks_exact(width);
        let rest = whole.remainder();
        last[..rest.len()].copy_from_slice(rest);
        for (panel, part) in whole.chain((!rest.is_empty()).then_some(&last[..width])).enumerate() {
            let (part, out) = (&part[..width], &mut panels[(panel * values.rows() + index) * words..][..words]);
            if halved {
                for (at, word) in out.iter_mut().enumerate() {
                    *word = pair(part[at], part[words + at]);
                }
            } else {
                out.copy_from_slice(part);
            }
        }
    }
    panels
}

/// The word nearest to `upper` whose lower half is `lower` as a bfloat16. So `upper` is read with no masking.
#[inline(always)]
fn pair(lower: f32, upper: f32) -> f32 {
    const SIGN: u32 = 1 << 31;
    let (low, upper) = (lower.to_bits().wrapping_add(0x8000) >> 16, upper.to_bits());
    let high = ((upper & !SIGN) + 0x8000).saturating_sub(low) & 0x7fff_0000;
    f32::from_bits(upper & SIGN | high | low)
}

/// A row of a panel.
#[inline(always)]
fn read<V: Vector, const HALVED: bool>(words: &[f32]) -> [V; REGISTERS] {
    let mut row = [V::splat(0.0); REGISTERS];
    for (register, words) in words.chunks_exact(V::LANES).enumerate() {
        let whole = Lanes::register::<V>(0).load(words);
        if HALVED {
            // SAFETY: `words` holds a register.
            (row[register], row[REGISTERS / 2 + register]) = (unsafe { V::read_bf16(words.as_ptr()) }[0], whole);
        } else {
            row[register] = whole;
        }
    }
    row
}

#[inline(always)]
fn mix<V: Vector, const HALVED: bool>(panels: &[f32], weights: &[f32], out: &mut [f32]) {
    let words = words::<V>(HALVED);
    for (panel, out) in panels.chunks_exact(weights.len() * words).zip(out.chunks_exact_mut(REGISTERS * V::LANES)) {
        let mut sums = [V::splat(0.0); REGISTERS];
        for (row, &weight) in panel.chunks_exact(words).zip(weights) {
            for (sum, values) in sums.iter_mut().zip(read::<V, HALVED>(row)) {
                *sum = values.mul_add(V::splat(weight), *sum);
            }
        }
        for (register, sum) in sums.into_iter().enumerate() {
            Lanes::register::<V>(register).store(out, sum);
        }
    }
}

#[inline(always)]
fn add_products<V: Vector, const HALVED: bool>(panels: &[f32], row: &[f32], partial: &mut [f32]) {
    let (words, at) = (words::<V>(HALVED), Lanes::register::<V>(0));
    let rows = partial.len() / V::LANES;
    for (panel, part) in panels.chunks_exact(rows * words).zip(row.chunks_exact(REGISTERS * V::LANES)) {
        let factors = read::<V, false>(part);
        for (values, partial) in panel.chunks_exact(words).zip(partial.chunks_exact_mut(V::LANES)) {
            let mut sum = at.load::<V>(partial);
            for (values, factor) in read::<V, HALVED>(values).into_iter().zip(factors) {
                sum = values.mul_add(factor, sum);
            }
            at.store(partial, sum);
        }
    }
}
