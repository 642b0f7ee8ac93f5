//! Counting the entities of a corpus that a model cannot express, so that none is dropped in silence.

use std::collections::HashSet;

use super::examples::Annotated;
use crate::error::{Error, Result};
use crate::model::ModelConfig;
use crate::model::settings::{HeadKind, Unit};
use crate::text::levels::outermost;
use crate::text::{Document, Entity, WordSpan};

/// Fewer entities than this say little about a corpus.
const MIN_REFUSED: usize = 20;

/// Warns of the entities that the model cannot learn. Public corpora all have a few, but if they are the majority
/// the model does not suit the corpus, and that is an error.
pub fn check(config: &ModelConfig, documents: &[Document], annotated: &[Annotated]) -> Result<()> {
    let settings = &config.settings;
    let total: usize = documents.iter().map(|document| document.entities.len()).sum();
    let report = |count: usize, fate: &str, advice: &str| {
        if count >= MIN_REFUSED && 2 * count > total {
            return Err(Error::new(format!("{count} of {total} training entities {fate}")).help(advice));
        } else if count > 0 {
            log::warn!("{count} of {total} training entities {fate}; {advice}");
        }
        Ok(())
    };
    if !settings.labels.scheme.is_nested() {
        report(
            documents.iter().map(overlapping).sum(),
            "overlap another, and flat labels leave them out",
            "to learn them, set labels.scheme to joint or joint-iobes",
        )?;
    }
    if settings.text.unit == Unit::Byte {
        return Ok(());
    }
    let held: usize = annotated.iter().map(|passage| passage.spans.len()).sum();
    report(
        total.saturating_sub(held),
        "are not learned, because they repeat another, hold no word, or span two sentences",
        "`spanwise inspect` shows a corpus's faults",
    )?;
    report(
        documents.iter().map(|document| inside_words(config, document)).sum(),
        "start or end inside a word, where this model cannot find them",
        "if their offsets are right, the preset byte-ner-small can learn them",
    )?;
    if settings.head.kind == HeadKind::Spans {
        let spans =
            || annotated.iter().flat_map(|passage| passage.spans.iter().enumerate().map(move |one| (passage, one)));
        let wide = spans().filter(|(_, (_, span))| span.end - span.start > settings.head.max_width);
        report(wide.count(), "are wider than head.max_width, and are not learned", "raise it to learn them")?;
        let clashing = spans().filter(|(passage, (index, span))| {
            passage.spans[..*index].iter().any(|other| {
                let (first, second) = if other.start <= span.start { (other, *span) } else { (*span, other) };
                let crosses = first.start < second.start && second.start < first.end && first.end < second.end;
                crosses || (other.start, other.end) == (span.start, span.end)
            })
        });
        report(
            clashing.count(),
            "cross another or share its span, and the span head can give only one of the two",
            "another head with joint labels can give both",
        )?;
    }
    Ok(())
}

pub fn overlapping(document: &Document) -> usize {
    let span = |entity: &Entity| WordSpan { start: entity.start, end: entity.end, label: entity.label.clone() };
    let mut spans: Vec<WordSpan> = document.entities.iter().map(span).collect();
    spans.dedup();
    spans.len() - outermost(&spans).len()
}

/// The entities with a boundary inside a word, as the model splits the text when it tags.
fn inside_words(config: &ModelConfig, document: &Document) -> usize {
    let edges: HashSet<usize> = document.entities.iter().flat_map(|entity| [entity.start, entity.end]).collect();
    if edges.is_empty() {
        return 0;
    }
    let words = config.segment(document, &[]).into_iter().flatten();
    let inside: HashSet<usize> =
        words.flat_map(|word| word.start + 1..word.end).filter(|at| edges.contains(at)).collect();
    document.entities.iter().filter(|entity| inside.contains(&entity.start) || inside.contains(&entity.end)).count()
}
