//! Passes as decoder.cu and decoder_backward.cu take them: a block walks whole sequences, and reads from global memory
//! their keys and values and what it cannot keep of the weight.

use super::super::packed::{Packed, PackedWeight, Pass, Plan};
use super::views::PassViews;
use crate::backend::cuda::memory::{View, temporary};
use crate::backend::cuda::{Cuda, elementwise};
use crate::backend::{Choice, DecoderPass, Mat, Matrix, Write};
use crate::error::Result;

/// The copies that a launch reads. Passes of one decoder share them.
#[derive(Default)]
pub struct Copies {
    weights: Vec<((View, usize), PackedWeight)>,
    in_quads: Vec<(View, Matrix<Cuda>)>,
}

impl Copies {
    /// Points `views` to a packed weight, and to keys and values in whole quads.
    pub fn serve(&mut self, cuda: &Cuda, pass: DecoderPass<Cuda>, phase: Pass, views: &mut PassViews) -> Result<()> {
        let (source, matrices) = (views.unpacked, if pass.attention.is_some() { 4 } else { 3 });
        views.weight =
            self.packed((source, matrices), || PackedWeight::new(cuda, pass.recurrent.weight, matrices, phase))?;
        if let Some(attention) = pass.attention {
            (views.keys, views.values) = (self.in_quads(cuda, attention.keys)?, self.in_quads(cuda, attention.values)?);
        }
        Ok(())
    }

    pub fn scorer(&mut self, cuda: &Cuda, choice: Choice<Cuda>) -> Result<Packed> {
        self.packed((View::of(choice.weight.values)?, 1), || PackedWeight::new(cuda, choice.weight, 1, Pass::Forward))
    }

    fn packed(&mut self, source: (View, usize), pack: impl FnOnce() -> Result<PackedWeight>) -> Result<Packed> {
        Ok(made_once(&mut self.weights, source, pack)?.layout)
    }

    /// The matrix in a form that may be read 16 bytes at a time, to the end of each row's last quad.
    fn in_quads(&mut self, cuda: &Cuda, x: Mat<Cuda>) -> Result<View> {
        if [x.shape.offset, x.shape.stride, x.cols()].iter().all(|size| size % 4 == 0) {
            return View::of(x);
        }
        let copy = made_once(&mut self.in_quads, View::of(x)?, || {
            let mut copy = temporary(cuda, x.rows(), x.cols().next_multiple_of(4))?;
            elementwise::zero(cuda, copy.columns_mut(x.cols()..copy.cols()))?;
            elementwise::copy(cuda, x, 1.0, Write::Set, copy.columns_mut(0..x.cols()))?;
            Ok(copy)
        })?;
        View::of(copy.columns(0..x.cols()))
    }
}

fn made_once<K: PartialEq, T>(made: &mut Vec<(K, T)>, source: K, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    let index = made.iter().position(|(known, _)| *known == source).unwrap_or(made.len());
    if index == made.len() {
        made.push((source, make()?));
    }
    Ok(&made[index].1)
}

impl PassViews {
    pub fn follow(&mut self, plan: &Plan) {
        (self.batch, self.weight) = (plan.batch, self.weight.keeping(plan.resident));
    }
}

/// What a block needs for attention, in the pass that needs most.
#[derive(Default)]
pub struct AttentionSizes {
    /// The room for the positions that a step reads.
    pub positions: usize,
    pub context: usize,
    pub key: usize,
}

impl AttentionSizes {
    pub fn of(passes: &[DecoderPass<Cuda>]) -> Self {
        let widest = passes.iter().filter_map(|pass| Some(pass.attention?.values.cols())).max();
        widest.map_or(Self::default(), |cols| Self {
            positions: passes[0].sequences.longest().next_multiple_of(16),
            context: cols.next_multiple_of(4),
            key: passes[0].units(),
        })
    }

    /// What `Decoder` of decoder.cu takes for each slot, then `more`.
    pub fn each_slot(&self, weight: Packed, scorer: Packed, more: &[usize]) -> Vec<usize> {
        [&[weight.operand(), weight.product(), scorer.product(), self.positions, self.context], more].concat()
    }
}
