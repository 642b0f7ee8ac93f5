//! Taking a dev set out of a corpus that came without one.

use std::collections::HashMap;
use std::ops::Range;

use super::batches::shuffle;
use super::corpus::bytes_in;
use crate::backend::random::Random;
use crate::text::articles::articles;
use crate::text::{Document, Section, Span, Splitter, segment};

/// More entities than this would choose no better an epoch, and are better learned from.
const ENOUGH_ENTITIES: usize = 1500;
/// Fewer say nothing of a model.
const LEAST_ENTITIES: usize = 20;
/// Neighbouring sentences share their names, so they go together in blocks of about this size.
const BLOCK_BYTES: usize = 1000;

/// Moves about `share` of the text from `train` to the dev set that it returns, which is empty if the corpus is too small.
pub fn hold_out(train: &mut Vec<Document>, share: f64, random: Random) -> Vec<Document> {
    let budget = (share * bytes_in(train) as f64) as usize;
    let parts: Vec<Document> = train.iter().flat_map(|document| cut(document, budget)).collect();
    let mut blocks = blocks(&parts, budget);
    shuffle(&mut blocks, random);

    let all = counts_in(&parts);
    let (mut is_held, mut held, mut bytes) = (vec![false; parts.len()], HashMap::<&str, usize>::new(), 0);
    for block in blocks {
        let (size, counts) = (bytes_in(&parts[block.clone()]), counts_in(&parts[block.clone()]));
        // A rare type must not lose most of what it could be learned from.
        let leaves_enough = counts.iter().all(|(kind, count)| 2 * (held.get(kind).unwrap_or(&0) + count) <= all[kind]);
        if bytes + size / 2 <= budget && held.values().sum::<usize>() < ENOUGH_ENTITIES && leaves_enough {
            counts.into_iter().for_each(|(kind, count)| *held.entry(kind).or_default() += count);
            is_held[block].fill(true);
            bytes += size;
        }
    }
    let entities: usize = held.values().sum();
    if entities < LEAST_ENTITIES {
        log::info!(
            "the corpus is too small to spare a dev set, so the last epoch is kept and scores are not calibrated"
        );
        return Vec::new();
    }
    let percent = 100.0 * bytes as f64 / bytes_in(train) as f64;
    log::info!("holding out {percent:.0}% of the text, with {entities} entities, as the dev set; --dev names your own");
    let mut is_held = is_held.into_iter();
    let dev;
    (dev, *train) = parts.into_iter().partition(|_| is_held.next() == Some(true));
    dev
}

fn counts_in(documents: &[Document]) -> HashMap<&str, usize> {
    let mut counts = HashMap::new();
    documents.iter().flat_map(|one| &one.entities).for_each(|entity| *counts.entry(&*entity.label).or_default() += 1);
    counts
}

/// Runs of documents. One ends with an article, unless that would make it half of the `budget`.
fn blocks(documents: &[Document], budget: usize) -> Vec<Range<usize>> {
    let articles = articles(documents);
    let (mut blocks, mut start, mut bytes) = (Vec::new(), 0, 0);
    for (end, document) in (1..).zip(documents) {
        bytes += document.text.len();
        let ends_article = articles.get(end) != Some(&articles[end - 1]);
        if (ends_article && bytes >= BLOCK_BYTES.min(budget / 8)) || 2 * bytes >= budget || end == documents.len() {
            blocks.push(start..end);
            (start, bytes) = (end, 0);
        }
    }
    blocks
}

/// A document that is larger than the `budget`, in parts that end where sentences do.
fn cut(document: &Document, budget: usize) -> Vec<Document> {
    if document.text.len() <= budget {
        return vec![document.clone()];
    }
    let (mut starts, mut entities, mut reach) = (vec![0], document.entities.iter().peekable(), 0);
    for sentence in segment(document, Some(Splitter::Fine), None, usize::MAX, &document.entities) {
        let start = sentence[0].start;
        while let Some(entity) = entities.next_if(|entity| entity.start < start) {
            reach = reach.max(entity.end);
        }
        starts.extend((reach <= start && start > starts[starts.len() - 1] + budget / 4).then_some(start));
    }
    starts.push(document.text.len());
    starts.windows(2).map(|ends| part(document, ends[0]..ends[1])).collect()
}

/// All that training reads of a stretch, which cuts no word and no entity.
fn part(document: &Document, range: Span) -> Document {
    let clip = |span: &Span| {
        let [start, end] = [span.start, span.end].map(|at| at.clamp(range.start, range.end) - range.start);
        (start < end).then_some(start..end)
    };
    let mut part = Document::new(&document.text[range.clone()]);
    for entity in &document.entities {
        let moved = clip(&(entity.start..entity.end)).map(|span| crate::Entity::new(span, &entity.label));
        part.entities.extend(moved);
    }
    part.unknown = document.unknown.iter().filter_map(clip).collect();
    part.labelled_types.clone_from(&document.labelled_types);
    let section = |section: &Section| Some(Section { span: clip(&section.span)?, ..section.clone() });
    part.sections = document.sections.iter().filter_map(section).collect();
    part.sentences = document.sentences.as_ref().map(|sentences| {
        let clipped = sentences.iter().map(|words| words.iter().filter_map(clip).collect::<Vec<_>>());
        clipped.filter(|words| !words.is_empty()).collect()
    });
    let columns = document.sentences.iter().flatten().flatten().zip(&document.columns);
    part.columns = columns.filter(|(word, _)| clip(word).is_some()).map(|(_, extra)| extra.clone()).collect();
    part
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Entity;

    fn numbered(number: usize) -> Document {
        let text = format!("Gene G{number:04} was found in these cells.");
        Document { entities: vec![Entity::new(5..10, "gene")], ..Document::new(text) }
    }

    fn names(documents: &[Document]) -> Vec<&str> {
        let named =
            documents.iter().flat_map(|one| one.entities.iter().map(|entity| &one.text[entity.start..entity.end]));
        named.collect()
    }

    #[test]
    fn a_tenth_is_held_out_and_nothing_is_lost_whether_the_corpus_is_many_documents_or_one() {
        let many: Vec<Document> = (0..600).map(numbered).collect();
        let mut raw = Document::default();
        for Document { text, .. } in &many {
            raw.entities.push(Entity::new(raw.text.len() + 5..raw.text.len() + 10, "gene"));
            raw.text += &format!("{text} ");
        }
        let mut split = Document::from_sentences(many.iter().map(|one| one.text.split(' ')));
        split.entities.clone_from(&raw.entities);
        split.columns = split.word_spans().into_iter().map(|word| vec![split.text[word].to_owned()]).collect();
        for mut train in [many.clone(), vec![raw], vec![split]] {
            let dev = hold_out(&mut train, 0.1, Random::new(1));
            assert!((45..=75).contains(&names(&dev).len()), "{}", names(&dev).len());
            let mut all = [names(&train), names(&dev)].concat();
            all.sort_unstable();
            assert_eq!(all, names(&many));
            assert!(dev.iter().all(|one| one.words(&one.word_spans()) == one.columns.concat()));
        }
    }

    #[test]
    fn a_small_corpus_and_a_rare_type_are_left_to_training() {
        let mut small: Vec<Document> = (0..100).map(numbered).collect();
        assert!(hold_out(&mut small, 0.1, Random::new(1)).is_empty() && small.len() == 100);
        for seed in 0..40 {
            let mut train: Vec<Document> = (0..600).map(numbered).collect();
            train[300].entities[0].label = "rare".into();
            assert!(!counts_in(&hold_out(&mut train, 0.1, Random::new(seed))).contains_key("rare"));
        }
    }
}
