//! The arguments of the decoders' kernels, made from passes whose sizes are checked.

use super::super::packed::{Batch, Packed};
use crate::backend::cuda::Cuda;
use crate::backend::cuda::memory::{Address, Buffer, View, assert_size, int};
use crate::backend::{Choice, DecoderBackward, DecoderPass, DecoderRun, Direction, Mat};
use crate::error::Result;

/// The passes that share a launch.
pub const MOST_RUNS: usize = 3;

/// A plan fills in `batch` and `weight`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct PassViews {
    pub batch: Batch,
    pub weight: Packed,
    pub unpacked: View,
    bias: View,
    gates: View,
    label_gates: View,
    pub keys: View,
    vector: View,
    pub values: View,
    backward: i32,
    longest: i32,
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct ChoiceViews {
    pub weight: Packed,
    unpacked: View,
    base: View,
    prior: View,
    transitions: View,
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct RunViews {
    pub pass: PassViews,
    pub choice: ChoiceViews,
    /// The states, what is mixed, and what is saved.
    record: [View; 3],
    labels: Address,
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct BackwardViews {
    pub pass: PassViews,
    saved: View,
    d_states: View,
    d_gates: View,
    d_recurrent: View,
    d_mixed: View,
    d_keys: View,
    d_values: View,
    d_vector: View,
    d_scores: View,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Runs<Run> {
    pub list: [Run; MOST_RUNS],
    count: i32,
    /// Named, so that equal launches have equal bytes.
    padding: i32,
}

impl<Run: Copy + Default> Runs<Run> {
    pub fn new(runs: impl IntoIterator<Item = Result<Run>>) -> Result<Self> {
        let mut all = Self { list: [Run::default(); MOST_RUNS], count: 0, padding: 0 };
        for run in runs {
            all.list[all.count as usize] = run?;
            all.count += 1;
        }
        Ok(all)
    }
}

/// The columns that attention mixes beyond the gates.
pub fn mixed_cols(pass: DecoderPass<Cuda>) -> Option<usize> {
    pass.attention.map(|attention| attention.values.cols() - pass.gates.cols())
}

fn assert_mixed(pass: DecoderPass<Cuda>, mixed: Option<Mat<Cuda>>) {
    let expected = mixed_cols(pass).map(|cols| (pass.sequences.rows(), cols));
    assert_eq!(mixed.map(|mixed| (mixed.rows(), mixed.cols())), expected);
}

impl PassViews {
    fn new(pass: DecoderPass<Cuda>) -> Result<Self> {
        let (rows, d, attention) = (pass.sequences.rows(), pass.units(), pass.attention);
        assert_size(pass.gates, rows, 3 * d);
        assert_size(pass.label_gates, pass.labels() + 1, 3 * d);
        assert_size(pass.recurrent.weight.values, if attention.is_some() { 4 * d } else { 3 * d }, d);
        assert_size(pass.recurrent.bias, 1, 3 * d);
        if let Some(attention) = attention {
            assert_size(attention.keys, rows, d);
            assert_size(attention.vector, 1, d);
            assert_size(attention.values, rows, attention.values.cols().max(3 * d + pass.labels()));
        }
        Ok(Self {
            unpacked: View::of(pass.recurrent.weight.values)?,
            bias: View::of(pass.recurrent.bias)?,
            gates: View::of(pass.gates)?,
            label_gates: View::of(pass.label_gates)?,
            keys: View::optional(attention.map(|attention| attention.keys))?,
            vector: View::optional(attention.map(|attention| attention.vector))?,
            values: View::optional(attention.map(|attention| attention.values))?,
            backward: (pass.direction == Direction::Backward).into(),
            longest: int(pass.sequences.longest()),
            ..Self::default()
        })
    }
}

impl ChoiceViews {
    fn new(pass: DecoderPass<Cuda>, choice: Choice<Cuda>) -> Result<Self> {
        let (rows, labels) = (pass.sequences.rows(), pass.labels());
        assert_size(choice.base, rows, labels);
        assert_size(choice.weight.values, labels, pass.units());
        choice.prior.inspect(|&prior| assert_size(prior, rows, labels));
        assert_size(choice.transitions, labels + 1, labels);
        Ok(Self {
            weight: Packed::default(),
            unpacked: View::of(choice.weight.values)?,
            base: View::of(choice.base)?,
            prior: View::optional(choice.prior)?,
            transitions: View::of(choice.transitions)?,
        })
    }
}

impl RunViews {
    /// A run that leaves only its labels.
    pub fn unrecorded(pass: DecoderPass<Cuda>, choice: Option<Choice<Cuda>>, labels: &Buffer<u32>) -> Result<Self> {
        assert_eq!(labels.len(), pass.sequences.rows());
        let choice = choice.map(|choice| ChoiceViews::new(pass, choice)).transpose()?.unwrap_or_default();
        Ok(Self { pass: PassViews::new(pass)?, choice, labels: labels.address()?, record: Default::default() })
    }

    pub fn new(DecoderRun { pass, choice, labels, out }: &DecoderRun<Cuda>) -> Result<Self> {
        let (views, rows) = (Self::unrecorded(*pass, *choice, labels)?, pass.sequences.rows());
        assert_size(out.states.view(), rows, pass.units());
        assert_mixed(*pass, out.mixed.as_ref().map(|mixed| mixed.view()));
        out.saved.as_ref().inspect(|saved| assert_size(saved.view(), rows, pass.saved_cols()));
        let record = [View::of(out.states.view())?, View::optional_mut(&out.mixed)?, View::optional_mut(&out.saved)?];
        Ok(Self { record, ..views })
    }
}

impl BackwardViews {
    /// Under attention `d_scores` needs a column for each position of the longest sequence.
    pub fn new(run: &DecoderBackward<Cuda>, d_scores: Mat<Cuda>) -> Result<Self> {
        let (pass, attention, d_inputs) = (run.pass, run.attention.as_ref(), run.d_inputs.view());
        let (views, rows, d) = (PassViews::new(pass)?, pass.sequences.rows(), pass.units());
        assert_size(run.saved, rows, pass.saved_cols());
        assert_size(run.d_states, rows, d);
        assert_size(d_inputs, rows, pass.input_cols());
        assert_size(run.d_recurrent.view(), rows, pass.recurrent.weight.values.rows());
        assert_mixed(pass, attention.map(|attention| attention.d_mixed));
        attention.inspect(|attention| assert_size(attention.d_vector.view(), rows, d));
        Ok(Self {
            pass: views,
            saved: View::of(run.saved)?,
            d_states: View::of(run.d_states)?,
            d_gates: View::of(d_inputs.columns(0..3 * d))?,
            d_recurrent: View::of(run.d_recurrent.view())?,
            d_mixed: View::optional(attention.map(|attention| attention.d_mixed))?,
            d_keys: View::optional(attention.map(|_| d_inputs.columns(3 * d..4 * d)))?,
            d_values: View::optional(attention.map(|_| d_inputs.columns(4 * d..d_inputs.cols())))?,
            d_vector: View::optional(attention.map(|attention| attention.d_vector.view()))?,
            d_scores: View::of(d_scores)?,
        })
    }
}
