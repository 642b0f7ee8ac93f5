//! The back-end traits, each operation handed to its kernel.

use std::sync::OnceLock;

use super::gemm::Operand::{Plain, Transposed};
use super::gemm::Packed;
use super::view::{View, ViewMut};
use super::{Cpu, Floats};
use crate::backend::*;
use crate::error::Result;

impl Backend for Cpu {
    type Floats = Floats;
    type Ints = Vec<u32>;
    type Prepared = OnceLock<Packed>;

    fn name(&self) -> String {
        let threads = self.pool.threads();
        format!("cpu ({}, {threads} thread{})", self.isa.name(), if threads == 1 { "" } else { "s" })
    }

    fn timings(&self) -> Option<&Timings> {
        Some(&self.timings)
    }

    fn alloc(&self, len: usize) -> Floats {
        Floats::Own(self.arena.take(len))
    }

    fn upload(&self, values: &[f32]) -> Floats {
        let mut block = self.arena.take(values.len());
        block.copy_from_slice(values);
        Floats::Own(block)
    }

    fn adopt(&self, values: SharedFloats) -> Floats {
        Floats::Shared(values)
    }

    fn upload_ints(&self, values: &[u32]) -> Vec<u32> {
        values.to_vec()
    }

    fn download(&self, x: Mat<Self>) -> Result<Vec<f32>> {
        let x = View::from(x);
        let mut values = Vec::with_capacity(x.rows() * x.cols());
        (0..x.rows()).for_each(|index| values.extend_from_slice(x.row(index)));
        Ok(values)
    }

    fn download_ints(&self, x: &Vec<u32>) -> Result<Vec<u32>> {
        Ok(x.clone())
    }

    fn zero(&self, out: MatMut<Self>) {
        self.kernel("zero", || self.run_zero(out.into()));
    }

    fn copy(&self, x: Mat<Self>, scale: f32, write: Write, out: MatMut<Self>) {
        self.kernel("copy", || self.run_copy(x.into(), scale, write, out.into()));
    }

    fn gather(&self, table: Mat<Self>, rows: &Vec<u32>, write: Write, out: MatMut<Self>) {
        self.kernel("gather", || self.run_gather(table.into(), rows, write, out.into()));
    }

    fn sum_sequences(&self, x: Mat<Self>, sequences: &Sequences<Self>, out: MatMut<Self>) {
        self.kernel("sum_sequences", || self.run_sum_sequences(x.into(), sequences, out.into()));
    }

    fn dropout(&self, dropout: Dropout, x: MatMut<Self>) {
        self.kernel("dropout", || self.run_dropout(dropout, x.into()));
    }

    fn linear(&self, x: Mat<Self>, weight: Weight<Self>, epilogue: Epilogue<Self>, out: MatMut<Self>) {
        self.kernel("linear", || self.run_linear(x.into(), &self.packed(weight), epilogue, out.into()));
    }

    fn gelu(&self, x: Mat<Self>, out: MatMut<Self>) {
        self.kernel("gelu", || self.run_gelu(x.into(), out.into()));
    }

    fn layer_norm(&self, x: Mat<Self>, norm: Norm<Self>, out: MatMut<Self>) {
        self.kernel("layer_norm", || self.run_layer_norm(x.into(), norm, out.into()));
    }

    fn self_attention(&self, attention: SelfAttention<Self>, out: MatMut<Self>) {
        self.kernel("self_attention", || self.run_self_attention(attention, out.into()));
    }

    fn bigru(&self, gru: BiGru<Self>, states: MatMut<Self>, saved: Option<MatMut<Self>>) {
        self.kernel("bigru", || self.run_bigru(gru, states.into(), saved.map(ViewMut::from)));
    }

    fn lstm(&self, lstm: &Lstm<Self>, gates: MatMut<Self>, states: MatMut<Self>, saved: Option<MatMut<Self>>) {
        self.kernel("lstm", || self.run_lstm(lstm, gates.into(), states.into(), saved.map(ViewMut::from)));
    }

    fn convolve(&self, convolution: &Convolution<Self>, x: Mat<Self>, rectifier: &Rectifier<Self>, out: MatMut<Self>) {
        self.kernel("convolve", || self.run_convolve(convolution, x.into(), rectifier, out.into()));
    }

    fn sum_bags(&self, table: Mat<Self>, rows: &Vec<u32>, bags: &Sequences<Self>, out: MatMut<Self>) {
        self.kernel("sum_bags", || self.run_sum_bags(table.into(), rows, bags, out.into()));
    }

    fn max_pool(&self, x: Mat<Self>, sequences: &Sequences<Self>, out: MatMut<Self>) {
        self.kernel("max_pool", || self.run_max_pool(x.into(), sequences, out.into()));
    }

    fn crf_viterbi(&self, chain: Chain<Self>, emissions: Mat<Self>, labels: &mut Vec<u32>) {
        self.kernel("crf_viterbi", || self.run_crf_viterbi(chain, emissions.into(), labels));
    }

    fn crf_marginals(&self, chain: Chain<Self>, emissions: Mat<Self>, out: MatMut<Self>) {
        self.kernel("crf_marginals", || self.run_crf_marginals(chain, emissions.into(), out.into()));
    }

    fn span_scores(&self, biaffine: Biaffine<Self>, out: MatMut<Self>) {
        self.kernel("span_scores", || self.run_span_scores(biaffine, out.into()));
    }

    fn decoder(&self, sweep: Sweep<Self>, choice: Option<Choice<Self>>, labels: &mut Vec<u32>, out: SweepOutput<Self>) {
        self.kernel("decoder", || self.run_decoder(sweep, choice, labels, out));
    }

    fn decoder_beam(&self, sweep: Sweep<Self>, choice: Choice<Self>, width: usize, labels: &mut Vec<u32>) {
        self.kernel("decoder_beam", || self.run_beam(sweep, choice, width, labels));
    }
}

impl Training for Cpu {
    fn linear_input_gradient(&self, d_out: Mat<Self>, weight: Mat<Self>, write: Write, d_x: MatMut<Self>) {
        self.kernel("linear_input_gradient", || {
            self.multiply(Plain(d_out.into()), Plain(weight.into()), write, d_x.into());
        });
    }

    fn linear_weight_gradient(&self, d_out: Mat<Self>, x: Mat<Self>, d_weight: MatMut<Self>) {
        self.kernel("linear_weight_gradient", || {
            self.multiply(Transposed(d_out.into()), Plain(x.into()), Write::Add, d_weight.into());
        });
    }

    fn sum_rows(&self, x: Mat<Self>, total: MatMut<Self>) {
        self.kernel("sum_rows", || self.run_sum_rows(x.into(), total.into()));
    }

    fn scatter_add(&self, d_out: Mat<Self>, rows: &Vec<u32>, d_table: MatMut<Self>) {
        self.kernel("scatter_add", || self.run_scatter_add(d_out.into(), rows, d_table.into()));
    }

    fn gelu_backward(&self, x: Mat<Self>, d: MatMut<Self>) {
        self.kernel("gelu_backward", || self.run_gelu_backward(x.into(), d.into()));
    }

    fn layer_norm_backward(
        &self,
        x: Mat<Self>,
        norm: Norm<Self>,
        d_out: Mat<Self>,
        d_x: MatMut<Self>,
        d_gain: MatMut<Self>,
    ) {
        self.kernel("layer_norm_backward", || {
            self.run_layer_norm_backward(x.into(), norm, d_out.into(), d_x.into(), d_gain.into());
        });
    }

    fn self_attention_backward(&self, attention: SelfAttention<Self>, d_out: Mat<Self>, d_qkv: MatMut<Self>) {
        self.kernel("self_attention_backward", || {
            self.run_self_attention_backward(attention, d_out.into(), d_qkv.into());
        });
    }

    fn bigru_backward(
        &self,
        gru: BiGru<Self>,
        saved: Mat<Self>,
        d_states: Mat<Self>,
        d_gates: MatMut<Self>,
        d_recurrent: MatMut<Self>,
    ) {
        self.kernel("bigru_backward", || {
            self.run_bigru_backward(gru, saved.into(), d_states.into(), d_gates.into(), d_recurrent.into());
        });
    }

    fn lstm_backward(&self, lstm: &Lstm<Self>, saved: Mat<Self>, d_states: Mat<Self>, gates: MatMut<Self>) {
        self.kernel("lstm_backward", || self.run_lstm_backward(lstm, saved.into(), d_states.into(), gates.into()));
    }

    fn rectifier_backward(
        &self,
        rectifier: &Rectifier<Self>,
        out: Mat<Self>,
        d_out: Mat<Self>,
        d_product: MatMut<Self>,
    ) {
        self.kernel("rectifier_backward", || {
            self.run_rectifier_backward(rectifier, out.into(), d_out.into(), d_product.into())
        });
    }

    fn convolve_backward(
        &self,
        convolution: &Convolution<Self>,
        x: Mat<Self>,
        d_product: Mat<Self>,
        d_weight: MatMut<Self>,
        write: Write,
        d_x: MatMut<Self>,
    ) {
        self.kernel("convolve_backward", || {
            self.run_convolve_backward(convolution, x.into(), d_product.into(), d_weight.into(), write, d_x.into())
        });
    }

    fn sum_bags_backward(&self, d_out: Mat<Self>, rows: &Vec<u32>, bags: &Sequences<Self>, d_table: MatMut<Self>) {
        self.kernel("sum_bags_backward", || self.run_sum_bags_backward(d_out.into(), rows, bags, d_table.into()));
    }

    fn max_pool_backward(&self, x: Mat<Self>, sequences: &Sequences<Self>, d_out: Mat<Self>, d_x: MatMut<Self>) {
        self.kernel("max_pool_backward", || self.run_max_pool_backward(x.into(), sequences, d_out.into(), d_x.into()));
    }

    fn decoder_backward(&self, sweep: Sweep<Self>, saved: Mat<Self>, gradients: SweepGradients<Self>) {
        self.kernel("decoder_backward", || self.run_decoder_backward(sweep, saved.into(), gradients));
    }

    fn softmax_loss(&self, logits: MatMut<Self>, targets: Targets<Self>, scale: f32, losses: MatMut<Self>) {
        self.kernel("softmax_loss", || self.run_softmax_loss(logits.into(), targets, scale, losses.into()));
    }

    fn crf_loss(
        &self,
        chain: Chain<Self>,
        emissions: MatMut<Self>,
        targets: Targets<Self>,
        scale: f32,
        out: ChainOutput<Self>,
    ) {
        self.kernel("crf_loss", || self.run_crf_loss(chain, emissions.into(), targets, scale, out));
    }

    fn span_scores_backward(
        &self,
        biaffine: Biaffine<Self>,
        d_out: Mat<Self>,
        d_forms: MatMut<Self>,
        d_ends: MatMut<Self>,
    ) {
        self.kernel("span_scores_backward", || {
            self.run_span_scores_backward(biaffine, d_out.into(), d_forms.into(), d_ends.into());
        });
    }

    fn sum_squares(&self, x: Mat<Self>, total: MatMut<Self>) {
        self.kernel("sum_squares", || ViewMut::from(total).row(0)[0] += self.run_sum_squares(View::from(x).row(0)));
    }

    fn sum_squares_rows(&self, x: Mat<Self>, rows: &Vec<u32>, total: MatMut<Self>) {
        self.kernel("sum_squares_rows", || ViewMut::from(total).row(0)[0] += self.run_sum_squares_rows(x.into(), rows));
    }

    fn adam(&self, step: AdamStep, state: AdamState<Self>) {
        self.kernel("adam", || self.run_adam(step, state));
    }

    fn adam_rows(&self, step: AdamStep, rows: &Vec<u32>, state: AdamState<Self>) {
        self.kernel("adam_rows", || self.run_adam_rows(step, rows, state));
    }
}
