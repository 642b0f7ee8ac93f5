//! Finds flat and nested entities in text, on handwritten CPU and CUDA kernels.
//!
//! ```
//! use spanwise::{Options, Tagger};
//!
//! let tagger = Tagger::embedded(&Options::default())?;
//! let text = "GATA-3 binds the IL-4 promoter in human T cells.";
//! let entities = tagger.tag(text)?;
//! assert!(entities.iter().any(|entity| &text[entity.start..entity.end] == "IL-4 promoter" && entity.label == "DNA"));
//! # Ok::<(), spanwise::Error>(())
//! ```
#![deny(unsafe_code)]
#![warn(missing_docs)]
// Smaller builds leave out the callers of some inner parts; the full build is the one held to this lint.
#![cfg_attr(not(all(feature = "cli", feature = "cuda", feature = "download")), allow(dead_code, unused_imports))]

mod backend;
#[cfg(feature = "cli")]
mod bench;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "train")]
mod corpus;
mod device;
mod error;
mod files;
mod model;
mod nn;
#[cfg(feature = "train")]
mod pretrain;
#[cfg(feature = "train")]
mod scoring;
#[cfg(test)]
#[path = "../tests/common/skip.rs"]
mod skip;
mod tagger;
mod text;
#[cfg(feature = "train")]
mod train;

pub use backend::Precision;
pub use device::Device;
pub use error::{Error, Result};
pub use tagger::{Options, Tagger};
pub use text::{Document, Entity};
#[cfg(feature = "train")]
pub use train::{Progress, Trained, Trainer};
