//! Cases for the matmuls.

use std::fmt::{self, Display};

use super::{Rig, SUMMED, Table, Tolerance};
use crate::backend::{Backend, Epilogue, FeedForward, Training, Weight, Write};

#[derive(Clone, Copy)]
struct Size {
    rows: usize,
    inputs: usize,
    outputs: usize,
}

const fn size(rows: usize, inputs: usize, outputs: usize) -> Size {
    Size { rows, inputs, outputs }
}

impl Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} rows, {} to {}", self.rows, self.inputs, self.outputs)
    }
}

/// These meet every option.
const SMALL: [Size; 6] =
    [size(0, 7, 33), size(1, 1, 1), size(1, 250, 163), size(7, 33, 50), size(33, 50, 7), size(17, 800, 70)];
/// These cross the edges of cache blocks and tiles, and take the options in turn.
const LARGE: [Size; 11] = [
    size(50, 163, 250),
    size(163, 7, 513),
    size(513, 30, 33),
    size(301, 775, 135),
    size(33, 1543, 163),
    size(128, 256, 256),
    size(2, 768, 513),
    size(20, 3072, 64),
    size(140, 1543, 50),
    size(250, 1, 50),
    size(1100, 3, 70),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Finish {
    Set,
    Add,
    Bias,
    BiasGelu,
    BiasResidual,
}

const FINISHES: [Finish; 5] = [Finish::Set, Finish::Add, Finish::Bias, Finish::BiasGelu, Finish::BiasResidual];

#[derive(Clone, Copy)]
struct Case {
    size: Size,
    finish: Finish,
    prepared: bool,
    /// The inputs fit this format, so a back end that rounds to it loses nothing and the limit need not be loosened.
    format: Tolerance,
    /// The bias lies within plus or minus this.
    bias: f32,
}

pub fn forward<B: Backend>(table: &mut Table<B>, tolerance: Tolerance) {
    let mut add = |case: Case, remark: &str, limit: f64| {
        let name = format!("{}, {:?}{}{remark}", case.size, case.finish, if case.prepared { ", prepared" } else { "" });
        case!(table, "linear", name, limit, |rig| linear(rig, case));
    };
    for prepared in [false, true] {
        let case = |size, finish| Case { size, finish, prepared, format: tolerance, bias: 1.0 };
        for size in SMALL {
            for finish in FINISHES {
                add(case(size, finish), "", SUMMED);
            }
        }
        for (index, size) in LARGE.into_iter().enumerate() {
            add(case(size, FINISHES[(index + usize::from(prepared)) % FINISHES.len()]), "", SUMMED);
        }
        add(Case { bias: 1e3, ..case(size(7, 33, 250), Finish::BiasGelu) }, ", large bias", SUMMED);
        let unrounded = Case { format: Tolerance::F32, ..case(size(33, 250, 50), Finish::Set) };
        add(unrounded, ", inputs of full precision", SUMMED + tolerance.rounding_error());
    }
}

/// A back end may round what lies between the two layers.
pub fn feed_forwards<B: Backend>(table: &mut Table<B>, kernel: &'static str) {
    let limit = SUMMED + table.tolerance.rounding_error();
    let sizes = [size(0, 7, 7), size(7, 33, 33), size(133, 7, 33), size(133, 7, 33), size(65, 513, 1)];
    for (size, width) in sizes.into_iter().zip([33, 250, 320, 263, 1]) {
        case!(table, kernel, format!("{size}, through {width}"), limit, |rig| feed_forward(rig, size, width));
    }
}

pub fn backward<B: Training>(table: &mut Table<B>) {
    // Each product sums over another of the three sizes, so each meets the long one in both places.
    let turned = LARGE.map(|Size { rows, inputs, outputs }| size(rows, outputs, inputs));
    for size in SMALL.into_iter().chain(LARGE).chain(turned).chain([size(1543, 50, 33), size(800, 163, 70)]) {
        for write in [Write::Set, Write::Add] {
            let name = format!("{size}, {write:?}");
            case!(table, "linear_input_gradient", name, SUMMED, |rig| input_gradient(rig, size, write));
        }
        case!(table, "linear_weight_gradient", size.to_string(), SUMMED, |rig| weight_gradient(rig, size));
    }
}

/// These cross the edges of the largest tile, go twice round its ring of stages, and are deep enough to be split.
pub fn tiled<B: Training>(table: &mut Table<B>, kernel: &'static str) {
    let sizes = [size(1, 1, 1), size(133, 70, 263), size(70, 700, 133), size(33, 1100, 7), size(65, 33, 129)];
    for (size, finish) in sizes.into_iter().zip(FINISHES) {
        let case = Case { size, finish, prepared: false, format: table.tolerance, bias: 1.0 };
        case!(table, kernel, format!("{size}, {finish:?}"), SUMMED, |rig| linear(rig, case));
    }
    let size = size(70, 137, 150);
    case!(table, kernel, format!("{size}, input gradient"), SUMMED, |rig| input_gradient(rig, size, Write::Set));
    case!(table, kernel, format!("{size}, weight gradient"), SUMMED, |rig| weight_gradient(rig, size));
    feed_forwards(table, kernel);
}

/// The scale of one operand that makes a sum of `terms` products about 1, where the other lies within ±1.
pub fn unit_scale(terms: usize) -> f32 {
    3.0 / (terms.max(1) as f32).sqrt()
}

fn linear<B: Backend>(rig: &mut Rig<B>, case: Case) {
    let Size { rows, inputs, outputs } = case.size;
    let values = case.format.weight(rig, outputs, inputs, 1, unit_scale(inputs));
    let prepared = B::Prepared::default();
    let weight = Weight { values: values.view(), prepared: case.prepared.then_some(&prepared) };
    let bias = rig.input(1, outputs, case.bias);
    let uses = [("out", rows), ("out at the weight's second use", 3)];
    for (name, rows) in uses.into_iter().take(if case.prepared { 2 } else { 1 }) {
        let x = case.format.inputs(rig, rows, inputs);
        let residual = rig.input(rows, outputs, 1.0);
        let epilogue = match case.finish {
            Finish::Set => Epilogue::Set,
            Finish::Add => Epilogue::Add,
            Finish::Bias => Epilogue::Bias(bias.view()),
            Finish::BiasGelu => Epilogue::BiasGelu(bias.view()),
            Finish::BiasResidual => Epilogue::BiasResidual { bias: bias.view(), residual: residual.view() },
        };
        let mut out = rig.target(rows, outputs, case.finish == Finish::Add);
        rig.backend.linear(x.view(), weight, epilogue, out.view_mut());
        rig.compare(name, &out);
    }
}

fn feed_forward<B: Backend>(rig: &mut Rig<B>, Size { rows, inputs, outputs }: Size, width: usize) {
    let weights = [(width, inputs), (outputs, width)]
        .map(|(to, from)| (rig.operand(to, from, unit_scale(from)), Default::default()));
    let [first, second] =
        weights.each_ref().map(|(values, prepared)| Weight { values: values.view(), prepared: Some(prepared) });
    let (x, residual) = (rig.operand(rows, inputs, 1.0), rig.input(rows, outputs, 1.0));
    let (bias, last_bias) = (rig.input(1, width, 1.0), rig.input(1, outputs, 1.0));
    let epilogue = Epilogue::BiasResidual { bias: last_bias.view(), residual: residual.view() };
    let mut out = rig.output(rows, outputs);
    rig.backend.feed_forward(x.view(), FeedForward { first, bias: bias.view(), second, epilogue }, out.view_mut());
    rig.compare("out", &out);
}

fn input_gradient<B: Training>(rig: &mut Rig<B>, Size { rows, inputs, outputs }: Size, write: Write) {
    let (d_out, weight) = (rig.operand(rows, outputs, 1.0), rig.operand(outputs, inputs, unit_scale(outputs)));
    let mut d_x = rig.target(rows, inputs, write == Write::Add);
    rig.backend.linear_input_gradient(d_out.view(), weight.view(), write, d_x.view_mut());
    rig.compare("d_x", &d_x);
}

fn weight_gradient<B: Training>(rig: &mut Rig<B>, Size { rows, inputs, outputs }: Size) {
    let (d_out, x) = (rig.operand(rows, outputs, unit_scale(rows)), rig.operand(rows, inputs, 1.0));
    let mut d_weight = rig.updated(outputs, inputs, 1.0);
    rig.backend.linear_weight_gradient(d_out.view(), x.view(), d_weight.view_mut());
    rig.compare("d_weight", &d_weight);
}
