//! Products in eight bits. A weight has a scale for each output. A row of inputs has one for each block of 64 values,
//! so an outlier channel coarsens only its own block, and no row depends on another.
//!
//! A panel has two registers for each four values of `k`, in which a 32-bit lane holds those four codes of one column.
//! Its columns' scales follow, in two more registers.

mod codes;
#[cfg(test)]
mod tests;
mod tile;

use codes::{BLOCK, BLOCK_WORDS, code_inputs, code_weights};
use tile::{Strip, multiply_strip};

use super::pack::pack_transposed;
use super::{Finish, Operand, Packed, Right, TILE_ROWS, Task, strips};
use crate::backend::cpu::Cpu;
use crate::backend::cpu::arena::Block;
use crate::backend::cpu::simd::{Dots, Vector, with_dots};
use crate::backend::cpu::view::{View, ViewMut, chunks};
use crate::backend::{Mat, Precision, Write};

/// Words in a block of panels, which stays in L2 while the rows pass over it.
const PANELS_WORDS: usize = 24 * 1024;
/// Panels packed by one task.
const TASK_PANELS: usize = 4;

#[inline(always)]
fn panel_width<D: Dots>() -> usize {
    2 * D::Floats::LANES
}

impl Cpu {
    /// Each of a row's `taps` runs of inputs starts a block, as the row of inputs that it meets does.
    pub(super) fn pack_int8(&self, weight: Mat<Self>, taps: usize, alloc: impl FnOnce(usize) -> Block) -> Packed {
        let (cols, inputs, width) = (weight.rows(), weight.cols() / taps, with_dots!(self.isa, panel_width()));
        let padded = inputs.next_multiple_of(BLOCK);
        let depth = (taps - 1) * padded + inputs;
        let (quads, row_words) = (depth.div_ceil(4), taps * padded / 4);
        let panel_words = (quads + 1) * width;
        let mut data = alloc(cols.div_ceil(width) * panel_words);
        let tasks = chunks(cols, TASK_PANELS * width).zip(data.chunks_mut(TASK_PANELS * panel_words));
        self.pool.for_each(tasks, |(cols, panels)| {
            let (mut values, mut words) = (self.arena.zeros(taps * padded), self.arena.take(width * row_words));
            for (part, panel) in chunks(cols.len(), width).zip(panels.chunks_mut(panel_words)) {
                let (panel, scales) = panel.split_at_mut(quads * width);
                scales.fill(0.0);
                for ((col, words), scale) in part.clone().zip(words.chunks_mut(row_words)).zip(scales) {
                    for (tap, values) in values.chunks_mut(padded).enumerate() {
                        let first = weight.shape.row(cols.start + col).start + tap * inputs;
                        weight.data.read(first, &mut values[..inputs]);
                    }
                    *scale = with_dots!(self.isa, code_weights(&values, words));
                }
                let words = View::dense(&words, part.len(), row_words).columns(0..quads);
                with_dots!(self.isa, lay_out(words, panel));
            }
        });
        Packed { data, precision: Precision::Int8, depth, cols, width }
    }

    /// The rows in codes, without gaps, and the words in each.
    fn code_rows(&self, x: View) -> (Block, usize) {
        let words = x.cols().div_ceil(BLOCK) * BLOCK_WORDS;
        let mut coded = self.arena.take(x.rows() * words);
        with_dots!(self.isa, code_inputs(x, &mut coded));
        (coded, words)
    }

    pub(super) fn run_int8(&self, task: Task, x: View, right: &Packed, out: ViewMut) {
        assert_eq!(x.cols(), right.depth);
        let (coded, words) = self.code_rows(x);
        with_dots!(self.isa, run_pass(task, View::dense(&coded, x.rows(), words), right, out));
    }

    /// Multiplies every run of `taps` consecutive rows of `x`, taken as one row, by an int8 weight. On this thread.
    pub(in crate::backend::cpu) fn multiply_windows_here(&self, x: View, taps: usize, right: &Packed, out: ViewMut) {
        let ((coded, words), left) = (self.code_rows(x), Operand::Plain(x));
        let task =
            Task { left, right: Right::Packed(right), first_col: 0, write: Write::Set, finish: Finish::default() };
        with_dots!(self.isa, run_pass(task, View::windows(&coded, words, taps), right, out));
    }
}

#[inline(always)]
fn lay_out<D: Dots>(words: View, panel: &mut [f32]) {
    pack_transposed::<D::Floats>(words, panel);
}

#[inline(always)]
fn run_pass<D: Dots>(task: Task, coded: View, right: &Packed, mut out: ViewMut) {
    let (width, quads) = (panel_width::<D>(), right.depth.div_ceil(4));
    assert!(right.is_int8() && right.width == width && task.first_col.is_multiple_of(width));
    assert!(task.first_col + out.cols() <= right.cols);
    assert_eq!(coded.size(), (out.rows(), right.depth.div_ceil(BLOCK) * BLOCK_WORDS));
    let panel_stride = (quads + 1) * width;
    let block_panels = (PANELS_WORDS / panel_stride).max(1).next_multiple_of(if out.rows() == 1 { 4 } else { 1 });
    // Each strip fetches its share of the next block.
    let ahead_step = (width * size_of::<f32>()).div_ceil(out.rows().div_ceil(TILE_ROWS));
    for cols in chunks(out.cols(), block_panels * width) {
        let panels = right.data[(task.first_col + cols.start) / width * panel_stride..].as_ptr();
        let next_block = panels.wrapping_add(block_panels * panel_stride);
        for (index, rows) in strips(out.rows()).enumerate() {
            let strip = Strip {
                left: coded.row_range(rows.clone()).as_ptr(),
                row_stride: coded.stride(),
                quads,
                right: panels,
                ahead: next_block.wrapping_byte_add(index * quads * ahead_step),
                ahead_step,
            };
            // SAFETY: the assertions above keep to the coded rows and the panels.
            unsafe { multiply_strip::<D>(strip, task.write, out.part(rows.clone(), cols.clone())) };
            task.finish.part(rows.clone(), cols.clone()).apply::<D::Floats>(out.part(rows, cols.clone()));
        }
    }
}
