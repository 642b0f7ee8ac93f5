//! Plain arrays, which the compiler vectorises as far as the target's baseline allows.

use std::array::from_fn;

use super::{Dots, Narrow, Vector};

#[derive(Clone, Copy)]
pub struct Portable<const N: usize>([f32; N]);

macro_rules! lanewise {
    ($lane:ident: $(fn $name:ident($($parameters:tt)*) $value:block)*) => {$(
        #[inline]
        fn $name($($parameters)*) -> Self {
            Self(from_fn(|$lane| $value))
        }
    )*};
}

impl<const N: usize> Vector for Portable<N> {
    const LANES: usize = N;
    const REGISTERS: usize = if N > 4 { 32 } else { 16 };
    const SHORT_TILES: bool = N <= 4;

    #[inline(always)]
    fn splat(value: f32) -> Self {
        Self([value; N])
    }

    #[inline(always)]
    unsafe fn read(source: *const f32) -> Self {
        // SAFETY: the caller's contract; the array is aligned as its values are.
        Self(unsafe { source.cast::<[f32; N]>().read() })
    }

    #[inline(always)]
    unsafe fn write(self, target: *mut f32) {
        // SAFETY: as in `read`.
        unsafe { target.cast::<[f32; N]>().write(self.0) }
    }

    // Every loop has a tail, and a call is smaller than these copies.
    #[inline(never)]
    fn load_partial(values: &[f32]) -> Self {
        Self(from_fn(|lane| values.get(lane).copied().unwrap_or(0.0)))
    }

    #[inline(never)]
    fn store_partial(self, values: &mut [f32]) {
        values.copy_from_slice(&self.0[..values.len()]);
    }

    lanewise! { i:
        fn add(self, other: Self) { self.0[i] + other.0[i] }
        fn sub(self, other: Self) { self.0[i] - other.0[i] }
        fn mul(self, other: Self) { self.0[i] * other.0[i] }
        fn div(self, other: Self) { self.0[i] / other.0[i] }
        // Not fused: without the instruction, that would be a slow library call.
        fn mul_add(self, factor: Self, addend: Self) { self.0[i] * factor.0[i] + addend.0[i] }
        fn sqrt(self) { self.0[i].sqrt() }
        fn abs(self) { self.0[i].abs() }
        fn max(self, other: Self) { self.0[i].max(other.0[i]) }
        fn clamp(self, low: Self, high: Self) { self.0[i].clamp(low.0[i], high.0[i]) }
        fn shift_into_exponent(self) { f32::from_bits(self.0[i].to_bits() << 23) }
        fn join_low_halves(self, upper: Self) { f32::from_bits(self.0[i].to_bits() & 0xffff | upper.0[i].to_bits() << 16) }
        fn if_negative(self, negative: Self, otherwise: Self) {
            if self.0[i] < 0.0 { negative.0[i] } else { otherwise.0[i] }
        }
    }

    #[inline]
    fn sum(self) -> f32 {
        self.0.iter().sum()
    }

    #[inline]
    fn highest(self) -> f32 {
        self.0.into_iter().fold(f32::NEG_INFINITY, f32::max)
    }
}

macro_rules! integer_loads {
    () => {
        #[inline(always)]
        unsafe fn splat(source: *const f32) -> Self {
            // SAFETY: the caller's contract.
            Self([unsafe { source.cast::<i32>().read() }; N])
        }

        #[inline(always)]
        unsafe fn read(source: *const f32) -> Self {
            // SAFETY: the caller's contract; the array is aligned as its values are.
            Self(unsafe { source.cast::<[i32; N]>().read() })
        }
    };
}

/// `vpdpbusd` in plain code.
#[derive(Clone, Copy)]
pub struct PortableInt8<const N: usize>([i32; N]);

impl<const N: usize> Dots for PortableInt8<N> {
    type Floats = Portable<N>;
    const FORMAT: Narrow = Narrow::Int8;
    const WEIGHT_OFFSET: u8 = 128;

    integer_loads!();
    lanewise! { i:
        fn add_products(self, weights: Self, inputs: Self) {
            let product = |shift: u32| i32::from((weights.0[i] >> shift) as u8) * i32::from((inputs.0[i] >> shift) as i8);
            self.0[i].wrapping_add(product(0) + product(8) + product(16) + product(24))
        }
    }

    #[inline]
    fn totals(self) -> Portable<N> {
        Portable(self.0.map(|total| total as f32))
    }
}

/// `vpdpwssd` in plain code.
#[derive(Clone, Copy)]
pub struct PortableInt16<const N: usize>([i32; N]);

impl<const N: usize> Dots for PortableInt16<N> {
    type Floats = Portable<N>;
    const FORMAT: Narrow = Narrow::Int16;

    integer_loads!();
    lanewise! { i:
        fn add_products(self, weights: Self, inputs: Self) {
            let product = |shift: u32| i32::from((weights.0[i] >> shift) as i16) * i32::from((inputs.0[i] >> shift) as i16);
            self.0[i].wrapping_add(product(0)).wrapping_add(product(16))
        }
    }

    #[inline]
    fn totals(self) -> Portable<N> {
        Portable(self.0.map(|total| total as f32))
    }
}

/// `vdpbf16ps` in plain code. A product of two bf16 is exact in f32, so it needs no fused multiply-add.
#[cfg(test)]
#[derive(Clone, Copy)]
pub struct PortableBf16<const N: usize>([i32; N]);

#[cfg(test)]
impl<const N: usize> Dots for PortableBf16<N> {
    type Floats = Portable<N>;
    const FORMAT: Narrow = Narrow::Bf16;

    integer_loads!();
    lanewise! { i:
        fn add_products(self, weights: Self, inputs: Self) {
            let half = |word: i32, shift: u32| f32::from_bits((word >> shift << 16).cast_unsigned());
            let product = |shift| half(weights.0[i], shift) * half(inputs.0[i], shift);
            (f32::from_bits(self.0[i].cast_unsigned()) + product(16) + product(0)).to_bits().cast_signed()
        }
    }

    fn codes(values: Portable<N>, _inverse_scale: Portable<N>) -> Portable<N> {
        Portable(values.0.map(|value| f32::from_bits(half::bf16::from_f32(value).to_bits().into())))
    }

    #[inline]
    fn totals(self) -> Portable<N> {
        Portable(self.0.map(|total| f32::from_bits(total.cast_unsigned())))
    }
}
