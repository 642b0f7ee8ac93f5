//! Launches of row_sums.cu and loss.cu.

use super::Cuda;
use super::launch::{Grid, THREADS};
use super::memory::{Address, Buffer, FloatView, View, assert_size};
use crate::backend::{Mat, MatMut, RowTargets};
use crate::error::Result;

const SUMMED_COLUMNS: usize = 8;
const SCATTER_BLOCK: usize = 128;
const SCATTER_COLUMNS: usize = 128;

/// A grid for `add_column_sums`.
pub fn column_grid(cols: usize) -> Grid {
    Grid::new(cols.div_ceil(SUMMED_COLUMNS), THREADS)
}

pub fn sum_rows(cuda: &Cuda, x: Mat<Cuda>, total: MatMut<Cuda>) -> Result<()> {
    #[repr(C)]
    struct SumRowsArgs {
        x: FloatView,
        total: View,
    }
    assert_size(total.view(), 1, x.cols());
    let args = SumRowsArgs { x: FloatView::of(x)?, total: View::of(total.view())? };
    // SAFETY: the views are equally wide.
    unsafe { cuda.kernels.launch(c"sum_rows", column_grid(x.cols()), args) }
}

pub fn scatter_add(cuda: &Cuda, d_out: Mat<Cuda>, rows: &Buffer<u32>, d_table: MatMut<Cuda>) -> Result<()> {
    #[repr(C)]
    struct ScatterArgs {
        d_out: View,
        d_table: View,
        rows: Address,
    }
    assert_size(d_out, rows.len(), d_table.cols());
    let args = ScatterArgs { d_out: View::of(d_out)?, d_table: View::of(d_table.view())?, rows: rows.address()? };
    let grid = Grid::new(rows.len() * d_out.cols().div_ceil(SCATTER_COLUMNS), SCATTER_BLOCK);
    // SAFETY: there is an index for each row, and the kernel stops at one that is outside the table.
    unsafe { cuda.kernels.launch(c"scatter_add", grid, args) }
}

pub fn softmax_loss(
    cuda: &Cuda,
    logits: MatMut<Cuda>,
    targets: RowTargets<Cuda>,
    scale: f32,
    losses: MatMut<Cuda>,
) -> Result<()> {
    #[repr(C)]
    struct SoftmaxLossArgs {
        logits: View,
        sets: View,
        losses: View,
        labels: Address,
        scale: f32,
    }
    assert_size(logits.view(), targets.labels.len(), targets.sets.cols());
    assert_size(losses.view(), logits.rows(), 1);
    let args = SoftmaxLossArgs {
        logits: View::of(logits.view())?,
        sets: View::of(targets.sets)?,
        losses: View::of(losses.view())?,
        labels: targets.labels.address()?,
        scale,
    };
    // SAFETY: the sizes were checked above, and the kernel stops at a target that is neither a label nor a set.
    unsafe { cuda.kernels.launch(c"softmax_loss", Grid::warp_for_each(logits.rows()), args) }
}
