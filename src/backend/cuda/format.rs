//! The 16-bit formats, each of which has its own copy of the tensor-core kernels, and which matrices are held in one.

use super::Cuda;
use super::memory::is_float_view;
use crate::backend::{DType, Mat};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TensorFormat {
    Bf16,
    F16,
}

impl From<TensorFormat> for DType {
    fn from(format: TensorFormat) -> Self {
        match format {
            TensorFormat::Bf16 => Self::Bf16,
            TensorFormat::F16 => Self::F16,
        }
    }
}

impl Cuda {
    /// The format of an activation with so many columns. The tensor cores' kernels copy 16 bytes at a time.
    pub(super) fn native_dtype(&self, cols: usize) -> DType {
        let half = self.tensor_format.map(DType::from);
        half.filter(|&half| cols > 0 && is_float_view(half, cols)).unwrap_or(DType::F32)
    }

    /// Whether this is a 16-bit matrix that the tensor cores' kernels read or write as it is.
    pub(super) fn is_native(&self, x: Mat<Self>) -> bool {
        x.dtype() != DType::F32 && x.dtype() == self.native_dtype(x.cols())
    }

    /// Whether a matmul takes this matrix without a launch that converts it to f32.
    pub(super) fn takes(&self, x: Mat<Self>) -> bool {
        x.dtype() == DType::F32 || self.is_native(x)
    }
}

/// The name of a kernel's copy for a format.
macro_rules! kernel_in {
    ($format:expr, $stem:literal) => {{
        let name = match $format {
            $crate::backend::cuda::format::TensorFormat::Bf16 => concat!($stem, "_bf16\0"),
            $crate::backend::cuda::format::TensorFormat::F16 => concat!($stem, "_f16\0"),
        };
        std::ffi::CStr::from_bytes_with_nul(name.as_bytes()).expect("the name ends in its only NUL")
    }};
}
pub(super) use kernel_in;
