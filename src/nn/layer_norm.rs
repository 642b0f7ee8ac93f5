//! LayerNorm.

use super::{Context, Gradients, Init, Param, ParamLayout};
use crate::backend::{Backend, Branch, Mat, Matrix, Norm, Role, Training};

/// `y = gain · (x − mean) / √(variance + ε) + bias`, row by row.
pub struct LayerNorm {
    gain: Param,
    bias: Option<Param>,
    epsilon: f32,
}

impl LayerNorm {
    pub fn new(layout: &mut ParamLayout, name: &str, size: usize, epsilon: f32, has_bias: bool) -> Self {
        let gain = layout.add(format!("{name}.weight"), &[size], Init::Constant(1.0));
        Self { gain, bias: has_bias.then(|| layout.add(format!("{name}.bias"), &[size], Init::Constant(0.0))), epsilon }
    }

    pub(super) fn norm<'a, B: Backend>(&self, cx: &Context<'a, B>) -> Norm<'a, B> {
        Norm { gain: cx.values(self.gain), bias: self.bias.map(|bias| cx.values(bias)), epsilon: self.epsilon }
    }

    pub fn forward<B: Backend>(&self, cx: &Context<B>, x: Mat<B>) -> Matrix<B> {
        let mut out = cx.matrix(x.rows(), x.cols());
        cx.backend.layer_norm(x, self.norm(cx), out.view_mut());
        out
    }

    pub fn forward_as<B: Backend>(&self, cx: &Context<B>, role: Role, x: Mat<B>) -> Matrix<B> {
        let mut out = cx.activation(role, x.rows(), x.cols());
        cx.backend.layer_norm(x, self.norm(cx), out.view_mut());
        out
    }

    pub fn backward<B: Training>(
        &self,
        cx: &Context<B>,
        grads: &mut Gradients<B>,
        x: Mat<B>,
        d_out: Mat<B>,
    ) -> Matrix<B> {
        self.backward_with(cx, grads, x, d_out, None)
    }

    /// Also writes the gradient of a `branch`, if `x` is a residual sum.
    pub fn backward_with<B: Training>(
        &self,
        cx: &Context<B>,
        grads: &mut Gradients<B>,
        x: Mat<B>,
        d_out: Mat<B>,
        branch: Option<Branch<B>>,
    ) -> Matrix<B> {
        let (mut d_x, is_trained) = (cx.matrix(x.rows(), x.cols()), grads.is_trained(self.gain));
        let mut unused = (!is_trained).then(|| Matrix::zeros(cx.backend, 1, x.cols()));
        let d_gain = unused.as_mut().map_or_else(|| grads.of(self.gain), Matrix::view_mut);
        match branch {
            Some(branch) => {
                cx.backend.residual_norm_backward(x, self.norm(cx), d_out, [d_x.view_mut(), d_gain], branch)
            }
            None => cx.backend.layer_norm_backward(x, self.norm(cx), d_out, d_x.view_mut(), d_gain),
        }
        if let Some(bias) = self.bias.filter(|_| is_trained) {
            cx.backend.sum_rows(d_out, grads.of(bias));
        }
        d_x
    }
}
