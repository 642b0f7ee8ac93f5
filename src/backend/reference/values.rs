//! The reference's buffers, and reading and writing their rows in any format.

use std::ops::{Deref, DerefMut};

use half::{bf16, f16};

use super::Reference;
use crate::backend::{DType, Mat, MatMut, Typed, Write};

/// Columns that share a scale in int8.
const BLOCK: usize = 64;
/// Twice the 63 of the coarsest back end, so that one set of inputs is exact on all.
const LARGEST_CODE: f64 = 126.0;

/// Numbers that are rounded to their format, except that f32 keeps every digit. In int8 they are the codes.
#[derive(Clone, Debug)]
pub struct Values {
    dtype: DType,
    numbers: Vec<f64>,
    /// In int8, one for each block of each row.
    scales: Vec<f64>,
}

impl Values {
    /// NaN, so that reading what was never written shows.
    pub fn unwritten(dtype: DType, rows: usize, stride: usize) -> Self {
        let scales = if dtype == DType::Int8 { rows * stride.div_ceil(BLOCK) } else { 0 };
        Self { dtype, numbers: vec![f64::NAN; rows * stride], scales: vec![f64::NAN; scales] }
    }
}

impl Typed for Values {
    fn dtype(&self) -> DType {
        self.dtype
    }
}

impl FromIterator<f64> for Values {
    fn from_iter<I: IntoIterator<Item = f64>>(numbers: I) -> Self {
        Self { dtype: DType::F32, numbers: numbers.into_iter().collect(), scales: Vec::new() }
    }
}

impl Deref for Values {
    type Target = [f64];

    fn deref(&self) -> &[f64] {
        self.dtype.assert_f32();
        &self.numbers
    }
}

impl DerefMut for Values {
    fn deref_mut(&mut self) -> &mut [f64] {
        self.dtype.assert_f32();
        &mut self.numbers
    }
}

/// The place among the scales of an int8 row's first.
fn first_scale(x: Mat<Reference>, index: usize) -> usize {
    (x.shape.row_numbers().start + index) * x.cols().div_ceil(BLOCK)
}

pub fn read_row(x: Mat<Reference>, index: usize) -> Vec<f64> {
    x.dtype().assert_allows(x.shape);
    let scale = |col| if x.dtype() == DType::Int8 { x.data.scales[first_scale(x, index) + col / BLOCK] } else { 1.0 };
    x.data.numbers[x.shape.row(index)].iter().enumerate().map(|(col, number)| number * scale(col)).collect()
}

pub fn write_row(out: &mut MatMut<Reference>, index: usize, write: Write, mut values: Vec<f64>) {
    out.dtype().assert_allows(out.shape);
    if write == Write::Add {
        values.iter_mut().zip(read_row(out.view(), index)).for_each(|(value, before)| *value += before);
    }
    match out.dtype() {
        DType::F32 => {}
        DType::Int16 => DType::Int16.refuse(),
        DType::Bf16 => values.iter_mut().for_each(|value| *value = bf16::from_f32(*value as f32).into()),
        DType::F16 => values.iter_mut().for_each(|value| *value = f16::from_f32(*value as f32).into()),
        DType::Int8 => {
            for (place, block) in (first_scale(out.view(), index)..).zip(values.chunks_mut(BLOCK)) {
                let largest = block.iter().map(|value| value.abs()).max_by(f64::total_cmp).unwrap_or(0.0);
                let scale = largest / LARGEST_CODE + f64::MIN_POSITIVE;
                block.iter_mut().for_each(|value| *value = (*value / scale).round_ties_even());
                out.data.scales[place] = scale;
            }
        }
    }
    out.data.numbers[out.shape.row(index)].copy_from_slice(&values);
}
