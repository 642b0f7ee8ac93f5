//! A register of sums of byte products, for int8.

use super::Vector;

/// Each 32-bit lane is four codes, or the running sum of their products. Only [`with_dots`](super::with_dots) names
/// an implementation, and only for an [`Isa`](super::Isa) that the machine has.
pub trait Dots: Copy {
    /// A register of as many lanes.
    type Floats: Vector;
    /// Added to each weight's code, where the instruction takes one side unsigned.
    const WEIGHT_OFFSET: u8;
    /// Whether a lane holds two sums of 16 bits rather than one of 32.
    const SHORT_SUMS: bool = false;

    /// A lane's sum, from that of its first two products and that of the other two.
    #[inline(always)]
    fn lane_of_halves(first: i32, second: i32) -> u32 {
        first.wrapping_add(second).cast_unsigned()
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
    fn totals(self) -> Self::Floats;
}

/// Calls a generic `#[inline(always)]` function with the [`Dots`] of `isa`, compiled for that instruction set.
macro_rules! with_dots {
    ($isa:expr, $function:ident($($argument:expr),* $(,)?)) => {{
        use $crate::backend::cpu::simd;
        match $isa.kind() {
            #[cfg(target_arch = "x86_64")]
            simd::Kind::Avx512Vnni => {
                simd::avx512::vnni_enabled($isa, #[inline(always)] || $function::<simd::avx512::Vnni>($($argument),*))
            }
            #[cfg(target_arch = "x86_64")]
            simd::Kind::Avx2Vnni => {
                simd::avx2::vnni_enabled($isa, #[inline(always)] || $function::<simd::avx2::Vnni>($($argument),*))
            }
            #[cfg(target_arch = "x86_64")]
            simd::Kind::Avx2 | simd::Kind::Avx512 => {
                simd::avx2::enabled($isa, #[inline(always)] || $function::<simd::avx2::ShortSums>($($argument),*))
            }
            #[cfg(target_arch = "aarch64")]
            simd::Kind::NeonDot => {
                simd::neon::dot_enabled($isa, #[inline(always)] || $function::<simd::neon::Sdot>($($argument),*))
            }
            #[cfg(target_arch = "aarch64")]
            simd::Kind::Neon => $function::<simd::neon::ShortSums>($($argument),*),
            #[cfg(target_feature = "simd128")]
            simd::Kind::Simd128 => $function::<simd::wasm::WideDots>($($argument),*),
            simd::Kind::Portable => $function::<simd::portable::PortableDots<4>>($($argument),*),
            #[cfg(test)]
            simd::Kind::PortableWide => $function::<simd::portable::PortableDots<16>>($($argument),*),
        }
    }};
}
pub(in crate::backend::cpu) use with_dots;
