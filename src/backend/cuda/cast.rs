//! Launches of cast.cu, and a matmul's operands as the kernels take them.

use std::sync::OnceLock;

use super::Cuda;
use super::format::{TensorFormat, kernel_in};
use super::launch::{Grid, WARP};
use super::memory::{Address, Buffer, TypedView, View, assert_size, int};
use super::tensor_maps::PlainRows;
use crate::backend::{Mat, MatMut};
use crate::error::Result;

/// Cast rows are filled up to a multiple of this many values.
pub const HALF_DEPTH: usize = 64;
const BLOCK: usize = 128;
const BLOCK_ROWS: usize = 32;

pub fn convert(cuda: &Cuda, x: Mat<Cuda>, out: MatMut<Cuda>) -> Result<()> {
    assert_size(x, out.rows(), out.cols());
    let grid = Grid::warp_for_each(x.rows() * x.cols().div_ceil(4 * WARP));
    // SAFETY: the views have one size.
    unsafe { cuda.kernels.launch(c"convert", grid, [TypedView::of(x)?, TypedView::of(out.view())?]) }
}

/// `Operand` of matmul.cuh.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Operand {
    data: Address,
    row_stride: i64,
    depth_stride: i64,
    rows: i32,
    depth: i32,
}

impl Operand {
    /// The product sums over the columns of `x`.
    pub fn along_rows(x: Mat<Cuda>) -> Result<Self> {
        let View { data, stride, rows, cols } = View::of(x)?;
        Ok(Self { data, row_stride: stride, depth_stride: 1, rows, depth: cols })
    }

    /// The product sums over the rows of `x`.
    pub fn down_columns(x: Mat<Cuda>) -> Result<Self> {
        let View { data, stride, rows, cols } = View::of(x)?;
        Ok(Self { data, row_stride: 1, depth_stride: stride, rows: cols, depth: rows })
    }

    pub fn rows(self) -> usize {
        self.rows as usize
    }

    pub fn depth(self) -> usize {
        self.depth as usize
    }

    /// As a view, unless it lies transposed.
    pub fn view(self) -> Option<View> {
        let Self { data, row_stride, depth_stride, rows, depth } = self;
        (depth_stride == 1).then_some(View { data, stride: row_stride, rows, cols: depth })
    }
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

    pub fn address(self) -> Address {
        self.pairs
    }

    /// Of a matrix that has no other rows between its own.
    pub fn bytes(self) -> u64 {
        self.rows as u64 * self.pairs_per_row as u64 * size_of::<u32>() as u64
    }

    /// As the copy engine takes it, if it can.
    pub fn plain_rows(self, depth: usize) -> Option<PlainRows> {
        PlainRows::new(self.pairs, self.rows as usize, depth, 4 * self.pairs_per_row as usize)
            .filter(|_| 2 * self.pairs_per_step as usize == HALF_DEPTH)
    }

    fn is_of(self, operand: Operand) -> bool {
        self.rows == operand.rows && 2 * self.pairs_per_row as usize == operand.depth().next_multiple_of(HALF_DEPTH)
    }
}

/// Casts both operands in one launch. The default operand is empty, and costs nothing.
fn cast(cuda: &Cuda, format: TensorFormat, operands: [Operand; 2]) -> Result<[HalfMatrix; 2]> {
    #[repr(C)]
    struct Job {
        from: Operand,
        to: HalfView,
    }
    let [left, right] = operands.map(|operand| HalfMatrix::new(cuda, operand.rows(), operand.depth()));
    let matrices = [left?, right?];
    let jobs = [0, 1].map(|side| Job { from: operands[side], to: matrices[side].view });
    let blocks = operands.map(|operand| operand.rows().div_ceil(BLOCK_ROWS) * operand.depth().div_ceil(HALF_DEPTH));
    // SAFETY: the buffers have just been made to these sizes.
    unsafe { cuda.kernels.launch(kernel_in!(format, "cast"), Grid::new(blocks[0] + blocks[1], BLOCK), jobs) }?;
    Ok(matrices)
}

/// Calls `multiply` with both operands cast. `prepared` keeps the right one for later calls.
pub fn with_cast(
    cuda: &Cuda,
    format: TensorFormat,
    [left, right]: [Operand; 2],
    prepared: Option<&OnceLock<HalfMatrix>>,
    multiply: impl FnOnce([HalfView; 2]) -> Result<()>,
) -> Result<()> {
    let is_kept = prepared.is_some_and(|prepared| prepared.get().is_some());
    let [cast_left, fresh] = cast(cuda, format, [left, if is_kept { Operand::default() } else { right }])?;
    // Published only now that its kernel is queued, so another thread's product comes after it in the stream.
    let for_this_call = OnceLock::new();
    let cast_right = prepared.unwrap_or(&for_this_call).get_or_init(|| fresh).view;
    assert!(cast_right.is_of(right), "what was prepared is of another weight");
    multiply([cast_left.view, cast_right])
}
