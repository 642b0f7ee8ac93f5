//! Launches of decoder.cu and decoder_backward.cu.

use super::super::launch::{Grid, Scratch, THREADS};
use super::super::memory::{Address, Buffer, View, assert_size, int, temporary};
use super::super::{Cuda, elementwise};
use super::packed::{Batch, Packed, PackedWeight, Pass, Plan, ScratchSizes};
use crate::backend::{Choice, DecoderBackward, DecoderPass, DecoderRun, Direction, MAX_BEAM, Mat, Matrix, Write};
use crate::error::Result;

const POSITIONS: usize = 8;

#[repr(C)]
struct DecoderViews {
    batch: Batch,
    weight: Packed,
    bias: View,
    gates: View,
    label_gates: View,
    keys: View,
    vector: View,
    values: View,
    backward: i32,
    longest: i32,
}

#[repr(C)]
#[derive(Default)]
struct ChoiceViews {
    weight: Packed,
    base: View,
    prior: View,
    transitions: View,
}

#[repr(C)]
#[derive(Default)]
struct Record {
    states: View,
    mixed: View,
    saved: View,
}

#[repr(C)]
struct DecoderArgs {
    pass: DecoderViews,
    choice: ChoiceViews,
    record: Record,
    labels: Address,
    kept: Address,
    scratch: Scratch,
}

#[repr(C)]
struct BackwardArgs {
    pass: DecoderViews,
    saved: View,
    d_states: View,
    d_gates: View,
    d_recurrent: View,
    d_mixed: View,
    d_keys: View,
    d_values: View,
    d_vector: View,
    d_scores: View,
    scratch: Scratch,
}

/// A matrix that may be read 16 bytes at a time, to the end of each row's last quad.
struct InQuads {
    view: View,
    _copy: Option<Matrix<Cuda>>,
}

impl InQuads {
    fn new(cuda: &Cuda, x: Option<Mat<Cuda>>) -> Result<Self> {
        let is_ready = |x: &Mat<Cuda>| [x.shape.offset, x.shape.stride, x.cols()].iter().all(|size| size % 4 == 0);
        let Some(x) = x.filter(|x| !is_ready(x)) else { return Ok(Self { view: View::optional(x)?, _copy: None }) };
        let mut copy = temporary(cuda, x.rows(), x.cols().next_multiple_of(4))?;
        elementwise::zero(cuda, copy.columns_mut(x.cols()..copy.cols()))?;
        elementwise::copy(cuda, x, 1.0, Write::Set, copy.columns_mut(0..x.cols()))?;
        Ok(Self { view: View::of(copy.columns(0..x.cols()))?, _copy: Some(copy) })
    }
}

/// A pass whose sizes are checked, with its weight packed.
struct PackedPass<'a> {
    pass: DecoderPass<'a, Cuda>,
    weight: PackedWeight,
    keys: InQuads,
    values: InQuads,
    /// Under attention: the room for the positions that a step reads, the columns of its context, and those of a key.
    positions: usize,
    context: usize,
    key: usize,
}

impl<'a> PackedPass<'a> {
    fn new(cuda: &Cuda, pass: DecoderPass<'a, Cuda>, phase: Pass) -> Result<Self> {
        let (rows, d) = (pass.sequences.rows(), pass.units());
        let matrices = if pass.attention.is_some() { 4 } else { 3 };
        assert_size(pass.gates, rows, 3 * d);
        assert_size(pass.label_gates, pass.labels() + 1, 3 * d);
        assert_size(pass.recurrent.weight.values, matrices * d, d);
        assert_size(pass.recurrent.bias, 1, 3 * d);
        let (positions, context, key) = pass.attention.map_or((0, 0, 0), |attention| {
            assert_size(attention.keys, rows, d);
            assert_size(attention.vector, 1, d);
            assert_size(attention.values, rows, attention.values.cols().max(3 * d + pass.labels()));
            (pass.sequences.longest().next_multiple_of(16), attention.values.cols(), d)
        });
        let weight = PackedWeight::new(cuda, pass.recurrent.weight, matrices, phase)?;
        let keys = InQuads::new(cuda, pass.attention.map(|attention| attention.keys))?;
        let values = InQuads::new(cuda, pass.attention.map(|attention| attention.values))?;
        Ok(Self { pass, weight, keys, values, positions, context, key })
    }

    fn views(&self, plan: &Plan) -> Result<DecoderViews> {
        let (pass, attention) = (self.pass, self.pass.attention);
        Ok(DecoderViews {
            batch: plan.batch,
            weight: self.weight.view(plan.resident),
            bias: View::of(pass.recurrent.bias)?,
            gates: View::of(pass.gates)?,
            label_gates: View::of(pass.label_gates)?,
            keys: self.keys.view,
            vector: View::optional(attention.map(|attention| attention.vector))?,
            values: self.values.view,
            backward: (pass.direction == Direction::Backward).into(),
            longest: int(pass.sequences.longest()),
        })
    }

    /// The views, and the packed weight that they point to.
    fn choice(&self, cuda: &Cuda, choice: Choice<Cuda>) -> Result<(ChoiceViews, PackedWeight)> {
        let (rows, labels) = (self.pass.sequences.rows(), self.pass.labels());
        assert_size(choice.base, rows, labels);
        assert_size(choice.weight.values, labels, self.pass.units());
        choice.prior.inspect(|&prior| assert_size(prior, rows, labels));
        assert_size(choice.transitions, labels + 1, labels);
        let scorer = PackedWeight::new(cuda, choice.weight, 1, Pass::Forward)?;
        let views = ChoiceViews {
            weight: scorer.view(0),
            base: View::of(choice.base)?,
            prior: View::optional(choice.prior)?,
            transitions: View::of(choice.transitions)?,
        };
        Ok((views, scorer))
    }

    /// What `Decoder` of decoder.cu takes for each slot, then `more`.
    fn each_slot(&self, scorer: Option<&PackedWeight>, more: &[usize]) -> Vec<usize> {
        let (weight, logits) = (&self.weight, scorer.map_or(4, PackedWeight::product));
        [&[weight.operand(), weight.product(), logits, self.positions, self.context.next_multiple_of(4)], more].concat()
    }

    /// The rows and columns of what attention mixes beyond the gates.
    fn mixed_size(&self) -> Option<(usize, usize)> {
        self.pass.attention.map(|_| (self.pass.sequences.rows(), self.context - 3 * self.key))
    }
}

pub fn decoder(cuda: &Cuda, DecoderRun { pass, choice, labels, out }: DecoderRun<Cuda>) -> Result<()> {
    let (ready, rows) = (PackedPass::new(cuda, pass, Pass::Forward)?, pass.sequences.rows());
    assert_eq!(labels.len(), rows);
    assert_size(out.states.view(), rows, pass.units());
    assert_eq!(out.mixed.as_ref().map(|mixed| (mixed.rows(), mixed.cols())), ready.mixed_size());
    out.saved.as_ref().inspect(|saved| assert_size(saved.view(), rows, pass.saved_cols()));
    let (choice, scorer) = choice.map(|choice| ready.choice(cuda, choice)).transpose()?.unzip();
    let needs = ScratchSizes { each_slot: &ready.each_slot(scorer.as_ref(), &[2]), once: ready.key };
    let plan = Plan::spread(cuda, pass.sequences, 1, &ready.weight, needs)?;
    let record = Record {
        states: View::of(out.states.view())?,
        mixed: View::optional_mut(&out.mixed)?,
        saved: View::optional_mut(&out.saved)?,
    };
    let (pass, choice, labels) = (ready.views(&plan)?, choice.unwrap_or_default(), labels.address()?);
    let args = |scratch| Ok(DecoderArgs { pass, choice, record, labels, kept: 0, scratch });
    // SAFETY: the sizes are checked, the plan follows the kernel, and the kernel stops at a label out of range.
    unsafe { cuda.kernels.launch_with_scratch(c"decoder", plan.grid, &plan.parts, args) }
}

pub fn decoder_beam(
    cuda: &Cuda,
    pass: DecoderPass<Cuda>,
    choice: Choice<Cuda>,
    width: usize,
    labels: &mut Buffer<u32>,
) -> Result<()> {
    assert!((1..=MAX_BEAM).contains(&width), "a beam of {width}");
    assert_eq!(labels.len(), pass.sequences.rows());
    let ready = PackedPass::new(cuda, pass, Pass::Forward)?;
    let (choice, scorer) = ready.choice(cuda, choice)?;
    let each_slot = ready.each_slot(Some(&scorer), &[1, 1, 1, pass.labels(), pass.units()]);
    let needs = ScratchSizes { each_slot: &each_slot, once: ready.key };
    let plan = Plan::new(cuda, pass.sequences, (pass.sequences.count(), width), &ready.weight, needs)?;
    let kept = Buffer::<u32>::new(&cuda.device, labels.len() * width)?;
    let (pass, labels, record) = (ready.views(&plan)?, labels.address()?, Record::default());
    let args = |scratch| Ok(DecoderArgs { pass, choice, record, labels, kept: kept.address()?, scratch });
    // SAFETY: the sizes are checked, the plan follows the kernel, and `kept` is freed in stream order.
    unsafe { cuda.kernels.launch_with_scratch(c"decoder_beam", plan.grid, &plan.parts, args) }
}

pub fn decoder_backward(cuda: &Cuda, gradients: DecoderBackward<Cuda>) -> Result<()> {
    let (pass, saved, d_inputs) = (gradients.pass, gradients.saved, gradients.d_inputs.view());
    let (ready, rows, d) = (PackedPass::new(cuda, pass, Pass::Backward)?, pass.sequences.rows(), pass.units());
    let attention = gradients.attention.as_ref();
    assert_size(saved, rows, pass.saved_cols());
    assert_size(gradients.d_states, rows, d);
    assert_size(d_inputs, rows, pass.input_cols());
    assert_size(gradients.d_recurrent.view(), rows, 3 * d + ready.key);
    assert_eq!(attention.map(|attention| (attention.d_mixed.rows(), attention.d_mixed.cols())), ready.mixed_size());
    if let Some(attention) = attention {
        assert_size(attention.d_vector.view(), rows, d);
    }
    let each_slot =
        [ready.weight.operand(), ready.weight.product(), d, ready.context.next_multiple_of(4), ready.positions];
    let plan = Plan::spread(cuda, pass.sequences, 1, &ready.weight, ScratchSizes { each_slot: &each_slot, once: 0 })?;
    let d_scores = temporary(cuda, rows, ready.positions)?;
    let args = |scratch| {
        Ok(BackwardArgs {
            pass: ready.views(&plan)?,
            saved: View::of(saved)?,
            d_states: View::of(gradients.d_states)?,
            d_gates: View::of(d_inputs.columns(0..3 * d))?,
            d_recurrent: View::of(gradients.d_recurrent.view())?,
            d_mixed: View::optional(attention.map(|attention| attention.d_mixed))?,
            d_keys: View::optional(attention.map(|_| d_inputs.columns(3 * d..4 * d)))?,
            d_values: View::optional(attention.map(|_| d_inputs.columns(4 * d..d_inputs.cols())))?,
            d_vector: View::optional(attention.map(|attention| attention.d_vector.view()))?,
            d_scores: View::of(d_scores.view())?,
            scratch,
        })
    };
    let stretches = pass.sequences.count() * pass.attention.map_or(0, |_| pass.sequences.longest().div_ceil(POSITIONS));
    let blocks = stretches * (d + ready.context).div_ceil(THREADS);
    // SAFETY: the sizes are checked, the plan follows the first kernel, and the second takes no scratch memory.
    unsafe {
        cuda.kernels.launch_with_scratch(c"decoder_backward", plan.grid, &plan.parts, args)?;
        cuda.kernels.launch_with_scratch(c"decoder_attended_gradients", Grid::new(blocks, THREADS), &[], args)
    }
}
