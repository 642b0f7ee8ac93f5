//! What the two halves of a layer share: the last dense layer, dropout, the residual connection and the norm.

use super::hidden::{Hidden, normalise_for};
use crate::backend::{Backend, Branch, Mat, MatMut, Matrix, Role, Training, Write};
use crate::nn::{Context, DropoutLayer, Gradients, Input, LayerNorm, Linear};

/// `post_norm(x + dropout(dense(f(pre_norm(x)))))`, where the caller computes `f`.
pub(super) struct Residual {
    pub dense: Linear,
    dropout: DropoutLayer,
    pre_norm: Option<LayerNorm>,
    pub post_norm: Option<LayerNorm>,
}

impl Residual {
    pub fn new(dense: Linear, dropout: DropoutLayer, norm: Option<LayerNorm>, is_pre_norm: bool) -> Self {
        let (pre_norm, post_norm) = if is_pre_norm { (norm, None) } else { (None, norm) };
        Self { dense, dropout, pre_norm, post_norm }
    }

    /// Applies `f`, which starts with a dense layer, to its input. Returns `x` too.
    pub fn branch<B: Backend, T>(
        &self,
        cx: &Context<B>,
        x: Hidden<B>,
        f: impl FnOnce(Input<B>) -> T,
    ) -> (Matrix<B>, T) {
        let Some(norm) = &self.pre_norm else { return x.read_by(cx, f) };
        let x = x.finish(cx);
        let (_, made) = normalise_for(cx, norm, Role::Operand, &x, f);
        (x, made)
    }

    /// The output, and in training the input of the post-norm if there is one.
    pub fn join<B: Backend>(&self, cx: &Context<B>, branch: Mat<B>, x: Mat<B>) -> (Hidden<'_, B>, Option<Matrix<B>>) {
        // With no post-norm the sum goes on through all layers and grows large, so it stays in f32.
        let mut sum = match self.post_norm {
            Some(_) => cx.activation(Role::Product, x.rows(), x.cols()),
            None => cx.matrix(x.rows(), x.cols()),
        };
        let Some(mask) = self.dropout.mask(cx) else {
            self.dense.forward_residual(cx, branch, x, sum.view_mut());
            return match &self.post_norm {
                Some(norm) if cx.training() => (norm.forward_as(cx, Role::Stream, sum.view()).into(), Some(sum)),
                norm => (Hidden { values: sum, norm: norm.as_ref() }, None),
            };
        };
        self.dense.forward_into(cx, branch, sum.view_mut());
        let Some(norm) = &self.post_norm else {
            cx.backend.dropout(mask, sum.view_mut());
            cx.backend.copy(x, 1.0, Write::Add, sum.view_mut());
            return (sum.into(), None);
        };
        let mut out = cx.activation(Role::Stream, x.rows(), x.cols());
        cx.backend.residual_norm(sum.view_mut(), mask, x, norm.norm(cx), out.view_mut());
        (out.into(), Some(sum))
    }

    /// Writes `d_branch`, and returns the gradient of `x`.
    pub fn join_backward<B: Training>(
        &self,
        cx: &Context<B>,
        grads: &mut Gradients<B>,
        (branch, sum): (Matrix<B>, Option<Matrix<B>>),
        d_out: Matrix<B>,
        d_branch: MatMut<B>,
    ) -> Matrix<B> {
        let mut d_dense = cx.activation(Role::Product, branch.rows(), self.dense.outputs);
        let dense = Branch { dropout: self.dropout.mask(cx), gradient: d_dense.view_mut() };
        let d_sum = match self.post_norm.as_ref().zip(sum) {
            Some((norm, sum)) => norm.backward_with(cx, grads, sum.view(), d_out.view(), Some(dense)),
            None => {
                dense.backward(cx.backend, d_out.view());
                d_out
            }
        };
        self.dense.backward_into(cx, grads, branch.view(), d_dense.view(), Write::Set, d_branch);
        d_sum
    }

    /// Adds to `d_x`. `f_backward` is given the input of `f`, and adds to that input's gradient.
    pub fn branch_backward<B: Training>(
        &self,
        cx: &Context<B>,
        grads: &mut Gradients<B>,
        x: Mat<B>,
        d_x: MatMut<B>,
        f_backward: impl FnOnce(&mut Gradients<B>, Mat<B>, MatMut<B>),
    ) {
        let Some(norm) = &self.pre_norm else { return f_backward(grads, x, d_x) };
        let mut d_normalised = Matrix::zeros(cx.backend, x.rows(), x.cols());
        f_backward(grads, norm.forward_as(cx, Role::Operand, x).view(), d_normalised.view_mut());
        cx.backend.copy(norm.backward(cx, grads, x, d_normalised.view()).view(), 1.0, Write::Add, d_x);
    }
}
