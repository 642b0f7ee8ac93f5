//! Cases for the label decoder.

use std::fmt::{self, Display};

use super::gru::{CROWD, MANY_LENGTHS, OwnedWeight, describe, stable_scale};
use super::{CANCELLING, EXACT, Rig, SUMMED, Table};
use crate::backend::{
    Attend, AttendGradients, Backend, CHOOSE, Choice, DecoderBackward, DecoderOutput, DecoderPass, DecoderRun,
    Direction, MAX_BEAM, Matrix, Recurrent, Training,
};

#[derive(Clone, Copy)]
struct Size {
    lengths: &'static [usize],
    units: usize,
    labels: usize,
    /// The columns that attention mixes beyond the gates.
    extra: usize,
}

const SMALL: Size = Size { lengths: &[7, 0, 1, 12], units: 7, labels: 5, extra: 5 };
const WIDE: Size = Size { lengths: &[4, 2], units: 33, labels: 50, extra: 57 };
const SIZES: [Size; 10] = [
    Size { lengths: &[], ..SMALL },
    Size { lengths: &[0, 0], ..SMALL },
    Size { lengths: &[1, 2], units: 1, labels: 1, extra: 1 },
    Size { lengths: &[33, 3], ..WIDE },
    Size { lengths: MANY_LENGTHS, units: 16, labels: 7, extra: 14 },
    Size { lengths: &[163], ..SMALL },
    Size { lengths: &[7, 3], units: 200, labels: 163, extra: 326 },
    Size { lengths: &[3], units: 263, labels: 7, extra: 7 },
    Size { lengths: &[3, 2], units: 7, labels: 513, extra: 513 },
    Size { lengths: CROWD, ..SMALL },
];

/// Under attention, a GPU that has clusters spreads a pass of this many units over one.
const SPREAD: Size = Size { lengths: &[4, 0, 1], units: 67, labels: 11, extra: 25 };
const SPREAD_SIZES: [Size; 4] = [
    Size { lengths: &[35], units: 64, labels: 1, extra: 1 },
    Size { lengths: &[17, 16, 17, 15, 17, 17, 16, 17, 0, 2], ..SPREAD },
    Size { lengths: &[2, 1], units: 256, labels: 256, extra: 512 },
    Size { lengths: &[2; 60], ..SPREAD },
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Labels {
    Given,
    Chosen,
    Mixed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Values {
    Usual,
    /// Gates and logits past the range of `exp`.
    Large,
    /// Queries and keys past the range of `exp`, whose sums need not be.
    LargeKeys,
    /// Every label scores the same.
    Tied,
    /// Some scores are NaN or infinite.
    SomeNotFinite,
    /// The gates are NaN, and so is every state and score.
    AllNan,
}

#[derive(Clone, Copy)]
struct Case {
    size: Size,
    direction: Direction,
    attention: bool,
    prior: bool,
    prepared: bool,
    values: Values,
}

impl Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Size { lengths, units, labels, .. } = self.size;
        write!(f, "{}, {units} units, {labels} labels, {:?}", describe(lengths), self.direction)?;
        for (on, option) in [(self.attention, "attention"), (self.prior, "prior"), (self.prepared, "prepared")] {
            if on {
                write!(f, ", {option}")?;
            }
        }
        if self.values == Values::Usual { Ok(()) } else { write!(f, ", {:?}", self.values) }
    }
}

/// Every combination of options at one small size, then the other sizes and values with the options in turn.
fn cases(values: &[Values]) -> Vec<Case> {
    let case = |size, values, attention, options: usize| Case {
        size,
        direction: if options & 1 == 0 { Direction::Forward } else { Direction::Backward },
        attention,
        prior: options & 2 != 0,
        prepared: options & 4 != 0,
        values,
    };
    let mut cases = Vec::new();
    for attention in [false, true] {
        let turn = |index: usize| 3 * index + 5 * usize::from(attention);
        cases.extend((0..8).map(|options| case(SMALL, Values::Usual, attention, options)));
        cases.extend(SIZES.iter().enumerate().map(|(index, &size)| case(size, Values::Usual, attention, turn(index))));
        cases.extend(values.iter().enumerate().map(|(index, &values)| case(WIDE, values, attention, turn(index))));
    }
    cases
}

/// Cases with a name of their own, since they may launch other kernels.
fn spread_cases(values: &[Values]) -> impl Iterator<Item = Case> {
    let sizes = SPREAD_SIZES.into_iter().map(|size| (size, Values::Usual));
    let cases = sizes.chain([Values::Usual].iter().chain(values).map(|&values| (SPREAD, values)));
    (0..).zip(cases).map(|(index, (size, values))| Case {
        size,
        direction: if index % 2 == 0 { Direction::Forward } else { Direction::Backward },
        attention: true,
        prior: index % 3 != 0,
        prepared: false,
        values,
    })
}

/// Attention's work grows with the square of the length, so each pass has only one such case.
fn long(lengths: &'static [usize]) -> Case {
    let (size, values) = (Size { lengths, units: 1, ..SMALL }, Values::Usual);
    Case { size, direction: Direction::Backward, attention: true, prior: false, prepared: false, values }
}

pub fn forward<B: Backend>(table: &mut Table<B>) {
    use Values::*;
    let values = [Large, LargeKeys, Tied, SomeNotFinite, AllNan];
    for (case, labels) in spread_cases(&values)
        .zip([Labels::Mixed, Labels::Chosen, Labels::Mixed, Labels::Given].into_iter().chain([Labels::Chosen; 6]))
    {
        case!(table, "decoder_wide", format!("{case}, labels {labels:?}"), case.limit(), |rig| decoder(
            rig, case, labels
        ));
    }
    for case in cases(&values) {
        for labels in [Labels::Given, Labels::Chosen, Labels::Mixed] {
            case!(table, "decoder", format!("{case}, labels {labels:?}"), case.limit(), |rig| decoder(
                rig, case, labels
            ));
        }
        let Size { lengths, units, .. } = case.size;
        let is_cheap = units * lengths.iter().sum::<usize>() <= 200;
        for &width in if is_cheap { &[1, 2, 5, MAX_BEAM][..] } else { &[3] } {
            case!(table, "decoder_beam", format!("{case}, width {width}"), EXACT, |rig| beam(rig, case, width));
        }
    }
    let case = long(&[513]);
    case!(table, "decoder", case.to_string(), case.limit(), |rig| decoder(rig, case, Labels::Mixed));
}

pub fn backward<B: Training>(table: &mut Table<B>) {
    for case in spread_cases(&[Values::Large, Values::LargeKeys]) {
        case!(table, "decoder_wide_backward", case.to_string(), case.limit(), |rig| decoder_backward(rig, case));
    }
    for case in cases(&[Values::Large, Values::LargeKeys]).into_iter().chain([long(&[250])]) {
        case!(table, "decoder_backward", case.to_string(), case.limit(), |rig| decoder_backward(rig, case));
    }
}

impl Case {
    fn limit(self) -> f64 {
        if self.values == Values::LargeKeys { CANCELLING } else { SUMMED }
    }

    /// Whether there is one right answer, rather than only valid ones.
    fn is_finite(self) -> bool {
        !matches!(self.values, Values::SomeNotFinite | Values::AllNan)
    }

    /// Draws the inputs, and gives `run` the operation's arguments.
    fn with<B: Backend>(self, rig: &mut Rig<B>, run: impl FnOnce(&mut Rig<B>, DecoderPass<B>, Choice<B>)) {
        let Size { lengths, units: d, labels, extra } = self.size;
        let sequences = rig.sequences(lengths);
        let rows = sequences.rows();
        let (gate_scale, score_scale, query_scale, key_scale) = match self.values {
            Values::Usual | Values::SomeNotFinite => (1.0, 1.0, 1.0, 1.0),
            Values::Large => (200.0, 1.0, 1.0, 1.0),
            Values::LargeKeys => (1.0, 1.0, 60.0, 100.0),
            Values::Tied => (1.0, 0.0, 1.0, 1.0),
            Values::AllNan => (f32::NAN, 1.0, 1.0, 1.0),
        };

        let gates = rig.input(rows, 3 * d, gate_scale);
        let label_gates = rig.input(labels + 1, 3 * d, 1.5);
        let mut weight = rig.operand_values(3 * d * d, stable_scale(d));
        if self.attention {
            weight.extend(rig.operand_values(d * d, query_scale * stable_scale(d)));
        }
        let weight = OwnedWeight::new(rig.input_of(weight.len() / d, d, &weight), self.prepared);
        let bias = rig.input(1, 3 * d, 1.0);
        let (keys, vector) = (rig.input(rows, d, 1.5 * key_scale), rig.input(1, d, 2.0 * stable_scale(d)));
        let values: Vec<f32> =
            (0..rows).flat_map(|_| [rig.values(3 * d, 1.0), rig.values(extra, score_scale)].concat()).collect();
        let values = rig.input_of(rows, 3 * d + extra, &values);
        let attend = Attend { keys: keys.view(), vector: vector.view(), values: values.view() };
        let pass = DecoderPass {
            direction: self.direction,
            sequences: &sequences,
            gates: gates.view(),
            label_gates: label_gates.view(),
            recurrent: Recurrent { weight: weight.view(), bias: bias.view() },
            attention: self.attention.then_some(attend),
        };

        let base = self.base(rig, rows, score_scale);
        let scorer = OwnedWeight::new(rig.operand(labels, d, 2.0 * score_scale * stable_scale(d)), self.prepared);
        let (prior, transitions) = (rig.input(rows, labels, score_scale), transitions(rig, labels));
        let prior = self.prior.then(|| prior.view());
        run(rig, pass, Choice { base: base.view(), weight: scorer.view(), prior, transitions: transitions.view() });
    }

    fn base<B: Backend>(self, rig: &mut Rig<B>, rows: usize, scale: f32) -> Matrix<B> {
        let mut base = rig.values(rows * self.size.labels, if self.values == Values::Large { 200.0 } else { scale });
        if self.values == Values::SomeNotFinite {
            for (index, row) in base.chunks_mut(self.size.labels).enumerate() {
                let (value, every) =
                    [(f32::NAN, 3), (f32::NEG_INFINITY, 1), (f32::INFINITY, 1), (f32::NAN, 1)][index % 4];
                row.iter_mut().step_by(every).for_each(|score| *score = value);
            }
        }
        rig.input_of(rows, self.size.labels, &base)
    }

    fn labels<B: Backend>(self, rig: &mut Rig<B>, rows: usize, labels: Labels) -> B::Ints {
        let (given, coins) = (rig.indices(rows, self.size.labels), rig.indices(rows, 2));
        let is_chosen = |i: usize| labels == Labels::Chosen || labels == Labels::Mixed && coins[i] == 1;
        rig.backend.upload_ints(&(0..rows).map(|i| if is_chosen(i) { CHOOSE } else { given[i] }).collect::<Vec<_>>())
    }

    fn hand_in<B: Backend>(self, rig: &mut Rig<B>, labels: &B::Ints) {
        if self.is_finite() {
            rig.compare_labels(labels, self.size.labels);
        } else {
            rig.valid_labels(labels, self.size.labels);
        }
    }
}

/// About half of the labels may follow each, and only one may follow label 0.
fn transitions<B: Backend>(rig: &mut Rig<B>, labels: usize) -> Matrix<B> {
    let (coins, certain) = (rig.indices((labels + 1) * labels, 2), rig.indices(labels + 1, labels));
    let score = |index: usize| {
        let (previous, next) = (index / labels, index % labels);
        if next == certain[previous] as usize || previous > 0 && coins[index] == 1 { 0.0 } else { f32::NEG_INFINITY }
    };
    rig.input_of(labels + 1, labels, &(0..coins.len()).map(score).collect::<Vec<_>>())
}

/// What a pass writes.
struct Written<B: Backend> {
    labels: B::Ints,
    states: Matrix<B>,
    mixed: Option<Matrix<B>>,
    saved: Option<Matrix<B>>,
}

impl<B: Backend> Written<B> {
    fn new(rig: &mut Rig<B>, pass: DecoderPass<B>, labels: B::Ints, saves: bool) -> Self {
        let (rows, d) = (pass.gates.rows(), pass.units());
        let (states, mixed) = (rig.output(rows, d), extra(pass).map(|cols| rig.output(rows, cols)));
        // Not NaN, because the ends of its rows must stay as they are.
        Self { labels, states, mixed, saved: saves.then(|| rig.updated(rows, pass.saved_cols(), 1.0)) }
    }

    fn run<'a>(&'a mut self, pass: DecoderPass<'a, B>, choice: Option<Choice<'a, B>>) -> DecoderRun<'a, B> {
        let out = DecoderOutput {
            states: self.states.view_mut(),
            mixed: self.mixed.as_mut().map(Matrix::view_mut),
            saved: self.saved.as_mut().map(Matrix::view_mut),
        };
        DecoderRun { pass, choice, labels: &mut self.labels, out }
    }
}

fn extra<B: Backend>(pass: DecoderPass<B>) -> Option<usize> {
    pass.attention.map(|attend| attend.values.cols() - pass.gates.cols())
}

/// Another pass to go beside this one: the other way, with other gates, and mixing no more than it must.
fn other<'a, B: Backend>(pass: DecoderPass<'a, B>, gates: &'a Matrix<B>) -> DecoderPass<'a, B> {
    let direction = if pass.direction == Direction::Forward { Direction::Backward } else { Direction::Forward };
    let narrow =
        |attend: Attend<'a, B>| Attend { values: attend.values.columns(0..gates.cols() + pass.labels()), ..attend };
    DecoderPass { direction, gates: gates.view(), attention: pass.attention.map(narrow), ..pass }
}

/// A pass that saves nothing beside another that saves, which also uses prepared weights twice.
fn decoder<B: Backend>(rig: &mut Rig<B>, case: Case, given: Labels) {
    case.with(rig, |rig, pass, choice| {
        let (rows, gates) = (pass.gates.rows(), rig.input(pass.gates.rows(), pass.gates.cols(), 1.0));
        let second = other(pass, &gates);
        let [mut plain, mut saving] = [(second, false), (pass, true)].map(|(pass, saves)| {
            let labels = case.labels(rig, rows, given);
            Written::new(rig, pass, labels, saves)
        });
        let needed = (given != Labels::Given).then_some(choice);
        rig.backend.decoders(vec![plain.run(second, Some(choice)), saving.run(pass, needed)]);
        for Written { labels, states, mixed, saved } in [plain, saving] {
            case.hand_in(rig, &labels);
            for (name, matrix) in [("states", Some(states)), ("mixed", mixed), ("saved", saved)] {
                if let Some(matrix) = matrix.filter(|_| case.is_finite()) {
                    rig.compare(name, &matrix);
                }
            }
        }
    });
}

fn beam<B: Backend>(rig: &mut Rig<B>, case: Case, width: usize) {
    case.with(rig, |rig, pass, choice| {
        let mut labels = case.labels(rig, pass.gates.rows(), Labels::Chosen);
        rig.backend.decoder_beam(pass, choice, width, &mut labels);
        case.hand_in(rig, &labels);
    });
}

/// Small cases take a second pass beside the first.
fn decoder_backward<B: Training>(rig: &mut Rig<B>, case: Case) {
    case.with(rig, |rig, pass, _| {
        let (rows, d) = (pass.gates.rows(), case.size.units);
        let gates = rig.input(rows, 3 * d, 1.0);
        let passes = [pass, other(pass, &gates)].into_iter().take(if rows <= 40 { 2 } else { 1 });
        let prepare = |pass: DecoderPass<'_, B>| {
            let labels = case.labels(rig, rows, Labels::Given);
            let mut written = Written::new(rig, pass, labels, true);
            rig.backend.decoders(vec![written.run(pass, None)]);
            let read = [d, extra(pass).unwrap_or(0)].map(|cols| rig.input(rows, cols, 1.0));
            let outputs =
                [pass.input_cols(), pass.recurrent.weight.values.rows(), d].map(|cols| rig.output(rows, cols));
            (written.saved.expect("the pass saves"), read, outputs)
        };
        let mut matrices: Vec<_> = passes.clone().map(prepare).collect();
        let runs = passes.zip(&mut matrices).map(|(pass, (saved, [d_states, d_mixed], outputs))| {
            let [d_inputs, d_recurrent, d_vector] = outputs.each_mut().map(Matrix::view_mut);
            let attention = case.attention.then_some(AttendGradients { d_mixed: d_mixed.view(), d_vector });
            DecoderBackward { pass, saved: saved.view(), d_states: d_states.view(), d_inputs, d_recurrent, attention }
        });
        rig.backend.decoders_backward(runs.collect());
        for (_, _, [d_inputs, d_recurrent, d_vector]) in matrices {
            rig.compare("d_inputs", &d_inputs);
            rig.compare("d_recurrent", &d_recurrent);
            rig.compare_view("d_gates", d_inputs.columns(0..3 * d));
            if case.attention {
                rig.compare_view("d_keys", d_inputs.columns(3 * d..4 * d));
                rig.compare_view("d_values", d_inputs.columns(4 * d..d_inputs.cols()));
                rig.compare("d_vector", &d_vector);
            }
        }
    });
}
