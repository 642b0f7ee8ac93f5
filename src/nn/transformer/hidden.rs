//! What one half of a layer hands to the next.

use crate::backend::{Backend, DType, MatMut, Matrix, Normalised, Role, Write};
use crate::nn::{Context, Input, LayerNorm};

/// At inference a post-norm is left to the dense layer that reads its output first, so that the two can be one kernel.
pub(super) struct Hidden<'a, B: Backend> {
    pub values: Matrix<B>,
    /// Still to be applied to `values`.
    pub norm: Option<&'a LayerNorm>,
}

impl<B: Backend> From<Matrix<B>> for Hidden<'_, B> {
    fn from(values: Matrix<B>) -> Self {
        Self { values, norm: None }
    }
}

impl<B: Backend> Hidden<'_, B> {
    /// Gives the states to a dense layer, and returns them with what it made.
    pub fn read_by<T>(self, cx: &Context<B>, layer: impl FnOnce(Input<B>) -> T) -> (Matrix<B>, T) {
        let Some(norm) = self.norm else {
            let made = layer(Input::Ready(self.values.view()));
            return (self.values, made);
        };
        normalise_for(cx, norm, Role::Stream, &self.values, layer)
    }

    pub fn finish(self, cx: &Context<B>) -> Matrix<B> {
        self.norm.map(|norm| norm.forward_as(cx, Role::Stream, self.values.view())).unwrap_or(self.values)
    }

    /// Like `finish`, in f32.
    pub fn finish_exactly(self, cx: &Context<B>) -> Matrix<B> {
        if self.norm.is_none() && self.values.view().dtype() == DType::F32 {
            return self.values;
        }
        let mut out = cx.matrix(self.values.rows(), self.values.cols());
        self.write(cx, 1.0, Write::Set, out.view_mut());
        out
    }

    /// `out (+)= weight · states`.
    pub fn write(&self, cx: &Context<B>, weight: f32, write: Write, out: MatMut<B>) {
        match self.norm {
            Some(norm) if weight == 1.0 && write == Write::Set => {
                cx.backend.layer_norm(self.values.view(), norm.norm(cx), out)
            }
            Some(norm) => cx.backend.copy(norm.forward(cx, self.values.view()).view(), weight, write, out),
            None => cx.backend.copy(self.values.view(), weight, write, out),
        }
    }
}

/// Gives `norm(x)` to a dense layer, and returns it with what the layer made.
pub(super) fn normalise_for<B: Backend, T>(
    cx: &Context<B>,
    norm: &LayerNorm,
    role: Role,
    x: &Matrix<B>,
    layer: impl FnOnce(Input<B>) -> T,
) -> (Matrix<B>, T) {
    let mut out = cx.activation(role, x.rows(), x.cols());
    let made = layer(Input::Normalised(Normalised { x: x.view(), norm: norm.norm(cx), out: out.view_mut() }));
    (out, made)
}
