//! The LSTM, in one direction or both.

use super::{Context, DropoutLayer, Gradients, Init, Linear, Param, ParamLayout};
use crate::backend::{Backend, Direction, LSTM_SAVED, Lstm, Mat, MatMut, Matrix, Sequences, Training};

/// `h_i = [LSTM→(x)_i ; LSTM←(x)_i]` over packed sequences, for whichever directions it has.
pub struct LstmLayer {
    /// The input gates of each direction in turn, with the only bias.
    pub input: Linear,
    recurrent: Vec<(Direction, Param)>,
    /// One mask for each sequence and direction, on the state that enters the recurrent product.
    dropout: DropoutLayer,
    units: usize,
}

pub struct LstmSaved<B: Backend> {
    x: Matrix<B>,
    gates: Matrix<B>,
    steps: Matrix<B>,
}

impl LstmLayer {
    pub fn new(
        layout: &mut ParamLayout,
        name: &str,
        inputs: usize,
        units: usize,
        directions: &[Direction],
        recurrent_dropout: f32,
    ) -> Self {
        let gates = 4 * units * directions.len();
        let input = Linear::with_bias(layout, &format!("{name}.input"), inputs, gates, Init::ForgetGates { units });
        let recurrent = directions.iter().map(|&direction| {
            let side = if direction == Direction::Forward { "forward" } else { "backward" };
            (direction, layout.add(format!("{name}.{side}.weight"), &[4 * units, units], Init::for_inputs(units)))
        });
        let dropout = DropoutLayer::new(format!("{name}.recurrent"), recurrent_dropout);
        Self { input, recurrent: recurrent.collect(), dropout, units }
    }

    pub fn outputs(&self) -> usize {
        self.recurrent.len() * self.units
    }

    fn lstm<'a, B: Backend>(&self, cx: &Context<'a, B>, sequences: &'a Sequences<B>) -> Lstm<'a, B> {
        let sides = self.recurrent.iter().map(|&(direction, weight)| (direction, cx.weight(weight))).collect();
        Lstm { sides, sequences, dropout: self.dropout.mask(cx) }
    }

    pub fn forward<B: Backend>(
        &self,
        cx: &Context<B>,
        x: Matrix<B>,
        sequences: &Sequences<B>,
    ) -> (Matrix<B>, Option<LstmSaved<B>>) {
        let mut gates = self.input.forward(cx, x.view());
        let (states, steps) = self.sweep(cx, gates.view_mut(), sequences);
        (states, steps.map(|steps| LstmSaved { x, gates, steps }))
    }

    /// The rest of `forward`, after [`Self::input`]: the states, and in training what the steps saved.
    pub fn sweep<B: Backend>(
        &self,
        cx: &Context<B>,
        gates: MatMut<B>,
        sequences: &Sequences<B>,
    ) -> (Matrix<B>, Option<Matrix<B>>) {
        let mut states = cx.matrix(gates.rows(), self.outputs());
        let mut steps = cx.training().then(|| cx.matrix(gates.rows(), LSTM_SAVED * self.outputs()));
        cx.backend.lstm(&self.lstm(cx, sequences), gates, states.view_mut(), steps.as_mut().map(Matrix::view_mut));
        (states, steps)
    }

    pub fn backward<B: Training>(
        &self,
        cx: &Context<B>,
        grads: &mut Gradients<B>,
        saved: LstmSaved<B>,
        sequences: &Sequences<B>,
        d_states: Mat<B>,
    ) -> Matrix<B> {
        let (d, LstmSaved { x, gates: mut d_gates, steps }) = (self.units, saved);
        cx.backend.lstm_backward(&self.lstm(cx, sequences), steps.view(), d_states, d_gates.view_mut());
        for (side, &(_, weight)) in self.recurrent.iter().enumerate() {
            let states_before = steps.columns(LSTM_SAVED * d * side..LSTM_SAVED * d * side + d);
            let d_product = d_gates.columns(4 * d * side..4 * d * (side + 1));
            cx.backend.linear_weight_gradient(d_product, states_before, grads.of(weight));
        }
        self.input.backward(cx, grads, x.view(), d_gates.view())
    }
}
