//! The GPU that `auto` may open, and whether a job is long enough to repay that.

use std::sync::OnceLock;

use super::Opened;
use crate::backend::Precision;
#[cfg(feature = "cuda")]
use crate::backend::cuda::Cuda;
use crate::error::{Error, Result};

// These are round estimates and not measurements, so that the same job always takes the same device.
const THREAD_FLOPS: f64 = 50e9;
/// To start the driver and to upload a model.
const OPENING_SECONDS: f64 = 2.0;
/// The same, after compiling the kernels and checking them.
const FIRST_OPENING_SECONDS: f64 = 20.0;

/// The first GPU, not yet opened.
pub(crate) struct SpareGpu {
    precision: Precision,
    cpu_threads: usize,
    must_compile: OnceLock<bool>,
}

impl SpareGpu {
    /// Whether the CPU would take longer over this many operations than it takes to open the GPU.
    pub(super) fn repays(&self, flops: f64) -> bool {
        let seconds = flops / (self.cpu_threads as f64 * THREAD_FLOPS);
        seconds > OPENING_SECONDS && (seconds > FIRST_OPENING_SECONDS || !self.must_compile.get_or_init(must_compile))
    }

    /// Runs a job of this many operations on the GPU, if that pays and the GPU passes its check. `None` leaves the job
    /// to the CPU. It does so too if the GPU fails or runs out of memory while the job `can_restart`.
    pub(crate) fn attempt<T>(
        &self,
        flops: f64,
        job: impl FnOnce(Opened) -> Result<T>,
        can_restart: impl FnOnce() -> bool,
    ) -> Option<Result<T>> {
        let gpu = self.repays(flops).then(|| self.open())??;
        let health = gpu.health();
        match job(gpu) {
            Err(error) if (error.is_out_of_memory() || health.fault().is_some()) && can_restart() => {
                warn_of_fallback(&error);
                None
            }
            outcome => Some(outcome),
        }
    }
}

#[cfg(feature = "cuda")]
impl SpareGpu {
    pub(super) fn find(precision: Precision, cpu_threads: usize) -> Option<Self> {
        let may_serve = !precision.is_for_cpu_only() && Cuda::has_driver();
        may_serve.then(|| Self { precision, cpu_threads, must_compile: OnceLock::new() })
    }

    pub(super) fn open(&self) -> Option<Opened> {
        self.open_then(Cuda::trusted)
    }

    pub(super) fn open_unchecked(&self) -> Option<Opened> {
        self.open_then(Ok)
    }

    /// A driver that shows no GPU is common in containers, and deserves no warning.
    fn open_then(&self, check: fn(Cuda) -> Result<Cuda>) -> Option<Opened> {
        let opened = Cuda::is_present().then(|| Cuda::open(0, self.precision).and_then(check))?;
        opened.map(Opened::Cuda).inspect_err(warn_of_fallback).ok()
    }
}

#[cfg(not(feature = "cuda"))]
impl SpareGpu {
    pub(super) fn find(_: Precision, _: usize) -> Option<Self> {
        None
    }

    pub(super) fn open(&self) -> Option<Opened> {
        None
    }

    pub(super) fn open_unchecked(&self) -> Option<Opened> {
        None
    }
}

fn must_compile() -> bool {
    #[cfg(feature = "cuda")]
    return Cuda::must_compile();
    #[cfg(not(feature = "cuda"))]
    false
}

pub(super) fn warn_of_fallback(error: &Error) {
    log::warn!("using the CPU, because the GPU cannot be used: {error}");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn more_threads_or_a_cold_cache_keep_a_job_on_the_cpu() {
        let repays = |cpu_threads, must_compile: bool, thread_seconds: f64| {
            let gpu = SpareGpu { precision: Precision::F32, cpu_threads, must_compile: must_compile.into() };
            gpu.repays(thread_seconds * THREAD_FLOPS)
        };
        assert!(!repays(1, false, 1.0) && repays(1, false, 10.0));
        assert!(!repays(16, false, 10.0) && repays(16, false, 100.0));
        assert!(!repays(1, true, 10.0) && repays(1, true, 100.0));
    }
}
