//! The CPU back end: SIMD kernels on all cores.
//!
//! Every sum has one order, whatever the batch and the number of threads.
#![allow(unsafe_code)]

mod arena;
mod attention;
mod bags;
mod convolution;
mod crf;
mod gemm;
mod norm;
mod optimiser;
mod pool;
mod recurrent;
mod rows;
mod seam;
mod simd;
#[cfg(feature = "train")]
mod skip_gram;
mod spans;
mod view;

use arena::{Arena, Block};
use pool::Pool;
pub use simd::Isa;
use simd::denormals::FlushDenormals;
#[cfg(feature = "train")]
pub use skip_gram::{SkipGram, SkipGramBatch, VectorTable};

use super::{SharedFloats, Timings};
use crate::error::Result;

pub struct Cpu {
    isa: Isa,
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
        Ok(Self { isa, pool: Pool::new(threads)?, arena: Arena::default(), timings: Timings::default() })
    }

    fn kernel(&self, name: &'static str, run: impl FnOnce()) {
        let _flush = FlushDenormals::new();
        self.timings.time(name, run);
    }
}

pub enum Floats {
    Own(Block),
    Shared(SharedFloats),
}

impl Floats {
    fn values(&self) -> &[f32] {
        match self {
            Self::Own(block) => block,
            Self::Shared(values) => (**values).as_ref(),
        }
    }

    fn values_mut(&mut self) -> &mut [f32] {
        match self {
            Self::Own(block) => block,
            Self::Shared(_) => panic!("adopted values are only ever read"),
        }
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
            let outcomes = [check::forward(&cpu, Tolerance::F32), check::training(&cpu)].concat();
            let failed: Vec<_> = outcomes.iter().filter(|outcome| !outcome.passed()).collect();
            assert!(!outcomes.is_empty() && failed.is_empty(), "{}: {failed:#?}", cpu.name());
        }
    }
}
