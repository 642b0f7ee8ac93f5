//! The public interface to training.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use serde_json::{Value, json};

use super::choices::choose;
use super::corpus::{Corpus, split_gold};
use super::fingerprints::{fingerprint, weights_fingerprint};
use super::hold_out::hold_out;
use super::presets::Open;
use super::run::{Run, sample_of};
use super::run_folder::{IfExists, LABELS_FILE, RunFolder, Start, stored_recipe};
use super::saver::Saver;
use super::settings::{self, TrainSettings};
use super::teachers::{Lessons, Teachers};
use super::warm_start::{borrow, grow, require_same_shape, resolve_old_types};
use super::weight_transfer::WeightTransfer;
use super::{Examples, Learner, PRESETS, Progress, SettingsTable, Trained, from_scratch, unlearnable};
use crate::backend::random::Random;
use crate::backend::{SharedFloats, Training};
use crate::checkpoint::{BuiltIn, Loaded};
use crate::device::Opened;
use crate::error::{Error, ErrorKind, OrKind, Result};
use crate::files::write_atomically;
use crate::formats::TypeMap;
use crate::model::ModelConfig;
use crate::nn::{Group, ParamSpec};
use crate::pipeline::Threads;
use crate::text::Document;
use crate::text::articles::articles;
use crate::{Device, Options, Precision};

/// Trains a model. On the CPU the same data and settings give the same bytes, whatever the number of threads.
///
/// ```no_run
/// use spanwise::{Document, Entity, Trainer};
///
/// let mut document = Document::new("IL-4 promoter activity");
/// document.entities = vec![Entity::new(0..13, "DNA"), Entity::new(0..4, "protein")];
/// let trainer = Trainer::default().set("train.seed", "5")?;
/// trainer.train(vec![document], Vec::new(), "my-model", |progress| println!("{}", progress.loss))?;
/// # Ok::<(), spanwise::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Trainer {
    pub(crate) settings: SettingsTable,
    /// The model to go on from.
    init: Option<PathBuf>,
    teachers: Vec<PathBuf>,
    /// Renames and drops the teachers' types.
    pub(crate) types: TypeMap,
    existing: IfExists,
    device: Device,
    precision: Precision,
    threads: Option<usize>,
    checkpoint_interval: Duration,
    stop: Arc<AtomicBool>,
}

/// As `spanwise train` with no preset: it fits the model and the schedule to the corpus.
impl Default for Trainer {
    fn default() -> Self {
        let mut settings = SettingsTable::default();
        settings.open = Open::Preset;
        Self {
            settings,
            init: None,
            teachers: Vec::new(),
            types: TypeMap::default(),
            existing: IfExists::Refuse,
            device: Device::default(),
            precision: Precision::default(),
            threads: None,
            checkpoint_interval: Duration::from_secs(300),
            stop: Arc::default(),
        }
    }
}

impl Trainer {
    /// Starts from a preset, such as `auto`, `attn-seq2biseq`, `bert`, `byte-ner` or `word-crf`.
    pub fn new(preset: &str) -> Result<Self> {
        Ok(Self { settings: SettingsTable::preset(preset)?, ..Self::default() })
    }

    /// Goes on from a trained model, which keeps its shape and gets the corpus's types and new words. The `train.*`
    /// settings start from `preset`. Without one they are the model's own, on a schedule that fits the corpus.
    pub fn init(model: impl AsRef<Path>, preset: Option<&str>) -> Result<Self> {
        let config = Loaded::open(Some(model.as_ref()))?.config;
        let mut trainer = Self::new(preset.unwrap_or(if config.is_imported() { "bert" } else { PRESETS[0].0 }))?;
        trainer.settings.adopt(&config, preset.is_none())?;
        if preset.is_none() || trainer.settings.open == Open::All {
            trainer.settings.open = Open::Schedule;
        }
        Ok(Self { init: Some(model.as_ref().to_owned()), ..trainer })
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

    /// Adds a teacher: a spanwise model or a Hugging Face token classifier. The new model learns from its probabilities
    /// on the training documents, and on the text that [`Self::distil`] is given. Several teachers are averaged.
    pub fn teacher(mut self, model: impl AsRef<Path>) -> Self {
        self.teachers.push(model.as_ref().to_owned());
        self
    }

    /// Goes on with the unfinished run in the output folder, if there is one.
    pub fn resume(self) -> Self {
        Self { existing: IfExists::Resume, ..self }
    }

    /// Replaces an earlier run in the output folder, rather than failing.
    pub fn overwrite(self) -> Self {
        Self { existing: IfExists::Overwrite, ..self }
    }

    /// Trains on this device, rather than on a GPU if one is usable and else the CPU. A run may be resumed on another.
    pub fn device(self, device: Device) -> Self {
        Self { device, ..self }
    }

    /// Multiplies matrices in this format, rather than in the fastest one of 16 bits. The weights and Adam's state stay in f32.
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision, ..self }
    }

    /// Uses this many threads rather than one for each core.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Saves a checkpoint this often, rather than every five minutes, besides those at the ends of epochs.
    pub fn checkpoint_every(self, checkpoint_interval: Duration) -> Self {
        Self { checkpoint_interval, ..self }
    }

    /// Once `stop` is set, the run saves a checkpoint after its next step and fails. [`Self::resume`] goes on from there.
    pub fn stop_on(self, stop: Arc<AtomicBool>) -> Self {
        Self { stop, ..self }
    }

    /// Leaves in the folder `out` the model that scores best on `dev`, with its scores calibrated there. If `dev` is
    /// empty, the share `train.hold_out` of `train` takes its place; with neither, the last model is kept.
    pub fn train(
        &self,
        train: Vec<Document>,
        dev: Vec<Document>,
        out: impl AsRef<Path>,
        mut report: impl FnMut(&Progress),
    ) -> Result<Trained> {
        self.open_and_train(train, Vec::new(), dev, out.as_ref(), &mut report)
    }

    /// Like [`Self::train`], and learns also from what the teachers find in `unlabelled`, whose own entities are ignored.
    /// `train` may be empty.
    ///
    /// ```no_run
    /// use spanwise::{Document, Trainer};
    ///
    /// let text = vec![Document::new("Ada Lovelace was born in London.")];
    /// let trainer = Trainer::new("word-nn")?.teacher("dslim/bert-base-NER");
    /// trainer.distil(Vec::new(), text, Vec::new(), "student", |_| {})?;
    /// # Ok::<(), spanwise::Error>(())
    /// ```
    pub fn distil(
        &self,
        train: Vec<Document>,
        unlabelled: Vec<Document>,
        dev: Vec<Document>,
        out: impl AsRef<Path>,
        mut report: impl FnMut(&Progress),
    ) -> Result<Trained> {
        if self.teachers.is_empty() {
            return Err(Error::usage("distillation needs a teacher"));
        }
        self.open_and_train(train, unlabelled, dev, out.as_ref(), &mut report)
    }

    /// Not generic, so that a caller's crate need not compile all of training again.
    fn open_and_train(
        &self,
        mut train: Vec<Document>,
        mut unlabelled: Vec<Document>,
        mut dev: Vec<Document>,
        out: &Path,
        report: &mut dyn FnMut(&Progress),
    ) -> Result<Trained> {
        self.settings.validated()?;
        for (name, documents) in [("training", &mut train), ("dev", &mut dev)] {
            for (number, document) in (1..).zip(documents) {
                document.check_entities().map_err(|error| error.within(format_args!("{name} document {number}")))?;
                document.sort_entities();
            }
        }
        // Before any work: the teachers' may take hours.
        self.existing.check(out)?;
        let init = self.init.as_deref().map(|path| Loaded::open(Some(path))).transpose()?;
        let mut table = self.settings.clone();
        table.settle()?;
        match stored_recipe(out).filter(|_| self.existing == IfExists::Resume && table.open != Open::Nothing) {
            // Another release may choose otherwise.
            Some(recipe) => table.recall(&recipe)?,
            None => choose(&mut table, init.as_ref().map(|old| &old.config), &self.teachers, &train, &unlabelled)?,
        }
        let (model_settings, mut settings) = table.validated()?;
        init.iter().try_for_each(|old| require_same_shape(&old.config.settings, &model_settings))?;
        if dev.is_empty() && !train.is_empty() && settings.hold_out > 0.0 {
            dev = hold_out(&mut train, settings.hold_out, Random::new(settings.seed).named("dev"));
        }
        let mut recipe = serde_json::to_value(&model_settings).map_err(Error::from_source)?;
        recipe["train"] = serde_json::to_value(&settings).map_err(Error::from_source)?;
        recipe["data"] = json!({"train": fingerprint(&train), "dev": fingerprint(&dev)});
        if model_settings.transformer.context > 0 {
            for (name, documents) in [("train", &train), ("dev", &dev)] {
                let hash = articles(documents).iter().fold(Random::new(0), |hash, &first| hash.child(first as u64));
                recipe["data"][name] = json!([recipe["data"][name], format!("{:016x}", hash.bits(0))]);
            }
        }

        let (gold, mut labels_to_keep) = (train.len(), None);
        ["teacher", "unlabelled"].into_iter().for_each(|key| recipe["data"][key] = Value::Null);
        if !self.teachers.is_empty() {
            if self.precision.is_for_cpu_only() {
                self.device.start_training(self.precision, self.threads)?;
            }
            unlabelled.iter_mut().for_each(|document| (document.entities, document.unknown) = Default::default());
            recipe["data"]["unlabelled"] = fingerprint(&unlabelled);
            train.append(&mut unlabelled);
            let lessons;
            (lessons, labels_to_keep) =
                self.ask_teachers(&train, gold, settings.temperature, &mut recipe["data"], out)?;
            lessons.teach(&mut train, &mut dev, model_settings.labels.scheme.is_nested(), settings.soften_gold as f32);
        }
        // Only now, so that each teacher has had the GPU to itself.
        let (device, spare) = self.device.start_training(self.precision, self.threads)?;
        let threads = Threads::for_texts(train.iter().map(|document| document.text.as_str()), self.threads);
        let unlabelled_min_count = settings.unlabelled_min_count;

        let random = Random::new(settings.seed).named("first values");
        let (embedded, transfer, initial);
        recipe["data"]["init"] = Value::Null;
        let (config, annotated, initialiser): (_, _, Initialiser) = if let Some(old) = &init {
            resolve_old_types(old, settings.old_types, &mut train, &mut dev, self.threads)?;
            recipe["data"]["init"] = weights_fingerprint(&old.config, &|spec| old.values(spec), None)?;
            settings.rate *= settings.init_rate_factor;
            settings.transformer_rate *= settings.init_rate_factor;
            let corpus = Corpus { documents: &train, unlabelled_min_count, threads: &threads };
            let (config, annotated) = grow(&old.config, model_settings, settings.old_types, corpus)?;
            transfer = WeightTransfer::new(old, &config);
            (config, annotated, &|spec| transfer.values(spec, random))
        } else if settings.start == settings::Start::Embedded {
            embedded = Loaded::of(BuiltIn::Biomedical)?;
            let corpus = Corpus { documents: &train, unlabelled_min_count, threads: &threads };
            let (config, annotated) = borrow(&embedded.config, model_settings, corpus)?;
            recipe["data"]["start"] = weights_fingerprint(&embedded.config, &|spec| embedded.values(spec), None)?;
            transfer = WeightTransfer::new(&embedded, &config);
            (config, annotated, &|spec| transfer.values(spec, random))
        } else {
            let (config, annotated);
            let corpus = Corpus { documents: &train, unlabelled_min_count, threads: &threads };
            (config, annotated, initial) = from_scratch::configure(model_settings, corpus)?;
            (config, annotated, &|spec| initial.values(spec, random))
        };
        config.validate()?;
        recipe["data"]["frozen"] = weights_fingerprint(&config, initialiser, Some(Group::Frozen))?;
        unlearnable::check(&config, &train[..gold], split_gold(&annotated).0)?;
        let examples = Examples::new(&config, annotated, &threads);
        drop(threads);
        let sample = &sample_of(&train)[..];
        if sample.is_empty() || examples.list.is_empty() {
            return Err(Error::new("the training corpus has no text"));
        }

        // The backward pass is twice the work of the forward one.
        let bytes = settings.epochs as f64 * train.iter().map(|document| document.text.len() as f64).sum::<f64>();
        let flops = 3.0 * bytes * config.flops_per_byte();
        let existing = &Cell::new(self.existing);
        let (examples, dev, labels) = (&examples, &dev[..], labels_to_keep.as_deref());
        let job = Job { config, settings, initialiser, recipe, examples, dev, sample, labels, out, existing };
        let has_stepped = Cell::new(false);
        let mut report = |progress: &Progress| {
            has_stepped.set(true);
            report(progress);
        };
        let mut train_on = |device, job| match device {
            Opened::Cpu(cpu) => self.train_on(cpu, job, &mut report),
            #[cfg(feature = "cuda")]
            Opened::Cuda(cuda) => self.train_on(cuda, job, &mut report),
        };
        let on_gpu = spare.and_then(|gpu| gpu.attempt(flops, |gpu| train_on(gpu, job.clone()), || !has_stepped.get()));
        on_gpu.unwrap_or_else(|| train_on(device, job))
    }

    /// Notes the teachers in `data`, the fingerprints. New labels also come as bytes, for the run's folder.
    fn ask_teachers(
        &self,
        documents: &[Document],
        gold: usize,
        temperature: f64,
        data: &mut Value,
        out: &Path,
    ) -> Result<(Lessons, Option<Vec<u8>>)> {
        let teachers = Teachers::open(&self.teachers, &self.types)?;
        let types = teachers.types();
        let prints =
            teachers.models.iter().map(|model| weights_fingerprint(&model.config, &|spec| model.values(spec), None));
        data["teacher"] = json!([prints.collect::<Result<Vec<_>>>()?, *types]);
        let key = Random::new(temperature.to_bits()).named(&data.to_string()).bits(0);

        let stored = (self.existing == IfExists::Resume).then(|| std::fs::read(out.join(LABELS_FILE)).ok()).flatten();
        if let Some(guesses) = stored.and_then(|bytes| Lessons::guesses_in(&bytes, key, &types, documents)) {
            log::info!("the teachers' labels are those that the run kept");
            return Ok((Lessons { guesses, types, gold }, None));
        }
        let precision = Some(self.precision);
        let options = Options { device: self.device, precision, threads: self.threads, ..Options::default() };
        let lessons =
            Lessons { guesses: teachers.label(documents, temperature as f32, &options, &self.stop)?, types, gold };
        let bytes = lessons.to_bytes(key);
        Ok((lessons, Some(bytes)))
    }

    fn train_on<B: Training>(&self, backend: B, job: Job, report: &mut dyn FnMut(&Progress)) -> Result<Trained> {
        let Job { config, settings, initialiser, recipe, examples, dev, sample, labels, out, existing } = job;
        let mut learner = Learner::new(backend, config, settings, initialiser)?;
        let mut folder = RunFolder::open(out, recipe)?;
        let position = match folder.start(existing.replace(IfExists::Resume))? {
            Start::Afresh(position) => position,
            Start::From(position, checkpoint) => {
                folder.restore(&mut learner, &checkpoint).or_kind(ErrorKind::Model)?;
                log::info!("resuming after step {}", position.step);
                position
            }
            Start::Finished(trained) => {
                log::info!("the run has already finished");
                return Ok(trained);
            }
        };
        labels.map(|bytes| write_atomically(&out.join(LABELS_FILE), |file| Ok(file.write_all(bytes)?))).transpose()?;
        let model = &learner.model;
        log::info!(
            "training {} parameters on {} sequences with {} labels, on {}",
            model
                .network
                .layout
                .specs()
                .iter()
                .filter(|spec| spec.group != Group::Frozen)
                .map(ParamSpec::size)
                .sum::<usize>(),
            examples.list.len(),
            model.config.labels.len(),
            model.backend.name()
        );
        let (saver, stop) = (Saver::new(folder, &position, self.checkpoint_interval), &*self.stop);
        Run { learner, saver, position, examples, dev, sample, threads: self.threads, stop }.finish(report)
    }
}

pub(super) type Initialiser<'a> = &'a dyn Fn(&ParamSpec) -> Result<SharedFloats>;

/// All of a run that does not depend on its device.
#[derive(Clone)]
struct Job<'a> {
    config: ModelConfig,
    settings: TrainSettings,
    initialiser: Initialiser<'a>,
    recipe: Value,
    examples: &'a Examples<'a>,
    dev: &'a [Document],
    sample: &'a [Document],
    /// The teachers' labels, unless the folder holds them already.
    labels: Option<&'a [u8]>,
    out: &'a Path,
    /// Once an attempt has started the run, an attempt on another device resumes it.
    existing: &'a Cell<IfExists>,
}
