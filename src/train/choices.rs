//! The settings that are left to training, chosen by the corpus. `docs/training.md` gives the reasons.

use std::path::PathBuf;

use super::corpus::bytes_in;
use super::presets::{Open, SettingsTable};
use super::settings::{OldTypes, Start};
use super::unlearnable::overlapping;
use super::warm_start::has_same_body;
use crate::checkpoint::{BuiltIn, Loaded};
use crate::error::{Error, Result};
use crate::model::ModelConfig;
use crate::model::settings::{EncoderKind, Unit};
use crate::text::{Document, Splitter, types_in};

/// From this share of overlapping entities on, the decoders repay their time.
const NESTED_SHARE: f64 = 0.02;
/// The embedded model is of help if it has vectors for this share of a corpus's words.
const KNOWN_SHARE: f64 = 0.6;
/// The words of about this much text are looked up.
const SAMPLE_BYTES: usize = 200_000;

/// Fills in what `table` leaves open. `init` is the model to go on from, and `unlabelled` is for teachers.
pub fn choose(
    table: &mut SettingsTable,
    init: Option<&ModelConfig>,
    teachers: &[PathBuf],
    train: &[Document],
    unlabelled: &[Document],
) -> Result<()> {
    let open = table.open;
    if open == Open::All {
        choose_labels(table, teachers, train)?;
    }
    if init.is_none() {
        choose_start(table, if train.is_empty() { unlabelled } else { train })?;
    }
    if open != Open::Nothing {
        choose_schedule(table, bytes_in(train) + bytes_in(unlabelled))?;
    }
    let has_new_types = |old: &ModelConfig| types_in(train).iter().any(|kind| !old.labels.types().contains(kind));
    if open != Open::Nothing && init.is_some_and(has_new_types) && table.validated()?.1.old_types == OldTypes::Drop {
        // There is a head to learn, and little to forget.
        table.choose("train.init_rate_factor", 1.0)?;
    }
    Ok(())
}

fn choose_labels(table: &mut SettingsTable, teachers: &[PathBuf], train: &[Document]) -> Result<()> {
    let entities: usize = train.iter().map(|document| document.entities.len()).sum();
    let inner: usize = train.iter().map(overlapping).sum();
    let mut has_nested_teacher = false;
    for teacher in teachers {
        let labels = Loaded::open(Some(teacher))?.config.labels;
        has_nested_teacher |= (0..labels.len() as u32).any(|label| labels.begins_inside(label) > 0);
    }
    if inner > 0 {
        log::info!("{inner} of {entities} entities overlap another, so the labels are nested");
    } else if has_nested_teacher {
        log::info!("a teacher finds nested entities, so the labels are nested");
    } else {
        return Ok(());
    }
    let mut nested = table.clone();
    nested.choose("labels.scheme", "joint-outer")?;
    nested.choose("head.kind", "decoders")?;
    // The user's other settings may need the CRF.
    if inner as f64 >= NESTED_SHARE * entities as f64 && nested.validated().is_ok() {
        *table = nested;
        return Ok(());
    }
    table.choose("labels.scheme", "joint-iobes")
}

fn choose_start(table: &mut SettingsTable, documents: &[Document]) -> Result<()> {
    let asked = table.validated()?.1.start;
    if asked == Start::Scratch || (asked == Start::Auto && !cfg!(feature = "embedded")) {
        return table.fix("train.start", "scratch");
    }
    let embedded = Loaded::of(BuiltIn::Biomedical)?.config;
    let mut borrowing = table.clone();
    borrowing.choose("words.vectors", &*embedded.settings.words.vectors)?;
    borrowing.choose("gazetteer.files", embedded.settings.gazetteer.files.clone())?;
    borrowing.choose("gazetteer.size", embedded.settings.gazetteer.size as i64)?;
    let fits = borrowing.validated().is_ok_and(|(model, _)| has_same_body(&embedded.settings, &model));
    let known = known_share(&embedded, documents);
    let reason = format!("has vectors for {:.0}% of the corpus's words", 100.0 * known);
    if fits && (asked == Start::Embedded || known >= KNOWN_SHARE) {
        log::info!("starting from the embedded model, which {reason}");
        *table = borrowing;
        return table.fix("train.start", "embedded");
    } else if asked == Start::Embedded {
        return Err(Error::usage("train.start is \"embedded\", but these features and this encoder are not its own")
            .help("give --preset auto, and change only its labels, head, dropout rates and train.* settings"));
    }
    log::info!("starting from scratch, as the embedded model {}", if fits { &reason } else { "has other layers" });
    table.fix("train.start", "scratch")
}

/// Of the words of three letters or more. Shorter ones are in any language's text, and in any large vocabulary.
fn known_share(model: &ModelConfig, documents: &[Document]) -> f64 {
    let step = bytes_in(documents).div_ceil(SAMPLE_BYTES).max(1);
    let (mut known, mut all) = (0, 0);
    for text in documents.iter().step_by(step).map(|document| &document.text) {
        let words = Splitter::Fine.words(text).into_iter().map(|word| &text[word]);
        for word in words.filter(|word| word.len() >= 3 && word.chars().all(char::is_alphabetic)) {
            known += usize::from(model.lexicon.as_ref().is_some_and(|lexicon| lexicon.number(word) > 0));
            all += 1;
        }
    }
    known as f64 / f64::from(all.max(1))
}

/// The smaller a corpus, the more often it must be read. The work still grows with it.
fn epochs_for(bytes: usize) -> i64 {
    (12.0 * libm::pow(bytes as f64 / 1e6, -0.35)).round().clamp(2.0, 30.0) as i64
}

fn choose_schedule(table: &mut SettingsTable, bytes: usize) -> Result<()> {
    let (model, _) = table.validated()?;
    // The rule is for recurrent models over words. Others keep the epochs of their preset.
    if model.text.unit == Unit::Word && model.encoder.kind != EncoderKind::None && !model.has_transformer() {
        table.choose("train.epochs", epochs_for(bytes))?;
    }
    table.choose("train.hold_out", 0.1)?;
    table.choose("train.patience", (table.validated()?.1.epochs as i64 / 3).max(3))
}
