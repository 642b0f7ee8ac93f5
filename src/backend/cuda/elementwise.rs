//! Launches of elementwise.cu and layer_norm.cu.

use super::Cuda;
use super::launch::{DropoutMask, Grid, THREADS};
use super::memory::{Address, Buffer, View, assert_size};
use crate::backend::{Dropout, Mat, MatMut, Norm, Sequences, Write};
use crate::error::Result;

const WARP: usize = 32;

pub fn zero(cuda: &Cuda, out: MatMut<Cuda>) -> Result<()> {
    let grid = cuda.kernels.cells(out.rows(), out.cols());
    // SAFETY: the kernel keeps to its view.
    unsafe { cuda.kernels.launch(c"zero", grid, View::of(out.view())?) }
}

pub fn copy(cuda: &Cuda, x: Mat<Cuda>, scale: f32, write: Write, out: MatMut<Cuda>) -> Result<()> {
    #[repr(C)]
    struct CopyArgs {
        x: View,
        out: View,
        scale: f32,
        add: i32,
    }
    assert_size(x, out.rows(), out.cols());
    let args = CopyArgs { x: View::of(x)?, out: View::of(out.view())?, scale, add: (write == Write::Add).into() };
    // SAFETY: the views have one size.
    unsafe { cuda.kernels.launch(c"copy", cuda.kernels.cells(out.rows(), out.cols()), args) }
}

pub fn gather(cuda: &Cuda, table: Mat<Cuda>, rows: &Buffer<u32>, write: Write, out: MatMut<Cuda>) -> Result<()> {
    #[repr(C)]
    struct GatherArgs {
        table: View,
        out: View,
        rows: Address,
        add: i32,
    }
    assert_size(out.view(), rows.len(), table.cols());
    let add = (write == Write::Add).into();
    let args = GatherArgs { table: View::of(table)?, out: View::of(out.view())?, rows: rows.address()?, add };
    // SAFETY: there is an index for each row, and the kernel stops at one that is outside the table.
    unsafe { cuda.kernels.launch(c"gather", cuda.kernels.cells(out.rows(), out.cols()), args) }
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
        x: View,
        dropout: DropoutMask,
    }
    let args = DropoutArgs { x: View::of(x.view())?, dropout: Some(dropout).into() };
    // SAFETY: the kernel keeps to its view.
    unsafe { cuda.kernels.launch(c"dropout", cuda.kernels.cells(x.rows(), x.cols()), args) }
}

pub fn gelu(cuda: &Cuda, x: Mat<Cuda>, out: MatMut<Cuda>) -> Result<()> {
    #[repr(C)]
    struct GeluArgs {
        x: View,
        out: View,
    }
    assert_size(x, out.rows(), out.cols());
    let args = GeluArgs { x: View::of(x)?, out: View::of(out.view())? };
    // SAFETY: the views have one size.
    unsafe { cuda.kernels.launch(c"gelu", cuda.kernels.cells(out.rows(), out.cols()), args) }
}

pub fn layer_norm(cuda: &Cuda, x: Mat<Cuda>, norm: Norm<Cuda>, out: MatMut<Cuda>) -> Result<()> {
    #[repr(C)]
    struct LayerNormArgs {
        x: View,
        gain: View,
        bias: View,
        out: View,
        epsilon: f32,
    }
    assert_size(x, out.rows(), out.cols());
    assert_size(norm.gain, 1, x.cols());
    assert_size(norm.bias, 1, x.cols());
    let args = LayerNormArgs {
        x: View::of(x)?,
        gain: View::of(norm.gain)?,
        bias: View::of(norm.bias)?,
        out: View::of(out.view())?,
        epsilon: norm.epsilon,
    };
    // SAFETY: the sizes were checked above.
    unsafe { cuda.kernels.launch(c"layer_norm", Grid::new(x.rows().div_ceil(THREADS / WARP), THREADS), args) }
}
