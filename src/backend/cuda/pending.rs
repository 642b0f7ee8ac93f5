use super::Cuda;
use super::memory::Buffer;
use crate::backend::*;
use crate::error::{Error, Result};

pub fn linear_input_gradient(_: &Cuda, _: Mat<Cuda>, _: Mat<Cuda>, _: Write, _: MatMut<Cuda>) -> Result<()> {
    Err(Error::new("no CUDA kernel for linear_input_gradient yet"))
}

pub fn linear_weight_gradient(_: &Cuda, _: Mat<Cuda>, _: Mat<Cuda>, _: MatMut<Cuda>) -> Result<()> {
    Err(Error::new("no CUDA kernel for linear_weight_gradient yet"))
}

pub fn sum_rows(_: &Cuda, _: Mat<Cuda>, _: MatMut<Cuda>) -> Result<()> {
    Err(Error::new("no CUDA kernel for sum_rows yet"))
}

pub fn scatter_add(_: &Cuda, _: Mat<Cuda>, _: &Buffer<u32>, _: MatMut<Cuda>) -> Result<()> {
    Err(Error::new("no CUDA kernel for scatter_add yet"))
}

pub fn gelu_backward(_: &Cuda, _: Mat<Cuda>, _: MatMut<Cuda>) -> Result<()> {
    Err(Error::new("no CUDA kernel for gelu_backward yet"))
}

pub fn layer_norm_backward(
    _: &Cuda,
    _: Mat<Cuda>,
    _: Norm<Cuda>,
    _: Mat<Cuda>,
    _: MatMut<Cuda>,
    _: MatMut<Cuda>,
) -> Result<()> {
    Err(Error::new("no CUDA kernel for layer_norm_backward yet"))
}

pub fn self_attention_backward(_: &Cuda, _: SelfAttention<Cuda>, _: Mat<Cuda>, _: MatMut<Cuda>) -> Result<()> {
    Err(Error::new("no CUDA kernel for self_attention_backward yet"))
}

pub fn softmax_loss(_: &Cuda, _: MatMut<Cuda>, _: Targets<Cuda>, _: f32, _: MatMut<Cuda>) -> Result<()> {
    Err(Error::new("no CUDA kernel for softmax_loss yet"))
}

pub fn sum_squares(_: &Cuda, _: Mat<Cuda>, _: MatMut<Cuda>) -> Result<()> {
    Err(Error::new("no CUDA kernel for sum_squares yet"))
}

pub fn sum_squares_rows(_: &Cuda, _: Mat<Cuda>, _: &Buffer<u32>, _: MatMut<Cuda>) -> Result<()> {
    Err(Error::new("no CUDA kernel for sum_squares_rows yet"))
}

pub fn adam(_: &Cuda, _: AdamStep, _: AdamState<Cuda>) -> Result<()> {
    Err(Error::new("no CUDA kernel for adam yet"))
}

pub fn adam_rows(_: &Cuda, _: AdamStep, _: &Buffer<u32>, _: AdamState<Cuda>) -> Result<()> {
    Err(Error::new("no CUDA kernel for adam_rows yet"))
}
