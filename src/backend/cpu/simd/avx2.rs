//! AVX2 with FMA and F16C, and AVX-VNNI.

use std::arch::x86_64::*;

use super::{Dots, Isa, Kind, Vector, intrinsic_methods};

#[derive(Clone, Copy)]
pub struct Avx2(__m256);

/// Runs `kernel`, which must be inlined, with these instructions switched on.
#[inline(always)]
pub fn enabled<T>(isa: Isa, kernel: impl FnOnce() -> T) -> T {
    #[target_feature(enable = "avx2,fma,f16c")]
    fn run<T>(kernel: impl FnOnce() -> T) -> T {
        kernel()
    }
    assert!(matches!(isa.kind(), Kind::Avx2 | Kind::Avx2Vnni | Kind::Avx512));
    // SAFETY: an `Isa` of these kinds exists only where the features were detected.
    unsafe { run(kernel) }
}

impl Vector for Avx2 {
    const LANES: usize = 8;
    const REGISTERS: usize = 16;
    const SQUARE: usize = 8;

    intrinsic_methods! {
        unsafe fn read(source: *const f32) -> Self { Self(_mm256_loadu_ps(source)) }
        unsafe fn write(self, target: *mut f32) { _mm256_storeu_ps(target, self.0) }
        unsafe fn read_bf16(source: *const f32) -> [Self; 2] {
            let words = _mm256_loadu_si256(source.cast());
            let upper = _mm256_and_si256(words, _mm256_set1_epi32(-0x1_0000));
            [Self(_mm256_castsi256_ps(_mm256_slli_epi32::<16>(words))), Self(_mm256_castsi256_ps(upper))]
        }
        unsafe fn read_f16(source: *const f32) -> [Self; 2] {
            let (first, second) = (_mm_loadu_si128(source.cast()), _mm_loadu_si128(source.add(4).cast()));
            [Self(_mm256_cvtph_ps(first)), Self(_mm256_cvtph_ps(second))]
        }
        unsafe fn transpose(source: *const f32, source_stride: usize, target: *mut f32, target_stride: usize) {
            transpose(source, source_stride, target, target_stride)
        }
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
        fn max(self, other: Self) -> Self { Self(_mm256_max_ps(self.0, other.0)) }
        fn highest(self) -> f32 {
            let four = _mm_max_ps(_mm256_castps256_ps128(self.0), _mm256_extractf128_ps::<1>(self.0));
            let two = _mm_max_ps(four, _mm_movehl_ps(four, four));
            _mm_cvtss_f32(_mm_max_ss(two, _mm_movehdup_ps(two)))
        }
        fn store_low_bytes(self, bytes: &mut [u8]) {
            let gathered = _mm256_shuffle_epi8(_mm256_castps_si256(self.0), _mm256_set1_epi32(0x0c08_0400));
            let joined = _mm_unpacklo_epi32(_mm256_castsi256_si128(gathered), _mm256_extracti128_si256::<1>(gathered));
            _mm_storel_epi64(bytes[..8].as_mut_ptr().cast(), joined)
        }
        // Masked stores are slow on AMD's processors.
        fn store_partial(self, values: &mut [f32]) {
            let (mut part, mut target) = (_mm256_castps256_ps128(self.0), values.as_mut_ptr());
            if values.len() & 4 != 0 {
                _mm_storeu_ps(target, part);
                (part, target) = (_mm256_extractf128_ps::<1>(self.0), target.add(4));
            }
            if values.len() & 2 != 0 {
                _mm_storeu_si64(target.cast(), _mm_castps_si128(part));
                (part, target) = (_mm_movehl_ps(part, part), target.add(2));
            }
            if values.len() & 1 != 0 {
                _mm_store_ss(target, part);
            }
        }
        fn load_partial(values: &[f32]) -> Self {
            let lanes = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
            let mask = _mm256_cmpgt_epi32(_mm256_set1_epi32(values.len() as i32), lanes);
            Self(_mm256_maskload_ps(values.as_ptr(), mask))
        }
    }
}

/// Transposes 8 rows of 8.
///
/// # Safety
/// As for [`Vector::transpose`], with these instructions switched on.
#[inline(always)]
pub unsafe fn transpose(source: *const f32, source_stride: usize, target: *mut f32, target_stride: usize) {
    // SAFETY: the caller's contract.
    unsafe {
        for col in [0, 4] {
            // Loading by halves does the exchange between a register's halves.
            let mut rows = [_mm256_setzero_ps(); 4];
            for (index, row) in rows.iter_mut().enumerate() {
                let low = source.add(index * source_stride + col);
                *row = _mm256_loadu2_m128(low.add(4 * source_stride), low);
            }
            let (a, b) = (_mm256_unpacklo_ps(rows[0], rows[1]), _mm256_unpacklo_ps(rows[2], rows[3]));
            let (c, d) = (_mm256_unpackhi_ps(rows[0], rows[1]), _mm256_unpackhi_ps(rows[2], rows[3]));
            _mm256_storeu_ps(target.add(col * target_stride), _mm256_shuffle_ps::<0x44>(a, b));
            _mm256_storeu_ps(target.add((col + 1) * target_stride), _mm256_shuffle_ps::<0xee>(a, b));
            _mm256_storeu_ps(target.add((col + 2) * target_stride), _mm256_shuffle_ps::<0x44>(c, d));
            _mm256_storeu_ps(target.add((col + 3) * target_stride), _mm256_shuffle_ps::<0xee>(c, d));
        }
    }
}

/// Each lane is two 16-bit sums, which may wrap on the way as long as they end in range.
#[derive(Clone, Copy)]
pub struct ShortSums(__m256i);

impl Dots for ShortSums {
    type Floats = Avx2;
    const WEIGHT_OFFSET: u8 = 128;
    const SHORT_SUMS: bool = true;

    #[inline(always)]
    fn lane_of_halves(first: i32, second: i32) -> u32 {
        u32::from(first as u16) | u32::from(second as u16) << 16
    }

    intrinsic_methods! {
        unsafe fn splat(source: *const f32) -> Self { Self(_mm256_castps_si256(_mm256_set1_ps(*source))) }
        unsafe fn read(source: *const f32) -> Self { Self(_mm256_loadu_si256(source.cast())) }
    }
    intrinsic_methods! {
        fn add_products(self, weights: Self, inputs: Self) -> Self {
            Self(_mm256_add_epi16(self.0, _mm256_maddubs_epi16(weights.0, inputs.0)))
        }
        fn totals(self) -> Avx2 { Avx2(_mm256_cvtepi32_ps(_mm256_madd_epi16(self.0, _mm256_set1_epi16(1)))) }
    }
}

/// As [`enabled`], with AVX-VNNI.
#[inline(always)]
pub fn vnni_enabled<T>(isa: Isa, kernel: impl FnOnce() -> T) -> T {
    #[target_feature(enable = "avx2,fma,f16c,avxvnni")]
    fn run<T>(kernel: impl FnOnce() -> T) -> T {
        kernel()
    }
    assert!(isa.kind() == Kind::Avx2Vnni);
    // SAFETY: an `Isa` of this kind exists only where the features were detected.
    unsafe { run(kernel) }
}

#[derive(Clone, Copy)]
pub struct Vnni(__m256i);

impl Dots for Vnni {
    type Floats = Avx2;
    const WEIGHT_OFFSET: u8 = 128;

    intrinsic_methods! {
        unsafe fn splat(source: *const f32) -> Self { Self(_mm256_castps_si256(_mm256_set1_ps(*source))) }
        unsafe fn read(source: *const f32) -> Self { Self(_mm256_loadu_si256(source.cast())) }
    }
    intrinsic_methods! {
        fn add_products(self, weights: Self, inputs: Self) -> Self {
            Self(_mm256_dpbusd_avx_epi32(self.0, weights.0, inputs.0))
        }
        fn totals(self) -> Avx2 { Avx2(_mm256_cvtepi32_ps(self.0)) }
    }
}
