//! Rounding to int8.
//!
//! Without VNNI or `sdot`, bytes multiply into 16-bit lanes. Widening after each product would take as long again as
//! the products, so a block's sums stay in 16 bits: one for the first two of each four values, one for the other two.
//! By Cauchy and Schwarz such a sum is at most the product of its factors' norms, so the scales keep those norms within
//! bounds. That costs a typical row under half a bit.
//!
//! Sums in 32 bits allow codes twice as fine, and spend that on longer blocks, which are scaled less often.

use super::{block_len, block_words};
use crate::backend::cpu::simd::{Dots, Lanes, MAX_LANES, ROUNDER, Vector};
use crate::backend::cpu::view::{View, ViewMut};

/// Values that are rounded together. Zeros fill out a row's last run.
pub const RUN: usize = 64;

/// The largest code, and the largest norm of half a block.
#[derive(Clone, Copy)]
struct Bounds {
    code: f32,
    norm: f32,
}

const SHORT_WEIGHTS: Bounds = Bounds { code: 127.0, norm: 210.0 };
/// AVX2 saturates the sum of two products, in each of which the weight is up to 255.
const SHORT_INPUTS: Bounds = Bounds { code: 63.0, norm: 150.0 };
/// Rounding 32 values adds at most √32 / 2 to their norm.
const _: () = assert!((SHORT_WEIGHTS.norm + 2.9) * (SHORT_INPUTS.norm + 2.9) < 32_767.0);
const _: () = assert!(2.0 * 255.0 * SHORT_INPUTS.code < 32_767.0);
const WIDE_WEIGHTS: Bounds = Bounds { norm: f32::INFINITY, ..SHORT_WEIGHTS };
/// Exactly twice as fine, so that the same inputs check every instruction set without rounding.
const WIDE_INPUTS: Bounds = Bounds { code: 2.0 * SHORT_INPUTS.code, norm: f32::INFINITY };

/// The squares of smaller values would be lost, and with them the norm.
const LEAST_SCALE: f32 = 1e-15;

/// The totals of the lanes that belong to each half of a block.
#[inline(always)]
fn halves<V: Vector>(lanes: V) -> [f32; 2] {
    const FIRST: [f32; MAX_LANES] = [1., 1., 0., 0., 1., 1., 0., 0., 1., 1., 0., 0., 1., 1., 0., 0.];
    let first = lanes.mul(Lanes { start: 0, count: V::LANES }.load(&FIRST));
    [first.sum(), lanes.sub(first).sum()]
}

/// The least scale that keeps a block within bounds. It is not finite if a value is not.
#[inline(always)]
fn least_scale<'a, V: Vector>(block: impl Iterator<Item = &'a [f32; RUN]>, bounds: Bounds) -> f32 {
    let (mut largest, mut squares) = (V::splat(0.0), V::splat(0.0));
    for run in block {
        let (mut run_largest, mut run_squares) = (V::splat(0.0), V::splat(0.0));
        for start in (0..RUN).step_by(V::LANES) {
            let values = Lanes { start, count: V::LANES }.load::<V>(run);
            (run_largest, run_squares) = (run_largest.max(values.abs()), values.mul_add(values, run_squares));
        }
        (largest, squares) = (largest.max(run_largest), squares.add(run_squares));
    }
    let [first, second] = halves(squares);
    let by_code = larger(largest.highest() * (1.0 / bounds.code), LEAST_SCALE);
    larger(by_code, larger(first, second).sqrt() * (1.0 / bounds.norm))
}

/// `second` if either is NaN.
#[inline(always)]
fn larger(first: f32, second: f32) -> f32 {
    if first > second { first } else { second }
}

/// Writes each code plus `offset` as a byte, and returns the codes summed into one register.
#[inline(always)]
fn round<V: Vector>(run: &[f32; RUN], inverse_scale: f32, offset: u8, words: &mut [f32]) -> V {
    let (inverse, rounder) = (V::splat(inverse_scale), V::splat(ROUNDER + f32::from(offset)));
    let (bytes, mut sums) = (bytemuck::cast_slice_mut::<f32, u8>(&mut words[..RUN / 4]), V::splat(0.0));
    for start in (0..RUN).step_by(V::LANES) {
        let shifted = Lanes { start, count: V::LANES }.load::<V>(run).mul_add(inverse, rounder);
        shifted.store_low_bytes(&mut bytes[start..]);
        sums = sums.add(shifted.sub(rounder));
    }
    sums
}

/// Codes one output's weights, which fill whole runs, and returns their scale.
#[inline(always)]
pub fn code_weights<D: Dots>(values: &[f32], words: &mut [f32]) -> f32 {
    let (runs, mut scale) = (values.as_chunks().0, 0.0_f32);
    for block in runs.chunks(block_len::<D>() / RUN) {
        let least = least_scale::<D::Floats>(block.iter(), if D::SHORT_SUMS { SHORT_WEIGHTS } else { WIDE_WEIGHTS });
        scale = if scale.is_nan() { scale } else { larger(scale, least) };
    }
    for (run, words) in runs.iter().zip(words.chunks_exact_mut(RUN / 4)) {
        round::<D::Floats>(run, 1.0 / scale, D::WEIGHT_OFFSET, words);
    }
    scale
}

/// Writes every row's first block to the first row of `coded`, and so on, each in [`block_words`].
#[inline(always)]
pub fn code_inputs<D: Dots>(x: View, mut coded: ViewMut) {
    let (len, bounds) = (block_len::<D>(), if D::SHORT_SUMS { SHORT_INPUTS } else { WIDE_INPUTS });
    let (runs, blocks, mut last) = (x.cols().div_ceil(RUN), x.cols().div_ceil(len), [0.0; RUN]);
    for index in 0..x.rows() {
        let (whole, rest) = x.row(index).as_chunks();
        last[..rest.len()].copy_from_slice(rest);
        let block = |place: usize| {
            let first = place * len / RUN;
            let count = if len == RUN { 1 } else { (runs - first).min(len / RUN) };
            (first..first + count).map(|run| whole.get(run).unwrap_or(&last))
        };
        let start = index * block_words::<D>();
        // Two loops, so that one block's chain of sums, root and division need not end before the next block starts.
        for place in 0..blocks {
            coded.row(place)[start + len / 4] = least_scale::<D::Floats>(block(place), bounds);
        }
        for place in 0..blocks {
            let words = &mut coded.row(place)[start..][..block_words::<D>()];
            let (inverse, mut sums) = (1.0 / words[len / 4], D::Floats::splat(0.0));
            for (number, run) in block(place).enumerate() {
                sums = sums.add(round(run, inverse, 0, &mut words[number * RUN / 4..]));
            }
            let [first, second] = halves(sums);
            let undo = |sum: f32| i32::from((sum + ROUNDER).to_bits() as i16) * -i32::from(D::WEIGHT_OFFSET);
            words[len / 4 + 1] = f32::from_bits(D::lane_of_halves(undo(first), undo(second)));
        }
    }
}
