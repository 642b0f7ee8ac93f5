//! The first half of a layer: self-attention with its projections.

use super::hidden::Hidden;
use super::input::Picked;
use super::residual::Residual;
use super::{LayerSpec, TransformerInput, TransformerSpec};
use crate::backend::{Backend, Matrix, Role, RotaryAttention, SelfAttention, Training, Write};
use crate::nn::{Context, DropoutLayer, Gradients, Linear, ParamLayout, StackedLinear};

pub(super) struct Attention {
    qkv: StackedLinear,
    /// From relative positions to queries, and to keys.
    relative: [Option<Linear>; 2],
    width: usize,
    heads: usize,
    scale: f32,
    window: Option<usize>,
    rotary_base: Option<f32>,
    dropout: DropoutLayer,
    residual: Residual,
}

pub(super) struct AttentionSaved<B: Backend> {
    x: Matrix<B>,
    qkv: Matrix<B>,
    relative: Option<Matrix<B>>,
    attended: Matrix<B>,
    sum: Option<Matrix<B>>,
}

/// What a layer reads besides its input.
pub(super) struct Shared<'a, B: Backend> {
    pub input: &'a TransformerInput<B>,
    /// The output of the transformer's relative positions.
    pub offsets: Option<&'a Matrix<B>>,
    /// If given, the layer's output has only these rows, and nothing after attention is computed for the others.
    pub only: Option<&'a Picked<B>>,
}

impl Attention {
    /// `stream` names the layer's dropout masks.
    pub fn new(
        layout: &mut ParamLayout,
        model: &TransformerSpec,
        layer: &LayerSpec,
        stream: &str,
        dropout: f32,
    ) -> Self {
        let (spec, width) = (&layer.attention, model.width);
        let qkv = StackedLinear::new(layout, &spec.qkv, width, 3 * width / spec.qkv.len(), spec.bias);
        let mut dense = |name: &str| Linear::with_optional_bias(layout, name, width, width, spec.bias);
        let relative = spec.relative.each_ref().map(|name| {
            let shared = spec.qkv.iter().position(|own| Some(own) == name.as_ref());
            shared.map(|part| qkv.parts()[part]).or_else(|| name.as_deref().map(&mut dense))
        });
        let output = dense(&spec.output);
        let norm = spec.norm.as_ref().map(|name| model.norm(layout, name, width));
        let output_dropout = DropoutLayer::new(format!("{stream}.attention.output"), dropout);
        Self {
            qkv,
            relative,
            width,
            heads: model.heads,
            scale: model.attention_scale,
            window: spec.window,
            rotary_base: spec.rotary_base,
            dropout: DropoutLayer::new(format!("{stream}.attention.self"), dropout),
            residual: Residual::new(output, output_dropout, norm, layer.pre_norm),
        }
    }

    fn operation<'a, B: Backend>(
        &self,
        cx: &Context<B>,
        input: &'a TransformerInput<B>,
        qkv: &'a Matrix<B>,
        relative: &'a Option<Matrix<B>>,
    ) -> SelfAttention<'a, B> {
        let Self { heads, scale, window, .. } = *self;
        let (qkv, relative, dropout) = (qkv.view(), relative.as_ref().map(Matrix::view), self.dropout.mask(cx));
        SelfAttention { qkv, sequences: &input.windows, heads, scale, window, relative, dropout }
    }

    fn rotate<B: Backend>(&self, cx: &Context<B>, input: &TransformerInput<B>, qkv: &mut Matrix<B>, inverse: bool) {
        if let Some(base) = self.rotary_base {
            cx.backend.rotate(input.rotary(base, inverse), qkv.columns_mut(0..2 * self.width));
        }
    }

    /// For the queries, keys and values, or their gradient. The terms of relative positions are computed in f32.
    fn new_qkv<B: Backend>(&self, cx: &Context<B>, shared: &Shared<B>, rows: usize) -> Matrix<B> {
        match shared.offsets {
            Some(_) => cx.matrix(rows, 3 * self.width),
            None => cx.activation(Role::Qkv, rows, 3 * self.width),
        }
    }

    /// Each offset's query and key. Zeros stand for a term that the layer lacks.
    fn project_offsets<B: Backend>(&self, cx: &Context<B>, offsets: &Matrix<B>) -> Matrix<B> {
        let mut table = cx.matrix(offsets.rows(), 2 * self.width);
        for (part, projection) in self.relative.iter().enumerate() {
            let out = table.columns_mut(part * self.width..(part + 1) * self.width);
            match projection {
                Some(projection) => projection.forward_into(cx, offsets.view(), out),
                None => cx.backend.zero(out),
            }
        }
        table
    }

    pub fn forward<B: Backend>(
        &self,
        cx: &Context<B>,
        x: Hidden<B>,
        shared: &Shared<B>,
    ) -> (Hidden<'_, B>, AttentionSaved<B>) {
        let rows = x.values.rows();
        let mut qkv = self.new_qkv(cx, shared, rows);
        let (x, ()) = self.residual.branch(cx, x, |x| self.qkv.forward_into(cx, x, qkv.view_mut()));
        let relative = shared.offsets.map(|offsets| self.project_offsets(cx, offsets));
        // Rows that are still to be picked meet no matmul yet.
        let mut attended =
            cx.activation(if shared.only.is_some() { Role::Product } else { Role::Operand }, rows, self.width);
        if let Some(base) = self.rotary_base.filter(|_| !cx.training() && relative.is_none()) {
            let (Self { heads, scale, window, .. }, input) = (self, shared.input);
            let (qkv, rotary, sequences) = (qkv.view_mut(), input.rotary(base, false), &input.windows);
            let attention = RotaryAttention { qkv, rotary, sequences, heads: *heads, scale: *scale, window: *window };
            cx.backend.rotary_attention(attention, attended.view_mut());
        } else {
            self.rotate(cx, shared.input, &mut qkv, false);
            cx.backend.self_attention(self.operation(cx, shared.input, &qkv, &relative), attended.view_mut());
        }
        let (attended, picked) = match shared.only {
            Some(only) => (only.pick(cx, &attended), Some(only.pick(cx, &x))),
            None => (attended, None),
        };
        let (y, sum) = self.residual.join(cx, attended.view(), picked.as_ref().unwrap_or(&x).view());
        (y, AttentionSaved { x, qkv, relative, attended, sum })
    }

    /// Returns the gradient of `x`, and adds to `d_offsets`.
    pub fn backward<B: Training>(
        &self,
        cx: &Context<B>,
        grads: &mut Gradients<B>,
        saved: AttentionSaved<B>,
        shared: &Shared<B>,
        d_out: Matrix<B>,
        d_offsets: Option<&mut Matrix<B>>,
    ) -> Matrix<B> {
        // Gradients are added back to picked rows in f32.
        let mut d_attended = match shared.only {
            Some(_) => cx.matrix(d_out.rows(), self.width),
            None => cx.activation(Role::Product, d_out.rows(), self.width),
        };
        let mut d_x = self.residual.join_backward(cx, grads, (saved.attended, saved.sum), d_out, d_attended.view_mut());
        if let Some(only) = shared.only {
            [d_attended, d_x] = [d_attended, d_x].map(|d_picked| only.pick_backward(cx, &d_picked, saved.x.rows()));
        }
        let mut d_qkv = self.new_qkv(cx, shared, d_x.rows());
        let mut d_relative = saved.relative.as_ref().map(|table| cx.matrix(table.rows(), table.cols()));
        let operation = self.operation(cx, shared.input, &saved.qkv, &saved.relative);
        cx.backend.self_attention_backward(
            operation,
            d_attended.view(),
            d_qkv.view_mut(),
            d_relative.as_mut().map(Matrix::view_mut),
        );
        if let (Some(offsets), Some(d_relative), Some(d_offsets)) = (shared.offsets, d_relative, d_offsets) {
            for (part, projection) in self.relative.iter().enumerate() {
                let Some(projection) = projection else { continue };
                let d_part = d_relative.columns(part * self.width..(part + 1) * self.width);
                projection.backward_into(cx, grads, offsets.view(), d_part, Write::Add, d_offsets.view_mut());
            }
        }
        self.rotate(cx, shared.input, &mut d_qkv, true);
        self.residual.branch_backward(cx, grads, saved.x.view(), d_x.view_mut(), |grads, x, d_x| {
            self.qkv.backward(cx, grads, x, d_qkv.view(), d_x);
        });
        d_x
    }
}
