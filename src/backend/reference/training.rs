//! The backward operations and the optimiser's step.

use super::math::{
    add_scaled, dot, gelu_slope, log_sum_exp, mean, normalized, row, row_mut, softmax, store, transposed_matvec,
};
use super::values::{read_row, write_row};
use super::{Reference, activation, attention, convolution, crf, decoding, lstm, recurrent, spans};
use crate::backend::{
    AdamState, AdamStep, BiGru, Biaffine, Convolution, CrfOutput, CrfParams, DecoderBackward, Lstm, Mat, MatMut, Norm,
    Rectifier, RowTargets, SelfAttention, Sequences, Training, Write,
};

impl Training for Reference {
    fn linear_input_gradient(&self, d_out: Mat<Self>, weight: Mat<Self>, write: Write, mut d_x: MatMut<Self>) {
        assert_eq!(d_out.rows(), d_x.rows());
        for i in 0..d_out.rows() {
            write_row(&mut d_x, i, write, transposed_matvec(weight, &read_row(d_out, i)));
        }
    }

    fn linear_weight_gradient(&self, d_out: Mat<Self>, x: Mat<Self>, mut d_weight: MatMut<Self>) {
        assert_eq!((d_out.rows(), d_out.cols()), (x.rows(), d_weight.rows()));
        for i in 0..x.rows() {
            let inputs = read_row(x, i);
            for (j, d) in read_row(d_out, i).into_iter().enumerate() {
                add_scaled(row_mut(&mut d_weight, j), d, &inputs);
            }
        }
    }

    fn sum_rows(&self, x: Mat<Self>, mut total: MatMut<Self>) {
        for i in 0..x.rows() {
            add_scaled(row_mut(&mut total, 0), 1.0, row(x, i));
        }
    }

    fn scatter_add(&self, d_out: Mat<Self>, rows: &Vec<u32>, mut d_table: MatMut<Self>) {
        assert_eq!(rows.len(), d_out.rows());
        for (i, &target) in rows.iter().enumerate() {
            add_scaled(row_mut(&mut d_table, target as usize), 1.0, row(d_out, i));
        }
    }

    fn gelu_backward(&self, x: Mat<Self>, mut d: MatMut<Self>) {
        assert_eq!((x.rows(), x.cols()), (d.rows(), d.cols()));
        for i in 0..x.rows() {
            for (d, &x) in row_mut(&mut d, i).iter_mut().zip(row(x, i)) {
                *d *= gelu_slope(x);
            }
        }
    }

    fn geglu_backward(&self, x: Mat<Self>, d_out: Mat<Self>, d_x: MatMut<Self>) {
        activation::geglu_backward(x, d_out, d_x);
    }

    fn tanh_backward(&self, x: Mat<Self>, d: MatMut<Self>) {
        activation::tanh_backward(x, d);
    }

    fn layer_norm_backward(
        &self,
        x: Mat<Self>,
        norm: Norm<Self>,
        d_out: Mat<Self>,
        mut d_x: MatMut<Self>,
        mut d_gain: MatMut<Self>,
    ) {
        assert_eq!((d_out.rows(), d_x.rows()), (x.rows(), x.rows()));
        let cols = x.cols();
        for i in 0..x.rows() {
            let (unit, deviation) = normalized(row(x, i), norm.epsilon);
            let d_unit: Vec<f64> = (0..cols).map(|j| row(d_out, i)[j] * row(norm.gain, 0)[j]).collect();
            let (shift, stretch) = (mean(&d_unit), dot(&d_unit, &unit) / cols as f64);
            store(&mut d_x, i, Write::Set, (0..cols).map(|j| (d_unit[j] - shift - unit[j] * stretch) / deviation));
            store(&mut d_gain, 0, Write::Add, (0..cols).map(|j| row(d_out, i)[j] * unit[j]));
        }
    }

    fn self_attention_backward(
        &self,
        attention: SelfAttention<Self>,
        d_out: Mat<Self>,
        d_qkv: MatMut<Self>,
        d_relative: Option<MatMut<Self>>,
    ) {
        attention::backward(attention, d_out, d_qkv, d_relative);
    }

    fn bigru_backward(
        &self,
        gru: BiGru<Self>,
        saved: Mat<Self>,
        d_states: Mat<Self>,
        d_gates: MatMut<Self>,
        d_recurrent: MatMut<Self>,
    ) {
        recurrent::bigru_backward(gru, saved, d_states, d_gates, d_recurrent);
    }

    fn lstm_backward(&self, lstm: &Lstm<Self>, saved: Mat<Self>, d_states: Mat<Self>, gates: MatMut<Self>) {
        lstm::backward(lstm, saved, d_states, gates);
    }

    fn rectifier_backward(
        &self,
        rectifier: &Rectifier<Self>,
        out: Mat<Self>,
        d_out: Mat<Self>,
        d_product: MatMut<Self>,
    ) {
        convolution::rectifier_backward(rectifier, out, d_out, d_product);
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
        convolution::backward(convolution, x, d_product, d_weight, write, d_x);
    }

    fn sum_bags_backward(&self, d_out: Mat<Self>, rows: &Vec<u32>, bags: &Sequences<Self>, mut d_table: MatMut<Self>) {
        for (s, bag) in bags.ranges().enumerate() {
            for &target in &rows[bag] {
                add_scaled(row_mut(&mut d_table, target as usize), 1.0, row(d_out, s));
            }
        }
    }

    fn max_pool_backward(&self, x: Mat<Self>, sequences: &Sequences<Self>, d_out: Mat<Self>, d_x: MatMut<Self>) {
        convolution::max_pool_backward(x, sequences, d_out, d_x);
    }

    fn decoders_backward(&self, runs: Vec<DecoderBackward<Self>>) {
        runs.into_iter().for_each(decoding::backward);
    }

    fn softmax_loss(&self, mut logits: MatMut<Self>, targets: RowTargets<Self>, scale: f32, mut losses: MatMut<Self>) {
        assert_eq!((logits.rows(), losses.rows()), (targets.labels.len(), targets.labels.len()));
        let scale = f64::from(scale);
        for i in 0..logits.rows() {
            let all = row(logits.view(), i).to_vec();
            let agreeing = crf::agreeing(&all, &targets, i);
            row_mut(&mut losses, i)[0] = scale * (log_sum_exp(&all) - log_sum_exp(&agreeing));
            store(
                &mut logits,
                i,
                Write::Set,
                softmax(&all).iter().zip(softmax(&agreeing)).map(|(p, q)| scale * (p - q)),
            );
        }
    }

    fn crf_loss(
        &self,
        crf: CrfParams<Self>,
        emissions: MatMut<Self>,
        targets: RowTargets<Self>,
        scale: f32,
        out: CrfOutput<Self>,
    ) {
        crf::loss(crf, emissions, targets, scale.into(), out);
    }

    fn span_scores_backward(
        &self,
        biaffine: Biaffine<Self>,
        d_out: Mat<Self>,
        d_forms: MatMut<Self>,
        d_ends: MatMut<Self>,
    ) {
        spans::backward(biaffine, d_out, d_forms, d_ends);
    }

    fn sum_squares(&self, x: Mat<Self>, mut total: MatMut<Self>) {
        assert_eq!(x.rows(), 1);
        row_mut(&mut total, 0)[0] += dot(row(x, 0), row(x, 0));
    }

    fn sum_squares_rows(&self, x: Mat<Self>, rows: &Vec<u32>, mut total: MatMut<Self>) {
        row_mut(&mut total, 0)[0] += rows.iter().map(|&i| dot(row(x, i as usize), row(x, i as usize))).sum::<f64>();
    }

    fn adam(&self, step: AdamStep, state: AdamState<Self>) {
        assert_eq!(state.weights.rows(), 1);
        self.adam_rows(step, &vec![0], state);
    }

    fn adam_rows(&self, step: AdamStep, rows: &Vec<u32>, mut state: AdamState<Self>) {
        let [rate, beta1, beta2, epsilon] = [step.rate, step.beta1, step.beta2, step.epsilon].map(f64::from);
        let [correction1, correction2] = [step.correction1, step.correction2].map(f64::from);
        let [gradient_scale, l2, decay] = [step.gradient_scale, step.l2, step.decay].map(f64::from);
        for i in rows.iter().map(|&i| i as usize) {
            let (w, gradients) = (row_mut(&mut state.weights, i), row_mut(&mut state.gradients, i));
            let (m, v) = (row_mut(&mut state.first_moments, i), row_mut(&mut state.second_moments, i));
            for k in 0..w.len() {
                let g = gradient_scale * gradients[k] + l2 * w[k];
                m[k] = beta1 * m[k] + (1.0 - beta1) * g;
                v[k] = beta2 * v[k] + (1.0 - beta2) * g * g;
                let momentum = match step.nesterov {
                    Some(next) => beta1 * m[k] / f64::from(next) + (1.0 - beta1) * g / correction1,
                    None => m[k] / correction1,
                };
                w[k] = (1.0 - rate * decay) * w[k] - rate * momentum / ((v[k] / correction2).sqrt() + epsilon);
            }
            gradients.fill(0.0);
        }
    }
}
