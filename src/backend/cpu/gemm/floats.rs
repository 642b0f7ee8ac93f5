//! One thread's product in floating point.
//!
//! A block of panels stays in L2 while the rows pass over it, and the next block is fetched meanwhile, so a short
//! sentence streams the weights from memory and multiplies at the same time.

use std::ops::Range;

use super::tile::{Bf16Rows, F16Rows, Reading, Rows, Strip, Strips, multiply_strip};
use super::{FEW_ROWS, Finish, Operand, Packed, Panels, Right, Store, TILE_ROWS, ahead, strips};
use crate::backend::Write;
use crate::backend::cpu::Cpu;
use crate::backend::cpu::arena::Block;
use crate::backend::cpu::simd::{Isa, Vector, with_simd};
use crate::backend::cpu::view::{View, ViewMut, chunks, fetch};

/// The deepest block of `k`.
const BLOCK_DEPTH: usize = 768;
/// Values in a block of panels: it and the next one fit a 512 KB L2 with room for the rows.
const BLOCK_VALUES: usize = 48 * 1024;

#[derive(Clone, Copy)]
enum Left<'a> {
    Rows(View<'a>),
    /// From [`Cpu::gather_strips`].
    Strips(&'a [f32]),
}

/// One block of `k` within a task.
struct Pass<'a> {
    left: Left<'a>,
    right: &'a Packed,
    first_col: usize,
    ks: Range<usize>,
    resume: bool,
    finish: Finish<'a>,
}

impl Cpu {
    pub(super) fn run_floats(&self, store: Store, left: Operand, right: Right, mut out: ViewMut) {
        let Store { first_col, write, finish } = store;
        let (rows, depth) = left.size();
        let deepest = if matches!(left, Operand::Plain(_)) { BLOCK_DEPTH } else { BLOCK_DEPTH / 2 };
        for ks in chunks(depth, depth.div_ceil(depth.div_ceil(deepest))) {
            let gathered;
            let left = match left {
                Operand::Plain(view) => Left::Rows(view.columns(ks.clone())),
                Operand::Transposed(view) => {
                    gathered = self.gather_strips(view.row_range(ks.clone()));
                    Left::Strips(&gathered)
                }
            };
            let resume = write == Write::Add || ks.start > 0;
            let finish = if ks.end == depth { finish } else { Finish::default() };
            match right {
                Right::Packed(right) => {
                    assert_eq!(right.depth, depth);
                    self.run_pass(&Pass { left, right, first_col, ks, resume, finish }, out.reborrow());
                }
                Right::Raw(source, _) => {
                    for cols in chunks(out.cols(), (BLOCK_VALUES / ks.len()).next_multiple_of(self.panel_width())) {
                        let block = source.part(ks.clone(), first_col + cols.start..first_col + cols.end);
                        let (right, finish) = (&self.pack_here(block), finish.part(0..rows, cols.clone()));
                        let pass = Pass { left, right, first_col: 0, ks: 0..ks.len(), resume, finish };
                        self.run_pass(&pass, out.part(0..rows, cols));
                    }
                }
            }
        }
    }

    fn run_pass(&self, pass: &Pass, out: ViewMut) {
        match (pass.left, pass.right.panels) {
            (Left::Rows(_), Panels::F32) => with_simd!(self.isa, run_pass::<Rows>(self.isa, pass, out)),
            (Left::Rows(_), Panels::Bf16) => with_simd!(self.isa, run_pass::<Bf16Rows>(self.isa, pass, out)),
            (Left::Rows(_), Panels::F16) => with_simd!(self.isa, run_pass::<F16Rows>(self.isa, pass, out)),
            (Left::Strips(_), Panels::F32) => with_simd!(self.isa, run_pass::<Strips>(self.isa, pass, out)),
            _ => unreachable!("only a model's own weights are cast, and they meet plain rows"),
        }
    }

    /// Copies a transposed left side, `[depth, rows]`, into one `[depth, TILE_ROWS]` run for each strip.
    fn gather_strips(&self, source: View) -> Block {
        let (depth, rows) = source.size();
        let mut gathered = self.arena.take(depth * rows.next_multiple_of(TILE_ROWS) + WIDE_RUN);
        with_simd!(self.isa, gather_strips(source, &mut gathered));
        gathered
    }
}

/// A strip's values at one `k` are copied as this many, which is one move. The next `k` overwrites those too many.
const WIDE_RUN: usize = 8;

#[inline(always)]
fn gather_strips<V: Vector>(source: View, gathered: &mut [f32]) {
    // This many rows are copied together, so that each strip gets whole cache lines at a time.
    const BURST: usize = 16;
    let (depth, rows) = source.size();
    let starts: Vec<usize> = strips(rows).map(|strip| strip.start).collect();
    for ks in chunks(depth, BURST) {
        let burst = source.row_range(ks.clone());
        for (index, &start) in starts.iter().enumerate() {
            let runs = &mut gathered[(index * depth + ks.start) * TILE_ROWS..][..ks.len() * TILE_ROWS + WIDE_RUN];
            // A wide last run would spoil the next strip's first.
            let wide = if start + WIDE_RUN <= rows { ks.len() - usize::from(ks.end == depth) } else { 0 };
            for k in 0..wide {
                let from = burst.as_ptr().wrapping_add(k * burst.stride() + start);
                V::prefetch(from.wrapping_add(BURST * burst.stride()));
                // SAFETY: row `k` holds a wide run from `start`, and `runs` has room for one at every `k`.
                unsafe { from.copy_to_nonoverlapping(runs.as_mut_ptr().add(k * TILE_ROWS), WIDE_RUN) };
            }
            for k in wide..ks.len() {
                let values = &burst.row(k)[start..];
                runs[k * TILE_ROWS..][..TILE_ROWS].iter_mut().zip(values).for_each(|(run, &value)| *run = value);
            }
        }
    }
}

#[inline(always)]
fn run_pass<V: Vector, R: Reading>(isa: Isa, pass: &Pass, mut out: ViewMut) {
    let Pass { left, right, first_col, ref ks, resume, finish } = *pass;
    let (width, words, depth) = (2 * V::LANES, R::REGISTERS * V::LANES, ks.len());
    assert!(right.width == width && first_col.is_multiple_of(width) && first_col + out.cols() <= right.cols);
    let panel_stride = words * right.depth;
    assert!(ks.end <= right.depth && right.data.len() == right.cols.div_ceil(width) * panel_stride);
    let least_panels = if out.rows() == 1 { 4 } else { 2 };
    // Nothing hides the wait for the first block, which few rows cannot afford.
    let block_values = if out.rows() < FEW_ROWS { BLOCK_VALUES / 2 } else { BLOCK_VALUES };
    let block_panels = (block_values / (width * depth)).max(1).next_multiple_of(least_panels);
    for cols in chunks(out.cols(), block_panels * width) {
        let from =
            |col: usize, k: usize| right.data.get((first_col + col).div_ceil(width) * panel_stride + k * words..);
        let next = match (cols.end < out.cols(), ks.end < right.depth) {
            (true, _) => from(cols.end, ks.start),
            (false, true) => from(0, ks.end),
            (false, false) => from(cols.end, 0),
        };
        let panels = from(cols.start, ks.start).expect("the columns are the panels' own");
        let ((next_block, ahead_step), panels) = (ahead(panels, next, words, out.rows()), panels.as_ptr());
        for (index, rows) in strips(out.rows()).enumerate() {
            let (first, row_stride) = match left {
                Left::Rows(view) => (view.row_range(rows.clone()).as_ptr(), view.stride()),
                Left::Strips(runs) => (runs[index * depth * TILE_ROWS..][..depth * TILE_ROWS].as_ptr(), 1),
            };
            let ahead = next_block.wrapping_byte_add(index * depth * ahead_step);
            let strip =
                Strip { left: first, row_stride, depth, right: panels, panel_stride, resume, ahead, ahead_step };
            let finish = finish.part(rows.clone(), cols.clone());
            if out.rows() >= FEW_ROWS {
                finish.fetch::<V>();
                fetch::<V>(out.part(rows.clone(), cols.clone()).view());
            }
            // SAFETY: the left side was cut to these rows and `ks`, and the assertions above keep to the panels.
            unsafe { multiply_strip::<V, R>(strip, out.part(rows.clone(), cols.clone())) };
            finish.apply(isa, out.part(rows, cols.clone()));
        }
    }
}
