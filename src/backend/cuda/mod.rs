//! NVIDIA GPUs, through the driver and the handwritten kernels in `kernels/`.
//!
//! A `#[repr(C)]` structure in this folder mirrors a kernel's arguments field by field, and a tile size its constant.

mod attention;
mod card;
mod compile;
mod elementwise;
mod launch;
mod linear;
mod memory;
mod recurrent;
#[cfg(all(test, target_os = "linux"))]
mod tests;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::{self, ThreadId};

use self::card::Card;
use self::launch::Kernels;
use self::linear::{NarrowMatrix, TensorFormat};
use self::memory::Buffer;
use super::{
    Backend, BiGru, Biaffine, Chain, Choice, Convolution, Dropout, Epilogue, Lstm, Mat, MatMut, Norm, Precision,
    Rectifier, SelfAttention, Sequences, Sweep, SweepOutput, Weight, Write,
};
use crate::error::{Error, Result};

pub struct Cuda {
    card: Arc<Card>,
    kernels: Kernels,
    precision: Precision,
    tensor_format: Option<TensorFormat>,
    /// Each thread's first failure since its last download. Were there one for all, a thread could take another's, and
    /// leave that one to download results that were never computed.
    failures: Mutex<HashMap<ThreadId, Error>>,
}

impl Cuda {
    /// Opens the card numbered `ordinal` and loads the kernels, compiling them unless they are cached.
    pub fn open(ordinal: usize, precision: Precision) -> Result<Self> {
        let tensor_format = match precision {
            Precision::F32 => None,
            Precision::Bf16 => Some(TensorFormat::BF16),
            Precision::F16 => Some(TensorFormat::F16),
            Precision::Int8 => {
                return Err(
                    Error::usage("the GPU kernels do not compute in int8").help("use --precision f32, bf16 or f16")
                );
            }
        };
        let card = Arc::new(Card::open(ordinal)?);
        let kernels = Kernels::load(&card)?;
        Ok(Self { card, kernels, precision, tensor_format, failures: Mutex::default() })
    }

    /// Whether there is a driver that shows a card. Opening it may still fail, and say why.
    pub fn is_present() -> bool {
        card::any_present()
    }

    fn failures(&self) -> MutexGuard<'_, HashMap<ThreadId, Error>> {
        self.failures.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Does `work` unless this thread has a failure waiting, and keeps its failure for the next download.
    fn attempt<T>(&self, work: impl FnOnce() -> Result<T>) -> Option<T> {
        let thread = thread::current().id();
        if self.failures().contains_key(&thread) {
            return None;
        }
        let outcome = self.card.bind().map_err(Error::from).and_then(|()| work());
        outcome.map_err(|failure| self.failures().insert(thread, failure)).ok()
    }

    fn no_kernel(&self, operation: &str) {
        self.attempt::<()>(|| Err(Error::new(format!("no CUDA kernel for {operation} yet"))));
    }

    /// Hands over this thread's waiting failure, after which it may work again.
    fn begin_download(&self) -> Result<()> {
        self.failures().remove(&thread::current().id()).map_or(Ok(()), Err)?;
        Ok(self.card.bind()?)
    }
}

impl Backend for Cuda {
    type Floats = Buffer<f32>;
    type Ints = Buffer<u32>;
    type Prepared = OnceLock<NarrowMatrix>;

    fn name(&self) -> String {
        format!("{} ({}, {})", self.card.facts.name, self.card.facts.architecture(), self.precision)
    }

    fn alloc(&self, len: usize) -> Self::Floats {
        self.attempt(|| Buffer::new(&self.card, len)).unwrap_or_else(|| Buffer::lost(&self.card, len))
    }

    fn upload(&self, values: &[f32]) -> Self::Floats {
        self.attempt(|| Buffer::from_host(&self.card, values)).unwrap_or_else(|| Buffer::lost(&self.card, values.len()))
    }

    fn upload_ints(&self, values: &[u32]) -> Self::Ints {
        self.attempt(|| Buffer::from_host(&self.card, values)).unwrap_or_else(|| Buffer::lost(&self.card, values.len()))
    }

    fn download(&self, x: Mat<Self>) -> Result<Vec<f32>> {
        self.begin_download()?;
        let shape = x.shape;
        let mut values = x.data.to_host(shape.offset.min(shape.end())..shape.end())?;
        if shape.stride != shape.cols {
            values = (0..shape.rows).flat_map(|row| &values[row * shape.stride..][..shape.cols]).copied().collect();
        }
        Ok(values)
    }

    fn download_ints(&self, x: &Self::Ints) -> Result<Vec<u32>> {
        self.begin_download()?;
        x.to_host(0..x.len())
    }

    fn zero(&self, out: MatMut<Self>) {
        self.attempt(|| elementwise::zero(self, out));
    }

    fn copy(&self, x: Mat<Self>, scale: f32, write: Write, out: MatMut<Self>) {
        self.attempt(|| elementwise::copy(self, x, scale, write, out));
    }

    fn gather(&self, table: Mat<Self>, rows: &Self::Ints, write: Write, out: MatMut<Self>) {
        self.attempt(|| elementwise::gather(self, table, rows, write, out));
    }

    fn sum_sequences(&self, x: Mat<Self>, sequences: &Sequences<Self>, out: MatMut<Self>) {
        self.attempt(|| elementwise::sum_sequences(self, x, sequences, out));
    }

    fn dropout(&self, dropout: Dropout, x: MatMut<Self>) {
        self.attempt(|| elementwise::dropout(self, dropout, x));
    }

    fn linear(&self, x: Mat<Self>, weight: Weight<Self>, epilogue: Epilogue<Self>, out: MatMut<Self>) {
        self.attempt(|| linear::linear(self, x, weight, epilogue, out));
    }

    fn gelu(&self, x: Mat<Self>, out: MatMut<Self>) {
        self.attempt(|| elementwise::gelu(self, x, out));
    }

    fn layer_norm(&self, x: Mat<Self>, norm: Norm<Self>, out: MatMut<Self>) {
        self.attempt(|| elementwise::layer_norm(self, x, norm, out));
    }

    fn self_attention(&self, attention: SelfAttention<Self>, out: MatMut<Self>) {
        self.attempt(|| attention::self_attention(self, attention, out));
    }

    fn bigru(&self, gru: BiGru<Self>, states: MatMut<Self>, saved: Option<MatMut<Self>>) {
        self.attempt(|| recurrent::bigru(self, gru, states, saved));
    }

    fn lstm(&self, _: &Lstm<Self>, _: MatMut<Self>, _: MatMut<Self>, _: Option<MatMut<Self>>) {
        self.no_kernel("lstm");
    }

    fn convolve(&self, _: &Convolution<Self>, _: Mat<Self>, _: &Rectifier<Self>, _: MatMut<Self>) {
        self.no_kernel("convolve");
    }

    fn sum_bags(&self, _: Mat<Self>, _: &Self::Ints, _: &Sequences<Self>, _: MatMut<Self>) {
        self.no_kernel("sum_bags");
    }

    fn max_pool(&self, _: Mat<Self>, _: &Sequences<Self>, _: MatMut<Self>) {
        self.no_kernel("max_pool");
    }

    fn crf_viterbi(&self, _: Chain<Self>, _: Mat<Self>, _: &mut Self::Ints) {
        self.no_kernel("the CRF");
    }

    fn crf_marginals(&self, _: Chain<Self>, _: Mat<Self>, _: MatMut<Self>) {
        self.no_kernel("the CRF");
    }

    fn span_scores(&self, _: Biaffine<Self>, _: MatMut<Self>) {
        self.no_kernel("the span head");
    }

    fn decoder(
        &self,
        sweep: Sweep<Self>,
        choice: Option<Choice<Self>>,
        labels: &mut Self::Ints,
        out: SweepOutput<Self>,
    ) {
        self.attempt(|| recurrent::decoder(self, sweep, choice, labels, out));
    }

    fn decoder_beam(&self, sweep: Sweep<Self>, choice: Choice<Self>, width: usize, labels: &mut Self::Ints) {
        self.attempt(|| recurrent::decoder_beam(self, sweep, choice, width, labels));
    }
}
