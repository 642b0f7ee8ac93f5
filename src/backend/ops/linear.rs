//! Dense layers: a matmul with a weight, and what is fused into it.

use crate::backend::{Backend, Mat};

/// A matrix of `[outputs, inputs]`.
pub struct Weight<'a, B: Backend> {
    pub values: Mat<'a, B>,
    /// Given only if `values` will never change; it then belongs to this weight alone.
    pub prepared: Option<&'a B::Prepared>,
}

/// What a product becomes on its way out. Biases are views of one row.
pub enum Epilogue<'a, B: Backend> {
    /// `out = product`.
    Set,
    /// `out += product`.
    Add,
    /// `out = product + bias`.
    Bias(Mat<'a, B>),
    /// `out = gelu(product + bias)`.
    BiasGelu(Mat<'a, B>),
    /// `out = product + residual`.
    Residual(Mat<'a, B>),
    /// `out = product + bias + residual`.
    BiasResidual { bias: Mat<'a, B>, residual: Mat<'a, B> },
}

impl<'a, B: Backend> Epilogue<'a, B> {
    pub fn residual(self) -> Option<Mat<'a, B>> {
        match self {
            Self::Residual(residual) | Self::BiasResidual { residual, .. } => Some(residual),
            Self::Set | Self::Add | Self::Bias(_) | Self::BiasGelu(_) => None,
        }
    }
}

/// A dense layer that has a bias.
pub struct Dense<'a, B: Backend> {
    pub weight: Weight<'a, B>,
    pub bias: Mat<'a, B>,
}

/// Two dense layers, with GELU between them.
pub struct FeedForward<'a, B: Backend> {
    pub first: Weight<'a, B>,
    /// That of the first layer.
    pub bias: Mat<'a, B>,
    pub second: Weight<'a, B>,
    /// That of the second layer.
    pub epilogue: Epilogue<'a, B>,
}

impl<'a, B: Backend> FeedForward<'a, B> {
    /// The two layers with a residual connection around them.
    pub fn around(residual: Mat<'a, B>, [first, second]: [Dense<'a, B>; 2]) -> Self {
        let epilogue = Epilogue::BiasResidual { bias: second.bias, residual };
        Self { first: first.weight, bias: first.bias, second: second.weight, epilogue }
    }
}

copy_for_any_backend!(Weight, Epilogue);
