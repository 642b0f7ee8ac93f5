//! NEON, which every aarch64 machine has.

use std::arch::aarch64::*;

use super::{Vector, intrinsic_methods};

#[derive(Clone, Copy)]
pub struct Neon(float32x4_t);

impl Vector for Neon {
    const LANES: usize = 4;
    const REGISTERS: usize = 32;

    #[inline(always)]
    unsafe fn read(source: *const f32) -> Self {
        // SAFETY: the caller's contract.
        Self(unsafe { vld1q_f32(source) })
    }

    #[inline(always)]
    unsafe fn write(self, target: *mut f32) {
        // SAFETY: the caller's contract.
        unsafe { vst1q_f32(target, self.0) }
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
        fn sum(self) -> f32 { vaddvq_f32(self.0) }
    }
}
