//! Launches of elementwise.cu.

use super::Cuda;
use super::launch::{DropoutMask, Grid, WARP};
use super::memory::{Address, Buffer, FloatView, View, assert_size};
use super::overlap::Overlap;
use crate::backend::{Direction, Dropout, Mat, MatMut, Sequences, Write};
use crate::error::Result;

pub fn zero(cuda: &Cuda, out: MatMut<Cuda>) -> Result<()> {
    let grid = cuda.kernels.quads(out.rows(), out.cols());
    // SAFETY: the kernel keeps to its view.
    unsafe { cuda.kernels.launch(c"zero", grid, View::of(out.view())?) }
}

pub fn copy(cuda: &Cuda, x: Mat<Cuda>, scale: f32, write: Write, out: MatMut<Cuda>) -> Result<()> {
    #[repr(C)]
    struct CopyArgs {
        x: FloatView,
        out: FloatView,
        scale: f32,
        add: i32,
    }
    assert_size(x, out.rows(), out.cols());
    let args =
        CopyArgs { x: FloatView::of(x)?, out: FloatView::of(out.view())?, scale, add: (write == Write::Add).into() };
    // SAFETY: the views have one size.
    unsafe { cuda.kernels.launch(c"copy", cuda.kernels.quads(out.rows(), out.cols()), args) }
}

pub fn gather(cuda: &Cuda, table: Mat<Cuda>, rows: &Buffer<u32>, write: Write, out: MatMut<Cuda>) -> Result<()> {
    #[repr(C)]
    struct GatherArgs {
        table: FloatView,
        out: FloatView,
        rows: Address,
        add: i32,
        /// Named, so that equal launches have equal bytes.
        padding: i32,
    }
    assert_size(out.view(), rows.len(), table.cols());
    let add = (write == Write::Add).into();
    let args = GatherArgs {
        table: FloatView::of(table)?,
        out: FloatView::of(out.view())?,
        rows: rows.address()?,
        add,
        padding: 0,
    };
    // SAFETY: there is an index for each row, and the kernel stops at one that is outside the table.
    unsafe {
        cuda.kernels.launch_overlapping(c"gather", cuda.kernels.quads(out.rows(), out.cols()), Overlap::Waits, args)
    }
}

pub fn sum_sequences(cuda: &Cuda, x: Mat<Cuda>, sequences: &Sequences<Cuda>, out: MatMut<Cuda>) -> Result<()> {
    #[repr(C)]
    struct SumSequencesArgs {
        x: View,
        out: View,
        offsets: Address,
    }
    assert_size(x, sequences.rows(), out.cols());
    assert_size(out.view(), sequences.count(), x.cols());
    let offsets = sequences.device_offsets().address()?;
    let args = SumSequencesArgs { x: View::of(x)?, out: View::of(out.view())?, offsets };
    // SAFETY: the views fit the sequences.
    unsafe { cuda.kernels.launch(c"sum_sequences", cuda.kernels.cells(out.rows(), out.cols()), args) }
}

pub fn dropout(cuda: &Cuda, dropout: Dropout, x: MatMut<Cuda>) -> Result<()> {
    #[repr(C)]
    struct DropoutArgs {
        x: FloatView,
        dropout: DropoutMask,
    }
    let args = DropoutArgs { x: FloatView::of(x.view())?, dropout: Some(dropout).into() };
    // SAFETY: the kernel keeps to its view.
    unsafe { cuda.kernels.launch(c"dropout", cuda.kernels.quads(x.rows(), x.cols()), args) }
}

#[repr(C)]
struct GeluArgs {
    x: FloatView,
    out: FloatView,
}

pub fn gelu(cuda: &Cuda, x: Mat<Cuda>, out: MatMut<Cuda>) -> Result<()> {
    assert_size(x, out.rows(), out.cols());
    let args = GeluArgs { x: FloatView::of(x)?, out: FloatView::of(out.view())? };
    // SAFETY: the views have one size.
    unsafe { cuda.kernels.launch(c"gelu", cuda.kernels.quads(out.rows(), out.cols()), args) }
}

pub fn gelu_backward(cuda: &Cuda, x: Mat<Cuda>, d: MatMut<Cuda>) -> Result<()> {
    assert_size(x, d.rows(), d.cols());
    let args = GeluArgs { x: FloatView::of(x)?, out: FloatView::of(d.view())? };
    // SAFETY: the views have one size.
    unsafe { cuda.kernels.launch(c"gelu_backward", cuda.kernels.quads(d.rows(), d.cols()), args) }
}

pub fn previous_labels(
    cuda: &Cuda,
    labels: &Buffer<u32>,
    sequences: &Sequences<Cuda>,
    direction: Direction,
    boundary: u32,
) -> Result<Buffer<u32>> {
    #[repr(C)]
    struct PreviousLabelsArgs {
        labels: Address,
        out: Address,
        offsets: Address,
        backward: i32,
        boundary: u32,
    }
    assert_eq!(labels.len(), sequences.rows());
    let out = Buffer::new(&cuda.device, labels.len())?;
    let args = PreviousLabelsArgs {
        labels: labels.address()?,
        out: out.address()?,
        offsets: sequences.device_offsets().address()?,
        backward: (direction == Direction::Backward).into(),
        boundary,
    };
    // SAFETY: both lists have a label for each row of the sequences.
    unsafe { cuda.kernels.launch(c"previous_labels", Grid::new(sequences.count(), WARP), args) }?;
    Ok(out)
}
