//! Sequence labelling on handwritten CPU and CUDA kernels.
#![deny(unsafe_code)]

mod backend;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod corpus;
mod error;
mod files;
mod model;
mod nn;
mod text;

pub use error::{Error, Result};
pub use text::{Document, Entity};
