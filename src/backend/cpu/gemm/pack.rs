//! The right-hand matrix, laid out as the micro-kernel reads it.

use crate::backend::cpu::Cpu;
use crate::backend::cpu::arena::Block;
use crate::backend::cpu::simd::{Vector, for_lanes, with_simd};
use crate::backend::cpu::view::{View, chunks};

/// One side of a product, as it is stored.
#[derive(Clone, Copy)]
pub enum Operand<'a> {
    Plain(View<'a>),
    Transposed(View<'a>),
}

impl Operand<'_> {
    pub fn size(self) -> (usize, usize) {
        match self {
            Self::Plain(view) => view.size(),
            Self::Transposed(view) => (view.cols(), view.rows()),
        }
    }

    pub fn row_range(self, rows: std::ops::Range<usize>) -> Self {
        match self {
            Self::Plain(view) => Self::Plain(view.row_range(rows)),
            Self::Transposed(view) => Self::Transposed(view.columns(rows)),
        }
    }
}

/// A `[depth, cols]` matrix in panels two registers wide, each `[depth, width]`; zeros fill out the last.
pub struct Packed {
    pub(super) data: Block,
    pub(super) depth: usize,
    pub(super) cols: usize,
    pub(super) width: usize,
}

#[inline(always)]
fn panel_width<V: Vector>() -> usize {
    2 * V::LANES
}

/// Values packed by one task.
const TASK_VALUES: usize = 1 << 15;

impl Cpu {
    /// Packs into the memory that `alloc` gives. Inside a task this runs on the task's own thread.
    pub fn pack_into(&self, matrix: Operand, alloc: impl FnOnce(usize) -> Block) -> Packed {
        let (depth, cols) = matrix.size();
        let width = with_simd!(self.isa, panel_width());
        let mut data = alloc(depth * cols.next_multiple_of(width));
        if depth > 0 {
            let task_cols = TASK_VALUES.div_ceil(depth).next_multiple_of(4 * width);
            let tasks = chunks(cols, task_cols).zip(data.chunks_mut(task_cols * depth));
            self.pool.for_each(tasks, |(cols, panels)| match matrix {
                Operand::Plain(view) => with_simd!(self.isa, pack_plain(view.columns(cols), panels)),
                Operand::Transposed(view) => with_simd!(self.isa, pack_transposed(view.row_range(cols), panels)),
            });
        }
        Packed { data, depth, cols, width }
    }

    pub fn pack(&self, matrix: Operand) -> Packed {
        self.pack_into(matrix, |len| self.arena.take(len))
    }
}

#[inline(always)]
fn pack_plain<V: Vector>(source: View, panels: &mut [f32]) {
    let (width, depth) = (panel_width::<V>(), source.rows());
    for k in 0..depth {
        for (panel, values) in source.row(k).chunks(width).enumerate() {
            let target = &mut panels[(panel * depth + k) * width..][..width];
            if values.len() == width {
                for_lanes!(V, at in width, { at.store(target, at.load::<V>(values)) });
            } else {
                target[..values.len()].copy_from_slice(values);
                target[values.len()..].fill(0.0);
            }
        }
    }
}

#[inline(always)]
fn pack_transposed<V: Vector>(source: View, panels: &mut [f32]) {
    // A stretch of a panel this deep stays in L1 while its columns are filled in one by one.
    const STRETCH: usize = 128;
    let (width, depth) = (panel_width::<V>(), source.cols());
    for (cols, panel) in chunks(source.rows(), width).zip(panels.chunks_mut(width * depth)) {
        if cols.len() < width {
            panel.fill(0.0);
        }
        for (ks, stretch) in chunks(depth, STRETCH).zip(panel.chunks_mut(STRETCH * width)) {
            for (lane, col) in cols.clone().enumerate() {
                for (target, &value) in stretch.chunks_exact_mut(width).zip(&source.row(col)[ks.clone()]) {
                    target[lane] = value;
                }
            }
        }
    }
}
