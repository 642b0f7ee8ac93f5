//! The layer that ModernBERT's token classifier has before its last: `norm(gelu(dense(x)))`.

use super::{PredictionHeadSpec, TransformerSpec};
use crate::backend::{Backend, Mat, MatMut, Matrix, Training};
use crate::nn::{Context, Gradients, LayerNorm, Linear, ParamLayout};

pub(super) struct PredictionHead {
    dense: Linear,
    norm: LayerNorm,
}

pub(super) struct PredictionHeadSaved<B: Backend> {
    x: Matrix<B>,
    before_gelu: Matrix<B>,
    after_gelu: Matrix<B>,
}

impl PredictionHead {
    pub fn new(layout: &mut ParamLayout, model: &TransformerSpec, spec: &PredictionHeadSpec) -> Self {
        let dense = Linear::with_optional_bias(layout, &spec.dense, model.width, model.width, spec.bias);
        Self { dense, norm: model.norm(layout, &spec.norm, model.width) }
    }

    pub fn forward<B: Backend>(&self, cx: &Context<B>, x: Matrix<B>, out: MatMut<B>) -> Option<PredictionHeadSaved<B>> {
        let (before_gelu, mut after_gelu) = (self.dense.forward(cx, x.view()), cx.matrix(x.rows(), x.cols()));
        cx.backend.gelu(before_gelu.view(), after_gelu.view_mut());
        cx.backend.layer_norm(after_gelu.view(), self.norm.norm(cx), out);
        cx.training().then_some(PredictionHeadSaved { x, before_gelu, after_gelu })
    }

    pub fn backward<B: Training>(
        &self,
        cx: &Context<B>,
        grads: &mut Gradients<B>,
        saved: PredictionHeadSaved<B>,
        d_out: Mat<B>,
    ) -> Matrix<B> {
        let mut d = self.norm.backward(cx, grads, saved.after_gelu.view(), d_out);
        cx.backend.gelu_backward(saved.before_gelu.view(), d.view_mut());
        self.dense.backward(cx, grads, saved.x.view(), d.view())
    }
}
