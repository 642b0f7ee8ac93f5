//! NVIDIA GPUs, through the driver and the handwritten kernels in `kernels/`.
//!
//! A `#[repr(C)]` structure in this folder mirrors a kernel's arguments field by field, and a tile size its constant.

mod activation;
mod arena;
mod attention;
mod buffer;
mod cast;
mod compile;
mod device;
mod elementwise;
mod format;
mod graphs;
mod kernels;
mod launch;
mod linear;
mod memory;
mod norm;
mod ops;
mod optimiser;
mod queue;
mod relative_positions;
mod rotary;
mod sequence;
mod staging;
mod sums;
#[cfg(all(test, target_os = "linux"))]
mod tests;
mod tiles;
mod trust;
mod verdict;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};

use bytemuck::Pod;

use self::buffer::Buffer;
use self::compile::Build;
use self::device::Device;
use self::format::TensorFormat;
use self::kernels::Kernels;
use self::tiles::Tuner;
use self::verdict::VerdictFile;
use super::{Health, Precision};
use crate::error::{Error, ErrorKind, OrKind, Result};

pub struct Cuda {
    device: Arc<Device>,
    kernels: Kernels,
    precision: Precision,
    tensor_format: Option<TensorFormat>,
    tuner: Tuner,
    verdict: VerdictFile,
    pub health: Health,
    has_run_out_of_memory: AtomicBool,
    /// Each thread's first failure since its last download. Were there one for all, a thread could take another's, and
    /// leave that one to download results that were never computed.
    failures: Mutex<HashMap<ThreadId, Error>>,
}

impl Cuda {
    /// Opens the card numbered `ordinal` and loads the kernels, compiling them unless they are cached.
    pub fn open(ordinal: usize, precision: Precision) -> Result<Self> {
        let precision = if precision == Precision::Auto { Precision::F32 } else { precision };
        let tensor_format = match precision {
            Precision::Auto | Precision::F32 => None,
            Precision::Bf16 => Some(TensorFormat::Bf16),
            Precision::F16 => Some(TensorFormat::F16),
            Precision::Int8 => {
                return Err(
                    Error::usage("the GPU kernels do not compute in int8").help("use --precision f32, bf16 or f16")
                );
            }
        };
        let device = Arc::new(Device::open(ordinal)?);
        let build = Build::new(&device.properties);
        let kernels = Kernels::load(&device, &build)?;
        let file = |extension| build.findings_file(kernels.checksum, precision, extension);
        let (tuner, verdict) = (Tuner::new(file("tiles.json")), VerdictFile(file("check.json")));
        let (health, has_run_out_of_memory, failures) = Default::default();
        Ok(Self { device, kernels, precision, tensor_format, tuner, verdict, health, has_run_out_of_memory, failures })
    }

    /// Whether there is a driver. Unlike `is_present`, this takes no time.
    pub fn has_driver() -> bool {
        device::has_driver()
    }

    /// Whether opening a device would have to compile the kernels first, as far as the cache tells.
    pub fn must_compile() -> bool {
        !compile::is_any_cached()
    }

    /// Whether there is a driver that shows a card. Opening it may still fail, and say why.
    pub fn is_present() -> bool {
        device::any_present()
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
        self.on_device(work).map_err(|failure| self.failures().insert(thread, failure)).ok()
    }

    /// `attempt` for an operation of training, whose steps are too large and too unlike each other for graphs.
    fn attempt_now<T>(&self, work: impl FnOnce() -> Result<T>) -> Option<T> {
        self.attempt(|| {
            self.device.queue().stop_holding();
            work()
        })
    }

    fn attempt_upload<T: Pod>(&self, values: &[T]) -> Buffer<T> {
        self.attempt(|| Buffer::from_host(&self.device, values))
            .unwrap_or_else(|| Buffer::lost(&self.device, values.len()))
    }

    /// Does a download, or else hands over this thread's waiting failure, after which it may work again.
    fn attempt_download<T>(&self, download: impl FnOnce() -> Result<T>) -> Result<T> {
        self.failures().remove(&thread::current().id()).map_or(Ok(()), Err)?;
        self.on_device(download)
    }

    /// After any failure but lack of memory, no later result is trusted.
    fn on_device<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        if let Some(fault) = self.health.fault() {
            return Err(Error::new(fault).or_kind(ErrorKind::Device));
        }
        let outcome = self.device.bind().map_err(Error::from).and_then(|()| work()).or_kind(ErrorKind::Device);
        outcome.inspect_err(|failure| match failure.is_out_of_memory() {
            true => self.has_run_out_of_memory.store(true, Ordering::Relaxed),
            false => self.health.record_fault(failure),
        })
    }
}
