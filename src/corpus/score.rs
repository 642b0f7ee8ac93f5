//! Precision, recall and F1 of exact spans.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};
use std::path::Path;

use serde::{Serialize, Serializer};

use super::table::write_table;
use super::{ReadOptions, Reader};
use crate::error::{Error, Result};
use crate::text::{Document, Entity};

/// How well predictions match gold entities: a match has the same start, end and type.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Score {
    #[serde(flatten)]
    total: Counts,
    per_type: BTreeMap<String, Counts>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Counts {
    gold: usize,
    predicted: usize,
    correct: usize,
}

impl Score {
    /// Counts one document. An entity that is listed twice counts once.
    ///
    /// A prediction that is not gold is ignored if it lies in an unknown stretch, or its type was not labelled there.
    pub fn add_document(&mut self, gold: &Document, predicted: &[Entity]) {
        fn distinct(entities: &[Entity]) -> BTreeSet<(usize, usize, &str)> {
            entities.iter().map(|entity| (entity.start, entity.end, entity.label.as_str())).collect()
        }
        let (unknown, types) = (gold.unknown_stretches(), &gold.labelled_types);
        let (gold, predicted) = (distinct(&gold.entities), distinct(predicted));
        for entity @ &(start, end, label) in gold.union(&predicted) {
            let (is_gold, is_predicted) = (gold.contains(entity), predicted.contains(entity));
            let is_labelled = types.as_ref().is_none_or(|types| types.iter().any(|kind| kind == label));
            if !is_gold && (!is_labelled || unknown.cover(&(start..end))) {
                continue;
            }
            for counts in [&mut self.total, self.per_type.entry(label.to_owned()).or_default()] {
                counts.gold += usize::from(is_gold);
                counts.predicted += usize::from(is_predicted);
                counts.correct += usize::from(is_gold && is_predicted);
            }
        }
    }

    /// The F1 of all types together, from 0 to 1.
    pub fn f1(&self) -> f64 {
        self.total.f1()
    }
}

fn fraction(part: usize, whole: usize) -> f64 {
    if whole == 0 { 0.0 } else { part as f64 / whole as f64 }
}

impl Counts {
    fn precision(self) -> f64 {
        fraction(self.correct, self.predicted)
    }

    fn recall(self) -> f64 {
        fraction(self.correct, self.gold)
    }

    fn f1(self) -> f64 {
        fraction(2 * self.correct, self.gold + self.predicted)
    }

    fn row(self, name: &str) -> [String; 7] {
        let [precision, recall, f1] = [self.precision(), self.recall(), self.f1()].map(|x| format!("{:.2}", 100.0 * x));
        let [gold, predicted, correct] = [self.gold, self.predicted, self.correct].map(|count| count.to_string());
        [name.to_owned(), precision, recall, f1, gold, predicted, correct]
    }
}

impl Serialize for Counts {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Figures {
            precision: f64,
            recall: f64,
            f1: f64,
            gold: usize,
            predicted: usize,
            correct: usize,
        }
        let Self { gold, predicted, correct } = *self;
        Figures { precision: self.precision(), recall: self.recall(), f1: self.f1(), gold, predicted, correct }
            .serialize(serializer)
    }
}

impl Display for Score {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rows = vec![["type", "precision", "recall", "F1", "gold", "predicted", "correct"].map(String::from)];
        rows.extend(self.per_type.iter().map(|(label, counts)| counts.row(label)));
        rows.push(self.total.row("all"));
        write_table(f, &rows)
    }
}

/// Scores one file against another that holds the same texts in the same order.
///
/// `options.format` is the gold file's; that of the predictions is detected, as `tag` may have written another.
pub fn score_predictions(gold: &Path, predictions: &Path, options: ReadOptions) -> Result<Score> {
    const ADVICE: &str = "predictions must hold the gold file's texts in its order, as `spanwise tag GOLD` writes them";

    if gold == Path::new("-") && predictions == gold {
        return Err(Error::usage("the gold data and the predictions cannot both come from standard input"));
    }
    let options = ReadOptions { labelled: true, ..options };
    let mut gold = Reader::open(gold, options)?;
    let mut predictions = Reader::open(predictions, ReadOptions { format: None, ..options })?;
    let mut score = Score::default();
    let mut documents = 0;
    let mismatch = loop {
        match (gold.next().transpose()?, predictions.next().transpose()?) {
            (None, None) => return Ok(score),
            (Some(expected), Some(found)) if expected.text == found.text => {
                score.add_document(&expected, &found.entities);
                documents += 1;
            }
            (Some(expected), Some(found)) => {
                let (number, difference) = (documents + 1, first_difference(&found.text, &expected.text));
                break format!("the text of document {number} is not that in {}: {difference}", gold.name());
            }
            (expected, found) => {
                let in_gold = documents + usize::from(expected.is_some()) + count(&mut gold)?;
                let predicted = documents + usize::from(found.is_some()) + count(&mut predictions)?;
                break format!("the number of documents is {predicted}, but in {} it is {in_gold}", gold.name());
            }
        }
    };
    Err(Error::new(mismatch).within(predictions.name()).help(ADVICE))
}

fn count(reader: &mut Reader) -> Result<usize> {
    reader.map(|document| document.map(|_| 1)).sum()
}

fn first_difference(found: &str, expected: &str) -> String {
    let shared = found.chars().zip(expected.chars()).take_while(|(a, b)| a == b).count();
    let excerpt = |text: &str| text.chars().skip(shared.saturating_sub(15)).take(40).collect::<String>();
    format!("found {:?}, expected {:?}", excerpt(found), excerpt(expected))
}
