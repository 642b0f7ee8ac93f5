//! The settings that shape a model and travel inside it. `presets/attn-seq2biseq.toml` explains each.
//!
//! Stored models must open in every later release, so a field added here needs a `#[serde(default)]`.

use std::fmt::Debug;
use std::ops::RangeBounds;

use serde::{Deserialize, Serialize};

use crate::backend::MAX_BEAM;
use crate::error::{Error, Result};
use crate::nn::Pooling;
use crate::text::Scheme;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModelSettings {
    pub text: Text,
    pub labels: Labels,
    pub words: Words,
    pub characters: Characters,
    pub transformer: Transformer,
    pub encoder: Encoder,
    pub head: Head,
    pub decoding: Decoding,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Text {
    pub splitter: SplitterChoice,
    pub max_words: usize,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SplitterChoice {
    Auto,
    Fine,
    Coarse,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Labels {
    pub scheme: Scheme,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Words {
    pub size: usize,
    pub min_count: usize,
    pub dropout: f32,
    pub beside_transformer: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Characters {
    pub size: usize,
    pub units: usize,
    pub outputs: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Transformer {
    pub name: String,
    pub layers: usize,
    pub pooling: Pooling,
    pub fine_tune: bool,
    pub frozen_layers: usize,
    pub dropout: f32,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Encoder {
    pub kind: EncoderKind,
    pub units: usize,
    pub dropout: f32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EncoderKind {
    #[default]
    None,
    Bigru,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Head {
    pub kind: HeadKind,
    pub dropout: f32,
    pub units: usize,
    pub label_size: usize,
    pub attention: bool,
    pub state_dropout: f32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum HeadKind {
    #[default]
    Softmax,
    Decoders,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Decoding {
    pub beam: usize,
    pub combine: bool,
}

/// Far beyond any model of this kind, and small enough that no size overflows.
const LARGEST: usize = 8192;

/// Fails, naming the setting, unless its value is in `range`.
pub fn require<T: PartialOrd + Debug>(key: &str, value: T, range: impl RangeBounds<T>) -> Result<()> {
    use std::ops::Bound::{Excluded, Included, Unbounded};
    if range.contains(&value) {
        return Ok(());
    }
    let limit = |bound: std::ops::Bound<&T>, included: &str, excluded: &str| match bound {
        Included(limit) => Some(format!("{included} {limit:?}")),
        Excluded(limit) => Some(format!("{excluded} {limit:?}")),
        Unbounded => None,
    };
    let limits = [limit(range.start_bound(), "at least", "above"), limit(range.end_bound(), "at most", "below")];
    let limits: Vec<_> = limits.into_iter().flatten().collect();
    Err(Error::usage(format!("{key} is {value:?}, but must be {}", limits.join(" and "))))
}

impl ModelSettings {
    /// The shape of a Hugging Face token classifier.
    #[cfg(feature = "transformers")]
    pub fn token_classifier(name: String) -> Self {
        Self {
            text: Text { splitter: SplitterChoice::Auto, max_words: 512 },
            labels: Labels { scheme: Scheme::Bio },
            words: Words::default(),
            characters: Characters::default(),
            transformer: Transformer {
                name,
                layers: 1,
                pooling: Pooling::Mean,
                fine_tune: true,
                frozen_layers: 0,
                dropout: 0.1,
            },
            encoder: Encoder::default(),
            head: Head { dropout: 0.1, ..Head::default() },
            decoding: Decoding { beam: 1, combine: false },
        }
    }

    pub fn has_transformer(&self) -> bool {
        !self.transformer.name.is_empty()
    }

    pub fn has_words(&self) -> bool {
        self.words.size > 0 && (self.words.beside_transformer || !self.has_transformer())
    }

    pub fn has_characters(&self) -> bool {
        self.characters.size > 0
    }

    pub fn validate(&self) -> Result<()> {
        let decoders = self.head.kind == HeadKind::Decoders;
        for (key, size, in_use) in [
            ("text.max_words", self.text.max_words, true),
            ("words.size", self.words.size, self.has_words()),
            ("characters.size", self.characters.size, self.has_characters()),
            ("characters.units", self.characters.units, self.has_characters()),
            ("characters.outputs", self.characters.outputs, self.has_characters()),
            ("transformer.layers", self.transformer.layers, self.has_transformer()),
            ("encoder.units", self.encoder.units, self.encoder.kind != EncoderKind::None),
            ("head.units", self.head.units, decoders),
            ("head.label_size", self.head.label_size, decoders),
        ] {
            require(key, size, usize::from(in_use)..=LARGEST)?;
        }
        for (key, rate) in [
            ("words.dropout", self.words.dropout),
            ("transformer.dropout", self.transformer.dropout),
            ("encoder.dropout", self.encoder.dropout),
            ("head.dropout", self.head.dropout),
            ("head.state_dropout", self.head.state_dropout),
        ] {
            require(key, rate, 0.0..1.0)?;
        }
        require("decoding.beam", self.decoding.beam, 1..=MAX_BEAM)?;
        if self.decoding.combine && !decoders {
            return Err(Error::usage("decoding.combine needs two decoders, and this model's head is a softmax"));
        }
        if !(self.has_transformer() || self.has_words() || self.has_characters()) {
            return Err(Error::usage("this model needs a transformer, having no word table and no character encoder")
                .help("name one, as in --transformer google-bert/bert-base-cased"));
        }
        Ok(())
    }
}
