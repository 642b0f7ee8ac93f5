//! Launches of decoder.cu and decoder_backward.cu.

use super::super::launch::{Grid, Scratch, THREADS};
use super::super::memory::{Address, Buffer, View, assert_size, int, temporary};
use super::super::{Cuda, elementwise};
use super::packed::{Batch, Needs, Packed, PackedWeight, Pass, Plan};
use crate::backend::{Choice, Direction, MAX_BEAM, Mat, MatMut, Matrix, Sweep, SweepGradients, SweepOutput, Write};
use crate::error::Result;

const POSITIONS: usize = 8;

#[repr(C)]
struct SweepViews {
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
    sweep: SweepViews,
    choice: ChoiceViews,
    record: Record,
    labels: Address,
    kept: Address,
    scratch: Scratch,
}

#[repr(C)]
struct BackwardArgs {
    sweep: SweepViews,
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

/// A sweep whose sizes are checked, with its weight packed.
struct Ready<'a> {
    sweep: Sweep<'a, Cuda>,
    weight: PackedWeight,
    keys: InQuads,
    values: InQuads,
    /// Under attention: the room for the positions that a step reads, the columns of its context, and those of a key.
    positions: usize,
    context: usize,
    key: usize,
}

impl<'a> Ready<'a> {
    fn new(cuda: &Cuda, sweep: Sweep<'a, Cuda>, pass: Pass) -> Result<Self> {
        let (rows, d) = (sweep.sequences.rows(), sweep.units());
        let matrices = if sweep.attention.is_some() { 4 } else { 3 };
        assert_size(sweep.gates, rows, 3 * d);
        assert_size(sweep.label_gates, sweep.labels() + 1, 3 * d);
        assert_size(sweep.recurrent.weight.values, matrices * d, d);
        assert_size(sweep.recurrent.bias, 1, 3 * d);
        let (positions, context, key) = sweep.attention.map_or((0, 0, 0), |attention| {
            assert_size(attention.keys, rows, d);
            assert_size(attention.vector, 1, d);
            assert_size(attention.values, rows, attention.values.cols().max(3 * d + sweep.labels()));
            (sweep.sequences.longest().next_multiple_of(16), attention.values.cols(), d)
        });
        let weight = PackedWeight::new(cuda, sweep.recurrent.weight, matrices, pass)?;
        let keys = InQuads::new(cuda, sweep.attention.map(|attention| attention.keys))?;
        let values = InQuads::new(cuda, sweep.attention.map(|attention| attention.values))?;
        Ok(Self { sweep, weight, keys, values, positions, context, key })
    }

    fn views(&self, plan: &Plan) -> Result<SweepViews> {
        let (sweep, attention) = (self.sweep, self.sweep.attention);
        Ok(SweepViews {
            batch: plan.batch,
            weight: self.weight.view(plan.resident),
            bias: View::of(sweep.recurrent.bias)?,
            gates: View::of(sweep.gates)?,
            label_gates: View::of(sweep.label_gates)?,
            keys: self.keys.view,
            vector: View::optional(attention.map(|attention| attention.vector))?,
            values: self.values.view,
            backward: (sweep.direction == Direction::Backward).into(),
            longest: int(sweep.sequences.longest()),
        })
    }

    /// The views, and the packed weight that they point to.
    fn choice(&self, cuda: &Cuda, choice: Choice<Cuda>) -> Result<(ChoiceViews, PackedWeight)> {
        let (rows, labels) = (self.sweep.sequences.rows(), self.sweep.labels());
        assert_size(choice.base, rows, labels);
        assert_size(choice.weight.values, labels, self.sweep.units());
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
        self.sweep.attention.map(|_| (self.sweep.sequences.rows(), self.context - 3 * self.key))
    }
}

pub fn decoder(
    cuda: &Cuda,
    sweep: Sweep<Cuda>,
    choice: Option<Choice<Cuda>>,
    labels: &mut Buffer<u32>,
    out: SweepOutput<Cuda>,
) -> Result<()> {
    let (ready, rows) = (Ready::new(cuda, sweep, Pass::Forward)?, sweep.sequences.rows());
    assert_eq!(labels.len(), rows);
    assert_size(out.states.view(), rows, sweep.units());
    assert_eq!(out.mixed.as_ref().map(|mixed| (mixed.rows(), mixed.cols())), ready.mixed_size());
    out.saved.as_ref().inspect(|saved| assert_size(saved.view(), rows, sweep.saved_cols()));
    let (choice, scorer) = choice.map(|choice| ready.choice(cuda, choice)).transpose()?.unzip();
    let needs = Needs { each_slot: &ready.each_slot(scorer.as_ref(), &[2]), once: ready.key };
    let plan = Plan::spread(cuda, sweep.sequences, 1, &ready.weight, needs)?;
    let record = Record {
        states: View::of(out.states.view())?,
        mixed: View::optional_mut(&out.mixed)?,
        saved: View::optional_mut(&out.saved)?,
    };
    let (sweep, choice, labels) = (ready.views(&plan)?, choice.unwrap_or_default(), labels.address()?);
    let args = |scratch| Ok(DecoderArgs { sweep, choice, record, labels, kept: 0, scratch });
    // SAFETY: the sizes are checked, the plan follows the kernel, and the kernel stops at a label out of range.
    unsafe { cuda.kernels.launch_with_scratch(c"decoder", plan.grid, &plan.parts, args) }
}

pub fn decoder_beam(
    cuda: &Cuda,
    sweep: Sweep<Cuda>,
    choice: Choice<Cuda>,
    width: usize,
    labels: &mut Buffer<u32>,
) -> Result<()> {
    assert!((1..=MAX_BEAM).contains(&width), "a beam of {width}");
    assert_eq!(labels.len(), sweep.sequences.rows());
    let ready = Ready::new(cuda, sweep, Pass::Forward)?;
    let (choice, scorer) = ready.choice(cuda, choice)?;
    let each_slot = ready.each_slot(Some(&scorer), &[1, 1, 1, sweep.labels(), sweep.units()]);
    let needs = Needs { each_slot: &each_slot, once: ready.key };
    let plan = Plan::new(cuda, sweep.sequences, (sweep.sequences.count(), width), &ready.weight, needs)?;
    let kept = Buffer::<u32>::new(&cuda.card, labels.len() * width)?;
    let (sweep, labels, record) = (ready.views(&plan)?, labels.address()?, Record::default());
    let args = |scratch| Ok(DecoderArgs { sweep, choice, record, labels, kept: kept.address()?, scratch });
    // SAFETY: the sizes are checked, the plan follows the kernel, and `kept` is freed in stream order.
    unsafe { cuda.kernels.launch_with_scratch(c"decoder_beam", plan.grid, &plan.parts, args) }
}

pub fn decoder_backward(
    cuda: &Cuda,
    sweep: Sweep<Cuda>,
    saved: Mat<Cuda>,
    gradients: SweepGradients<Cuda>,
) -> Result<()> {
    let (ready, rows, d) = (Ready::new(cuda, sweep, Pass::Backward)?, sweep.sequences.rows(), sweep.units());
    let attention = gradients.attention.as_ref();
    assert_size(saved, rows, sweep.saved_cols());
    assert_size(gradients.d_states, rows, d);
    assert_size(gradients.d_gates.view(), rows, 3 * d);
    assert_size(gradients.d_recurrent.view(), rows, 3 * d + ready.key);
    assert_eq!(attention.map(|attention| (attention.d_mixed.rows(), attention.d_mixed.cols())), ready.mixed_size());
    if let Some(attention) = attention {
        assert_size(attention.d_keys.view(), rows, d);
        assert_size(attention.d_values.view(), rows, ready.context);
        assert_size(attention.d_vector.view(), rows, d);
    }
    let each_slot =
        [ready.weight.operand(), ready.weight.product(), d, ready.context.next_multiple_of(4), ready.positions];
    let plan = Plan::spread(cuda, sweep.sequences, 1, &ready.weight, Needs { each_slot: &each_slot, once: 0 })?;
    let d_scores = temporary(cuda, rows, ready.positions)?;
    let written = |view: Option<&MatMut<Cuda>>| View::optional(view.map(MatMut::view));
    let args = |scratch| {
        Ok(BackwardArgs {
            sweep: ready.views(&plan)?,
            saved: View::of(saved)?,
            d_states: View::of(gradients.d_states)?,
            d_gates: View::of(gradients.d_gates.view())?,
            d_recurrent: View::of(gradients.d_recurrent.view())?,
            d_mixed: View::optional(attention.map(|attention| attention.d_mixed))?,
            d_keys: written(attention.map(|attention| &attention.d_keys))?,
            d_values: written(attention.map(|attention| &attention.d_values))?,
            d_vector: written(attention.map(|attention| &attention.d_vector))?,
            d_scores: View::of(d_scores.view())?,
            scratch,
        })
    };
    let stretches =
        sweep.sequences.count() * sweep.attention.map_or(0, |_| sweep.sequences.longest().div_ceil(POSITIONS));
    let blocks = stretches * (d + ready.context).div_ceil(THREADS);
    // SAFETY: the sizes are checked, the plan follows the first kernel, and the second takes no scratch memory.
    unsafe {
        cuda.kernels.launch_with_scratch(c"decoder_backward", plan.grid, &plan.parts, args)?;
        cuda.kernels.launch_with_scratch(c"decoder_attended_gradients", Grid::new(blocks, THREADS), &[], args)
    }
}
