//! Settings in layers: a preset, then a configuration file, then single keys.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::Path;

use serde::de::DeserializeOwned;
use toml::de::{DeTable, DeValue};
use toml::{Table, Value};

use super::settings::TrainSettings;
use crate::error::{Error, InFile, Result};
use crate::model::ModelConfig;
use crate::model::settings::ModelSettings;

const AUTO: &str = "auto";

/// The first lists every setting.
pub const PRESETS: [(&str, &str); 10] = [
    ("attn-seq2biseq", include_str!("../../presets/attn-seq2biseq.toml")),
    (AUTO, include_str!("../../presets/auto.toml")),
    ("seq2biseq", include_str!("../../presets/seq2biseq.toml")),
    ("bert", include_str!("../../presets/bert.toml")),
    ("bert-bilstm", include_str!("../../presets/bert-bilstm.toml")),
    ("bert-bilstm-crf", include_str!("../../presets/bert-bilstm-crf.toml")),
    ("byte-ner", include_str!("../../presets/byte-ner.toml")),
    ("byte-ner-small", include_str!("../../presets/byte-ner-small.toml")),
    ("word-nn", include_str!("../../presets/word-nn.toml")),
    ("word-crf", include_str!("../../presets/word-crf.toml")),
];

/// What a model was trained with that is no guide to going on from it.
const OF_ONE_RUN: [&str; 4] = ["start", "old_types", "hold_out", "patience"];

/// Which settings are chosen by the corpus, unless the user gives them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Open {
    Nothing,
    Schedule,
    All,
    /// No preset was named. Settings that shape a model are then changes to the first preset, and else it is `auto`.
    Preset,
}

/// Every setting, each of the right type.
#[derive(Clone, Debug)]
pub struct SettingsTable {
    values: Table,
    /// The keys that the user set.
    given: BTreeSet<String>,
    pub open: Open,
}

impl Default for SettingsTable {
    fn default() -> Self {
        let values = PRESETS[0].1.parse().expect("the presets are valid TOML");
        Self { values, given: BTreeSet::new(), open: Open::Nothing }
    }
}

impl SettingsTable {
    pub fn preset(name: &str) -> Result<Self> {
        let (name, text) = PRESETS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).ok_or_else(|| {
            Error::usage(format!("there is no preset {name:?}"))
                .help(format!("the presets are {}", PRESETS.map(|(name, _)| name).join(", ")))
        })?;
        let mut table = Self::default();
        if *name != PRESETS[0].0 {
            table.apply(name, text)?;
        }
        Ok(Self { given: BTreeSet::new(), open: if *name == AUTO { Open::All } else { Open::Nothing }, ..table })
    }

    /// Decides on the preset if none was named.
    pub fn settle(&mut self) -> Result<()> {
        if self.open == Open::Preset {
            if let Some(key) = self.given.iter().find(|key| !key.starts_with("train.")) {
                log::info!(
                    "the preset is {}, since {key} is set; --preset {AUTO} would fit it to the corpus",
                    PRESETS[0].0
                );
                self.open = Open::Nothing;
            } else {
                let mut auto = Self::preset(AUTO)?;
                for key in self.given.clone() {
                    auto.set_value(&key, self.slot(&key)?.clone())?;
                }
                *self = auto;
            }
        }
        Ok(())
    }

    /// Takes the settings that the user has not given from an earlier run's `recipe`.
    pub fn recall(&mut self, recipe: &serde_json::Value) -> Result<()> {
        for (section, keys) in recipe.as_object().into_iter().flatten().filter(|(section, _)| *section != "data") {
            for (key, value) in keys.as_object().into_iter().flatten() {
                self.choose(&format!("{section}.{key}"), Value::try_from(value).map_err(Error::from_source)?)?;
            }
        }
        // A run that began before there was a choice.
        if recipe["train"]["start"].is_null() {
            self.choose("train.hold_out", 0.0)?;
        }
        self.fix("train.start", recipe["train"]["start"].as_str().unwrap_or("scratch"))
    }

    /// Takes all but the `[train]` table from a model, and with `training` also what its training is known to have used.
    pub fn adopt(&mut self, config: &ModelConfig, training: bool) -> Result<()> {
        self.values.extend(Table::try_from(&config.settings).map_err(Error::from_source)?);
        // A student's few, long epochs would not suit a corpus.
        let record = config.training.as_ref().filter(|record| record["recipe"]["data"]["teacher"].is_null());
        let used = record.and_then(|record| record["recipe"]["train"].as_object());
        let used = used.filter(|_| training).into_iter().flatten();
        for (key, value) in used.filter(|(key, _)| !OF_ONE_RUN.contains(&key.as_str())) {
            self.choose(&format!("train.{key}"), Value::try_from(value).map_err(Error::from_source)?)?;
        }
        Ok(())
    }

    pub fn apply_file(&mut self, path: &Path) -> Result<()> {
        let mut text = String::new();
        let file = std::fs::File::open(path).in_file(path)?;
        let mut decoded = encoding_rs_io::DecodeReaderBytesBuilder::new().strip_bom(true).build(file);
        decoded.read_to_string(&mut text).in_file(path)?;
        self.apply(&path.display().to_string(), &text)
    }

    /// Applies a TOML document. One that `extends` a preset starts again from it.
    fn apply(&mut self, name: &str, text: &str) -> Result<()> {
        let locate = |error: Error, offset: usize| {
            let line = text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
            error.at(name, line + 1).quoting(text.lines().nth(line).unwrap_or_default())
        };
        let malformed =
            |error: toml::de::Error| locate(Error::new(error.message()), error.span().unwrap_or(0..0).start);
        let (places, mut values) =
            (DeTable::parse(text).map_err(malformed)?, text.parse::<Table>().map_err(malformed)?);
        let offset = |section: &str, key: &str| {
            let Some((found, keys)) = places.get_ref().get_key_value(section) else { return 0 };
            let inner = if let DeValue::Table(keys) = keys.get_ref() { keys.get_key_value(key) } else { None };
            inner.map_or(found, |(key, _)| key).span().start
        };
        if let Some(preset) = values.remove("extends") {
            *self = Self::preset(preset.as_str().unwrap_or_default())
                .map_err(|error| locate(error, offset("extends", "")))?;
        }
        for (section, keys) in values {
            let Value::Table(keys) = keys else { return Err(locate(self.unknown(&section), offset(&section, ""))) };
            for (key, value) in keys {
                self.set_value(&format!("{section}.{key}"), value)
                    .map_err(|error| locate(error, offset(&section, &key)))?;
            }
        }
        Ok(())
    }

    /// Sets `section.key` to a TOML value. A string needs no quotes, and a list no brackets.
    pub fn set(&mut self, key: &str, text: &str) -> Result<()> {
        let (key, text) = (key.trim(), text.trim());
        let wants_string = self.slot(key)?.is_str();
        if self.slot(key)?.is_array() && !text.starts_with('[') {
            let item = |item: &str| item.parse::<f64>().map_or_else(|_| item.into(), Value::from);
            return self.set_value(
                key,
                Value::Array(text.split(',').map(str::trim).filter(|s| !s.is_empty()).map(item).collect()),
            );
        }
        let parsed = text.parse::<Value>().ok().filter(|value| value.is_str() || !wants_string);
        self.set_value(key, parsed.unwrap_or_else(|| text.into()))
    }

    pub fn set_value(&mut self, key: &str, value: Value) -> Result<()> {
        self.fix(key, value)?;
        self.given.insert(key.to_owned());
        Ok(())
    }

    /// Sets a key, unless the user has.
    pub fn choose(&mut self, key: &str, value: impl Into<Value>) -> Result<()> {
        if self.given.contains(key) { Ok(()) } else { self.fix(key, value) }
    }

    /// Sets a key, whatever the user gave.
    pub fn fix(&mut self, key: &str, value: impl Into<Value>) -> Result<()> {
        let mut changed = self.clone();
        *changed.slot(key)? = value.into();
        changed.typed().map_err(|error| Error::usage(format!("{key} cannot take that value: {}", error.message())))?;
        *self = changed;
        Ok(())
    }

    fn slot(&mut self, key: &str) -> Result<&mut Value> {
        let unknown = self.unknown(key);
        key.split_once('.').and_then(|(section, key)| self.values.get_mut(section)?.get_mut(key)).ok_or(unknown)
    }

    fn unknown(&self, wanted: &str) -> Error {
        let (wanted_section, wanted_key) = wanted.split_once('.').unwrap_or((wanted, wanted));
        let near: Vec<String> = self
            .values
            .iter()
            .flat_map(|(section, keys)| {
                keys.as_table().into_iter().flat_map(Table::keys).map(move |key| (section, key))
            })
            .filter(|(section, key)| {
                section.eq_ignore_ascii_case(wanted_section) || key.eq_ignore_ascii_case(wanted_key)
            })
            .map(|(section, key)| format!("{section}.{key}"))
            .collect();
        let sections: Vec<&str> = self.values.keys().map(String::as_str).collect();
        Error::usage(format!("there is no setting {wanted:?}")).help(if near.is_empty() {
            format!("a setting is SECTION.KEY, and the sections are {}", sections.join(", "))
        } else {
            format!("the nearest are {}", near.join(", "))
        })
    }

    fn typed(&self) -> Result<(ModelSettings, TrainSettings), toml::de::Error> {
        fn read<T: DeserializeOwned>(value: impl Into<Value>) -> Result<T, toml::de::Error> {
            value.into().try_into()
        }
        let mut model = self.values.clone();
        let train = model.remove("train").expect("the first preset has a [train] table");
        Ok((read(model)?, read(train)?))
    }

    pub fn validated(&self) -> Result<(ModelSettings, TrainSettings)> {
        let (model, mut train) = self.typed().map_err(Error::usage)?;
        if self.given.contains("train.batch") && !self.given.contains("train.min_steps") {
            train.min_steps = 0;
        }
        model.validate()?;
        train.validate()?;
        Ok((model, train))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_preset_is_valid_but_those_on_bert_need_a_transformer() {
        for (name, _) in PRESETS {
            let mut table = SettingsTable::preset(name).unwrap();
            assert_eq!(table.validated().is_err(), name.starts_with("bert"), "{name}");
            table.set("transformer.name", "2024").unwrap();
            assert_eq!(table.validated().is_err(), name.starts_with("byte"), "{name}");
        }
    }

    #[test]
    fn a_fault_in_a_file_names_its_line() {
        let fault = |text| SettingsTable::default().apply("my.toml", text).unwrap_err().to_string();
        assert!(fault("[train]\nrate = 1\nepohcs = 2").starts_with("my.toml:3: there is no setting \"train.epohcs\""));
        assert!(fault("\n[head]\nunits = 'many'").starts_with("my.toml:3: head.units cannot take that value"));
        assert!(fault("[head]\nunits = = 3").starts_with("my.toml:2: "));
        assert!(fault("\nepochs = 3").ends_with("help: the nearest are train.epochs"));
        assert!(fault("\nextends = 'gpt'").starts_with("my.toml:2: there is no preset \"gpt\""));
    }
}
