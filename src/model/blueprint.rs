//! All of a model but its weights. It is stored as JSON inside the model's file.

use serde::{Deserialize, Serialize};

use super::bert_config::BertConfig;
use super::settings::ModelSettings;
use super::{Alphabet, Lexicon};
use crate::error::{Error, Result};
use crate::text::pieces::WordPieces;
use crate::text::{Document, Entity, LabelSet, Span, Splitter, sentences};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Blueprint {
    pub format: u32,
    pub settings: ModelSettings,
    /// `None` for an imported classifier, which splits words as its own tokeniser does.
    pub splitter: Option<Splitter>,
    pub labels: LabelSet,
    pub lexicon: Option<Lexicon>,
    pub alphabet: Option<Alphabet>,
    pub transformer: Option<TransformerParts>,
    /// How the model was trained, for people and for `--resume`. Tagging never reads it.
    pub training: Option<serde_json::Value>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TransformerParts {
    pub config: BertConfig,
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

impl Blueprint {
    pub const FORMAT: u32 = 1;

    pub fn from_json(description: &str) -> Result<Self> {
        check_format(description, Self::FORMAT)?;
        let blueprint: Self = serde_json::from_str(description).map_err(damaged)?;
        blueprint.validate().map_err(damaged)?;
        Ok(blueprint)
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a blueprint has only string keys")
    }

    fn validate(&self) -> Result<()> {
        let settings = &self.settings;
        settings.validate()?;
        let wanted = [settings.has_words(), settings.has_characters(), settings.has_transformer()];
        if wanted != [self.lexicon.is_some(), self.alphabet.is_some(), self.transformer.is_some()]
            || (self.is_imported() && self.transformer.is_none())
        {
            return Err(Error::new("its vocabularies are not those that its settings call for"));
        }
        if !(self.lexicon.iter().all(Lexicon::is_sorted) && self.alphabet.iter().all(Alphabet::is_sorted)) {
            return Err(Error::new("a vocabulary is out of order"));
        }
        let Some(TransformerParts { config, pieces }) = &self.transformer else { return Ok(()) };
        if pieces.len() > config.vocabulary {
            return Err(Error::new("it has more word pieces than vectors for them"));
        }
        config.validate()
    }

    pub fn is_imported(&self) -> bool {
        self.splitter.is_none()
    }

    /// The words of each sentence.
    pub fn segment(&self, document: &Document, keep: &[Entity]) -> Vec<Vec<Span>> {
        let words = |text: &str| match (self.splitter, &self.transformer) {
            (None, Some(transformer)) => transformer.pieces.words(text),
            (splitter, _) => splitter.unwrap_or(Splitter::Fine).words(text),
        };
        sentences(document, &words, self.settings.text.max_words, keep)
    }
}
