//! A product's epilogue, applied to each strip while it is still in L1.

use std::ops::Range;

use crate::backend::cpu::Cpu;
use crate::backend::cpu::simd::{Vector, for_lanes, math};
use crate::backend::cpu::view::{View, ViewMut, fetch};
use crate::backend::{Epilogue, Write};

#[derive(Clone, Copy, Default)]
pub struct Finish<'a> {
    bias: Option<View<'a>>,
    gelu: bool,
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
        (write, Self { bias, gelu, residual })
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
    pub fn apply<V: Vector>(self, mut out: ViewMut) {
        if self.bias.is_none() && self.residual.is_none() {
            return;
        }
        let bias = self.bias.map(|bias| bias.row(0));
        for index in 0..out.rows() {
            let row = out.row(index);
            match bias {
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
