//! NEON, which every aarch64 machine has, the dot product, which most have, and BF16.

use std::arch::aarch64::*;
use std::arch::asm;

use super::{Dots, Isa, Kind, Narrow, Vector, intrinsic_methods};

#[derive(Clone, Copy)]
pub struct Neon(float32x4_t);

impl Vector for Neon {
    const LANES: usize = 4;
    const REGISTERS: usize = 32;

    intrinsic_methods! {
        unsafe fn read(source: *const f32) -> Self { Self(vld1q_f32(source)) }
        unsafe fn write(self, target: *mut f32) { vst1q_f32(target, self.0) }
        unsafe fn read_bf16(source: *const f32) -> [Self; 2] {
            let words = vld1q_u32(source.cast());
            let upper = vandq_u32(words, vdupq_n_u32(0xffff_0000));
            [Self(vreinterpretq_f32_u32(vshlq_n_u32::<16>(words))), Self(vreinterpretq_f32_u32(upper))]
        }
        unsafe fn read_f16(source: *const f32) -> [Self; 2] {
            let (first, second): (float32x4_t, float32x4_t);
            asm!(
                "fcvtl {0:v}.4s, {2:v}.4h", "fcvtl2 {1:v}.4s, {2:v}.8h",
                out(vreg) first, out(vreg) second, in(vreg) vld1q_f32(source), options(pure, nomem, nostack),
            );
            [Self(first), Self(second)]
        }
    }
    intrinsic_methods! {
        fn splat(value: f32) -> Self { Self(vdupq_n_f32(value)) }
        fn add(self, other: Self) -> Self { Self(vaddq_f32(self.0, other.0)) }
        fn sub(self, other: Self) -> Self { Self(vsubq_f32(self.0, other.0)) }
        fn mul(self, other: Self) -> Self { Self(vmulq_f32(self.0, other.0)) }
        fn div(self, other: Self) -> Self { Self(vdivq_f32(self.0, other.0)) }
        fn mul_add(self, factor: Self, addend: Self) -> Self { Self(vfmaq_f32(addend.0, self.0, factor.0)) }
        fn sqrt(self) -> Self { Self(vsqrtq_f32(self.0)) }
        fn abs(self) -> Self { Self(vabsq_f32(self.0)) }
        fn clamp(self, low: Self, high: Self) -> Self { Self(vminq_f32(vmaxq_f32(self.0, low.0), high.0)) }
        fn shift_into_exponent(self) -> Self {
            Self(vreinterpretq_f32_u32(vshlq_n_u32::<23>(vreinterpretq_u32_f32(self.0))))
        }
        fn if_negative(self, negative: Self, otherwise: Self) -> Self {
            Self(vbslq_f32(vcltzq_f32(self.0), negative.0, otherwise.0))
        }
        fn store_low_halves(self, halves: &mut [u16]) {
            vst1_u16(halves[..4].as_mut_ptr(), vmovn_u32(vreinterpretq_u32_f32(self.0)))
        }
        fn join_low_halves(self, upper: Self) -> Self {
            Self(vreinterpretq_f32_u32(vsliq_n_u32::<16>(vreinterpretq_u32_f32(self.0), vreinterpretq_u32_f32(upper.0))))
        }
        fn max(self, other: Self) -> Self { Self(vmaxq_f32(self.0, other.0)) }
        fn highest(self) -> f32 { vmaxvq_f32(self.0) }
        fn sum(self) -> f32 { vaddvq_f32(self.0) }
    }
}

/// Each lane is two 16-bit sums, for processors without the dot product.
#[derive(Clone, Copy)]
pub struct ShortSums(int16x8_t);

impl Dots for ShortSums {
    type Floats = Neon;
    const FORMAT: Narrow = Narrow::Int8;
    const SHORT_SUMS: bool = true;

    intrinsic_methods! {
        unsafe fn splat(source: *const f32) -> Self { Self(vreinterpretq_s16_f32(vld1q_dup_f32(source))) }
        unsafe fn read(source: *const f32) -> Self { Self(vld1q_s16(source.cast())) }
    }
    intrinsic_methods! {
        fn add_products(self, weights: Self, inputs: Self) -> Self {
            let (weights, inputs) = (vreinterpretq_s8_s16(weights.0), vreinterpretq_s8_s16(inputs.0));
            let low = vmull_s8(vget_low_s8(weights), vget_low_s8(inputs));
            Self(vaddq_s16(self.0, vpaddq_s16(low, vmull_high_s8(weights, inputs))))
        }
        fn totals(self) -> Neon { Neon(vcvtq_f32_s32(vpaddlq_s16(self.0))) }
    }
}

/// Runs `kernel`, which must be inlined, with the dot product switched on.
#[inline(always)]
pub fn dot_enabled<T>(isa: Isa, kernel: impl FnOnce() -> T) -> T {
    #[target_feature(enable = "dotprod")]
    fn run<T>(kernel: impl FnOnce() -> T) -> T {
        kernel()
    }
    assert!(matches!(isa.kind(), Kind::NeonDot | Kind::NeonBf16));
    // SAFETY: an `Isa` of these kinds exists only where the feature was detected.
    unsafe { run(kernel) }
}

#[derive(Clone, Copy)]
pub struct Sdot(int32x4_t);

impl Dots for Sdot {
    type Floats = Neon;
    const FORMAT: Narrow = Narrow::Int8;

    intrinsic_methods! {
        unsafe fn splat(source: *const f32) -> Self { Self(vreinterpretq_s32_f32(vld1q_dup_f32(source))) }
        unsafe fn read(source: *const f32) -> Self { Self(vld1q_s32(source.cast())) }
    }
    intrinsic_methods! {
        fn add_products(self, weights: Self, inputs: Self) -> Self { Self(sdot(self.0, weights.0, inputs.0)) }
        fn totals(self) -> Neon { Neon(vcvtq_f32_s32(self.0)) }
    }
}

/// Its intrinsic is not stable yet.
#[inline]
#[target_feature(enable = "dotprod")]
fn sdot(mut sums: int32x4_t, a: int32x4_t, b: int32x4_t) -> int32x4_t {
    // SAFETY: the instruction touches only these registers.
    unsafe {
        asm!("sdot {0:v}.4s, {1:v}.16b, {2:v}.16b", inout(vreg) sums, in(vreg) a, in(vreg) b, options(pure, nomem, nostack));
    }
    sums
}

/// As [`dot_enabled`], with BF16.
#[inline(always)]
pub fn bf16_enabled<T>(isa: Isa, kernel: impl FnOnce() -> T) -> T {
    #[target_feature(enable = "bf16")]
    fn run<T>(kernel: impl FnOnce() -> T) -> T {
        kernel()
    }
    assert!(isa.kind() == Kind::NeonBf16);
    // SAFETY: an `Isa` of this kind exists only where the feature was detected.
    unsafe { run(kernel) }
}

#[derive(Clone, Copy)]
pub struct Bfdot(float32x4_t);

impl Dots for Bfdot {
    type Floats = Neon;
    const FORMAT: Narrow = Narrow::Bf16;

    intrinsic_methods! {
        unsafe fn splat(source: *const f32) -> Self { Self(vld1q_dup_f32(source)) }
        unsafe fn read(source: *const f32) -> Self { Self(vld1q_f32(source)) }
    }
    intrinsic_methods! {
        fn codes(values: Neon, _inverse_scale: Neon) -> Neon { Neon(vreinterpretq_f32_u32(vmovl_u16(bfcvtn(values.0)))) }
        fn add_products(self, weights: Self, inputs: Self) -> Self { Self(bfdot(self.0, weights.0, inputs.0)) }
    }

    #[inline(always)]
    fn totals(self) -> Neon {
        Neon(self.0)
    }
}

#[inline]
#[target_feature(enable = "bf16")]
fn bfdot(mut sums: float32x4_t, a: float32x4_t, b: float32x4_t) -> float32x4_t {
    // SAFETY: the instruction touches only these registers.
    unsafe {
        asm!("bfdot {0:v}.4s, {1:v}.8h, {2:v}.8h", inout(vreg) sums, in(vreg) a, in(vreg) b, options(pure, nomem, nostack));
    }
    sums
}

#[inline]
#[target_feature(enable = "bf16")]
fn bfcvtn(values: float32x4_t) -> uint16x4_t {
    let halves;
    // SAFETY: the instruction touches only these registers.
    unsafe { asm!("bfcvtn {0:v}.4h, {1:v}.4s", lateout(vreg) halves, in(vreg) values, options(pure, nomem, nostack)) };
    halves
}
