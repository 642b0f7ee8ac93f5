//! Spans, sentences, words, word pieces and label schemes.

mod document;
#[cfg(feature = "transformers")]
pub mod pieces;
pub mod windows;

pub use document::{Document, Entity, Span};
