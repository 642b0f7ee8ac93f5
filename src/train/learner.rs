//! A model in training, and one step of it.

use super::Example;
use super::optimiser::{Optimiser, Update};
use super::schedule::Moment;
use super::settings::TrainSettings;
use crate::backend::random::Random;
use crate::backend::{Matrix, SharedFloats, Training};
use crate::error::{Error, Result};
use crate::model::{Batch, Blueprint, Model, Network, split_by_words};
use crate::nn::{Context, Gradients, Lesson, ParamSpec, Weights};

pub struct Learner<B: Training> {
    pub model: Model<B>,
    pub settings: TrainSettings,
    optimiser: Optimiser<B>,
    gradients: Gradients<B>,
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
        Ok(Self { model: Model { backend, blueprint, network, weights }, settings, optimiser, gradients })
    }

    /// All that a step changes: the flat weights and their two moments.
    pub(super) fn state(&mut self) -> (&B, [&mut Matrix<B>; 3]) {
        let Optimiser { first_moments, second_moments } = &mut self.optimiser;
        (&self.model.backend, [&mut self.model.weights.flat, first_moments, second_moments])
    }

    /// Takes `step`, counted from 0, of a run of `steps`, and returns the batch's loss for each word.
    /// If the loss or the gradient is not finite it fails, and the weights stay as they were.
    pub fn step(&mut self, batch: &[&Example], step: usize, steps: usize) -> Result<f32> {
        let Model { backend, blueprint, network, weights } = &mut self.model;
        let moment = Moment::at(&self.settings, step, steps);
        let random = Random::new(self.settings.seed).named("steps").child(step as u64);
        let scale = 1.0 / batch.iter().map(|example| example.words.len()).sum::<usize>() as f32;

        // The loss, then the gradient's squared norm.
        let mut totals = Matrix::zeros(backend, 1, 2);
        for (pass, examples) in
            (0..).zip(split_by_words(batch, |example| example.words.len(), self.settings.pass_words))
        {
            let cx = Context { backend, weights, noise: Some(random.child(pass)) };
            let sentences: Vec<&[&str]> = examples.iter().map(|example| &example.words[..]).collect();
            let gold: Vec<u32> = examples.iter().flat_map(|example| &example.labels).copied().collect();
            let lesson = Lesson { gold: &gold, sets: &[], scale, exposure: moment.exposure };
            let batch = Batch::new(backend, blueprint, &sentences, cx.noise);
            network.learn(&cx, &mut self.gradients, &batch, lesson, totals.columns_mut(0..1))?;
        }
        backend.sum_squares(self.gradients.flat.view(), totals.columns_mut(1..2));
        let totals = backend.download(totals.view())?;
        if let Some((what, _)) = ["loss", "gradient"].iter().zip(&totals).find(|(_, total)| !total.is_finite()) {
            return Err(Error::new(format!("the {what} is not finite at step {}", step + 1)));
        }
        let update = Update { settings: &self.settings, moment, step, gradient_norm: f64::from(totals[1]).sqrt() };
        self.optimiser.step(backend, weights, &mut self.gradients, update);
        Ok(totals[0])
    }
}
