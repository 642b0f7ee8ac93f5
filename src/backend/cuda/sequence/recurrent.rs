//! Launches of gru.cu and lstm.cu.

use std::ffi::CStr;

use super::super::Cuda;
use super::super::launch::{DropoutMask, Scratch};
use super::super::linear::linear;
use super::super::memory::{Address, View, assert_size, int, temporary};
use super::packed::{Batch, Packed, PackedWeight, Pass, Plan, ScratchSizes};
use crate::backend::{BiGru, Direction, Epilogue, GRU_SAVED, LSTM_SAVED, Lstm, Mat, MatMut, Sequences, Weight};
use crate::error::Result;

/// Beyond this a block would read megabytes of an LSTM's weight at every step, which takes longer than launches do.
const MOST_UNITS_IN_A_BLOCK: usize = 512;

/// What both kinds of layer start their arguments with.
#[repr(C)]
struct Sides {
    batch: Batch,
    weights: [Packed; 2],
}

#[repr(C)]
struct BiGruArgs {
    sides: Sides,
    biases: [View; 2],
    gates: View,
    states: View,
    saved: View,
    scratch: Scratch,
}

#[repr(C)]
struct BiGruBackwardArgs {
    sides: Sides,
    saved: View,
    d_states: View,
    d_gates: View,
    d_recurrent: View,
    scratch: Scratch,
}

#[repr(C)]
struct LstmViews {
    gates: View,
    states: View,
    saved: View,
    dropout: DropoutMask,
    sides: i32,
    backward: i32,
}

#[repr(C)]
struct LstmArgs {
    sides: Sides,
    lstm: LstmViews,
    scratch: Scratch,
}

#[repr(C)]
struct LstmStepArgs {
    lstm: LstmViews,
    offsets: Address,
    operand: View,
    product: View,
    cells: View,
    side: i32,
    step: i32,
}

/// Launches a kernel whose blocks are each a `RecurrentBlock` of recurrent.cuh, over weights of `[gates · d, d]`.
///
/// # Safety
/// `args` must give the kernel's structure, with views whose sizes suit the sequences and the weights.
unsafe fn walk<Args>(
    cuda: &Cuda,
    (kernel, pass): (&'static CStr, Pass),
    sequences: &Sequences<Cuda>,
    (weights, gates, d): (&[Weight<Cuda>], usize, usize),
    args: impl FnOnce(Sides, Scratch) -> Result<Args>,
) -> Result<()> {
    assert!(matches!(weights.len(), 1 | 2), "{} sides", weights.len());
    weights.iter().for_each(|weight| assert_size(weight.values, gates * d, d));
    let packed: Vec<_> =
        weights.iter().map(|&weight| PackedWeight::new(cuda, weight, gates, pass)).collect::<Result<_>>()?;
    let (first, last) = (packed[0].layout, packed[packed.len() - 1].layout);
    let needs = ScratchSizes { each_slot: &[first.operand(), first.product(), first.spacing()], once: 0 };
    let plan = Plan::spread(cuda, sequences, packed.len(), first, needs)?;
    let sides = Sides { batch: plan.batch, weights: [first, last].map(|weight| weight.keeping(plan.resident)) };
    // SAFETY: the plan follows `RecurrentBlock`, the packed weights are freed in stream order, and the caller vouches for the rest.
    unsafe { cuda.kernels.launch_with_scratch(kernel, plan.grid, &plan.parts, |scratch| args(sides, scratch)) }
}

pub fn bigru(cuda: &Cuda, gru: BiGru<Cuda>, states: MatMut<Cuda>, saved: Option<MatMut<Cuda>>) -> Result<()> {
    let (rows, d) = (gru.sequences.rows(), states.cols() / 2);
    assert_size(gru.gates, rows, 6 * d);
    assert_size(states.view(), rows, 2 * d);
    saved.as_ref().inspect(|saved| assert_size(saved.view(), rows, 2 * GRU_SAVED * d));
    gru.recurrent.iter().for_each(|side| assert_size(side.bias, 1, 3 * d));
    let args = |sides, scratch| {
        Ok(BiGruArgs {
            sides,
            biases: [View::of(gru.recurrent[0].bias)?, View::of(gru.recurrent[1].bias)?],
            gates: View::of(gru.gates)?,
            states: View::of(states.view())?,
            saved: View::optional_mut(&saved)?,
            scratch,
        })
    };
    let weights = gru.recurrent.map(|side| side.weight);
    // SAFETY: the sizes were checked above.
    unsafe { walk(cuda, (c"bigru", Pass::Forward), gru.sequences, (&weights, 3, d), args) }
}

pub fn bigru_backward(
    cuda: &Cuda,
    gru: BiGru<Cuda>,
    saved: Mat<Cuda>,
    d_states: Mat<Cuda>,
    d_gates: MatMut<Cuda>,
    d_recurrent: MatMut<Cuda>,
) -> Result<()> {
    let (rows, d) = (gru.sequences.rows(), d_states.cols() / 2);
    assert_size(saved, rows, 2 * GRU_SAVED * d);
    assert_size(d_states, rows, 2 * d);
    assert_size(d_gates.view(), rows, 6 * d);
    assert_size(d_recurrent.view(), rows, 6 * d);
    let args = |sides, scratch| {
        Ok(BiGruBackwardArgs {
            sides,
            saved: View::of(saved)?,
            d_states: View::of(d_states)?,
            d_gates: View::of(d_gates.view())?,
            d_recurrent: View::of(d_recurrent.view())?,
            scratch,
        })
    };
    let weights = gru.recurrent.map(|side| side.weight);
    // SAFETY: the sizes were checked above.
    unsafe { walk(cuda, (c"bigru_backward", Pass::Backward), gru.sequences, (&weights, 3, d), args) }
}

pub fn lstm(
    cuda: &Cuda,
    lstm: &Lstm<Cuda>,
    gates: MatMut<Cuda>,
    states: MatMut<Cuda>,
    saved: Option<MatMut<Cuda>>,
) -> Result<()> {
    lstm_pass(cuda, Pass::Forward, lstm, gates.view(), states.view(), saved.as_ref().map(MatMut::view))
}

pub fn lstm_backward(
    cuda: &Cuda,
    lstm: &Lstm<Cuda>,
    saved: Mat<Cuda>,
    d_states: Mat<Cuda>,
    gates: MatMut<Cuda>,
) -> Result<()> {
    lstm_pass(cuda, Pass::Backward, lstm, gates.view(), d_states, Some(saved))
}

fn lstm_pass(
    cuda: &Cuda,
    pass: Pass,
    lstm: &Lstm<Cuda>,
    gates: Mat<Cuda>,
    states: Mat<Cuda>,
    saved: Option<Mat<Cuda>>,
) -> Result<()> {
    let (rows, outputs) = (lstm.sequences.rows(), lstm.sides.len() * lstm.units());
    assert_size(gates, rows, 4 * outputs);
    assert_size(states, rows, outputs);
    saved.inspect(|&saved| assert_size(saved, rows, LSTM_SAVED * outputs));
    let (directions, weights): (Vec<_>, Vec<_>) = lstm.sides.iter().copied().unzip();
    let views = || {
        Ok(LstmViews {
            gates: View::of(gates)?,
            states: View::of(states)?,
            saved: View::optional(saved)?,
            dropout: lstm.dropout.into(),
            sides: int(directions.len()),
            backward: directions.iter().rfold(0, |bits, &side| 2 * bits + i32::from(side == Direction::Backward)),
        })
    };
    if pass == Pass::Forward && lstm.units() > MOST_UNITS_IN_A_BLOCK {
        // SAFETY: the sizes were checked above.
        return unsafe { lstm_by_steps(cuda, lstm, views) };
    }
    let kernel = if pass == Pass::Forward { c"lstm" } else { c"lstm_backward" };
    let args = |sides, scratch| Ok(LstmArgs { sides, lstm: views()?, scratch });
    // SAFETY: the sizes were checked above.
    unsafe { walk(cuda, (kernel, pass), lstm.sequences, (&weights, 4, lstm.units()), args) }
}

/// The forward pass, with a dense layer's product before each step.
///
/// # Safety
/// The sizes of `views` must suit the layer.
unsafe fn lstm_by_steps(cuda: &Cuda, lstm: &Lstm<Cuda>, views: impl Fn() -> Result<LstmViews>) -> Result<()> {
    let (count, d) = (lstm.sequences.count(), lstm.units());
    // In 16 bits a state goes in as two terms, as it does within a block.
    let terms = count * if cuda.tensor_format.is_some() { 2 } else { 1 };
    let (operand, cells) = (temporary(cuda, terms, d)?, temporary(cuda, count, d)?);
    let mut product = temporary(cuda, terms, 4 * d)?;
    for (side, &(_, weight)) in lstm.sides.iter().enumerate() {
        let for_this_pass = Default::default();
        let weight = Weight { values: weight.values, prepared: weight.prepared.or(Some(&for_this_pass)) };
        for step in 0..lstm.sequences.longest() {
            if step > 0 {
                linear(cuda, operand.view(), weight, Epilogue::Set, product.view_mut())?;
            }
            let args = LstmStepArgs {
                lstm: views()?,
                offsets: lstm.sequences.device_offsets().address()?,
                operand: View::of(operand.view())?,
                product: View::of(product.view())?,
                cells: View::of(cells.view())?,
                side: int(side),
                step: int(step),
            };
            // SAFETY: the three matrices have just been made to these sizes, and the caller vouches for the rest.
            unsafe { cuda.kernels.launch(c"lstm_step", cuda.kernels.cells(count, d), args) }?;
        }
    }
    Ok(())
}
