//! The right-hand matrix, laid out as the micro-kernel reads it.

use std::ops::Range;

use half::slice::{HalfBitsSliceExt, HalfFloatSliceExt};
use half::{bf16, f16};

use crate::backend::cpu::Cpu;
use crate::backend::cpu::arena::Block;
use crate::backend::cpu::simd::{Narrow, Vector, for_lanes, with_simd};
use crate::backend::cpu::view::{View, ViewMut, chunks};
use crate::backend::{Mat, Shape, Stored};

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

    pub fn row_range(self, rows: Range<usize>) -> Self {
        match self {
            Self::Plain(view) => Self::Plain(view.row_range(rows)),
            Self::Transposed(view) => Self::Transposed(view.columns(rows)),
        }
    }
}

/// A right side that is still to be packed.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    Floats(Operand<'a>),
    /// The transpose of a matrix that is read a row at a time, so that it is never held whole as `f32`.
    Coded(&'a dyn Stored, Shape),
}

impl<'a> Source<'a> {
    /// `Wᵀ`.
    pub fn weight(values: Mat<'a, Cpu>) -> Self {
        match values.data.coded() {
            Some(stored) => Self::Coded(stored, values.shape),
            None => Self::Floats(Operand::Transposed(values.into())),
        }
    }

    pub fn size(self) -> (usize, usize) {
        match self {
            Self::Floats(operand) => operand.size(),
            Self::Coded(_, shape) => (shape.cols, shape.rows),
        }
    }

    /// How many panels of `width` to pack together. A plain matrix is read in runs of that many, which should be long.
    pub fn panels_at_a_time(self, width: usize) -> usize {
        if matches!(self, Self::Floats(Operand::Plain(_))) { 64_usize.div_ceil(width) } else { 1 }
    }

    pub fn part(self, ks: Range<usize>, cols: Range<usize>) -> Self {
        match self {
            Self::Floats(Operand::Plain(view)) => Self::Floats(Operand::Plain(view.row_range(ks).columns(cols))),
            Self::Floats(Operand::Transposed(view)) => {
                Self::Floats(Operand::Transposed(view.row_range(cols).columns(ks)))
            }
            Self::Coded(stored, shape) => Self::Coded(stored, shape.row_range(cols).columns(ks)),
        }
    }
}

/// What a packed matrix holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Panels {
    F32,
    /// 16 bits that are widened in registers, and meet inputs of `f32`.
    Bf16,
    F16,
    /// They meet inputs of the same format.
    Narrow(Narrow),
}

/// A `[depth, cols]` matrix in panels of `width` columns; zeros fill out the last.
pub struct Packed {
    /// For each `k` a panel has two registers of `f32`, or one of 16-bit pairs. See also [`super::narrow`].
    pub(super) data: Block,
    pub(super) panels: Panels,
    pub(super) depth: usize,
    pub(super) cols: usize,
    pub(super) width: usize,
}

impl Packed {
    /// With the zeros that fill out the last panel as columns of its own.
    pub fn filled_out(self) -> Self {
        Self { cols: self.cols.next_multiple_of(self.width), ..self }
    }

    /// A product with only some of the columns starts at a multiple of this.
    pub fn panel_width(&self) -> usize {
        self.width
    }
}

#[inline(always)]
fn panel_width<V: Vector>() -> usize {
    2 * V::LANES
}

/// Values packed by one task.
const TASK_VALUES: usize = 1 << 15;

impl Cpu {
    pub fn panel_width(&self) -> usize {
        with_simd!(self.isa, panel_width())
    }

    /// Packs as floats, into the memory that `alloc` gives. Inside a task this runs on the task's own thread.
    pub fn pack_into(&self, source: Source, format: Panels, alloc: impl FnOnce(usize) -> Block) -> Packed {
        let ((depth, cols), width) = (source.size(), self.panel_width());
        let words = if format == Panels::F32 { width } else { width / 2 };
        let mut data = alloc(cols.div_ceil(width) * depth * words);
        if depth > 0 {
            let task_panels = TASK_VALUES.div_ceil(depth * width).next_multiple_of(4);
            let tasks = chunks(cols, task_panels * width).zip(data.chunks_mut(task_panels * depth * words));
            self.pool.for_each(tasks, |(cols, panels)| {
                let source = source.part(0..depth, cols);
                match format {
                    Panels::F32 => self.fill_panels(source, panels),
                    _ => cast(&self.pack_here(source).data, width, format, panels),
                }
            });
        }
        Packed { data, panels: format, depth, cols, width }
    }

    pub fn pack(&self, matrix: Operand) -> Packed {
        self.pack_into(Source::Floats(matrix), Panels::F32, |len| self.arena.take(len))
    }

    /// `pack`, in the 16 bits of mixed precision if this back end has them. The depth is `taps` runs of inputs.
    pub fn pack_mixed(&self, matrix: Operand, taps: usize) -> Packed {
        match self.mixed_for(matrix.size().0 / taps, matrix.size().1) {
            Some(format) => self.pack_halves(format, (Source::Floats(matrix), taps), true, &|len| self.arena.take(len)),
            None => self.pack(matrix),
        }
    }

    /// Packs on this thread, in 16 bits or else as `f32`.
    pub fn pack_here_as(&self, format: Option<Narrow>, matrix: Operand) -> Packed {
        let source = Source::Floats(matrix);
        let narrow = |format| self.pack_halves(format, (source, 1), false, &|len| self.arena.take(len));
        format.map_or_else(|| self.pack_here(source), narrow)
    }

    /// Packs as `f32`, on this thread.
    pub fn pack_here(&self, source: Source) -> Packed {
        let ((depth, cols), width) = (source.size(), self.panel_width());
        let mut data = self.arena.take(depth * cols.next_multiple_of(width));
        self.fill_panels(source, &mut data);
        Packed { data, panels: Panels::F32, depth, cols, width }
    }

    fn fill_panels(&self, source: Source, panels: &mut [f32]) {
        match source {
            _ if panels.is_empty() => {}
            Source::Floats(Operand::Plain(view)) => with_simd!(self.isa, pack_plain(view, panels)),
            Source::Floats(Operand::Transposed(view)) => with_simd!(self.isa, pack_transposed(view, panels)),
            Source::Coded(stored, shape) => {
                let width = self.panel_width();
                let mut decoded = self.arena.take(width * shape.cols);
                for (rows, panel) in chunks(shape.rows, width).zip(panels.chunks_mut(width * shape.cols)) {
                    let mut decoded = ViewMut::dense(&mut decoded, rows.len(), shape.cols);
                    rows.enumerate().for_each(|(index, row)| stored.read(shape.row(row).start, decoded.row(index)));
                    with_simd!(self.isa, pack_transposed(decoded.view(), panel));
                }
            }
        }
    }
}

/// Rounds panels to 16 bits, laid out for [`Vector::read_bf16`] or [`Vector::read_f16`].
fn cast(panels: &[f32], width: usize, format: Panels, out: &mut [f32]) {
    let out = bytemuck::cast_slice_mut::<f32, u16>(out);
    if format == Panels::F16 {
        return out.reinterpret_cast_mut::<f16>().convert_from_f32_slice(panels);
    }
    for (values, out) in panels.chunks(width).zip(out.chunks_mut(width)) {
        let (first, second) = values.split_at(width / 2);
        for (pair, (&a, &b)) in out.as_chunks_mut().0.iter_mut().zip(first.iter().zip(second)) {
            *pair = [bf16::from_f32(a).to_bits(), bf16::from_f32(b).to_bits()];
        }
    }
}

#[inline(always)]
fn pack_plain<V: Vector>(source: View, panels: &mut [f32]) {
    let (width, depth) = (panel_width::<V>(), source.rows());
    for k in 0..depth {
        // The processor does not follow a short run of each row by itself.
        let later = source.as_ptr().wrapping_add((k + 8) * source.stride());
        for (panel, values) in source.row(k).chunks(width).enumerate() {
            V::prefetch(later.wrapping_add(panel * width));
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
pub(super) fn pack_transposed<V: Vector>(source: View, panels: &mut [f32]) {
    let (width, depth) = (panel_width::<V>(), source.cols());
    for (cols, panel) in chunks(source.rows(), width).zip(panels.chunks_mut(width * depth)) {
        assert_eq!(panel.len(), width * depth);
        if cols.len() < width {
            panel.fill(0.0);
        }
        transpose::<V>(
            source.row_range(cols.clone()),
            ViewMut::dense(panel, depth, width).part(0..depth, 0..cols.len()),
        );
    }
}

/// Moves bits as they are, so the words need not be floats.
#[inline(always)]
pub(super) fn transpose<V: Vector>(source: View, mut out: ViewMut) {
    let ((rows, cols), stride) = (source.size(), out.view().stride());
    assert_eq!(out.size(), (cols, rows));
    let (whole_rows, whole_cols) = (rows / V::SQUARE * V::SQUARE, cols / V::SQUARE * V::SQUARE);
    for row in (0..whole_rows).step_by(V::SQUARE) {
        for col in (0..whole_cols).step_by(V::SQUARE) {
            let first = source.as_ptr().wrapping_add(row * source.stride() + col);
            // SAFETY: the square from `row` and `col` lies in the source, and its transpose in the output.
            unsafe { V::transpose(first, source.stride(), out.as_mut_ptr().add(col * stride + row), stride) };
        }
    }
    for row in 0..rows {
        let done = if row < whole_rows { whole_cols } else { 0 };
        for (col, &value) in source.row(row).iter().enumerate().skip(done) {
            out.row(col)[row] = value;
        }
    }
}
