//! AVX2 with FMA and F16C, and AVX-VNNI.

use std::arch::asm;
use std::arch::x86_64::*;

use super::{Dots, Isa, Kind, Narrow, Vector, intrinsic_methods};

#[derive(Clone, Copy)]
pub struct Avx2(__m256);

/// Runs `kernel`, which must be inlined, with these instructions switched on.
#[inline(always)]
pub fn enabled<T>(isa: Isa, kernel: impl FnOnce() -> T) -> T {
    #[target_feature(enable = "avx2,fma,f16c")]
    fn run<T>(kernel: impl FnOnce() -> T) -> T {
        kernel()
    }
    assert!(isa.has_avx2());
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
        fn rough_reciprocal(self) -> Self { Self(_mm256_rcp_ps(self.0)) }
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
        fn store_low_halves(self, halves: &mut [u16]) {
            let gathered = _mm256_shuffle_epi8(_mm256_castps_si256(self.0), _mm256_set1_epi64x(0x0d0c_0908_0504_0100));
            let joined = _mm256_castsi256_si128(_mm256_permute4x64_epi64::<0b1000>(gathered));
            _mm_storeu_si128(halves[..8].as_mut_ptr().cast(), joined)
        }
        fn join_low_halves(self, upper: Self) -> Self {
            let upper = _mm256_slli_epi32::<16>(_mm256_castps_si256(upper.0));
            Self(_mm256_castsi256_ps(_mm256_blend_epi16::<0xaa>(_mm256_castps_si256(self.0), upper)))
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

/// Writes the loads of a [`Dots`] that wraps a register of integers.
macro_rules! integer_loads {
    () => {
        intrinsic_methods! {
            unsafe fn splat(source: *const f32) -> Self { Self(_mm256_castps_si256(_mm256_set1_ps(*source))) }
            unsafe fn read(source: *const f32) -> Self { Self(_mm256_loadu_si256(source.cast())) }
        }
    };
}

/// Writes [`Dots::add_to_both`] from an instruction that multiplies and one that adds. A tile of six rows leaves two
/// registers for this; given the intrinsics, the compiler regroups the additions and spills the sums.
macro_rules! multiply_then_add {
    ($multiply:literal, $add:literal) => {
        #[inline(always)]
        fn add_to_both(sums: [Self; 2], weights: [Self; 2], inputs: Self) -> [Self; 2] {
            #[inline]
            #[target_feature(enable = "avx2")]
            fn run([mut first, mut second]: [__m256i; 2], weights: [__m256i; 2], inputs: __m256i) -> [__m256i; 2] {
                // SAFETY: the instructions touch only these registers.
                unsafe {
                    asm!(
                        concat!($multiply, " {product}, {left}, {inputs}"),
                        concat!($multiply, " {inputs}, {right}, {inputs}"),
                        concat!($add, " {first}, {first}, {product}"),
                        concat!($add, " {second}, {second}, {inputs}"),
                        first = inout(ymm_reg) first, second = inout(ymm_reg) second, inputs = inout(ymm_reg) inputs => _,
                        left = in(ymm_reg) weights[0], right = in(ymm_reg) weights[1], product = out(ymm_reg) _,
                        options(nostack, preserves_flags),
                    );
                }
                [first, second]
            }
            // SAFETY: this type is named only where the machine has AVX2.
            let [first, second] = unsafe { run([sums[0].0, sums[1].0], [weights[0].0, weights[1].0], inputs.0) };
            [Self(first), Self(second)]
        }
    };
}

/// Each lane is two 16-bit sums, which may wrap on the way as long as they end in range.
#[derive(Clone, Copy)]
pub struct ShortSums(__m256i);

impl Dots for ShortSums {
    type Floats = Avx2;
    const FORMAT: Narrow = Narrow::Int8;
    const WEIGHT_OFFSET: u8 = 128;
    const SHORT_SUMS: bool = true;

    #[inline(always)]
    fn lane_of_halves(first: i32, second: i32) -> u32 {
        u32::from(first as u16) | u32::from(second as u16) << 16
    }

    integer_loads!();
    multiply_then_add!("vpmaddubsw", "vpaddw");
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
    const FORMAT: Narrow = Narrow::Int8;
    const WEIGHT_OFFSET: u8 = 128;

    integer_loads!();
    intrinsic_methods! {
        fn add_products(self, weights: Self, inputs: Self) -> Self {
            Self(_mm256_dpbusd_avx_epi32(self.0, weights.0, inputs.0))
        }
        fn totals(self) -> Avx2 { Avx2(_mm256_cvtepi32_ps(self.0)) }
    }
}

#[derive(Clone, Copy)]
pub struct Vnni16(__m256i);

impl Dots for Vnni16 {
    type Floats = Avx2;
    const FORMAT: Narrow = Narrow::Int16;

    integer_loads!();
    intrinsic_methods! {
        fn add_products(self, weights: Self, inputs: Self) -> Self { Self(vpdpwssd(self.0, weights.0, inputs.0)) }
        fn totals(self) -> Avx2 { Avx2(_mm256_cvtepi32_ps(self.0)) }
    }
}

/// Given the intrinsic, the compiler splits it in two to shorten a wait that a tile's other sums already hide.
#[inline]
#[target_feature(enable = "avx2,avxvnni")]
fn vpdpwssd(mut sums: __m256i, a: __m256i, b: __m256i) -> __m256i {
    // SAFETY: the instruction touches only these registers.
    unsafe {
        asm!(
            "{{vex}} vpdpwssd {0}, {1}, {2}",
            inout(ymm_reg) sums, in(ymm_reg) a, in(ymm_reg) b, options(pure, nomem, nostack, preserves_flags),
        );
    }
    sums
}

/// int16 without VNNI.
#[derive(Clone, Copy)]
pub struct Madd(__m256i);

impl Dots for Madd {
    type Floats = Avx2;
    const FORMAT: Narrow = Narrow::Int16;

    integer_loads!();
    multiply_then_add!("vpmaddwd", "vpaddd");
    intrinsic_methods! {
        fn add_products(self, weights: Self, inputs: Self) -> Self {
            Self(_mm256_add_epi32(self.0, _mm256_madd_epi16(weights.0, inputs.0)))
        }
        fn totals(self) -> Avx2 { Avx2(_mm256_cvtepi32_ps(self.0)) }
    }
}

/// `vdpbf16ps` is two fused multiply-adds, that of the upper halves first.
#[cfg(feature = "cli")]
#[derive(Clone, Copy)]
pub struct EmulatedBf16(__m256i);

#[cfg(feature = "cli")]
impl Dots for EmulatedBf16 {
    type Floats = Avx2;
    const FORMAT: Narrow = Narrow::Bf16;

    integer_loads!();
    intrinsic_methods! {
        fn codes(values: Avx2, _inverse_scale: Avx2) -> Avx2 {
            let bits = _mm256_castps_si256(values.0);
            let odd = _mm256_and_si256(_mm256_srli_epi32::<16>(bits), _mm256_set1_epi32(1));
            let rounded = _mm256_add_epi32(_mm256_add_epi32(bits, _mm256_set1_epi32(0x7fff)), odd);
            let is_nan = _mm256_cmp_ps::<_CMP_UNORD_Q>(values.0, values.0);
            Avx2(_mm256_or_ps(_mm256_castsi256_ps(_mm256_srli_epi32::<16>(rounded)), is_nan))
        }
        fn add_products(self, weights: Self, inputs: Self) -> Self {
            let [lower, upper] = Avx2::read_bf16((&raw const weights).cast());
            let [lower_inputs, upper_inputs] = Avx2::read_bf16((&raw const inputs).cast());
            Self(_mm256_castps_si256(lower.mul_add(lower_inputs, upper.mul_add(upper_inputs, self.totals())).0))
        }
        fn totals(self) -> Avx2 { Avx2(_mm256_castsi256_ps(self.0)) }
    }
}
