//! features → encoder → head, forward and backward.

use super::features::{Features, FeaturesSaved};
use super::settings::{Decoding, EncoderKind, HeadKind};
use super::{Batch, Blueprint, Prediction, softmax_head};
use crate::backend::{Backend, MatMut, Matrix, Training};
use crate::error::Result;
use crate::nn::*;
use crate::text::LabelSet;

pub struct Network {
    pub layout: Layout,
    features: Features,
    encoder: Option<(DropoutLayer, BiGruLayer)>,
    head_dropout: DropoutLayer,
    head: Head,
    labels: LabelSet,
    /// An imported classifier answers as it does at home, word by word, with no constraint.
    constrained: bool,
}

enum Head {
    Softmax(Linear),
    Decoders(Box<Decoders>, Transitions),
}

impl Network {
    pub fn new(blueprint: &Blueprint) -> Self {
        let (settings, labels) = (&blueprint.settings, &blueprint.labels);
        let mut layout = Layout::default();
        let features = Features::new(&mut layout, blueprint);
        let encoder = (settings.encoder.kind == EncoderKind::Bigru).then(|| {
            let gru = BiGruLayer::new(&mut layout, "encoder", features.outputs, settings.encoder.units);
            (DropoutLayer::new("encoder", settings.encoder.dropout), gru)
        });
        let inputs = encoder.as_ref().map_or(features.outputs, |(_, gru)| gru.outputs());
        let head = match settings.head.kind {
            HeadKind::Softmax => Head::Softmax(Linear::new(&mut layout, "classifier", inputs, labels.len())),
            HeadKind::Decoders => {
                let shape = DecodersShape {
                    inputs,
                    units: settings.head.units,
                    labels: labels.len(),
                    label_size: settings.head.label_size,
                    attention: settings.head.attention,
                    dropout: settings.head.state_dropout,
                };
                let transitions = Transitions::new(labels.len(), |previous, next| labels.may_follow(previous, next));
                Head::Decoders(Box::new(Decoders::new(&mut layout, "decoders", &shape)), transitions)
            }
        };
        let head_dropout = DropoutLayer::new("head", settings.head.dropout);
        let constrained = !blueprint.is_imported();
        Self { layout, features, encoder, head_dropout, head, labels: labels.clone(), constrained }
    }

    /// What `predict` needs that depends on the weights but not on the text.
    pub fn tables<B: Backend>(&self, cx: &Context<B>) -> Option<DecoderTables<B>> {
        match &self.head {
            Head::Softmax(_) => None,
            Head::Decoders(decoders, transitions) => Some(decoders.tables(cx, transitions)),
        }
    }

    fn encode<B: Backend>(
        &self,
        cx: &Context<B>,
        batch: &Batch<B>,
    ) -> (Matrix<B>, FeaturesSaved<B>, Option<BiGruSaved<B>>) {
        let (mut h, features_saved) = self.features.forward(cx, batch);
        let mut encoder_saved = None;
        if let Some((dropout, gru)) = &self.encoder {
            dropout.apply(cx, h.view_mut());
            (h, encoder_saved) = gru.forward(cx, h, &batch.sequences);
        }
        self.head_dropout.apply(cx, h.view_mut());
        (h, features_saved, encoder_saved)
    }

    pub fn predict<B: Backend>(
        &self,
        cx: &Context<B>,
        tables: Option<&DecoderTables<B>>,
        batch: &Batch<B>,
        decoding: Decoding,
    ) -> Result<Prediction> {
        let (h, ..) = self.encode(cx, batch);
        match &self.head {
            Head::Softmax(classifier) => {
                let logits = cx.backend.download(classifier.forward(cx, h.view()).view())?;
                let count = self.labels.len();
                let may_follow = |previous, next| !self.constrained || self.labels.may_follow(previous, next);
                let labels = batch.sequences.ranges().flat_map(|rows| {
                    softmax_head::search(
                        &logits[rows.start * count..rows.end * count],
                        count,
                        decoding.beam,
                        may_follow,
                    )
                });
                Ok(Prediction { labels: labels.collect(), logits })
            }
            Head::Decoders(decoders, _) => {
                let tables = tables.expect("decoders have tables");
                let (labels, logits) =
                    decoders.decode(cx, tables, &batch.sequences, h.view(), decoding.beam, decoding.combine, None);
                Ok(Prediction {
                    labels: cx.backend.download_ints(&labels)?,
                    logits: cx.backend.download(logits.view())?,
                })
            }
        }
    }

    /// One pass forward and backward. It adds to `grads`, and to the 1×1 `loss`.
    pub fn learn<B: Training>(
        &self,
        cx: &Context<B>,
        grads: &mut Gradients<B>,
        batch: &Batch<B>,
        lesson: Lesson,
        loss: MatMut<B>,
    ) -> Result<()> {
        let (h, features_saved, encoder_saved) = self.encode(cx, batch);
        let mut d = match &self.head {
            Head::Softmax(classifier) => {
                let mut logits = classifier.forward(cx, h.view());
                softmax_loss(cx, logits.view_mut(), lesson, loss);
                classifier.backward(cx, grads, h.view(), logits.view())
            }
            Head::Decoders(decoders, transitions) => decoders.learn(
                cx,
                grads,
                &decoders.tables(cx, transitions),
                &batch.sequences,
                h.view(),
                lesson,
                loss,
            )?,
        };
        self.head_dropout.apply(cx, d.view_mut());
        if let (Some((dropout, gru)), Some(saved)) = (&self.encoder, encoder_saved) {
            d = gru.backward(cx, grads, saved, &batch.sequences, d.view());
            dropout.apply(cx, d.view_mut());
        }
        self.features.backward(cx, grads, features_saved, batch, d.view());
        Ok(())
    }
}
