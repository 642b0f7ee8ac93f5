//! Documents in, entities out: splitting, batching, the network, and spans over the untouched text.

use std::ops::Deref;

use super::{Batch, Blueprint, Loaded, Network};
use crate::backend::{Backend, Timings};
use crate::error::{Error, Result};
use crate::nn::{Context, DecoderTables, Weights};
use crate::text::{Document, Entity, Span};

/// Words in a batch: enough to fill the kernels, few enough that activations stay in the cache.
const BATCH_WORDS: usize = 1024;

/// For each word of a batch, its label and the logits from which it was chosen.
pub struct Prediction {
    pub labels: Vec<u32>,
    pub logits: Vec<f32>,
}

/// A model on some back end.
pub trait Predict {
    fn blueprint(&self) -> &Blueprint;
    fn device_name(&self) -> String;
    fn timings(&self) -> Option<&Timings>;
    fn predict(&self, sentences: &[&[&str]]) -> Result<Prediction>;

    /// Replaces each document's entities by those that the model finds.
    fn tag(&self, documents: &mut [Document]) -> Result<()> {
        let blueprint = self.blueprint();
        let mut sentences: Vec<(usize, Vec<Span>)> = Vec::new();
        for (index, document) in documents.iter().enumerate() {
            sentences.extend(blueprint.segment(document, &[]).into_iter().map(|words| (index, words)));
        }
        // Sequences of a like length end together, which keeps the recurrent layers' products full.
        sentences.sort_by_key(|(_, words)| words.len());

        let mut found = vec![Vec::new(); documents.len()];
        for batch in split_by_words(&sentences, |(_, words)| words.len(), BATCH_WORDS) {
            let texts: Vec<Vec<&str>> = batch.iter().map(|(index, words)| documents[*index].words(words)).collect();
            let Prediction { labels, mut logits } =
                self.predict(&texts.iter().map(Vec::as_slice).collect::<Vec<_>>())?;
            if !logits.iter().all(|logit| logit.is_finite()) {
                return Err(Error::new("the model's scores are not finite: its weights are damaged or have diverged"));
            }
            let count = blueprint.labels.len();
            logits.chunks_mut(count).for_each(softmax);
            let mut start = 0;
            for (index, words) in batch {
                let end = start + words.len();
                for (span, score) in blueprint.labels.decode(&labels[start..end], &logits[start * count..end * count]) {
                    let entity = Entity::new(words[span.start].start..words[span.end - 1].end, span.label);
                    found[*index].push(Entity { score: Some(score), ..entity });
                }
                start = end;
            }
        }
        for (document, entities) in documents.iter_mut().zip(found) {
            document.entities = entities;
            document.sort_entities();
        }
        Ok(())
    }
}

/// Cuts `items` into runs of at most `budget` words; a longer item is a run of its own.
pub fn split_by_words<T>(mut items: &[T], words: impl Fn(&T) -> usize, budget: usize) -> impl Iterator<Item = &[T]> {
    std::iter::from_fn(move || {
        let mut total = 0;
        let fitting = items.iter().take_while(|item| {
            total += words(item);
            total <= budget
        });
        items.split_off(..fitting.count().max(1))
    })
}

fn softmax(logits: &mut [f32]) {
    let highest = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    logits.iter_mut().for_each(|logit| *logit = (*logit - highest).exp());
    let total: f32 = logits.iter().sum();
    logits.iter_mut().for_each(|logit| *logit /= total);
}

/// A network with its weights on a back end.
pub struct Model<B: Backend> {
    pub backend: B,
    pub blueprint: Blueprint,
    pub network: Network,
    pub weights: Weights<B>,
}

impl<B: Backend> Model<B> {
    pub fn for_inference(backend: B, loaded: Loaded) -> Result<Self> {
        let network = Network::new(&loaded.blueprint);
        let weights = Weights::fixed(&backend, &network.layout, |spec| loaded.values(spec))?;
        Ok(Self { backend, blueprint: loaded.blueprint, network, weights })
    }
}

/// A model, owned or borrowed, whose weights stand still.
pub struct Predictor<B: Backend, M> {
    tables: Option<DecoderTables<B>>,
    model: M,
}

impl<B: Backend, M: Deref<Target = Model<B>>> Predictor<B, M> {
    pub fn new(model: M) -> Result<Self> {
        let tables = model.network.tables(&Context::inference(&model.backend, &model.weights));
        // A device reports failures at a download, and a model that does not fit should fail here.
        model.backend.download_ints(&model.backend.upload_ints(&[0]))?;
        Ok(Self { tables, model })
    }
}

impl<B: Backend, M: Deref<Target = Model<B>>> Predict for Predictor<B, M> {
    fn blueprint(&self) -> &Blueprint {
        &self.model.blueprint
    }

    fn device_name(&self) -> String {
        self.model.backend.name()
    }

    fn timings(&self) -> Option<&Timings> {
        self.model.backend.timings()
    }

    fn predict(&self, sentences: &[&[&str]]) -> Result<Prediction> {
        let Model { backend, blueprint, network, weights } = &*self.model;
        let batch = Batch::new(backend, blueprint, sentences, None);
        network.predict(
            &Context::inference(backend, weights),
            self.tables.as_ref(),
            &batch,
            blueprint.settings.decoding,
        )
    }
}
