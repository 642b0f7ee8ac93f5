//! Layer normalisation.

use crate::backend::{Backend, Dropout, Mat, MatMut, Write};

pub struct Norm<'a, B: Backend> {
    pub gain: Mat<'a, B>,
    pub bias: Option<Mat<'a, B>>,
    pub epsilon: f32,
}

copy_for_any_backend!(Norm);

/// The term of a residual sum that went through dropout.
pub struct Branch<'a, B: Backend> {
    pub dropout: Option<Dropout>,
    pub gradient: MatMut<'a, B>,
}

impl<B: Backend> Branch<'_, B> {
    /// Writes its gradient, from that of the sum.
    pub fn backward(mut self, backend: &B, d_sum: Mat<B>) {
        backend.copy(d_sum, 1.0, Write::Set, self.gradient.reborrow());
        if let Some(dropout) = self.dropout {
            backend.dropout(dropout, self.gradient);
        }
    }
}

/// `out = layer_norm(x)`, still to be done by the operation that reads `out` first.
pub struct Normalised<'a, B: Backend> {
    pub x: Mat<'a, B>,
    pub norm: Norm<'a, B>,
    pub out: MatMut<'a, B>,
}

impl<'a, B: Backend> Normalised<'a, B> {
    /// Does it as an operation of its own, and gives `out`.
    pub fn write(mut self, backend: &B) -> Mat<'a, B> {
        backend.layer_norm(self.x, self.norm, self.out.reborrow());
        Mat { data: self.out.data, shape: self.out.shape }
    }

    pub fn reborrow(&mut self) -> Normalised<'_, B> {
        Normalised { x: self.x, norm: self.norm, out: self.out.reborrow() }
    }
}
