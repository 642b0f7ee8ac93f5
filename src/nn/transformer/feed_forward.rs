//! The second half of a layer: two dense layers, with GELU or GeGLU between them.

use super::hidden::Hidden;
use super::residual::Residual;
use super::{LayerSpec, TransformerSpec};
use crate::backend::{Backend, Matrix, Role, Training, Write};
use crate::nn::{Context, DropoutLayer, Gradients, Linear, ParamLayout};

pub(super) struct FeedForward {
    intermediate: Linear,
    gated: bool,
    bias: bool,
    residual: Residual,
}

pub(super) struct FeedForwardSaved<B: Backend> {
    x: Matrix<B>,
    before_activation: Matrix<B>,
    sum: Option<Matrix<B>>,
}

impl FeedForward {
    /// `stream` names the layer's dropout masks.
    pub fn new(
        layout: &mut ParamLayout,
        model: &TransformerSpec,
        layer: &LayerSpec,
        stream: &str,
        dropout: f32,
    ) -> Self {
        let (spec, width) = (&layer.feed_forward, model.width);
        let outputs = if spec.gated { 2 * spec.size } else { spec.size };
        let intermediate = Linear::with_optional_bias(layout, &spec.intermediate, width, outputs, spec.bias);
        let output = Linear::with_optional_bias(layout, &spec.output, spec.size, width, spec.bias);
        let (norm, dropout) =
            (model.norm(layout, &spec.norm, width), DropoutLayer::new(format!("{stream}.output"), dropout));
        let residual = Residual::new(output, dropout, Some(norm), layer.pre_norm);
        Self { intermediate, gated: spec.gated, bias: spec.bias, residual }
    }

    fn activate<B: Backend>(&self, cx: &Context<B>, x: &Matrix<B>) -> Matrix<B> {
        let mut out = cx.activation(Role::Operand, x.rows(), self.residual.dense.inputs);
        if self.gated {
            cx.backend.geglu(x.view(), out.view_mut());
        } else {
            cx.backend.gelu(x.view(), out.view_mut());
        }
        out
    }

    pub fn forward<B: Backend>(&self, cx: &Context<B>, x: Hidden<B>) -> (Hidden<'_, B>, Option<FeedForwardSaved<B>>) {
        // At inference BERT's form is one operation of the back end.
        if let Some(norm) = self.residual.post_norm.as_ref().filter(|_| !cx.training() && self.bias && !self.gated) {
            let (_, sum) = x.read_by(cx, |x| self.intermediate.feed_forward(cx, &self.residual.dense, x));
            return (Hidden { values: sum, norm: Some(norm) }, None);
        }
        let (x, before_activation) =
            self.residual.branch(cx, x, |x| self.intermediate.forward_as(cx, Role::Product, x));
        let (out, sum) = self.residual.join(cx, self.activate(cx, &before_activation).view(), x.view());
        (out, cx.training().then_some(FeedForwardSaved { x, before_activation, sum }))
    }

    pub fn backward<B: Training>(
        &self,
        cx: &Context<B>,
        grads: &mut Gradients<B>,
        FeedForwardSaved { x, before_activation, sum }: FeedForwardSaved<B>,
        d_out: Matrix<B>,
    ) -> Matrix<B> {
        // Computed again, since keeping it would add a third to what a layer saves.
        let activated = self.activate(cx, &before_activation);
        let mut d = cx.activation(Role::Product, x.rows(), activated.cols());
        let mut d_x = self.residual.join_backward(cx, grads, (activated, sum), d_out, d.view_mut());
        if self.gated {
            let d_activated =
                std::mem::replace(&mut d, cx.activation(Role::Product, x.rows(), before_activation.cols()));
            cx.backend.geglu_backward(before_activation.view(), d_activated.view(), d.view_mut());
        } else {
            cx.backend.gelu_backward(before_activation.view(), d.view_mut());
        }
        self.residual.branch_backward(cx, grads, x.view(), d_x.view_mut(), |grads, x, d_x| {
            self.intermediate.backward_into(cx, grads, x, d.view(), Write::Add, d_x);
        });
        d_x
    }
}
