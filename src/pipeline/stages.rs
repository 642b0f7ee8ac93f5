//! The steps around the model. Each sees one whole document, so a sentence's neighbours are at hand.

use crate::model::settings::Unit;
use crate::model::{Calibration, ModelConfig, Passage};
use crate::text::articles::articles;
use crate::text::{Document, Span};

/// A document on its way to the model.
pub struct SplitDocument<'a> {
    pub document: &'a Document,
    /// In order. A model that reads bytes has none.
    pub sentences: Vec<Sentence<'a>>,
}

/// A view of part of a document.
pub struct Sentence<'a> {
    /// Where its words are in the document's text.
    pub words: Vec<Span>,
    /// What the model reads for it.
    pub passage: Passage<'a>,
}

impl<'a> SplitDocument<'a> {
    pub fn new(document: &'a Document, config: &ModelConfig) -> Self {
        let words = if config.settings.text.unit == Unit::Byte { Vec::new() } else { config.segment(document, &[]) };
        let passages = Passage::of_sentences(document, &words);
        let sentences = words.into_iter().zip(passages).map(|(words, passage)| Sentence { words, passage });
        Self { document, sentences: sentences.collect() }
    }

    /// Gives each sentence the context that the model reads. It comes after the stages, since an article in columns is
    /// many documents.
    pub fn add_context(splits: &mut [Self], config: &ModelConfig) {
        let articles = articles(splits.iter().map(|split| split.document));
        config.add_context(splits.iter_mut().zip(articles).flat_map(|(split, article)| {
            split.sentences.iter_mut().map(move |sentence| (article, &mut sentence.passage))
        }));
    }
}

/// Stages run in order for each document, and on several documents at once. They cannot fail.
pub trait Stage: Sync {
    /// May change what the model reads.
    fn before(&self, _config: &ModelConfig, _split: &mut SplitDocument) {}

    /// May change the entities, and must leave them sorted. `sentences` holds the words of each.
    fn after(&self, _document: &mut Document, _sentences: &[Vec<Span>]) {}
}

/// Cuts each sentence into word pieces. Without this stage, that is done as each batch is made.
pub struct Tokenize;

impl Stage for Tokenize {
    fn before(&self, config: &ModelConfig, split: &mut SplitDocument) {
        let Some(transformer) = &config.transformer else { return };
        for Sentence { passage, .. } in &mut split.sentences {
            passage.set_pieces(passage.pieces(&transformer.pieces, config.is_imported()).into_owned(), 0);
        }
    }
}

impl Stage for Calibration {
    fn after(&self, document: &mut Document, _: &[Vec<Span>]) {
        document.entities.iter_mut().for_each(|entity| entity.score = entity.score.map(|score| self.apply(score)));
    }
}

/// Drops the entities that score less.
pub struct Threshold(pub f32);

impl Stage for Threshold {
    fn after(&self, document: &mut Document, _: &[Vec<Span>]) {
        document.entities.retain(|entity| entity.score >= Some(self.0));
    }
}
