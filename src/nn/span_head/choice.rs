//! From the scores of spans to entities that fit together.

use std::ops::Range;

/// An entity's positions within its sequence, its type and its probability.
pub type ScoredSpan = (Range<usize>, u32, f32);

pub struct Candidate {
    positions: Range<usize>,
    kind: u32,
    /// The odds against it, which still rank spans whose probabilities all round to 1.
    odds: f64,
}

/// The span with its best type, if that type's logit plus `bonus` beats none's, which is the first.
pub fn candidate(positions: Range<usize>, logits: &[f32], bonus: f32) -> Option<Candidate> {
    let best = (1..logits.len()).reduce(|best, class| if logits[class] > logits[best] { class } else { best })?;
    (logits[best] + bonus > logits[0]).then(|| {
        let others = (0..logits.len()).filter(|&class| class != best);
        let odds = others.map(|class| f64::from(logits[class] - logits[best]).exp()).sum();
        Candidate { positions, kind: best as u32 - 1, odds }
    })
}

/// Takes the candidates of a sequence by falling probability, each if it fits those before it.
pub fn choose(mut candidates: Vec<Candidate>, length: usize, nested: bool) -> Vec<ScoredSpan> {
    candidates.sort_by(|a, b| a.odds.total_cmp(&b.odds));
    // Of the spans taken: the furthest end of those that start at a position, the earliest start of those that end
    // there, and whether any covers it.
    let (mut furthest_end, mut earliest_start) = (vec![0; length], vec![usize::MAX; length + 1]);
    let mut covered = vec![false; length];
    let mut taken = Vec::new();
    for Candidate { positions: Range { start, end }, kind, odds } in candidates {
        let clashes = if nested {
            (start + 1..end).any(|inside| furthest_end[inside] > end || earliest_start[inside] < start)
        } else {
            covered[start..end].contains(&true)
        };
        if !clashes {
            furthest_end[start] = furthest_end[start].max(end);
            earliest_start[end] = earliest_start[end].min(start);
            covered[start..end].fill(true);
            taken.push((start..end, kind, (1.0 / (1.0 + odds)) as f32));
        }
    }
    taken.sort_by_key(|(positions, ..)| (positions.start, positions.end));
    taken
}
