//! Whether entities' scores mean what they say, and the map that makes them.

use crate::model::Calibration;

const BINS: usize = 10;
/// The precisions of a Gaussian prior around leaving the scores alone. It keeps a fit to a few entities sane.
const SLOPE_PRIOR: f64 = 4.0;
const INTERCEPT_PRIOR: f64 = 1.0;
const LEAST_SLOPE: f64 = 0.05;

/// Each predicted entity's score, and whether it was right.
#[derive(Clone, Debug, Default)]
pub struct Verdicts(Vec<(f32, bool)>);

impl Verdicts {
    pub fn add(&mut self, score: f32, is_right: bool) {
        self.0.push((score, is_right));
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn under(&self, calibration: Calibration) -> Self {
        Self(self.0.iter().map(|&(score, is_right)| (calibration.apply(score), is_right)).collect())
    }

    /// The expected calibration error: the gap between score and precision in ten equal bins, weighted by their entities.
    pub fn calibration_error(&self) -> Option<f64> {
        let mut gaps = [0.0; BINS];
        for &(score, is_right) in &self.0 {
            gaps[((score * BINS as f32) as usize).min(BINS - 1)] += f64::from(score) - f64::from(is_right);
        }
        (!self.0.is_empty()).then(|| gaps.iter().map(|gap| gap.abs()).sum::<f64>() / self.0.len() as f64)
    }

    /// Logistic regression on the scores' log-odds, by Newton's method.
    pub fn fit(&self) -> Option<Calibration> {
        let point = |&(score, is_right): &(f32, bool)| (f64::from(Calibration::log_odds(score)), f64::from(is_right));
        let points: Vec<(f64, f64)> = self.0.iter().map(point).collect();
        // From a flat line the curvature is at its highest, so no step overshoots.
        let (mut slope, mut intercept) = (0.0, 0.0);
        for _ in 0..30 {
            let [mut d_slope, mut d_intercept] = [SLOPE_PRIOR * (slope - 1.0), INTERCEPT_PRIOR * intercept];
            let [mut xx, mut x1, mut ones] = [SLOPE_PRIOR, 0.0, INTERCEPT_PRIOR];
            for &(x, y) in &points {
                let p = 1.0 / (1.0 + libm::exp(-slope * x - intercept));
                (d_slope, d_intercept) = (d_slope + (p - y) * x, d_intercept + p - y);
                let weight = p * (1.0 - p);
                (xx, x1, ones) = (xx + weight * x * x, x1 + weight * x, ones + weight);
            }
            let free = slope - (ones * d_slope - x1 * d_intercept) / (xx * ones - x1 * x1);
            let change = free.max(LEAST_SLOPE) - slope;
            (slope, intercept) = (slope + change, intercept - (d_intercept + x1 * change) / ones);
        }
        let fitted = Calibration { slope: slope as f32, intercept: intercept as f32 };
        (!points.is_empty() && slope.is_finite() && intercept.is_finite()).then_some(fitted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::random::Random;

    #[test]
    fn the_error_is_the_weighted_gap_of_each_bin() {
        let verdicts = Verdicts(vec![(1.0, true), (0.9, false), (0.95, true), (0.25, true)]);
        assert!((verdicts.calibration_error().unwrap() - (0.85 + 0.75) / 4.0).abs() < 1e-6);
        assert_eq!((Verdicts::default().calibration_error(), Verdicts::default().fit()), (None, None));
    }

    #[test]
    fn a_fit_recovers_the_map_that_made_the_verdicts() {
        let (truth, random) = (Calibration { slope: 0.4, intercept: -0.7 }, Random::new(1));
        let verdict = |index: usize| {
            let score = 1.0 / (1.0 + (2.0 - (index % 130) as f32 / 10.0).exp());
            (score, (random.below(index, 10_000) as f32) < 1e4 * truth.apply(score))
        };
        let verdicts = Verdicts((0..20_000).map(verdict).collect());
        let fitted = verdicts.fit().unwrap();
        assert!((fitted.slope - 0.4).abs() < 0.02 && (fitted.intercept + 0.7).abs() < 0.06, "{fitted:?}");
        let mended = verdicts.under(fitted);
        assert!(verdicts.calibration_error() > Some(0.1) && mended.calibration_error() < Some(0.015));
    }

    #[test]
    fn verdicts_that_are_all_alike_or_backwards_give_a_rising_map_near_their_precision() {
        let backwards = [(0.6, true), (1.0, false)].repeat(500);
        for (verdicts, precision) in [(vec![(1.0, true); 900], 1.0), (vec![(1.0, false); 900], 0.0), (backwards, 0.5)] {
            let fitted = Verdicts(verdicts.clone()).fit().unwrap();
            let mean = verdicts.iter().map(|&(score, _)| fitted.apply(score)).sum::<f32>() / verdicts.len() as f32;
            assert!(fitted.slope > 0.0 && (mean - precision).abs() < 0.03, "{fitted:?} gives {mean}");
        }
    }
}
