//! AVX2 with FMA.

use std::arch::x86_64::*;

use super::{Isa, Kind, Vector, intrinsic_methods};

#[derive(Clone, Copy)]
pub struct Avx2(__m256);

/// Runs `kernel`, which must be inlined, with these instructions switched on.
#[inline(always)]
pub fn enabled<T>(isa: Isa, kernel: impl FnOnce() -> T) -> T {
    #[target_feature(enable = "avx2,fma")]
    fn run<T>(kernel: impl FnOnce() -> T) -> T {
        kernel()
    }
    assert!(isa.kind() == Kind::Avx2);
    // SAFETY: an `Isa` of this kind exists only where the features were detected.
    unsafe { run(kernel) }
}

impl Vector for Avx2 {
    const LANES: usize = 8;
    const REGISTERS: usize = 16;

    #[inline(always)]
    unsafe fn read(source: *const f32) -> Self {
        // SAFETY: the caller's contract.
        Self(unsafe { _mm256_loadu_ps(source) })
    }

    #[inline(always)]
    unsafe fn write(self, target: *mut f32) {
        // SAFETY: the caller's contract.
        unsafe { _mm256_storeu_ps(target, self.0) }
    }

    intrinsic_methods! {
        fn splat(value: f32) -> Self { Self(_mm256_set1_ps(value)) }
        fn add(self, other: Self) -> Self { Self(_mm256_add_ps(self.0, other.0)) }
        fn sub(self, other: Self) -> Self { Self(_mm256_sub_ps(self.0, other.0)) }
        fn mul(self, other: Self) -> Self { Self(_mm256_mul_ps(self.0, other.0)) }
        fn div(self, other: Self) -> Self { Self(_mm256_div_ps(self.0, other.0)) }
        fn mul_add(self, factor: Self, addend: Self) -> Self { Self(_mm256_fmadd_ps(self.0, factor.0, addend.0)) }
        fn sqrt(self) -> Self { Self(_mm256_sqrt_ps(self.0)) }
        // Given a NaN, min and max return their second operand.
        fn clamp(self, low: Self, high: Self) -> Self { Self(_mm256_min_ps(high.0, _mm256_max_ps(low.0, self.0))) }
        fn shift_into_exponent(self) -> Self {
            Self(_mm256_castsi256_ps(_mm256_slli_epi32::<23>(_mm256_castps_si256(self.0))))
        }
        fn prefetch(address: *const f32) { _mm_prefetch::<_MM_HINT_T1>(address.cast()) }
        fn abs(self) -> Self { Self(_mm256_andnot_ps(_mm256_set1_ps(-0.0), self.0)) }
        fn if_negative(self, negative: Self, otherwise: Self) -> Self {
            Self(_mm256_blendv_ps(otherwise.0, negative.0, _mm256_cmp_ps::<_CMP_LT_OQ>(self.0, _mm256_setzero_ps())))
        }
        fn sum(self) -> f32 {
            let four = _mm_add_ps(_mm256_castps256_ps128(self.0), _mm256_extractf128_ps::<1>(self.0));
            let two = _mm_add_ps(four, _mm_movehl_ps(four, four));
            _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)))
        }
        fn load_partial(values: &[f32]) -> Self {
            let lanes = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
            let mask = _mm256_cmpgt_epi32(_mm256_set1_epi32(values.len() as i32), lanes);
            Self(_mm256_maskload_ps(values.as_ptr(), mask))
        }
    }
}
