//! The settings of the `[train]` table. `presets/attn-seq2biseq.toml` explains each.

use std::ops::Bound::{Excluded, Included};

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::model::settings::require;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TrainSettings {
    pub seed: u64,
    pub epochs: usize,
    pub patience: usize,
    pub hold_out: f64,
    pub batch: usize,
    pub min_steps: usize,
    #[serde(default)]
    pub batching: Batching,
    pub pass_words: usize,
    #[serde(default)]
    pub frozen_cache_mb: f64,
    pub optimiser: OptimiserKind,
    pub rate: f64,
    pub transformer_rate: f64,
    pub layer_decay: f64,
    pub warmup: f64,
    pub decay: Decay,
    pub beta1: [f64; 2],
    pub beta2: f64,
    pub epsilon: f64,
    pub weight_decay: f64,
    pub clip: f64,
    pub average: f64,
    pub sampling: f64,
    pub own_backward: bool,
    pub start: Start,
    pub init_rate_factor: f64,
    pub old_types: OldTypes,
    pub temperature: f64,
    pub gold_share: [f64; 2],
    pub soften_gold: f64,
    pub unlabelled_min_count: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OptimiserKind {
    Adam,
    Adamw,
    Nadam,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Batching {
    #[default]
    Auto,
    Random,
    Length,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Decay {
    Cosine,
    Linear,
    None,
}

/// Where a new model's features and encoder get their first weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Start {
    Auto,
    Scratch,
    Embedded,
}

/// Under `--init`: what a type of the old model's means where the corpus does not label it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OldTypes {
    /// The new model does not have it.
    Drop,
    /// The old model labels it.
    Fill,
    /// It is left out of the loss.
    Unknown,
    /// It really does not occur.
    Absent,
}

/// A smaller batch would be all noise, and waste the kernels.
const LEAST_BATCH: usize = 2;

impl TrainSettings {
    /// The batch for epochs of so many `examples`: the one that is set, or less if that gives too few steps.
    pub fn batch_for(&self, examples: usize) -> usize {
        let enough = (self.epochs * examples).checked_div(self.min_steps);
        enough.map_or(self.batch, |batch| batch.max(LEAST_BATCH).min(self.batch))
    }

    pub fn validate(&self) -> Result<()> {
        require("train.epochs", self.epochs, 1..=1_000_000)?;
        require("train.batch", self.batch, 1..=1_000_000)?;
        for (key, value) in [
            ("train.rate", self.rate),
            ("train.transformer_rate", self.transformer_rate),
            ("train.epsilon", self.epsilon),
            ("train.init_rate_factor", self.init_rate_factor),
        ] {
            require(key, value, (Excluded(0.0), Excluded(f64::INFINITY)))?;
        }
        for (key, beta) in [("train.beta1", self.beta1[0]), ("train.beta1", self.beta1[1]), ("train.beta2", self.beta2)]
        {
            require(key, beta, 0.0..1.0)?;
        }
        require("train.hold_out", self.hold_out, 0.0..=0.5)?;
        require("train.frozen_cache_mb", self.frozen_cache_mb, 0.0..)?;
        require("train.layer_decay", self.layer_decay, (Excluded(0.0), Included(1.0)))?;
        require("train.average", self.average, 0.0..=1.0)?;
        require("train.temperature", self.temperature, 0.01..=100.0)?;
        require("train.gold_share", self.gold_share[0], 0.0..=0.99)?;
        require("train.gold_share", self.gold_share[1], 0.0..=1.0)?;
        require("train.soften_gold", self.soften_gold, 0.0..=1.0)?;
        require("train.warmup", self.warmup, 0.0..=1.0)?;
        require("train.sampling", self.sampling, 0.0..=1.0)?;
        require("train.weight_decay", self.weight_decay, 0.0..f64::INFINITY)?;
        require("train.clip", self.clip, 0.0..f64::INFINITY)
    }
}
