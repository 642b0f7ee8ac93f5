//! Carrying a trained model's weights over to one with other vocabularies and labels.

use std::sync::Arc;

use crate::backend::SharedFloats;
use crate::backend::random::Random;
use crate::checkpoint::Loaded;
use crate::error::Result;
use crate::model::{ModelConfig, Network};
use crate::nn::ParamSpec;

/// Where each old place along an axis goes, if it stays.
type Places = Vec<Option<usize>>;

pub struct WeightTransfer<'a> {
    old: &'a Loaded,
    old_network: Network,
    /// By parameter: the new number of each old row, where a vocabulary was renumbered.
    renumbered: Vec<(String, Vec<usize>)>,
    labels: Places,
    new_labels: usize,
    /// The span head's: no entity, and then the types.
    classes: Places,
}

impl<'a> WeightTransfer<'a> {
    pub fn new(old: &'a Loaded, new: &ModelConfig) -> Self {
        let before = &old.config;
        let tables =
            before.tables().into_iter().zip(new.tables()).filter_map(|(old, new)| {
                Some((format!("{}.weight", old.name), old.lexicon()?.numbers_in(new.lexicon()?)))
            });
        let alphabets = before.alphabet.as_ref().zip(new.alphabet.as_ref());
        let characters = alphabets.map(|(old, new)| ("characters.embedding.weight".to_owned(), old.numbers_in(new)));
        let types = before.labels.types().iter().map(|kind| Some(new.labels.types().binary_search(kind).ok()? + 1));
        Self {
            old,
            old_network: Network::new(before),
            renumbered: tables.chain(characters).collect(),
            labels: before.labels.numbers_in(&new.labels),
            new_labels: new.labels.len(),
            classes: [Some(0)].into_iter().chain(types).collect(),
        }
    }

    /// What the old model lacks, such as another head, starts afresh.
    pub fn values(&self, spec: &ParamSpec, random: Random) -> Result<SharedFloats> {
        let Some(before) = self.old_network.layout.specs().iter().find(|before| before.name == spec.name) else {
            return Ok(Arc::new(spec.first_values(random)));
        };
        let old_values = self.old.values(before)?;
        let (rows, cols) = if spec.is_matrix() {
            (
                self.places(&spec.name, 0, [before.rows(), spec.rows()]),
                self.places(&spec.name, 1, [before.cols(), spec.cols()]),
            )
        } else {
            (vec![Some(0)], self.places(&spec.name, 0, [before.cols(), spec.cols()]))
        };
        let stays = |places: &Places| places.iter().enumerate().all(|(old, new)| *new == Some(old));
        if before.shape == spec.shape && stays(&rows) && stays(&cols) {
            return Ok(old_values);
        }
        let mut values = spec.first_values(random);
        if self.renumbered.iter().any(|(name, _)| *name == spec.name) {
            // A new word starts as the unknown one, which is what the old model took it for.
            let unknown = &(*old_values).as_ref()[..spec.cols()];
            values.chunks_mut(spec.cols()).for_each(|row| row.copy_from_slice(unknown));
        }
        for (old_row, row) in (*old_values).as_ref().chunks(before.cols()).zip(rows) {
            let kept = old_row.iter().zip(&cols).filter_map(|(&value, &col)| Some((row? * spec.cols() + col?, value)));
            kept.for_each(|(place, value)| values[place] = value);
        }
        Ok(Arc::new(values))
    }

    /// For an axis of a parameter, with its old and its new size.
    fn places(&self, name: &str, axis: usize, [old, new]: [usize; 2]) -> Places {
        if let Some((_, numbers)) = self.renumbered.iter().find(|(table, _)| table == name && axis == 0) {
            return numbers.iter().copied().map(Some).collect();
        }
        if name.starts_with("spans.forms.") && axis == 0 {
            let block = old / self.classes.len();
            return (0..old).map(|place| Some(self.classes[place / block]? * block + place % block)).collect();
        }
        let (runs, after) = label_runs(name, axis);
        let before = old - runs * self.labels.len() - after;
        let run = |run: usize| self.labels.iter().map(move |&label| Some(before + run * self.new_labels + label?));
        (0..before).map(Some).chain((0..runs).flat_map(run)).chain((new - after..new).map(Some)).collect()
    }
}

/// How many runs of a place for each label an axis ends with, and how many other places follow those.
fn label_runs(name: &str, axis: usize) -> (usize, usize) {
    let layer = name.trim_end_matches(".weight").trim_end_matches(".bias");
    match (layer.split_once('.').unwrap_or((layer, "")), axis) {
        (("crf", _), _) | (("classifier", ""), 0) | (("sparse", ""), 1) => (1, 0),
        (("decoders", "backward.attention.values"), 0) => (2, 0),
        (("decoders", part), 0) if part.ends_with("output") || part.ends_with("values") => (1, 0),
        // The last row is the boundary label.
        (("decoders", part), 0) if part.ends_with(".labels") => (1, 1),
        _ => (0, 0),
    }
}
