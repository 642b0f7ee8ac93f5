//! Models: their configuration, their network, and how they are saved, loaded and imported.

mod batch;
pub mod bert_config;
mod blueprint;
mod features;
#[cfg(feature = "transformers")]
pub mod import;
pub mod language_model;
mod loaded;
mod network;
mod predictor;
pub mod settings;
mod softmax_head;
mod sparse;
pub mod store;
#[cfg(feature = "cli")]
mod summary;
mod vocabulary;

pub use batch::Batch;
pub use blueprint::{Blueprint, TransformerParts, check_format};
pub use loaded::{Loaded, MODEL_FILE, checked_values};
pub use network::Network;
pub use predictor::{Model, Predict, Prediction, Predictor, split_by_words};
pub use sparse::SparseFeatures;
#[cfg(feature = "cli")]
pub use summary::Summary;
pub use vocabulary::{Alphabet, Lexicon};
