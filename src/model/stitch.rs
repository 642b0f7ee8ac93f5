//! Tagging bytes: overlapping windows are scored, each byte takes its scores from the window in which it is most
//! central, and labels are chosen over the stitched scores, so that no entity is cut at a seam.

use super::batching::in_batches;
use super::{Batch, Model, Passage, Search};
use crate::backend::{Backend, Sequences};
use crate::error::Result;
use crate::nn::Context;
use crate::text::windows::windows;
use crate::text::{Document, Entity, LabelSet};

const BATCH_BYTES: usize = 4096;
/// A longer document is decoded in stretches of about this many bytes, so that memory does not grow with it.
const STRETCH_BYTES: usize = 1 << 15;
/// A score that no path takes while it has a choice.
const FORBIDDEN: f32 = -1e30;

/// The scores of a document's bytes from `start`.
struct Stretch {
    document: usize,
    start: usize,
    scores: Vec<f32>,
}

pub fn find<B: Backend>(model: &Model<B>, documents: &[Document], search: Search) -> Result<Vec<Vec<Entity>>> {
    let Model { backend, blueprint, network, weights } = model;
    let (cx, count) = (Context::inference(backend, weights), blueprint.labels.len());
    let boundaries = Boundaries::of(&blueprint.labels);
    let mut all_windows = Vec::new();
    for (index, Document { text, .. }) in documents.iter().enumerate().filter(|(_, document)| !document.text.is_empty())
    {
        let of_text = windows(text.len(), blueprint.settings.text.window).into_iter();
        all_windows
            .extend(of_text.map(|window| (index, Passage::Bytes { text, range: window.pieces.clone() }, window)));
    }

    let mut found = vec![Vec::new(); documents.len()];
    let mut open: Option<Stretch> = None;
    let passages: Vec<&Passage> = all_windows.iter().map(|(_, passage, _)| passage).collect();
    let run = |batch: &Batch<B>| network.scores(&cx, batch);
    in_batches(backend, blueprint, &passages, BATCH_BYTES, run, |numbers, scores| {
        let (mut rows, mut ready) = (scores.chunks(count), Vec::new());
        for (document, _, window) in &all_windows[numbers] {
            let text = &documents[*document].text;
            let mut stretch = open.take().unwrap_or(Stretch { document: *document, start: 0, scores: Vec::new() });
            for (byte, row) in window.pieces.clone().zip(&mut rows).filter(|(byte, _)| window.owned.contains(byte)) {
                stretch.scores.extend(boundaries.masked(row, text, byte));
            }
            if window.owned.end < text.len() && stretch.scores.len() > STRETCH_BYTES * count {
                ready.push(stretch.split_off_front(text, count));
            }
            if window.owned.end < text.len() { open = Some(stretch) } else { ready.push(stretch) }
        }

        let sequences = Sequences::new(backend, ready.iter().map(|stretch| stretch.scores.len() / count));
        let scores = ready.iter().flat_map(|stretch| &stretch.scores).copied().collect();
        let prediction = network.choose(&cx, scores, &sequences, search)?;
        for (stretch, spans) in ready.iter().zip(network.spans_of(prediction, &sequences)) {
            let text = &documents[stretch.document].text;
            found[stretch.document].extend(spans.into_iter().map(|(span, score)| {
                // A greedy search can be left with only forbidden labels; even then no character is cut.
                let start = text.floor_char_boundary(stretch.start + span.start);
                let end = text.ceil_char_boundary(stretch.start + span.end);
                Entity { score: Some(score), ..Entity::new(start..end, span.label) }
            }));
        }
        Ok(())
    })?;
    Ok(found)
}

impl Stretch {
    /// Cuts in the later half, before the character that is most surely outside every entity.
    fn split_off_front(&mut self, text: &str, count: usize) -> Self {
        let rows = self.scores.len() / count;
        let outside = |row: usize| {
            let scores = &self.scores[row * count..][..count];
            scores[0] - scores[1..].iter().copied().fold(FORBIDDEN, f32::max)
        };
        let characters = (rows / 2..rows).filter(|row| text.is_char_boundary(self.start + row));
        let cut =
            characters.max_by(|&a, &b| outside(a).total_cmp(&outside(b))).expect("a character is at most four bytes");
        let front =
            Self { document: self.document, start: self.start, scores: self.scores.drain(..cut * count).collect() };
        self.start += cut;
        front
    }
}

/// For each label, whether an entity begins at it and whether one ends.
struct Boundaries(Vec<(bool, bool)>);

impl Boundaries {
    fn of(labels: &LabelSet) -> Self {
        Self((0..labels.len() as u32).map(|label| (labels.begins(label) > 0, labels.ends(label) > 0)).collect())
    }

    /// `scores`, without the labels that would put a boundary inside the character of `byte`.
    fn masked(&self, scores: &[f32], text: &str, byte: usize) -> impl Iterator<Item = f32> {
        let (first, last) = (text.is_char_boundary(byte), text.is_char_boundary(byte + 1));
        let cuts = move |&(begins, ends): &(bool, bool)| (begins && !first) || (ends && !last);
        scores.iter().zip(&self.0).map(move |(&score, label)| if cuts(label) { FORBIDDEN } else { score })
    }
}
