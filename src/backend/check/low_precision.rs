//! Values that a narrower format holds exactly, so that its kernels meet the limits of `f32`; and convolutions in it.

use half::{bf16, f16};

use super::linear::unit_scale;
use super::{Rig, SUMMED, Table, Tolerance};
use crate::backend::{Backend, Convolution, Matrix, Rectifier, Weight};

impl Tolerance {
    /// Rounding both operands to the nearest errs by 0.3 ε of a typical product (root mean square), for a format whose
    /// values at 1 lie ε apart, by at most 0.0006 in int16, and by 0.016 in int8. This allows five times that.
    pub(super) fn rounding_error(self) -> f64 {
        match self {
            Self::F32 => 0.0,
            Self::Bf16 => 1.5 * bf16::EPSILON.to_f64(),
            Self::F16 => 1.5 * f16::EPSILON.to_f64(),
            Self::Int16 => 3e-3,
            Self::Int8 => 0.08,
        }
    }

    pub(super) fn inputs<B: Backend>(self, rig: &mut Rig<B>, rows: usize, cols: usize) -> Matrix<B> {
        self.draw(rig, rows, cols, 1, 1.0, 63.0)
    }

    pub(super) fn weight<B: Backend>(
        self,
        rig: &mut Rig<B>,
        rows: usize,
        inputs: usize,
        taps: usize,
        scale: f32,
    ) -> Matrix<B> {
        self.draw(rig, rows, inputs, taps, scale, 127.0)
    }

    /// In int8 each run of 64 opens with the `largest` code, which then sets its scale, and goes on with small ones.
    fn draw<B: Backend>(
        self,
        rig: &mut Rig<B>,
        rows: usize,
        run: usize,
        runs: usize,
        scale: f32,
        largest: f32,
    ) -> Matrix<B> {
        let round = |(index, value): (usize, f32)| match self {
            Self::F32 => scale * value,
            Self::Bf16 => bf16::from_f32(scale * value).to_f32(),
            Self::F16 => f16::from_f32(scale * value).to_f32(),
            Self::Int16 => in_sixty_fourths(value, scale),
            Self::Int8 if (index % run).is_multiple_of(64) => scale / 20.0 * largest.copysign(value),
            Self::Int8 => scale / 20.0 * (20.0 * value).round(),
        };
        let values: Vec<f32> = rig.values(rows * runs * run, 1.0).into_iter().enumerate().map(round).collect();
        rig.input_of(rows, runs * run, &values)
    }
}

/// About `scale · value`, on a grid so coarse that any scale of int16 holds it.
pub(super) fn in_sixty_fourths(value: f32, scale: f32) -> f32 {
    let step = (scale.log2().floor() - 6.0).exp2();
    (scale * value / step).round() * step
}

pub fn cases<B: Backend>(table: &mut Table<B>, format: Tolerance) {
    let shapes: [(&[usize], usize, usize, usize); 4] =
        [(&[7, 0, 1, 33], 35, 33, 3), (&[9, 2], 300, 250, 7), (&[1], 64, 32, 5), (&[3, 401, 150], 70, 33, 7)];
    for (lengths, inputs, filters, width) in shapes {
        let name = format!("{} rows, {inputs} to {filters}, width {width}", lengths.iter().sum::<usize>());
        case!(table, "convolve", name, SUMMED, |rig| convolve(rig, format, lengths, [inputs, filters, width]));
    }
}

fn convolve<B: Backend>(rig: &mut Rig<B>, format: Tolerance, lengths: &[usize], [inputs, filters, width]: [usize; 3]) {
    let (sequences, prepared) = (&rig.sequences(lengths), B::Prepared::default());
    let values = format.weight(rig, filters, inputs, width, unit_scale(width * inputs));
    let (x, bias) = (format.inputs(rig, sequences.rows(), inputs), rig.input(1, filters, 1.0));
    let convolution =
        Convolution { weight: Weight { values: values.view(), prepared: Some(&prepared) }, width, sequences };
    let rectifier = Rectifier { bias: bias.view(), scale: 1.0, dropout: None, residual: None };
    let mut out = rig.output(x.rows(), filters);
    rig.backend.convolve(&convolution, x.view(), &rectifier, out.view_mut());
    rig.compare("out", &out);
}
