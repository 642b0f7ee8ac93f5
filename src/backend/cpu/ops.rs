//! The back-end traits, each operation handed to its kernel.

use super::gemm::Operand::{Plain, Transposed};
use super::gemm::{LEAST_CAST, Left, Output, Panels, Prepared};
use super::simd::Narrow;
use super::view::{View, ViewMut};
use super::work::{attention_work, self_attention_work, span_work};
use super::{Cpu, Floats};
use crate::backend::*;
use crate::error::Result;

impl Backend for Cpu {
    type Floats = Floats;
    type Ints = Vec<u32>;
    type Prepared = Prepared;

    fn name(&self) -> String {
        let threads = self.pool.threads();
        format!(
            "cpu ({}, {}, {threads} thread{})",
            self.isa.name(),
            self.precision,
            if threads == 1 { "" } else { "s" }
        )
    }

    fn timings(&self) -> Option<&Timings> {
        Some(&self.timings)
    }

    fn alloc(&self, len: usize) -> Floats {
        Floats::Own(self.arena.take(len))
    }

    fn alloc_as(&self, dtype: DType, rows: usize, stride: usize) -> Floats {
        match dtype {
            DType::F32 => self.alloc(rows * stride),
            DType::Bf16 | DType::F16 => Floats::Half(dtype, self.arena.take((rows * stride).div_ceil(2))),
            DType::Int8 => Floats::Coded(self.alloc_coded(Narrow::Int8, rows, stride)),
            DType::Int16 => Floats::Coded(self.alloc_coded(Narrow::Int16, rows, stride)),
        }
    }

    fn activation(&self, Activation { role, rows, cols, training }: Activation) -> Matrix<Self> {
        let floats = || Matrix::new(self, rows, cols);
        // A backward pass sums down the columns, and so needs other scales.
        let Some(format) = self.narrow().filter(|_| !training && cols >= LEAST_CAST) else { return floats() };
        match role {
            Role::Operand => {
                Matrix { data: Floats::Coded(self.alloc_coded(format, rows, cols)), shape: Shape::dense(0, rows, cols) }
            }
            Role::Stream => {
                let stride = DType::F32.stride(cols);
                let data = Floats::Stream(self.arena.take(rows * stride), None);
                Matrix { data, shape: Shape { offset: 0, rows, cols, stride } }
            }
            _ => floats(),
        }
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

    fn cast(&self, x: Mat<Self>, out: MatMut<Self>) {
        self.kernel("cast", Work::over([x.shape, out.shape]), || self.run_cast(x, out));
    }

    fn zero(&self, out: MatMut<Self>) {
        self.kernel("zero", Work::over([out.shape]), || self.run_zero(out.into()));
    }

    fn copy(&self, x: Mat<Self>, scale: f32, write: Write, out: MatMut<Self>) {
        self.kernel("copy", Work::over([x.shape, out.shape]), || self.run_copy(x.into(), scale, write, out.into()));
    }

    fn gather(&self, table: Mat<Self>, rows: &Vec<u32>, write: Write, out: MatMut<Self>) {
        self.kernel("gather", Work::over([out.shape; 2]), || self.run_gather(table, rows, write, out.into()));
    }

    fn sum_sequences(&self, x: Mat<Self>, sequences: &Sequences<Self>, out: MatMut<Self>) {
        self.kernel("sum_sequences", Work::over([x.shape, out.shape]), || {
            self.run_sum_sequences(x.into(), sequences, out.into())
        });
    }

    fn dropout(&self, dropout: Dropout, x: MatMut<Self>) {
        self.kernel("dropout", Work::over([x.shape; 2]), || self.run_dropout(dropout, x.into()));
    }

    fn linear(&self, x: Mat<Self>, weight: Weight<Self>, epilogue: Epilogue<Self>, out: MatMut<Self>) {
        let work = self.weight_work(x.rows(), weight) + Work::over([x.shape, out.shape]);
        let format = if let Panels::Narrow(format) = self.panels_of(weight, 1) { Some(format) } else { None };
        let codes = format.and_then(|format| x.data.codes(format, x.shape));
        let is_coded = matches!(out.data, Floats::Coded(_));
        let native = Native { x: codes.is_some(), out: is_coded && !matches!(epilogue, Epilogue::Add) };
        linear_with_casts(self, native, (x, epilogue, out), |x, epilogue, MatMut { data, shape }| {
            let out = match data {
                Floats::Coded(coded) => Output::Coded(coded.rows_mut(shape)),
                data => Output::Floats(MatMut { data, shape }.into()),
            };
            let x = codes.map_or_else(|| Left::Floats(Plain(x.into())), Left::Coded);
            self.kernel("linear", work, || self.run_linear(x, weight, epilogue, out));
        });
    }

    fn feed_forward(&self, x: Mat<Self>, layers: FeedForward<Self>, out: MatMut<Self>) {
        let (rows, cols) = (x.rows(), layers.first.values.rows());
        let is_narrow =
            matches!(self.panels_of(layers.second, 1), Panels::Narrow(format) if Some(format) == self.narrow());
        let mut intermediate = match is_narrow {
            true => self.activation(Activation { role: Role::Operand, rows, cols, training: false }),
            false => Matrix::new(self, rows, cols),
        };
        self.linear(x, layers.first, Epilogue::BiasGelu(layers.bias), intermediate.view_mut());
        self.linear(intermediate.view(), layers.second, layers.epilogue, out);
    }

    fn gelu(&self, x: Mat<Self>, out: MatMut<Self>) {
        self.kernel("gelu", Work::over([x.shape, out.shape]), || self.run_gelu(x, out));
    }

    fn geglu(&self, x: Mat<Self>, out: MatMut<Self>) {
        self.kernel("geglu", Work::over([x.shape, out.shape]), || self.run_geglu(x, out));
    }

    fn tanh(&self, x: Mat<Self>, out: MatMut<Self>) {
        self.kernel("tanh", Work::over([x.shape, out.shape]), || self.run_tanh(x.into(), out.into()));
    }

    fn rotate(&self, rotary: Rotary<Self>, x: MatMut<Self>) {
        self.kernel("rotate", Work::over([x.shape; 2]), || self.run_rotate(rotary, x.into()));
    }

    fn layer_norm(&self, x: Mat<Self>, norm: Norm<Self>, out: MatMut<Self>) {
        self.kernel("layer_norm", Work::over([x.shape, out.shape]), || self.run_layer_norm(x, norm, out));
    }

    fn self_attention(&self, attention: SelfAttention<Self>, out: MatMut<Self>) {
        let work = self_attention_work(attention, 2, 2) + Work::over([attention.qkv.shape, out.shape]);
        write_as_f32(self, out, Write::Set, |out| {
            self.kernel("self_attention", work, || self.run_self_attention(attention, out.into()));
        });
    }

    fn bigru(&self, gru: BiGru<Self>, states: MatMut<Self>, saved: Option<MatMut<Self>>) {
        let work = self.bigru_work(gru) + Work::over([states.shape]);
        self.kernel("bigru", work, || self.run_bigru(gru, states.into(), saved.map(ViewMut::from)));
    }

    fn lstm(&self, lstm: &Lstm<Self>, gates: MatMut<Self>, states: MatMut<Self>, saved: Option<MatMut<Self>>) {
        let work = self.lstm_work(lstm) + Work::over([gates.shape, states.shape]);
        self.kernel("lstm", work, || self.run_lstm(lstm, gates.into(), states.into(), saved.map(ViewMut::from)));
    }

    fn convolve(&self, convolution: &Convolution<Self>, x: Mat<Self>, rectifier: &Rectifier<Self>, out: MatMut<Self>) {
        let work = self.convolution_work(convolution) + Work::over([x.shape, out.shape]);
        self.kernel("convolve", work, || self.run_convolve(convolution, x.into(), rectifier, out.into()));
    }

    fn sum_bags(&self, table: Mat<Self>, rows: &Vec<u32>, bags: &Sequences<Self>, out: MatMut<Self>) {
        let work = Work::over([Shape { rows: rows.len(), ..table.shape }, out.shape]);
        self.kernel("sum_bags", work, || self.run_sum_bags(table.into(), rows, bags, out.into()));
    }

    fn max_pool(&self, x: Mat<Self>, sequences: &Sequences<Self>, out: MatMut<Self>) {
        self.kernel("max_pool", Work::over([x.shape, out.shape]), || {
            self.run_max_pool(x.into(), sequences, out.into())
        });
    }

    fn crf_viterbi(&self, crf: CrfParams<Self>, emissions: Mat<Self>, labels: &mut Vec<u32>) {
        self.kernel("crf_viterbi", Work::over([emissions.shape]), || {
            self.run_crf_viterbi(crf, emissions.into(), labels)
        });
    }

    fn crf_marginals(&self, crf: CrfParams<Self>, emissions: Mat<Self>, out: MatMut<Self>) {
        let work = Work::over([emissions.shape, out.shape]);
        self.kernel("crf_marginals", work, || self.run_crf_marginals(crf, emissions.into(), out.into()));
    }

    fn span_scores(&self, biaffine: Biaffine<Self>, out: MatMut<Self>) {
        self.kernel("span_scores", span_work(&biaffine, out.shape), || self.run_span_scores(biaffine, out.into()));
    }

    fn decoders(&self, runs: Vec<DecoderRun<Self>>) {
        let work = runs.iter().fold(Work::default(), |work, DecoderRun { pass, choice, labels, .. }| {
            work + self.decoder_work(*pass)
                + choice.map_or(Work::default(), |choice| self.weight_work(labels.len(), choice.weight))
        });
        self.kernel("decoder", work, || self.run_decoders(runs));
    }

    fn decoder_beam(&self, pass: DecoderPass<Self>, choice: Choice<Self>, width: usize, labels: &mut Vec<u32>) {
        let greedy = self.decoder_work(pass) + self.weight_work(labels.len(), choice.weight);
        let work = Work { bytes: greedy.bytes, ..greedy.times(width) };
        self.kernel("decoder_beam", work, || self.run_beam(pass, choice, width, labels));
    }
}

impl Training for Cpu {
    fn linear_input_gradient(&self, d_out: Mat<Self>, weight: Mat<Self>, write: Write, d_x: MatMut<Self>) {
        let work = self.mixed_work(d_out.rows(), weight.shape) + Work::over([d_out.shape, weight.shape, d_x.shape]);
        let d_out = AsF32::new(self, d_out);
        write_as_f32(self, d_x, write, |d_x| {
            self.kernel("linear_input_gradient", work, || {
                self.multiply_mixed(Plain(d_out.view().into()), weight.into(), write, d_x.into());
            });
        });
    }

    fn linear_weight_gradient(&self, d_out: Mat<Self>, x: Mat<Self>, d_weight: MatMut<Self>) {
        let work =
            self.mixed_work(d_out.cols(), x.shape) + Work::over([d_out.shape, x.shape, d_weight.shape, d_weight.shape]);
        let (d_out, x) = (AsF32::new(self, d_out), AsF32::new(self, x));
        self.kernel("linear_weight_gradient", work, || {
            self.multiply_mixed(Transposed(d_out.view().into()), x.view().into(), Write::Add, d_weight.into());
        });
    }

    fn sum_rows(&self, x: Mat<Self>, total: MatMut<Self>) {
        self.kernel("sum_rows", Work::over([x.shape]), || self.run_sum_rows(x.into(), total.into()));
    }

    fn scatter_add(&self, d_out: Mat<Self>, rows: &Vec<u32>, d_table: MatMut<Self>) {
        self.kernel("scatter_add", Work::over([d_out.shape; 3]), || {
            self.run_scatter_add(d_out.into(), rows, d_table.into())
        });
    }

    fn gelu_backward(&self, x: Mat<Self>, d: MatMut<Self>) {
        self.kernel("gelu_backward", Work::over([x.shape; 3]), || self.run_gelu_backward(x.into(), d.into()));
    }

    fn geglu_backward(&self, x: Mat<Self>, d_out: Mat<Self>, d_x: MatMut<Self>) {
        let work = Work::over([x.shape, d_out.shape, d_x.shape]);
        self.kernel("geglu_backward", work, || self.run_geglu_backward(x.into(), d_out.into(), d_x.into()));
    }

    fn tanh_backward(&self, x: Mat<Self>, d: MatMut<Self>) {
        self.kernel("tanh_backward", Work::over([x.shape; 3]), || self.run_tanh_backward(x.into(), d.into()));
    }

    fn layer_norm_backward(
        &self,
        x: Mat<Self>,
        norm: Norm<Self>,
        d_out: Mat<Self>,
        d_x: MatMut<Self>,
        d_gain: MatMut<Self>,
    ) {
        self.kernel("layer_norm_backward", Work::over([x.shape; 3]), || {
            self.run_layer_norm_backward(x.into(), norm, d_out.into(), d_x.into(), d_gain.into());
        });
    }

    fn self_attention_backward(
        &self,
        attention: SelfAttention<Self>,
        d_out: Mat<Self>,
        d_qkv: MatMut<Self>,
        d_relative: Option<MatMut<Self>>,
    ) {
        let work = self_attention_work(attention, 5, 6) + Work::over([attention.qkv.shape, d_out.shape, d_qkv.shape]);
        self.kernel("self_attention_backward", work, || {
            self.run_self_attention_backward(attention, d_out.into(), d_qkv.into(), d_relative.map(Into::into));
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
        let work = self.bigru_work(gru) + Work::over([saved.shape, d_states.shape, d_recurrent.shape]);
        self.kernel("bigru_backward", work, || {
            self.run_bigru_backward(gru, saved.into(), d_states.into(), d_gates.into(), d_recurrent.into());
        });
    }

    fn lstm_backward(&self, lstm: &Lstm<Self>, saved: Mat<Self>, d_states: Mat<Self>, gates: MatMut<Self>) {
        let work = self.lstm_work(lstm) + Work::over([saved.shape, d_states.shape, gates.shape, gates.shape]);
        self.kernel("lstm_backward", work, || {
            self.run_lstm_backward(lstm, saved.into(), d_states.into(), gates.into())
        });
    }

    fn rectifier_backward(
        &self,
        rectifier: &Rectifier<Self>,
        out: Mat<Self>,
        d_out: Mat<Self>,
        d_product: MatMut<Self>,
    ) {
        self.kernel("rectifier_backward", Work::over([out.shape; 3]), || {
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
        let work = self.convolution_work(convolution).times(2) + Work::over([x.shape, d_product.shape, d_x.shape]);
        self.kernel("convolve_backward", work, || {
            self.run_convolve_backward(convolution, x.into(), d_product.into(), d_weight.into(), write, d_x.into())
        });
    }

    fn sum_bags_backward(&self, d_out: Mat<Self>, rows: &Vec<u32>, bags: &Sequences<Self>, d_table: MatMut<Self>) {
        let work = Work::over([Shape { rows: 2 * rows.len(), ..d_table.shape }, d_out.shape]);
        self.kernel("sum_bags_backward", work, || self.run_sum_bags_backward(d_out.into(), rows, bags, d_table.into()));
    }

    fn max_pool_backward(&self, x: Mat<Self>, sequences: &Sequences<Self>, d_out: Mat<Self>, d_x: MatMut<Self>) {
        let work = Work::over([x.shape, d_out.shape, d_x.shape]);
        self.kernel("max_pool_backward", work, || {
            self.run_max_pool_backward(x.into(), sequences, d_out.into(), d_x.into())
        });
    }

    fn decoders_backward(&self, runs: Vec<DecoderBackward<Self>>) {
        let work = runs.iter().fold(Work::default(), |work, run| {
            work + self.weight_work(run.saved.rows(), run.pass.recurrent.weight)
                + attention_work(run.pass).times(2)
                + Work::over([run.saved.shape])
        });
        self.kernel("decoder_backward", work, || self.run_decoders_backward(runs));
    }

    fn softmax_loss(&self, logits: MatMut<Self>, targets: RowTargets<Self>, scale: f32, losses: MatMut<Self>) {
        self.kernel("softmax_loss", Work::over([logits.shape; 2]), || {
            self.run_softmax_loss(logits.into(), targets, scale, losses.into())
        });
    }

    fn crf_loss(
        &self,
        crf: CrfParams<Self>,
        emissions: MatMut<Self>,
        targets: RowTargets<Self>,
        scale: f32,
        out: CrfOutput<Self>,
    ) {
        self.kernel("crf_loss", Work::over([emissions.shape; 2]), || {
            self.run_crf_loss(crf, emissions.into(), targets, scale, out)
        });
    }

    fn span_scores_backward(
        &self,
        biaffine: Biaffine<Self>,
        d_out: Mat<Self>,
        d_forms: MatMut<Self>,
        d_ends: MatMut<Self>,
    ) {
        let work = span_work(&biaffine, d_out.shape).times(2);
        self.kernel("span_scores_backward", work, || {
            self.run_span_scores_backward(biaffine, d_out.into(), d_forms.into(), d_ends.into());
        });
    }

    fn sum_squares(&self, x: Mat<Self>, total: MatMut<Self>) {
        self.kernel("sum_squares", Work::over([x.shape]), || {
            ViewMut::from(total).row(0)[0] += self.run_sum_squares(View::from(x).row(0))
        });
    }

    fn sum_squares_rows(&self, x: Mat<Self>, rows: &Vec<u32>, total: MatMut<Self>) {
        let work = Work::over([Shape { rows: rows.len(), ..x.shape }]);
        self.kernel("sum_squares_rows", work, || {
            ViewMut::from(total).row(0)[0] += self.run_sum_squares_rows(x.into(), rows)
        });
    }

    fn adam(&self, step: AdamStep, state: AdamState<Self>) {
        let work = Work::over([state.weights.shape; 8]);
        self.kernel("adam", work, || self.run_adam(step, state));
    }

    fn adam_rows(&self, step: AdamStep, rows: &Vec<u32>, state: AdamState<Self>) {
        let work = Work::over([Shape { rows: rows.len(), ..state.weights.shape }; 8]);
        self.kernel("adam_rows", work, || self.run_adam_rows(step, rows, state));
    }
}
