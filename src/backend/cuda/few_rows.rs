//! Launches of linear_few.cu.

use std::ffi::CStr;
use std::sync::OnceLock;

use super::Cuda;
use super::cast::{HalfMatrix, HalfView, with_cast};
use super::epilogue::Finish;
use super::format::{TensorFormat, kernel_in};
use super::launch::{Grid, THREADS};
use super::memory::{FloatView, View, assert_size};
use super::overlap::{Overlap, Upcoming};
use crate::backend::{Epilogue, Mat, MatMut, Normalised, Weight};
use crate::error::Result;

const FEW_ROWS: usize = 64;
const TILE: usize = 32;
/// The longest row that a block can hold while it normalises it.
const NORM_WIDTH: usize = 1024;

#[repr(C)]
struct FewRowsArgs {
    /// The queue fills it in.
    next_weight: Upcoming,
    left: FloatView,
    right: HalfView,
    epilogue: Finish,
}

#[repr(C)]
struct NormFewRowsArgs {
    product: FewRowsArgs,
    gain: View,
    bias: View,
    normed: FloatView,
    epsilon: f32,
    /// Named, so that equal launches have equal bytes.
    padding: i32,
}

/// Whether a product of this size is for these kernels. With one tile of columns, each row is still read only once.
pub fn suits(cuda: &Cuda, (rows, cols): (usize, usize)) -> bool {
    (rows <= FEW_ROWS || cols <= TILE) && cuda.tuner.forced.is_none()
}

/// Whether one launch can do the norm and a product of so many columns.
pub fn fuses(cuda: &Cuda, input: &Normalised<Cuda>, cols: usize) -> bool {
    let Normalised { x, norm, out } = input;
    let is_aligned = |x: Mat<Cuda>| x.shape.offset.is_multiple_of(4) && x.shape.stride.is_multiple_of(4);
    suits(cuda, (x.rows(), cols))
        && x.cols() <= NORM_WIDTH
        && cols > 0
        && cuda.is_native(out.view())
        && cuda.takes(*x)
        && [*x, norm.gain].into_iter().chain(norm.bias).all(is_aligned)
}

/// `left` is f32 or in `format`.
pub fn matmul(
    cuda: &Cuda,
    format: TensorFormat,
    left: FloatView,
    right: (Mat<Cuda>, Option<&OnceLock<HalfMatrix>>),
    finish: Finish,
) -> Result<()> {
    // SAFETY: the arguments are the kernel's.
    unsafe { launch(cuda, (format, kernel_in!(format, "linear_few")), left, right, finish, |args| args) }
}

/// Only for what [`fuses`], and with `out` and the residual in f32 or native.
pub fn norm_linear(
    cuda: &Cuda,
    input: Normalised<Cuda>,
    weight: Weight<Cuda>,
    epilogue: Epilogue<Cuda>,
    out: MatMut<Cuda>,
) -> Result<()> {
    assert!(fuses(cuda, &input, out.cols()));
    weight.values.dtype().assert_f32();
    let (Normalised { x, norm, out: normed }, format) = (input, cuda.tensor_format.expect("a matrix is native"));
    assert_size(normed.view(), x.rows(), x.cols());
    [norm.gain].into_iter().chain(norm.bias).for_each(|row| assert_size(row, 1, x.cols()));
    let (gain, bias, normed) = (View::of(norm.gain)?, View::optional(norm.bias)?, FloatView::of(normed.view())?);
    let args = |product| NormFewRowsArgs { product, gain, bias, normed, epsilon: norm.epsilon, padding: 0 };
    let (right, finish) = ((weight.values, weight.prepared), Finish::new(epilogue, out.view())?);
    // SAFETY: the norm's sizes and alignment were checked above.
    unsafe { launch(cuda, (format, kernel_in!(format, "norm_linear_few")), FloatView::of(x)?, right, finish, args) }
}

/// # Safety
/// `args` must give the kernel's arguments, and what it adds must keep the kernel within live buffers.
unsafe fn launch<Args>(
    cuda: &Cuda,
    (format, kernel): (TensorFormat, &'static CStr),
    left: FloatView,
    (right, prepared): (Mat<Cuda>, Option<&OnceLock<HalfMatrix>>),
    finish: Finish,
    args: impl FnOnce(FewRowsArgs) -> Args,
) -> Result<()> {
    let (rows, cols) = finish.size();
    assert_eq!((left.words.rows as usize, right.rows(), left.words.cols as usize), (rows, cols, right.cols()));
    let grid = Grid::new(rows.div_ceil(TILE) * cols.div_ceil(TILE), THREADS);
    with_cast(cuda, format, (None, right), prepared, |[_, half]| {
        let mut weight = half.span(right.cols());
        // More would push out of the cache what is still needed.
        weight.bytes = weight.bytes.min(cuda.device.properties.cache_bytes as u64 / 4);
        let args = args(FewRowsArgs { next_weight: Upcoming::default(), left, right: half, epilogue: finish });
        // SAFETY: the sizes were checked above. Only a kernel that nothing overlaps writes a weight in 16 bits.
        unsafe { cuda.kernels.launch_overlapping(kernel, grid, Overlap::Streams(weight), args) }
    })
}
