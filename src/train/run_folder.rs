//! A run's folder: the best model so far, and a checkpoint for as long as the run is unfinished.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Learner, Trained};
use crate::backend::Training;
use crate::checkpoint::store::{Storage, Tensor, TensorFile, read_description, write_tensors};
use crate::checkpoint::{CHECKPOINT_FILE, Loaded, MODEL_FILE, holds_model, write_model};
use crate::error::{Error, ErrorKind, InFile, OrKind, Result};
use crate::files::remove_stale;
use crate::model::{Model, check_format};

/// Where a run keeps the model that it overwrites, until it has finished.
pub const REPLACED_FILE: &str = "model.replaced.safetensors";
/// Where an unfinished run keeps its teachers' labels.
pub const LABELS_FILE: &str = "teacher-labels.bin";
const CHECKPOINT_FORMAT: u32 = 1;
const STATE_TENSORS: [&str; 4] = ["weights", "first_moments", "second_moments", "average"];
/// Runs that began before these settings existed go on without what they do.
const LATER_SETTINGS: [&str; 3] = ["average", "layer_decay", "min_steps"];

/// How far a run has come.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TrainerState {
    /// The steps taken.
    pub step: usize,
    /// The sum of this epoch's losses.
    pub epoch_loss: f64,
    pub best: Option<Trained>,
    /// Whether the folder's model is still that of an earlier run. [`Loaded::open`] reads this too.
    #[serde(default)]
    pub replaces_model: bool,
    /// Whether batches go by length. A run keeps to that on whatever device it goes on.
    #[serde(default)]
    pub by_length: bool,
    /// The size of its passes, to which it keeps too.
    #[serde(default)]
    pub pass_words: usize,
    /// The dev F1 of each epoch so far.
    #[serde(default)]
    pub dev_f1s: Vec<f64>,
    /// At the run's end, the F1 on some of the training text, unless dev shows that the model has learned.
    #[serde(skip)]
    pub sample_f1: Option<f64>,
}

#[derive(Serialize, Deserialize)]
struct Checkpoint {
    format: u32,
    recipe: Value,
    position: TrainerState,
}

/// What a model's file says of its training.
#[derive(Serialize, Deserialize)]
struct Record {
    recipe: Value,
    #[serde(flatten)]
    trained: Trained,
}

/// What to do with an earlier run's files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum IfExists {
    #[default]
    Refuse,
    Resume,
    Overwrite,
}

impl IfExists {
    /// Fails if this forbids a run in the folder `path`.
    pub fn check(self, path: &Path) -> Result<()> {
        if self != Self::Refuse {
            Ok(())
        } else if path.join(CHECKPOINT_FILE).exists() {
            refusal(
                path,
                "the folder holds an unfinished run",
                "continue with --resume, or start again with --overwrite",
            )
        } else if holds_model(path) {
            refusal(path, "the folder already holds a model", "choose another --out, or replace it with --overwrite")
        } else {
            Ok(())
        }
    }
}

fn refusal<T>(path: &Path, cause: &str, advice: &str) -> Result<T> {
    Err(Error::new(cause).help(advice).or_kind(ErrorKind::Io)).in_file(path)
}

/// The recipe of the run in the folder `path`, finished or not.
pub fn stored_recipe(path: &Path) -> Option<Value> {
    let stored = |name, pointer| {
        serde_json::from_str::<Value>(&read_description(&path.join(name))?).ok()?.pointer_mut(pointer).map(Value::take)
    };
    stored(CHECKPOINT_FILE, "/recipe").or_else(|| stored(MODEL_FILE, "/training/recipe"))
}

pub enum Start {
    Afresh(TrainerState),
    From(TrainerState, TensorFile),
    Finished(Trained),
}

pub struct RunFolder {
    pub path: PathBuf,
    /// The settings and the data's fingerprints: all that decides the result.
    recipe: Value,
    /// Keeps other runs out, on systems that can lock a folder.
    _lock: Option<File>,
}

impl RunFolder {
    pub fn open(path: &Path, recipe: Value) -> Result<Self> {
        if path.is_file() {
            return Err(Error::new("this is a file, and a run needs a folder").or_kind(ErrorKind::Io)).in_file(path);
        }
        fs::create_dir_all(path).in_file(path)?;
        let lock = File::open(path).ok();
        if let Some(Err(TryLockError::WouldBlock)) = lock.as_ref().map(File::try_lock) {
            return Err(Error::new("another run is training into this folder").or_kind(ErrorKind::Io)).in_file(path);
        }
        remove_stale(path);
        Ok(Self { path: path.to_owned(), recipe, _lock: lock })
    }

    pub fn model_path(&self) -> PathBuf {
        self.path.join(MODEL_FILE)
    }

    fn checkpoint_path(&self) -> PathBuf {
        self.path.join(CHECKPOINT_FILE)
    }

    pub fn start(&mut self, existing: IfExists) -> Result<Start> {
        let (model, checkpoint) = (self.model_path(), self.checkpoint_path());
        let holds_model = holds_model(&self.path);
        existing.check(&self.path)?;
        match existing {
            IfExists::Resume if checkpoint.exists() => {
                return self.read_checkpoint().in_file(&checkpoint).or_kind(ErrorKind::Model);
            }
            IfExists::Resume if holds_model => {
                let record = Loaded::open(Some(&self.path))?.config.training.map(serde_json::from_value::<Record>);
                let Some(Ok(record)) = record else {
                    return refusal(&self.path, "the model there was not trained by spanwise", "choose another --out");
                };
                self.require_same(&record.recipe).in_file(&model)?;
                return Ok(Start::Finished(record.trained));
            }
            IfExists::Resume => log::info!("{} holds no run to resume, so a new one starts", self.path.display()),
            _ => {}
        }
        // From here on a checkpoint marks the run as unfinished. At step 0 it needs no tensors.
        let position = TrainerState { replaces_model: holds_model, ..TrainerState::default() };
        self.write_checkpoint(&position, &[])?;
        Ok(Start::Afresh(position))
    }

    fn read_checkpoint(&mut self) -> Result<Start> {
        let file = TensorFile::open(&self.checkpoint_path())?;
        let description = file.description().ok_or_else(|| Error::new("this is not a spanwise checkpoint"))?;
        check_format(description, CHECKPOINT_FORMAT)?;
        let Checkpoint { recipe, mut position, .. } = serde_json::from_str(description).map_err(Error::from_source)?;
        self.require_same(&recipe)?;
        if position.step == 0 {
            return Ok(Start::Afresh(position));
        }
        if position.pass_words == 0 {
            position.pass_words = recipe["train"]["pass_words"].as_u64().unwrap_or(0).max(1) as usize;
        }
        if let Some(train) = self.recipe["train"].as_object_mut() {
            train.retain(|key, _| !LATER_SETTINGS.contains(&key.as_str()) || recipe["train"].get(key).is_some());
        }
        Ok(Start::From(position, file))
    }

    /// Puts a checkpoint's state in place.
    pub fn restore<B: Training>(&self, learner: &mut Learner<B>, checkpoint: &TensorFile) -> Result<()> {
        if self.recipe["train"].get(LATER_SETTINGS[0]).is_none() {
            (learner.average, learner.settings.layer_decay) = (None, 1.0);
        }
        if self.recipe["train"].get("min_steps").is_none() {
            learner.settings.min_steps = 0;
        }
        let mut tensors = Vec::new();
        for name in &STATE_TENSORS[..STATE_TENSORS.len() - usize::from(learner.average.is_none())] {
            let tensor = checkpoint.tensor(name)?;
            if tensor.shape != [learner.model.weights.stored_len()] {
                let error = Error::new(format!("its tensor {name} belongs to a model of another size"));
                return Err(error.within(checkpoint.name()));
            }
            tensors.push(tensor);
        }
        learner.restore(&tensors.iter().map(Tensor::as_slice).collect::<Vec<_>>());
        Ok(())
    }

    /// Keys that the stored recipe lacks are settings of a later release, and are not compared.
    fn require_same(&self, stored: &Value) -> Result<()> {
        for (section, keys) in stored.as_object().into_iter().flatten() {
            for (key, then) in keys.as_object().into_iter().flatten() {
                let now = &self.recipe[section][key];
                // 0.1.0 knew the model of `--init` by a form of its description that no longer exists.
                let is_old_init = key == "init" && keys.get("frozen").is_none() && now.is_null() == then.is_null();
                // Less cache may be what lets the run go on, and changes no result. The position holds the passes' size.
                let is_left_open = key == "frozen_cache_mb" || (key == "pass_words" && *now == 0);
                if now != then && !is_left_open && !is_old_init {
                    let change = match section.as_str() {
                        "data" if key == "frozen" => "other frozen weights".to_owned(),
                        "data" if key == "start" => "another release's embedded model".to_owned(),
                        "data" => format!("another --{key}"),
                        _ => format!("{section}.{key} = {then}, not {now}"),
                    };
                    return Err(Error::new(format!("that run was made with {change}"))
                        .help("resume with the same data and settings, or start again with --overwrite")
                        .or_kind(ErrorKind::Input));
                }
            }
        }
        Ok(())
    }

    fn write_checkpoint(&self, position: &TrainerState, tensors: &[(String, Tensor)]) -> Result<()> {
        let checkpoint =
            Checkpoint { format: CHECKPOINT_FORMAT, recipe: self.recipe.clone(), position: position.clone() };
        let description = serde_json::to_string(&checkpoint).map_err(Error::from_source)?;
        write_tensors(&self.checkpoint_path(), &description, tensors, Storage::F32)
    }

    pub fn save_checkpoint<B: Training>(&self, learner: &Learner<B>, position: &TrainerState) -> Result<()> {
        let tensor = |(name, values): (&str, Vec<f32>)| (name.to_owned(), Tensor::new(vec![values.len()], values));
        self.write_checkpoint(
            position,
            &STATE_TENSORS.into_iter().zip(learner.state()?).map(tensor).collect::<Vec<_>>(),
        )
    }

    /// Keeps the model that is about to be overwritten, since this run may never finish. If one is kept already, the
    /// model here is only that of another unfinished run.
    pub fn keep_replaced_model(&self) -> Result<()> {
        let (model, kept) = (self.model_path(), self.path.join(REPLACED_FILE));
        if kept.exists() || !model.exists() {
            return Ok(());
        }
        // With a link the folder is never without a model, but not every file system has them.
        let target = fs::canonicalize(&model).in_file(&model)?;
        fs::hard_link(target, &kept).or_else(|_| fs::rename(&model, &kept)).in_file(&kept)
    }

    pub fn save_model<B: Training>(&self, model: &mut Model<B>, trained: Trained) -> Result<()> {
        let record = Record { recipe: self.recipe.clone(), trained };
        model.config.calibration = trained.calibration;
        model.config.training = Some(serde_json::to_value(record).map_err(Error::from_source)?);
        let mut tensors = Vec::new();
        for (param, spec) in model.network.layout.params() {
            let values = model.backend.download(model.weights.get(param).values)?;
            if !values.iter().all(|value| value.is_finite()) {
                return Err(
                    Error::new(format!("the weights of {} are not finite", spec.name)).or_kind(ErrorKind::Model)
                );
            }
            tensors.push((spec.name.clone(), Tensor::new(spec.shape.clone(), values)));
        }
        write_model(&self.model_path(), &model.config, tensors, Storage::F32)
    }

    pub fn finish(self) -> Result<()> {
        let files = [REPLACED_FILE, LABELS_FILE, CHECKPOINT_FILE].map(|name| self.path.join(name));
        files.iter().filter(|path| path.exists()).try_for_each(|path| fs::remove_file(path).in_file(path))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_run_of_the_first_release_resumes_with_its_init_model_but_not_without() {
        let folder = tempfile::tempdir().unwrap();
        let accepts = |now: Value, stored: Value| {
            let run = RunFolder::open(folder.path(), json!({"data": {"init": now, "frozen": "0"}})).unwrap();
            run.require_same(&json!({"data": stored})).is_ok()
        };
        assert!(accepts(json!("new"), json!({"init": "old"})));
        assert!(!accepts(Value::Null, json!({"init": "old"})));
        assert!(!accepts(json!("new"), json!({"init": "other", "frozen": "0"})));
    }
}
