//! What `eval` prints.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use serde::Serialize;

use super::counts::{Counts, Ratios};
use super::nesting::Nesting;
use super::resampling::{Interval, Resampling};
use super::score::{LENGTHS, Score};
use crate::error::{Error, Result};
use crate::render::write_table;
use crate::text::Document;

/// How well predictions match gold entities on exact spans. It prints as `spanwise eval` does, and serialises as
/// `spanwise eval --json`.
#[derive(Debug, Serialize)]
pub struct Scores {
    #[serde(flatten)]
    exact: Measure,
    per_type: BTreeMap<String, Counts>,
    #[serde(rename = "macro")]
    mean_of_types: Ratios,
    per_nesting: BTreeMap<&'static str, Counts>,
    per_length: BTreeMap<&'static str, Counts>,
    #[serde(skip_serializing_if = "Option::is_none")]
    official: Option<Measure>,
    /// Only if every prediction has a score.
    #[serde(skip_serializing_if = "Option::is_none")]
    calibration_error: Option<f64>,
    documents: usize,
    #[serde(flatten)]
    resampling: Resampling,
}

/// The whole score under one rule of matching.
#[derive(Debug, Serialize)]
struct Measure {
    #[serde(flatten)]
    counts: Counts,
    f1_interval: Option<Interval>,
    #[serde(skip_serializing_if = "Option::is_none")]
    against: Option<Comparison>,
}

/// The other system's counts, and by how much F1 is above its.
#[derive(Debug, Serialize)]
struct Comparison {
    #[serde(flatten)]
    counts: Counts,
    difference: f64,
    difference_interval: Option<Interval>,
    p_value: Option<f64>,
}

impl Scores {
    /// Scores the entities of `predicted`, which must hold the texts of `gold` in the same order.
    pub fn of(gold: &[Document], predicted: &[Document]) -> Result<Self> {
        if !gold.iter().map(|document| &document.text).eq(predicted.iter().map(|document| &document.text)) {
            return Err(Error::usage("the predictions do not have the same texts as the gold documents"));
        }
        for (gold, predicted) in gold.iter().zip(predicted) {
            gold.check_entities().and(predicted.check_entities())?;
        }
        Ok(Self::new(&Score::of(gold, predicted), None, Resampling::DEFAULT))
    }

    /// The share of the predictions that are right, from 0 to 1.
    pub fn precision(&self) -> f64 {
        self.exact.counts.precision()
    }

    /// The share of the gold entities that are found.
    pub fn recall(&self) -> f64 {
        self.exact.counts.recall()
    }

    /// The harmonic mean of those two.
    pub fn f1(&self) -> f64 {
        self.exact.counts.f1()
    }

    /// The counts behind those figures.
    pub fn counts(&self) -> Counts {
        self.exact.counts
    }

    /// Each entity type with its own counts, sorted by type.
    ///
    /// ```
    /// use spanwise::{Document, Entity, Scores};
    ///
    /// let mut gold = Document::from_words(["IL-4", "promoter"]).with_id("s1");
    /// gold.entities = vec![Entity::new(0..4, "protein"), Entity::new(0..13, "DNA")];
    /// let mut found = gold.clone();
    /// found.entities.pop();
    /// let scores = Scores::of(&[gold], &[found])?;
    /// let recalls: Vec<_> = scores.per_type().map(|(label, counts)| (label, counts.recall())).collect();
    /// assert_eq!(recalls, [("DNA", 0.0), ("protein", 1.0)]);
    /// # Ok::<(), spanwise::Error>(())
    /// ```
    pub fn per_type(&self) -> impl Iterator<Item = (&str, Counts)> {
        self.per_type.iter().map(|(label, &counts)| (label.as_str(), counts))
    }

    /// `against` is another system's score on the same documents.
    pub(crate) fn new(score: &Score, against: Option<&Score>, resampling: Resampling) -> Self {
        let measure = |part: fn(&Score) -> &[Counts]| Measure::new(part(score), against.map(part), resampling);
        let exact = measure(|score| &score.per_document);
        Self {
            calibration_error: score
                .verdicts
                .calibration_error()
                .filter(|_| score.verdicts.len() == exact.counts.predicted),
            exact,
            per_type: score.per_type.clone(),
            mean_of_types: Ratios::mean(&score.per_type.values().map(|counts| counts.ratios()).collect::<Vec<_>>()),
            per_nesting: Nesting::NAMES.into_iter().zip(score.per_nesting).collect(),
            per_length: LENGTHS.into_iter().zip(score.per_length).collect(),
            official: score.has_alternatives.then(|| measure(|score| &score.official_per_document)),
            documents: score.documents(),
            resampling,
        }
    }
}

impl Measure {
    fn new(ours: &[Counts], theirs: Option<&[Counts]>, resampling: Resampling) -> Self {
        let counts: Counts = ours.iter().copied().sum();
        let against = theirs.map(|theirs| {
            let their_counts: Counts = theirs.iter().copied().sum();
            Comparison {
                counts: their_counts,
                difference: counts.f1() - their_counts.f1(),
                difference_interval: resampling.difference_interval(ours, theirs),
                p_value: resampling.p_value(ours, theirs),
            }
        });
        Self { counts, f1_interval: resampling.interval(ours), against }
    }

    fn write(&self, f: &mut fmt::Formatter<'_>, name: &str) -> fmt::Result {
        let within = |interval: Option<Interval>| {
            interval.map(|ends| format!(", 95% interval {}", ends.map(percent).join(" to "))).unwrap_or_default()
        };
        write!(f, "\n{name} {}{}", percent(self.counts.f1()), within(self.f1_interval))?;
        let Some(Comparison { counts, difference, difference_interval, p_value }) = self.against else { return Ok(()) };
        let (other, interval) = (percent(counts.f1()), within(difference_interval));
        write!(f, "\n  against {other}: {:+.2}{interval}", 100.0 * difference)?;
        // Rounded up, so that it never shows as 0.
        p_value.map_or(Ok(()), |p| write!(f, ", p = {:.4}", (p * 1e4).ceil() / 1e4))
    }
}

fn percent(fraction: f64) -> String {
    format!("{:.2}", 100.0 * fraction)
}

type Row = [String; 7];

fn heading(name: &str) -> Row {
    [name, "precision", "recall", "F1", "gold", "predicted", "correct"].map(String::from)
}

fn row_of(name: &str, Ratios { precision, recall, f1 }: Ratios, [gold, predicted, correct]: [String; 3]) -> Row {
    [name.to_owned(), percent(precision), percent(recall), percent(f1), gold, predicted, correct]
}

fn row(name: &str, counts: Counts) -> Row {
    row_of(name, counts.ratios(), [counts.gold, counts.predicted, counts.correct].map(|count| count.to_string()))
}

impl Display for Scores {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rows = vec![heading("type")];
        rows.extend(self.per_type.iter().map(|(label, &counts)| row(label, counts)));
        rows.extend((self.per_type.len() > 1).then(|| row_of("macro", self.mean_of_types, Default::default())));
        rows.push(row("all", self.exact.counts));
        rows.extend(self.official.iter().map(|official| row("official", official.counts)));
        for (title, names, parts) in
            [("nesting", &Nesting::NAMES[..], &self.per_nesting), ("words", &LENGTHS, &self.per_length)]
        {
            let filled = names.iter().filter(|name| parts[*name] != Counts::default());
            let filled: Vec<Row> = filled.map(|name| row(name, parts[name])).collect();
            // A lone row would repeat `all`.
            if filled.len() > 1 {
                rows.extend([Row::default(), heading(title)].into_iter().chain(filled));
            }
        }
        let table = fmt::from_fn(|f| write_table(f, &rows)).to_string();
        table.lines().try_for_each(|line| writeln!(f, "{}", line.trim_end()))?;
        self.calibration_error.iter().try_for_each(|error| write!(f, "\ncalibration error {error:.3}"))?;
        self.exact.write(f, "F1")?;
        self.official.iter().try_for_each(|official| official.write(f, "official F1"))
    }
}
