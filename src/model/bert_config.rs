//! The sizes of a BERT encoder.

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

/// The sizes of a BERT encoder, as a model file records them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BertConfig {
    /// Rows of the word-piece table.
    pub vocabulary: usize,
    pub width: usize,
    pub layers: usize,
    pub heads: usize,
    /// The inner width of each feed-forward block.
    pub feed_forward: usize,
    /// Rows of the position table.
    pub positions: usize,
    /// The row that a sequence starts at. RoBERTa keeps those before it for padding.
    #[serde(default)]
    pub first_position: usize,
    pub token_types: usize,
    /// Added to the variance in each LayerNorm.
    pub epsilon: f32,
}

/// Far above any published encoder, and low enough that no product of sizes overflows.
const MAX_SIZE: usize = 1 << 24;
const MAX_LAYERS: usize = 1024;

impl BertConfig {
    /// Refuses sizes that no encoder can have.
    pub fn validate(&self) -> Result<()> {
        let sizes = [
            ("vocabulary size", self.vocabulary, 1..=MAX_SIZE),
            ("width", self.width, 1..=MAX_SIZE),
            ("number of layers", self.layers, 1..=MAX_LAYERS),
            ("number of heads", self.heads, 1..=MAX_SIZE),
            ("feed-forward width", self.feed_forward, 1..=MAX_SIZE),
            ("number of positions", self.positions, self.first_position.saturating_add(3)..=MAX_SIZE),
            ("number of token types", self.token_types, 1..=MAX_SIZE),
        ];
        if let Some((what, size, allowed)) = sizes.into_iter().find(|(_, size, allowed)| !allowed.contains(size)) {
            let (least, most) = allowed.into_inner();
            return Err(Error::new(format!("the transformer's {what} is {size}; expected {least} to {most}")));
        }
        let Self { width, heads, epsilon, .. } = *self;
        if !width.is_multiple_of(heads) {
            return Err(Error::new(format!("the transformer's width of {width} does not divide into {heads} heads")));
        }
        if !(epsilon.is_finite() && epsilon > 0.0) {
            return Err(Error::new(format!("the transformer's LayerNorm epsilon is {epsilon}; expected more than 0")));
        }
        Ok(())
    }
}
