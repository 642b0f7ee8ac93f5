//! The equations as plain loops in `f64`: slow, and the measure of every other back end.

mod activation;
mod attention;
mod convolution;
mod crf;
mod decoding;
mod lstm;
mod math;
mod recurrent;
mod rotary;
mod spans;
#[cfg(test)]
mod tests;
mod training;
mod values;

use math::{dot, gelu, normalized, row, row_mut, store};
pub use values::Values;
use values::{read_row, write_row};

use super::{
    Backend, BiGru, Biaffine, Choice, Convolution, CrfParams, DType, DecoderPass, DecoderRun, Dropout, Epilogue, Lstm,
    Mat, MatMut, Norm, Rectifier, Rotary, SelfAttention, Sequences, Weight, Write,
};
use crate::error::Result;

pub struct Reference;

impl Backend for Reference {
    type Floats = Values;
    type Ints = Vec<u32>;
    type Prepared = ();

    fn name(&self) -> String {
        "reference (f64)".into()
    }

    fn alloc(&self, len: usize) -> Values {
        Values::unwritten(DType::F32, 1, len)
    }

    fn alloc_as(&self, dtype: DType, rows: usize, stride: usize) -> Values {
        Values::unwritten(dtype, rows, stride)
    }

    fn upload(&self, values: &[f32]) -> Values {
        values.iter().map(|&value| f64::from(value)).collect()
    }

    fn upload_ints(&self, values: &[u32]) -> Vec<u32> {
        values.to_vec()
    }

    fn download(&self, x: Mat<Self>) -> Result<Vec<f32>> {
        Ok((0..x.rows()).flat_map(|i| row(x, i)).map(|&value| value as f32).collect())
    }

    fn download_ints(&self, x: &Vec<u32>) -> Result<Vec<u32>> {
        Ok(x.clone())
    }

    fn cast(&self, x: Mat<Self>, mut out: MatMut<Self>) {
        assert_eq!(x.rows(), out.rows());
        for i in 0..x.rows() {
            write_row(&mut out, i, Write::Set, read_row(x, i));
        }
    }

    fn zero(&self, mut out: MatMut<Self>) {
        for i in 0..out.rows() {
            row_mut(&mut out, i).fill(0.0);
        }
    }

    fn copy(&self, x: Mat<Self>, scale: f32, write: Write, mut out: MatMut<Self>) {
        assert_eq!(x.rows(), out.rows());
        for i in 0..x.rows() {
            store(&mut out, i, write, row(x, i).iter().map(|value| f64::from(scale) * value));
        }
    }

    fn gather(&self, table: Mat<Self>, rows: &Vec<u32>, write: Write, mut out: MatMut<Self>) {
        assert_eq!(rows.len(), out.rows());
        for (i, &source) in rows.iter().enumerate() {
            store(&mut out, i, write, row(table, source as usize).iter().copied());
        }
    }

    fn sum_sequences(&self, x: Mat<Self>, sequences: &Sequences<Self>, mut out: MatMut<Self>) {
        assert_eq!((x.rows(), out.rows()), (sequences.rows(), sequences.count()));
        for (s, rows) in sequences.ranges().enumerate() {
            store(&mut out, s, Write::Set, (0..x.cols()).map(|j| rows.clone().map(|i| row(x, i)[j]).sum()));
        }
    }

    fn dropout(&self, dropout: Dropout, mut x: MatMut<Self>) {
        let cols = x.cols();
        for i in 0..x.rows() {
            for (j, value) in row_mut(&mut x, i).iter_mut().enumerate() {
                *value *= f64::from(dropout.factor(i * cols + j));
            }
        }
    }

    fn linear(&self, x: Mat<Self>, weight: Weight<Self>, epilogue: Epilogue<Self>, mut out: MatMut<Self>) {
        assert_eq!((out.rows(), out.cols()), (x.rows(), weight.values.rows()));
        for i in 0..x.rows() {
            let inputs = read_row(x, i);
            let residual = match epilogue {
                Epilogue::Add => read_row(out.view(), i),
                _ => epilogue.residual().map_or_else(Vec::new, |residual| read_row(residual, i)),
            };
            let result = |j| {
                let product = dot(&inputs, row(weight.values, j));
                match epilogue {
                    Epilogue::Set => product,
                    Epilogue::Add | Epilogue::Residual(_) => residual[j] + product,
                    Epilogue::Bias(bias) => product + row(bias, 0)[j],
                    Epilogue::BiasGelu(bias) => gelu(product + row(bias, 0)[j]),
                    Epilogue::BiasResidual { bias, .. } => product + row(bias, 0)[j] + residual[j],
                }
            };
            write_row(&mut out, i, Write::Set, (0..weight.values.rows()).map(result).collect());
        }
    }

    fn gelu(&self, x: Mat<Self>, mut out: MatMut<Self>) {
        assert_eq!(x.rows(), out.rows());
        for i in 0..x.rows() {
            store(&mut out, i, Write::Set, row(x, i).iter().map(|&value| gelu(value)));
        }
    }

    fn geglu(&self, x: Mat<Self>, out: MatMut<Self>) {
        activation::geglu(x, out);
    }

    fn tanh(&self, x: Mat<Self>, out: MatMut<Self>) {
        activation::tanh(x, out);
    }

    fn rotate(&self, rotary: Rotary<Self>, x: MatMut<Self>) {
        rotary::rotate(rotary, x);
    }

    fn layer_norm(&self, x: Mat<Self>, norm: Norm<Self>, mut out: MatMut<Self>) {
        assert_eq!(x.rows(), out.rows());
        let zeros = vec![0.0; x.cols()];
        let (gain, bias) = (row(norm.gain, 0), norm.bias.map_or(&zeros[..], |bias| row(bias, 0)));
        for i in 0..x.rows() {
            let (unit, _) = normalized(&read_row(x, i), norm.epsilon);
            write_row(&mut out, i, Write::Set, (0..x.cols()).map(|j| gain[j] * unit[j] + bias[j]).collect());
        }
    }

    fn self_attention(&self, attention: SelfAttention<Self>, out: MatMut<Self>) {
        attention::forward(attention, out);
    }

    fn bigru(&self, gru: BiGru<Self>, states: MatMut<Self>, saved: Option<MatMut<Self>>) {
        recurrent::bigru(gru, states, saved);
    }

    fn lstm(&self, lstm: &Lstm<Self>, gates: MatMut<Self>, states: MatMut<Self>, saved: Option<MatMut<Self>>) {
        lstm::forward(lstm, gates, states, saved);
    }

    fn convolve(&self, convolution: &Convolution<Self>, x: Mat<Self>, rectifier: &Rectifier<Self>, out: MatMut<Self>) {
        convolution::forward(convolution, x, rectifier, out);
    }

    fn sum_bags(&self, table: Mat<Self>, rows: &Vec<u32>, bags: &Sequences<Self>, mut out: MatMut<Self>) {
        for (s, bag) in bags.ranges().enumerate() {
            let total = |j: usize| rows[bag.clone()].iter().map(|&source| row(table, source as usize)[j]).sum();
            store(&mut out, s, Write::Set, (0..table.cols()).map(total));
        }
    }

    fn max_pool(&self, x: Mat<Self>, sequences: &Sequences<Self>, out: MatMut<Self>) {
        convolution::max_pool(x, sequences, out);
    }

    fn crf_viterbi(&self, crf: CrfParams<Self>, emissions: Mat<Self>, labels: &mut Vec<u32>) {
        crf::viterbi(crf, emissions, labels);
    }

    fn crf_marginals(&self, crf: CrfParams<Self>, emissions: Mat<Self>, out: MatMut<Self>) {
        crf::marginals(crf, emissions, out);
    }

    fn span_scores(&self, biaffine: Biaffine<Self>, out: MatMut<Self>) {
        spans::scores(biaffine, out);
    }

    fn decoders(&self, runs: Vec<DecoderRun<Self>>) {
        runs.into_iter().for_each(|run| decoding::greedy(run.pass, run.choice, run.labels, run.out));
    }

    fn decoder_beam(&self, pass: DecoderPass<Self>, choice: Choice<Self>, width: usize, labels: &mut Vec<u32>) {
        decoding::beam(pass, choice, width, labels);
    }
}
