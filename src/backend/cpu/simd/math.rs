//! Activations on registers, and small operations on rows, written once for every instruction set.

use std::f32::consts::{FRAC_1_SQRT_2, LOG2_E};

use super::{Lanes, Vector, for_lanes};

/// `eˣ` with `x` clamped to ±87, so the result is always a normal number. Relative error below 3e-7.
#[inline(always)]
pub fn exp<V: Vector>(x: V) -> V {
    // Adding 1.5 · 2²³ rounds to an integer and leaves it in the low bits; 127 is the exponent's bias.
    const ROUNDER: f32 = 12_582_912.0 + 127.0;
    // ln 2 in two parts, the first short enough for its products to be exact.
    const LN2_HIGH: f32 = 355.0 / 512.0;
    const LN2_LOW: f32 = (std::f64::consts::LN_2 - 355.0 / 512.0) as f32;
    let x = x.clamp(V::splat(-87.0), V::splat(87.0));
    let rounded = x.mul_add(V::splat(LOG2_E), V::splat(ROUNDER));
    let power = rounded.sub(V::splat(ROUNDER));
    let rest = power.mul_add(V::splat(-LN2_LOW), power.mul_add(V::splat(-LN2_HIGH), x));
    let taylor = polynomial(rest, [1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0]);
    taylor.mul(rounded.shift_into_exponent())
}

/// Horner's rule, the highest power first.
#[inline(always)]
pub fn polynomial<V: Vector, const N: usize>(x: V, coefficients: [f32; N]) -> V {
    let mut value = V::splat(coefficients[0]);
    for &coefficient in &coefficients[1..] {
        value = value.mul_add(x, V::splat(coefficient));
    }
    value
}

#[inline(always)]
pub fn sigmoid<V: Vector>(x: V) -> V {
    let one = V::splat(1.0);
    one.div(one.add(exp(V::splat(0.0).sub(x))))
}

#[inline(always)]
pub fn tanh<V: Vector>(x: V) -> V {
    let one = V::splat(1.0);
    one.sub(V::splat(2.0).div(one.add(exp(x.add(x)))))
}

/// [`tanh`] for a recurrent cell: quicker, and right to 5e-7, but it stops just short of ±1.
#[inline(always)]
pub fn squash<V: Vector>(x: V) -> V {
    scaled_tanh(x, 1.0)
}

/// [`sigmoid`] for a recurrent gate: quicker, and right to 3e-7 absolutely rather than relatively.
#[inline(always)]
pub fn gate<V: Vector>(x: V) -> V {
    scaled_tanh(x, 0.5).add(V::splat(0.5))
}

/// `scale · tanh(scale · x)`, by the minimax ratio of polynomials on ±8. Its chain of dependent instructions is half
/// as long as that through `exp`. `scale` is a constant power of two, and folds into the coefficients.
#[inline(always)]
fn scaled_tanh<V: Vector>(x: V, scale: f32) -> V {
    let s = scale * scale;
    let (s2, s3, s4) = (s * s, s * s * s, s * s * s * s);
    let x = x.clamp(V::splat(-8.0 / scale), V::splat(8.0 / scale));
    let square = x.mul(x);
    let above = polynomial(square, [1.142_054_1e-5 * s4, 2.950_263e-3 * s3, 0.129_249_59 * s2, s]);
    let below =
        polynomial(square, [2.456_781_7e-7 * s4, 2.385_632_7e-4 * s3, 0.023_812_432 * s2, 0.462_581_87 * s, 1.0]);
    above.mul(x).div(below)
}

/// The normal distribution's `Φ(x)` and `e^(−x²/2)`, by Abramowitz and Stegun's 7.1.26: absolute error below 2e-7.
#[inline(always)]
fn normal<V: Vector>(x: V) -> (V, V) {
    let one = V::splat(1.0);
    let bell = exp(x.mul(x).mul(V::splat(-0.5)));
    let t = one.div(x.abs().mul_add(V::splat(0.327_591_1 * FRAC_1_SQRT_2), one));
    let series = polynomial(t, [1.061_405_4, -1.453_152, 1.421_413_8, -0.284_496_72, 0.254_829_6]);
    let tail = series.mul(t).mul(bell).mul(V::splat(0.5));
    (x.if_negative(tail, one.sub(tail)), bell)
}

#[inline(always)]
pub fn gelu<V: Vector>(x: V) -> V {
    x.mul(normal(x).0)
}

#[inline(always)]
pub fn gelu_slope<V: Vector>(x: V) -> V {
    const FRAC_1_SQRT_2PI: f32 = 0.398_942_3;
    let (below, bell) = normal(x);
    x.mul(bell).mul_add(V::splat(FRAC_1_SQRT_2PI), below)
}

#[inline(always)]
pub fn sum<V: Vector>(x: &[f32]) -> f32 {
    let mut total = V::splat(0.0);
    for_lanes!(V, at in x.len(), { total = total.add(at.load(x)) });
    total.sum()
}

#[inline(always)]
pub fn dot<V: Vector>(x: &[f32], y: &[f32]) -> f32 {
    assert_eq!(x.len(), y.len());
    // Four running sums hide the latency of a fused multiply-add.
    let mut totals = [V::splat(0.0); 4];
    let (xs, ys) = (x.chunks_exact(4 * V::LANES), y.chunks_exact(4 * V::LANES));
    let (x_rest, y_rest) = (xs.remainder(), ys.remainder());
    for (x, y) in xs.zip(ys) {
        for (index, total) in totals.iter_mut().enumerate() {
            let at = Lanes::register::<V>(index);
            *total = at.load::<V>(x).mul_add(at.load(y), *total);
        }
    }
    let mut total = totals[0].add(totals[1]).add(totals[2].add(totals[3]));
    for_lanes!(V, at in x_rest.len(), { total = at.load::<V>(x_rest).mul_add(at.load(y_rest), total) });
    total.sum()
}

/// `y += factor · x`.
#[inline(always)]
pub fn add_scaled<V: Vector>(y: &mut [f32], factor: f32, x: &[f32]) {
    assert_eq!(x.len(), y.len());
    for_lanes!(V, at in y.len(), { at.store(y, at.load::<V>(x).mul_add(V::splat(factor), at.load(y))) });
}

#[inline(always)]
pub fn scale<V: Vector>(x: &mut [f32], factor: f32) {
    for_lanes!(V, at in x.len(), { at.store(x, at.load::<V>(x).mul(V::splat(factor))) });
}

/// −∞ for no values. If one is NaN, any of them.
#[inline(always)]
pub fn highest<V: Vector>(x: &[f32]) -> f32 {
    let Some(last) = x.len().checked_sub(V::LANES) else {
        return x.iter().fold(f32::NEG_INFINITY, |highest, &value| if value > highest { value } else { highest });
    };
    let mut highest = Lanes::register::<V>(0).load::<V>(&x[last..]);
    for values in x.chunks_exact(V::LANES) {
        highest = highest.max(Lanes::register::<V>(0).load(values));
    }
    highest.highest()
}

/// Replaces `x` by `softmax(scale · x)`, and returns `ln Σ exp(scale · x)`. `scale` is positive.
#[inline(always)]
pub fn softmax<V: Vector>(x: &mut [f32], scale: f32) -> f32 {
    let highest = highest::<V>(x);
    for_lanes!(V, at in x.len(), { at.store(x, exp(at.load::<V>(x).sub(V::splat(highest)).mul(V::splat(scale)))) });
    let total = sum::<V>(x);
    self::scale::<V>(x, 1.0 / total);
    highest * scale + total.ln()
}

/// Turns the gradient of softmax's `probabilities` into that of its input, times `factor`.
#[inline(always)]
pub fn softmax_backward<V: Vector>(probabilities: &[f32], d: &mut [f32], factor: f32) {
    let mean = V::splat(dot::<V>(probabilities, d));
    for_lanes!(V, at in d.len(), {
        at.store(d, at.load::<V>(d).sub(mean).mul(at.load(probabilities)).mul(V::splat(factor)))
    });
}
