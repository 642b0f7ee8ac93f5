//! What each kernel must compute and move, for `spanwise bench`.

use super::Cpu;
use crate::backend::{
    Attend, BiGru, Biaffine, Convolution, DecoderPass, Lstm, Precision, SelfAttention, Sequences, Shape, Weight, Work,
};

/// Multiply-adds, for each row and each row of its own sequence.
fn all_pairs(sequences: &Sequences<Cpu>, each: usize) -> Work {
    Work::products(each, sequences.ranges().map(|rows| rows.len() * rows.len()).sum())
}

/// For each pair of a query and a key that it reads: `dots` dot products, and `relative_dots` more with offsets.
pub fn self_attention_work(attention: SelfAttention<Cpu>, dots: usize, relative_dots: usize) -> Work {
    let keys = |len: usize| len.min(2 * attention.reach() + 1);
    let pairs = attention.sequences.ranges().map(|rows| rows.len() * keys(rows.len())).sum();
    Work::products((dots + attention.relative.map_or(0, |_| relative_dots)) * attention.qkv.cols() / 3, pairs)
}

pub fn attention_work(pass: DecoderPass<Cpu>) -> Work {
    pass.attention.map_or(Work::default(), |Attend { keys, values, .. }| {
        all_pairs(pass.sequences, keys.cols() + values.cols()) + Work::over([keys.shape, values.shape])
    })
}

pub fn span_work(biaffine: &Biaffine<Cpu>, scores: Shape) -> Work {
    let read = Work::over([biaffine.forms.shape, biaffine.ends.shape, scores]);
    Work::products(scores.rows * scores.cols, biaffine.ends.cols()) + read
}

impl Cpu {
    /// Multiplying `rows` rows by a weight, which is read once.
    pub(super) fn weight_work(&self, rows: usize, weight: Weight<Self>) -> Work {
        self.matmul_work(rows, weight, self.precision_of(weight, 1))
    }

    fn matmul_work(&self, rows: usize, weight: Weight<Self>, precision: Precision) -> Work {
        let values = weight.values.rows() * weight.values.cols();
        let bytes = match precision {
            Precision::Auto | Precision::F32 => 4,
            Precision::Int8 => 1,
            _ => 2,
        };
        let f32 = Work { bytes: (values * bytes) as f64, ..Work::products(rows, values) };
        if precision == Precision::Int8 { Work { flops: 0.0, int8_operations: f32.flops, ..f32 } } else { f32 }
    }

    /// Only the products that are made count, so Toom and Cook's tiles cannot pass the peak.
    pub(super) fn convolution_work(&self, convolution: &Convolution<Self>) -> Work {
        let (rows, weight) = (convolution.sequences.rows(), convolution.weight);
        if self.takes_tiles(convolution) {
            return self.matmul_work(rows * 10 / 28, weight, Precision::F32);
        }
        self.matmul_work(rows, weight, self.precision_of(weight, convolution.width))
    }

    pub(super) fn decoder_work(&self, pass: DecoderPass<Self>) -> Work {
        let gates = Work::over([pass.gates.shape]);
        self.weight_work(pass.gates.rows(), pass.recurrent.weight) + attention_work(pass) + gates
    }

    pub(super) fn bigru_work(&self, gru: BiGru<Self>) -> Work {
        self.weight_work(gru.gates.rows(), gru.recurrent[0].weight).times(2) + Work::over([gru.gates.shape])
    }

    pub(super) fn lstm_work(&self, lstm: &Lstm<Self>) -> Work {
        self.weight_work(lstm.sequences.rows(), lstm.sides[0].1).times(lstm.sides.len())
    }
}
