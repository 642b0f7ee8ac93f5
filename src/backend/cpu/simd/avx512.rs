//! AVX-512 F.

use std::arch::x86_64::*;

use super::{Isa, Kind, Vector, intrinsic_methods};

#[derive(Clone, Copy)]
pub struct Avx512(__m512);

/// Runs `kernel`, which must be inlined, with these instructions switched on.
#[inline(always)]
pub fn enabled<T>(isa: Isa, kernel: impl FnOnce() -> T) -> T {
    #[target_feature(enable = "avx512f")]
    fn run<T>(kernel: impl FnOnce() -> T) -> T {
        kernel()
    }
    assert!(isa.kind() == Kind::Avx512);
    // SAFETY: an `Isa` of this kind exists only where the features were detected.
    unsafe { run(kernel) }
}

impl Vector for Avx512 {
    const LANES: usize = 16;
    const REGISTERS: usize = 32;

    #[inline(always)]
    unsafe fn read(source: *const f32) -> Self {
        // SAFETY: the caller's contract.
        Self(unsafe { _mm512_loadu_ps(source) })
    }

    #[inline(always)]
    unsafe fn write(self, target: *mut f32) {
        // SAFETY: the caller's contract.
        unsafe { _mm512_storeu_ps(target, self.0) }
    }

    intrinsic_methods! {
        fn splat(value: f32) -> Self { Self(_mm512_set1_ps(value)) }
        fn add(self, other: Self) -> Self { Self(_mm512_add_ps(self.0, other.0)) }
        fn sub(self, other: Self) -> Self { Self(_mm512_sub_ps(self.0, other.0)) }
        fn mul(self, other: Self) -> Self { Self(_mm512_mul_ps(self.0, other.0)) }
        fn div(self, other: Self) -> Self { Self(_mm512_div_ps(self.0, other.0)) }
        fn mul_add(self, factor: Self, addend: Self) -> Self { Self(_mm512_fmadd_ps(self.0, factor.0, addend.0)) }
        fn sqrt(self) -> Self { Self(_mm512_sqrt_ps(self.0)) }
        // Given a NaN, min and max return their second operand.
        fn clamp(self, low: Self, high: Self) -> Self { Self(_mm512_min_ps(high.0, _mm512_max_ps(low.0, self.0))) }
        fn shift_into_exponent(self) -> Self {
            Self(_mm512_castsi512_ps(_mm512_slli_epi32::<23>(_mm512_castps_si512(self.0))))
        }
        fn prefetch(address: *const f32) { _mm_prefetch::<_MM_HINT_T1>(address.cast()) }
        fn abs(self) -> Self { Self(_mm512_abs_ps(self.0)) }
        fn if_negative(self, negative: Self, otherwise: Self) -> Self {
            let below = _mm512_cmp_ps_mask::<_CMP_LT_OQ>(self.0, _mm512_setzero_ps());
            Self(_mm512_mask_blend_ps(below, otherwise.0, negative.0))
        }
        fn sum(self) -> f32 { _mm512_reduce_add_ps(self.0) }
        fn load_partial(values: &[f32]) -> Self { Self(_mm512_maskz_loadu_ps(first(values.len()), values.as_ptr())) }
        fn store_partial(self, values: &mut [f32]) {
            _mm512_mask_storeu_ps(values.as_mut_ptr(), first(values.len()), self.0)
        }
    }
}

#[inline(always)]
fn first(lanes: usize) -> __mmask16 {
    ((1u32 << lanes) - 1) as __mmask16
}
