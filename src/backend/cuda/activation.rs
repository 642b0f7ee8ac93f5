//! Launches of activation.cu.

use std::ffi::CStr;

use super::Cuda;
use super::memory::{FloatView, assert_size};
use super::overlap::Overlap;
use crate::backend::{DType, Mat, MatMut};
use crate::error::Result;

/// `x` is `parts` times as wide as `out`, and so is `d_x`.
fn launch(
    cuda: &Cuda,
    (kernel, overlap): (&'static CStr, Overlap),
    parts: usize,
    x: Mat<Cuda>,
    out: Mat<Cuda>,
    d_x: Option<Mat<Cuda>>,
) -> Result<()> {
    #[repr(C)]
    struct ActivationArgs {
        x: FloatView,
        out: FloatView,
        d_x: FloatView,
    }
    [x].into_iter().chain(d_x).for_each(|wide| assert_size(wide, out.rows(), parts * out.cols()));
    // So that its right half starts on a multiple of 8 bytes.
    assert!(out.cols().is_multiple_of(4) || [x].into_iter().chain(d_x).all(|wide| wide.dtype() == DType::F32));
    let args = ActivationArgs { x: FloatView::of(x)?, out: FloatView::of(out)?, d_x: FloatView::optional(d_x)? };
    // SAFETY: the sizes are checked.
    unsafe { cuda.kernels.launch_overlapping(kernel, cuda.kernels.quads(out.rows(), out.cols()), overlap, args) }
}

pub fn geglu(cuda: &Cuda, x: Mat<Cuda>, out: MatMut<Cuda>) -> Result<()> {
    launch(cuda, (c"geglu", Overlap::Waits), 2, x, out.view(), None)
}

pub fn geglu_backward(cuda: &Cuda, x: Mat<Cuda>, d_out: Mat<Cuda>, d_x: MatMut<Cuda>) -> Result<()> {
    launch(cuda, (c"geglu_backward", Overlap::Never), 2, x, d_out, Some(d_x.view()))
}

pub fn tanh(cuda: &Cuda, x: Mat<Cuda>, out: MatMut<Cuda>) -> Result<()> {
    [x, out.view()].map(Mat::dtype).into_iter().for_each(DType::assert_f32);
    launch(cuda, (c"tanh_forward", Overlap::Never), 1, x, out.view(), None)
}

pub fn tanh_backward(cuda: &Cuda, x: Mat<Cuda>, d: MatMut<Cuda>) -> Result<()> {
    launch(cuda, (c"tanh_backward", Overlap::Never), 1, x, d.view(), None)
}
