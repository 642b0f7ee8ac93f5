//! Progress reports, and the estimate of the time left.

use std::time::{Duration, Instant};

use crate::model::Calibration;

/// Where a run stands, reported after each step and again at the end of each epoch.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// The current epoch, counted from 1.
    pub epoch: usize,
    /// The epochs of the whole run, unless it stops early.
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
    /// An estimate for the rest of the run. With frozen layers it is too high until a whole epoch has run.
    pub time_left: Duration,
    /// Whether the epoch has ended, and its model has been scored.
    pub epoch_ended: bool,
    /// At the end of an epoch, its F1 on the dev set from 0 to 1, if there is a dev set.
    pub dev_f1: Option<f64>,
    /// Whether this epoch's model is kept as the best so far.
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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) calibration: Option<Calibration>,
}

/// Estimates the time left. The first whole epoch fills the cache of frozen layers, and can be ten times slower than
/// the rest, so the count starts afresh with each epoch until that one has ended.
pub struct Eta {
    since: Instant,
    since_step: usize,
    /// The step by which every example has been seen since the run began or was resumed.
    warm_step: usize,
}

impl Eta {
    pub fn new(now: Instant, step: usize, epoch_steps: usize) -> Self {
        Self { since: now, since_step: step, warm_step: step.next_multiple_of(epoch_steps) + epoch_steps }
    }

    pub fn begin_epoch(&mut self, now: Instant, step: usize) {
        if step <= self.warm_step {
            (self.since, self.since_step) = (now, step);
        }
    }

    /// After `step` of `steps`, of which at least one was taken in this epoch.
    pub fn time_left(&self, now: Instant, step: usize, steps: usize) -> Duration {
        (now - self.since).mul_f64((steps - step) as f64 / (step - self.since_step) as f64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_epoch_that_fills_the_cache_does_not_count_once_it_has_ended() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        // Epochs of ten steps, resumed at the start of one or just before it.
        for first_step in [10, 9] {
            let mut eta = Eta::new(at(0), first_step, 10);
            eta.begin_epoch(at(10), 10);
            assert_eq!(eta.time_left(at(60), 15, 50).as_secs(), 350);
            eta.begin_epoch(at(110), 20);
            assert_eq!(eta.time_left(at(115), 25, 50).as_secs(), 25);
            // The ten seconds of scoring between these epochs do count.
            eta.begin_epoch(at(130), 30);
            assert_eq!(eta.time_left(at(140), 40, 50).as_secs(), 15);
        }
    }
}
