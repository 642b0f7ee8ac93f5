//! Choosing labels from a softmax head, whose words' scores do not depend on one another.

/// A forbidden label that could not be avoided must not swamp the rest of a path's sum.
const LOWEST: f32 = -1e6;

/// The best path by a beam of `width` (1 is greedy) through `logits`, which is `[words, count]`.
pub fn search(logits: &[f32], count: usize, width: usize, may_follow: impl Fn(Option<u32>, u32) -> bool) -> Vec<u32> {
    struct Hypothesis {
        score: f64,
        label: Option<u32>,
        parent: usize,
    }
    let mut beams = vec![vec![Hypothesis { score: 0.0, label: None, parent: 0 }]];
    for (word, logits) in logits.chunks(count).enumerate() {
        let mut next = Vec::new();
        for (parent, before) in beams[word].iter().enumerate() {
            for (label, &logit) in (0..).zip(logits).filter(|&(label, _)| may_follow(before.label, label)) {
                next.push(Hypothesis {
                    score: before.score + f64::from(logit.max(LOWEST)),
                    label: Some(label),
                    parent,
                });
            }
        }
        next.sort_by(|a, b| b.score.total_cmp(&a.score));
        // What follows depends on the last label alone, so a worse path to the same label can never win.
        let mut reached = vec![false; count];
        next.retain(|path| path.label.is_some_and(|label| !std::mem::replace(&mut reached[label as usize], true)));
        next.truncate(width);
        beams.push(next);
    }
    let mut slot = 0;
    let mut path = Vec::with_capacity(beams.len());
    for beam in beams.iter().rev() {
        path.extend(beam[slot].label);
        slot = beam[slot].parent;
    }
    path.reverse();
    path
}

pub fn softmax(logits: &mut [f32]) {
    let highest = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    logits.iter_mut().for_each(|logit| *logit = (*logit - highest).exp());
    let total: f32 = logits.iter().sum();
    logits.iter_mut().for_each(|logit| *logit /= total);
}

#[test]
fn a_beam_finds_the_path_that_greedy_steps_miss() {
    // O, B, I: the first word slightly prefers O, and the second strongly prefers I.
    let logits = [1.0, 0.9, 0.0, 0.1, 0.0, 5.0];
    let bio = |previous: Option<u32>, next| next != 2 || previous.is_some_and(|label| label > 0);
    assert_eq!(search(&logits, 3, 1, bio), [0, 0]);
    assert_eq!(search(&logits, 3, 2, bio), [1, 2]);
    assert_eq!(search(&logits, 3, 1, |_, _| true), [0, 2]);
    assert_eq!(search(&[], 3, 2, bio), [0; 0]);
}
