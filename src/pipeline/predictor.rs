//! Documents in, entities out: splitting, batching, the network, and spans over the untouched text.

use std::ops::Deref;
use std::sync::{Arc, Mutex, Once};

use super::aggregation::{Aggregation, TokenGroup};
use super::batching::in_batches;
use super::parallel::Threads;
use super::stages::{Sentence, SplitDocument, Stage, Threshold, Tokenize};
use super::{classifier, stitch};
use crate::backend::{Backend, Timings};
use crate::error::{Error, Result};
use crate::model::settings::Unit;
use crate::model::{Batch, FrozenCache, HeadTables, Model, ModelConfig, Passage, Search, WordCache};
use crate::nn::Context;
use crate::ordering::Ordered;
use crate::text::{Document, Entity, Span};
#[cfg(feature = "train")]
use {super::Guessing, crate::text::guesses::Guess};

/// Words in a batch: enough to fill the kernels, few enough that activations stay in the cache.
pub const BATCH_WORDS: usize = 1024;
/// A threshold below this looks no harder for entities; it only lets more of them through.
const MOST_EAGER: f32 = 0.01;

/// The settings of one call.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    /// Drops the entities that score less. Below one half it also adds the entities of a second search, which takes one
    /// whose odds are as low as the threshold's.
    pub threshold: Option<f32>,
    /// The most threads for work on documents, if not one for each core.
    pub threads: Option<usize>,
    /// Asked before each batch. At a no, the call fails and has changed nothing.
    pub goes_on: &'a dyn Fn() -> bool,
}

/// A model on some back end.
pub trait Predict {
    fn config(&self) -> &ModelConfig;
    fn device_name(&self) -> String;
    fn timings(&self) -> Option<&Timings>;

    /// Replaces each document's entities by those that the model finds.
    fn tag_with(&self, documents: &mut [Document], call: Call) -> Result<()>;

    /// The same, with documents split on the calling thread.
    #[cfg(test)]
    fn tag(&self, documents: &mut [Document], threshold: Option<f32>) -> Result<()> {
        self.tag_with(documents, Call { threshold, threads: Some(1), goes_on: &|| true })
    }

    /// What transformers' pipeline answers for each text. The model must be a transformer under a softmax.
    fn classify(&self, texts: &[&str], strategy: Aggregation, call: Call) -> Result<Vec<Vec<TokenGroup>>>;

    /// Each document's guesses, as a teacher gives them. `report` hears how many bytes of text are done.
    #[cfg(feature = "train")]
    fn guess(&self, documents: &[Document], how: Guessing, report: &mut dyn FnMut(usize)) -> Result<Vec<Vec<Guess>>>;

    /// Where the decoders look in one sentence.
    fn attention(&self, sentence: &Passage) -> Result<Attention>;
}

/// The attention over a sentence of n words.
pub struct Attention {
    /// The answer's label for each word.
    pub labels: Vec<String>,
    /// The backward decoder's weights and the forward one's: n rows, each of which sums to 1.
    pub weights: [Vec<f32>; 2],
}

/// A model, owned or borrowed, whose weights stand still.
pub struct Predictor<B: Backend, M> {
    pub(super) tables: HeadTables<B>,
    pub(super) model: M,
    missing_columns: Once,
    /// Lent by training, which tags the same dev set after each epoch.
    frozen: Option<Arc<Mutex<FrozenCache>>>,
}

impl<B: Backend, M: Deref<Target = Model<B>>> Predictor<B, M> {
    pub fn new(model: M) -> Result<Self> {
        let tables = model.network.tables(&Context::inference(&model.backend, &model.weights));
        // A device reports failures at a download, and a model that does not fit should fail here.
        model.backend.download_ints(&model.backend.upload_ints(&[0]))?;
        Ok(Self { tables, model, missing_columns: Once::new(), frozen: None })
    }

    #[cfg(feature = "train")]
    pub fn with_cache(self, frozen: Arc<Mutex<FrozenCache>>) -> Self {
        Self { frozen: Some(frozen), ..self }
    }

    /// Takes documents through `stages` and the model. Thresholding comes last.
    pub(super) fn run(&self, documents: &mut [Document], stages: &[&dyn Stage], call: Call) -> Result<()> {
        let config = &self.model.config;
        let threads = Threads::for_texts(documents.iter().map(|document| document.text.as_str()), call.threads);
        let (mut stages, threshold) = (stages.to_vec(), call.threshold.map(Threshold));
        // On one thread it is better left to the batches, which a GPU's work overlaps.
        stages.extend(threads.are_several().then_some(&Tokenize as &dyn Stage));
        stages.push(&config.settings.rules);
        stages.extend(config.calibration.iter().map(|stage| stage as &dyn Stage));
        stages.extend(threshold.iter().map(|stage| stage as &dyn Stage));

        let mut split = threads.map(documents.iter(), |document| {
            let mut split = SplitDocument::new(document, config);
            stages.iter().for_each(|stage| stage.before(config, &mut split));
            split
        });
        SplitDocument::add_context(&mut split, config);
        let likely = self.find(&split, 0.0, call.goes_on)?;
        let bonus = call.threshold.filter(|&p| p < 0.5).map(|p| (1.0 / p.max(MOST_EAGER) - 1.0).ln());
        let mut eager = bonus.map(|bonus| self.find(&split, bonus, call.goes_on)).transpose()?.into_iter().flatten();

        let words = |split: SplitDocument| split.sentences.into_iter().map(|sentence| sentence.words).collect();
        let sentences: Vec<Vec<Vec<Span>>> = split.into_iter().map(words).collect();
        let found = likely.into_iter().map(|likely| (likely, eager.next().unwrap_or_default()));
        threads.map(documents.iter_mut().zip(found).zip(sentences), |((document, (likely, eager)), sentences)| {
            document.entities = likely;
            document.add_where_free(eager, config.settings.labels.scheme.is_nested());
            stages.iter().for_each(|stage| stage.after(document, &sentences));
        });
        Ok(())
    }

    pub(super) fn find(
        &self,
        documents: &[SplitDocument],
        bonus: f32,
        goes_on: &dyn Fn() -> bool,
    ) -> Result<Vec<Vec<Entity>>> {
        let Model { backend, config, network, weights } = &*self.model;
        let search = Search { decoding: config.settings.decoding, bonus };
        if config.settings.text.unit == Unit::Byte {
            let documents: Vec<&Document> = documents.iter().map(|split| split.document).collect();
            return stitch::find_by_section(&self.model, &documents, search, goes_on);
        }
        let mut sentences = Vec::new();
        for (index, split) in documents.iter().enumerate() {
            sentences.extend(split.sentences.iter().map(|Sentence { words, passage }| (index, passage, words)));
        }
        let trained_with = config.sparse.as_ref().map_or(0, |features| features.columns());
        if sentences
            .iter()
            .any(|(_, passage, _)| passage.columns().first().map_or(0, |extra| extra.len()) < trained_with)
        {
            let warn = || {
                log::warn!(
                    "the model was trained with {trained_with} extra columns and is less accurate without them; \
                     for raw text, train it with --set sparse.columns=false"
                );
            };
            self.missing_columns.call_once(warn);
        }
        // Sequences of a like length end together, which keeps the recurrent layers' matmuls full.
        sentences.order_by_key(|(_, passage, _)| passage.rows());

        let (cx, mut found) = (Context::inference(backend, weights), vec![Vec::new(); documents.len()]);
        let passages: Vec<&Passage> = sentences.iter().map(|&(_, passage, _)| passage).collect();
        let mut cache = WordCache::new(&self.model, &passages, BATCH_WORDS);
        let is_cached = cache.is_some();
        let prepare = |passages: &[&Passage]| match is_cached {
            true => Batch::for_head(backend, config, passages),
            false => Batch::new(backend, config, passages, None),
        };
        in_batches(prepare, &passages, BATCH_WORDS, goes_on, |numbers, batch| {
            let passages = &passages[numbers.clone()];
            let spans = if let Some(cache) = &mut cache {
                cache.find(&self.tables, passages, batch, search)?
            } else {
                if let Some(frozen) = &self.frozen {
                    frozen.lock().expect("only training's thread locks it").supply(&self.model, passages, batch)?;
                }
                network.find(&cx, &self.tables, batch, search)?
            };
            for ((index, _, words), spans) in sentences[numbers].iter().zip(spans) {
                found[*index].extend(spans.into_iter().map(|(span, score)| Entity {
                    score: Some(score),
                    ..Entity::new(words[span.start].start..words[span.end - 1].end, span.label)
                }));
            }
            Ok(())
        })?;
        Ok(found)
    }

    /// The labels and logits of sentences, for comparing with a peer's.
    #[cfg(test)]
    pub fn predict(&self, sentences: &[&[&str]]) -> Result<crate::model::Prediction> {
        let Model { backend, config, network, weights } = &*self.model;
        let passages: Vec<Passage> = sentences.iter().map(|&words| words.into()).collect();
        let batch = Batch::new(backend, config, &passages.iter().collect::<Vec<_>>(), None);
        let search = Search { decoding: config.settings.decoding, bonus: 0.0 };
        network.predict(&Context::inference(backend, weights), &self.tables, &batch, search)
    }
}

impl<B: Backend, M: Deref<Target = Model<B>>> Predict for Predictor<B, M> {
    fn config(&self) -> &ModelConfig {
        &self.model.config
    }

    fn device_name(&self) -> String {
        self.model.backend.name()
    }

    fn timings(&self) -> Option<&Timings> {
        self.model.backend.timings()
    }

    fn attention(&self, sentence: &Passage) -> Result<Attention> {
        let Model { backend, config, network, weights } = &*self.model;
        let batch = Batch::new(backend, config, &[sentence], None);
        let search = Search { decoding: config.settings.decoding, bonus: 0.0 };
        let found = network.attend(&Context::inference(backend, weights), &self.tables, &batch, search)?;
        let (labels, [backward, forward]) =
            found.ok_or_else(|| Error::usage("this model has no decoders with attention"))?;
        Ok(Attention {
            labels: labels.into_iter().map(|label| config.labels.name(label)).collect(),
            weights: [backend.download(backward.view())?, backend.download(forward.view())?],
        })
    }

    #[cfg(feature = "train")]
    fn guess(&self, documents: &[Document], how: Guessing, report: &mut dyn FnMut(usize)) -> Result<Vec<Vec<Guess>>> {
        self.guess_in_parts(documents, how, report)
    }

    fn tag_with(&self, documents: &mut [Document], call: Call) -> Result<()> {
        self.run(documents, &[], call)
    }

    fn classify(&self, texts: &[&str], strategy: Aggregation, call: Call) -> Result<Vec<Vec<TokenGroup>>> {
        classifier::classify(&self.model, texts, strategy, call)
    }
}
