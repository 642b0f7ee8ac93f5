//! Models: their configuration, their network, and how they are saved, loaded and imported.

pub mod bert_config;
#[cfg(feature = "transformers")]
pub mod import;
pub mod store;
