//! Models: their configuration, their network, and how they are saved, loaded and imported.

mod batch;
mod batching;
pub mod bert_config;
mod blueprint;
#[cfg(all(test, feature = "train"))]
mod byte_parity_tests;
mod encoder;
#[cfg(all(feature = "cli", feature = "transformers"))]
pub mod export;
mod features;
mod frozen;
#[cfg(all(test, feature = "train"))]
mod gradient_tests;
#[cfg(feature = "transformers")]
pub mod import;
pub mod language_model;
mod loaded;
mod network;
#[cfg(all(test, feature = "train"))]
mod parity_tests;
mod passage;
mod predictor;
mod scorer;
pub mod settings;
mod softmax_head;
mod sparse;
mod stitch;
pub mod store;
#[cfg(feature = "cli")]
mod summary;
mod tables;
mod vocabulary;

pub use batch::Batch;
pub use blueprint::{Blueprint, TransformerParts, check_format};
pub use features::language_model_prefix;
pub use frozen::{Frozen, FrozenCache};
pub use loaded::{Loaded, MODEL_FILE, checked_values};
pub use network::{Answers, Network, Search};
pub use passage::Passage;
pub use predictor::{Attention, Model, Predict, Predictor, split_by_rows};
pub use sparse::SparseFeatures;
#[cfg(feature = "cli")]
pub use summary::Summary;
pub use tables::{BpeUnits, bpe_units};
pub use vocabulary::{Alphabet, Lexicon};
