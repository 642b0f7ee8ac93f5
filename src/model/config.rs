//! All of a model but its weights. It is stored as JSON inside the model's file.

use serde::{Deserialize, Serialize};

use super::encoders::TransformerConfig;
use super::language_model::LanguageModelDescription;
use super::settings::{HeadKind, ModelSettings};
use super::{Alphabet, BpeUnits, Calibration, Gazetteer, Lexicon, SparseFeatures};
use crate::error::{Error, Result};
use crate::text::pieces::WordPieces;
use crate::text::{Document, Entity, LabelSet, Span, Splitter, segment};

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModelConfig {
    pub format: u32,
    pub settings: ModelSettings,
    /// `None` for an imported classifier, which splits words as its own tokeniser does.
    pub splitter: Option<Splitter>,
    pub labels: LabelSet,
    pub lexicon: Option<Lexicon>,
    pub alphabet: Option<Alphabet>,
    pub transformer: Option<TransformerParts>,
    #[serde(default)]
    pub language_models: Vec<LanguageModelDescription>,
    pub bpe: Option<BpeUnits>,
    pub pretrained_bpe: Option<BpeUnits>,
    pub sparse: Option<SparseFeatures>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gazetteer: Option<Gazetteer>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub calibration: Option<Calibration>,
    /// How the model was trained, for people and for `--resume`. Tagging never reads it.
    pub training: Option<serde_json::Value>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TransformerParts {
    pub config: TransformerConfig,
    pub pieces: WordPieces,
}

/// Refuses a stored description of another format version, before its fields can be misread.
pub fn check_format(description: &str, known: u32) -> Result<()> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    match serde_json::from_str(description).map_err(damaged)? {
        Versioned { format } if format == known => Ok(()),
        Versioned { format } => Err(Error::new(format!("the file has format {format}; this release reads {known}"))
            .help("use a later release of spanwise")),
    }
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::new(format!("the description in the file is damaged: {cause}"))
}

/// For the heads that hold a table of every pair of labels.
const MOST_PAIRED_LABELS: usize = 8192;

impl ModelConfig {
    pub const FORMAT: u32 = 1;

    /// With no vocabulary yet.
    pub fn bare(settings: ModelSettings, splitter: Option<Splitter>, labels: LabelSet) -> Self {
        Self {
            format: Self::FORMAT,
            settings,
            splitter,
            labels,
            lexicon: None,
            alphabet: None,
            transformer: None,
            language_models: Vec::new(),
            bpe: None,
            pretrained_bpe: None,
            sparse: None,
            gazetteer: None,
            calibration: None,
            training: None,
        }
    }

    pub fn from_json(description: &str) -> Result<Self> {
        let parsed = serde_json::from_str::<Self>(description);
        // Looking for the version first would read every vocabulary twice.
        if !parsed.as_ref().is_ok_and(|config| config.format == Self::FORMAT) {
            check_format(description, Self::FORMAT)?;
        }
        let config = parsed.map_err(damaged)?;
        config.validate().map_err(damaged)?;
        Ok(config)
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a config has only string keys")
    }

    pub fn validate(&self) -> Result<()> {
        let (settings, labels) = (&self.settings, self.labels.len());
        settings.validate()?;
        if labels > MOST_PAIRED_LABELS && matches!(settings.head.kind, HeadKind::Crf | HeadKind::Decoders) {
            return Err(Error::new(format!("{labels} labels are more than this head's limit of {MOST_PAIRED_LABELS}")));
        }
        let variants = &settings.rules.variants;
        if !variants.is_empty() && !self.labels.types().contains(variants) {
            return Err(Error::new(format!("rules.variants is {variants:?}, and the model has no such type")));
        }
        if self.calibration.is_some_and(|line| !(line.slope > 0.0 && (line.slope + line.intercept).is_finite())) {
            return Err(Error::new("its calibration is not a rising line"));
        }
        let parts = [
            (settings.has_words(), self.lexicon.is_some()),
            (settings.has_characters(), self.alphabet.is_some()),
            (settings.has_transformer() || self.is_imported(), self.transformer.is_some()),
            (settings.language_models.files.is_empty(), self.language_models.is_empty()),
            (settings.bpe.size > 0, self.bpe.is_some()),
            (settings.has_pretrained_bpe(), self.pretrained_bpe.is_some()),
            (settings.sparse.enabled, self.sparse.is_some()),
            (settings.has_gazetteer(), self.gazetteer.is_some()),
        ];
        if parts.iter().any(|(wanted, present)| wanted != present) {
            return Err(Error::new("its vocabularies are not those that its settings call for"));
        }
        if !(self.tables().iter().filter_map(|table| table.lexicon()).all(Lexicon::is_sorted)
            && self.alphabet.iter().all(Alphabet::is_sorted))
        {
            return Err(Error::new("a vocabulary is out of order"));
        }
        let Some(TransformerParts { config, pieces }) = &self.transformer else { return Ok(()) };
        if pieces.len() > config.vocabulary() {
            return Err(Error::new("it has more word pieces than vectors for them"));
        }
        Ok(())
    }

    pub fn is_imported(&self) -> bool {
        self.splitter.is_none()
    }

    /// The words of each sentence.
    pub fn segment(&self, document: &Document, keep: &[Entity]) -> Vec<Vec<Span>> {
        let pieces = self.transformer.as_ref().map(|transformer| &transformer.pieces);
        segment(document, self.splitter, pieces, self.settings.text.max_words, keep)
    }
}
