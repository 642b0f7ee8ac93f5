//! Training.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use pyo3::prelude::*;
use spanwise::{Progress, Trainer, TypeMap};

use crate::signals::Watch;
use crate::{Corpus, Named, options_of};

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Plan {
    preset: Option<String>,
    init: Option<PathBuf>,
    config: Option<PathBuf>,
    settings: Vec<(String, String)>,
    resume: bool,
    overwrite: bool,
    options: Named,
    rename: Named,
    types: Vec<String>,
}

/// Returns the epoch that was kept, and its F1 on `dev`.
#[pyfunction]
pub fn train(
    py: Python,
    train: Corpus,
    dev: Option<Corpus>,
    out: PathBuf,
    plan: Plan,
    report: Option<Py<PyAny>>,
) -> PyResult<(usize, Option<f64>)> {
    let (options, stop) = (options_of(plan.options)?, Arc::<AtomicBool>::default());
    Watch::over(py, |watch| {
        let mut trainer = match (&plan.init, plan.preset.as_deref()) {
            (Some(model), preset) => Trainer::init(model, preset)?,
            (None, Some(preset)) => Trainer::new(preset)?,
            (None, None) => Trainer::default(),
        };
        trainer = plan.config.iter().try_fold(trainer, Trainer::config)?;
        trainer = plan.settings.iter().try_fold(trainer, |trainer, (key, value)| trainer.set(key, value))?;
        trainer = options.threads.into_iter().fold(trainer, Trainer::threads);
        trainer = trainer.device(options.device).precision(options.precision.unwrap_or_default()).stop_on(stop.clone());
        trainer = match (plan.resume, plan.overwrite) {
            (true, _) => trainer.resume(),
            (_, true) => trainer.overwrite(),
            _ => trainer,
        };
        let (mut train, mut dev) = (train.read("train")?, dev.map(|dev| dev.read("dev")).transpose()?);
        let mut types = TypeMap::new(plan.rename, plan.types)?;
        train.iter_mut().for_each(|document| types.apply(document));
        types.check("the training data")?;
        dev.iter_mut().flatten().for_each(|document| types.apply(document));
        let trained = trainer.train(train, dev.unwrap_or_default(), out, |progress| {
            let Progress { epoch, epochs, step, steps, loss, epoch_ended, dev_f1, .. } = *progress;
            if let Some(report) = &report {
                watch.call(|py| report.call1(py, (epoch, epochs, step, steps, loss, epoch_ended, dev_f1)).map(drop));
            }
            stop.store(!watch.goes_on(), Ordering::Relaxed);
        })?;
        Ok((trained.epoch, trained.dev_f1))
    })
}
