//! A product's epilogue, applied to each strip while it is still in L1.

use std::ops::Range;

use crate::backend::cpu::Cpu;
use crate::backend::cpu::simd::{Isa, Vector, for_lanes, math, with_simd};
use crate::backend::cpu::view::{View, ViewMut, fetch};
use crate::backend::{Epilogue, Write};

#[derive(Clone, Copy, Default)]
pub struct Finish<'a> {
    bias: Option<View<'a>>,
    gelu: bool,
    /// Whether the result will be rounded to 16 bits or fewer.
    pub is_rounded: bool,
    residual: Option<View<'a>>,
}

impl<'a> Finish<'a> {
    pub fn of(epilogue: Epilogue<'a, Cpu>, cols: usize) -> (Write, Self) {
        let (write, bias, gelu, residual) = match epilogue {
            Epilogue::Set => (Write::Set, None, false, None),
            Epilogue::Add => (Write::Add, None, false, None),
            Epilogue::Bias(bias) => (Write::Set, Some(bias), false, None),
            Epilogue::BiasGelu(bias) => (Write::Set, Some(bias), true, None),
            Epilogue::Residual(residual) => (Write::Set, None, false, Some(residual.into())),
            Epilogue::BiasResidual { bias, residual } => (Write::Set, Some(bias), false, Some(residual.into())),
        };
        let bias = bias.map(View::from).inspect(|bias| assert_eq!(bias.size(), (1, cols)));
        (write, Self { bias, gelu, is_rounded: false, residual })
    }

    #[inline(always)]
    pub fn part(self, rows: Range<usize>, cols: Range<usize>) -> Self {
        Self {
            bias: self.bias.map(|bias| bias.columns(cols.clone())),
            residual: self.residual.map(|residual| residual.row_range(rows).columns(cols)),
            ..self
        }
    }

    /// Asks for the residual while its strip is being multiplied.
    #[inline(always)]
    pub fn fetch<V: Vector>(self) {
        if let Some(residual) = self.residual {
            fetch::<V>(residual);
        }
    }

    #[inline(always)]
    pub fn apply(self, isa: Isa, out: ViewMut) {
        /// One copy serves every format's matmul.
        #[inline(never)]
        fn shared(finish: &Finish, isa: Isa, out: ViewMut) {
            with_simd!(isa, apply(finish, out));
        }
        #[inline(always)]
        fn apply<V: Vector>(finish: &Finish, out: ViewMut) {
            finish.apply_with::<V>(out);
        }
        if self.bias.is_some() || self.residual.is_some() {
            shared(&self, isa, out);
        }
    }

    #[inline(always)]
    fn apply_with<V: Vector>(self, mut out: ViewMut) {
        let bias = self.bias.map(|bias| bias.row(0));
        for index in 0..out.rows() {
            let row = out.row(index);
            match bias {
                Some(bias) if self.gelu && self.is_rounded => {
                    for_lanes!(V, at in row.len(), { at.store(row, rough_gelu(at.load::<V>(row).add(at.load(bias)))) });
                }
                Some(bias) if self.gelu => {
                    for_lanes!(V, at in row.len(), { at.store(row, math::gelu(at.load::<V>(row).add(at.load(bias)))) });
                }
                Some(bias) => math::add_scaled::<V>(row, 1.0, bias),
                None => {}
            }
            if let Some(residual) = self.residual {
                math::add_scaled::<V>(row, 1.0, residual.row(index));
            }
        }
    }
}

/// GELU within 1e-4, in half the instructions. `Φ` is a fitted odd polynomial that meets 0 and 1 at its ends.
#[inline(always)]
fn rough_gelu<V: Vector>(x: V) -> V {
    const END: f32 = 4.5;
    const SLOPE: [f32; 9] = [
        3.000_011_8e-11,
        -3.283_916_5e-9,
        1.580_258_7e-7,
        -4.431_687_5e-6,
        8.120_974e-5,
        -1.036_253_5e-3,
        9.580_654e-3,
        -6.597_727e-2,
        0.398_708_58,
    ];
    let (low, within) = (V::splat(-END), x.clamp(V::splat(-END), V::splat(END)));
    let below = math::polynomial(within.mul(within), SLOPE).mul_add(within, V::splat(0.5));
    x.max(low).mul(below)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::cpu::simd::portable::Portable;

    #[test]
    fn the_rough_gelu_is_near_the_exact_one() {
        for x in (-8000..8000).map(|step| step as f32 / 1000.0).chain([-1e6, -50.0, 50.0, 1e6]) {
            let exact = f64::from(x) * 0.5 * libm::erfc(-f64::from(x) / std::f64::consts::SQRT_2);
            let found = f64::from(rough_gelu(Portable::<1>::splat(x)).sum());
            assert!((found - exact).abs() < 1e-4 * exact.max(1.0), "{found} for {exact} at {x}");
        }
        assert!(rough_gelu(Portable::<1>::splat(f32::NAN)).sum().is_nan());
    }
}
