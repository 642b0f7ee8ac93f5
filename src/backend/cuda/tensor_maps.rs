//! How Hopper's copy engine (TMA) is told of a matmul's operand.

use std::ptr;

use cudarc::driver::sys::{
    self, CUtensorMapDataType, CUtensorMapFloatOOBfill, CUtensorMapInterleave, CUtensorMapL2promotion,
    CUtensorMapSwizzle,
};

use super::arena::Address;
use crate::error::Result;

/// `TensorMap` of hardware.cuh.
#[repr(C, align(64))]
pub struct TensorMap([u64; 16]);

/// A matrix of 16-bit values whose rows start on 16 bytes and do not overlap, as the copy engine needs them.
#[derive(Clone, Copy)]
pub struct PlainRows {
    start: Address,
    rows: usize,
    cols: usize,
    row_bytes: usize,
}

impl PlainRows {
    /// The values of a row that fill the 128 bytes of a swizzle.
    const BOX_COLS: u32 = 64;

    pub fn new(start: Address, rows: usize, cols: usize, row_bytes: usize) -> Option<Self> {
        let is_plain = start.is_multiple_of(16) && row_bytes.is_multiple_of(16) && row_bytes >= 2 * cols;
        (is_plain && rows > 0 && cols > 0).then_some(Self { start, rows, cols, row_bytes })
    }

    /// For boxes of so many rows, which arrive as swizzle.cuh lays them, with zeros for what lies outside the matrix.
    pub fn map(self, box_rows: usize) -> Result<TensorMap> {
        let mut map = sys::CUtensorMap { opaque: [0; 16] };
        let (sizes, strides) = ([self.cols as u64, self.rows as u64], [self.row_bytes as u64]);
        let (box_sizes, steps) = ([Self::BOX_COLS, box_rows as u32], [1, 1]);
        // SAFETY: each list has the length that two dimensions ask for, and the driver does not touch the matrix.
        unsafe {
            sys::cuTensorMapEncodeTiled(
                &mut map,
                CUtensorMapDataType::CU_TENSOR_MAP_DATA_TYPE_UINT16,
                2,
                ptr::without_provenance_mut(self.start as usize),
                sizes.as_ptr(),
                strides.as_ptr(),
                box_sizes.as_ptr(),
                steps.as_ptr(),
                CUtensorMapInterleave::CU_TENSOR_MAP_INTERLEAVE_NONE,
                CUtensorMapSwizzle::CU_TENSOR_MAP_SWIZZLE_128B,
                CUtensorMapL2promotion::CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                CUtensorMapFloatOOBfill::CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
            )
        }
        .result()?;
        Ok(TensorMap(map.opaque))
    }
}
