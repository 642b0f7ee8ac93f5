//! Rounding to codes whose sums fit in 16 bits.
//!
//! AVX2 multiplies bytes into 16-bit lanes. Widening after each product would take as long again as the products, so a
//! block's sums stay in 16 bits: one for the first two of each four values, one for the other two. By Cauchy and
//! Schwarz such a sum is at most the product of its factors' norms, so the scales keep those norms within bounds. That
//! costs a typical row under half a bit. Every instruction set takes the same codes.

use crate::backend::cpu::simd::{Dots, Lanes, MAX_LANES, Vector};
use crate::backend::cpu::view::View;

/// Inputs that share a scale.
pub const BLOCK: usize = 64;
/// A block of inputs takes this many 32-bit words: its codes, its scale, and the value at which its sums start.
pub const BLOCK_WORDS: usize = BLOCK / 4 + 2;

/// The largest code, and the largest norm of half a block.
struct Bounds {
    code: f32,
    norm: f32,
}

const WEIGHTS: Bounds = Bounds { code: 127.0, norm: 210.0 };
/// AVX2 saturates the sum of two products, in each of which the weight is up to 255.
const INPUTS: Bounds = Bounds { code: 64.0, norm: 150.0 };
/// Rounding 32 values adds at most √32 / 2 to their norm.
const _: () = assert!((WEIGHTS.norm + 2.9) * (INPUTS.norm + 2.9) < 32_767.0 && 2.0 * 255.0 * INPUTS.code < 32_767.0);

/// The squares of smaller values would be lost, and with them the norm.
const LEAST_SCALE: f32 = 1e-15;
/// Adding 1.5 · 2²³ rounds to an integer and leaves it in the low bits.
const ROUNDER: f32 = 12_582_912.0;

/// The totals of the lanes that belong to each half of a block.
#[inline(always)]
fn halves<V: Vector>(lanes: V) -> [f32; 2] {
    const FIRST: [f32; MAX_LANES] = [1., 1., 0., 0., 1., 1., 0., 0., 1., 1., 0., 0., 1., 1., 0., 0.];
    let first = lanes.mul(Lanes { start: 0, count: V::LANES }.load(&FIRST));
    [first.sum(), lanes.sub(first).sum()]
}

/// The least scale that keeps a block within bounds. It is not finite if a value is not.
#[inline(always)]
fn least_scale<V: Vector>(block: &[f32; BLOCK], bounds: Bounds) -> f32 {
    let (mut largest, mut squares) = (V::splat(0.0), V::splat(0.0));
    for start in (0..BLOCK).step_by(V::LANES) {
        let values = Lanes { start, count: V::LANES }.load::<V>(block);
        (largest, squares) = (largest.max(values.abs()), values.mul_add(values, squares));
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

/// Writes each code plus `offset` as a byte, and returns the sums of the codes in each half.
#[inline(always)]
fn round<V: Vector>(block: &[f32; BLOCK], scale: f32, offset: u8, words: &mut [f32]) -> [f32; 2] {
    let (inverse, rounder) = (V::splat(1.0 / scale), V::splat(ROUNDER + f32::from(offset)));
    let (mut rounded, mut sums) = ([0.0; BLOCK], V::splat(0.0));
    for start in (0..BLOCK).step_by(V::LANES) {
        let at = Lanes { start, count: V::LANES };
        let shifted = at.load::<V>(block).mul_add(inverse, rounder);
        at.store(&mut rounded, shifted);
        sums = sums.add(shifted.sub(rounder));
    }
    for (byte, value) in bytemuck::cast_slice_mut::<f32, u8>(&mut words[..BLOCK / 4]).iter_mut().zip(rounded) {
        *byte = value.to_bits() as u8;
    }
    halves(sums)
}

/// Codes one output's weights, which fill whole blocks, and returns their scale.
#[inline(always)]
pub fn code_weights<D: Dots>(values: &[f32], words: &mut [f32]) -> f32 {
    let (blocks, mut scale) = (values.as_chunks().0, 0.0_f32);
    for block in blocks {
        let least = least_scale::<D::Floats>(block, WEIGHTS);
        scale = if scale.is_nan() { scale } else { larger(scale, least) };
    }
    for (block, words) in blocks.iter().zip(words.chunks_exact_mut(BLOCK / 4)) {
        round::<D::Floats>(block, scale, D::WEIGHT_OFFSET, words);
    }
    scale
}

/// Writes every row's first block, then every row's second, and so on, each of [`BLOCK_WORDS`].
#[inline(always)]
pub fn code_inputs<D: Dots>(x: View, coded: &mut [f32]) {
    let (mut last, (coded, _)) = ([0.0; BLOCK], coded.as_chunks_mut::<BLOCK_WORDS>());
    for index in 0..x.rows() {
        let (whole, rest) = x.row(index).as_chunks();
        last[..rest.len()].copy_from_slice(rest);
        // Two loops, so that one block's chain of sums, root and division need not end before the next block starts.
        for place in 0..x.cols().div_ceil(BLOCK) {
            let block = whole.get(place).unwrap_or(&last);
            coded[place * x.rows() + index][BLOCK / 4] = least_scale::<D::Floats>(block, INPUTS);
        }
        for place in 0..x.cols().div_ceil(BLOCK) {
            let words = &mut coded[place * x.rows() + index];
            let [first, second] = round::<D::Floats>(whole.get(place).unwrap_or(&last), words[BLOCK / 4], 0, words);
            let undo = |sum: f32| i32::from((sum + ROUNDER).to_bits() as i16) * -i32::from(D::WEIGHT_OFFSET);
            words[BLOCK / 4 + 1] = f32::from_bits(D::lane_of_halves(undo(first), undo(second)));
        }
    }
}
