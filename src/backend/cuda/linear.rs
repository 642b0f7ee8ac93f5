//! Launches of linear.cu and linear_tensor.cu.

use std::ffi::CStr;

use super::Cuda;
use super::launch::Grid;
use super::memory::{Address, Buffer, View, assert_size, int};
use crate::backend::{Epilogue, Mat, MatMut, Weight};
use crate::error::Result;

const BLOCK: usize = 128;
const EXACT_TILE: (usize, usize) = (64, 64);
const TENSOR_TILE: (usize, usize) = (64, 128);
/// Narrowed rows are filled up to a multiple of this many values.
const TENSOR_DEPTH: usize = 32;

/// The kernels of one 16-bit format.
#[derive(Clone, Copy)]
pub struct TensorFormat {
    narrow: &'static CStr,
    linear: &'static CStr,
}

impl TensorFormat {
    pub const BF16: Self = Self { narrow: c"narrow_bf16", linear: c"linear_bf16" };
    pub const F16: Self = Self { narrow: c"narrow_f16", linear: c"linear_f16" };
}

/// A matrix in a 16-bit format, two values to a word.
pub struct NarrowMatrix {
    pairs: Buffer<u32>,
    rows: usize,
    pairs_per_row: usize,
}

#[repr(C)]
struct Narrowed {
    pairs: Address,
    rows: i32,
    pairs_per_row: i32,
}

#[repr(C)]
struct NarrowArgs {
    x: View,
    out: Narrowed,
}

/// `Epilogue` of epilogue.cuh.
#[repr(C)]
struct Finish {
    bias: View,
    residual: View,
    out: View,
    gelu: i32,
}

/// `LinearArgs` with views, and `TensorLinearArgs` with narrowed matrices.
#[repr(C)]
struct LinearArgs<Operand> {
    x: Operand,
    weight: Operand,
    epilogue: Finish,
}

pub fn linear(
    cuda: &Cuda,
    x: Mat<Cuda>,
    weight: Weight<Cuda>,
    epilogue: Epilogue<Cuda>,
    out: MatMut<Cuda>,
) -> Result<()> {
    assert_size(weight.values, out.cols(), x.cols());
    assert_eq!(x.rows(), out.rows());
    let epilogue = Finish::new(epilogue, out.view())?;
    let grid = |(rows, cols)| Grid::new(out.rows().div_ceil(rows) * out.cols().div_ceil(cols), BLOCK);

    let Some(format) = cuda.tensor_format else {
        let args = LinearArgs { x: View::of(x)?, weight: View::of(weight.values)?, epilogue };
        // SAFETY: the sizes were checked above.
        return unsafe { cuda.kernels.launch(c"linear_f32", grid(EXACT_TILE), args) };
    };
    let for_this_call = Default::default();
    let prepared = weight.prepared.unwrap_or(&for_this_call);
    let narrow_weight = match prepared.get() {
        Some(narrowed) => narrowed,
        // Published only once its kernel is queued, so another thread's product comes after it in the stream.
        None => {
            let narrowed = NarrowMatrix::new(cuda, format, weight.values)?;
            prepared.get_or_init(|| narrowed)
        }
    };
    let narrow_x = NarrowMatrix::new(cuda, format, x)?;
    assert_eq!((narrow_weight.rows, narrow_weight.pairs_per_row), (out.cols(), narrow_x.pairs_per_row));
    let args = LinearArgs { x: narrow_x.view()?, weight: narrow_weight.view()?, epilogue };
    // SAFETY: the sizes were checked above, and the narrowed matrices are freed in stream order.
    unsafe { cuda.kernels.launch(format.linear, grid(TENSOR_TILE), args) }
}

impl NarrowMatrix {
    fn new(cuda: &Cuda, format: TensorFormat, x: Mat<Cuda>) -> Result<Self> {
        let (rows, pairs_per_row) = (x.rows(), x.cols().next_multiple_of(TENSOR_DEPTH) / 2);
        let matrix = Self { pairs: Buffer::new(&cuda.card, rows * pairs_per_row)?, rows, pairs_per_row };
        let args = NarrowArgs { x: View::of(x)?, out: matrix.view()? };
        // SAFETY: the buffer has just been made to this size.
        unsafe { cuda.kernels.launch(format.narrow, cuda.kernels.cells(rows, pairs_per_row), args) }?;
        Ok(matrix)
    }

    fn view(&self) -> Result<Narrowed> {
        Ok(Narrowed { pairs: self.pairs.address()?, rows: int(self.rows), pairs_per_row: int(self.pairs_per_row) })
    }
}

impl Finish {
    fn new(epilogue: Epilogue<Cuda>, out: Mat<Cuda>) -> Result<Self> {
        let (bias, residual) = match epilogue {
            Epilogue::Set => (None, None),
            Epilogue::Add => (None, Some(out)),
            Epilogue::Bias(bias) | Epilogue::BiasGelu(bias) => (Some(bias), None),
            Epilogue::BiasResidual { bias, residual } => (Some(bias), Some(residual)),
        };
        bias.inspect(|&bias| assert_size(bias, 1, out.cols()));
        residual.inspect(|&residual| assert_size(residual, out.rows(), out.cols()));
        let gelu = matches!(epilogue, Epilogue::BiasGelu(_)).into();
        Ok(Self { bias: View::optional(bias)?, residual: View::optional(residual)?, out: View::of(out)?, gelu })
    }
}
