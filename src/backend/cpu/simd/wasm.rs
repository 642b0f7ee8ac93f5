//! WebAssembly's 128-bit SIMD, which a module has or lacks as it was built.

use std::arch::wasm32::*;

use super::{Dots, Narrow, Vector};

#[derive(Clone, Copy)]
pub struct Simd128(v128);

macro_rules! methods {
    ($(fn $name:ident($($parameters:tt)*) -> $output:ty $body:block)*) => {$(
        #[inline(always)]
        fn $name($($parameters)*) -> $output $body
    )*};
}

impl Vector for Simd128 {
    const LANES: usize = 4;
    /// As few as the machine under the browser may have.
    const REGISTERS: usize = 16;

    #[inline(always)]
    unsafe fn read(source: *const f32) -> Self {
        // SAFETY: the caller's contract; the load needs no alignment.
        Self(unsafe { v128_load(source.cast()) })
    }

    #[inline(always)]
    unsafe fn write(self, target: *mut f32) {
        // SAFETY: as in `read`.
        unsafe { v128_store(target.cast(), self.0) }
    }

    methods! {
        fn splat(value: f32) -> Self { Self(f32x4_splat(value)) }
        fn add(self, other: Self) -> Self { Self(f32x4_add(self.0, other.0)) }
        fn sub(self, other: Self) -> Self { Self(f32x4_sub(self.0, other.0)) }
        fn mul(self, other: Self) -> Self { Self(f32x4_mul(self.0, other.0)) }
        fn div(self, other: Self) -> Self { Self(f32x4_div(self.0, other.0)) }
        fn mul_add(self, factor: Self, addend: Self) -> Self { self.mul(factor).add(addend) }
        fn sqrt(self) -> Self { Self(f32x4_sqrt(self.0)) }
        fn abs(self) -> Self { Self(f32x4_abs(self.0)) }
        fn max(self, other: Self) -> Self { Self(f32x4_pmax(self.0, other.0)) }
        // These give their first operand if either is NaN.
        fn clamp(self, low: Self, high: Self) -> Self { Self(f32x4_pmin(f32x4_pmax(self.0, low.0), high.0)) }
        fn shift_into_exponent(self) -> Self { Self(i32x4_shl(self.0, 23)) }
        fn if_negative(self, negative: Self, otherwise: Self) -> Self {
            Self(v128_bitselect(negative.0, otherwise.0, f32x4_lt(self.0, f32x4_splat(0.0))))
        }
        fn join_low_halves(self, upper: Self) -> Self { Self(i16x8_shuffle::<0, 8, 2, 10, 4, 12, 6, 14>(self.0, upper.0)) }
        fn sum(self) -> f32 { self.lanes().into_iter().sum() }
        fn highest(self) -> f32 { self.lanes().into_iter().fold(f32::NEG_INFINITY, f32::max) }
    }
}

impl Simd128 {
    #[inline(always)]
    fn lanes(self) -> [f32; 4] {
        let all = self.0;
        [
            f32x4_extract_lane::<0>(all),
            f32x4_extract_lane::<1>(all),
            f32x4_extract_lane::<2>(all),
            f32x4_extract_lane::<3>(all),
        ]
    }
}

macro_rules! loads {
    () => {
        #[inline(always)]
        unsafe fn splat(source: *const f32) -> Self {
            // SAFETY: the caller's contract.
            Self(unsafe { v128_load32_splat(source.cast()) })
        }

        #[inline(always)]
        unsafe fn read(source: *const f32) -> Self {
            // SAFETY: the caller's contract.
            Self(unsafe { v128_load(source.cast()) })
        }
    };
}

/// Signed bytes, extended to 16 bits: a lane's even ones, and then its odd ones.
#[derive(Clone, Copy)]
pub struct WideDots(v128);

impl Dots for WideDots {
    type Floats = Simd128;
    const FORMAT: Narrow = Narrow::Int8;

    loads!();
    methods! {
        fn add_products(self, weights: Self, inputs: Self) -> Self {
            let (even, odd) = (|bytes| i16x8_shr(i16x8_shl(bytes, 8), 8), |bytes| i16x8_shr(bytes, 8));
            let evens = i32x4_dot_i16x8(even(weights.0), even(inputs.0));
            Self(i32x4_add(self.0, i32x4_add(evens, i32x4_dot_i16x8(odd(weights.0), odd(inputs.0)))))
        }
        fn totals(self) -> Simd128 { Simd128(f32x4_convert_i32x4(self.0)) }
    }
}

#[derive(Clone, Copy)]
pub struct Dots16(v128);

impl Dots for Dots16 {
    type Floats = Simd128;
    const FORMAT: Narrow = Narrow::Int16;

    loads!();
    methods! {
        fn add_products(self, weights: Self, inputs: Self) -> Self {
            Self(i32x4_add(self.0, i32x4_dot_i16x8(weights.0, inputs.0)))
        }
        fn totals(self) -> Simd128 { Simd128(f32x4_convert_i32x4(self.0)) }
    }
}
