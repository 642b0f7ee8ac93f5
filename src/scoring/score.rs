//! Counting matches: of exact spans, and by GENETAG's official rule.

use std::collections::{BTreeMap, BTreeSet};

use super::calibration::Verdicts;
use super::concepts::are_same;
use super::counts::Counts;
use super::nesting::Nesting;
use crate::text::{Document, Entity};

/// The names of the lengths, in words.
pub const LENGTHS: [&str; 5] = ["1", "2", "3", "4", "5+"];

/// Entities by start, end and type, so that one listed twice counts once.
pub type Distinct<'a> = BTreeSet<(usize, usize, &'a str)>;

/// How well predictions match gold entities: a match has the same start, end and type.
#[derive(Clone, Debug, Default)]
pub struct Score {
    /// Whether a match has the same concept too.
    needs_concepts: bool,
    has_gold_concepts: bool,
    pub(super) per_document: Vec<Counts>,
    pub(super) official_per_document: Vec<Counts>,
    pub(super) has_alternatives: bool,
    pub(super) per_type: BTreeMap<String, Counts>,
    pub(super) per_nesting: [Counts; Nesting::NAMES.len()],
    pub(super) per_length: [Counts; LENGTHS.len()],
    /// Of the predictions that have a score.
    pub verdicts: Verdicts,
}

impl Score {
    pub fn new(needs_concepts: bool) -> Self {
        Self { needs_concepts, ..Self::default() }
    }

    /// Of the same documents, `gold` and `tagged`.
    pub fn of(gold: &[Document], tagged: &[Document]) -> Self {
        let mut score = Self::default();
        gold.iter().zip(tagged).for_each(|(gold, tagged)| score.add_document(gold, &tagged.entities));
        score
    }

    pub fn has_gold_concepts(&self) -> bool {
        self.has_gold_concepts
    }

    /// Counts one document.
    pub fn add_document(&mut self, document: &Document, predicted: &[Entity]) {
        self.has_gold_concepts |= document.entities.iter().any(|entity| entity.concept.is_some());
        let concepts = self.needs_concepts.then(|| [concepts_of(&document.entities), concepts_of(predicted)]);
        let scores: BTreeMap<_, _> =
            predicted.iter().filter_map(|one| Some(((one.start, one.end, one.label.as_str()), one.score?))).collect();
        let (gold, predicted) = judged(document, predicted);
        let [gold_places, predicted_places] =
            [&gold, &predicted].map(|entities| Nesting::of_each(entities.iter().map(|&(start, end, _)| start..end)));
        let mut total = Counts::default();
        for entity @ &(start, end, label) in gold.union(&predicted) {
            let (is_gold, is_predicted) = (gold.contains(entity), predicted.contains(entity));
            let is_linked_alike =
                || concepts.as_ref().is_none_or(|[gold, predicted]| are_same(gold[entity], predicted[entity]));
            let correct = usize::from(is_gold && is_predicted && is_linked_alike());
            let counts = Counts { gold: is_gold.into(), predicted: is_predicted.into(), correct };
            // Judged among the gold entities, every prediction that stops a word short would be an inner one.
            let places = if is_gold { &gold_places } else { &predicted_places };
            let words = document.text[start..end].split_whitespace().take(LENGTHS.len()).count();
            total += counts;
            if let Some(&score) = scores.get(entity) {
                self.verdicts.add(score, is_gold);
            }
            *self.per_type.entry(label.to_owned()).or_default() += counts;
            self.per_nesting[places[&(start..end)] as usize] += counts;
            self.per_length[words.saturating_sub(1)] += counts;
        }
        self.per_document.push(total);
        self.has_alternatives |= !document.alternatives.is_empty();
        self.official_per_document.push(official(&gold, &distinct(&document.alternatives), &predicted));
    }

    /// The F1 of all types together, from 0 to 1.
    pub fn f1(&self) -> f64 {
        self.per_document.iter().copied().sum::<Counts>().f1()
    }

    /// The types that were predicted and are never gold, sorted, and the F1 of all the others.
    pub fn stray_types(&self) -> (Vec<&str>, f64) {
        let (stray, labelled): (Vec<_>, Vec<_>) = self.per_type.iter().partition(|(_, counts)| counts.gold == 0);
        let others: Counts = labelled.into_iter().map(|(_, &counts)| counts).sum();
        (stray.into_iter().map(|(label, _)| label.as_str()).collect(), others.f1())
    }

    pub fn documents(&self) -> usize {
        self.per_document.len()
    }

    /// The types of the gold entities, sorted.
    pub fn gold_types(&self) -> impl Iterator<Item = &String> {
        self.per_type.iter().filter(|(_, counts)| counts.gold > 0).map(|(label, _)| label)
    }
}

fn concepts_of(entities: &[Entity]) -> BTreeMap<(usize, usize, &str), Option<&str>> {
    entities
        .iter()
        .map(|entity| ((entity.start, entity.end, entity.label.as_str()), entity.concept.as_deref()))
        .collect()
}

fn distinct(entities: &[Entity]) -> Distinct<'_> {
    entities.iter().map(|entity| (entity.start, entity.end, entity.label.as_str())).collect()
}

/// The gold entities and the predictions that count.
///
/// A prediction that is not gold is ignored if it lies in an unknown stretch, or its type was not labelled there.
pub fn judged<'a>(document: &'a Document, predicted: &'a [Entity]) -> (Distinct<'a>, Distinct<'a>) {
    let (unknown, types) = (document.unknown_stretches(), &document.labelled_types);
    let (gold, mut predicted) = (distinct(&document.entities), distinct(predicted));
    predicted.retain(|entity @ &(start, end, label)| {
        let is_labelled = types.as_ref().is_none_or(|types| types.iter().any(|kind| kind == label));
        gold.contains(entity) || (is_labelled && !unknown.cover(&(start..end)))
    });
    (gold, predicted)
}

/// BioCreative II's rule. A gold entity is found by itself, or by any alternative that overlaps it; a prediction is
/// wrong if it is neither gold nor an alternative. One prediction may so find two entities, or count for nothing.
fn official(gold: &Distinct, alternatives: &Distinct, predicted: &Distinct) -> Counts {
    let accepted: Vec<_> = predicted.intersection(alternatives).collect();
    let is_found = |entity: &&(usize, usize, &str)| {
        predicted.contains(*entity) || accepted.iter().any(|other| other.0 < entity.1 && entity.0 < other.1)
    };
    let correct = gold.iter().filter(is_found).count();
    let wrong = predicted.difference(gold).filter(|entity| !alternatives.contains(*entity)).count();
    Counts { gold: gold.len(), predicted: correct + wrong, correct }
}
