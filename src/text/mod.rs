//! Spans, sentences, words, word pieces and label schemes.

mod document;

pub use document::{Document, Entity, Span};
