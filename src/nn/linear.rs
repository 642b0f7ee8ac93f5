//! The dense layer.

use super::{Context, Gradients, Init, Layout, Param};
use crate::backend::{Backend, Epilogue, Mat, MatMut, Matrix, Training, Write};

/// `y = x Wᵀ + b`.
pub struct Linear {
    pub weight: Param,
    bias: Option<Param>,
    pub inputs: usize,
    pub outputs: usize,
}

impl Linear {
    pub fn new(layout: &mut Layout, name: &str, inputs: usize, outputs: usize) -> Self {
        Self::with_bias(layout, name, inputs, outputs, Init::Constant(0.0))
    }

    pub fn with_bias(layout: &mut Layout, name: &str, inputs: usize, outputs: usize, bias: Init) -> Self {
        let unbiased = Self::unbiased(layout, name, inputs, outputs);
        Self { bias: Some(layout.add(format!("{name}.bias"), &[outputs], bias)), ..unbiased }
    }

    pub fn unbiased(layout: &mut Layout, name: &str, inputs: usize, outputs: usize) -> Self {
        let weight = layout.add(format!("{name}.weight"), &[outputs, inputs], Init::for_inputs(inputs));
        Self { weight, bias: None, inputs, outputs }
    }

    pub fn forward<B: Backend>(&self, cx: &Context<B>, x: Mat<B>) -> Matrix<B> {
        let mut out = cx.matrix(x.rows(), self.outputs);
        self.forward_into(cx, x, out.view_mut());
        out
    }

    pub fn forward_into<B: Backend>(&self, cx: &Context<B>, x: Mat<B>, out: MatMut<B>) {
        let epilogue = self.bias.map_or(Epilogue::Set, |bias| Epilogue::Bias(cx.values(bias)));
        cx.backend.linear(x, cx.weight(self.weight), epilogue, out);
    }

    /// `out += x Wᵀ`, for a layer without a bias.
    pub fn add_into<B: Backend>(&self, cx: &Context<B>, x: Mat<B>, out: MatMut<B>) {
        assert!(self.bias.is_none());
        cx.backend.linear(x, cx.weight(self.weight), Epilogue::Add, out);
    }

    /// Forward with the epilogue that `fuse` makes from the bias.
    pub fn forward_fused<'a, B: Backend>(
        &self,
        cx: &Context<'a, B>,
        x: Mat<B>,
        fuse: impl FnOnce(Mat<'a, B>) -> Epilogue<'a, B>,
    ) -> Matrix<B> {
        let mut out = cx.matrix(x.rows(), self.outputs);
        let epilogue = fuse(cx.values(self.bias.expect("fused epilogues have a bias")));
        cx.backend.linear(x, cx.weight(self.weight), epilogue, out.view_mut());
        out
    }

    pub fn backward<B: Training>(
        &self,
        cx: &Context<B>,
        grads: &mut Gradients<B>,
        x: Mat<B>,
        d_out: Mat<B>,
    ) -> Matrix<B> {
        let mut d_x = cx.matrix(x.rows(), self.inputs);
        self.backward_into(cx, grads, x, d_out, Write::Set, d_x.view_mut());
        d_x
    }

    pub fn backward_into<B: Training>(
        &self,
        cx: &Context<B>,
        grads: &mut Gradients<B>,
        x: Mat<B>,
        d_out: Mat<B>,
        write: Write,
        d_x: MatMut<B>,
    ) {
        cx.backend.linear_weight_gradient(d_out, x, grads.of(self.weight));
        if let Some(bias) = self.bias {
            cx.backend.sum_rows(d_out, grads.of(bias));
        }
        cx.backend.linear_input_gradient(d_out, cx.values(self.weight), write, d_x);
    }
}
