//! Platt scaling: the map from a head's score to the chance that the entity is right.

use serde::{Deserialize, Serialize};

/// A line in log-odds. Its slope is positive, so it keeps the entities' order.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Calibration {
    pub slope: f32,
    pub intercept: f32,
}

/// Scores nearer to 0 or 1 than this differ by little more than rounding.
const EDGE: f32 = 1e-5;

impl Calibration {
    pub fn log_odds(score: f32) -> f32 {
        let score = score.clamp(EDGE, 1.0 - EDGE);
        (score / (1.0 - score)).ln()
    }

    pub fn apply(self, score: f32) -> f32 {
        1.0 / (1.0 + (-self.slope * Self::log_odds(score) - self.intercept).exp())
    }
}
