//! The number formats of matrices.

use std::fmt::{self, Display};

use super::Shape;

/// Rows in a 16-bit format start on multiples of this many values, which is 16 bytes.
pub const HALF_ALIGNMENT: usize = 8;

/// The format of a buffer's values. It is fixed when the buffer is made, so no view can read it as another.
///
/// `kernels/typed.cuh` numbers the formats in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DType {
    F32,
    /// Rounded to the nearest, and of two equally near to the even one. So is `F16`.
    Bf16,
    F16,
    /// `value = scale · code`. Each row is cut into blocks of columns, and each block has its own scale, so no row
    /// depends on another. The back end chooses the blocks, the scales and the layout that its matmul reads best.
    /// A value that is not finite makes its whole block so.
    Int8,
    /// The same with codes of 16 bits. Only the CPU has it.
    Int16,
}

/// A back end's buffer of values.
pub trait Typed {
    fn dtype(&self) -> DType;
}

impl DType {
    /// Those that every back end has.
    pub const ALL: [Self; 4] = [Self::F32, Self::Bf16, Self::F16, Self::Int8];

    /// The stride of a new matrix.
    pub fn stride(self, cols: usize) -> usize {
        match self {
            Self::F32 => cols.next_multiple_of(4),
            Self::Bf16 | Self::F16 => cols.next_multiple_of(HALF_ALIGNMENT),
            Self::Int8 | Self::Int16 => cols,
        }
    }

    /// A view of f32 may lie anywhere. In 16 bits its rows must be aligned, and in int8 they must be whole.
    #[track_caller]
    pub fn assert_allows(self, shape: Shape) {
        let Shape { offset, cols, stride, .. } = shape;
        let is_allowed = match self {
            Self::F32 => true,
            Self::Bf16 | Self::F16 => offset.is_multiple_of(HALF_ALIGNMENT) && stride.is_multiple_of(HALF_ALIGNMENT),
            Self::Int8 | Self::Int16 => cols == stride && offset.is_multiple_of(stride),
        };
        assert!(is_allowed, "a view of {self} cannot be {shape:?}");
    }

    #[track_caller]
    pub fn assert_f32(self) {
        if self != Self::F32 {
            self.refuse();
        }
    }

    /// Every back end ends here if it is about to read or write another format as f32.
    #[cold]
    #[track_caller]
    pub fn refuse(self) -> ! {
        panic!("this operation takes f32, and was given {self}")
    }
}

impl Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}
