//! A corpus as sentences of labelled words, and the blueprint that it calls for.

use crate::backend::random::Random;
use crate::error::{Error, Result};
use crate::model::settings::{ModelSettings, SplitterChoice};
use crate::model::{Alphabet, Blueprint, Lexicon, TransformerParts};
use crate::text::{Document, LabelSet, Span, Splitter, WordSpan, sentences, word_spans};

pub struct Example<'a> {
    pub words: Vec<&'a str>,
    pub labels: Vec<u32>,
}

type Labelled<'a> = (Vec<&'a str>, Vec<WordSpan>);

fn labelled<'a>(documents: &'a [Document], segment: impl Fn(&Document) -> Vec<Vec<Span>>) -> Vec<Labelled<'a>> {
    let of_document = |document: &'a Document| {
        segment(document).into_iter().map(|words| (document.words(&words), word_spans(&words, &document.entities)))
    };
    documents.iter().flat_map(of_document).collect()
}

fn encode<'a>(sentences: Vec<Labelled<'a>>, labels: &LabelSet) -> Vec<Example<'a>> {
    sentences.into_iter().map(|(words, spans)| Example { labels: labels.encode(words.len(), &spans), words }).collect()
}

impl<'a> Example<'a> {
    /// The documents as an existing model splits and labels them.
    #[cfg(feature = "cli")]
    pub fn for_model(blueprint: &Blueprint, documents: &'a [Document]) -> Vec<Self> {
        encode(labelled(documents, |document| blueprint.segment(document, &document.entities)), &blueprint.labels)
    }
}

/// A new model's labels and vocabularies, and its examples. Each document's entities must be sorted.
pub fn study(
    settings: ModelSettings,
    transformer: Option<TransformerParts>,
    documents: &[Document],
) -> Result<(Blueprint, Vec<Example<'_>>)> {
    let splitter = match settings.text.splitter {
        SplitterChoice::Auto => Splitter::closest_to(documents),
        SplitterChoice::Fine => Splitter::Fine,
        SplitterChoice::Coarse => Splitter::Coarse,
    };
    let max_words = settings.text.max_words;
    let sentences = labelled(documents, |document| {
        sentences(document, &|text| splitter.words(text), max_words, &document.entities)
    });
    let held: usize = sentences.iter().map(|(_, spans)| spans.len()).sum();
    if held == 0 {
        return Err(Error::new("the training corpus has no entities to learn from"));
    }
    let lost = documents.iter().map(|document| document.entities.len()).sum::<usize>().saturating_sub(held);
    if lost > 0 {
        log::warn!(
            "{lost} training entities are not learned: they repeat another, hold no word, or span two sentences"
        );
    }
    let words = || sentences.iter().flat_map(|(words, _)| words.iter().copied());
    let blueprint = Blueprint {
        format: Blueprint::FORMAT,
        splitter: Some(splitter),
        labels: LabelSet::learn(
            settings.labels.scheme,
            sentences.iter().map(|(words, spans)| (words.len(), &spans[..])),
        ),
        lexicon: settings.has_words().then(|| Lexicon::learn(words(), settings.words.min_count)),
        alphabet: settings.has_characters().then(|| Alphabet::learn(words())),
        transformer,
        settings,
        training: None,
    };
    let examples = encode(sentences, &blueprint.labels);
    Ok((blueprint, examples))
}

/// An epoch's order. Batches need no padding, so nothing is gained by sorting them by length.
pub fn shuffled<'e, 'a>(examples: &'e [Example<'a>], random: Random) -> Vec<&'e Example<'a>> {
    let mut order: Vec<_> = examples.iter().collect();
    for last in (1..order.len()).rev() {
        order.swap(last, random.below(last, last + 1));
    }
    order
}
