//! The CPU back end: SIMD kernels on all cores.
//!
//! Every sum has one order, whatever the batch and the number of threads.
#![allow(unsafe_code)]

mod activation;
mod arena;
mod attention;
mod bags;
mod cast;
mod convolution;
mod crf;
mod floats;
mod gemm;
mod norm;
mod ops;
mod optimiser;
#[cfg(feature = "cli")]
mod peak;
mod pool;
mod recurrent;
mod rotary;
mod rows;
mod simd;
#[cfg(feature = "train")]
mod skip_gram;
mod spans;
mod view;
mod work;

use arena::Arena;
use floats::Floats;
#[cfg(feature = "cli")]
pub use peak::{Peak, peak_memory};
use pool::Pool;
pub use simd::Isa;
use simd::Narrow;
use simd::denormals::FlushDenormals;
#[cfg(feature = "train")]
pub use skip_gram::{SkipGram, SkipGramBatch, VectorTable};

use super::{Precision, Timings, Work};
use crate::error::{Error, ErrorKind, Result};

pub struct Cpu {
    isa: Isa,
    /// Never `Auto`.
    precision: Precision,
    pool: Pool,
    arena: Arena,
    timings: Timings,
}

impl Cpu {
    /// On the chosen instruction set, with `threads` threads or one for each core.
    pub fn new(threads: Option<usize>) -> Result<Self> {
        Self::with_isa(Isa::chosen()?, threads)
    }

    pub fn with_isa(isa: Isa, threads: Option<usize>) -> Result<Self> {
        let threads = threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from));
        let (pool, arena, timings) = (Pool::new(threads)?, Arena::default(), Timings::default());
        Ok(Self { isa, precision: Precision::F32, pool, arena, timings })
    }

    pub fn in_precision(self, precision: Precision) -> Self {
        let precision = match (precision, self.isa.fastest_16_bits()) {
            (Precision::Auto, Some(Narrow::Bf16)) => Precision::Bf16,
            (Precision::Auto, Some(_)) => Precision::Int16,
            (Precision::Auto, None) => Precision::F32,
            (named, _) => named,
        };
        Self { precision, ..self }
    }

    /// In the format that `auto` gives a model whose file holds `stored`. None takes more memory than the file's.
    pub fn suiting(self, stored: Precision) -> Self {
        let is_half = matches!(stored, Precision::Bf16 | Precision::F16) && self.isa.fastest_16_bits().is_some();
        self.in_precision(if is_half { Precision::Auto } else { stored })
    }

    /// Whether int8 is faster here than f32.
    pub fn gains_by_int8(&self) -> bool {
        self.isa.kind() != simd::Kind::Portable
    }

    pub fn precision(&self) -> Precision {
        self.precision
    }

    /// Whether its precision applies to weights that change.
    pub fn can_train(&self) -> bool {
        self.precision == Precision::F32 || self.narrow().is_some_and(|format| format != Narrow::Int8)
    }

    pub fn require_training(&self) -> Result<()> {
        if self.can_train() {
            return Ok(());
        }
        let cause = match self.precision {
            Precision::Int8 => "int8 is for tagging only",
            Precision::F16 => "only a GPU trains in f16",
            _ => "this CPU has no bf16 instructions to train with",
        };
        Err(Error::new(cause)
            .help("leave out --precision, and it trains in the fastest format that the CPU has")
            .or_kind(ErrorKind::Device))
    }

    pub fn threads(&self) -> usize {
        self.pool.threads()
    }

    /// The most `f32` values of working memory that finished work has held.
    #[cfg(test)]
    pub fn peak_values(&self) -> usize {
        self.arena.free_values()
    }

    fn kernel(&self, name: &'static str, work: Work, run: impl FnOnce()) {
        let _flush = FlushDenormals::new();
        self.timings.time(name, work, run);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::Backend;
    use crate::backend::check::{self, Tolerance};

    #[test]
    fn every_kernel_agrees_with_the_reference_on_every_instruction_set() {
        for (isa, threads) in Isa::available().into_iter().zip([2, 3, 1].into_iter().cycle()) {
            let cpu = Cpu::with_isa(isa, Some(threads)).unwrap();
            let outcomes = check::all(&cpu, Tolerance::F32, &|_| true);
            let failed: Vec<_> = outcomes.iter().filter(|outcome| !outcome.passed()).collect();
            assert!(!outcomes.is_empty() && failed.is_empty(), "{}: {failed:#?}", cpu.name());
        }
    }

    #[test]
    fn low_precision_agrees_with_the_reference_on_every_instruction_set() {
        for isa in Isa::available() {
            for precision in [Precision::Bf16, Precision::F16, Precision::Int16, Precision::Int8] {
                let cpu = Cpu::with_isa(isa, Some(2)).unwrap().in_precision(precision);
                // Weights that are only stored in 16 bits meet nothing but the matmuls.
                let wanted = |name| cpu.narrow().is_some() || ["linear", "typed_linear", "convolve"].contains(&name);
                let outcomes = check::low_precision(&cpu, precision.into(), &wanted);
                let failed: Vec<_> = outcomes.iter().filter(|outcome| !outcome.passed()).collect();
                assert!(!outcomes.is_empty() && failed.is_empty(), "{}: {failed:#?}", cpu.name());
            }
        }
    }
}
