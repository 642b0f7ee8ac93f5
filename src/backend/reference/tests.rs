//! The reference's backward operations against finite differences of its forward ones, and its searches against each
//! other.

use super::math::{dot, log_softmax, product, row};
use super::*;
use crate::backend::random::Random;
use crate::backend::{
    AdamState, AdamStep, Attend, AttendGradients, CHOOSE, DecoderBackward, DecoderOutput, Direction, GRU_SAVED,
    MAX_BEAM, Matrix, Recurrent, RowTargets, SAVED_STATE, Shape, Training, offset_count,
};

type Plain = Matrix<Reference>;

fn random(name: &str, rows: usize, cols: usize) -> Plain {
    let random = Random::new(1).named(name);
    Matrix::from_host(&Reference, rows, cols, &(0..rows * cols).map(|index| random.signed(index)).collect::<Vec<_>>())
}

fn filled(rows: usize, cols: usize, value: f64) -> Plain {
    Matrix { data: std::iter::repeat_n(value, rows * cols).collect(), shape: Shape::dense(0, rows, cols) }
}

fn unwritten(rows: usize, cols: usize) -> Plain {
    filled(rows, cols, f64::NAN)
}

fn zeros_like(x: &Plain) -> Plain {
    filled(x.rows(), x.cols(), 0.0)
}

fn weight(values: &Plain) -> Weight<'_, Reference> {
    Weight { values: values.view(), prepared: None }
}

/// Holds every value of every gradient to the central difference of `loss`.
fn assert_gradients<const N: usize>(mut inputs: [Plain; N], gradients: [Plain; N], loss: impl Fn(&[Plain; N]) -> f64) {
    const STEP: f64 = 1e-5;
    for (input, gradient) in gradients.iter().enumerate() {
        assert_eq!(gradient.shape, inputs[input].shape);
        for (index, &analytic) in gradient.data.iter().enumerate() {
            let value = inputs[input].data[index];
            let [above, below] = [STEP, -STEP].map(|step| {
                inputs[input].data[index] = value + step;
                loss(&inputs)
            });
            inputs[input].data[index] = value;
            let numeric = (above - below) / (2.0 * STEP);
            assert!((analytic - numeric).abs() < 1e-7, "input {input}[{index}]: {analytic}, not {numeric}");
        }
    }
}

#[test]
fn linear_gradients() {
    let inputs = [random("x", 4, 3), random("weight", 5, 3), random("bias", 1, 5)];
    let d_out = random("d_out", 4, 5);
    let [mut d_x, mut d_weight, mut d_bias] = inputs.each_ref().map(zeros_like);
    Reference.linear_input_gradient(d_out.view(), inputs[1].view(), Write::Set, d_x.view_mut());
    Reference.linear_weight_gradient(d_out.view(), inputs[0].view(), d_weight.view_mut());
    Reference.sum_rows(d_out.view(), d_bias.view_mut());
    assert_gradients(inputs, [d_x, d_weight, d_bias], |[x, values, bias]| {
        let mut out = unwritten(4, 5);
        Reference.linear(x.view(), weight(values), Epilogue::Bias(bias.view()), out.view_mut());
        dot(&out.data, &d_out.data)
    });
}

#[test]
fn gather_gradient() {
    let (table, rows, d_out) = (random("table", 4, 3), vec![2, 0, 2, 3, 2], random("d_out", 5, 3));
    let mut d_table = zeros_like(&table);
    Reference.scatter_add(d_out.view(), &rows, d_table.view_mut());
    assert_gradients([table], [d_table], |[table]| {
        let mut out = unwritten(5, 3);
        Reference.gather(table.view(), &rows, Write::Set, out.view_mut());
        dot(&out.data, &d_out.data)
    });
}

#[test]
fn sum_bags_gradient() {
    let (table, rows, d_out) = (random("table", 4, 3), vec![2, 0, 2, 3, 2], random("d_out", 3, 3));
    let bags = Sequences::new(&Reference, [3, 0, 2]);
    let mut d_table = zeros_like(&table);
    Reference.sum_bags_backward(d_out.view(), &rows, &bags, d_table.view_mut());
    assert_gradients([table], [d_table], |[table]| {
        let mut out = unwritten(3, 3);
        Reference.sum_bags(table.view(), &rows, &bags, out.view_mut());
        dot(&out.data, &d_out.data)
    });
}

#[test]
fn gelu_gradient() {
    let x = Matrix::from_host(&Reference, 1, 7, &[-6.0, -2.0, -0.5, 0.0, 0.3, 1.0, 4.0]);
    let (d_out, mut d_x) = (random("d_out", 1, 7), random("d_out", 1, 7));
    Reference.gelu_backward(x.view(), d_x.view_mut());
    assert_gradients([x], [d_x], |[x]| {
        let mut out = unwritten(1, 7);
        Reference.gelu(x.view(), out.view_mut());
        dot(&out.data, &d_out.data)
    });
}

#[test]
fn layer_norm_gradients() {
    let (inputs, bias, d_out) =
        ([random("x", 3, 5), random("gain", 1, 5)], random("bias", 1, 5), random("d_out", 3, 5));
    let (mut d_x, mut d_gain) = (unwritten(3, 5), filled(1, 5, 0.0));
    let norm = Norm { gain: inputs[1].view(), bias: Some(bias.view()), epsilon: 0.01 };
    Reference.layer_norm_backward(inputs[0].view(), norm, d_out.view(), d_x.view_mut(), d_gain.view_mut());
    assert_gradients(inputs, [d_x, d_gain], |[x, gain]| {
        let mut out = unwritten(3, 5);
        Reference.layer_norm(
            x.view(),
            Norm { gain: gain.view(), bias: Some(bias.view()), epsilon: 0.01 },
            out.view_mut(),
        );
        dot(&out.data, &d_out.data)
    });
}

#[test]
fn softmax_loss_gradient() {
    let run = |logits: &Plain| {
        let (mut logits, mut losses) = (Matrix { data: logits.data.clone(), shape: logits.shape }, unwritten(3, 1));
        let sets = Matrix::from_host(&Reference, 1, 5, &[1.0, 0.0, 0.0, 1.0, 1.0]);
        Reference.softmax_loss(
            logits.view_mut(),
            RowTargets { labels: &vec![4, 5, 2], sets: sets.view() },
            0.7,
            losses.view_mut(),
        );
        (losses.data.iter().sum(), logits)
    };
    let logits = random("logits", 3, 5);
    let (_, d_logits) = run(&logits);
    assert_gradients([logits], [d_logits], |[logits]| run(logits).0);
}

const LENGTHS: [usize; 4] = [4, 0, 1, 3];
const ROWS: usize = 8;
const D: usize = 3;
const LABELS: usize = 2;
const EXTRA: usize = 4;

#[test]
fn self_attention_gradients() {
    let sequences = &Sequences::new(&Reference, LENGTHS);
    let mask = Some(Dropout::new(Random::new(2), 0.3));
    for (dropout, window, is_relative) in [(None, None, false), (mask, Some(1), false), (mask, None, true)] {
        let inputs = [random("qkv", ROWS, 18), random("table", offset_count(sequences.longest()), 12)];
        let (d_out, [mut d_qkv, mut d_table]) = (random("d_out", ROWS, 6), inputs.each_ref().map(zeros_like));
        let (qkv, relative) = (inputs[0].view(), is_relative.then(|| inputs[1].view()));
        let attention = SelfAttention { qkv, sequences, heads: 2, scale: 0.6, window, relative, dropout };
        let d_relative = is_relative.then(|| d_table.view_mut());
        Reference.self_attention_backward(attention, d_out.view(), d_qkv.view_mut(), d_relative);
        assert_gradients(inputs, [d_qkv, d_table], |[qkv, table]| {
            let (qkv, relative, mut out) = (qkv.view(), is_relative.then(|| table.view()), unwritten(ROWS, 6));
            let attention = SelfAttention { qkv, sequences, heads: 2, scale: 0.6, window, relative, dropout };
            Reference.self_attention(attention, out.view_mut());
            dot(&out.data, &d_out.data)
        });
    }
}

/// The gradients of a recurrent weight and its bias, as a layer makes them.
fn recurrent_gradients(d_recurrent: Mat<Reference>, saved: Mat<Reference>) -> [Plain; 2] {
    let (mut d_weight, mut d_bias) = (filled(d_recurrent.cols(), D, 0.0), filled(1, 3 * D, 0.0));
    let before = saved.columns(SAVED_STATE * D..(SAVED_STATE + 1) * D);
    Reference.linear_weight_gradient(d_recurrent, before, d_weight.view_mut());
    Reference.sum_rows(d_recurrent.columns(0..3 * D), d_bias.view_mut());
    [d_weight, d_bias]
}

#[test]
fn bigru_gradients() {
    fn gru<'a>([gates, w0, b0, w1, b1]: &'a [Plain; 5], sequences: &'a Sequences<Reference>) -> BiGru<'a, Reference> {
        let recurrent =
            [(w0, b0), (w1, b1)].map(|(values, bias)| Recurrent { weight: weight(values), bias: bias.view() });
        BiGru { gates: gates.view(), recurrent, sequences }
    }
    let sequences = Sequences::new(&Reference, LENGTHS);
    let inputs = [("gates", ROWS, 6 * D), ("w0", 3 * D, D), ("b0", 1, 3 * D), ("w1", 3 * D, D), ("b1", 1, 3 * D)];
    let inputs = inputs.map(|(name, rows, cols)| random(name, rows, cols));
    let d_states = random("d_states", ROWS, 2 * D);
    let half = GRU_SAVED * D;
    let [mut states, mut saved, mut d_gates, mut d_recurrent] =
        [2 * D, 2 * half, 6 * D, 6 * D].map(|cols| unwritten(ROWS, cols));
    let args = gru(&inputs, &sequences);
    Reference.bigru(args, states.view_mut(), Some(saved.view_mut()));
    Reference.bigru_backward(args, saved.view(), d_states.view(), d_gates.view_mut(), d_recurrent.view_mut());
    let [d_w0, d_b0] = recurrent_gradients(d_recurrent.columns(0..3 * D), saved.columns(0..half));
    let [d_w1, d_b1] = recurrent_gradients(d_recurrent.columns(3 * D..6 * D), saved.columns(half..2 * half));
    assert_gradients(inputs, [d_gates, d_w0, d_b0, d_w1, d_b1], |inputs| {
        let mut states = unwritten(ROWS, 2 * D);
        Reference.bigru(gru(inputs, &sequences), states.view_mut(), None);
        dot(&states.data, &d_states.data)
    });
}

/// A decoder's inputs: gates, recurrent weight and bias, keys, vector and values.
type DecoderInputs = [Plain; 6];

struct Decoder {
    direction: Direction,
    attends: bool,
    sequences: Sequences<Reference>,
    label_gates: Plain,
}

impl Decoder {
    fn all() -> impl Iterator<Item = Self> {
        let options = [Direction::Forward, Direction::Backward].into_iter().flat_map(|way| [(way, false), (way, true)]);
        options.map(|(direction, attends)| Self {
            direction,
            attends,
            sequences: Sequences::new(&Reference, LENGTHS),
            label_gates: random("label_gates", LABELS + 1, 3 * D),
        })
    }

    fn inputs(&self) -> DecoderInputs {
        let products = if self.attends { 4 * D } else { 3 * D };
        let shapes = [(ROWS, 3 * D), (products, D), (1, 3 * D), (ROWS, D), (1, D), (ROWS, 3 * D + EXTRA)];
        std::array::from_fn(|index| random(&index.to_string(), shapes[index].0, shapes[index].1))
    }

    fn pass<'a>(
        &'a self,
        [gates, recurrent, bias, keys, vector, values]: &'a DecoderInputs,
    ) -> DecoderPass<'a, Reference> {
        DecoderPass {
            direction: self.direction,
            sequences: &self.sequences,
            gates: gates.view(),
            label_gates: self.label_gates.view(),
            recurrent: Recurrent { weight: weight(recurrent), bias: bias.view() },
            attention: self.attends.then(|| Attend { keys: keys.view(), vector: vector.view(), values: values.view() }),
        }
    }

    /// The states, what attention mixed (zeros without it), and what was saved.
    fn run(&self, inputs: &DecoderInputs, choice: Option<Choice<Reference>>, labels: &mut Vec<u32>) -> [Plain; 3] {
        let pass = self.pass(inputs);
        let (mut states, mut mixed) = (unwritten(ROWS, D), filled(ROWS, EXTRA, 0.0));
        let mut saved = unwritten(ROWS, pass.saved_cols());
        let out = DecoderOutput {
            states: states.view_mut(),
            mixed: self.attends.then(|| mixed.view_mut()),
            saved: Some(saved.view_mut()),
        };
        Reference.decoders(vec![DecoderRun { pass, choice, labels, out }]);
        [states, mixed, saved]
    }
}

#[test]
fn decoder_gradients() {
    let labels = || vec![1, 0, 0, 1, 1, 0, 1, 1];
    let (d_states, d_mixed) = (random("d_states", ROWS, D), random("d_mixed", ROWS, EXTRA));
    for decoder in Decoder::all() {
        let inputs = decoder.inputs();
        let [_, _, saved] = decoder.run(&inputs, None, &mut labels());
        let (pass, mut d_recurrent) = (decoder.pass(&inputs), unwritten(ROWS, inputs[1].rows()));
        let start = if decoder.attends { f64::NAN } else { 0.0 };
        let [mut d_inputs, mut shares] = [7 * D + EXTRA, D].map(|cols| filled(ROWS, cols, start));
        Reference.decoders_backward(vec![DecoderBackward {
            pass,
            saved: saved.view(),
            d_states: d_states.view(),
            d_inputs: d_inputs.columns_mut(0..pass.input_cols()),
            d_recurrent: d_recurrent.view_mut(),
            attention: decoder
                .attends
                .then(|| AttendGradients { d_mixed: d_mixed.view(), d_vector: shares.view_mut() }),
        }]);
        let [d_gates, d_keys, d_values] = [0..3 * D, 3 * D..4 * D, 4 * D..7 * D + EXTRA].map(|columns| {
            let mut part = unwritten(ROWS, columns.len());
            Reference.copy(d_inputs.columns(columns), 1.0, Write::Set, part.view_mut());
            part
        });
        let [d_weight, d_bias] = recurrent_gradients(d_recurrent.view(), saved.view());
        let mut d_vector = filled(1, D, 0.0);
        Reference.sum_rows(shares.view(), d_vector.view_mut());
        assert_gradients(inputs, [d_gates, d_weight, d_bias, d_keys, d_vector, d_values], |inputs| {
            let [states, mixed, _] = decoder.run(inputs, None, &mut labels());
            dot(&states.data, &d_states.data) + dot(&mixed.data, &d_mixed.data)
        });
    }
}

#[test]
fn the_narrowest_beam_is_greedy_and_the_widest_is_exhaustive() {
    let (base, scorer, prior) =
        (random("base", ROWS, LABELS), random("scorer", LABELS, D), random("prior", ROWS, LABELS));
    // Label 1 may not follow itself.
    let transitions = Matrix::from_host(&Reference, 3, 2, &[0.0, 0.0, 0.0, f32::NEG_INFINITY, 0.0, 0.0]);
    let choice = Choice {
        base: base.view(),
        weight: weight(&scorer),
        prior: Some(prior.view()),
        transitions: transitions.view(),
    };
    let mut beam_mattered = false;
    for decoder in Decoder::all() {
        let inputs = decoder.inputs();
        let [narrowest, widest] = [1, MAX_BEAM].map(|width| {
            let mut labels = vec![CHOOSE; ROWS];
            Reference.decoder_beam(decoder.pass(&inputs), choice, width, &mut labels);
            labels
        });
        let mut greedy = vec![CHOOSE; ROWS];
        decoder.run(&inputs, Some(choice), &mut greedy);
        assert_eq!(narrowest, greedy);

        let score = |labels: &Vec<u32>| -> f64 {
            let [states, mixed, _] = decoder.run(&inputs, None, &mut labels.clone());
            let step = |i: usize| {
                let from_state = product(scorer.view(), row(states.view(), i));
                let logit = |label: usize| row(base.view(), i)[label] + from_state[label] + row(mixed.view(), i)[label];
                log_softmax(&[logit(0), logit(1)])[labels[i] as usize] + row(prior.view(), i)[labels[i] as usize]
            };
            (0..ROWS).map(step).sum()
        };
        let is_allowed = |labels: &Vec<u32>| {
            decoder.sequences.ranges().all(|rows| labels[rows].windows(2).all(|pair| pair != [1, 1]))
        };
        let paths = (0..1 << ROWS).map(|bits: u32| (0..ROWS).map(|i| bits >> i & 1).collect()).filter(is_allowed);
        assert_eq!(Some(&widest), paths.max_by(|a, b| score(a).total_cmp(&score(b))).as_ref());
        beam_mattered |= widest != greedy;
    }
    assert!(beam_mattered, "these inputs do not tell a beam from greedy search");
}

/// The expected weights are from `torch.optim.NAdam`, with a `momentum_decay` of 1e9, which keeps β₁ constant.
#[test]
fn nadam_takes_pytorchs_steps() {
    let mut weights = Matrix::from_host(&Reference, 1, 3, &[1.0, -2.0, 0.5]);
    let (mut first, mut second) = (zeros_like(&weights), zeros_like(&weights));
    for t in 1..=5 {
        let step = AdamStep {
            rate: 0.1,
            beta1: 0.9,
            beta2: 0.99,
            epsilon: 1e-8,
            correction1: 1.0 - 0.9f32.powi(t),
            correction2: 1.0 - 0.99f32.powi(t),
            gradient_scale: 1.0,
            l2: 0.1,
            decay: 0.0,
            nesterov: Some(1.0 - 0.9f32.powi(t + 1)),
        };
        let mut gradients = Matrix::from_host(&Reference, 1, 3, &[1.0, -0.5 * t as f32, 3.0 - t as f32]);
        let [weights, gradients, first_moments, second_moments] =
            [&mut weights, &mut gradients, &mut first, &mut second].map(Matrix::view_mut);
        Reference.adam(step, AdamState { weights, gradients, first_moments, second_moments });
    }
    let expected = [0.423456, -1.381725, 0.249897];
    assert!(
        weights.data.iter().zip(expected).all(|(weight, expected)| (weight - expected).abs() < 5e-6),
        "{:?}",
        weights.data
    );
}
