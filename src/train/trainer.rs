//! The way in to training.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::examples::study;
use super::folder::{Existing, Folder, Position, Start, restore};
use super::run::Run;
use super::{Learner, Progress, SettingsTable, Trained};
use crate::backend::cpu::Cpu;
use crate::backend::random::Random;
use crate::backend::{Backend, SharedFloats};
use crate::error::{Error, Result};
use crate::model::settings::ModelSettings;
use crate::model::store::Tensor;
use crate::model::{TransformerParts, checked_values};
use crate::nn::{Group, ParamSpec};
use crate::text::Document;

/// Trains a model on the CPU. The same data and settings give the same bytes, whatever the number of threads.
///
/// ```no_run
/// use spanwise::{Document, Entity, Trainer};
///
/// let mut document = Document::new("IL-4 promoter activity");
/// document.entities = vec![Entity::new(0..13, "DNA"), Entity::new(0..4, "protein")];
/// let trainer = Trainer::new("attn-seq2biseq")?.set("train.epochs", "5")?;
/// trainer.train(vec![document], Vec::new(), "my-model", |progress| println!("{}", progress.loss))?;
/// # Ok::<(), spanwise::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Trainer {
    pub(crate) settings: SettingsTable,
    existing: Existing,
    threads: Option<usize>,
    checkpoint_interval: Duration,
}

impl Trainer {
    /// Starts from a preset: `attn-seq2biseq`, `seq2biseq` or `bert`.
    pub fn new(preset: &str) -> Result<Self> {
        let settings = SettingsTable::preset(preset)?;
        Ok(Self { settings, existing: Existing::Refuse, threads: None, checkpoint_interval: Duration::from_secs(300) })
    }

    /// Applies the settings in a TOML file.
    pub fn config(mut self, path: impl AsRef<Path>) -> Result<Self> {
        self.settings.apply_file(path.as_ref())?;
        Ok(self)
    }

    /// Changes one setting, such as `train.epochs` or `transformer.name`.
    pub fn set(mut self, key: &str, value: &str) -> Result<Self> {
        self.settings.set(key, value)?;
        Ok(self)
    }

    /// Goes on with the unfinished run in the output folder, if there is one.
    pub fn resume(self) -> Self {
        Self { existing: Existing::Resume, ..self }
    }

    /// Replaces an earlier run in the output folder, rather than failing.
    pub fn overwrite(self) -> Self {
        Self { existing: Existing::Overwrite, ..self }
    }

    /// Uses this many threads rather than one for each core.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Saves a checkpoint this often, rather than every five minutes, besides the one after each epoch.
    pub fn checkpoint_every(self, checkpoint_interval: Duration) -> Self {
        Self { checkpoint_interval, ..self }
    }

    /// Leaves in the folder `out` the model that scores best on `dev`, or the last if `dev` is empty.
    pub fn train(
        &self,
        mut train: Vec<Document>,
        mut dev: Vec<Document>,
        out: impl AsRef<Path>,
        mut report: impl FnMut(&Progress),
    ) -> Result<Trained> {
        let (model_settings, settings) = self.settings.validated()?;
        for (name, documents) in [("training", &mut train), ("dev", &mut dev)] {
            for (number, document) in (1..).zip(documents) {
                document.check_entities().map_err(|error| error.within(format_args!("{name} document {number}")))?;
                document.sort_entities();
            }
        }
        let mut recipe = serde_json::to_value(&model_settings).map_err(Error::new)?;
        recipe["train"] = serde_json::to_value(&settings).map_err(Error::new)?;
        recipe["data"] = json!({"train": fingerprint(&train), "dev": fingerprint(&dev)});

        let (transformer, pretrained) = open_transformer(&model_settings)?.unzip();
        let (blueprint, examples) = study(model_settings, transformer, &train)?;
        let random = Random::new(settings.seed).named("first values");
        let first_values = |spec: &ParamSpec| match &pretrained {
            Some(tensor) if spec.group != Group::Fresh => checked_values(spec, tensor(&spec.name)?),
            _ => Ok(Arc::new(spec.first_values(random)) as SharedFloats),
        };
        let mut learner = Learner::new(Cpu::new(self.threads)?, blueprint, settings, first_values)?;
        drop(pretrained);

        let folder = Folder::open(out.as_ref(), recipe)?;
        let position = match folder.start(self.existing)? {
            Start::Afresh => Position::default(),
            Start::From(position, checkpoint) => {
                restore(&mut learner, &checkpoint)?;
                log::info!("resuming after step {}", position.step);
                position
            }
            Start::Finished(trained) => {
                log::info!("the run has already finished");
                return Ok(trained);
            }
        };
        let model = &learner.model;
        log::info!(
            "training {:.1} million parameters on {} sentences with {} labels, on {}",
            model.weights.flat.cols() as f64 / 1e6,
            examples.len(),
            model.blueprint.labels.len(),
            model.backend.name()
        );
        let checkpoint_interval = self.checkpoint_interval;
        Run { learner, folder, position, examples: &examples, dev: &dev, checkpoint_interval }.finish(&mut report)
    }
}

/// Tells one corpus from another, so that a run is not resumed on other data.
fn fingerprint(documents: &[Document]) -> Value {
    let mut hash = Random::new(0);
    for document in documents {
        hash = hash.child(document.text.len() as u64).named(&document.text);
        for entity in &document.entities {
            hash = hash.child(entity.start as u64).child(entity.end as u64).named(&entity.label);
        }
        for word in document.sentences.iter().flatten().flatten() {
            hash = hash.child(word.end as u64);
        }
    }
    format!("{:016x}", hash.bits(0)).into()
}

/// Gives a pretrained tensor by its name.
type PretrainedTensors = Box<dyn Fn(&str) -> Result<Tensor>>;

fn open_transformer(settings: &ModelSettings) -> Result<Option<(TransformerParts, PretrainedTensors)>> {
    if !settings.has_transformer() {
        return Ok(None);
    }
    #[cfg(not(feature = "transformers"))]
    return Err(Error::new("this build lacks the `transformers` feature"));
    #[cfg(feature = "transformers")]
    {
        use crate::model::import::Pretrained;
        let Pretrained { config, pieces, weights, .. } = Pretrained::open(settings.transformer.name.as_ref())?;
        crate::model::settings::require(
            "transformer.frozen_layers",
            settings.transformer.frozen_layers,
            ..=config.layers,
        )?;
        Ok(Some((TransformerParts { config, pieces }, Box::new(move |name| weights.tensor(name)))))
    }
}
