//! Cases for a transformer's operations on the matrices that a back end gives it, and for those that fuse two.

use super::linear::unit_scale;
use super::optimizer::ADAM;
use super::{Rig, SUMMED, Table};
use crate::backend::*;

pub fn forward<B: Backend>(table: &mut Table<B>) {
    // Each rounding on the way adds to the error.
    let limit = |roundings: f64| SUMMED + roundings * table.tolerance.rounding_error();
    let [once, twice, thrice] = [1.0, 2.0, 3.0].map(limit);

    for size @ [rows, inputs, outputs] in
        [[0, 8, 8], [3, 35, 9], [7, 40, 24], [33, 776, 72], [17, 1024, 8], [70, 64, 40]]
    {
        for is_held in [true, false] {
            let name = format!("{rows} rows, {inputs} to {outputs}{}", if is_held { "" } else { ", from f32" });
            case!(table, "norm_linear", name, twice, |rig| norm_linear(rig, size, is_held));
        }
    }
    for size @ [rows, width, wide] in [[0, 8, 8], [5, 24, 40], [33, 72, 1064], [9, 7, 33], [70, 40, 72]] {
        let name = format!("{rows} rows of {width}, through {wide}");
        case!(table, "norm_feed_forward", name, thrice, |rig| norm_feed_forward(rig, size));
    }
    case!(table, "layers_in_a_row", "5 rows of 40".to_owned(), thrice, |rig| layers_in_a_row(rig));

    let shapes: [(&[usize], usize, usize, Option<usize>); 7] = [
        (&[], 2, 8, None),
        (&[9, 0, 3], 4, 6, None),
        (&[7, 0, 1, 33], 3, 8, Some(3)),
        (&[150, 64], 2, 64, None),
        (&[270, 5], 1, 24, Some(20)),
        (&[260], 1, 8, None),
        (&[17], 1, 72, None),
    ];
    for (lengths, heads, size, window) in shapes {
        let name = format!("{lengths:?}, {heads} heads of {size}, window {window:?}");
        case!(table, "rotary_attention", name, thrice, |rig| rotary_attention(rig, lengths, [heads, size], window));
    }
    for (rows, cols) in [(0, 8), (3, 6), (7, 12), (7, 40), (5, 1032)] {
        case!(table, "activations", format!("{rows}×{cols}"), once, |rig| pointwise(rig, rows, cols));
    }
}

pub fn backward<B: Training>(table: &mut Table<B>) {
    let once = SUMMED + table.tolerance.rounding_error();
    for (rows, cols) in [(0, 8), (3, 6), (7, 12), (37, 40), (5, 1032)] {
        case!(table, "activations_backward", format!("{rows}×{cols}"), once, |rig| pointwise_backward(
            rig, rows, cols
        ));
    }
    for (lengths, heads, size) in [(&[9, 0, 3][..], 4, 6), (&[7, 0, 1, 33], 3, 8), (&[70, 3], 2, 64)] {
        let (name, limit) = (format!("{lengths:?}, {heads} heads of {size}"), 3.0 * once);
        case!(table, "typed_attention_backward", name, limit, |rig| attention_backward(rig, lengths, heads, size));
    }
    for size @ [rows, inputs, outputs] in [[5, 35, 16], [5, 40, 24], [70, 72, 136]] {
        let name = format!("{rows} rows, {inputs} to {outputs}");
        case!(table, "linear_after_adam", name, once, |rig| linear_after_adam(rig, size));
    }
}

fn held<B: Backend>(rig: &Rig<B>, rows: usize, cols: usize) -> Matrix<B> {
    rig.backend.activation(Activation { role: Role::Product, rows, cols, training: false })
}

/// Its values are exact in the back end's format.
fn held_input<B: Backend>(rig: &mut Rig<B>, rows: usize, cols: usize, scale: f32) -> Matrix<B> {
    let (values, mut x) = (rig.operand(rows, cols, scale), held(rig, rows, cols));
    rig.backend.cast(values.view(), x.view_mut());
    x
}

fn compare<B: Backend>(rig: &mut Rig<B>, name: &'static str, x: &Matrix<B>) {
    let mut floats = rig.output(x.rows(), x.cols());
    rig.backend.cast(x.view(), floats.view_mut());
    rig.compare(name, &floats);
}

struct Layer<B: Backend> {
    weight: Matrix<B>,
    prepared: B::Prepared,
    bias: Matrix<B>,
}

impl<B: Backend> Layer<B> {
    fn new(rig: &mut Rig<B>, inputs: usize, outputs: usize) -> Self {
        let weight = rig.operand(outputs, inputs, unit_scale(inputs) / 2.0);
        Self { weight, prepared: B::Prepared::default(), bias: rig.input(1, outputs, 1.0) }
    }

    fn dense(&self) -> Dense<'_, B> {
        Dense { weight: Weight { values: self.weight.view(), prepared: Some(&self.prepared) }, bias: self.bias.view() }
    }
}

fn norm_linear<B: Backend>(rig: &mut Rig<B>, [rows, inputs, outputs]: [usize; 3], is_held: bool) {
    // A mean far above the spread, which one pass over the row would lose.
    let far: Vec<f32> = rig.values(rows * inputs, 2.0).iter().map(|value| value + 30.0).collect();
    let x = if is_held { held_input(rig, rows, inputs, 2.0) } else { rig.input_of(rows, inputs, &far) };
    let ([gain, bias], layer) = ([(); 2].map(|()| rig.input(1, inputs, 1.0)), Layer::new(rig, inputs, outputs));
    let norm = Norm { gain: gain.view(), bias: is_held.then(|| bias.view()), epsilon: 1e-2 };
    let (mut normed, mut out, dense) = (held(rig, rows, inputs), held(rig, rows, outputs), layer.dense());
    let input = Normalised { x: x.view(), norm, out: normed.view_mut() };
    rig.backend.norm_linear(input, dense.weight, Epilogue::Bias(dense.bias), out.view_mut());
    compare(rig, "normed", &normed);
    compare(rig, "out", &out);
}

fn norm_feed_forward<B: Backend>(rig: &mut Rig<B>, [rows, width, wide]: [usize; 3]) {
    let (x, [gain, bias]) = (held_input(rig, rows, width, 2.0), [(); 2].map(|()| rig.input(1, width, 1.0)));
    let layers = [Layer::new(rig, width, wide), Layer::new(rig, wide, width)];
    let norm = Norm { gain: gain.view(), bias: Some(bias.view()), epsilon: 1e-2 };
    let (mut normed, mut out) = (held(rig, rows, width), held(rig, rows, width));
    let input = Normalised { x: x.view(), norm, out: normed.view_mut() };
    rig.backend.norm_feed_forward(input, layers.each_ref().map(Layer::dense), out.view_mut());
    compare(rig, "out", &out);
}

/// Enough short launches, and often enough, for a GPU to send them as a graph in which they overlap. Each changes the
/// sum only a little, so that the roundings do not pile up.
fn layers_in_a_row<B: Backend>(rig: &mut Rig<B>) {
    let (rows, width) = (5, 40);
    let (values, prepared) = (rig.operand(width, width, 0.05), B::Prepared::default());
    let weight = Weight { values: values.view(), prepared: Some(&prepared) };
    for name in ["the first run", "the second run", "the third run"] {
        let mut x = rig.operand(rows, width, 1.0);
        for _ in 0..10 {
            let mut sum = Matrix::new(rig.backend, rows, width);
            rig.backend.linear(x.view(), weight, Epilogue::Residual(x.view()), sum.view_mut());
            x = sum;
        }
        rig.compare_view(name, x.view());
    }
}

fn rotary_attention<B: Backend>(rig: &mut Rig<B>, lengths: &[usize], [heads, size]: [usize; 2], window: Option<usize>) {
    let sequences = &rig.sequences(lengths);
    let (mut qkv, table) = (held_input(rig, sequences.rows(), 3 * heads * size, 2.0), rig.input(11, size, 1.0));
    let positions = &rig.backend.upload_ints(&rig.indices(sequences.rows(), table.rows()));
    let (rotary, scale) = (Rotary { table: table.view(), positions, inverse: false }, 1.0 / (size as f32).sqrt());
    let mut out = held(rig, sequences.rows(), heads * size);
    let attention = RotaryAttention { qkv: qkv.view_mut(), rotary, sequences, heads, scale, window };
    rig.backend.rotary_attention(attention, out.view_mut());
    compare(rig, "out", &out);
}

fn pointwise<B: Backend>(rig: &mut Rig<B>, rows: usize, cols: usize) {
    let (x, wide) = (held_input(rig, rows, cols, 3.0), held_input(rig, rows, 2 * cols, 3.0));
    let (mut out, picked) = (held(rig, rows, cols), rig.backend.upload_ints(&rig.indices(rows, rows.max(1))));
    rig.backend.gelu(x.view(), out.view_mut());
    compare(rig, "out after GELU", &out);
    rig.backend.geglu(wide.view(), out.view_mut());
    compare(rig, "out after GeGLU", &out);
    rig.backend.gather(x.view(), &picked, Write::Set, out.view_mut());
    compare(rig, "out after picking", &out);
    rig.backend.copy(x.view(), 0.5, Write::Add, out.view_mut());
    compare(rig, "out added to", &out);
    rig.backend.dropout(rig.dropout(0.3), out.view_mut());
    compare(rig, "out after dropout", &out);
}

fn pointwise_backward<B: Training>(rig: &mut Rig<B>, rows: usize, cols: usize) {
    let [x, mut d, wide] = [cols, cols, 2 * cols].map(|cols| held_input(rig, rows, cols, 2.0));
    let (mut d_wide, mut total) = (held(rig, rows, 2 * cols), rig.updated(1, cols, 1.0));
    rig.backend.sum_rows(d.view(), total.view_mut());
    rig.compare("total", &total);
    rig.backend.geglu_backward(wide.view(), d.view(), d_wide.view_mut());
    compare(rig, "d_x of GeGLU", &d_wide);
    rig.backend.gelu_backward(x.view(), d.view_mut());
    compare(rig, "d_x of GELU", &d);

    let (gain, d_out, mut d_x) = (rig.input(1, cols, 1.0), rig.input(rows, cols, 1.0), rig.output(rows, cols));
    let norm = Norm { gain: gain.view(), bias: None, epsilon: 1e-2 };
    let branch = Branch { dropout: Some(rig.dropout(0.3)), gradient: d.view_mut() };
    rig.backend.residual_norm_backward(x.view(), norm, d_out.view(), [d_x.view_mut(), total.view_mut()], branch);
    rig.compare("d_x of the norm", &d_x);
    rig.compare("d_gain", &total);
    compare(rig, "the branch's gradient", &d);
}

fn attention_backward<B: Training>(rig: &mut Rig<B>, lengths: &[usize], heads: usize, size: usize) {
    let (sequences, width, scale) = (&rig.sequences(lengths), heads * size, 1.0 / (size as f32).sqrt());
    let (qkv, d_out) =
        (held_input(rig, sequences.rows(), 3 * width, 2.0), held_input(rig, sequences.rows(), width, 1.0));
    let (mut d_qkv, dropout) = (held(rig, sequences.rows(), 3 * width), Some(rig.dropout(0.3)));
    let attention = SelfAttention { qkv: qkv.view(), sequences, heads, scale, window: None, relative: None, dropout };
    rig.backend.self_attention_backward(attention, d_out.view(), d_qkv.view_mut(), None);
    compare(rig, "d_qkv", &d_qkv);
}

/// The step is as large as the weights, so a rounded copy that it left behind would show.
fn linear_after_adam<B: Training>(rig: &mut Rig<B>, [rows, inputs, outputs]: [usize; 3]) {
    let (shape, rate) = (Shape::dense(16, outputs, inputs), unit_scale(inputs) / 3.0);
    let len = shape.end().next_multiple_of(16);
    let mut flat = Matrix::trained(rig.backend, &rig.values(len, rate));
    let [mut gradients, mut first, mut second] =
        [rig.updated(1, len, 1.0), Matrix::zeros(rig.backend, 1, len), Matrix::zeros(rig.backend, 1, len)];
    let (x, d_out) = (held_input(rig, rows, inputs, 1.0), held_input(rig, rows, outputs, 0.5));
    for names in [["out", "d_x"], ["out after a step", "d_x after a step"]] {
        let (values, mut out, mut d_x) =
            (Mat { data: &flat.data, shape }, rig.output(rows, outputs), rig.output(rows, inputs));
        rig.backend.linear(x.view(), Weight { values, prepared: None }, Epilogue::Set, out.view_mut());
        rig.backend.linear_input_gradient(d_out.view(), values, Write::Set, d_x.view_mut());
        rig.compare(names[0], &out);
        rig.compare(names[1], &d_x);
        let [weights, gradients, first_moments, second_moments] =
            [&mut flat, &mut gradients, &mut first, &mut second].map(Matrix::view_mut);
        rig.backend.adam(AdamStep { rate, ..ADAM }, AdamState { weights, gradients, first_moments, second_moments });
    }
}
