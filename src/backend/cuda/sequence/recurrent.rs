//! Launches of gru.cu and decoder.cu.

use crate::backend::cuda::Cuda;
use crate::backend::cuda::launch::{Grid, Scratch, THREADS};
use crate::backend::cuda::memory::{Address, Buffer, View, assert_size, int};
use crate::backend::{BiGru, Choice, Direction, GRU_SAVED, MAX_BEAM, MatMut, Recurrent, Sweep, SweepOutput};
use crate::error::Result;

#[repr(C)]
struct RecurrentViews {
    weight: View,
    bias: View,
}

#[repr(C)]
struct BiGruArgs {
    gates: View,
    states: View,
    saved: View,
    recurrent: [RecurrentViews; 2],
    offsets: Address,
    scratch: Scratch,
}

#[repr(C)]
struct SweepViews {
    gates: View,
    label_gates: View,
    recurrent: RecurrentViews,
    keys: View,
    vector: View,
    values: View,
    offsets: Address,
    backward: i32,
    longest: i32,
}

#[repr(C)]
#[derive(Default)]
struct ChoiceViews {
    base: View,
    weight: View,
    prior: View,
    transitions: View,
}

#[repr(C)]
struct DecoderArgs {
    sweep: SweepViews,
    choice: ChoiceViews,
    states: View,
    mixed: View,
    saved: View,
    labels: Address,
    scratch: Scratch,
}

#[repr(C)]
struct BeamArgs {
    sweep: SweepViews,
    choice: ChoiceViews,
    kept: Address,
    labels: Address,
    scratch: Scratch,
    width: i32,
}

pub fn bigru(cuda: &Cuda, gru: BiGru<Cuda>, states: MatMut<Cuda>, saved: Option<MatMut<Cuda>>) -> Result<()> {
    let (rows, d) = (gru.sequences.rows(), states.cols() / 2);
    assert_size(gru.gates, rows, 6 * d);
    assert_size(states.view(), rows, 2 * d);
    saved.as_ref().inspect(|saved| assert_size(saved.view(), rows, 2 * GRU_SAVED * d));
    let [forward, backward] = gru.recurrent.map(|recurrent| RecurrentViews::new(recurrent, 3, d));
    let args = |scratch| {
        Ok(BiGruArgs {
            gates: View::of(gru.gates)?,
            states: View::of(states.view())?,
            saved: View::optional_mut(&saved)?,
            recurrent: [forward?, backward?],
            offsets: gru.sequences.device_offsets().address()?,
            scratch,
        })
    };
    let grid = Grid::new(2 * gru.sequences.count(), THREADS);
    // SAFETY: the sizes were checked above, and the scratch parts follow the kernel.
    unsafe { cuda.kernels.launch_with_scratch(c"bigru", grid, &[d, 3 * d], args) }
}

pub fn decoder(
    cuda: &Cuda,
    sweep: Sweep<Cuda>,
    choice: Option<Choice<Cuda>>,
    labels: &mut Buffer<u32>,
    out: SweepOutput<Cuda>,
) -> Result<()> {
    let (rows, d) = (sweep.sequences.rows(), sweep.units());
    assert_eq!(labels.len(), rows);
    assert_size(out.states.view(), rows, d);
    let mixed_size = out.mixed.as_ref().map(|mixed| (mixed.rows(), 3 * d + mixed.cols()));
    assert_eq!(mixed_size, sweep.attention.map(|attention| (rows, attention.values.cols())));
    out.saved.as_ref().inspect(|saved| assert_size(saved.view(), rows, sweep.saved_cols()));
    let args = |scratch| {
        Ok(DecoderArgs {
            sweep: SweepViews::new(sweep)?,
            choice: choice.map_or(Ok(ChoiceViews::default()), |choice| ChoiceViews::new(choice, sweep))?,
            states: View::of(out.states.view())?,
            mixed: View::optional_mut(&out.mixed)?,
            saved: View::optional_mut(&out.saved)?,
            labels: labels.address()?,
            scratch,
        })
    };
    let parts = [&step_scratch(sweep)[..], &[d]].concat();
    // SAFETY: the sizes are checked, `parts` follows the kernel, and the kernel stops at a label out of range.
    unsafe { cuda.kernels.launch_with_scratch(c"decoder", Grid::new(sweep.sequences.count(), THREADS), &parts, args) }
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
    let kept = Buffer::<u32>::new(&cuda.card, labels.len() * width)?;
    let args = |scratch| {
        Ok(BeamArgs {
            sweep: SweepViews::new(sweep)?,
            choice: ChoiceViews::new(choice, sweep)?,
            kept: kept.address()?,
            labels: labels.address()?,
            scratch,
            width: int(width),
        })
    };
    let states = width * sweep.units().next_multiple_of(4);
    let parts = [&step_scratch(sweep)[..], &[states, states, width * sweep.labels(), width]].concat();
    let grid = Grid::new(sweep.sequences.count(), THREADS);
    // SAFETY: the sizes are checked, `parts` follows the kernel, and `kept` is freed in stream order.
    unsafe { cuda.kernels.launch_with_scratch(c"decoder_beam", grid, &parts, args) }
}

/// What `Walk` of decoder.cu takes.
fn step_scratch(sweep: Sweep<Cuda>) -> [usize; 5] {
    let (positions, context) =
        sweep.attention.map_or((0, 0), |attention| (sweep.sequences.longest(), attention.values.cols()));
    [sweep.recurrent.weight.values.rows(), positions, positions, context, sweep.labels()]
}

impl RecurrentViews {
    fn new(recurrent: Recurrent<Cuda>, blocks: usize, d: usize) -> Result<Self> {
        assert_size(recurrent.weight.values, blocks * d, d);
        assert_size(recurrent.bias, 1, 3 * d);
        Ok(Self { weight: View::of(recurrent.weight.values)?, bias: View::of(recurrent.bias)? })
    }
}

impl SweepViews {
    fn new(sweep: Sweep<Cuda>) -> Result<Self> {
        let (rows, d, attention) = (sweep.sequences.rows(), sweep.units(), sweep.attention);
        assert_size(sweep.gates, rows, 3 * d);
        assert_size(sweep.label_gates, sweep.labels() + 1, 3 * d);
        if let Some(attention) = attention {
            assert_size(attention.keys, rows, d);
            assert_size(attention.vector, 1, d);
            assert_size(attention.values, rows, attention.values.cols().max(3 * d + sweep.labels()));
        }
        Ok(Self {
            gates: View::of(sweep.gates)?,
            label_gates: View::of(sweep.label_gates)?,
            recurrent: RecurrentViews::new(sweep.recurrent, if attention.is_some() { 4 } else { 3 }, d)?,
            keys: View::optional(attention.map(|attention| attention.keys))?,
            vector: View::optional(attention.map(|attention| attention.vector))?,
            values: View::optional(attention.map(|attention| attention.values))?,
            offsets: sweep.sequences.device_offsets().address()?,
            backward: (sweep.direction == Direction::Backward).into(),
            longest: int(sweep.sequences.longest()),
        })
    }
}

impl ChoiceViews {
    fn new(choice: Choice<Cuda>, sweep: Sweep<Cuda>) -> Result<Self> {
        let (rows, labels) = (sweep.sequences.rows(), sweep.labels());
        assert_size(choice.base, rows, labels);
        assert_size(choice.weight.values, labels, sweep.units());
        choice.prior.inspect(|&prior| assert_size(prior, rows, labels));
        assert_size(choice.transitions, labels + 1, labels);
        Ok(Self {
            base: View::of(choice.base)?,
            weight: View::of(choice.weight.values)?,
            prior: View::optional(choice.prior)?,
            transitions: View::of(choice.transitions)?,
        })
    }
}
