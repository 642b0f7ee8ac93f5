//! One layer of a transformer encoder.

use super::TransformerSpec;
use super::attention::{Attention, AttentionSaved, Shared};
use super::convolution::{Convolution, ConvolutionSaved};
use super::feed_forward::{FeedForward, FeedForwardSaved};
use super::hidden::Hidden;
use crate::backend::{Backend, Matrix, Training, Write};
use crate::nn::{Context, Gradients, ParamLayout};

pub(super) struct Layer {
    attention: Attention,
    feed_forward: FeedForward,
    convolution: Option<Convolution>,
}

pub(super) struct LayerSaved<B: Backend> {
    attention: AttentionSaved<B>,
    feed_forward: FeedForwardSaved<B>,
    convolution: Option<ConvolutionSaved<B>>,
}

impl Layer {
    pub fn new(layout: &mut ParamLayout, model: &TransformerSpec, index: usize, dropout: f32) -> Self {
        // Dropout masks go by this name in every family. Another name would change what a seed trains.
        let (spec, stream) = (&model.layers[index], &format!("bert.encoder.layer.{index}"));
        Self {
            attention: Attention::new(layout, model, spec, stream, dropout),
            feed_forward: FeedForward::new(layout, model, spec, stream, dropout),
            convolution: spec.convolution.as_ref().map(|spec| Convolution::new(layout, model, spec, dropout)),
        }
    }

    /// Whether the layer can leave out the rows that nobody reads: see [`Shared::only`].
    pub fn can_skip_rows(&self) -> bool {
        self.convolution.is_none()
    }

    pub fn forward<B: Backend>(
        &self,
        cx: &Context<B>,
        mut x: Hidden<B>,
        shared: &Shared<B>,
    ) -> (Hidden<'_, B>, Option<LayerSaved<B>>) {
        let mut neighbours = None;
        if let Some(layer) = &self.convolution {
            x = x.finish(cx).into();
            neighbours = Some(layer.neighbours(cx, shared.input, x.values.view()));
        }
        let (y, attention) = self.attention.forward(cx, x, shared);
        // Inference frees it here, because the feed-forward is the peak of a layer's memory.
        let attention = cx.training().then_some(attention);
        let (y, feed_forward) = self.feed_forward.forward(cx, y);
        let (out, convolution) = match self.convolution.as_ref().zip(neighbours) {
            Some((layer, neighbours)) => {
                let (out, saved) = layer.forward(cx, neighbours, y.finish(cx).view());
                (out.into(), Some(saved))
            }
            None => (y, None),
        };
        let saved = attention.zip(feed_forward);
        (out, saved.map(|(attention, feed_forward)| LayerSaved { attention, feed_forward, convolution }))
    }

    /// Returns the gradient of `x`, and adds to `d_offsets`.
    pub fn backward<B: Training>(
        &self,
        cx: &Context<B>,
        grads: &mut Gradients<B>,
        saved: LayerSaved<B>,
        shared: &Shared<B>,
        d_out: Matrix<B>,
        d_offsets: Option<&mut Matrix<B>>,
    ) -> Matrix<B> {
        let convolved = self.convolution.as_ref().zip(saved.convolution);
        let (d_convolved, d_y) =
            convolved.map(|(layer, saved)| layer.backward(cx, grads, saved, shared.input, d_out.view())).unzip();
        let d_y = self.feed_forward.backward(cx, grads, saved.feed_forward, d_y.unwrap_or(d_out));
        let mut d_x = self.attention.backward(cx, grads, saved.attention, shared, d_y, d_offsets);
        if let Some(d_convolved) = d_convolved {
            cx.backend.copy(d_convolved.row_range(0..d_x.rows()), 1.0, Write::Add, d_x.view_mut());
        }
        d_x
    }
}
