//! What a run tells of itself.

use std::time::Duration;

/// Where a run stands, reported after each step and again at the end of each epoch.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// The current epoch, counted from 1.
    pub epoch: usize,
    /// The epochs of the whole run.
    pub epochs: usize,
    /// The steps taken, in all epochs.
    pub step: usize,
    /// The steps of the whole run.
    pub steps: usize,
    /// The mean loss of this epoch's steps so far.
    pub loss: f64,
    /// What the model labels: `words` or `bytes`.
    pub unit: &'static str,
    /// Words, or bytes, trained on in a second in this epoch.
    pub words_per_second: f64,
    /// An estimate for the rest of the run.
    pub time_left: Duration,
    /// Whether the epoch has ended, and its model has been scored.
    pub epoch_ended: bool,
    /// At the end of an epoch, its F1 on the dev set from 0 to 1, if there is a dev set.
    pub dev_f1: Option<f64>,
    /// Whether this epoch's model was saved as the best so far.
    pub kept: bool,
}

/// The model that a run kept.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Trained {
    /// The epoch that it comes from, counted from 1.
    pub epoch: usize,
    /// Its F1 on the dev set from 0 to 1, if there was a dev set.
    pub dev_f1: Option<f64>,
}
