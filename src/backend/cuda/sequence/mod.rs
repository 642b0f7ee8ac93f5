//! Launches of the kernels that walk along sequences: recurrent layers, decoders, convolutions and the heads.

mod recurrent;

pub use self::recurrent::{bigru, decoder, decoder_beam};
use super::Cuda;
use super::compile::embed;
use super::memory::Buffer;
use crate::backend::*;
use crate::error::{Error, Result};

/// The files in `kernels/` that this folder launches.
pub const SOURCES: &[(&str, &str)] = embed!["recurrent.cuh", "decoder.cu", "gru.cu"];

pub fn lstm(_: &Cuda, _: &Lstm<Cuda>, _: MatMut<Cuda>, _: MatMut<Cuda>, _: Option<MatMut<Cuda>>) -> Result<()> {
    Err(Error::new("no CUDA kernel for lstm yet"))
}

pub fn convolve(_: &Cuda, _: &Convolution<Cuda>, _: Mat<Cuda>, _: &Rectifier<Cuda>, _: MatMut<Cuda>) -> Result<()> {
    Err(Error::new("no CUDA kernel for convolve yet"))
}

pub fn sum_bags(_: &Cuda, _: Mat<Cuda>, _: &Buffer<u32>, _: &Sequences<Cuda>, _: MatMut<Cuda>) -> Result<()> {
    Err(Error::new("no CUDA kernel for sum_bags yet"))
}

pub fn max_pool(_: &Cuda, _: Mat<Cuda>, _: &Sequences<Cuda>, _: MatMut<Cuda>) -> Result<()> {
    Err(Error::new("no CUDA kernel for max_pool yet"))
}

pub fn crf_viterbi(_: &Cuda, _: Chain<Cuda>, _: Mat<Cuda>, _: &mut Buffer<u32>) -> Result<()> {
    Err(Error::new("no CUDA kernel for crf_viterbi yet"))
}

pub fn crf_marginals(_: &Cuda, _: Chain<Cuda>, _: Mat<Cuda>, _: MatMut<Cuda>) -> Result<()> {
    Err(Error::new("no CUDA kernel for crf_marginals yet"))
}

pub fn span_scores(_: &Cuda, _: Biaffine<Cuda>, _: MatMut<Cuda>) -> Result<()> {
    Err(Error::new("no CUDA kernel for span_scores yet"))
}

pub fn bigru_backward(
    _: &Cuda,
    _: BiGru<Cuda>,
    _: Mat<Cuda>,
    _: Mat<Cuda>,
    _: MatMut<Cuda>,
    _: MatMut<Cuda>,
) -> Result<()> {
    Err(Error::new("no CUDA kernel for bigru_backward yet"))
}

pub fn lstm_backward(_: &Cuda, _: &Lstm<Cuda>, _: Mat<Cuda>, _: Mat<Cuda>, _: MatMut<Cuda>) -> Result<()> {
    Err(Error::new("no CUDA kernel for lstm_backward yet"))
}

pub fn rectifier_backward(_: &Cuda, _: &Rectifier<Cuda>, _: Mat<Cuda>, _: Mat<Cuda>, _: MatMut<Cuda>) -> Result<()> {
    Err(Error::new("no CUDA kernel for rectifier_backward yet"))
}

pub fn convolve_backward(
    _: &Cuda,
    _: &Convolution<Cuda>,
    _: Mat<Cuda>,
    _: Mat<Cuda>,
    _: MatMut<Cuda>,
    _: Write,
    _: MatMut<Cuda>,
) -> Result<()> {
    Err(Error::new("no CUDA kernel for convolve_backward yet"))
}

pub fn sum_bags_backward(_: &Cuda, _: Mat<Cuda>, _: &Buffer<u32>, _: &Sequences<Cuda>, _: MatMut<Cuda>) -> Result<()> {
    Err(Error::new("no CUDA kernel for sum_bags_backward yet"))
}

pub fn max_pool_backward(_: &Cuda, _: Mat<Cuda>, _: &Sequences<Cuda>, _: Mat<Cuda>, _: MatMut<Cuda>) -> Result<()> {
    Err(Error::new("no CUDA kernel for max_pool_backward yet"))
}

pub fn decoder_backward(_: &Cuda, _: Sweep<Cuda>, _: Mat<Cuda>, _: SweepGradients<Cuda>) -> Result<()> {
    Err(Error::new("no CUDA kernel for decoder_backward yet"))
}

pub fn crf_loss(
    _: &Cuda,
    _: Chain<Cuda>,
    _: MatMut<Cuda>,
    _: Targets<Cuda>,
    _: f32,
    _: ChainOutput<Cuda>,
) -> Result<()> {
    Err(Error::new("no CUDA kernel for crf_loss yet"))
}

pub fn span_scores_backward(_: &Cuda, _: Biaffine<Cuda>, _: Mat<Cuda>, _: MatMut<Cuda>, _: MatMut<Cuda>) -> Result<()> {
    Err(Error::new("no CUDA kernel for span_scores_backward yet"))
}
