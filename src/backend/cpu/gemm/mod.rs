//! Matmuls: the right side packed, blocked for the caches, and shared out among threads.

mod finish;
mod floats;
mod narrow;
mod pack;
mod tile;
mod weights;

use std::ops::Range;

use finish::Finish;
use narrow::LONGEST_BLOCK;
pub use narrow::{Coded, CodedMut, CodedRows};
pub use pack::{Operand, Packed, Panels, Source};
pub use weights::{LEAST_CAST, PackedWeight, Prepared};

use super::Cpu;
use super::simd::Narrow;
use super::view::{View, ViewMut, chunks};
use crate::backend::{Epilogue, Weight, Write};

/// The most rows of a tile.
const TILE_ROWS: usize = 6;
/// The most rows in a task over packed weights, which are read again for each block of panels.
const TASK_ROWS: usize = 384;
/// The panels in a task that has only some of the columns.
const TASK_PANELS: usize = 4;
/// With fewer rows than this, reading the weights is much of a product's time.
const FEW_ROWS: usize = 48;
/// With more words than this in a row of codes, a task takes fewer rows, so that they stay in L2.
const DEEP_WORDS: usize = 1024;
/// Below this many multiply-adds, a second thread costs more than it saves.
const PARALLEL_WORK: usize = 1 << 17;

/// The most depth of a transposed left side that meets a narrow right side at once, so that its panels fit L2.
const MIXED_DEPTH: usize = 1024;
/// A recurrent weight gets a thread for each of these many words.
const STEP_WORDS: usize = 1 << 16;

/// The left side of a product.
#[derive(Clone, Copy)]
pub enum Left<'a> {
    Floats(Operand<'a>),
    /// In the format of the right side.
    Coded(CodedRows<'a>),
}

/// The right side of a product.
#[derive(Clone, Copy)]
enum Right<'a> {
    Packed(&'a Packed),
    /// Each task packs a block of it at a time, in 16 bits or else as `f32`, into memory that stays in its cache.
    Raw(Source<'a>, Option<Narrow>),
}

/// Where a product goes.
pub enum Output<'a> {
    Floats(ViewMut<'a>),
    /// The left side of the next one.
    Coded(CodedMut<'a>),
}

/// What a task does with its sums, which are those of the right side's columns from `first_col`.
#[derive(Clone, Copy)]
struct Store<'a> {
    first_col: usize,
    write: Write,
    finish: Finish<'a>,
}

impl Left<'_> {
    fn size(self) -> (usize, usize) {
        match self {
            Self::Floats(operand) => operand.size(),
            Self::Coded(coded) => (coded.rows(), coded.cols),
        }
    }

    fn row_range(self, rows: Range<usize>) -> Self {
        match self {
            Self::Floats(operand) => Self::Floats(operand.row_range(rows)),
            Self::Coded(coded) => Self::Coded(coded.row_range(rows)),
        }
    }
}

impl Right<'_> {
    fn narrow(self) -> Option<Narrow> {
        match self {
            Self::Packed(&Packed { panels: Panels::Narrow(format), .. }) => Some(format),
            Self::Packed(_) => None,
            Self::Raw(_, format) => format,
        }
    }
}

impl Output<'_> {
    fn size(&self) -> (usize, usize) {
        match self {
            Self::Floats(out) => out.size(),
            Self::Coded(out) => out.size(),
        }
    }

    fn take_rows(&mut self, count: usize) -> Self {
        match self {
            Self::Floats(out) => Self::Floats(out.take_rows(count)),
            Self::Coded(out) => Self::Coded(out.take_rows(count)),
        }
    }

    fn take_columns(&mut self, count: usize) -> Self {
        match self {
            Self::Floats(out) => Self::Floats(out.take_columns(count)),
            Self::Coded(out) => Self::Coded(out.take_columns(count)),
        }
    }
}

impl Packed {
    /// How many of `threads` are worth waking for each recurrent step with this weight.
    pub fn step_threads(&self, threads: usize) -> usize {
        threads.min(self.data.len().div_ceil(STEP_WORDS)).max(1)
    }
}

impl Store<'_> {
    fn plain(write: Write) -> Self {
        Self { first_col: 0, write, finish: Finish::default() }
    }

    fn part(self, rows: Range<usize>, cols: Range<usize>) -> Self {
        Self { first_col: self.first_col + cols.start, write: self.write, finish: self.finish.part(rows, cols) }
    }
}

impl Cpu {
    /// A coded output cannot be added to.
    pub(super) fn run_linear(&self, x: Left, weight: Weight<Self>, epilogue: Epilogue<Self>, out: Output) {
        let (write, mut finish) = Finish::of(epilogue, out.size().1);
        finish.is_rounded = matches!(out, Output::Coded(_));
        self.share_out(Store { first_col: 0, write, finish }, x, self.right_side(weight), out);
    }

    /// `out (+)= left · right`, on all threads.
    pub(super) fn multiply(&self, left: Operand, right: Operand, write: Write, out: ViewMut) {
        let shared = matches!(left, Operand::Transposed(_)).then(|| self.pack(right));
        let right = shared.as_ref().map_or(Right::Raw(Source::Floats(right), None), Right::Packed);
        self.share_out(Store::plain(write), Left::Floats(left), right, Output::Floats(out));
    }

    /// `multiply`, in the 16 bits of mixed precision if this back end has them.
    pub(super) fn multiply_mixed(&self, left: Operand, right: View, write: Write, mut out: ViewMut) {
        let Some(format) = self.mixed_for(right.rows(), right.cols()) else {
            return self.multiply(left, Operand::Plain(right), write, out);
        };
        let Operand::Transposed(left) = left else {
            let right = Right::Raw(Source::Floats(Operand::Plain(right)), Some(format));
            return self.share_out(Store::plain(write), Left::Floats(left), right, Output::Floats(out));
        };
        let depth = right.rows();
        for ks in chunks(depth, depth.div_ceil(depth.div_ceil(MIXED_DEPTH))) {
            let store = Store::plain(if ks.start == 0 { write } else { Write::Add });
            let source = Source::Floats(Operand::Plain(right.row_range(ks.clone())));
            let right = self.pack_halves(format, (source, 1), true, &|len| self.arena.take(len));
            let left = Left::Floats(Operand::Transposed(left.row_range(ks)));
            self.share_out(store, left, Right::Packed(&right), Output::Floats(out.reborrow()));
        }
    }

    /// `out (+)= left · right`, on this thread.
    pub(super) fn multiply_here(&self, left: Operand, right: &Packed, write: Write, out: ViewMut) {
        assert_eq!(out.cols(), right.cols);
        self.run_task(Store::plain(write), Left::Floats(left), Right::Packed(right), Output::Floats(out));
    }

    /// `out = left · right[.., first_col..]`, on this thread. `first_col` starts a panel.
    pub(super) fn multiply_columns_here(&self, left: Operand, right: &Packed, first_col: usize, out: ViewMut) {
        let store = Store { first_col, ..Store::plain(Write::Set) };
        self.run_task(store, Left::Floats(left), Right::Packed(right), Output::Floats(out));
    }

    /// `out = left · right` for a recurrent step, whose time goes in reading `right`. Up to `threads` threads share it
    /// by columns, and so bring more cache to it.
    pub(super) fn multiply_step(&self, left: View, right: &Packed, threads: usize, out: ViewMut) {
        let threads = right.step_threads(threads);
        let share = right.cols.div_ceil(threads).next_multiple_of(TASK_PANELS * right.width);
        self.pool.for_each(out.column_chunks(share), |(cols, out)| {
            self.multiply_columns_here(Operand::Plain(left), right, cols.start, out);
        });
    }

    fn share_out(&self, store: Store, left: Left, right: Right, mut out: Output) {
        let ((rows, cols), depth, width) = (out.size(), left.size().1, self.panel_width());
        let (right_size, width) = match right {
            Right::Packed(packed) => ((packed.depth, packed.cols), packed.width),
            Right::Raw(source, format) => (source.size(), format.map_or(width, |format| self.narrow_width(format))),
        };
        assert_eq!((left.size().0, right_size), (rows, (depth, cols)));
        let threads = if (rows * cols).saturating_mul(depth) < PARALLEL_WORK { 1 } else { self.pool.threads() };
        let is_transposed = matches!(left, Left::Floats(Operand::Transposed(_)));
        let (row_parts, column_parts) = parts(is_transposed, right, (rows, depth), cols.div_ceil(width), threads);
        let task_rows = rows.div_ceil(row_parts).next_multiple_of(TILE_ROWS);
        let task_cols = cols.div_ceil(width).div_ceil(column_parts) * width;
        let task_cols = match out {
            Output::Floats(_) => task_cols,
            Output::Coded(_) => task_cols.next_multiple_of(LONGEST_BLOCK),
        };
        let mut tasks = Vec::new();
        for rows in chunks(rows, task_rows) {
            let mut out = out.take_rows(rows.len());
            tasks.extend(chunks(cols, task_cols).map(|cols| (out.take_columns(cols.len()), rows.clone(), cols)));
        }
        // Tasks that share their rows share the codes.
        let coded = (task_cols < cols).then(|| self.coded_for(left, right, threads)).flatten();
        let left = coded.as_ref().map_or(left, |coded| Left::Coded(coded.all()));
        self.pool.for_each_in_stretches(tasks, |(out, rows, cols)| {
            self.run_task(store.part(rows.clone(), cols), left.row_range(rows), right, out);
        });
    }

    /// The left side in the right side's format, unless it is in that already.
    fn coded_for(&self, left: Left, right: Right, threads: usize) -> Option<Coded> {
        let Left::Floats(left) = left else { return None };
        right.narrow().map(|format| self.code(format, left, threads))
    }

    fn run_task(&self, store: Store, left: Left, right: Right, out: Output) {
        let ((rows, depth), coded) = (left.size(), self.coded_for(left, right, 1));
        assert_eq!(rows, out.size().0);
        let multiply = |store: Store, mut out: ViewMut| match coded.as_ref().map_or(left, |x| Left::Coded(x.all())) {
            _ if depth == 0 && store.write == Write::Set => out.fill(0.0),
            _ if depth == 0 || rows == 0 => {}
            Left::Floats(left) => self.run_floats(store, left, right, out),
            Left::Coded(left) => self.run_narrow(store, left, right, out),
        };
        match out {
            Output::Floats(out) => multiply(store, out),
            Output::Coded(mut out) => {
                assert!(store.write == Write::Set);
                let mut scratch = self.arena.take(rows * LONGEST_BLOCK);
                for cols in chunks(out.size().1, LONGEST_BLOCK) {
                    let mut block = ViewMut::dense(&mut scratch, rows, cols.len());
                    multiply(store.part(0..rows, cols.clone()), block.reborrow());
                    self.code_here(block.view(), out.take_columns(cols.len()));
                }
            }
        }
    }
}

/// Into how many parts the rows and the columns are cut.
///
/// Threads that split the columns stream or pack different weights. Those that split the rows prepare different rows,
/// which a transposed left side and the narrow formats need.
fn parts(
    left_is_transposed: bool,
    right: Right,
    (rows, depth): (usize, usize),
    panels: usize,
    threads: usize,
) -> (usize, usize) {
    let by_columns = match right {
        _ if left_is_transposed => false,
        _ if rows < 24 * threads => true,
        Right::Raw(..) => panels >= 4 * threads,
        Right::Packed(_) => panels >= 16 * threads && right.narrow().is_none(),
    };
    let column_parts = match threads {
        1 => 1,
        _ if rows < FEW_ROWS => {
            threads * (panels / (TASK_PANELS * threads)).clamp(1, if right.narrow().is_some() { 3 } else { 8 })
        }
        _ => panels.div_ceil(TASK_PANELS).next_multiple_of(threads),
    };
    match right {
        Right::Raw(..) if by_columns => (1, column_parts),
        _ if by_columns && right.narrow().is_some() => (1, column_parts),
        _ if by_columns => (rows.div_ceil(TASK_ROWS).max(1), column_parts),
        _ => {
            let is_deep = right.narrow().is_some_and(|format| depth / format.per_word() > DEEP_WORDS);
            let row_parts = rows
                .div_ceil(if is_deep { FEW_ROWS } else { TASK_ROWS / 4 })
                .next_multiple_of(threads)
                .min(rows.div_ceil(4 * TILE_ROWS));
            (row_parts.max(1), threads.div_ceil(row_parts.max(1)))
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

/// Where the strips of the block at `panels` fetch ahead, and the bytes that each fetches for each `words` that it
/// reads. With no `next` block they fetch what they have, which costs nothing.
#[inline(always)]
fn ahead(panels: &[f32], next: Option<&[f32]>, words: usize, rows: usize) -> (*const f32, usize) {
    let step = (words * size_of::<f32>()).div_ceil(rows.div_ceil(TILE_ROWS));
    next.filter(|next| !next.is_empty()).map_or((panels.as_ptr(), 0), |next| (next.as_ptr(), step))
}
