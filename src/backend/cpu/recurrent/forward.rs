//! Forward passes, with given or greedily chosen labels.

use std::ops::Range;

use super::memory::Memory;
use super::scorer::Scorer;
use super::step::{Step, Stepper};
use super::{deal, fetch_row, running, threads_of_pass};
use crate::backend::cpu::Cpu;
use crate::backend::cpu::view::{View, ViewMut};
use crate::backend::{BiGru, CHOOSE, DecoderRun, Direction, GRU_SAVED, Sequences};

/// For all rows or for one sequence's.
struct Outputs<'a> {
    states: ViewMut<'a>,
    mixed: Option<ViewMut<'a>>,
    saved: Option<ViewMut<'a>>,
    labels: Option<&'a mut [u32]>,
}

impl<'a> Outputs<'a> {
    fn by_sequence(mut self, sequences: &Sequences<Cpu>) -> impl Iterator<Item = (Range<usize>, Self)> {
        sequences.ranges().map(move |rows| {
            let len = rows.len();
            let outputs = Self {
                states: self.states.take_rows(len),
                mixed: self.mixed.as_mut().map(|mixed| mixed.take_rows(len)),
                saved: self.saved.as_mut().map(|saved| saved.take_rows(len)),
                labels: self.labels.as_mut().map(|labels| labels.split_off_mut(..len).expect("a label for each row")),
            };
            (rows, outputs)
        })
    }
}

impl Cpu {
    pub(in crate::backend::cpu) fn run_bigru(&self, gru: BiGru<Self>, mut states: ViewMut, mut saved: Option<ViewMut>) {
        let d = gru.gates.cols() / 6;
        let steppers = [(0, Direction::Forward), (1, Direction::Backward)].map(|(side, direction)| {
            let gates = View::from(gru.gates).columns(3 * d * side..3 * d * (side + 1));
            Stepper::plain(self, direction, gates, gru.recurrent[side])
        });
        let passes = steppers.iter().map(|stepper| {
            let saved = saved.as_mut().map(|saved| saved.take_columns(GRU_SAVED * d));
            (stepper, None, gru.sequences, Outputs { states: states.take_columns(d), mixed: None, saved, labels: None })
        });
        self.run_passes(passes);
    }

    pub(in crate::backend::cpu) fn run_decoders<'a>(&'a self, runs: Vec<DecoderRun<'a, Self>>) {
        let prepare = |run: &DecoderRun<'a, Self>| {
            (Stepper::decoding(self, run.pass), run.choice.map(|choice| Scorer::new(self, choice)))
        };
        let prepared: Vec<_> = runs.iter().map(prepare).collect();
        self.run_passes(runs.into_iter().zip(&prepared).map(
            |(DecoderRun { pass, labels, out, .. }, (stepper, scorer))| {
                let (mixed, saved) = (out.mixed.map(ViewMut::from), out.saved.map(ViewMut::from));
                let all = Outputs { states: out.states.into(), mixed, saved, labels: Some(labels) };
                (stepper, scorer.as_ref(), pass.sequences, all)
            },
        ));
    }

    fn run_passes<'a>(
        &self,
        passes: impl ExactSizeIterator<Item = (&'a Stepper<'a>, Option<&'a Scorer<'a>>, &'a Sequences<Self>, Outputs<'a>)>,
    ) {
        let (count, mut tasks) = (passes.len(), Vec::new());
        for (index, (stepper, scorer, sequences, all)) in passes.enumerate() {
            let groups = deal(all.by_sequence(sequences), threads_of_pass(index, count, self.pool.threads()));
            tasks.extend(groups.into_iter().map(|group| (stepper, scorer, group)));
        }
        let threads = if tasks.len() == 1 { self.pool.threads() } else { 1 };
        self.pool
            .for_each(tasks.into_iter(), |(stepper, scorer, group)| forward_group(stepper, scorer, threads, group));
    }
}

/// With more than one thread, the group is one sequence.
fn forward_group(stepper: &Stepper, scorer: Option<&Scorer>, threads: usize, mut group: Vec<(Range<usize>, Outputs)>) {
    let (cpu, threads) = (stepper.cpu, stepper.weight.step_threads(threads));
    let longest = group[0].0.len();
    let mut space = stepper.workspace(group.len(), longest);
    let mut memories: Vec<_> =
        group.iter().map(|(rows, _)| stepper.attention.map(|attend| Memory::new(cpu, attend, rows.clone()))).collect();
    let mut previous = vec![stepper.boundary(); group.len()];
    let label_count = scorer.map_or(0, |scorer| scorer.labels);
    let mut logits = cpu.arena.take(group.len() * label_count);
    let logits_of = |slot: usize| slot * label_count..(slot + 1) * label_count;

    for step in 0..longest {
        let slots = running(&group, step);
        let fetch = |(rows, outputs): &(Range<usize>, Outputs)| {
            let (row, Outputs { states, mixed, saved, .. }) = (stepper.direction.row(rows, step), outputs);
            fetch_row(cpu, row, [stepper.gates].into_iter().chain(scorer.map(|scorer| scorer.base)));
            fetch_row(cpu, row - rows.start, [states].into_iter().chain(mixed).chain(saved).map(ViewMut::view));
        };
        fetch(&group[0]);
        let mut attended = false;
        match memories.as_mut_slice() {
            _ if step == 0 => {}
            [Some(memory)] if threads > 1 => {
                stepper.multiply_and_attend(&mut space, memory, threads);
                attended = true;
            }
            _ => stepper.multiply(&mut space, slots, threads),
        }
        for slot in 0..slots {
            group[slot + 1..slots].iter().take(1).for_each(fetch);
            let (rows, outputs) = &mut group[slot];
            let row = stepper.direction.row(rows, step);
            let (local, memory) = (row - rows.start, memories[slot].as_mut().filter(|_| !attended));
            let saved = outputs.saved.as_mut().map(|saved| (rows.len(), saved.row(local)));
            let [state, mixed] =
                stepper.advance(&mut space, Step { slot, row, previous_label: previous[slot], memory, saved });
            outputs.states.row(local).copy_from_slice(state);
            if let Some(out) = &mut outputs.mixed {
                out.row(local).copy_from_slice(mixed);
            }
            if let Some(scorer) = scorer {
                scorer.start(row, mixed, &mut logits[logits_of(slot)]);
            }
        }
        if let Some(scorer) = scorer {
            scorer.complete(View::dense(&space.states, slots, stepper.units), &mut logits);
        }
        for (slot, (rows, outputs)) in group[..slots].iter_mut().enumerate() {
            let row = stepper.direction.row(rows, step);
            let Some(label) = outputs.labels.as_mut().map(|labels| &mut labels[row - rows.start]) else { continue };
            if *label == CHOOSE {
                let scorer = scorer.expect("choosing a label needs a `Choice`");
                *label = scorer.best(row, previous[slot], &mut logits[logits_of(slot)]);
            }
            previous[slot] = *label;
        }
    }
}
