//! Matrix products: the right side packed, blocked for the caches, and shared out among threads.

mod finish;
mod floats;
mod int8;
mod pack;
mod tile;
mod weights;

use std::ops::Range;

use finish::Finish;
pub use pack::{Operand, Packed, Source};
pub use weights::{PackedWeight, Prepared};

use super::Cpu;
use super::view::{View, ViewMut};
use crate::backend::{Epilogue, Weight, Write};

/// The most rows of a tile.
const TILE_ROWS: usize = 6;
/// The most rows in a task over packed weights, which are read again for each block of panels.
const TASK_ROWS: usize = 384;
/// Below this many multiply-adds, a second thread costs more than it saves.
const PARALLEL_WORK: usize = 1 << 17;

/// The right side of a product.
#[derive(Clone, Copy)]
enum Right<'a> {
    Packed(&'a Packed),
    /// Each task packs a block of it at a time, into memory that stays in its cache.
    Raw(Source<'a>),
}

/// One thread's part of a product: all of `left`, and the columns of `right` from `first_col`.
#[derive(Clone, Copy)]
struct Task<'a> {
    left: Operand<'a>,
    right: Right<'a>,
    first_col: usize,
    write: Write,
    finish: Finish<'a>,
}

impl Cpu {
    pub(super) fn run_linear(&self, x: View, weight: Weight<Self>, epilogue: Epilogue<Self>, out: ViewMut) {
        let (write, finish) = Finish::of(epilogue, out.cols());
        let right = self.kept_from_second_use(weight).map_or(Right::Raw(Source::weight(weight.values)), Right::Packed);
        self.share_out(Task { left: Operand::Plain(x), right, first_col: 0, write, finish }, out);
    }

    /// `out (+)= left · right`, on all threads.
    pub(super) fn multiply(&self, left: Operand, right: Operand, write: Write, out: ViewMut) {
        let (source, finish) = (Source::Floats(right), Finish::default());
        let shared = matches!(left, Operand::Transposed(_)).then(|| self.pack(right));
        let right = shared.as_ref().map_or(Right::Raw(source), Right::Packed);
        self.share_out(Task { left, right, first_col: 0, write, finish }, out);
    }

    /// `out (+)= left · right`, on this thread.
    pub(super) fn multiply_here(&self, left: Operand, right: &Packed, write: Write, out: ViewMut) {
        assert_eq!(out.cols(), right.cols);
        self.run_task(Task { left, right: Right::Packed(right), first_col: 0, write, finish: Finish::default() }, out);
    }

    /// `out = left · right[.., first_col..]`, on this thread. `first_col` starts a panel.
    pub(super) fn multiply_columns_here(&self, left: Operand, right: &Packed, first_col: usize, out: ViewMut) {
        let (right, finish) = (Right::Packed(right), Finish::default());
        self.run_task(Task { left, right, first_col, write: Write::Set, finish }, out);
    }

    fn share_out(&self, whole: Task, out: ViewMut) {
        let ((rows, cols), depth) = (out.size(), whole.left.size().1);
        let (right_size, width) = match whole.right {
            Right::Packed(packed) => ((packed.depth, packed.cols), packed.width),
            Right::Raw(source) => (source.size(), self.panel_width()),
        };
        assert_eq!((whole.left.size().0, right_size), (rows, (depth, cols)));
        let threads = if rows * cols * depth < PARALLEL_WORK { 1 } else { self.pool.threads() };
        let (row_parts, column_parts) = parts(whole, rows, cols.div_ceil(width), threads);
        let task_rows = rows.div_ceil(row_parts).next_multiple_of(TILE_ROWS);
        let task_cols = cols.div_ceil(width).div_ceil(column_parts) * width;
        let tasks: Vec<_> = out
            .row_chunks(task_rows)
            .flat_map(|(rows, out)| out.column_chunks(task_cols).map(move |(cols, out)| (rows.clone(), cols, out)))
            .collect();
        self.pool.for_each(tasks.into_iter(), |(rows, cols, out)| {
            let (left, finish) = (whole.left.row_range(rows.clone()), whole.finish.part(rows, cols.clone()));
            self.run_task(Task { left, first_col: cols.start, finish, ..whole }, out);
        });
    }

    fn run_task(&self, task: Task, mut out: ViewMut) {
        let (rows, depth) = task.left.size();
        assert_eq!(rows, out.rows());
        if depth == 0 && task.write == Write::Set {
            out.fill(0.0);
        }
        match (task.left, task.right) {
            _ if depth == 0 || rows == 0 => {}
            (Operand::Plain(left), Right::Packed(right)) if right.is_int8() => self.run_int8(task, left, right, out),
            _ => self.run_floats(task, out),
        }
    }
}

/// Into how many parts the rows and the columns are cut.
///
/// Threads that split the columns stream or pack different weights. Those that split the rows prepare different rows,
/// which a transposed left side and int8 both need.
fn parts(task: Task, rows: usize, panels: usize, threads: usize) -> (usize, usize) {
    let few_rows = rows < 24 * threads;
    match (task.left, task.right) {
        (Operand::Plain(_), Right::Raw(_)) if few_rows || panels >= 4 * threads => {
            (1, if few_rows { threads } else { panels.div_ceil(4) })
        }
        (Operand::Plain(_), Right::Packed(right)) if few_rows || (panels >= 16 * threads && !right.is_int8()) => {
            (rows.div_ceil(TASK_ROWS).max(1), threads)
        }
        _ => {
            let row_parts = rows.div_ceil(TASK_ROWS / 2).next_multiple_of(threads).min(rows.div_ceil(4 * TILE_ROWS));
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
