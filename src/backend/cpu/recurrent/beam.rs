//! Beam search. A task is one sequence, whose hypotheses are the rows of each product.

use std::ops::Range;

use super::memory::Memory;
use super::scorer::Scorer;
use super::step::{Step, Stepper};
use crate::backend::cpu::Cpu;
use crate::backend::cpu::simd::math::softmax;
use crate::backend::cpu::simd::with_simd;
use crate::backend::cpu::view::View;
use crate::backend::{Choice, DecoderPass};

#[derive(Clone, Copy)]
struct Hypothesis {
    score: f32,
    label: u32,
    /// Its slot in the beam of the step before.
    parent: usize,
}

impl Cpu {
    pub(in crate::backend::cpu) fn run_beam(
        &self,
        pass: DecoderPass<Self>,
        choice: Choice<Self>,
        width: usize,
        mut labels: &mut [u32],
    ) {
        let (stepper, scorer) = (Stepper::decoding(self, pass), Scorer::new(self, choice));
        let tasks = pass.sequences.ranges().map(move |rows| (labels.split_off_mut(..rows.len()), rows));
        self.pool.for_each(tasks, |(labels, rows)| {
            search(&stepper, &scorer, width, rows, labels.expect("a label for each row"));
        });
    }
}

fn search(stepper: &Stepper, scorer: &Scorer, width: usize, rows: Range<usize>, labels: &mut [u32]) {
    let (cpu, d) = (stepper.cpu, stepper.units);
    let mut space = stepper.workspace(width, rows.len());
    let mut memory = stepper.attention.map(|attend| Memory::new(cpu, attend, rows.clone()));
    let mut inherited = cpu.arena.take(width * d);
    let mut logits = cpu.arena.take(width * scorer.labels);
    let mut probabilities = cpu.arena.take(scorer.labels);
    let mut beams = vec![vec![Hypothesis { score: 0.0, label: stepper.boundary(), parent: 0 }]];

    for step in 0..rows.len() {
        let (row, beam) = (stepper.direction.row(&rows, step), &beams[step]);
        stepper.multiply(&mut space, beam.len(), 1);
        for (slot, (hypothesis, logits)) in beam.iter().zip(logits.chunks_mut(scorer.labels)).enumerate() {
            let step = Step { slot, row, previous_label: hypothesis.label, memory: memory.as_mut(), saved: None };
            scorer.start(row, stepper.advance(&mut space, step)[1], logits);
        }
        scorer.complete(View::dense(&space.states, beam.len(), d), &mut logits);

        let mut next: Vec<Hypothesis> = Vec::with_capacity(width + 1);
        for (parent, (hypothesis, logits)) in beam.iter().zip(logits.chunks(scorer.labels)).enumerate() {
            probabilities.copy_from_slice(logits);
            let normaliser = with_simd!(cpu.isa, softmax(&mut probabilities, 1.0));
            for (label, logit) in scorer.candidates(row, hypothesis.label, logits) {
                let score = hypothesis.score + (logit - normaliser);
                let place = next.iter().position(|kept| score > kept.score).unwrap_or(next.len());
                next.insert(place, Hypothesis { score, label, parent });
                next.truncate(width);
            }
        }
        for (hypothesis, state) in next.iter().zip(inherited.chunks_mut(d)) {
            state.copy_from_slice(&space.states[hypothesis.parent * d..][..d]);
        }
        std::mem::swap(&mut space.states, &mut inherited);
        beams.push(next);
    }

    let mut slot = 0;
    for step in (0..rows.len()).rev() {
        let hypothesis = beams[step + 1][slot];
        labels[stepper.direction.row(&rows, step) - rows.start] = hypothesis.label;
        slot = hypothesis.parent;
    }
}
