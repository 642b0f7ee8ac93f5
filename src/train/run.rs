//! The loop over epochs and steps. All that a step does follows from its number, so a resumed run is the same run.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::batches::{batches, goes_by_length, rows_in};
use super::corpus::bytes_in;
use super::progress::Eta;
use super::run_folder::TrainerState;
use super::saver::Saver;
use super::verdict::{LEARNED, final_climb, has_stalled};
use super::{Examples, Learner, Progress, Step, Trained};
use crate::backend::Training;
use crate::backend::random::Random;
use crate::error::{Error, ErrorKind, Result};
use crate::model::{FrozenCache, LanguageModelCache};
use crate::ordering::Ordered;
use crate::pipeline::{Call, Predict, Predictor};
use crate::scoring::Score;
use crate::text::Document;

const SAMPLE_BYTES: usize = 20_000;

/// Some documents from all over a corpus, the shortest first.
pub fn sample_of(documents: &[Document]) -> Vec<Document> {
    let step = bytes_in(documents).div_ceil(SAMPLE_BYTES).max(1);
    let with_text = documents.iter().filter(|document| !document.text.trim().is_empty());
    let mut sample: Vec<Document> = with_text.step_by(step).cloned().collect();
    sample.order_by_key(|document| document.text.len());
    sample
}

pub struct Run<'a, B: Training> {
    pub learner: Learner<B>,
    pub saver: Saver<B>,
    pub position: TrainerState,
    pub examples: &'a Examples<'a>,
    pub dev: &'a [Document],
    /// What [`sample_of`] gives of the training documents.
    pub sample: &'a [Document],
    /// For splitting the dev set.
    pub threads: Option<usize>,
    pub stop: &'a AtomicBool,
}

impl<B: Training> Run<'_, B> {
    pub fn finish(mut self, report: &mut dyn FnMut(&Progress)) -> Result<Trained> {
        let settings = &self.learner.settings;
        let (epoch_size, epochs, patience) = (self.examples.epoch_size(settings), settings.epochs, settings.patience);
        let batch_size = settings.batch_for(epoch_size);
        let epoch_steps = epoch_size.div_ceil(batch_size);
        let steps = epochs * epoch_steps;
        let most = if patience > 0 && !self.dev.is_empty() { "up to " } else { "" };
        let plural = if epochs == 1 { "" } else { "s" };
        log::info!("{most}{epochs} epoch{plural} in batches of {batch_size}, at a rate of {:.2e}", settings.rate);
        let (started, first_step) = (Instant::now(), self.position.step);
        let mut eta = Eta::new(started, first_step, epoch_steps);
        // The cache is on the host, so on a GPU it would put copies and waits inside every step.
        if steps.saturating_sub(first_step) > epoch_steps && !B::QUEUES_WORK {
            let bytes = (self.learner.settings.frozen_cache_mb * 1e6) as usize;
            self.learner.frozen = Arc::new(Mutex::new(FrozenCache::new(bytes)));
        }
        if B::QUEUES_WORK {
            let passages = self.examples.list.iter().map(|example| &example.passage);
            let megabytes = self.learner.settings.frozen_cache_mb;
            self.learner.language_models = LanguageModelCache::new(&self.learner.model, passages, megabytes)?;
        }
        if first_step == 0 {
            self.position.by_length = goes_by_length::<B>(&self.learner.settings, &self.learner.model.config.settings);
            self.position.pass_words = self.learner.pass_words;
        }
        self.learner.pass_words = self.position.pass_words;

        'run: for epoch in first_step / epoch_steps..epochs {
            let random = Random::new(self.learner.settings.seed).named("order").child(epoch as u64);
            let order = self.examples.epoch(&self.learner.settings, epoch, random);
            let batches = batches(&order, batch_size, self.position.by_length, random);
            let (epoch_started, mut words) = (Instant::now(), 0);
            eta.begin_epoch(epoch_started, self.position.step);
            for (index, batch) in batches.iter().enumerate().skip(self.position.step % epoch_steps) {
                let next = batches.get(index + 1);
                let step = Step { batch, next, sets: &self.examples.sets, number: self.position.step, steps };
                let loss = self.learner.step(step).map_err(|error| self.stopped(error, true))?;
                self.position.step += 1;
                self.position.epoch_loss += f64::from(loss);
                words += rows_in(&batch.examples);

                let step = self.position.step;
                let mut progress = Progress {
                    epoch: epoch + 1,
                    epochs,
                    step,
                    steps,
                    loss: self.position.epoch_loss / (index + 1) as f64,
                    unit: self.learner.model.config.settings.text.unit.plural(),
                    words_per_second: words as f64 / epoch_started.elapsed().as_secs_f64(),
                    time_left: eta.time_left(Instant::now(), step, steps),
                    epoch_ended: index + 1 == epoch_steps,
                    dev_f1: None,
                    kept: false,
                };
                let stops = self.stop.load(Ordering::Relaxed);
                let saves = stops || step == steps || self.saver.is_due(&self.learner.model, progress.epoch_ended);
                if progress.epoch_ended {
                    self.end_epoch(&mut progress, saves).map_err(|error| self.stopped(error, false))?;
                }
                if progress.epoch_ended && step < steps && has_stalled(&self.position.dev_f1s, patience) {
                    report(&progress);
                    log::info!("stopping, since dev F1 has not risen in {patience} epochs");
                    self.learner.forget_work_ahead();
                    break 'run;
                }
                if saves && step < steps {
                    self.saver.save(&mut self.learner, &mut self.position)?;
                }
                report(&progress);
                if stops && step < steps {
                    return Err(Error::stopped(format!("training was stopped after step {step}, and can be resumed")));
                }
            }
        }
        let best = self.position.best.ok_or_else(|| Error::new("the checkpoint lies past the end of the run"))?;
        self.saver.finish(&mut self.learner.model, &mut self.position)?;
        let advice = format!("give more than --epochs {epochs}");
        if let Some(f1) = self.position.sample_f1.filter(|&f1| f1 < LEARNED) {
            log::warn!(
                "the model is undertrained: it scores only {:.1} F1 on its own training text; {advice}",
                100.0 * f1
            );
        } else if let Some(gain) = final_climb(&self.position.dev_f1s) {
            log::warn!("dev F1 was still climbing, by {:.1} in the last quarter of the run; {advice}", 100.0 * gain);
        }
        Ok(best)
    }

    /// Scores the model, and keeps it if it is the best so far; without a dev set, the latest is.
    fn end_epoch(&mut self, progress: &mut Progress, saves: bool) -> Result<()> {
        let frozen = self.learner.frozen.clone();
        self.learner.with_average([progress.step, progress.steps], |model| {
            // The fit is to the head's own scores.
            model.config.calibration = None;
            let predictor = Predictor::new(&*model)?.with_cache(frozen);
            let score = |documents: &[Document]| -> Result<Score> {
                let mut tagged = documents.to_vec();
                predictor.tag_with(&mut tagged, Call { threshold: None, threads: self.threads, goes_on: &|| true })?;
                Ok(Score::of(documents, &tagged))
            };
            let on_dev = (!self.dev.is_empty()).then(|| score(self.dev)).transpose()?;
            progress.dev_f1 = on_dev.as_ref().map(Score::f1);
            if progress.step == progress.steps && progress.dev_f1 < Some(LEARNED) {
                let own = score(self.sample)?;
                self.position.sample_f1 = own.gold_types().next().map(|_| own.f1());
            } else if on_dev.is_none() {
                // This shows whether the epoch's last step left a model that still works.
                score(&self.sample[..1])?;
            }
            drop(predictor);
            self.position.dev_f1s.extend(progress.dev_f1);
            progress.kept = self.position.best.is_none_or(|best| progress.dev_f1 >= best.dev_f1);
            if progress.kept {
                let calibration = on_dev.and_then(|score| score.verdicts.fit());
                let trained = Trained { epoch: progress.epoch, dev_f1: progress.dev_f1, calibration };
                self.saver.keep(model, trained, &mut self.position, saves)?;
            }
            self.position.epoch_loss = 0.0;
            Ok(())
        })
    }

    /// Saves what can still be saved after a failure, and says what is left. Within a step, the run can go on from there.
    fn stopped(&mut self, error: Error, within_step: bool) -> Error {
        let left = match self.saver.rescue(&mut self.learner, &mut self.position, within_step) {
            Some(best) => {
                format!("the last good model, of epoch {}, is in {}", best.epoch, self.saver.folder.path.display())
            }
            None if self.position.best.is_none() => "no epoch had finished, so no model was saved".to_owned(),
            None => "no model could be saved".to_owned(),
        };
        let advice = match error.kind() {
            _ if error.is_out_of_memory() => {
                "; free some of the GPU's memory or use --device cpu, and continue with --resume"
            }
            ErrorKind::Model => "; a lower train.rate may keep training stable",
            _ => "",
        };
        error.help(format!("training has stopped: {left}{advice}"))
    }
}
