//! AVX-512 F, its VNNI and its BF16.

use std::arch::x86_64::*;
use std::mem::transmute;

use super::{Dots, Isa, Kind, Narrow, Vector, intrinsic_methods};

#[derive(Clone, Copy)]
pub struct Avx512(__m512);

/// Runs `kernel`, which must be inlined, with these instructions switched on.
#[inline(always)]
pub fn enabled<T>(isa: Isa, kernel: impl FnOnce() -> T) -> T {
    #[target_feature(enable = "avx512f")]
    fn run<T>(kernel: impl FnOnce() -> T) -> T {
        kernel()
    }
    assert!(matches!(isa.kind(), Kind::Avx512 | Kind::Avx512Vnni | Kind::Avx512Bf16));
    // SAFETY: an `Isa` of these kinds exists only where the features were detected.
    unsafe { run(kernel) }
}

impl Vector for Avx512 {
    const LANES: usize = 16;
    const REGISTERS: usize = 32;
    const SQUARE: usize = 8;

    intrinsic_methods! {
        unsafe fn read(source: *const f32) -> Self { Self(_mm512_loadu_ps(source)) }
        unsafe fn write(self, target: *mut f32) { _mm512_storeu_ps(target, self.0) }
        unsafe fn read_bf16(source: *const f32) -> [Self; 2] {
            let words = _mm512_loadu_si512(source.cast());
            let upper = _mm512_and_si512(words, _mm512_set1_epi32(-0x1_0000));
            [Self(_mm512_castsi512_ps(_mm512_slli_epi32::<16>(words))), Self(_mm512_castsi512_ps(upper))]
        }
        unsafe fn read_f16(source: *const f32) -> [Self; 2] {
            let (first, second) = (_mm256_loadu_si256(source.cast()), _mm256_loadu_si256(source.add(8).cast()));
            [Self(_mm512_cvtph_ps(first)), Self(_mm512_cvtph_ps(second))]
        }
        unsafe fn transpose(source: *const f32, source_stride: usize, target: *mut f32, target_stride: usize) {
            super::avx2::transpose(source, source_stride, target, target_stride)
        }
    }
    intrinsic_methods! {
        fn splat(value: f32) -> Self { Self(_mm512_set1_ps(value)) }
        fn add(self, other: Self) -> Self { Self(_mm512_add_ps(self.0, other.0)) }
        fn sub(self, other: Self) -> Self { Self(_mm512_sub_ps(self.0, other.0)) }
        fn mul(self, other: Self) -> Self { Self(_mm512_mul_ps(self.0, other.0)) }
        fn div(self, other: Self) -> Self { Self(_mm512_div_ps(self.0, other.0)) }
        fn rough_reciprocal(self) -> Self { Self(_mm512_rcp14_ps(self.0)) }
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
        fn max(self, other: Self) -> Self { Self(_mm512_max_ps(self.0, other.0)) }
        fn highest(self) -> f32 { _mm512_reduce_max_ps(self.0) }
        fn load_partial(values: &[f32]) -> Self { Self(_mm512_maskz_loadu_ps(first(values.len()), values.as_ptr())) }
        fn store_low_bytes(self, bytes: &mut [u8]) {
            _mm_storeu_si128(bytes[..16].as_mut_ptr().cast(), _mm512_cvtepi32_epi8(_mm512_castps_si512(self.0)))
        }
        fn store_low_halves(self, halves: &mut [u16]) {
            _mm256_storeu_si256(halves[..16].as_mut_ptr().cast(), _mm512_cvtepi32_epi16(_mm512_castps_si512(self.0)))
        }
        fn join_low_halves(self, upper: Self) -> Self {
            let lower = _mm512_and_si512(_mm512_castps_si512(self.0), _mm512_set1_epi32(0xffff));
            Self(_mm512_castsi512_ps(_mm512_or_si512(lower, _mm512_slli_epi32::<16>(_mm512_castps_si512(upper.0)))))
        }
        fn store_partial(self, values: &mut [f32]) {
            _mm512_mask_storeu_ps(values.as_mut_ptr(), first(values.len()), self.0)
        }
    }
}

#[inline(always)]
fn first(lanes: usize) -> __mmask16 {
    ((1u32 << lanes) - 1) as __mmask16
}

/// As [`enabled`], with VNNI.
#[inline(always)]
pub fn vnni_enabled<T>(isa: Isa, kernel: impl FnOnce() -> T) -> T {
    #[target_feature(enable = "avx512f,avx512vnni")]
    fn run<T>(kernel: impl FnOnce() -> T) -> T {
        kernel()
    }
    assert!(matches!(isa.kind(), Kind::Avx512Vnni | Kind::Avx512Bf16));
    // SAFETY: an `Isa` of these kinds exists only where the features were detected.
    unsafe { run(kernel) }
}

/// Writes the loads of a [`Dots`] that wraps a register of integers.
macro_rules! integer_loads {
    () => {
        intrinsic_methods! {
            unsafe fn splat(source: *const f32) -> Self { Self(_mm512_castps_si512(_mm512_set1_ps(*source))) }
            unsafe fn read(source: *const f32) -> Self { Self(_mm512_loadu_si512(source.cast())) }
        }
    };
}

#[derive(Clone, Copy)]
pub struct Vnni(__m512i);

impl Dots for Vnni {
    type Floats = Avx512;
    const FORMAT: Narrow = Narrow::Int8;
    const WEIGHT_OFFSET: u8 = 128;

    integer_loads!();
    intrinsic_methods! {
        fn add_products(self, weights: Self, inputs: Self) -> Self {
            Self(_mm512_dpbusd_epi32(self.0, weights.0, inputs.0))
        }
        fn totals(self) -> Avx512 { Avx512(_mm512_cvtepi32_ps(self.0)) }
    }
}

#[derive(Clone, Copy)]
pub struct Vnni16(__m512i);

impl Dots for Vnni16 {
    type Floats = Avx512;
    const FORMAT: Narrow = Narrow::Int16;

    integer_loads!();
    intrinsic_methods! {
        fn add_products(self, weights: Self, inputs: Self) -> Self {
            Self(_mm512_dpwssd_epi32(self.0, weights.0, inputs.0))
        }
        fn totals(self) -> Avx512 { Avx512(_mm512_cvtepi32_ps(self.0)) }
    }
}

/// As [`enabled`], with BF16.
#[inline(always)]
pub fn bf16_enabled<T>(isa: Isa, kernel: impl FnOnce() -> T) -> T {
    #[target_feature(enable = "avx512f,avx512bw,avx512bf16")]
    fn run<T>(kernel: impl FnOnce() -> T) -> T {
        kernel()
    }
    assert!(isa.kind() == Kind::Avx512Bf16);
    // SAFETY: an `Isa` of this kind exists only where the features were detected.
    unsafe { run(kernel) }
}

#[derive(Clone, Copy)]
pub struct Bf16(__m512);

impl Dots for Bf16 {
    type Floats = Avx512;
    const FORMAT: Narrow = Narrow::Bf16;

    intrinsic_methods! {
        unsafe fn splat(source: *const f32) -> Self { Self(_mm512_set1_ps(*source)) }
        unsafe fn read(source: *const f32) -> Self { Self(_mm512_loadu_ps(source)) }
    }
    intrinsic_methods! {
        fn codes(values: Avx512, _inverse_scale: Avx512) -> Avx512 {
            let halves = transmute::<__m256bh, __m256i>(_mm512_cvtneps_pbh(values.0));
            Avx512(_mm512_castsi512_ps(_mm512_cvtepu16_epi32(halves)))
        }
        fn add_products(self, weights: Self, inputs: Self) -> Self {
            let (weights, inputs) = (transmute::<__m512, __m512bh>(weights.0), transmute::<__m512, __m512bh>(inputs.0));
            Self(_mm512_dpbf16_ps(self.0, weights, inputs))
        }
    }

    #[inline(always)]
    fn totals(self) -> Avx512 {
        Avx512(self.0)
    }
}
