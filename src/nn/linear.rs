//! The dense layer.

use std::ops::Range;

use super::params::StackPart;
use super::{Context, Gradients, Init, Param, ParamLayout, Stack};
use crate::backend::{Backend, Dense, Epilogue, FeedForward, Mat, MatMut, Matrix, Normalised, Role, Training, Write};

/// What a dense layer reads. A back end may fuse a norm into the product.
pub enum Input<'a, B: Backend> {
    Ready(Mat<'a, B>),
    Normalised(Normalised<'a, B>),
}

impl<B: Backend> Input<'_, B> {
    fn rows(&self) -> usize {
        match self {
            Self::Ready(x) | Self::Normalised(Normalised { x, .. }) => x.rows(),
        }
    }
}

/// `y = x Wᵀ + b`.
#[derive(Clone, Copy)]
pub struct Linear {
    pub weight: Param,
    bias: Option<Param>,
    pub inputs: usize,
    pub outputs: usize,
}

impl Linear {
    pub fn new(layout: &mut ParamLayout, name: &str, inputs: usize, outputs: usize) -> Self {
        Self::with_bias(layout, name, inputs, outputs, Init::Constant(0.0))
    }

    pub fn with_bias(layout: &mut ParamLayout, name: &str, inputs: usize, outputs: usize, bias: Init) -> Self {
        let unbiased = Self::unbiased(layout, name, inputs, outputs);
        Self { bias: Some(layout.add(format!("{name}.bias"), &[outputs], bias)), ..unbiased }
    }

    pub fn unbiased(layout: &mut ParamLayout, name: &str, inputs: usize, outputs: usize) -> Self {
        let weight = layout.add(format!("{name}.weight"), &[outputs, inputs], Init::for_inputs(inputs));
        Self { weight, bias: None, inputs, outputs }
    }

    pub fn with_optional_bias(
        layout: &mut ParamLayout,
        name: &str,
        inputs: usize,
        outputs: usize,
        has_bias: bool,
    ) -> Self {
        if has_bias { Self::new(layout, name, inputs, outputs) } else { Self::unbiased(layout, name, inputs, outputs) }
    }

    pub fn forward<B: Backend>(&self, cx: &Context<B>, x: Mat<B>) -> Matrix<B> {
        let mut out = cx.matrix(x.rows(), self.outputs);
        self.forward_into(cx, x, out.view_mut());
        out
    }

    pub fn forward_as<B: Backend>(&self, cx: &Context<B>, role: Role, x: Input<B>) -> Matrix<B> {
        let mut out = cx.activation(role, x.rows(), self.outputs);
        match x {
            Input::Ready(x) => self.forward_into(cx, x, out.view_mut()),
            Input::Normalised(x) => {
                cx.backend.norm_linear(x, cx.weight(self.weight), self.epilogue(cx), out.view_mut())
            }
        }
        out
    }

    pub fn forward_into<B: Backend>(&self, cx: &Context<B>, x: Mat<B>, out: MatMut<B>) {
        cx.backend.linear(x, cx.weight(self.weight), self.epilogue(cx), out);
    }

    fn epilogue<'a, B: Backend>(&self, cx: &Context<'a, B>) -> Epilogue<'a, B> {
        self.bias.map_or(Epilogue::Set, |bias| Epilogue::Bias(cx.values(bias)))
    }

    /// `out += x Wᵀ`, for a layer without a bias.
    pub fn add_into<B: Backend>(&self, cx: &Context<B>, x: Mat<B>, out: MatMut<B>) {
        assert!(self.bias.is_none());
        cx.backend.linear(x, cx.weight(self.weight), Epilogue::Add, out);
    }

    /// `out = residual + self(x)`.
    pub fn forward_residual<B: Backend>(&self, cx: &Context<B>, x: Mat<B>, residual: Mat<B>, out: MatMut<B>) {
        let with_bias = |bias| Epilogue::BiasResidual { bias: cx.values(bias), residual };
        cx.backend.linear(x, cx.weight(self.weight), self.bias.map_or(Epilogue::Residual(residual), with_bias), out);
    }

    /// `x + second(gelu(self(x)))` for two layers with biases, keeping nothing for a backward pass.
    pub fn feed_forward<B: Backend>(&self, cx: &Context<B>, second: &Self, x: Input<B>) -> Matrix<B> {
        let layers =
            [self, second].map(|layer| Dense { weight: cx.weight(layer.weight), bias: cx.values(layer.bias()) });
        let mut out = cx.activation(Role::Product, x.rows(), second.outputs);
        match x {
            Input::Ready(x) => cx.backend.feed_forward(x, FeedForward::around(x, layers), out.view_mut()),
            Input::Normalised(x) => cx.backend.norm_feed_forward(x, layers, out.view_mut()),
        }
        out
    }

    fn bias(&self) -> Param {
        self.bias.expect("the layer has a bias")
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

/// Dense layers that read the same input and write side by side. On a GPU they are one product.
pub struct StackedLinear {
    parts: Vec<Linear>,
    weights: Stack,
    biases: Option<Stack>,
}

impl StackedLinear {
    pub fn new(layout: &mut ParamLayout, names: &[String], inputs: usize, outputs: usize, has_bias: bool) -> Self {
        let parts =
            names.iter().map(|name| Linear::with_optional_bias(layout, name, inputs, outputs, has_bias)).collect();
        Self::of(layout, parts)
    }

    pub fn of(layout: &mut ParamLayout, parts: Vec<Linear>) -> Self {
        let weights = layout.stack(parts.iter().map(|part| StackPart::Param(part.weight)));
        let biases = parts.iter().map(|part| part.bias.map_or(StackPart::Zeros(part.outputs), StackPart::Param));
        Self { weights, biases: parts.iter().any(|part| part.bias.is_some()).then(|| layout.stack(biases)), parts }
    }

    pub fn parts(&self) -> &[Linear] {
        &self.parts
    }

    pub fn outputs(&self) -> usize {
        self.parts.iter().map(|part| part.outputs).sum()
    }

    /// The whole as one layer, or else its parts, each with its columns of the output.
    fn products<B: Backend>(&self, cx: &Context<B>) -> Vec<(Linear, Range<usize>)> {
        let outputs = self.outputs();
        let bias = self.biases.and_then(|biases| cx.weights.whole(biases));
        match cx.weights.whole(self.weights) {
            Some(weight) => vec![(Linear { weight, bias, outputs, ..self.parts[0] }, 0..outputs)],
            None => self.with_columns().collect(),
        }
    }

    fn with_columns(&self) -> impl Iterator<Item = (Linear, Range<usize>)> {
        self.parts.iter().scan(0, |end, &part| {
            *end += part.outputs;
            Some((part, *end - part.outputs..*end))
        })
    }

    pub fn forward_into<B: Backend>(&self, cx: &Context<B>, x: Input<B>, mut out: MatMut<B>) {
        let products = self.products(cx);
        let x = match (x, &products[..]) {
            (Input::Normalised(x), [(whole, _)]) => {
                return cx.backend.norm_linear(x, cx.weight(whole.weight), whole.epilogue(cx), out);
            }
            (Input::Normalised(x), _) => x.write(cx.backend),
            (Input::Ready(x), _) => x,
        };
        for (layer, columns) in products {
            layer.forward_into(cx, x, out.columns(columns));
        }
    }

    /// Adds to `d_x`.
    pub fn backward<B: Training>(
        &self,
        cx: &Context<B>,
        grads: &mut Gradients<B>,
        x: Mat<B>,
        d_out: Mat<B>,
        mut d_x: MatMut<B>,
    ) {
        // The zeros that stand in for a part's bias must get no gradient.
        let lacks_a_bias = self.parts.iter().any(|part| part.bias.is_none());
        for (layer, columns) in self.products(cx) {
            let layer = Linear { bias: layer.bias.filter(|_| !lacks_a_bias), ..layer };
            layer.backward_into(cx, grads, x, d_out.columns(columns), Write::Add, d_x.reborrow());
        }
        for (part, columns) in self.with_columns().filter(|(part, _)| lacks_a_bias && part.bias.is_some()) {
            cx.backend.sum_rows(d_out.columns(columns), grads.of(part.bias()));
        }
    }
}
