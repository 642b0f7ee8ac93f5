//! A thin vector trait, with one file per instruction set.

#[cfg(target_arch = "x86_64")]
pub mod avx2;
#[cfg(target_arch = "x86_64")]
pub mod avx512;
pub mod denormals;
mod dots;
mod isa;
pub mod math;
#[cfg(target_arch = "aarch64")]
pub mod neon;
pub mod portable;
#[cfg(target_feature = "simd128")]
pub mod wasm;

pub(super) use dots::with_dots;
pub use dots::{Dots, Narrow, ROUNDER};
use half::f16;
pub use isa::{Isa, Kind};

/// The most lanes that any [`Vector`] has.
pub const MAX_LANES: usize = 16;

/// A register of `f32` lanes. Only [`with_simd`] names an implementation, and only for an [`Isa`] that the machine has.
pub trait Vector: Copy {
    const LANES: usize;
    const REGISTERS: usize;
    /// Whether tiles have at most two rows. Taller ones gain little in plain code, and take much of a small program.
    const SHORT_TILES: bool = false;
    /// The side of the square that `transpose` takes.
    const SQUARE: usize = 4;

    fn splat(value: f32) -> Self;
    /// # Safety
    /// `LANES` values must be readable at `source`.
    unsafe fn read(source: *const f32) -> Self;
    /// # Safety
    /// `LANES` values must be writable at `target`.
    unsafe fn write(self, target: *mut f32);

    /// The lower and the upper bfloat16 of each of `LANES` words.
    ///
    /// # Safety
    /// As for `read`.
    #[inline(always)]
    unsafe fn read_bf16(source: *const f32) -> [Self; 2] {
        let mut lanes = [[0.0; MAX_LANES]; 2];
        // SAFETY: the caller's contract, and each array holds `MAX_LANES` values.
        unsafe {
            for (lane, word) in std::slice::from_raw_parts(source.cast::<u32>(), Self::LANES).iter().enumerate() {
                (lanes[0][lane], lanes[1][lane]) = (f32::from_bits(word << 16), f32::from_bits(word & 0xffff_0000));
            }
            [Self::read(lanes[0].as_ptr()), Self::read(lanes[1].as_ptr())]
        }
    }

    /// `2 · LANES` values in half precision, in order.
    ///
    /// # Safety
    /// As for `read`.
    #[inline(always)]
    unsafe fn read_f16(source: *const f32) -> [Self; 2] {
        let mut lanes = [0.0; 2 * MAX_LANES];
        // SAFETY: the caller's contract, and the array holds two registers.
        unsafe {
            let halves = std::slice::from_raw_parts(source.cast::<f16>(), 2 * Self::LANES);
            half::slice::HalfFloatSliceExt::convert_to_f32_slice(halves, &mut lanes[..halves.len()]);
            [Self::read(lanes.as_ptr()), Self::read(lanes[Self::LANES..].as_ptr())]
        }
    }

    /// Moves bits as they are, so the words need not be floats.
    ///
    /// # Safety
    /// Both sides must hold `SQUARE` rows of `SQUARE` values, at their strides.
    #[inline(always)]
    unsafe fn transpose(source: *const f32, source_stride: usize, target: *mut f32, target_stride: usize) {
        for row in 0..Self::SQUARE {
            for col in 0..Self::SQUARE {
                // SAFETY: the caller's contract.
                unsafe { *target.add(col * target_stride + row) = *source.add(row * source_stride + col) };
            }
        }
    }

    /// Fewer than `LANES` values, followed by zeros.
    #[inline(always)]
    fn load_partial(values: &[f32]) -> Self {
        let mut lanes = [0.0; MAX_LANES];
        lanes[..values.len()].copy_from_slice(values);
        // SAFETY: the array holds `MAX_LANES` values.
        unsafe { Self::read(lanes.as_ptr()) }
    }

    /// Stores the first `values.len()` lanes, fewer than `LANES`.
    #[inline(always)]
    fn store_partial(self, values: &mut [f32]) {
        let mut lanes = [0.0; MAX_LANES];
        // SAFETY: the array holds `MAX_LANES` values.
        unsafe { self.write(lanes.as_mut_ptr()) };
        values.copy_from_slice(&lanes[..values.len()]);
    }

    /// Stores the lowest byte of each lane.
    #[inline(always)]
    fn store_low_bytes(self, bytes: &mut [u8]) {
        let mut lanes = [0.0; MAX_LANES];
        // SAFETY: the array holds `MAX_LANES` values.
        unsafe { self.write(lanes.as_mut_ptr()) };
        bytes[..Self::LANES].iter_mut().zip(lanes).for_each(|(byte, lane)| *byte = lane.to_bits() as u8);
    }

    /// Stores the lower half of each lane.
    #[inline(always)]
    fn store_low_halves(self, halves: &mut [u16]) {
        let mut lanes = [0.0; MAX_LANES];
        // SAFETY: the array holds `MAX_LANES` values.
        unsafe { self.write(lanes.as_mut_ptr()) };
        halves[..Self::LANES].iter_mut().zip(lanes).for_each(|(half, lane)| *half = lane.to_bits() as u16);
    }

    /// Keeps the lower half of each lane, and puts that of `upper` above it.
    fn join_low_halves(self, upper: Self) -> Self;
    fn add(self, other: Self) -> Self;
    fn sub(self, other: Self) -> Self;
    fn mul(self, other: Self) -> Self;
    fn div(self, other: Self) -> Self;
    /// `1 / self`, to at least 11 bits.
    #[inline(always)]
    fn rough_reciprocal(self) -> Self {
        Self::splat(1.0).div(self)
    }
    /// `self · factor + addend`.
    fn mul_add(self, factor: Self, addend: Self) -> Self;
    fn sqrt(self) -> Self;
    fn abs(self) -> Self;
    /// Either value, if one is NaN.
    fn max(self, other: Self) -> Self;
    /// NaN stays NaN, so that a diverged run is noticed.
    fn clamp(self, low: Self, high: Self) -> Self;
    /// Moves each lane's lowest bits into its exponent field.
    fn shift_into_exponent(self) -> Self;
    /// `if self < 0 { negative } else { otherwise }`.
    fn if_negative(self, negative: Self, otherwise: Self) -> Self;
    fn sum(self) -> f32;
    fn highest(self) -> f32;
    /// A hint to fetch the cache line at `address`, which need not be valid.
    #[inline(always)]
    fn prefetch(_address: *const f32) {}
}

/// Calls a generic `#[inline(always)]` function with the [`Vector`] of `isa`, compiled for that instruction set.
macro_rules! with_simd {
    ($isa:expr, $function:ident $(::<$size:ident>)? ($($argument:expr),* $(,)?)) => {{
        use $crate::backend::cpu::simd;
        match $isa.kind() {
            #[cfg(target_arch = "x86_64")]
            simd::Kind::Avx512 | simd::Kind::Avx512Vnni | simd::Kind::Avx512Bf16 => {
                simd::avx512::enabled($isa, #[inline(always)] || $function::<simd::avx512::Avx512 $(, $size)?>($($argument),*))
            }
            #[cfg(target_arch = "x86_64")]
            simd::Kind::Avx2 | simd::Kind::Avx2Vnni | simd::Kind::Avx2EmulatingBf16 => {
                simd::avx2::enabled($isa, #[inline(always)] || $function::<simd::avx2::Avx2 $(, $size)?>($($argument),*))
            }
            #[cfg(target_arch = "aarch64")]
            simd::Kind::Neon | simd::Kind::NeonDot | simd::Kind::NeonBf16 => $function::<simd::neon::Neon $(, $size)?>($($argument),*),
            #[cfg(target_feature = "simd128")]
            simd::Kind::Simd128 => $function::<simd::wasm::Simd128 $(, $size)?>($($argument),*),
            simd::Kind::Portable => $function::<simd::portable::Portable<4> $(, $size)?>($($argument),*),
            #[cfg(test)]
            simd::Kind::PortableWide => $function::<simd::portable::Portable<16> $(, $size)?>($($argument),*),
        }
    }};
}
pub(super) use with_simd;

/// One register's worth of positions in a row.
#[derive(Clone, Copy)]
pub struct Lanes {
    pub start: usize,
    pub count: usize,
}

impl Lanes {
    /// A row's whole register of this number.
    #[inline(always)]
    pub fn register<V: Vector>(number: usize) -> Self {
        Self { start: number * V::LANES, count: V::LANES }
    }

    #[inline(always)]
    pub fn load<V: Vector>(self, row: &[f32]) -> V {
        let values = &row[self.start..][..self.count];
        // SAFETY: `values` holds `LANES` values in the branch that reads them whole.
        if self.count == V::LANES { unsafe { V::read(values.as_ptr()) } } else { V::load_partial(values) }
    }

    #[inline(always)]
    pub fn store<V: Vector>(self, row: &mut [f32], vector: V) {
        let values = &mut row[self.start..][..self.count];
        // SAFETY: `values` holds `LANES` values in the branch that writes them whole.
        if self.count == V::LANES { unsafe { vector.write(values.as_mut_ptr()) } } else { vector.store_partial(values) }
    }

    /// The same lanes, `distance` positions further on.
    #[inline(always)]
    pub fn after(self, distance: usize) -> Self {
        Self { start: self.start + distance, ..self }
    }
}

/// Runs `body` over `0..len` a register at a time. The tail takes the same arithmetic as the rest, so a value does not
/// depend on where it falls. A closure would not be compiled for the caller's instruction set.
macro_rules! for_lanes {
    ($vector:ident, $at:ident in $len:expr, $body:block) => {{
        let len: usize = $len;
        let mut start = 0;
        while start + $vector::LANES <= len {
            let $at = $crate::backend::cpu::simd::Lanes { start, count: $vector::LANES };
            $body
            start += $vector::LANES;
        }
        if start < len {
            let $at = $crate::backend::cpu::simd::Lanes { start, count: (len - start) % $vector::LANES };
            $body
        }
    }};
}
pub(super) use for_lanes;

/// Writes the [`Vector`] and [`Dots`] methods that are plain expressions over intrinsics.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! intrinsic_methods {
    ($(unsafe fn $name:ident($($parameters:tt)*) $(-> $output:ty)? $body:block)+) => {$(
        #[inline(always)]
        unsafe fn $name($($parameters)*) $(-> $output)? {
            // SAFETY: as below, and the pointers are the caller's contract.
            unsafe { $body }
        }
    )+};
    ($(fn $name:ident($($parameters:tt)*) $(-> $output:ty)? $body:block)*) => {$(
        #[inline(always)]
        fn $name($($parameters)*) $(-> $output)? {
            // SAFETY: this type is named only where the machine has its instructions, and masked accesses touch
            // only the lanes that their slice holds.
            unsafe { $body }
        }
    )*};
}
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
use intrinsic_methods;
