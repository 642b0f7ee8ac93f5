//! Models: their configuration and their network.

mod batch;
mod calibration;
mod config;
mod context;
mod cost;
pub mod encoders;
mod features;
mod heads;
mod network;
mod passage;
pub mod settings;
#[cfg(all(test, feature = "train"))]
mod tests;
mod token_classifier;
mod word_cache;

pub use batch::{Batch, split_by_rows};
pub use calibration::Calibration;
pub use config::{ModelConfig, TransformerParts, check_format};
pub use features::{
    Alphabet, BpeUnits, Frozen, FrozenCache, Gazetteer, LanguageModelCache, Lexicon, MOST_LISTS, Matches,
    SparseFeatures, bpe_units, language_model, language_model_prefix,
};
pub use heads::Prediction;
pub use heads::softmax;
pub use heads::{HeadTables, Search, Targets};
pub use network::{Model, Network};
pub use passage::Passage;
pub use word_cache::WordCache;
