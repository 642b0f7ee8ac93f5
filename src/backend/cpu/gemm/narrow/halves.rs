//! Rounding to 16 bits.
//!
//! In int16 a block's sums stay in 32 bits. By Cauchy and Schwarz such a sum is at most the product of its factors'
//! norms, so each scale keeps a block's norm below 2¹⁵. A typical value then has ten or eleven bits, where bf16 has
//! eight. The scales are powers of two, and in bf16 they are 1.

use super::{block_len, block_words, run_len};
use crate::backend::cpu::simd::{Dots, Lanes, Narrow, Vector, math};
use crate::backend::cpu::view::{View, ViewMut, chunks};

/// The squares of smaller values would be lost, and with them the norm.
const LEAST_SQUARES: f32 = 1e-30;

/// The least scale for a block with this sum of squares. It is not finite if the sum is not.
#[inline(always)]
fn least_scale(squares: f32) -> f32 {
    // The margin keeps a value that stands alone from rounding up to 2¹⁵.
    let squares = squares * 1.001 + LEAST_SQUARES;
    let norm_exponent = ((squares.to_bits() >> 23).cast_signed() - 125) >> 1;
    if squares.is_finite() { f32::from_bits((norm_exponent - 15 + 127).cast_unsigned() << 23) } else { f32::NAN }
}

/// Writes every row's first block to the first row of `coded`, and so on, each in [`block_words`].
#[inline(always)]
pub fn code_inputs<D: Dots>(x: View, mut coded: ViewMut) {
    let (len, lanes) = (block_len::<D>(), D::Floats::LANES);
    for index in 0..x.rows() {
        let (row, start) = (x.row(index), index * block_words::<D>());
        // Two loops, so that one block's chain of sums need not end before the next block starts.
        for (place, block) in row.chunks(len).enumerate() {
            coded.row(place)[start + len / 2] =
                if D::FORMAT == Narrow::Bf16 { 1.0 } else { least_scale(math::dot::<D::Floats>(block, block)) };
        }
        for (place, block) in row.chunks(len).enumerate() {
            let words = &mut coded.row(place)[start..][..block_words::<D>()];
            let inverse = D::Floats::splat(1.0 / words[len / 2]);
            let halves =
                &mut bytemuck::cast_slice_mut::<f32, u16>(words)[..block.len().next_multiple_of(run_len::<D>())];
            let (whole, mut targets) = (block.chunks_exact(lanes), halves.chunks_exact_mut(lanes));
            let mut rest = whole.remainder();
            for (values, target) in whole.zip(&mut targets) {
                D::codes(Lanes { start: 0, count: lanes }.load(values), inverse).store_low_halves(target);
            }
            for target in targets {
                D::codes(D::Floats::load_partial(std::mem::take(&mut rest)), inverse).store_low_halves(target);
            }
        }
    }
}

/// Codes a panel of `f32` whose depth is `taps` runs of inputs. Each run starts a block, as the row that it meets does.
#[inline(always)]
pub fn code_panel<D: Dots>(floats: &[f32], taps: usize, panel: &mut [f32]) {
    let (lanes, zero) = (D::Floats::LANES, D::Floats::splat(0.0));
    let (width, halves) = (2 * lanes, [0, lanes].map(|start| Lanes { start, count: lanes }));
    let inputs = floats.len() / width / taps;
    let (words, scales) = panel.split_at_mut(panel.len() - width);
    scales.fill(1.0);
    if D::FORMAT == Narrow::Int16 {
        let (mut largest, mut all) = ([zero; 2], [zero; 2]);
        for tap in floats.chunks_exact(inputs * width) {
            for ks in chunks(inputs, block_len::<D>()) {
                let squares = column_squares::<D::Floats>(&tap[ks.start * width..ks.end * width]);
                for half in 0..2 {
                    (largest[half], all[half]) = (largest[half].max(squares[half]), all[half].add(squares[half]));
                }
            }
        }
        // `max` may drop a NaN, which a sum keeps.
        for half in 0..2 {
            halves[half].store(scales, all[half].mul_add(zero, largest[half]));
        }
        scales.iter_mut().for_each(|scale| *scale = least_scale(*scale));
    }
    let one = D::Floats::splat(1.0);
    let inverses = [one.div(halves[0].load(scales)), one.div(halves[1].load(scales))];
    let tap_words = inputs.next_multiple_of(run_len::<D>()) / 2 * width;
    for (tap, words) in floats.chunks_exact(inputs * width).zip(words.chunks_mut(tap_words)) {
        let pairs = tap.chunks_exact(2 * width);
        let (odd, (paired, rest)) = (pairs.remainder(), words.split_at_mut(inputs / 2 * width));
        for (pair, words) in pairs.zip(paired.chunks_exact_mut(width)) {
            for (at, inverse) in halves.into_iter().zip(inverses) {
                let upper = D::codes(at.after(width).load(pair), inverse);
                at.store(words, D::codes(at.load(pair), inverse).join_low_halves(upper));
            }
        }
        rest.fill(0.0);
        if !odd.is_empty() {
            for (at, inverse) in halves.into_iter().zip(inverses) {
                at.store(rest, D::codes(at.load(odd), inverse).join_low_halves(zero));
            }
        }
    }
}

/// The sum of squares down each of a panel's columns.
#[inline(always)]
fn column_squares<V: Vector>(panel: &[f32]) -> [V; 2] {
    const SUMS: usize = 8;
    let mut sums = [V::splat(0.0); SUMS];
    let runs = panel.chunks_exact(SUMS * V::LANES);
    for (index, values) in runs.remainder().chunks_exact(V::LANES).enumerate() {
        let values = Lanes { start: 0, count: V::LANES }.load::<V>(values);
        sums[index] = values.mul(values);
    }
    for run in runs {
        for (index, sum) in sums.iter_mut().enumerate() {
            let values = Lanes { start: index * V::LANES, count: V::LANES }.load::<V>(run);
            *sum = values.mul_add(values, *sum);
        }
    }
    [sums[0].add(sums[2]).add(sums[4].add(sums[6])), sums[1].add(sums[3]).add(sums[5].add(sums[7]))]
}
