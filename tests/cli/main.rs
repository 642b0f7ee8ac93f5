//! The real binary, end to end, on tiny models and a corpus made from templates.
#![cfg(feature = "cli")]

mod corpus;
mod distilling;
mod harness;

mod bytes;
mod combinations;
mod context;
mod defaults;
mod embedded;
mod error_kinds;
mod errors;
mod exporting;
mod formats;
mod learning;
mod limits;
mod linking;
mod literature;
mod partial;
mod precision;
mod pretraining;
mod reports;
mod resuming;
mod safety;
mod scoring;
mod seqeval;
#[cfg(feature = "serve")]
mod serving;
mod stored;
mod streaming;
mod suggesting;
mod tagging;
mod types;
mod unspaced;
