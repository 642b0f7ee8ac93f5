//! What each kernel must compute and move, for `spanwise bench`.

use super::Cpu;
use super::gemm::Panels;
use super::simd::Narrow;
use crate::backend::{
    Attend, BiGru, Biaffine, Convolution, DecoderPass, Lstm, SelfAttention, Sequences, Shape, Weight, Work,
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

fn matmul_work(rows: usize, right: Shape, panels: Panels) -> Work {
    let values = right.rows * right.cols;
    let (operations, values) = (Work::products(rows, values).flops, values as f64);
    match panels {
        Panels::F32 => Work { flops: operations, bytes: 4.0 * values, ..Work::default() },
        Panels::Bf16 | Panels::F16 => Work { flops: operations, bytes: 2.0 * values, ..Work::default() },
        Panels::Narrow(Narrow::Int8) => Work { int8_operations: operations, bytes: values, ..Work::default() },
        Panels::Narrow(_) => Work { half_operations: operations, bytes: 2.0 * values, ..Work::default() },
    }
}

impl Cpu {
    /// Multiplying `rows` rows by a weight, which is read once.
    pub(super) fn weight_work(&self, rows: usize, weight: Weight<Self>) -> Work {
        matmul_work(rows, weight.values.shape, self.panels_of(weight, 1))
    }

    /// The arithmetic of `multiply_mixed`.
    pub(super) fn mixed_work(&self, rows: usize, right: Shape) -> Work {
        let panels = self.mixed_for(right.rows, right.cols).map_or(Panels::F32, Panels::Narrow);
        Work { bytes: 0.0, ..matmul_work(rows, right, panels) }
    }

    /// Only the products that are made count, so Toom and Cook's tiles cannot pass the peak.
    pub(super) fn convolution_work(&self, convolution: &Convolution<Self>) -> Work {
        let (rows, weight) = (convolution.sequences.rows(), convolution.weight);
        if self.takes_tiles(convolution) {
            return matmul_work(rows * 10 / 28, weight.values.shape, Panels::F32);
        }
        matmul_work(rows, weight.values.shape, self.panels_of(weight, convolution.width))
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
