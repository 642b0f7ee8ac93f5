//! Taking many passages through a network, a batch at a time.

use std::ops::Range;
use std::{panic, thread};

use super::{Batch, Blueprint, Passage, split_by_rows};
use crate::backend::Backend;
use crate::error::Result;

/// How many of the CPU's batches it takes to fill a GPU.
const DEVICE_BATCHES: usize = 8;

/// Calls `run` on batches of about `budget` rows, in order, and gives `finish` each result with its passages' numbers.
/// On a GPU the next batch is prepared while this one runs, and a batch that does not fit is split.
pub fn in_batches<B: Backend, T>(
    backend: &B,
    blueprint: &Blueprint,
    passages: &[&Passage],
    budget: usize,
    run: impl Fn(&Batch<B>) -> Result<T>,
    mut finish: impl FnMut(Range<usize>, T) -> Result<()>,
) -> Result<()> {
    let prepare = |passages| Batch::new(backend, blueprint, passages, None);
    let mut budget = if B::QUEUES_WORK { DEVICE_BATCHES * budget } else { budget };
    let (mut start, mut prepared) = (0, None);
    loop {
        let mut batches = split_by_rows(&passages[start..], |passage| passage.rows(), budget);
        let Some(now) = batches.next() else { return Ok(()) };
        let batch = prepared.take().unwrap_or_else(|| prepare(now));
        let outcome = match batches.next().filter(|_| B::QUEUES_WORK) {
            None => run(&batch),
            Some(next) => thread::scope(|scope| {
                let preparing = scope.spawn(|| prepare(next));
                let outcome = run(&batch);
                prepared = Some(preparing.join().unwrap_or_else(|panic| panic::resume_unwind(panic)));
                outcome
            }),
        };
        match outcome {
            Err(error) if error.is_out_of_memory() && now.len() > 1 => {
                (budget, prepared) = (batch.sequences.rows() / 2, None);
            }
            outcome => {
                finish(start..start + now.len(), outcome?)?;
                start += now.len();
            }
        }
    }
}
