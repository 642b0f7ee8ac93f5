//! The training documents, and the words and features of them that a model gets rows for.

use std::collections::HashMap;

use super::examples::Annotated;
use crate::model::settings::{ModelSettings, Unit};
use crate::model::{Lexicon, SparseFeatures};
use crate::pipeline::Threads;
use crate::text::Document;

/// The parts in which words are counted, on any number of threads.
const PARTS: usize = 16;

#[derive(Clone, Copy)]
pub struct Corpus<'a, 'b> {
    /// With sorted entities. The gold ones come first, and then those that only teachers labelled.
    pub documents: &'a [Document],
    /// How often a word or a feature must occur in the latter.
    pub unlabelled_min_count: usize,
    pub threads: &'b Threads,
}

/// The gold passages, and those that only teachers labelled.
pub fn split_gold<'a, 'b>(annotated: &'b [Annotated<'a>]) -> (&'b [Annotated<'a>], &'b [Annotated<'a>]) {
    annotated.split_at(annotated.partition_point(Annotated::is_gold))
}

pub fn bytes_in(documents: &[Document]) -> usize {
    documents.iter().map(|document| document.text.len()).sum()
}

fn spaced_words(document: &Document) -> impl Iterator<Item = &str> {
    document.text.split_whitespace().flat_map(|word| [word, " "])
}

impl<'a> Corpus<'a, '_> {
    /// Every gold word, as the model's tables look words up, and the common ones of the other text.
    pub fn words(self, settings: &ModelSettings, annotated: &[Annotated<'a>]) -> Vec<&'a str> {
        match settings.text.unit {
            Unit::Word => self.words_of(settings, split_gold(annotated), |one| one.passage.words().iter().copied()),
            Unit::Byte => {
                let is_gold = |document: &Document| document.teaching.as_ref().is_none_or(|teaching| teaching.is_gold);
                let documents = self.documents.split_at(self.documents.partition_point(is_gold));
                self.words_of(settings, documents, spaced_words)
            }
        }
    }

    /// A common word is listed only as often as any table could ask for, which spares the tables millions of words.
    fn words_of<'c, T: Sync, I: Iterator<Item = &'a str>>(
        self,
        settings: &ModelSettings,
        (gold, taught): (&'c [T], &'c [T]),
        words: impl Fn(&'c T) -> I + Sync,
    ) -> Vec<&'a str> {
        let count = |part: &'c [T]| {
            let mut counts = HashMap::<&str, usize>::new();
            part.iter().flat_map(&words).for_each(|word| *counts.entry(word).or_default() += 1);
            counts
        };
        let (mut counts, mut by_key) = (HashMap::<_, usize>::new(), HashMap::<_, usize>::new());
        let parts = self.threads.map(taught.chunks(taught.len().div_ceil(PARTS).max(1)), count);
        parts.into_iter().flatten().for_each(|(word, count)| *counts.entry(word).or_default() += count);
        counts.iter().for_each(|(word, count)| *by_key.entry(Lexicon::key(word)).or_default() += count);
        let is_common = |(word, _): &(&str, usize)| by_key[&Lexicon::key(word)] >= self.unlabelled_min_count;
        let mut common: Vec<_> = counts.into_iter().filter(is_common).collect();
        common.sort_unstable();
        let most = self.unlabelled_min_count.max(settings.words.min_count).max(2);
        let common = common.into_iter().flat_map(|(word, count)| std::iter::repeat_n(word, count.min(most)));
        gold.iter().flat_map(&words).chain(common).collect()
    }

    pub fn sparse_features(self, settings: &ModelSettings, annotated: &[Annotated]) -> SparseFeatures {
        let sparse = &settings.sparse;
        let learn = |annotated: &[Annotated], min_count| {
            let sentences = annotated.iter().map(|one| &one.passage);
            let sentences = sentences.map(|one| (one.words(), if sparse.columns { one.columns() } else { &[] }));
            SparseFeatures::learn(sentences, sparse.window, min_count)
        };
        let (gold, taught) = split_gold(annotated);
        learn(gold, sparse.min_count).extended(&learn(taught, sparse.min_count.max(self.unlabelled_min_count)))
    }
}
