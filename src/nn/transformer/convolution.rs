//! DeBERTa-v2's convolution beside its first layer, as a dense layer over each piece's neighbours.

use super::{ConvolutionSpec, TransformerInput, TransformerSpec};
use crate::backend::{Backend, Mat, Matrix, Role, Training, Write};
use crate::nn::{Context, DropoutLayer, Gradients, LayerNorm, Linear, ParamLayout};

pub(super) struct Convolution {
    dense: Linear,
    taps: usize,
    dropout: DropoutLayer,
    tanh: bool,
    norm: LayerNorm,
}

pub(super) struct ConvolutionSaved<B: Backend> {
    neighbours: Matrix<B>,
    before_activation: Matrix<B>,
    sum: Matrix<B>,
}

impl Convolution {
    pub fn new(layout: &mut ParamLayout, model: &TransformerSpec, spec: &ConvolutionSpec, dropout: f32) -> Self {
        Self {
            dense: Linear::new(layout, &spec.name, spec.taps * model.width, model.width),
            taps: spec.taps,
            dropout: DropoutLayer::new(&spec.name, dropout),
            tanh: spec.tanh,
            norm: model.norm(layout, &spec.norm, model.width),
        }
    }

    /// Each tap's columns among the neighbours, and the rows that it reads.
    fn taps<'a, B: Backend>(
        &self,
        input: &'a TransformerInput<B>,
    ) -> impl Iterator<Item = (std::ops::Range<usize>, &'a B::Ints)> {
        let (width, rows) =
            (self.dense.outputs, &input.neighbours[(input.neighbours.len() - self.taps) / 2..][..self.taps]);
        rows.iter().enumerate().map(move |(tap, rows)| (tap * width..(tap + 1) * width, rows))
    }

    /// For each row of `x`, the rows that the taps read, side by side.
    pub fn neighbours<B: Backend>(&self, cx: &Context<B>, input: &TransformerInput<B>, x: Mat<B>) -> Matrix<B> {
        let mut padded = Matrix::zeros(cx.backend, x.rows() + 1, x.cols());
        cx.backend.copy(x, 1.0, Write::Set, padded.row_range_mut(0..x.rows()));
        let mut neighbours = cx.activation(Role::Product, x.rows(), self.dense.inputs);
        for (columns, rows) in self.taps(input) {
            cx.backend.gather(padded.view(), rows, Write::Set, neighbours.columns_mut(columns));
        }
        neighbours
    }

    /// `y` is the layer's output.
    pub fn forward<B: Backend>(
        &self,
        cx: &Context<B>,
        neighbours: Matrix<B>,
        y: Mat<B>,
    ) -> (Matrix<B>, ConvolutionSaved<B>) {
        let (mut before_activation, mut sum) =
            (self.dense.forward(cx, neighbours.view()), cx.matrix(y.rows(), y.cols()));
        self.dropout.apply(cx, before_activation.view_mut());
        if self.tanh {
            cx.backend.tanh(before_activation.view(), sum.view_mut());
        } else {
            cx.backend.gelu(before_activation.view(), sum.view_mut());
        }
        cx.backend.copy(y, 1.0, Write::Add, sum.view_mut());
        (self.norm.forward_as(cx, Role::Stream, sum.view()), ConvolutionSaved { neighbours, before_activation, sum })
    }

    /// The gradients of `x`, with a spare row at its end, and of `y`.
    pub fn backward<B: Training>(
        &self,
        cx: &Context<B>,
        grads: &mut Gradients<B>,
        ConvolutionSaved { neighbours, before_activation, sum }: ConvolutionSaved<B>,
        input: &TransformerInput<B>,
        d_out: Mat<B>,
    ) -> (Matrix<B>, Matrix<B>) {
        let d_y = self.norm.backward(cx, grads, sum.view(), d_out);
        let mut d = sum;
        cx.backend.copy(d_y.view(), 1.0, Write::Set, d.view_mut());
        if self.tanh {
            cx.backend.tanh_backward(before_activation.view(), d.view_mut());
        } else {
            cx.backend.gelu_backward(before_activation.view(), d.view_mut());
        }
        self.dropout.apply(cx, d.view_mut());
        let d_neighbours = self.dense.backward(cx, grads, neighbours.view(), d.view());
        let mut d_padded = Matrix::zeros(cx.backend, d.rows() + 1, d.cols());
        for (columns, rows) in self.taps(input) {
            cx.backend.scatter_add(d_neighbours.columns(columns), rows, d_padded.view_mut());
        }
        (d_padded, d_y)
    }
}
