//! The right side of a product, in a narrow format.

use super::{Coding, bytes, halves};
use crate::backend::Mat;
use crate::backend::cpu::Cpu;
use crate::backend::cpu::arena::Block;
use crate::backend::cpu::gemm::pack::pack_transposed;
use crate::backend::cpu::gemm::{Packed, Panels, Source, TASK_PANELS};
use crate::backend::cpu::simd::{Dots, Narrow, with_dots};
use crate::backend::cpu::view::{View, chunks};

impl Coding {
    /// The depth of `taps` runs of inputs, each of which starts a block, as the row of inputs that it meets does.
    pub(super) fn depth(self, inputs: usize, taps: usize) -> usize {
        (taps - 1) * inputs.next_multiple_of(self.run_len) + inputs
    }

    fn packed(self, depth: usize, cols: usize, alloc: &dyn Fn(usize) -> Block) -> Packed {
        let data = alloc(cols.div_ceil(self.width) * self.panel_words(depth));
        Packed { data, panels: Panels::Narrow(self.format), depth, cols, width: self.width }
    }
}

impl Cpu {
    /// Packs in 16 bits, on all threads or only on this one.
    pub(in crate::backend::cpu::gemm) fn pack_halves(
        &self,
        format: Narrow,
        (source, taps): (Source, usize),
        is_shared: bool,
        alloc: &dyn Fn(usize) -> Block,
    ) -> Packed {
        let ((rows, cols), coding) = (source.size(), self.coding(format));
        let mut packed = coding.packed(coding.depth(rows / taps, taps), cols, alloc);
        let (width, panel_words) = (coding.width, coding.panel_words(packed.depth));
        let count = source.panels_at_a_time(width);
        let pack = |(cols, panels): (_, &mut [f32])| {
            let floats = self.pack_here(source.part(0..rows, cols));
            for (floats, panel) in floats.data.chunks_exact(rows * width).zip(panels.chunks_exact_mut(panel_words)) {
                with_dots!(self.isa, format, code_panel(floats, taps, panel));
            }
        };
        let parts = chunks(cols, count * width).zip(packed.data.chunks_mut(count * panel_words));
        match (rows, is_shared) {
            (0, _) => {}
            (_, true) => self.pool.for_each(parts, pack),
            (_, false) => parts.for_each(pack),
        }
        packed
    }

    pub(in crate::backend::cpu::gemm) fn pack_int8(
        &self,
        weight: Mat<Self>,
        taps: usize,
        alloc: &dyn Fn(usize) -> Block,
    ) -> Packed {
        let (coding, inputs) = (self.coding(Narrow::Int8), weight.cols() / taps);
        let mut packed = coding.packed(coding.depth(inputs, taps), weight.rows(), alloc);
        let (width, steps, padded) = (coding.width, coding.steps(packed.depth), inputs.next_multiple_of(bytes::RUN));
        let (row_words, panel_words) = (taps * padded / 4, coding.panel_words(packed.depth));
        let tasks = chunks(packed.cols, TASK_PANELS * width).zip(packed.data.chunks_mut(TASK_PANELS * panel_words));
        self.pool.for_each(tasks, |(cols, panels)| {
            let (mut values, mut words) = (self.arena.zeros(taps * padded), self.arena.take(width * row_words));
            for (part, panel) in chunks(cols.len(), width).zip(panels.chunks_mut(panel_words)) {
                let (panel, scales) = panel.split_at_mut(steps * width);
                scales.fill(0.0);
                for ((col, words), scale) in part.clone().zip(words.chunks_mut(row_words)).zip(scales) {
                    for (tap, values) in values.chunks_mut(padded).enumerate() {
                        let first = weight.shape.row(cols.start + col).start + tap * inputs;
                        weight.data.read(first, &mut values[..inputs]);
                    }
                    *scale = with_dots!(self.isa, Narrow::Int8, code_weights(&values, words));
                }
                let words = View::dense(&words, part.len(), row_words).columns(0..steps);
                with_dots!(self.isa, Narrow::Int8, lay_out(words, panel));
            }
        });
        packed
    }
}

#[inline(always)]
fn code_panel<D: Dots>(floats: &[f32], taps: usize, panel: &mut [f32]) {
    assert!(D::FORMAT != Narrow::Int8);
    halves::code_panel::<D>(floats, taps, panel);
}

#[inline(always)]
fn code_weights<D: Dots>(values: &[f32], words: &mut [f32]) -> f32 {
    assert!(D::FORMAT == Narrow::Int8);
    bytes::code_weights::<D>(values, words)
}

#[inline(always)]
fn lay_out<D: Dots>(words: View, panel: &mut [f32]) {
    assert!(D::FORMAT == Narrow::Int8);
    pack_transposed::<D::Floats>(words, panel);
}
