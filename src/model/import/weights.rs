//! A published model's tensors, under the names that transformers gives them today.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::pytorch;
use crate::error::{Error, InFile, Result};
use crate::model::bert_config::BertConfig;
use crate::model::store::{Bytes, Storage, Tensor, TensorFile, write_tensors};

pub struct Weights {
    /// The file as published, which errors name even if its conversion is the one mapped.
    path: PathBuf,
    file: TensorFile,
    /// From canonical names to the file's.
    names: BTreeMap<String, String>,
}

impl Weights {
    pub fn open(path: &Path, cache: impl FnOnce() -> Result<PathBuf>) -> Result<Self> {
        let bytes = Bytes::map(path)?;
        let file =
            if pytorch::recognises(&bytes) { converted(path, &bytes, &cache()?)? } else { TensorFile::open(path)? };
        let mut names = BTreeMap::new();
        for name in file.names() {
            if let Some(other) = canonical_name(name).and_then(|canonical| names.insert(canonical, name.to_owned())) {
                return Err(Error::new(format!("{other:?} and {name:?} are both the same tensor"))).in_file(path);
            }
        }
        Ok(Self { path: path.to_owned(), file, names })
    }

    pub fn tensor(&self, name: &str) -> Result<Tensor> {
        self.file.tensor(self.name_in_file(name)?)
    }

    #[cfg(test)]
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.names.keys().map(String::as_str)
    }

    /// Checks that the tensors are those of the encoder that `config` describes.
    pub fn check_encoder(&self, config: &BertConfig) -> Result<()> {
        let BertConfig { width, feed_forward, layers, .. } = *config;
        let tables = [("word", config.vocabulary), ("position", config.positions), ("token_type", config.token_types)];
        for (table, rows) in tables {
            self.check_shape(&format!("bert.embeddings.{table}_embeddings.weight"), &[rows, width])?;
        }
        self.check_module("bert.embeddings.LayerNorm", &[width])?;
        let modules: [(&str, &[usize]); 8] = [
            ("attention.self.query", &[width, width]),
            ("attention.self.key", &[width, width]),
            ("attention.self.value", &[width, width]),
            ("attention.output.dense", &[width, width]),
            ("attention.output.LayerNorm", &[width]),
            ("intermediate.dense", &[feed_forward, width]),
            ("output.dense", &[width, feed_forward]),
            ("output.LayerNorm", &[width]),
        ];
        for layer in 0..layers {
            for (module, shape) in modules {
                self.check_module(&format!("bert.encoder.layer.{layer}.{module}"), shape)?;
            }
        }
        if self.names.contains_key(&format!("bert.encoder.layer.{layers}.output.dense.weight")) {
            log::warn!("{}: config.json has {layers} layers, so the later ones are unused", self.path.display());
        }
        Ok(())
    }

    pub fn has_classifier(&self) -> bool {
        self.names.contains_key("classifier.weight")
    }

    /// The number of classes that the classifier scores, at least one.
    pub fn classes(&self, config: &BertConfig) -> Result<usize> {
        let classes = self.shape("classifier.weight")?.first().map_or(1, |&rows| rows.max(1));
        self.check_module("classifier", &[classes, config.width])?;
        Ok(classes)
    }

    fn check_module(&self, module: &str, weight_shape: &[usize]) -> Result<()> {
        self.check_shape(&format!("{module}.weight"), weight_shape)?;
        self.check_shape(&format!("{module}.bias"), &weight_shape[..1])
    }

    fn check_shape(&self, name: &str, expected: &[usize]) -> Result<()> {
        let found = self.shape(name)?;
        if found == expected {
            return Ok(());
        }
        Err(Error::new(format!("the tensor `{name}` is {found:?}, but config.json implies {expected:?}"))
            .help("the weights and config.json may come from different models"))
        .in_file(&self.path)
    }

    fn shape(&self, name: &str) -> Result<&[usize]> {
        Ok(self.file.shape(self.name_in_file(name)?).unwrap_or_default())
    }

    fn name_in_file(&self, name: &str) -> Result<&str> {
        let missing = || Error::new(format!("the tensor `{name}` is missing")).within(self.path.display());
        self.names.get(name).map(String::as_str).ok_or_else(missing)
    }
}

/// `None` for what tagging never uses, such as the pooler and the pretraining heads.
fn canonical_name(name: &str) -> Option<String> {
    let dotted = format!(".{name}");
    let roots = [(".embeddings.", "bert."), (".encoder.layer.", "bert."), (".classifier.", "")];
    let (start, prefix) = roots.iter().find_map(|(root, prefix)| Some((dotted.find(root)? + 1, prefix)))?;
    let (module, parameter) = dotted[start..].rsplit_once('.')?;
    match parameter {
        "weight" | "gamma" => Some(format!("{prefix}{module}.weight")),
        "bias" | "beta" => Some(format!("{prefix}{module}.bias")),
        _ => None,
    }
}

/// PyTorch's file as safetensors in the cache, converted now unless that was done since it last changed.
fn converted(path: &Path, bytes: &Bytes, cache: &Path) -> Result<TensorFile> {
    let full_path = fs::canonicalize(path).in_file(path)?;
    let modified = path.metadata().and_then(|metadata| metadata.modified()).in_file(path)?;
    let origin = format!("converted from {}, {} bytes, {modified:?}", full_path.display(), bytes.len());
    let folder = cache.join("converted");
    let copy = folder.join(format!("{:08x}.safetensors", pytorch::crc32(full_path.as_os_str().as_encoded_bytes())));
    if let Some(file) = TensorFile::open(&copy).ok().filter(|file| file.description() == Some(&origin)) {
        return Ok(file);
    }
    let tensors = pytorch::read(bytes, |name| canonical_name(name).is_some()).in_file(path)?;
    log::info!("converting {} to {}, once", path.display(), copy.display());
    fs::create_dir_all(&folder)
        .in_file(&folder)
        .and_then(|()| write_tensors(&copy, &origin, &tensors, Storage::F32))
        .map_err(|error| error.help("set SPANWISE_CACHE to a writable folder with room for the converted model"))?;
    TensorFile::open(&copy)
}
