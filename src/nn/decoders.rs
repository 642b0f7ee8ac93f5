//! The head of (Attn)Seq2Biseq: a decoder sweeps backward, then another sweeps forward and reads the first:
//!
//! ```text
//! logits→_i = Wo [s→_i ; h_i ; s←_i] + Vc [c→_i ; c←_i] + b
//! ```

use super::decoder::{Decoder, Primed, Run, RunGradients, Tables};
use super::{Context, DropoutLayer, Gradients, Layout, Linear, Transitions, softmax_loss};
use crate::backend::{Backend, CHOOSE, Direction, Mat, MatMut, Matrix, Sequences, Training, Write};
use crate::error::Result;

#[derive(Clone, Copy, Debug)]
pub struct DecodersShape {
    pub inputs: usize,
    pub units: usize,
    pub labels: usize,
    pub label_size: usize,
    pub attention: bool,
    /// On the states, before the output layers.
    pub dropout: f32,
}

/// The remedies for exposure bias. With neither, the default, training is plain teacher forcing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Exposure {
    /// Scheduled sampling: how often a decoder is fed its own choice rather than the gold label.
    pub sampling: f32,
    /// The forward decoder reads a second backward sweep, which is fed its own choices alone.
    pub own_backward: bool,
}

/// What a pass in training is to learn, and how.
#[derive(Clone, Copy)]
pub struct Lesson<'a> {
    /// Each row's label.
    pub gold: &'a [u32],
    /// The weight of a row's loss.
    pub scale: f32,
    pub exposure: Exposure,
}

pub struct Decoders {
    backward: Decoder,
    forward: Decoder,
    /// The block of the forward decoder's `Wo` that reads `s←`.
    backward_state_output: Linear,
    backward_dropout: DropoutLayer,
    own_backward_dropout: DropoutLayer,
    forward_dropout: DropoutLayer,
}

/// What depends on the weights but not on the text: made once for inference, and at each step in training.
pub struct DecoderTables<B: Backend> {
    backward: Tables<B>,
    forward: Tables<B>,
}

impl Decoders {
    pub fn new(layout: &mut Layout, name: &str, shape: &DecodersShape) -> Self {
        let named = |part: &str| format!("{name}.{part}");
        Self {
            backward: Decoder::new(layout, &named("backward"), Direction::Backward, shape, 2),
            forward: Decoder::new(layout, &named("forward"), Direction::Forward, shape, 1),
            backward_state_output: Linear::unbiased(layout, &named("backward_state_output"), shape.units, shape.labels),
            backward_dropout: DropoutLayer::new(named("backward"), shape.dropout),
            own_backward_dropout: DropoutLayer::new(named("own_backward"), shape.dropout),
            forward_dropout: DropoutLayer::new(named("forward"), shape.dropout),
        }
    }

    pub fn tables<B: Backend>(&self, cx: &Context<B>, transitions: &Transitions) -> DecoderTables<B> {
        let (backward, forward) = (&transitions.backward, &transitions.forward);
        DecoderTables { backward: self.backward.tables(cx, backward), forward: self.forward.tables(cx, forward) }
    }

    /// The forward decoder, with the terms of a backward sweep in its logits.
    fn prime_forward<'a, B: Backend>(
        &'a self,
        cx: &'a Context<'a, B>,
        tables: &'a DecoderTables<B>,
        sequences: &'a Sequences<B>,
        h: Mat<B>,
        backward: &Run<B>,
    ) -> Primed<'a, B> {
        let mut forward = self.forward.prime(cx, &tables.forward, sequences, h);
        let base = &mut forward.projections.base;
        self.backward_state_output.add_into(cx, backward.states.view(), base.view_mut());
        if let Some(mixed) = &backward.mixed {
            cx.backend.copy(mixed.columns(base.cols()..mixed.cols()), 1.0, Write::Add, base.view_mut());
        }
        forward
    }

    /// The labels and their logits. The backward sweep is greedy, and the forward one takes a beam of `beam`.
    /// With `combine`, the answer is by the mean of the two decoders' log-probabilities.
    pub fn decode<B: Backend>(
        &self,
        cx: &Context<B>,
        tables: &DecoderTables<B>,
        sequences: &Sequences<B>,
        h: Mat<B>,
        beam: usize,
        combine: bool,
    ) -> (B::Ints, Matrix<B>) {
        let free = vec![CHOOSE; h.rows()];
        let backward = self.backward.prime(cx, &tables.backward, sequences, h);
        let backward_run = backward.run(&free, None, &self.backward_dropout);
        // Logits serve as log-probabilities here: they differ by the same amount for every path.
        let backward_logits = combine.then(|| backward.logits(&backward_run));
        let prior = backward_logits.as_ref().map(Matrix::view);

        let forward = self.prime_forward(cx, tables, sequences, h, &backward_run);
        let run = if beam > 1 { forward.search(beam, prior) } else { forward.run(&free, prior, &self.forward_dropout) };
        let logits = forward.logits(&run);
        let Some(prior) = prior else { return (run.labels, logits) };
        let mut mean = cx.matrix(logits.rows(), logits.cols());
        cx.backend.copy(logits.view(), 0.5, Write::Set, mean.view_mut());
        cx.backend.copy(prior, 0.5, Write::Add, mean.view_mut());
        (run.labels, mean)
    }

    /// Forward and backward: adds `scale` times the mean of the two decoders' negative log-likelihoods to `loss`, and
    /// returns the gradient of `h`.
    #[expect(clippy::too_many_arguments, reason = "each is a different kind of thing")]
    pub fn learn<B: Training>(
        &self,
        cx: &Context<B>,
        grads: &mut Gradients<B>,
        tables: &DecoderTables<B>,
        sequences: &Sequences<B>,
        h: Mat<B>,
        Lesson { gold, scale, exposure }: Lesson,
        mut loss: MatMut<B>,
    ) -> Result<Matrix<B>> {
        let fed = |side: &str| -> Vec<u32> {
            let random = cx.noise.expect("training has randomness").named("sampling").named(side);
            let sample = |(row, &label)| if random.unit(row) < exposure.sampling { CHOOSE } else { label };
            gold.iter().enumerate().map(sample).collect()
        };
        let backward = self.backward.prime(cx, &tables.backward, sequences, h);
        let taught = backward.run(&fed("backward"), None, &self.backward_dropout);
        let own =
            exposure.own_backward.then(|| backward.run(&vec![CHOOSE; h.rows()], None, &self.own_backward_dropout));
        let read = own.as_ref().unwrap_or(&taught);
        let forward = self.prime_forward(cx, tables, sequences, h, read);
        let forward_run = forward.run(&fed("forward"), None, &self.forward_dropout);

        let gold = cx.backend.upload_ints(gold);
        let [d_backward, d_forward] = [backward.logits(&taught), forward.logits(&forward_run)].map(|mut logits| {
            softmax_loss(cx, logits.view_mut(), &gold, 0.5 * scale, loss.reborrow());
            logits
        });

        let mut d_h = Matrix::zeros(cx.backend, h.rows(), h.cols());
        let d_forward_run = forward.logits_backward(grads, &forward_run, d_forward.view());
        let forward_runs = [(forward_run, d_forward_run, &self.forward_dropout)];
        forward.backward(grads, forward_runs, d_forward.view(), h, d_h.view_mut())?;

        let mut d_taught = backward.logits_backward(grads, &taught, d_backward.view());
        let mut d_own = own.as_ref().map(|_| backward.zero_gradients());
        self.prime_forward_backward(cx, grads, read, d_forward.view(), d_own.as_mut().unwrap_or(&mut d_taught));
        let own_run = own.zip(d_own).map(|(run, d_run)| (run, d_run, &self.own_backward_dropout));
        let backward_runs = [(taught, d_taught, &self.backward_dropout)].into_iter().chain(own_run);
        backward.backward(grads, backward_runs, d_backward.view(), h, d_h.view_mut())?;
        Ok(d_h)
    }

    /// Adds to `d_read` what the forward decoder's logits owe to the backward sweep that they read.
    fn prime_forward_backward<B: Training>(
        &self,
        cx: &Context<B>,
        grads: &mut Gradients<B>,
        read: &Run<B>,
        d_base: Mat<B>,
        d_read: &mut RunGradients<B>,
    ) {
        let d_states = d_read.states.view_mut();
        self.backward_state_output.backward_into(cx, grads, read.states.view(), d_base, Write::Add, d_states);
        if let Some(d_mixed) = &mut d_read.mixed {
            cx.backend.copy(d_base, 1.0, Write::Add, d_mixed.columns_mut(d_base.cols()..2 * d_base.cols()));
        }
    }
}
