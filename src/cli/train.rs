//! `spanwise train`.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};

use super::corpora::{self, Coverage};
use super::curves::{CURVE_FILES, Curves};
use super::flags::{Hardware, Input, Types, key_and_value};
use super::output::check_distinct;
use crate::checkpoint::{CHECKPOINT_FILE, MODEL_FILE};
use crate::clock::clock;
use crate::error::{Error, InFile, Result};
use crate::formats::read_all;
use crate::train::{LABELS_FILE, PRESETS, REPLACED_FILE};
use crate::{Document, Progress, Trainer};

#[derive(Args)]
#[command(after_long_help = format!("Every setting, as attn-seq2biseq has it:\n\n{}", PRESETS[0].1))]
pub struct Arguments {
    /// The kind of model [default: auto, which fits the corpus; attn-seq2biseq if you set any part of the model]
    #[arg(long, value_name = "P", ignore_case = true, value_parser = PRESETS.map(|(name, _)| name))]
    preset: Option<String>,
    /// Go on from this trained model, with the corpus's types in place of its own
    #[arg(long, value_name = "M", conflicts_with = "transformer")]
    init: Option<PathBuf>,
    /// Keep the types of --init that the corpus lacks; short for --set train.old_types=fill
    #[arg(long, requires = "init")]
    keep_old_types: bool,
    /// The labelled corpus to learn from, in one file or several
    #[arg(long, value_name = "FILE", required_unless_present = "unlabelled", num_args = 1..)]
    train: Vec<PathBuf>,
    /// Also learn from these models' probabilities, averaged: folders, files or Hugging Face names
    #[arg(long, value_name = "M", num_args = 1..)]
    teacher: Vec<PathBuf>,
    /// Text for the teachers to label, in any format that `tag` reads
    #[arg(long, alias = "unlabeled", value_name = "FILE", requires = "teacher", num_args = 1..)]
    unlabelled: Vec<PathBuf>,
    /// Each corpus labels only the types that occur in it; any other may lie unmarked in its text
    #[arg(long)]
    partial: bool,
    /// Each corpus labels every type, even one that is common in another corpus and never occurs in it
    #[arg(long, conflicts_with = "partial")]
    complete: bool,
    /// A labelled corpus on which to choose the best epoch and calibrate the scores [default: with auto, a part of --train]
    #[arg(long, value_name = "FILE", num_args = 1..)]
    dev: Vec<PathBuf>,
    /// The folder for the model and its checkpoint
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// A TOML file of settings, laid over the preset
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// A transformer to build on: a folder or a Hugging Face name
    #[arg(long, value_name = "M")]
    transformer: Option<String>,
    /// Short for --set train.epochs=N
    #[arg(long, value_name = "N")]
    epochs: Option<u32>,
    /// Short for --set train.seed=N
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Change one setting, as in train.batch=16; may be given several times. --help lists them
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    set: Vec<(String, String)>,
    /// Go on with the unfinished run in DIR, given the same data and settings
    #[arg(long)]
    resume: bool,
    /// Replace the model or the run in DIR
    #[arg(long, conflicts_with = "resume")]
    overwrite: bool,
    /// Save a checkpoint this often, besides at the ends of epochs [default: 300]
    #[arg(long, value_name = "SECONDS")]
    checkpoint_every: Option<u64>,
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    types: Types,
    #[command(flatten)]
    hardware: Hardware,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let mut trainer = trainer(&arguments)?;
    let transformer = arguments.transformer.as_ref().map(PathBuf::from);
    let inputs = || arguments.train.iter().chain(&arguments.dev).chain(&arguments.config).chain(&arguments.init);
    let inputs = || inputs().chain(&arguments.teacher).chain(&arguments.unlabelled);
    for name in [MODEL_FILE, CHECKPOINT_FILE, REPLACED_FILE, LABELS_FILE].iter().chain(&CURVE_FILES) {
        check_distinct(&arguments.out.join(name), inputs().chain(&transformer))?;
    }
    let coverage = match (arguments.partial, arguments.complete) {
        (true, _) => Coverage::Partial,
        (_, true) => Coverage::Complete,
        _ => Coverage::Inferred,
    };
    let (mut types, has_teachers) = (arguments.types.map()?, !arguments.teacher.is_empty());
    let [train, dev] =
        corpora::read([&arguments.train, &arguments.dev], &arguments.input, &mut types, coverage, has_teachers)?;
    let unlabelled = read_texts(&arguments.unlabelled, &arguments.input)?;
    trainer.types = types;
    let mut display = Display { bar: None, last_line: Instant::now() };
    let mut curves = Curves::new(&arguments.out);
    let report = |progress: &Progress| {
        curves.add(progress);
        display.show(progress);
    };
    let outcome = match has_teachers {
        true => trainer.distil(train, unlabelled, dev, &arguments.out, report),
        false => trainer.train(train, dev, &arguments.out, report),
    };
    display.clear();
    let trained = outcome?;
    let score = trained.dev_f1.map(|f1| format!(" (dev F1 {:.2})", 100.0 * f1)).unwrap_or_default();
    log::info!("the model of epoch {}{score} is in {}", trained.epoch, arguments.out.display());
    Ok(())
}

fn read_texts(paths: &[PathBuf], input: &Input) -> Result<Vec<Document>> {
    let mut all = Vec::new();
    for path in paths {
        let documents = read_all(path, input.for_texts())?;
        if documents.iter().all(|document| document.text.trim().is_empty()) {
            return Err(Error::new("there is no text here for the teachers to label")).in_file(path);
        }
        all.extend(documents);
    }
    Ok(all)
}

/// Every setting is checked here, before any data is read.
fn trainer(arguments: &Arguments) -> Result<Trainer> {
    let mut trainer = match (&arguments.init, arguments.preset.as_deref()) {
        (Some(model), preset) => Trainer::init(model, preset)?,
        (None, Some(preset)) => Trainer::new(preset)?,
        (None, None) => Trainer::default(),
    };
    trainer = arguments.teacher.iter().fold(trainer, Trainer::teacher);
    if let Some(path) = &arguments.config {
        trainer = trainer.config(path)?;
    }
    let short_forms = [
        ("transformer.name", arguments.transformer.clone()),
        ("train.epochs", arguments.epochs.map(|epochs| epochs.to_string())),
        ("train.old_types", arguments.keep_old_types.then(|| "fill".to_owned())),
        ("train.seed", arguments.seed.map(|seed| seed.to_string())),
    ];
    let short_forms = short_forms.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?)));
    for (key, value) in arguments.set.iter().cloned().chain(short_forms) {
        trainer = trainer.set(&key, &value)?;
    }
    trainer.settings.validated()?;
    trainer = trainer.device(arguments.hardware.device).precision(arguments.hardware.precision.unwrap_or_default());
    if let Some(threads) = arguments.hardware.threads {
        trainer = trainer.threads(threads);
    }
    if let Some(seconds) = arguments.checkpoint_every {
        trainer = trainer.checkpoint_every(Duration::from_secs(seconds));
    }
    Ok(match (arguments.resume, arguments.overwrite) {
        (true, _) => trainer.resume(),
        (_, true) => trainer.overwrite(),
        _ => trainer,
    })
}

/// A bar on a terminal; in a log, a line now and then. Each epoch leaves a line in both.
struct Display {
    bar: Option<ProgressBar>,
    last_line: Instant,
}

const LINE_INTERVAL: Duration = Duration::from_secs(30);

impl Display {
    fn show(&mut self, progress: &Progress) {
        let Progress { epoch, epochs, step, steps, loss, words_per_second, unit, .. } = progress;
        let left = clock(progress.time_left);
        let line = format!("epoch {epoch}/{epochs}  loss {loss:.4}  {words_per_second:.0} {unit}/s  {left} left");
        if progress.epoch_ended {
            self.clear();
            let score = progress.dev_f1.map(|f1| format!("  dev F1 {:.2}", 100.0 * f1)).unwrap_or_default();
            log::info!("{line}{score}{}", if progress.kept { "  kept" } else { "" });
        } else if io::stderr().is_terminal() && log::log_enabled!(log::Level::Info) {
            let bar = self.bar.get_or_insert_with(|| {
                let style = ProgressStyle::with_template("{msg}  {wide_bar} {percent}%").expect("a valid template");
                ProgressBar::new(*steps as u64).with_style(style)
            });
            bar.set_position(*step as u64);
            bar.set_message(line);
        } else if self.last_line.elapsed() >= LINE_INTERVAL {
            log::info!("{line}  step {step}/{steps}");
        } else {
            return;
        }
        self.last_line = Instant::now();
    }

    fn clear(&mut self) {
        if let Some(bar) = self.bar.take() {
            bar.finish_and_clear();
        }
    }
}
