//! The best path through one sequence. The forward pass keeps scores alone, a whole tile at a time; the way back finds
//! each step again among the predecessors of a single label.

use super::scores::{Scores, allowed_emission};
use crate::backend::TILE;
use crate::backend::cpu::Cpu;
use crate::backend::cpu::simd::{Vector, with_simd};
use crate::backend::cpu::view::{View, ViewMut};

pub fn best_path(cpu: &Cpu, scores: &Scores, emissions: View, path: &mut [u32]) {
    let (constraints, (rows, labels)) = (scores.constraints, emissions.size());
    let mut block = cpu.arena.take(rows * labels);
    let mut best = ViewMut::dense(&mut block, rows, labels);
    with_simd!(cpu.isa, best_scores(scores, emissions, &mut best));

    let (best, mut later) = (best.view(), None);
    for step in (0..rows).rev() {
        let best = best.row(step);
        later = match later {
            None => highest(constraints.places.iter().map(|&place| (place, best[place] + scores.table.end[place]))),
            Some(place) => highest(scores.arrivals(best, place)).map(|link| constraints.sources[link]),
        };
        let Some(place) = later else { return path.fill(0) };
        path[step] = constraints.order[place] as u32;
    }
}

/// The first of the candidates with the highest score, if any is above −∞.
fn highest(candidates: impl Iterator<Item = (usize, f32)>) -> Option<usize> {
    let better = |best: (Option<usize>, f32), (index, score)| if score > best.1 { (Some(index), score) } else { best };
    candidates.fold((None, f32::NEG_INFINITY), better).0
}

/// Writes the score of the best path to each place at each step, less that of the step's best.
/// The compiler vectorises the tiles, given `V`'s instructions.
#[inline(always)]
fn best_scores<V: Vector>(Scores { constraints, table }: &Scores, emissions: View, best: &mut ViewMut) {
    let larger = |a: f32, b: f32| if a > b { a } else { b };
    let mut reached = table.start.clone();
    for step in 0..emissions.rows() {
        let (emissions, best, mut highest) = (emissions.row(step), best.row(step), f32::MIN);
        for ((best, reached), &label) in best.iter_mut().zip(&reached).zip(&constraints.order) {
            *best = reached + allowed_emission(emissions[label]);
            highest = larger(*best, highest);
        }
        best.iter_mut().for_each(|best| *best -= highest);
        for (links, reached) in constraints.tiles.iter().zip(reached.as_chunks_mut::<TILE>().0) {
            let mut tile = [f32::NEG_INFINITY; TILE];
            for (&source, scores) in constraints.sources[links.clone()].iter().zip(&table.links[links.clone()]) {
                let before = best[source];
                for lane in 0..TILE {
                    tile[lane] = larger(before + scores[lane], tile[lane]);
                }
            }
            *reached = tile;
        }
    }
}
