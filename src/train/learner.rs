//! A model in training, and one step of it.

use super::Example;
use super::optimiser::{Optimiser, Touched, Update};
use super::schedule::Moment;
use super::settings::TrainSettings;
use crate::backend::random::Random;
use crate::backend::{Matrix, SharedFloats, Training};
use crate::error::{Error, Result};
use crate::model::settings::HeadKind;
use crate::model::{Answers, Batch, Blueprint, FrozenCache, Model, Network, split_by_rows};
use crate::nn::{Context, Gradients, Lesson, ParamSpec, SpanLesson, Weights};

pub struct Learner<B: Training> {
    pub model: Model<B>,
    pub settings: TrainSettings,
    optimiser: Optimiser<B>,
    gradients: Gradients<B>,
    /// It has no room unless a run gives it some.
    pub(super) frozen: FrozenCache,
}

impl<B: Training> Learner<B> {
    pub fn new(
        backend: B,
        blueprint: Blueprint,
        settings: TrainSettings,
        first_values: impl Fn(&ParamSpec) -> Result<SharedFloats>,
    ) -> Result<Self> {
        let network = Network::new(&blueprint);
        let weights = Weights::trainable(&backend, &network.layout, first_values)?;
        let (optimiser, gradients) = (Optimiser::new(&backend, &weights), Gradients::zeros(&backend, &weights));
        let (model, frozen) = (Model { backend, blueprint, network, weights }, FrozenCache::new(0));
        Ok(Self { model, settings, optimiser, gradients, frozen })
    }

    /// All that a step changes: the flat weights and their two moments.
    pub(super) fn state(&mut self) -> (&B, [&mut Matrix<B>; 3]) {
        let Optimiser { first_moments, second_moments } = &mut self.optimiser;
        (&self.model.backend, [&mut self.model.weights.flat, first_moments, second_moments])
    }

    /// Takes `step`, counted from 0, of a run of `steps`, and returns the batch's loss for each word or byte.
    /// `sets` are those of the batch's [`Examples`](super::Examples).
    /// If the loss or the gradient is not finite it fails, and the weights stay as they were.
    pub fn step(&mut self, batch: &[&Example], sets: &[Vec<bool>], step: usize, steps: usize) -> Result<f32> {
        let Model { backend, blueprint, network, weights } = &self.model;
        let moment = Moment::at(&self.settings, step, steps);
        let random = Random::new(self.settings.seed).named("steps").child(step as u64);
        let rows = |example: &&Example| example.passage.rows();
        let scale = 1.0 / batch.iter().map(rows).sum::<usize>() as f32;

        // The loss, then the gradient's squared norm.
        let mut totals = Matrix::zeros(backend, 1, 2);
        for (pass, examples) in (0..).zip(split_by_rows(batch, rows, self.settings.pass_words)) {
            let cx = Context { backend, weights, noise: Some(random.child(pass)) };
            let passages: Vec<_> = examples.iter().map(|example| &example.passage).collect();
            let mut batch = Batch::new(backend, blueprint, &passages, cx.noise);
            self.frozen.supply(&self.model, &passages, &mut batch)?;
            let (mut gold, mut spans) = (Vec::new(), Vec::new());
            for example in examples {
                let first = gold.len();
                spans.extend(example.spans.iter().map(|(units, kind)| (first + units.start..first + units.end, *kind)));
                gold.extend(&example.gold);
            }
            let answers = match blueprint.settings.head.kind {
                HeadKind::Spans => {
                    Answers::Spans(SpanLesson { spans: &spans, unlabelled: &gold, open_types: sets, scale })
                }
                _ => Answers::Labels(Lesson { gold: &gold, sets, scale, exposure: moment.exposure }),
            };
            network.learn(&cx, &mut self.gradients, &batch, answers, totals.columns_mut(0..1))?;
        }
        let touched = Touched::take(backend, &mut self.gradients);
        touched.sum_squares(backend, weights, &self.gradients, totals.columns_mut(1..2));
        let totals = backend.download(totals.view())?;
        if let Some((what, _)) = ["loss", "gradient"].iter().zip(&totals).find(|(_, total)| !total.is_finite()) {
            return Err(Error::new(format!("the {what} is not finite at step {}", step + 1)));
        }
        let update = Update { settings: &self.settings, moment, step, gradient_norm: f64::from(totals[1]).sqrt() };
        self.optimiser.step(&self.model.backend, &mut self.model.weights, &mut self.gradients, &touched, update);
        Ok(totals[0])
    }
}
