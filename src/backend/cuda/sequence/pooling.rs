//! Launches of pooling.cu.

use std::ffi::CStr;

use super::super::Cuda;
use super::super::memory::{Address, Buffer, View, assert_size, temporary};
use crate::backend::{Mat, MatMut, Sequences, Training};
use crate::error::Result;

#[repr(C)]
struct PoolingArgs {
    offsets: Address,
    x: View,
    pooled: View,
    d_x: View,
    rows: Address,
}

/// The matrices and the rows that a kernel takes beside `pooled`.
#[derive(Default)]
struct Members<'a> {
    x: Option<Mat<'a, Cuda>>,
    d_x: Option<Mat<'a, Cuda>>,
    rows: Option<&'a Buffer<u32>>,
}

/// # Safety
/// `members` must hold all that the kernel uses.
unsafe fn pool(
    cuda: &Cuda,
    kernel: &'static CStr,
    sequences: &Sequences<Cuda>,
    pooled: Mat<Cuda>,
    members: Members,
) -> Result<()> {
    let Members { x, d_x, rows } = members;
    assert_eq!(pooled.rows(), sequences.count());
    x.inspect(|&x| assert_size(x, if rows.is_some() { x.rows().max(1) } else { sequences.rows() }, pooled.cols()));
    d_x.inspect(|&d_x| assert_size(d_x, sequences.rows(), pooled.cols()));
    rows.inspect(|rows| assert_eq!(rows.len(), sequences.rows()));
    let args = PoolingArgs {
        offsets: sequences.device_offsets().address()?,
        x: View::optional(x)?,
        pooled: View::of(pooled)?,
        d_x: View::optional(d_x)?,
        rows: rows.map_or(Ok(0), Buffer::address)?,
    };
    // SAFETY: the sizes were checked above, and no row out of range is read.
    unsafe { cuda.kernels.launch(kernel, cuda.kernels.cells(pooled.rows(), pooled.cols()), args) }
}

pub fn max_pool(cuda: &Cuda, x: Mat<Cuda>, sequences: &Sequences<Cuda>, out: MatMut<Cuda>) -> Result<()> {
    // SAFETY: the kernel reads `x`.
    unsafe { pool(cuda, c"max_pool", sequences, out.view(), Members { x: Some(x), ..Members::default() }) }
}

pub fn max_pool_backward(
    cuda: &Cuda,
    x: Mat<Cuda>,
    sequences: &Sequences<Cuda>,
    d_out: Mat<Cuda>,
    d_x: MatMut<Cuda>,
) -> Result<()> {
    // SAFETY: the kernel reads `x` and writes `d_x`.
    unsafe {
        pool(cuda, c"max_pool_backward", sequences, d_out, Members { x: Some(x), d_x: Some(d_x.view()), rows: None })
    }
}

pub fn sum_bags(
    cuda: &Cuda,
    table: Mat<Cuda>,
    rows: &Buffer<u32>,
    bags: &Sequences<Cuda>,
    out: MatMut<Cuda>,
) -> Result<()> {
    // SAFETY: the kernel reads those rows of the table.
    unsafe { pool(cuda, c"sum_bags", bags, out.view(), Members { x: Some(table), d_x: None, rows: Some(rows) }) }
}

pub fn sum_bags_backward(
    cuda: &Cuda,
    d_out: Mat<Cuda>,
    rows: &Buffer<u32>,
    bags: &Sequences<Cuda>,
    d_table: MatMut<Cuda>,
) -> Result<()> {
    let repeated = temporary(cuda, bags.rows(), d_out.cols())?;
    // SAFETY: the kernel writes `d_x`.
    unsafe { pool(cuda, c"repeat_bags", bags, d_out, Members { d_x: Some(repeated.view()), ..Members::default() }) }?;
    cuda.scatter_add(repeated.view(), rows, d_table);
    Ok(())
}
