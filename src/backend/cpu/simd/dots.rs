//! A register of sums of products, for the formats of 8 and 16 bits.

use super::Vector;

/// Adding 1.5 · 2²³ rounds to an integer and leaves it in the low bits.
pub const ROUNDER: f32 = 12_582_912.0;

/// A format that one instruction multiplies two or four at a time in each 32-bit lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Narrow {
    Int8,
    Int16,
    Bf16,
}

impl Narrow {
    #[inline(always)]
    pub const fn per_word(self) -> usize {
        if matches!(self, Self::Int8) { 4 } else { 2 }
    }
}

/// Each 32-bit lane is a word of codes, or the running sum of their products. Only [`with_dots`](super::with_dots)
/// names an implementation, and only for an [`Isa`](super::Isa) that the machine has.
pub trait Dots: Copy {
    /// A register of as many lanes.
    type Floats: Vector;
    const FORMAT: Narrow;
    /// Added to each weight's code, where the instruction takes one side unsigned.
    const WEIGHT_OFFSET: u8 = 0;
    /// Whether a lane holds two sums of 16 bits rather than one of 32.
    const SHORT_SUMS: bool = false;

    /// A lane's sum, from that of its first two products and that of the other two.
    #[inline(always)]
    fn lane_of_halves(first: i32, second: i32) -> u32 {
        first.wrapping_add(second).cast_unsigned()
    }

    /// For 16 bits: each value's code, in the lower half of its lane.
    #[inline(always)]
    fn codes(values: Self::Floats, inverse_scale: Self::Floats) -> Self::Floats {
        values.mul_add(inverse_scale, Self::Floats::splat(ROUNDER))
    }

    /// One word in every lane.
    ///
    /// # Safety
    /// A word must be readable at `source`.
    unsafe fn splat(source: *const f32) -> Self;
    /// # Safety
    /// A word for each lane must be readable at `source`.
    unsafe fn read(source: *const f32) -> Self;
    fn add_products(self, weights: Self, inputs: Self) -> Self;
    /// The same for both registers of a panel.
    #[inline(always)]
    fn add_to_both(sums: [Self; 2], weights: [Self; 2], inputs: Self) -> [Self; 2] {
        [sums[0].add_products(weights[0], inputs), sums[1].add_products(weights[1], inputs)]
    }
    fn totals(self) -> Self::Floats;
}

/// Calls a generic `#[inline(always)]` function with the [`Dots`] of `isa` for a format, compiled for that instruction
/// set. The format is bf16 only where [`Isa::has_bf16`](super::Isa::has_bf16).
macro_rules! with_dots {
    ($isa:expr, $format:expr, $function:ident($($argument:expr),* $(,)?)) => {{
        use $crate::backend::cpu::simd::{self, Kind, Narrow};
        match ($format, $isa.kind()) {
            #[cfg(target_arch = "x86_64")]
            (Narrow::Bf16, Kind::Avx512Bf16) => {
                simd::avx512::bf16_enabled($isa, #[inline(always)] || $function::<simd::avx512::Bf16>($($argument),*))
            }
            #[cfg(target_arch = "x86_64")]
            (Narrow::Int16, Kind::Avx512Bf16 | Kind::Avx512Vnni) => {
                simd::avx512::vnni_enabled($isa, #[inline(always)] || $function::<simd::avx512::Vnni16>($($argument),*))
            }
            #[cfg(target_arch = "x86_64")]
            (Narrow::Int8, Kind::Avx512Bf16 | Kind::Avx512Vnni) => {
                simd::avx512::vnni_enabled($isa, #[inline(always)] || $function::<simd::avx512::Vnni>($($argument),*))
            }
            #[cfg(target_arch = "x86_64")]
            (Narrow::Int16, Kind::Avx2Vnni) => {
                simd::avx2::vnni_enabled($isa, #[inline(always)] || $function::<simd::avx2::Vnni16>($($argument),*))
            }
            #[cfg(target_arch = "x86_64")]
            (Narrow::Int8, Kind::Avx2Vnni) => {
                simd::avx2::vnni_enabled($isa, #[inline(always)] || $function::<simd::avx2::Vnni>($($argument),*))
            }
            #[cfg(all(target_arch = "x86_64", feature = "cli"))]
            (Narrow::Bf16, Kind::Avx2EmulatingBf16) => {
                simd::avx2::enabled($isa, #[inline(always)] || $function::<simd::avx2::EmulatedBf16>($($argument),*))
            }
            #[cfg(target_arch = "x86_64")]
            (Narrow::Int16, _) if $isa.has_avx2() => {
                simd::avx2::enabled($isa, #[inline(always)] || $function::<simd::avx2::Madd>($($argument),*))
            }
            #[cfg(target_arch = "x86_64")]
            (Narrow::Int8, _) if $isa.has_avx2() => {
                simd::avx2::enabled($isa, #[inline(always)] || $function::<simd::avx2::ShortSums>($($argument),*))
            }
            #[cfg(target_arch = "aarch64")]
            (Narrow::Bf16, Kind::NeonBf16) => {
                simd::neon::bf16_enabled($isa, #[inline(always)] || $function::<simd::neon::Bfdot>($($argument),*))
            }
            #[cfg(target_arch = "aarch64")]
            (Narrow::Int8, Kind::NeonBf16 | Kind::NeonDot) => {
                simd::neon::dot_enabled($isa, #[inline(always)] || $function::<simd::neon::Sdot>($($argument),*))
            }
            #[cfg(target_arch = "aarch64")]
            (Narrow::Int8, Kind::Neon) => $function::<simd::neon::ShortSums>($($argument),*),
            #[cfg(target_feature = "simd128")]
            (Narrow::Int16, Kind::Simd128) => $function::<simd::wasm::Dots16>($($argument),*),
            #[cfg(target_feature = "simd128")]
            (Narrow::Int8, Kind::Simd128) => $function::<simd::wasm::WideDots>($($argument),*),
            #[cfg(test)]
            (Narrow::Bf16, Kind::PortableWide) => $function::<simd::portable::PortableBf16<16>>($($argument),*),
            #[cfg(test)]
            (Narrow::Int16, Kind::PortableWide) => $function::<simd::portable::PortableInt16<16>>($($argument),*),
            #[cfg(test)]
            (Narrow::Int8, Kind::PortableWide) => $function::<simd::portable::PortableInt8<16>>($($argument),*),
            (Narrow::Int16, _) => $function::<simd::portable::PortableInt16<4>>($($argument),*),
            (Narrow::Int8, _) => $function::<simd::portable::PortableInt8<4>>($($argument),*),
            (Narrow::Bf16, kind) => unreachable!("{:?} has no bf16 arithmetic", kind as Kind),
        }
    }};
}
pub(in crate::backend::cpu) use with_dots;
