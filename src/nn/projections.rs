//! Dense layers that read the same input and write side by side.

use std::ops::Range;

use super::{Context, Gradients, Linear, ParamLayout};
use crate::backend::{Backend, Mat, MatMut, Matrix, Training, Write};

pub(super) struct Projections {
    parts: Vec<Linear>,
}

impl Projections {
    pub fn new(_layout: &mut ParamLayout, parts: Vec<Linear>) -> Self {
        Self { parts }
    }

    /// Each part, with its columns of the output.
    fn parts(&self) -> impl Iterator<Item = (&Linear, Range<usize>)> {
        self.parts.iter().scan(0, |end, part| {
            *end += part.outputs;
            Some((part, *end - part.outputs..*end))
        })
    }

    pub fn forward<B: Backend>(&self, cx: &Context<B>, x: Mat<B>) -> Matrix<B> {
        let mut out = cx.matrix(x.rows(), self.parts.iter().map(|part| part.outputs).sum());
        self.parts().for_each(|(part, columns)| part.forward_into(cx, x, out.columns_mut(columns)));
        out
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
        for (part, columns) in self.parts() {
            part.backward_into(cx, grads, x, d_out.columns(columns), Write::Add, d_x.reborrow());
        }
    }
}
