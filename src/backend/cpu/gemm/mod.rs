//! Matrix products: the right side packed, blocked for the caches, and shared out among threads.
//!
//! A block of panels stays in L2 while the rows pass over it, and the next block is fetched meanwhile, so a short
//! sentence streams the weights from memory and multiplies at the same time.

mod pack;
mod tile;

use std::ops::{Deref, Range};

pub use pack::{Operand, Packed};
use tile::{Strip, TILE_ROWS, multiply_strip};

use super::Cpu;
use super::arena::Block;
use super::simd::{Vector, for_lanes, math, with_simd};
use super::view::{View, ViewMut, chunks};
use crate::backend::{Epilogue, Weight, Write};

/// The deepest block of `k`.
const BLOCK_DEPTH: usize = 768;
/// Values in a block of panels: it and the next one fit a 512 KB L2 with room for the rows.
const BLOCK_VALUES: usize = 48 * 1024;
/// The most rows in a task, which are read again for each block of panels.
const TASK_ROWS: usize = 384;
/// Below this many multiply-adds, a second thread costs more than it saves.
const PARALLEL_WORK: usize = 1 << 17;

/// What is done to a finished strip while it is still in L1.
#[derive(Clone, Copy, Default)]
struct Finish<'a> {
    bias: Option<View<'a>>,
    gelu: bool,
    residual: Option<View<'a>>,
}

/// A packed weight: the model's own copy, or one made for this call.
pub enum PackedWeight<'a> {
    Kept(&'a Packed),
    Fresh(Packed),
}

impl Deref for PackedWeight<'_> {
    type Target = Packed;

    fn deref(&self) -> &Packed {
        match self {
            Self::Kept(packed) => packed,
            Self::Fresh(packed) => packed,
        }
    }
}

impl Cpu {
    /// `Wᵀ`, packed.
    pub(super) fn packed<'a>(&self, weight: Weight<'a, Self>) -> PackedWeight<'a> {
        let matrix = Operand::Transposed(weight.values.into());
        match weight.prepared {
            Some(kept) => PackedWeight::Kept(kept.get_or_init(|| self.pack_into(matrix, Block::lasting))),
            None => PackedWeight::Fresh(self.pack(matrix)),
        }
    }

    pub(super) fn run_linear(&self, x: View, weight: &Packed, epilogue: Epilogue<Self>, out: ViewMut) {
        let biased = |bias: crate::backend::Mat<'_, Self>| assert_eq!((bias.rows(), bias.cols()), (1, out.cols()));
        let (write, bias, gelu, residual) = match epilogue {
            Epilogue::Set => (Write::Set, None, false, None),
            Epilogue::Add => (Write::Add, None, false, None),
            Epilogue::Bias(bias) => (Write::Set, Some(bias), false, None),
            Epilogue::BiasGelu(bias) => (Write::Set, Some(bias), true, None),
            Epilogue::BiasResidual { bias, residual } => (Write::Set, Some(bias), false, Some(residual.into())),
        };
        bias.map(biased);
        self.share_out(Operand::Plain(x), weight, write, Finish { bias: bias.map(View::from), gelu, residual }, out);
    }

    /// `out (+)= left · right`, on all threads.
    pub(super) fn multiply(&self, left: Operand, right: Operand, write: Write, out: ViewMut) {
        self.share_out(left, &self.pack(right), write, Finish::default(), out);
    }

    /// `out (+)= left · right`, on this thread.
    pub(super) fn multiply_here(&self, left: Operand, right: &Packed, write: Write, out: ViewMut) {
        assert_eq!(out.cols(), right.cols);
        self.run_task(left, right, 0, write, Finish::default(), out);
    }

    /// `out = left · right[.., first_col..]`, on this thread. `first_col` starts a panel.
    pub(super) fn multiply_columns_here(&self, left: Operand, right: &Packed, first_col: usize, out: ViewMut) {
        self.run_task(left, right, first_col, Write::Set, Finish::default(), out);
    }

    fn share_out(&self, left: Operand, right: &Packed, write: Write, finish: Finish, out: ViewMut) {
        let (rows, cols) = out.size();
        assert_eq!((left.size(), cols), ((rows, right.depth), right.cols));
        let threads = if rows * cols * right.depth < PARALLEL_WORK { 1 } else { self.pool.threads() };
        let panels = cols.div_ceil(right.width);
        // Threads that split the columns stream different weights; those that split the rows pack different rows.
        let by_columns = matches!(left, Operand::Plain(_)) && (panels >= 16 * threads || rows < 24 * threads);
        let row_parts = if by_columns {
            rows.div_ceil(TASK_ROWS).max(1)
        } else {
            rows.div_ceil(TASK_ROWS / 2).next_multiple_of(threads).min(rows.div_ceil(4 * TILE_ROWS)).max(1)
        };
        let column_parts = if by_columns { threads } else { threads.div_ceil(row_parts) };
        let task_rows = rows.div_ceil(row_parts).next_multiple_of(TILE_ROWS);
        let task_cols = panels.div_ceil(column_parts) * right.width;
        let tasks: Vec<_> = out
            .row_chunks(task_rows)
            .flat_map(|(rows, out)| out.column_chunks(task_cols).map(move |(cols, out)| (rows.clone(), cols, out)))
            .collect();
        self.pool.for_each(tasks.into_iter(), |(rows, cols, out)| {
            let finish = finish.part(rows.clone(), cols.clone());
            self.run_task(left.row_range(rows), right, cols.start, write, finish, out);
        });
    }

    /// One thread's part: all of `left`, and the columns of `right` from `first_col`.
    fn run_task(
        &self,
        left: Operand,
        right: &Packed,
        first_col: usize,
        write: Write,
        finish: Finish,
        mut out: ViewMut,
    ) {
        let (rows, depth) = left.size();
        assert_eq!((rows, depth), (out.rows(), right.depth));
        if depth == 0 && write == Write::Set {
            out.fill(0.0);
        }
        if depth == 0 || rows == 0 {
            return;
        }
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
            let pass = Pass { left, right, first_col, ks, resume, finish };
            with_simd!(self.isa, run_pass(&pass, out.reborrow()));
        }
    }

    /// Copies a transposed left side, `[depth, rows]`, into one `[depth, TILE_ROWS]` run for each strip.
    fn gather_strips(&self, source: View) -> Block {
        // This many rows are copied together, so that each strip gets whole cache lines at a time.
        const BURST: usize = 8;
        let (depth, rows) = source.size();
        let mut gathered = self.arena.take(depth * rows.next_multiple_of(TILE_ROWS));
        let (runs, _) = gathered.as_chunks_mut::<TILE_ROWS>();
        for ks in chunks(depth, BURST) {
            for (index, strip) in strips(rows).enumerate() {
                for k in ks.clone() {
                    let values = &source.row(k)[strip.start..];
                    match values.first_chunk() {
                        Some(whole) => runs[index * depth + k] = *whole,
                        None => runs[index * depth + k][..values.len()].copy_from_slice(values),
                    }
                }
            }
        }
        gathered
    }
}

impl Finish<'_> {
    #[inline(always)]
    fn part(self, rows: Range<usize>, cols: Range<usize>) -> Self {
        Self {
            bias: self.bias.map(|bias| bias.columns(cols.clone())),
            residual: self.residual.map(|residual| residual.row_range(rows).columns(cols)),
            ..self
        }
    }

    #[inline(always)]
    fn apply<V: Vector>(self, mut out: ViewMut) {
        let Some(bias) = self.bias else { return };
        let bias = bias.row(0);
        for index in 0..out.rows() {
            let row = out.row(index);
            if self.gelu {
                for_lanes!(V, at in row.len(), { at.store(row, math::gelu(at.load::<V>(row).add(at.load(bias)))) });
            } else {
                math::add_scaled::<V>(row, 1.0, bias);
            }
            if let Some(residual) = self.residual {
                math::add_scaled::<V>(row, 1.0, residual.row(index));
            }
        }
    }
}

/// Rows in strips of nearly equal height: 20 is 5 + 5 + 5 + 5, because a strip of 2 would wait on its loads.
#[inline(always)]
fn strips(rows: usize) -> impl Iterator<Item = Range<usize>> {
    let count = rows.div_ceil(TILE_ROWS);
    let (height, taller) = (rows / count, rows % count);
    (0..count).map(move |index| index * height + index.min(taller)..(index + 1) * height + (index + 1).min(taller))
}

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

#[inline(always)]
fn run_pass<V: Vector>(pass: &Pass, mut out: ViewMut) {
    let Pass { left, right, first_col, ref ks, resume, finish } = *pass;
    let (width, depth) = (2 * V::LANES, ks.len());
    assert!(right.width == width && first_col.is_multiple_of(width) && first_col + out.cols() <= right.cols);
    let strip_count = out.rows().div_ceil(TILE_ROWS);
    let panel_stride = width * right.depth;
    let least_panels = if out.rows() == 1 { 4 } else { 2 };
    let block_panels = (BLOCK_VALUES / (width * depth)).max(1).next_multiple_of(least_panels);
    for cols in chunks(out.cols(), block_panels * width) {
        let panels = right.data[(first_col + cols.start) * right.depth + ks.start * width..].as_ptr();
        let next_block = panels.wrapping_add(block_panels * panel_stride);
        // Each strip fetches its share of the next block.
        let ahead_step = (width * size_of::<f32>()).div_ceil(strip_count);
        for (index, rows) in strips(out.rows()).enumerate() {
            let (first, row_stride) = match left {
                Left::Rows(view) => (view.row_range(rows.clone()).as_ptr(), view.stride()),
                Left::Strips(runs) => (runs[index * depth * TILE_ROWS..][..depth * TILE_ROWS].as_ptr(), 1),
            };
            let ahead = next_block.wrapping_byte_add(index * depth * ahead_step);
            let strip =
                Strip { left: first, row_stride, depth, right: panels, panel_stride, resume, ahead, ahead_step };
            // SAFETY: the left side was cut to these rows and `ks`, and the assertion above keeps to the panels.
            unsafe {
                match left {
                    Left::Rows(_) => multiply_strip::<V, 1>(strip, out.part(rows.clone(), cols.clone())),
                    Left::Strips(_) => multiply_strip::<V, TILE_ROWS>(strip, out.part(rows.clone(), cols.clone())),
                }
            }
            finish.part(rows.clone(), cols.clone()).apply::<V>(out.part(rows, cols.clone()));
        }
    }
}
