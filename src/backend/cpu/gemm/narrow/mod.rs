//! Products in int8, int16 and bf16. A weight has a scale for each output. A row of inputs has one for each block of its
//! values, so an outlier channel coarsens only its own block, and no row depends on another.
//!
//! A step is the two or four values of `k` that fill a word. A panel has two registers for each step, in which a lane
//! holds the word of one column. Its columns' scales follow, in two more registers.

mod bytes;
mod halves;
mod inputs;
#[cfg(test)]
mod tests;
mod tile;
mod weights;

pub use inputs::{Coded, CodedMut, CodedRows};
use tile::{Strip, UNROLL, multiply_strip};

use super::{FEW_ROWS, Operand, Packed, Panels, Right, Store, ahead, strips};
use crate::backend::Write;
use crate::backend::cpu::Cpu;
use crate::backend::cpu::simd::{Dots, Isa, MAX_LANES, Narrow, Vector, with_dots};
use crate::backend::cpu::view::{View, ViewMut, chunks, fetch};

/// Words in a block of panels, which stays in L2 while the rows pass over it.
const PANELS_WORDS: usize = 26 * 1024;
/// Every format's block of inputs divides this.
pub const LONGEST_BLOCK: usize = 256;

/// Inputs that share a scale.
#[inline(always)]
const fn block_len<D: Dots>() -> usize {
    if D::SHORT_SUMS { bytes::RUN } else { LONGEST_BLOCK }
}

/// A block of inputs takes this many 32-bit words: its codes, its scale, and in int8 the value at which its sums start.
#[inline(always)]
const fn block_words<D: Dots>() -> usize {
    block_len::<D>() / D::FORMAT.per_word() + 2
}

/// Values that are rounded together. Zeros fill out a row's last run.
#[inline(always)]
const fn run_len<D: Dots>() -> usize {
    if matches!(D::FORMAT, Narrow::Int8) { bytes::RUN } else { MAX_LANES }
}

/// A format's sizes on one instruction set.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Coding {
    format: Narrow,
    block_len: usize,
    block_words: usize,
    run_len: usize,
    /// The columns of a panel.
    width: usize,
}

#[inline(always)]
fn coding<D: Dots>() -> Coding {
    let (block_len, block_words, run_len) = (block_len::<D>(), block_words::<D>(), run_len::<D>());
    Coding { format: D::FORMAT, block_len, block_words, run_len, width: 2 * D::Floats::LANES }
}

impl Coding {
    #[inline(always)]
    fn steps(self, depth: usize) -> usize {
        depth.div_ceil(self.format.per_word()).next_multiple_of(UNROLL)
    }

    #[inline(always)]
    fn panel_words(self, depth: usize) -> usize {
        (self.steps(depth) + 1) * self.width
    }
}

impl Cpu {
    fn coding(&self, format: Narrow) -> Coding {
        with_dots!(self.isa, format, coding())
    }

    pub(super) fn narrow_width(&self, format: Narrow) -> usize {
        self.coding(format).width
    }

    /// One thread's product.
    pub(super) fn run_narrow(&self, store: Store, x: CodedRows, right: Right, mut out: ViewMut) {
        let source = match right {
            Right::Packed(right) => return self.run_windows(store, x, 1, right, out),
            Right::Raw(source, _) => source,
        };
        let Coding { format, width, .. } = x.coding;
        let panels = (PANELS_WORDS / x.coding.panel_words(x.cols)).max(1).next_multiple_of(2);
        for cols in chunks(out.cols(), panels * width) {
            let block = source.part(0..x.cols, store.first_col + cols.start..store.first_col + cols.end);
            let right = self.pack_halves(format, (block, 1), false, &|len| self.arena.take(len));
            let store = Store { first_col: 0, finish: store.finish.part(0..x.rows(), cols.clone()), ..store };
            self.run_windows(store, x, 1, &right, out.part(0..x.rows(), cols));
        }
    }

    /// Multiplies every run of `taps` consecutive rows of `x`, taken as one row.
    fn run_windows(&self, store: Store, x: CodedRows, taps: usize, right: &Packed, out: ViewMut) {
        assert_eq!((x.rows(), right.depth), (out.rows() + taps - 1, x.coding.depth(x.cols, taps)));
        with_dots!(self.isa, x.format(), run_pass(self.isa, store, x, right, out));
    }

    /// `out = windows · right` on this thread, where a window is `taps` consecutive rows of the dense `x`.
    pub(in crate::backend::cpu) fn multiply_windows_here(
        &self,
        x: &[f32],
        (cols, taps): (usize, usize),
        right: &Packed,
        out: ViewMut,
    ) {
        let Panels::Narrow(format) = right.panels else {
            return self.multiply_here(Operand::Plain(View::windows(x, cols, taps)), right, Write::Set, out);
        };
        let coded = self.code(format, Operand::Plain(View::dense(x, x.len() / cols, cols)), 1);
        let store = Store::plain(Write::Set);
        self.run_windows(store, coded.all(), taps, right, out);
    }
}

#[inline(always)]
fn run_pass<D: Dots>(isa: Isa, store: Store, x: CodedRows, right: &Packed, mut out: ViewMut) {
    let (coded, coding) = (x.blocks, coding::<D>());
    assert!(x.coding == coding && coded.rows() == x.cols.div_ceil(coding.block_len));
    let (width, steps, panel_stride) = (coding.width, coding.steps(right.depth), coding.panel_words(right.depth));
    assert!(right.panels == Panels::Narrow(D::FORMAT) && right.width == width);
    assert!(store.first_col.is_multiple_of(width) && store.first_col + out.cols() <= right.cols);
    // Nothing hides the wait for the first block, which few rows cannot afford. Many are read again for each block.
    let block_panels = match out.rows() {
        rows @ ..FEW_ROWS => (PANELS_WORDS / 4 / panel_stride).max(1).next_multiple_of(tile::panels::<D>(rows)),
        _ => (PANELS_WORDS / panel_stride).max(1).next_multiple_of(2),
    };
    for cols in chunks(out.cols(), block_panels * width) {
        let from = |col: usize| &right.data[(store.first_col + col).div_ceil(width) * panel_stride..];
        let (next_block, ahead_step) = ahead(from(cols.start), Some(from(cols.end)), width, out.rows());
        for (index, rows) in strips(out.rows()).enumerate() {
            let strip = Strip {
                left: coded.columns(rows.start * coding.block_words..coded.cols()).as_ptr(),
                block_stride: coded.stride(),
                row_steps: x.cols.next_multiple_of(coding.run_len) / D::FORMAT.per_word(),
                steps,
                right: from(cols.start).as_ptr(),
                ahead: next_block.wrapping_byte_add(index * steps * ahead_step),
                ahead_step,
            };
            let finish = store.finish.part(rows.clone(), cols.clone());
            finish.fetch::<D::Floats>();
            if out.rows() >= FEW_ROWS {
                fetch::<D::Floats>(out.part(rows.clone(), cols.clone()).view());
            }
            // SAFETY: the assertions here and in `run_windows` keep to the coded rows and the panels.
            unsafe { multiply_strip::<D>(strip, store.write, out.part(rows.clone(), cols.clone())) };
            finish.apply(isa, out.part(rows, cols.clone()));
        }
    }
}
