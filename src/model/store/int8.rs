//! Matrices in eight bits: `value = scale[row] · code`, with codes from −127 to 127.

/// Follows a matrix's name in the name of its scales.
pub const SCALES_SUFFIX: &str = ".int8_scales";

/// Smaller matrices would save too little to be worth their rounding.
const MIN_VALUES: usize = 4096;
const MAX_CODE: f32 = 127.0;

pub fn suits(shape: &[usize]) -> bool {
    matches!(shape, [rows, columns] if rows * columns > MIN_VALUES)
}

pub fn scale(row: &[f32]) -> f32 {
    row.iter().fold(0.0_f32, |largest, value| largest.max(value.abs())) / MAX_CODE
}

pub fn encode(row: &[f32], scale: f32) -> impl Iterator<Item = u8> {
    // A row of zeros divides 0 by 0, and the cast takes that NaN to 0.
    row.iter().map(move |value| ((value / scale).round() as i8).cast_unsigned())
}

pub fn decode(codes: &[u8], scales: &[f32], columns: usize) -> Vec<f32> {
    let mut values = Vec::with_capacity(codes.len());
    for (row, scale) in codes.chunks(columns.max(1)).zip(scales) {
        values.extend(row.iter().map(|code| f32::from(code.cast_signed()) * scale));
    }
    values
}
