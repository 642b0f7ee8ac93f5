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
mod epilogue;
mod family;
mod few_rows;
mod format;
mod graphs;
mod kernels;
mod launch;
mod linear;
mod memory;
mod modules;
mod norm;
mod ops;
mod optimiser;
mod overlap;
mod queue;
mod relative_positions;
mod rotary;
mod sequence;
mod sources;
mod staging;
mod sums;
mod tensor_maps;
#[cfg(all(test, target_os = "linux"))]
mod tests;
mod tiles;
mod trust;
mod tuner;
mod verdict;

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};

use bytemuck::Pod;

use self::buffer::Buffer;
use self::compile::Build;
use self::device::Device;
use self::format::TensorFormat;
use self::kernels::Kernels;
use self::modules::Modules;
use self::sources::Kernel;
use self::tuner::Tuner;
use self::verdict::VerdictFile;
use super::{Health, Precision};
use crate::error::{Error, ErrorKind, OrKind, Result};

/// Loaded as a device is opened, which compiles the kernels that every model needs.
const FIRST_KERNEL: &str = "copy";

pub struct Cuda {
    device: Arc<Device>,
    kernels: Kernels,
    precision: Precision,
    tensor_format: Option<TensorFormat>,
    tuner: Tuner,
    verdict: VerdictFile,
    /// The kernels that have passed a check, if no result may come from any other.
    checked: Option<Mutex<BTreeSet<String>>>,
    pub health: Health,
    has_run_out_of_memory: AtomicBool,
    /// Each thread's first failure since its last download. Were there one for all, a thread could take another's, and
    /// leave that one to download results that were never computed.
    failures: Mutex<HashMap<ThreadId, Error>>,
}

impl Cuda {
    /// Opens the card numbered `ordinal`. Kernels are compiled as they come to be needed, unless they are cached.
    pub fn open(ordinal: usize, precision: Precision) -> Result<Self> {
        if precision.is_for_cpu_only() {
            let cause = format!("the GPU kernels do not compute in {precision}");
            return Err(Error::usage(cause).help("use --precision f32, bf16 or f16"));
        }
        let device = Arc::new(Device::open(ordinal)?);
        let precision = match precision {
            Precision::Auto if device.properties.has_bf16() => Precision::Bf16,
            Precision::Auto => Precision::F16,
            named => named,
        };
        let tensor_format = match precision {
            Precision::Bf16 => Some(TensorFormat::Bf16),
            Precision::F16 => Some(TensorFormat::F16),
            _ => None,
        };
        if precision == Precision::Bf16 && !device.properties.has_bf16() {
            let cause = format!("{} does not compute in bf16", device.properties.name);
            return Err(Error::new(cause).help("use --precision f16 or f32"));
        }
        let kernels = Kernels::new(&device, Arc::new(Modules::new(&device, precision)));
        let checksum = kernels.modules.get(Kernel::named(FIRST_KERNEL))?.checksum;
        let file = |extension| Build::new(&device.properties).findings_file(checksum, precision, extension);
        let (tuner, verdict) = (Tuner::new(file("tiles.json")), VerdictFile(file("check.json")));
        let (checked, health, has_run_out_of_memory, failures) = Default::default();
        Ok(Self {
            device,
            kernels,
            precision,
            tensor_format,
            tuner,
            verdict,
            checked,
            health,
            has_run_out_of_memory,
            failures,
        })
    }

    /// The same device and machine code, with a record of its own of launches and failures.
    fn sibling(&self) -> Self {
        Self {
            device: self.device.clone(),
            kernels: Kernels::new(&self.device, self.kernels.modules.clone()),
            tuner: Tuner::new(None),
            verdict: VerdictFile(None),
            checked: None,
            health: Health::default(),
            has_run_out_of_memory: AtomicBool::default(),
            failures: Mutex::default(),
            ..*self
        }
    }

    /// Whether there is a driver. Unlike `is_present`, this takes no time.
    pub fn has_driver() -> bool {
        device::has_driver()
    }

    /// Whether opening a device would have to compile the kernels first, as far as the cache tells.
    pub fn must_compile() -> bool {
        !compile::is_cached_for_any(Kernel::named(FIRST_KERNEL))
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

    fn attempt_upload<T: Pod>(&self, values: &[T]) -> Buffer<T> {
        self.attempt(|| Buffer::from_host(&self.device, values))
            .unwrap_or_else(|| Buffer::lost(&self.device, values.len()))
    }

    /// Does a download, or else hands over this thread's waiting failure, after which it may work again.
    fn attempt_download<T>(&self, download: impl FnOnce() -> Result<T>) -> Result<T> {
        self.take_failure()?;
        self.checked_download(download)
    }

    fn take_failure(&self) -> Result<()> {
        self.failures().remove(&thread::current().id()).map_or(Ok(()), Err)
    }

    fn checked_download<T>(&self, download: impl FnOnce() -> Result<T>) -> Result<T> {
        self.on_device(|| download().and_then(|values| self.check_launched().map(|()| values)))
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
