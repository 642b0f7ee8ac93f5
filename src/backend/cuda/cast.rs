//! Launches of cast.cu, and a matmul's operands as the kernels take them.

use std::sync::OnceLock;

use super::Cuda;
use super::format::{TensorFormat, kernel_in};
use super::launch::{Grid, WARP};
use super::memory::{Address, Buffer, FloatView, TypedView, View, assert_size, int};
use super::overlap::Upcoming;
use super::tensor_maps::PlainRows;
use crate::backend::{HALF_ALIGNMENT, Mat, MatMut};
use crate::error::Result;

/// Cast rows are filled up to a multiple of this many values.
pub const HALF_DEPTH: usize = 64;

pub fn convert(cuda: &Cuda, x: Mat<Cuda>, out: MatMut<Cuda>) -> Result<()> {
    assert_size(x, out.rows(), out.cols());
    let grid = Grid::warp_for_each(x.rows() * x.cols().div_ceil(4 * WARP));
    // SAFETY: the views have one size.
    unsafe { cuda.kernels.launch(c"convert", grid, [TypedView::of(x)?, TypedView::of(out.view())?]) }
}

/// A matrix in a 16-bit format, two values to a word.
pub struct HalfMatrix {
    /// Holds the memory that `view` points to.
    _pairs: Buffer<u32>,
    pub view: HalfView,
}

impl HalfMatrix {
    /// Its contents are unspecified.
    pub fn new(cuda: &Cuda, rows: usize, depth: usize) -> Result<Self> {
        let pairs_per_row = depth.next_multiple_of(HALF_DEPTH) / 2;
        let pairs = Buffer::new(&cuda.device, rows * pairs_per_row)?;
        let view = HalfView {
            pairs: pairs.address()?,
            rows: int(rows),
            pairs_per_row: int(pairs_per_row),
            pairs_per_step: HALF_DEPTH as i64 / 2,
        };
        Ok(Self { _pairs: pairs, view })
    }
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct HalfView {
    pairs: Address,
    rows: i32,
    pairs_per_row: i32,
    pairs_per_step: i64,
}

impl HalfView {
    /// Each of the view's floats is a pair, and a row goes on `pairs_per_step` after the start of each step of its depth.
    pub fn in_steps(pairs: View, pairs_per_step: usize) -> Self {
        let pairs_per_row = int(pairs.stride as usize);
        Self { pairs: pairs.data, rows: pairs.rows, pairs_per_row, pairs_per_step: pairs_per_step as i64 }
    }

    /// The memory of a matrix of so many columns, which has no other rows between its own.
    pub fn span(self, cols: usize) -> Upcoming {
        let before_last = (self.rows as u64).saturating_sub(1) * self.pairs_per_row as u64;
        Upcoming { start: self.pairs, bytes: 4 * before_last + 2 * cols as u64 }
    }

    /// Such a matrix with its zeros after it, for a kernel that takes either format.
    pub fn as_floats(self, format: TensorFormat, cols: usize) -> FloatView {
        let cols = int(cols.next_multiple_of(HALF_ALIGNMENT));
        FloatView::in_format(
            View { data: self.pairs, stride: self.pairs_per_row.into(), rows: self.rows, cols },
            format.into(),
        )
    }

    /// As the copy engine takes it, if it can.
    pub fn plain_rows(self, cols: usize) -> Option<PlainRows> {
        PlainRows::new(self.pairs, self.rows as usize, cols, 4 * self.pairs_per_row as usize)
            .filter(|_| 2 * self.pairs_per_step as usize == HALF_DEPTH)
    }
}

/// The operand in 16 bits, if it is held so, or is a trained weight that has such a copy.
pub fn in_half(cuda: &Cuda, x: Mat<Cuda>) -> Result<Option<HalfView>> {
    let view = if cuda.is_native(x) { Some(FloatView::of(x)?) } else { FloatView::of_rounded(x)? };
    Ok(view.map(|view| HalfView::in_steps(view.words, HALF_DEPTH / 2)))
}

/// Casts the operands that are given, in one launch.
fn cast(cuda: &Cuda, format: TensorFormat, operands: [Option<Mat<Cuda>>; 2]) -> Result<[HalfMatrix; 2]> {
    #[repr(C)]
    struct Job {
        from: View,
        to: HalfView,
    }
    let from = [View::optional(operands[0])?, View::optional(operands[1])?];
    let [left, right] = from.map(|from| HalfMatrix::new(cuda, from.rows as usize, from.cols as usize));
    let matrices = [left?, right?];
    let jobs = [0, 1].map(|side| Job { from: from[side], to: matrices[side].view });
    let pairs = jobs.iter().map(|job| job.to.rows as usize * job.to.pairs_per_row as usize).max().unwrap_or(0);
    // SAFETY: the buffers have just been made to these sizes.
    unsafe { cuda.kernels.launch(kernel_in!(format, "cast"), cuda.kernels.quads(1, 2 * pairs), jobs) }?;
    Ok(matrices)
}

/// Calls `multiply` with the operands in 16 bits, and casts those that are not. `prepared` keeps the right one for later
/// calls. A left one that is not given comes as an empty view.
pub fn with_cast(
    cuda: &Cuda,
    format: TensorFormat,
    (left, right): (Option<Mat<Cuda>>, Mat<Cuda>),
    prepared: Option<&OnceLock<HalfMatrix>>,
    multiply: impl FnOnce([HalfView; 2]) -> Result<()>,
) -> Result<()> {
    let held_left = left.map_or(Ok(None), |left| in_half(cuda, left))?;
    let held_right = in_half(cuda, right)?.or_else(|| Some(prepared?.get()?.view));
    let [cast_left, fresh] =
        cast(cuda, format, [left.filter(|_| held_left.is_none()), held_right.is_none().then_some(right)])?;
    // Published only now that its kernel is queued, so another thread's product comes after it in the stream.
    let for_this_call = OnceLock::new();
    let half_right = held_right.unwrap_or_else(|| prepared.unwrap_or(&for_this_call).get_or_init(|| fresh).view);
    let fits = half_right.rows as usize == right.rows() && 2 * half_right.pairs_per_row as usize >= right.cols();
    assert!(fits, "what was prepared is of another weight");
    multiply([held_left.unwrap_or(cast_left.view), half_right])
}
