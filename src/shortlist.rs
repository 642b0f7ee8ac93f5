//! Choosing the documents that a model would learn most from: those with many names that it doubts, and that no document
//! chosen earlier has.

use std::collections::{BTreeMap, HashSet};

use crate::backend::random::Random;
use crate::text::{Document, Entity};

/// Down to this score, what the model passed over counts as a doubt too.
pub const LEAST_SCORE: f32 = 0.1;
/// For each document that is wanted, so many candidates are held.
const SPARE: usize = 20;

pub struct Shortlist {
    count: usize,
    candidates: Vec<Candidate>,
    /// Checksums of the texts so far.
    seen: HashSet<u64>,
}

struct Candidate {
    document: Document,
    /// The entropy of each name in bits, per root of the text's length. A long text teaches more, and costs more.
    doubts: BTreeMap<String, f64>,
    /// No less than the sum of the doubts that are still open.
    worth: f64,
}

fn entropy(score: f32) -> f64 {
    [f64::from(score), 1.0 - f64::from(score)].into_iter().filter(|&p| p > 0.0).map(|p| -p * libm::log2(p)).sum()
}

impl Shortlist {
    pub fn new(count: usize) -> Self {
        Self { count, candidates: Vec::new(), seen: HashSet::new() }
    }

    /// Whether `text` has words, and is the first with these. Formats differ in their white space.
    pub fn is_new(&mut self, text: &str) -> bool {
        let letters: String = text.split_whitespace().collect();
        !letters.is_empty() && self.seen.insert(Random::new(0).named(&letters).bits(0))
    }

    /// Takes a document with what the model `found` in it, down to [`LEAST_SCORE`].
    pub fn add(&mut self, document: Document, found: &[Entity]) {
        let (mut doubts, scale) = (BTreeMap::<String, f64>::new(), (document.text.len() as f64).sqrt());
        for entity in found {
            let doubt = doubts.entry(document.text[entity.start..entity.end].to_lowercase()).or_default();
            *doubt = doubt.max(entity.score.map_or(0.0, entropy) / scale);
        }
        self.candidates.push(Candidate { worth: doubts.values().sum(), doubts, document });
        if self.candidates.len() >= self.count.saturating_mul(2 * SPARE) {
            self.keep_best();
        }
    }

    fn keep_best(&mut self) {
        self.candidates.sort_by(|a, b| b.worth.total_cmp(&a.worth));
        self.candidates.truncate(self.count.saturating_mul(SPARE));
    }

    /// The best first. A document's worth only falls as others are chosen, so only the leader's is worked out again.
    pub fn choose(mut self) -> Vec<Document> {
        self.keep_best();
        // The bits of floats that are not negative are in the same order as they are.
        let key = |index: usize, worth: f64| (worth.abs().to_bits(), std::cmp::Reverse(index));
        let mut queue: BTreeMap<_, _> =
            self.candidates.into_iter().enumerate().map(|(index, one)| (key(index, one.worth), one)).collect();
        let (mut chosen, mut settled) = (Vec::new(), HashSet::new());
        while chosen.len() < self.count
            && let Some(((_, place), mut leader)) = queue.pop_last()
        {
            leader.doubts.retain(|name, _| !settled.contains(name));
            let worth = leader.doubts.values().sum();
            if worth < leader.worth {
                queue.insert(key(place.0, worth), Candidate { worth, ..leader });
            } else {
                settled.extend(leader.doubts.into_keys());
                chosen.push(leader.document);
            }
        }
        chosen
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of two names with four letters each.
    fn add(list: &mut Shortlist, text: &str, scores: [f32; 2]) {
        let entity = |start: usize, score| Entity { score: Some(score), ..Entity::new(start..start + 4, "gene") };
        list.add(Document::new(text), &[entity(0, scores[0]), entity(5, scores[1])]);
    }

    #[test]
    fn doubts_come_first_and_each_name_counts_once() {
        let mut list = Shortlist::new(3);
        (0..500).for_each(|number| add(&mut list, &format!("SURE {number:04}"), [0.999, 1.0]));
        add(&mut list, "CCCC DDDD", [0.8, 0.9]);
        add(&mut list, "AAAA BBBB", [0.5, 0.5]);
        add(&mut list, "bbbb aaaa", [0.5, 0.6]);
        (0..500).for_each(|_| list.add(Document::new("Nothing here."), &[]));
        let texts: Vec<String> = list.choose().into_iter().map(|document| document.text).collect();
        assert_eq!(texts, ["AAAA BBBB", "CCCC DDDD", "SURE 0000"]);
    }

    #[test]
    fn a_text_is_new_once_whatever_its_spacing() {
        let mut list = Shortlist::new(1);
        assert_eq!(
            ["IL-2 rose.", "IL - 2\nrose .", " ", "IL-4"].map(|text| list.is_new(text)),
            [true, false, false, true]
        );
    }
}
