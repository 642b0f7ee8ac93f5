//! What a matmul does with its sums, as the kernels take it.

use super::Cuda;
use super::memory::{FloatView, View, assert_size};
use crate::backend::{Epilogue, Mat};
use crate::error::Result;

/// `Epilogue` of epilogue.cuh.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Finish {
    bias: View,
    residual: View,
    pub out: View,
    /// The formats of `out` and of `residual`, with 0 for f32.
    pub casts: i32,
    half_residual: i32,
    gelu: i32,
    /// Named, so that equal launches have equal bytes.
    padding: i32,
}

impl Finish {
    /// `out` and the residual must each be f32, or in the format of the product's operands.
    pub fn new(epilogue: Epilogue<Cuda>, out: Mat<Cuda>) -> Result<Self> {
        let (bias, residual) = match epilogue {
            Epilogue::Set => (None, None),
            Epilogue::Add => (None, Some(out)),
            Epilogue::Bias(bias) | Epilogue::BiasGelu(bias) => (Some(bias), None),
            Epilogue::Residual(residual) => (None, Some(residual)),
            Epilogue::BiasResidual { bias, residual } => (Some(bias), Some(residual)),
        };
        bias.inspect(|&bias| assert_size(bias, 1, out.cols()));
        residual.inspect(|&residual| assert_size(residual, out.rows(), out.cols()));
        let (residual, out) = (FloatView::optional(residual)?, FloatView::of(out)?);
        Ok(Self {
            bias: View::optional(bias)?,
            residual: residual.words,
            out: out.words,
            casts: out.dtype,
            half_residual: residual.dtype,
            gelu: matches!(epilogue, Epilogue::BiasGelu(_)).into(),
            padding: 0,
        })
    }

    /// The sums as they are, in f32.
    pub fn plain(out: View) -> Self {
        Self { out, ..Self::default() }
    }

    /// The same, but that it is stored elsewhere, in f32.
    pub fn redirected(self, out: View) -> Self {
        Self { out, casts: 0, ..self }
    }

    pub fn is_f32(&self) -> bool {
        self.casts == 0 && self.half_residual == 0
    }

    pub fn size(&self) -> (usize, usize) {
        (self.out.rows as usize, self.out.cols as usize)
    }
}
