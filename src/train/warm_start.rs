//! Going on from a trained model: its labels and vocabularies grow, and it keeps the weights that it had.

use super::corpus::Corpus;
use super::examples::{Annotated, annotate};
use super::from_scratch::{check_entities, learn_labels, learn_units, splitter_for};
use super::settings::OldTypes;
use crate::checkpoint::Loaded;
use crate::error::{Error, Result};
use crate::model::settings::ModelSettings;
use crate::model::{Alphabet, Lexicon, ModelConfig};
use crate::text::{Document, types_in};
use crate::{Device, Options, Precision, Tagger};

/// The settings of a trained model that shape no tensor, by how their names end.
const MAY_CHANGE: [&str; 12] = [
    "dropout",
    "fine_tune",
    "frozen",
    "frozen_layers",
    "min_count",
    "max_words",
    "context",
    "decoding.beam",
    "decoding.combine",
    "decoding.inner_bonus",
    "rules.variants",
    "rules.one_label",
];

/// The settings that shape nothing below the head, by how their names start.
const OF_THE_HEAD: [&str; 6] = ["text.splitter", "labels.", "sparse.", "head.", "decoding.", "rules."];

/// The settings that differ and may shape a tensor, each with its old value.
fn reshaped(old: &ModelSettings, new: &ModelSettings) -> Vec<(String, serde_json::Value)> {
    let [old, new] = [old, new].map(|settings| serde_json::to_value(settings).unwrap_or_default());
    let mut found = Vec::new();
    for (section, keys) in old.as_object().into_iter().flatten() {
        let changed = keys.as_object().into_iter().flatten().filter(|(key, value)| new[section][key] != **value);
        found.extend(changed.map(|(key, value)| (format!("{section}.{key}"), value.clone())));
    }
    found.retain(|(name, _)| !MAY_CHANGE.iter().any(|ending| name.ends_with(ending)));
    found
}

pub fn require_same_shape(old: &ModelSettings, new: &ModelSettings) -> Result<()> {
    let Some((name, value)) = reshaped(old, new).into_iter().next() else { return Ok(()) };
    Err(Error::usage(format!("{name} is {value} in the model given to --init, and cannot change")).help(
        "you can change only train.*, decoding.*, rules.*, transformer.context, the dropout rates, and which parts are frozen",
    ))
}

/// Whether the features and the encoder are alike.
pub fn has_same_body(old: &ModelSettings, new: &ModelSettings) -> bool {
    reshaped(old, new).iter().all(|(name, _)| OF_THE_HEAD.iter().any(|start| name.starts_with(start)))
}

/// Decides what to do with the old model's types that the new corpus does not label.
pub fn resolve_old_types(
    old: &Loaded,
    policy: OldTypes,
    train: &mut [Document],
    dev: &mut [Document],
    threads: Option<usize>,
) -> Result<()> {
    if matches!(policy, OldTypes::Drop | OldTypes::Absent) {
        return Ok(());
    }
    let in_train = types_in(train);
    let mut in_either = [&in_train[..], &types_in(dev)].concat();
    in_either.sort();
    in_either.dedup();
    if !dev.is_empty() && old.config.labels.types().iter().any(|kind| !in_either.contains(kind)) {
        log::info!("dev F1 leaves out the old types, as `eval` does with --types {}", in_either.join(","));
    }
    for (documents, types) in [(&mut *train, in_train), (dev, in_either)] {
        documents.iter_mut().for_each(|document| _ = document.labelled_types.get_or_insert_with(|| types.clone()));
    }
    let missing = |document: &Document| -> Vec<String> {
        let labelled = document.labelled_types.as_deref().unwrap_or_default();
        old.config.labels.types().iter().filter(|kind| !labelled.contains(kind)).cloned().collect()
    };
    if policy == OldTypes::Unknown || train.iter().all(|document| missing(document).is_empty()) {
        return Ok(());
    }
    let mut tagged = train.to_vec();
    // Exactly, so that a run that is resumed on another CPU fills in the same labels.
    let options = Options { device: Device::Cpu, precision: Some(Precision::F32), threads, ..Options::default() };
    Tagger::new(old.clone(), &options)?.tag_documents(&mut tagged)?;
    let (nested, mut filled) = (old.config.settings.labels.scheme.is_nested(), 0);
    for (document, Document { mut entities, .. }) in train.iter_mut().zip(tagged) {
        let missing = missing(document);
        entities.retain(|entity| missing.contains(&entity.label));
        filled += document.add_where_free(entities, nested);
        document.labelled_types.get_or_insert_default().extend(missing);
    }
    log::info!("the old model filled in {filled} entities of types that the corpus does not label");
    Ok(())
}

/// The model of `--init`, grown to hold `corpus`.
pub fn grow<'a>(
    old: &ModelConfig,
    settings: ModelSettings,
    old_types: OldTypes,
    corpus: Corpus<'a, '_>,
) -> Result<(ModelConfig, Vec<Annotated<'a>>)> {
    let (mut config, annotated) = with_words_of(ModelConfig { settings, ..old.clone() }, corpus);
    if old_types == OldTypes::Drop {
        check_entities(&annotated)?;
        let mut own = types_in(corpus.documents);
        own.extend(corpus.documents.iter().flat_map(|document| document.labelled_types.iter().flatten().cloned()));
        let dropped = Vec::from_iter(old.labels.types().iter().filter(|kind| !own.contains(kind)).cloned());
        if !dropped.is_empty() {
            log::info!(
                "the corpus has no {}, so the model will not either; --keep-old-types keeps them",
                dropped.join(", ")
            );
        }
        if dropped.contains(&config.settings.rules.variants) {
            config.settings.rules.variants.clear();
        }
        config.labels = config.labels.keeping(&own);
    }
    config.labels = config.labels.extended(&learn_labels(&config.settings, &annotated))?;
    if let Some(sparse) = &mut config.sparse {
        *sparse = sparse.extended(&corpus.sparse_features(&config.settings, &annotated));
    }
    Ok((config, annotated))
}

/// A new head for `corpus`, on the features and the encoder of `old`.
pub fn borrow<'a>(
    old: &ModelConfig,
    settings: ModelSettings,
    corpus: Corpus<'a, '_>,
) -> Result<(ModelConfig, Vec<Annotated<'a>>)> {
    let splitter = Some(splitter_for(&settings, corpus.documents));
    let (mut config, annotated) = with_words_of(ModelConfig { settings, splitter, ..old.clone() }, corpus);
    check_entities(&annotated)?;
    config.labels = learn_labels(&config.settings, &annotated);
    config.sparse = config.settings.sparse.enabled.then(|| corpus.sparse_features(&config.settings, &annotated));
    Ok((config, annotated))
}

fn with_words_of<'a>(mut config: ModelConfig, corpus: Corpus<'a, '_>) -> (ModelConfig, Vec<Annotated<'a>>) {
    let (annotated, settings) = (annotate(&config, corpus.documents, corpus.threads), &config.settings);
    let words = corpus.words(settings, &annotated);
    if let Some(lexicon) = config.lexicon.as_mut().filter(|_| !settings.words.frozen) {
        *lexicon =
            lexicon.with(Lexicon::learn(words.iter().copied(), settings.words.min_count).words().map(str::to_owned));
    }
    if let Some(alphabet) = &mut config.alphabet {
        *alphabet = alphabet.with(&Alphabet::learn(words.iter().copied()));
    }
    let pretrained = config.pretrained_bpe.as_mut().filter(|_| !settings.pretrained_bpe.frozen);
    for bpe in config.bpe.iter_mut().chain(pretrained) {
        bpe.units = bpe.units.with(learn_units(&bpe.merges, &words).words().map(str::to_owned));
    }
    (config, annotated)
}
