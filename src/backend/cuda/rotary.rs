//! The launch of rotary.cu.

use super::Cuda;
use super::memory::{Address, FloatView, View};
use super::overlap::Overlap;
use crate::backend::{DType, MatMut, Rotary};
use crate::error::Result;

/// `Rotary` of rotary.cuh. The default turns nothing.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct RotaryView {
    table: View,
    positions: Address,
}

impl RotaryView {
    /// For a matrix of so many rows. The kernels stop at a position that is outside the table.
    pub fn new(Rotary { table, positions, .. }: Rotary<Cuda>, rows: usize) -> Result<Self> {
        assert_eq!((positions.len(), table.cols() % 2), (rows, 0));
        Ok(Self { table: View::of(table)?, positions: positions.address()? })
    }
}

/// In 16 bits the kernel reads four values of half a head at once.
pub fn takes(rotary: Rotary<Cuda>, dtype: DType) -> bool {
    dtype == DType::F32 || rotary.table.cols().is_multiple_of(8)
}

pub fn rotate(cuda: &Cuda, rotary: Rotary<Cuda>, x: MatMut<Cuda>) -> Result<()> {
    #[repr(C)]
    struct RotateArgs {
        x: FloatView,
        rotary: RotaryView,
        sign: f32,
        /// Named, so that equal launches have equal bytes.
        padding: i32,
    }
    assert!(x.cols().is_multiple_of(rotary.table.cols()) && takes(rotary, x.dtype()));
    let args = RotateArgs {
        x: FloatView::of(x.view())?,
        rotary: RotaryView::new(rotary, x.rows())?,
        sign: if rotary.inverse { -1.0 } else { 1.0 },
        padding: 0,
    };
    // SAFETY: the sizes are checked.
    unsafe {
        cuda.kernels.launch_overlapping(c"rotate", cuda.kernels.quads(x.rows(), x.cols() / 2), Overlap::Waits, args)
    }
}
