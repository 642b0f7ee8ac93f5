//! Launches of the label decoders. Independent passes share one, on clusters where they fit and else on single blocks.

mod blocks;
mod clusters;
mod views;

use self::blocks::{AttentionSizes, Copies};
use self::clusters::ClusterPlan;
use self::views::{BackwardViews, MOST_RUNS, RunViews, Runs};
use super::packed::{Packed, Pass, Plan, ScratchSizes};
use crate::backend::cuda::Cuda;
use crate::backend::cuda::launch::{Grid, Scratch, THREADS};
use crate::backend::cuda::memory::{Address, Buffer, temporary};
use crate::backend::{Choice, DecoderBackward, DecoderPass, DecoderRun, MAX_BEAM};
use crate::error::Result;

const POSITIONS: usize = 8;

/// `DecoderArgs` and `DecoderBackwardArgs`.
#[repr(C)]
struct BlockArgs<Run> {
    runs: Runs<Run>,
    scratch: Scratch,
}

#[repr(C)]
struct BeamArgs {
    run: RunViews,
    kept: Address,
    scratch: Scratch,
}

/// Passes that one plan serves.
fn alike<'a>(passes: impl Iterator<Item = DecoderPass<'a, Cuda>>) -> Vec<DecoderPass<'a, Cuda>> {
    let passes: Vec<_> = passes.collect();
    let kind = |pass: &DecoderPass<Cuda>| {
        (std::ptr::from_ref(pass.sequences), pass.units(), pass.labels(), pass.attention.is_some())
    };
    assert!(passes.iter().all(|pass| kind(pass) == kind(&passes[0])), "passes that go together must be alike");
    passes
}

pub fn decoders(cuda: &Cuda, runs: &[DecoderRun<Cuda>]) -> Result<()> {
    runs.chunks(MOST_RUNS).try_for_each(|runs| forward(cuda, runs))
}

pub fn decoders_backward(cuda: &Cuda, runs: &[DecoderBackward<Cuda>]) -> Result<()> {
    runs.chunks(MOST_RUNS).try_for_each(|runs| backward(cuda, runs))
}

fn forward(cuda: &Cuda, runs: &[DecoderRun<Cuda>]) -> Result<()> {
    let (passes, mut views) = (alike(runs.iter().map(|run| run.pass)), Runs::new(runs.iter().map(RunViews::new))?);
    let choosing: Vec<_> = runs.iter().map(|run| (run.pass, run.choice.is_some())).collect();
    if let Some(plan) = ClusterPlan::new(cuda, &choosing, Pass::Forward)? {
        // SAFETY: the sizes are checked, and the kernel stops at a label out of range.
        return unsafe { plan.launch(cuda, views, |run| &mut run.pass) };
    }

    let (mut copies, mut scorer) = (Copies::default(), Packed::default());
    for (run, views) in runs.iter().zip(&mut views.list) {
        copies.serve(cuda, run.pass, Pass::Forward, &mut views.pass)?;
        if let Some(choice) = run.choice {
            scorer = copies.scorer(cuda, choice)?;
            views.choice.weight = scorer;
        }
    }
    let (weight, attention) = (views.list[0].pass.weight, AttentionSizes::of(&passes));
    let needs = ScratchSizes { each_slot: &attention.each_slot(weight, scorer, &[2]), once: attention.key };
    let plan = Plan::spread(cuda, passes[0].sequences, runs.len(), weight, needs)?;
    views.list.iter_mut().for_each(|run| run.pass.follow(&plan));
    let args = |scratch| Ok(BlockArgs { runs: views, scratch });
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
    let (mut run, mut copies) = (RunViews::unrecorded(pass, Some(choice), labels)?, Copies::default());
    copies.serve(cuda, pass, Pass::Forward, &mut run.pass)?;
    run.choice.weight = copies.scorer(cuda, choice)?;
    let attention = AttentionSizes::of(&[pass]);
    let each_slot = attention.each_slot(run.pass.weight, run.choice.weight, &[1, 1, 1, pass.labels(), pass.units()]);
    let needs = ScratchSizes { each_slot: &each_slot, once: attention.key };
    let plan = Plan::new(cuda, pass.sequences, (pass.sequences.count(), width), run.pass.weight, needs)?;
    run.pass.follow(&plan);
    let kept = Buffer::<u32>::new(&cuda.device, labels.len() * width)?;
    let args = |scratch| Ok(BeamArgs { run, kept: kept.address()?, scratch });
    // SAFETY: the sizes are checked, the plan follows the kernel, and `kept` is freed in stream order.
    unsafe { cuda.kernels.launch_with_scratch(c"decoder_beam", plan.grid, &plan.parts, args) }
}

fn backward(cuda: &Cuda, runs: &[DecoderBackward<Cuda>]) -> Result<()> {
    let passes = alike(runs.iter().map(|run| run.pass));
    let (sequences, d, attention) = (passes[0].sequences, passes[0].units(), AttentionSizes::of(&passes));
    let (rows, d_scores) = (sequences.rows(), temporary(cuda, runs.len() * sequences.rows(), attention.positions)?);
    let view = |(index, run)| BackwardViews::new(run, d_scores.row_range(index * rows..(index + 1) * rows));
    let (mut views, mut copies) = (Runs::new(runs.iter().enumerate().map(view))?, Copies::default());

    if let Some(plan) =
        ClusterPlan::new(cuda, &passes.iter().map(|&pass| (pass, false)).collect::<Vec<_>>(), Pass::Backward)?
    {
        // SAFETY: the sizes are checked.
        unsafe { plan.launch(cuda, views, |run| &mut run.pass) }?;
        views.list.iter_mut().for_each(|run| run.pass.batch = plan.batch);
    } else {
        for (run, views) in runs.iter().zip(&mut views.list) {
            copies.serve(cuda, run.pass, Pass::Backward, &mut views.pass)?;
        }
        let weight = views.list[0].pass.weight;
        let each_slot = [weight.operand(), weight.product(), d, attention.context, attention.positions];
        let plan = Plan::spread(cuda, sequences, runs.len(), weight, ScratchSizes { each_slot: &each_slot, once: 0 })?;
        views.list.iter_mut().for_each(|run| run.pass.follow(&plan));
        let args = |scratch| Ok(BlockArgs { runs: views, scratch });
        // SAFETY: the sizes are checked, and the plan follows the kernel.
        unsafe { cuda.kernels.launch_with_scratch(c"decoder_backward", plan.grid, &plan.parts, args) }?;
    }

    let stretches = runs.len() * sequences.count() * sequences.longest().div_ceil(POSITIONS);
    let grid = Grid::new(stretches * (attention.key + attention.context).div_ceil(THREADS), THREADS);
    let args = |scratch| Ok(BlockArgs { runs: views, scratch });
    // SAFETY: the sizes are checked, and the kernel takes no scratch memory.
    unsafe { cuda.kernels.launch_with_scratch(c"decoder_attended_gradients", grid, &[], args) }
}
