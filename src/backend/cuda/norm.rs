//! Launches of layer_norm.cu.

use super::Cuda;
use super::launch::{DropoutMask, Grid};
use super::memory::{Address, Buffer, FloatView, View, assert_size, temporary};
use super::overlap::Overlap;
use super::sums::column_grid;
use crate::backend::{Branch, Dropout, Mat, MatMut, Norm};
use crate::error::Result;

#[repr(C)]
#[derive(Clone, Copy)]
struct LayerNormArgs {
    x: FloatView,
    gain: View,
    bias: View,
    out: FloatView,
    epsilon: f32,
    /// Named, so that equal launches have equal bytes.
    padding: i32,
}

impl LayerNormArgs {
    fn new(x: Mat<Cuda>, norm: Norm<Cuda>, out: Mat<Cuda>) -> Result<Self> {
        assert_size(x, out.rows(), out.cols());
        assert_size(norm.gain, 1, x.cols());
        norm.bias.inspect(|&bias| assert_size(bias, 1, x.cols()));
        let (x, gain, bias, out) =
            (FloatView::of(x)?, View::of(norm.gain)?, View::optional(norm.bias)?, FloatView::of(out)?);
        Ok(Self { x, gain, bias, out, epsilon: norm.epsilon, padding: 0 })
    }
}

pub fn layer_norm(cuda: &Cuda, x: Mat<Cuda>, norm: Norm<Cuda>, out: MatMut<Cuda>) -> Result<()> {
    let args = LayerNormArgs::new(x, norm, out.view())?;
    // SAFETY: the sizes are checked.
    unsafe { cuda.kernels.launch_overlapping(c"layer_norm", Grid::warp_for_each(x.rows()), Overlap::Waits, args) }
}

pub fn residual_norm(
    cuda: &Cuda,
    x: MatMut<Cuda>,
    dropout: Dropout,
    residual: Mat<Cuda>,
    norm: Norm<Cuda>,
    out: MatMut<Cuda>,
) -> Result<()> {
    #[repr(C)]
    struct ResidualNormArgs {
        norm: LayerNormArgs,
        residual: FloatView,
        dropout: DropoutMask,
    }
    assert_size(residual, x.rows(), x.cols());
    let norm = LayerNormArgs::new(x.view(), norm, out.view())?;
    let args = ResidualNormArgs { norm, residual: FloatView::of(residual)?, dropout: Some(dropout).into() };
    // SAFETY: the sizes are checked.
    unsafe { cuda.kernels.launch(c"residual_norm", Grid::warp_for_each(x.rows()), args) }
}

pub fn embedding_norm(
    cuda: &Cuda,
    terms: [(Mat<Cuda>, &Buffer<u32>); 3],
    sum: MatMut<Cuda>,
    norm: Norm<Cuda>,
    out: MatMut<Cuda>,
) -> Result<()> {
    #[repr(C)]
    struct EmbeddingNormArgs {
        norm: LayerNormArgs,
        tables: [View; 3],
        rows: [Address; 3],
    }
    let norm = LayerNormArgs::new(sum.view(), norm, out.view())?;
    let mut args = EmbeddingNormArgs { norm, tables: Default::default(), rows: Default::default() };
    for (index, (table, rows)) in terms.into_iter().enumerate() {
        assert_size(sum.view(), rows.len(), table.cols());
        (args.tables[index], args.rows[index]) = (View::of(table)?, rows.address()?);
    }
    // SAFETY: the sizes are checked, and the kernel stops at an index that is outside its table.
    unsafe { cuda.kernels.launch_overlapping(c"embedding_norm", Grid::warp_for_each(sum.rows()), Overlap::Waits, args) }
}

pub fn layer_norm_backward(
    cuda: &Cuda,
    x: Mat<Cuda>,
    norm: Norm<Cuda>,
    d_out: Mat<Cuda>,
    [d_x, d_gain]: [MatMut<Cuda>; 2],
    branch: Option<Branch<Cuda>>,
) -> Result<()> {
    #[repr(C)]
    #[derive(Clone, Copy)]
    struct LayerNormBackwardArgs {
        norm: LayerNormArgs,
        d_out: FloatView,
        d_gain: View,
        stats: View,
        d_branch: FloatView,
        dropout: DropoutMask,
        /// Named, so that equal launches have equal bytes.
        padding: i32,
    }
    assert_size(d_out, x.rows(), x.cols());
    assert_size(d_gain.view(), 1, x.cols());
    let d_branch = branch.as_ref().map(|branch| branch.gradient.view());
    d_branch.inspect(|&d_branch| assert_size(d_branch, x.rows(), x.cols()));
    let stats = temporary(cuda, x.rows(), 2)?;
    let args = LayerNormBackwardArgs {
        norm: LayerNormArgs::new(x, norm, d_x.view())?,
        d_out: FloatView::of(d_out)?,
        d_gain: View::of(d_gain.view())?,
        stats: View::of(stats.view())?,
        d_branch: FloatView::optional(d_branch)?,
        dropout: branch.as_ref().and_then(|branch| branch.dropout).into(),
        padding: 0,
    };
    // SAFETY: the sizes are checked.
    unsafe {
        cuda.kernels.launch(c"layer_norm_backward", Grid::warp_for_each(x.rows()), args)?;
        cuda.kernels.launch(c"layer_norm_gain_gradient", column_grid(x.cols()), args)
    }
}
