//! Finds flat and nested entities in text, on handwritten CPU and CUDA kernels.
//!
//! ```
//! use spanwise::{Options, Tagger};
//!
//! let tagger = Tagger::embedded(&Options::default())?;
//! let text = "Ivacaftor restores CFTR in patients with cystic fibrosis.";
//! let entities = tagger.tag(text)?;
//! assert!(entities.iter().any(|entity| &text[entity.start..entity.end] == "CFTR" && entity.label == "Gene"));
//! # Ok::<(), spanwise::Error>(())
//! ```
//!
//! [`Tagger`] finds entities, and `Trainer` makes a model from `Document`s, which `read_corpus` reads and `Scores` judges.
//!
//! All cargo features are on by default. With none, the crate tags on the CPU with a model that has no transformer.
//!
//! | feature | adds |
//! |---|---|
//! | `embedded` | the default model of genes, diseases, chemicals, species, variants and cell lines, 11 MB |
//! | `genia` | the GENIA model of nested entities, 8 MB |
//! | `link` | abbreviations, and with `train` the user's terms and vocabularies |
//! | `vocabulary` | the built-in vocabulary, 11.2 MB, and `link` |
//! | `transformers` | models with a transformer, such as BERT, RoBERTa, ModernBERT or DeBERTa |
//! | `download` | models by their Hugging Face names |
//! | `cuda` | NVIDIA GPUs, whose driver is loaded at run time |
//! | `train` | training, corpora and scores |
//! | `cli`, `serve` | the binary, and its HTTP server |
#![deny(unsafe_code)]
#![warn(missing_docs)]
// Smaller builds leave out the callers of some inner parts; the full build is the one held to this lint.
#![cfg_attr(not(all(feature = "serve", feature = "cuda", feature = "download")), allow(dead_code, unused_imports))]

mod backend;
#[cfg(feature = "cli")]
mod bench;
mod checkpoint;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "train")]
mod clock;
mod device;
mod error;
#[cfg(any(feature = "cuda", feature = "train", feature = "transformers"))]
mod files;
#[cfg(feature = "train")]
mod formats;
#[cfg(all(any(fuzzing, test), feature = "train", feature = "transformers"))]
#[doc(hidden)]
pub mod fuzzing;
#[cfg(feature = "train")]
mod inspect;
#[cfg(feature = "link")]
mod link;
mod model;
mod nn;
mod ordering;
mod pipeline;
#[cfg(feature = "train")]
mod pretrain;
#[cfg(feature = "train")]
mod render;
#[cfg(feature = "train")]
mod scoring;
#[cfg(feature = "serve")]
mod server;
#[cfg(feature = "cli")]
mod shortlist;
mod text;
#[cfg(feature = "train")]
mod train;

pub use backend::Precision;
pub use device::Device;
pub use error::{Error, ErrorKind, Result};
#[cfg(feature = "train")]
pub use formats::{
    Documents, OutputFormat, TypeMap, parse_corpus, parse_documents, read_corpus, read_documents, write_corpus,
};
#[cfg(feature = "link")]
pub use pipeline::Linker;
pub use pipeline::{Aggregation, Options, Tagger, TokenGroup};
#[cfg(feature = "train")]
pub use scoring::{Counts, Scores};
pub use text::{Document, Entity};
#[cfg(feature = "train")]
pub use train::{Progress, Trained, Trainer};
