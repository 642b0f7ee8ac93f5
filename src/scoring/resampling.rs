//! How much a score owes to the choice of documents. The document is the unit, since its entities stand or fall together.

use serde::Serialize;

use super::counts::Counts;
use crate::backend::random::Random;

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Resampling {
    pub samples: usize,
    pub seed: u64,
}

/// Where the middle 95% of the samples lie.
pub type Interval = [f64; 2];

impl Resampling {
    pub const DEFAULT: Self = Self { samples: 2000, seed: 1 };

    /// The percentile bootstrap interval of F1.
    pub(super) fn interval(self, documents: &[Counts]) -> Option<Interval> {
        self.bootstrap(documents.len(), |drawn| f1_of(documents, drawn))
    }

    /// The same for `first`'s F1 less `second`'s, both over the same draw of documents.
    pub(super) fn difference_interval(self, first: &[Counts], second: &[Counts]) -> Option<Interval> {
        self.bootstrap(first.len(), |drawn| f1_of(first, drawn) - f1_of(second, drawn))
    }

    /// Approximate randomisation, two-sided: how often F1 differs as much when a coin gives each document's two answers
    /// to the two systems. The real assignment counts as one more sample, so the result is never 0.
    pub(super) fn p_value(self, first: &[Counts], second: &[Counts]) -> Option<f64> {
        /// Equal differences may round apart.
        const TIE: f64 = 1e-12;

        let gap = |is_swapped: &dyn Fn(usize) -> bool| {
            let mut totals = [Counts::default(); 2];
            for (document, (&first, &second)) in first.iter().zip(second).enumerate() {
                let side = usize::from(is_swapped(document));
                totals[side] += first;
                totals[1 - side] += second;
            }
            (totals[0].f1() - totals[1].f1()).abs()
        };
        let observed = gap(&|_| false);
        let gaps = self.streams("swaps", first.len())?.map(|coins| gap(&|document| coins.below(document, 2) == 1));
        let as_wide = gaps.filter(|&gap| gap >= observed - TIE).count();
        Some((as_wide + 1) as f64 / (self.samples + 1) as f64)
    }

    fn bootstrap(self, documents: usize, statistic: impl Fn(&[usize]) -> f64) -> Option<Interval> {
        let draw = |random: Random| (0..documents).map(|index| random.below(index, documents)).collect::<Vec<_>>();
        let mut values: Vec<f64> = self.streams("draws", documents)?.map(|random| statistic(&draw(random))).collect();
        values.sort_by(f64::total_cmp);
        let tail = values.len() / 40;
        Some([values[tail], values[values.len() - 1 - tail]])
    }

    /// One for each sample. A lone document would always be drawn, and pass for certainty.
    fn streams(self, name: &str, documents: usize) -> Option<impl Iterator<Item = Random>> {
        let root = Random::new(self.seed).named(name);
        (self.samples > 0 && documents > 1).then(|| (0..self.samples as u64).map(move |sample| root.child(sample)))
    }
}

fn f1_of(documents: &[Counts], drawn: &[usize]) -> f64 {
    drawn.iter().map(|&index| documents[index]).sum::<Counts>().f1()
}
