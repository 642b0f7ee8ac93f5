//! One label decoder, with or without additive attention:
//!
//! ```text
//! c_i = attend(s_before)    s_i = GRU(s_before, [E y_before ; h_i ; c_i])    logits_i = Wo [h_i ; s_i] + Vc c_i + b
//! ```
//!
//! Each weight is kept in blocks, one for each of its inputs, so that all that depends on `h` alone is a product over
//! the whole batch. That includes the uses of `c_i = Σ_j α_ij h_j`: the pass mixes projections of `h`.

use std::ops::Range;

use super::gru::RecurrentParams;
use super::linear::{Input, StackedLinear};
use super::{Context, DecodersShape, DropoutLayer, Embedding, Gradients, Init, Linear, Param, ParamLayout};
use crate::backend::*;
use crate::error::Result;

pub(super) struct Decoder {
    direction: Direction,
    units: usize,
    labels: usize,
    /// `E`; the last row is the boundary label.
    label_embedding: Embedding,
    label_gates: Linear,
    /// All that depends on `h` but not on the state: the gates; under attention the keys and the values; and the base
    /// of the logits. The values are the context's block of the GRU's input weight, then `Vc` for each decoder that
    /// reads this context.
    projections: StackedLinear,
    recurrent: RecurrentParams,
    /// The `v` of attention: `e_j = vᵀ tanh(W s + U h_j)`. `W` lies under the GRU's recurrent weight.
    vector: Option<Param>,
    state_output: Linear,
}

/// A decoder with all that it needs to run over one batch.
pub(super) struct BatchDecoder<'a, B: Backend> {
    decoder: &'a Decoder,
    cx: &'a Context<'a, B>,
    label_gates: Mat<'a, B>,
    transitions: Mat<'a, B>,
    sequences: &'a Sequences<B>,
    pub projected: Matrix<B>,
}

/// A pass to make. The `given` labels are fed back, and where one is [`CHOOSE`] the decoder chooses greedily.
pub(super) struct Feed<'a, B: Backend> {
    pub decoder: &'a BatchDecoder<'a, B>,
    pub given: &'a [u32],
    pub prior: Option<Mat<'a, B>>,
    pub dropout: &'a DropoutLayer,
}

/// One pass's results.
pub(super) struct Rollout<B: Backend> {
    /// After dropout.
    pub states: Matrix<B>,
    /// `Vc c_i` for each decoder that reads this context.
    pub mixed: Option<Matrix<B>>,
    pub labels: B::Ints,
    steps: Option<Matrix<B>>,
}

/// The gradients of a [`Rollout`]'s states and mixed values.
pub(super) struct RolloutGradients<B: Backend> {
    pub states: Matrix<B>,
    pub mixed: Option<Matrix<B>>,
}

impl Decoder {
    /// `readers` is how many decoders' logits read this one's context.
    pub fn new(
        layout: &mut ParamLayout,
        name: &str,
        direction: Direction,
        shape: &DecodersShape,
        readers: usize,
    ) -> Self {
        let DecodersShape { inputs, units, labels, label_size, .. } = *shape;
        let named = |part: &str| format!("{name}.{part}");
        // Checkpoints hold the parameters in this order.
        let label_embedding = Embedding::new(layout, &named("labels"), labels + 1, label_size);
        let label_gates = Linear::unbiased(layout, &named("label_gates"), label_size, 3 * units);
        let mut parts = vec![Linear::new(layout, &named("gates"), inputs, 3 * units)];
        let recurrent = RecurrentParams::new(layout, &named("recurrent"), units, shape.attention);
        let vector = shape.attention.then(|| {
            parts.push(Linear::unbiased(layout, &named("attention.keys"), inputs, units));
            let vector = layout.add(named("attention.vector"), &[units], Init::for_inputs(units));
            parts.push(Linear::unbiased(layout, &named("attention.values"), inputs, 3 * units + readers * labels));
            vector
        });
        parts.push(Linear::new(layout, &named("output"), inputs, labels));
        let state_output = Linear::unbiased(layout, &named("state_output"), units, labels);
        let projections = StackedLinear::of(layout, parts);
        Self { direction, units, labels, label_embedding, label_gates, projections, recurrent, vector, state_output }
    }

    /// What depends on the weights but not on the text: each label's term of the gates, and the transitions' mask.
    pub fn tables<B: Backend>(&self, cx: &Context<B>, transitions: &[f32]) -> [Matrix<B>; 2] {
        [
            self.label_gates.forward(cx, cx.values(self.label_embedding.table)),
            Matrix::from_host(cx.backend, self.labels + 1, self.labels, transitions),
        ]
    }

    pub fn project<B: Backend>(&self, cx: &Context<B>, h: Mat<B>) -> Matrix<B> {
        let mut projected = cx.matrix(h.rows(), self.projections.outputs());
        self.projections.forward_into(cx, Input::Ready(h), projected.view_mut());
        projected
    }

    pub fn over<'a, B: Backend>(
        &'a self,
        cx: &'a Context<'a, B>,
        [label_gates, transitions]: &'a [Matrix<B>; 2],
        sequences: &'a Sequences<B>,
        projected: Matrix<B>,
    ) -> BatchDecoder<'a, B> {
        let (label_gates, transitions) = (label_gates.view(), transitions.view());
        BatchDecoder { decoder: self, cx, label_gates, transitions, sequences, projected }
    }
}

/// Makes passes over one batch, none of which reads another's results.
pub(super) fn run_together<B: Backend>(cx: &Context<B>, feeds: &[Feed<B>]) -> Vec<Rollout<B>> {
    let start = |feed: &Feed<B>| feed.decoder.rollout(cx.backend.upload_ints(feed.given), cx.training());
    let mut rollouts: Vec<_> = feeds.iter().map(start).collect();
    let runs = feeds.iter().zip(&mut rollouts).map(|(Feed { decoder, given, prior, .. }, rollout)| {
        rollout.run(decoder.pass(), given.contains(&CHOOSE).then(|| decoder.choice(*prior)))
    });
    cx.backend.decoders(runs.collect());
    feeds.iter().zip(&mut rollouts).for_each(|(feed, rollout)| feed.dropout.apply(cx, rollout.states.view_mut()));
    rollouts
}

impl<B: Backend> Rollout<B> {
    fn steps(&self) -> Mat<'_, B> {
        self.steps.as_ref().expect("a run in training saves its steps").view()
    }

    fn run<'a>(&'a mut self, pass: DecoderPass<'a, B>, choice: Option<Choice<'a, B>>) -> DecoderRun<'a, B> {
        let out = DecoderOutput {
            states: self.states.view_mut(),
            mixed: self.mixed.as_mut().map(Matrix::view_mut),
            saved: self.steps.as_mut().map(Matrix::view_mut),
        };
        DecoderRun { pass, choice, labels: &mut self.labels, out }
    }
}

impl<B: Backend> BatchDecoder<'_, B> {
    /// The columns of `projected` that hold the logits, but for the terms of this decoder's state and context.
    pub fn base_columns(&self) -> Range<usize> {
        self.projected.cols() - self.decoder.labels..self.projected.cols()
    }

    fn pass(&self) -> DecoderPass<'_, B> {
        let d = self.decoder.units;
        DecoderPass {
            direction: self.decoder.direction,
            sequences: self.sequences,
            gates: self.projected.columns(0..3 * d),
            label_gates: self.label_gates,
            recurrent: self.decoder.recurrent.get(self.cx),
            attention: self.decoder.vector.map(|vector| Attend {
                keys: self.projected.columns(3 * d..4 * d),
                vector: self.cx.values(vector),
                values: self.projected.columns(4 * d..self.base_columns().start),
            }),
        }
    }

    fn choice<'a>(&'a self, prior: Option<Mat<'a, B>>) -> Choice<'a, B> {
        let weight = self.cx.weight(self.decoder.state_output.weight);
        Choice { base: self.projected.columns(self.base_columns()), weight, prior, transitions: self.transitions }
    }

    /// A pass of its own. See [`Feed`].
    pub fn run(&self, given: &[u32], prior: Option<Mat<B>>, dropout: &DropoutLayer) -> Rollout<B> {
        run_together(self.cx, &[Feed { decoder: self, given, prior, dropout }]).remove(0)
    }

    /// The pass along the best path that a beam finds.
    pub fn search(&self, width: usize, prior: Option<Mat<B>>) -> Rollout<B> {
        let mut labels = self.cx.backend.upload_ints(&vec![CHOOSE; self.sequences.rows()]);
        self.cx.backend.decoder_beam(self.pass(), self.choice(prior), width, &mut labels);
        let mut rollout = self.rollout(labels, self.cx.training());
        self.cx.backend.decoders(vec![rollout.run(self.pass(), None)]);
        rollout
    }

    /// Each row's weights over its sequence, in a pass that is fed `given`. A row is as long as the longest sequence.
    pub fn attention(&self, given: &[u32]) -> Option<Matrix<B>> {
        self.decoder.vector?;
        let mut rollout = self.rollout(self.cx.backend.upload_ints(given), true);
        self.cx.backend.decoders(vec![rollout.run(self.pass(), given.contains(&CHOOSE).then(|| self.choice(None)))]);
        let steps = rollout.steps?;
        let weights = steps.cols() - self.sequences.longest()..steps.cols();
        Some(Matrix { shape: steps.shape.columns(weights), data: steps.data })
    }

    /// The room for a pass's results.
    fn rollout(&self, labels: B::Ints, saves: bool) -> Rollout<B> {
        let matrix = |cols| self.cx.matrix(self.sequences.rows(), cols);
        let (steps, mixed) = (saves.then(|| matrix(self.pass().saved_cols())), self.mixed_cols().map(matrix));
        Rollout { states: matrix(self.decoder.units), mixed, labels, steps }
    }

    fn mixed_cols(&self) -> Option<usize> {
        self.pass().attention.map(|attend| attend.values.cols() - 3 * self.decoder.units)
    }

    pub fn logits(&self, run: &Rollout<B>) -> Matrix<B> {
        let (cx, labels) = (self.cx, self.decoder.labels);
        let mut logits = self.decoder.state_output.forward(cx, run.states.view());
        cx.backend.copy(self.projected.columns(self.base_columns()), 1.0, Write::Add, logits.view_mut());
        if let Some(mixed) = &run.mixed {
            cx.backend.copy(mixed.columns(0..labels), 1.0, Write::Add, logits.view_mut());
        }
        logits
    }
}

/// A pass on its way back.
pub(super) struct Lesson<'a, B: Backend> {
    decoder: &'a BatchDecoder<'a, B>,
    run: Rollout<B>,
    d_run: RolloutGradients<B>,
    /// The pass fills all but the columns of the base.
    d_projected: Matrix<B>,
    d_product: Matrix<B>,
    d_vector: Option<Matrix<B>>,
}

/// The backward passes of passes over one batch.
pub(super) fn learn_together<B: Training>(cx: &Context<B>, lessons: &mut [Lesson<B>]) {
    let runs = lessons.iter_mut().map(|Lesson { decoder, run, d_run, d_projected, d_product, d_vector }| {
        let attention = d_run.mixed.as_ref().zip(d_vector.as_mut());
        DecoderBackward {
            pass: decoder.pass(),
            saved: run.steps(),
            d_states: d_run.states.view(),
            d_inputs: d_projected.columns_mut(0..decoder.base_columns().start),
            d_recurrent: d_product.view_mut(),
            attention: attention
                .map(|(d_mixed, d_vector)| AttendGradients { d_mixed: d_mixed.view(), d_vector: d_vector.view_mut() }),
        }
    });
    cx.backend.decoders_backward(runs.collect());
}

impl<B: Training> BatchDecoder<'_, B> {
    pub fn zero_gradients(&self) -> RolloutGradients<B> {
        let zeros = |cols| Matrix::zeros(self.cx.backend, self.sequences.rows(), cols);
        RolloutGradients { states: zeros(self.decoder.units), mixed: self.mixed_cols().map(zeros) }
    }

    /// The backward pass of `logits`, but for the base, whose gradient is `d_logits` itself.
    pub fn logits_backward(&self, grads: &mut Gradients<B>, run: &Rollout<B>, d_logits: Mat<B>) -> RolloutGradients<B> {
        let mut d_run = self.zero_gradients();
        let d_states = d_run.states.view_mut();
        self.decoder.state_output.backward_into(self.cx, grads, run.states.view(), d_logits, Write::Add, d_states);
        if let Some(d_mixed) = &mut d_run.mixed {
            self.cx.backend.copy(d_logits, 1.0, Write::Add, d_mixed.columns_mut(0..d_logits.cols()));
        }
        d_run
    }

    pub fn lesson(&self, run: Rollout<B>, mut d_run: RolloutGradients<B>, dropout: &DropoutLayer) -> Lesson<'_, B> {
        dropout.apply(self.cx, d_run.states.view_mut());
        let matrix = |cols| self.cx.matrix(self.sequences.rows(), cols);
        let (d_projected, d_product) =
            (matrix(self.projected.cols()), matrix(self.pass().recurrent.weight.values.rows()));
        let d_vector = self.decoder.vector.map(|_| matrix(self.decoder.units));
        Lesson { decoder: self, run, d_run, d_projected, d_product, d_vector }
    }

    /// Takes this decoder's `lessons`, once learned, to its weights and through `project`; it adds to `d_h`.
    pub fn backward(
        &self,
        grads: &mut Gradients<B>,
        lessons: &mut [Lesson<B>],
        d_base: Mat<B>,
        h: Mat<B>,
        d_h: MatMut<B>,
    ) -> Result<()> {
        let (cx, decoder, base) = (self.cx, self.decoder, self.base_columns());
        let mut d_label_gates = Matrix::zeros(cx.backend, decoder.labels + 1, 3 * decoder.units);
        for lesson in &*lessons {
            decoder.recurrent.backward(cx, grads, lesson.run.steps(), lesson.d_product.view());
            if let Some((vector, d_vector)) = decoder.vector.zip(lesson.d_vector.as_ref()) {
                cx.backend.sum_rows(d_vector.view(), grads.of(vector));
            }
            let d_gates = lesson.d_projected.columns(0..3 * decoder.units);
            cx.backend.scatter_add(d_gates, &self.labels_read(&lesson.run)?, d_label_gates.view_mut());
        }
        let table = decoder.label_embedding.table;
        let d_table = decoder.label_gates.backward(cx, grads, cx.values(table), d_label_gates.view());
        cx.backend.copy(d_table.view(), 1.0, Write::Add, grads.of(table));

        let (Lesson { d_projected: total, .. }, others) = lessons.split_first_mut().expect("a decoder has a pass");
        for other in others {
            cx.backend.copy(
                other.d_projected.columns(0..base.start),
                1.0,
                Write::Add,
                total.columns_mut(0..base.start),
            );
        }
        cx.backend.copy(d_base, 1.0, Write::Set, total.columns_mut(base));
        decoder.projections.backward(cx, grads, h, total.view(), d_h);
        Ok(())
    }

    /// For each row, the label that its step read.
    fn labels_read(&self, run: &Rollout<B>) -> Result<B::Ints> {
        self.cx.backend.previous_labels(&run.labels, self.sequences, self.decoder.direction, self.decoder.labels as u32)
    }
}
