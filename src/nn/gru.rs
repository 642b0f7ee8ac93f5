//! The bidirectional GRU, and the recurrent weights that it shares in form with the decoders.

use super::{Context, Gradients, Init, Linear, Param, ParamLayout};
use crate::backend::{Backend, BiGru, GRU_SAVED, Mat, Matrix, Recurrent, SAVED_STATE, Sequences, Training};

/// `W s + b` of a GRU, with room under `W` for an attention query's rows.
pub(super) struct RecurrentParams {
    weight: Param,
    bias: Param,
    units: usize,
}

impl RecurrentParams {
    pub fn new(layout: &mut ParamLayout, name: &str, units: usize, with_query: bool) -> Self {
        let rows = units * if with_query { 4 } else { 3 };
        let weight = layout.add(format!("{name}.weight"), &[rows, units], Init::for_inputs(units));
        Self { weight, bias: layout.add(format!("{name}.bias"), &[3 * units], Init::Constant(0.0)), units }
    }

    pub fn get<'a, B: Backend>(&self, cx: &Context<'a, B>) -> Recurrent<'a, B> {
        Recurrent { weight: cx.weight(self.weight), bias: cx.values(self.bias) }
    }

    /// All steps' gradients in one product, from the states that the sweep saved.
    pub fn backward<B: Training>(&self, cx: &Context<B>, grads: &mut Gradients<B>, saved: Mat<B>, d_product: Mat<B>) {
        let states_before = saved.columns(SAVED_STATE * self.units..(SAVED_STATE + 1) * self.units);
        cx.backend.linear_weight_gradient(d_product, states_before, grads.of(self.weight));
        cx.backend.sum_rows(d_product.columns(0..3 * self.units), grads.of(self.bias));
    }
}

/// `h_i = [GRU→(x)_i ; GRU←(x)_i]` over packed sequences.
pub struct BiGruLayer {
    /// The input gates of both directions, forward first.
    pub input: Linear,
    recurrent: [RecurrentParams; 2],
    units: usize,
}

pub struct BiGruSaved<B: Backend> {
    x: Matrix<B>,
    gates: Matrix<B>,
    steps: Matrix<B>,
}

impl BiGruLayer {
    pub fn new(layout: &mut ParamLayout, name: &str, inputs: usize, units: usize) -> Self {
        let input = Linear::new(layout, &format!("{name}.input"), inputs, 6 * units);
        let recurrent =
            ["forward", "backward"].map(|side| RecurrentParams::new(layout, &format!("{name}.{side}"), units, false));
        Self { input, recurrent, units }
    }

    pub fn outputs(&self) -> usize {
        2 * self.units
    }

    fn gru<'a, B: Backend>(&self, cx: &Context<'a, B>, gates: Mat<'a, B>, sequences: &'a Sequences<B>) -> BiGru<'a, B> {
        BiGru { gates, recurrent: self.recurrent.each_ref().map(|params| params.get(cx)), sequences }
    }

    pub fn forward<B: Backend>(
        &self,
        cx: &Context<B>,
        x: Matrix<B>,
        sequences: &Sequences<B>,
    ) -> (Matrix<B>, Option<BiGruSaved<B>>) {
        let gates = self.input.forward(cx, x.view());
        let (states, steps) = self.sweep(cx, gates.view(), sequences);
        (states, steps.map(|steps| BiGruSaved { x, gates, steps }))
    }

    /// The rest of `forward`, after [`Self::input`]: the states, and in training what the steps saved.
    pub fn sweep<B: Backend>(
        &self,
        cx: &Context<B>,
        gates: Mat<B>,
        sequences: &Sequences<B>,
    ) -> (Matrix<B>, Option<Matrix<B>>) {
        let mut states = cx.matrix(gates.rows(), self.outputs());
        let mut steps = cx.training().then(|| cx.matrix(gates.rows(), 2 * GRU_SAVED * self.units));
        cx.backend.bigru(self.gru(cx, gates, sequences), states.view_mut(), steps.as_mut().map(Matrix::view_mut));
        (states, steps)
    }

    pub fn backward<B: Training>(
        &self,
        cx: &Context<B>,
        grads: &mut Gradients<B>,
        saved: BiGruSaved<B>,
        sequences: &Sequences<B>,
        d_states: Mat<B>,
    ) -> Matrix<B> {
        let d = self.units;
        let [mut d_gates, mut d_products] = [(); 2].map(|()| cx.matrix(d_states.rows(), 6 * d));
        let gru = self.gru(cx, saved.gates.view(), sequences);
        cx.backend.bigru_backward(gru, saved.steps.view(), d_states, d_gates.view_mut(), d_products.view_mut());
        for (side, params) in self.recurrent.iter().enumerate() {
            let steps = saved.steps.columns(GRU_SAVED * d * side..GRU_SAVED * d * (side + 1));
            params.backward(cx, grads, steps, d_products.columns(3 * d * side..3 * d * (side + 1)));
        }
        self.input.backward(cx, grads, saved.x.view(), d_gates.view())
    }
}
