//! The driver and one card: finding them, and the driver's failures in plain words.

use std::sync::{Mutex, MutexGuard, PoisonError};

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};
use cudarc::driver::{DriverError, result};

use super::arena::Address;
use super::queue::{Held, Queue};
use super::staging::{STAGING_BYTES, Staging};
use crate::error::{Error, Result};

/// The oldest CUDA release, of the driver and of NVRTC, that the kernels are written for.
pub const OLDEST_CUDA: i32 = 12;
/// The first version of the driver whose graphs have programmatic edges.
const OVERLAPPING_GRAPHS: i32 = 12030;
/// `ldmatrix` came with compute capability 7.5.
const OLDEST_CAPABILITY: (i32, i32) = (7, 5);

/// A card, and the one queue on which all its work runs in order.
pub struct Device {
    pub properties: DeviceProperties,
    queue: Mutex<Queue>,
    /// Where downloads arrive. It is locked before the queue.
    landing: Mutex<Staging>,
    /// After the others, so that it is dropped last.
    context: Context,
}

/// A card's primary context, retained.
struct Context {
    handle: sys::CUcontext,
    device: sys::CUdevice,
}

pub struct DeviceProperties {
    pub name: String,
    /// Tells this card under this driver from every other.
    pub identity: String,
    pub capability: (i32, i32),
    /// The major number of the CUDA release that the driver supports.
    pub driver: i32,
    pub multiprocessors: usize,
    /// The most shared memory that a block may ask for.
    pub shared_bytes: usize,
    /// Of L2.
    pub cache_bytes: usize,
}

// SAFETY: the driver's handles may be used from any thread on which the context is current, which `bind` sees to.
unsafe impl Send for Context {}
// SAFETY: as above; the driver locks for itself.
unsafe impl Sync for Context {}

impl Device {
    pub fn open(ordinal: usize) -> Result<Self> {
        let (version, cards) = start_driver()?;
        if ordinal >= cards {
            let choices = if cards == 1 { "cuda:0".to_owned() } else { format!("cuda:0 to cuda:{}", cards - 1) };
            return Err(Error::new(format!("there is no GPU number {ordinal}: the driver shows {cards}"))
                .help(format!("use --device {choices}; CUDA_VISIBLE_DEVICES may hide others")));
        }
        let device = result::device::get(ordinal as i32)?;
        let properties = DeviceProperties::read(device, version)?;
        if properties.capability < OLDEST_CAPABILITY {
            let (major, minor) = properties.capability;
            return Err(Error::new(format!(
                "{} has compute capability {major}.{minor}, which is too old",
                properties.name
            ))
            .help("the kernels need 7.5 or later (T4, RTX 20 series and newer); use --device cpu"));
        }
        // SAFETY: the driver gave us the device. `drop` releases the context.
        let context = Context { handle: unsafe { result::primary_ctx::retain(device) }?, device };
        context.bind()?;
        let queue = Queue::new(properties.capability >= (9, 0) && version >= OVERLAPPING_GRAPHS)?;
        Ok(Self { properties, queue: Mutex::new(queue), landing: Mutex::new(Staging::new()?), context })
    }

    /// Makes this card the one that the calling thread's driver calls go to.
    pub fn bind(&self) -> Result<(), DriverError> {
        self.context.bind()
    }

    pub fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs and waits for all queued work, so that a kernel's failure comes out here.
    ///
    /// # Safety
    /// `from` must lie in a live block, with as many bytes after it as `to` has.
    pub unsafe fn download(&self, mut from: Address, mut to: &mut [u8], held: Held) -> Result<(), DriverError> {
        let mut landing = self.landing.lock().unwrap_or_else(PoisonError::into_inner);
        loop {
            let part = to.split_off_mut(..to.len().min(STAGING_BYTES)).expect("the part is no longer than the whole");
            // SAFETY: each copy to the landing is waited for under its lock, and the caller vouches for the source.
            unsafe {
                landing.clear();
                let pinned = landing.take(part.len());
                let wait = self.queue().start_download(from, pinned, held)?;
                wait.finish()?;
                self.queue().end_download(wait)?;
                part.copy_from_slice(pinned);
            }
            if to.is_empty() {
                return Ok(());
            }
            from += part.len() as Address;
        }
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        // For the queue, which is dropped next.
        let _ = self.bind();
    }
}

impl Context {
    fn bind(&self) -> Result<(), DriverError> {
        // SAFETY: the context is retained for as long as `self` lives.
        unsafe { result::ctx::set_current(self.handle) }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: buffers and kernels hold the card, so none is left. Nothing can be done about a failure here.
        let _ = unsafe { result::primary_ctx::release(self.device) };
    }
}

impl DeviceProperties {
    fn read(device: sys::CUdevice, version: i32) -> Result<Self, DriverError> {
        // SAFETY: the driver gave us the device.
        let read = |attribute| unsafe { result::device::get_attribute(device, attribute) };
        // CUDA's version stays the same over many releases of the driver. Linux also tells the release.
        let release = std::fs::read_to_string("/proc/driver/nvidia/version").unwrap_or_default();
        Ok(Self {
            identity: format!("{:?} {version} {release}", result::device::get_uuid(device)?.bytes),
            name: result::device::get_name(device)?,
            capability: (
                read(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
                read(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
            ),
            driver: version / 1000,
            multiprocessors: read(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as usize,
            shared_bytes: read(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)? as usize,
            cache_bytes: read(Attribute::CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)? as usize,
        })
    }

    pub fn has_bf16(&self) -> bool {
        self.capability >= (8, 0)
    }

    /// Only these cards have `wgmma`; later ones do not.
    pub fn is_hopper(&self) -> bool {
        self.capability == (9, 0)
    }

    pub fn has_clusters(&self) -> bool {
        self.capability >= (9, 0)
    }

    /// What NVRTC is to compile for. Hopper's own instructions need the `a`.
    pub fn architecture(&self) -> String {
        let (major, minor) = self.capability;
        format!("sm_{major}{minor}{}", if self.is_hopper() { "a" } else { "" })
    }
}

/// Whether the driver's library loads. This does not start the driver, which can take a second.
pub fn has_driver() -> bool {
    // SAFETY: loading NVIDIA's library runs only its own initialisers.
    unsafe { sys::is_culib_present() }
}

/// Whether a driver loads and shows a card, usable or not.
pub fn any_present() -> bool {
    has_driver() && result::init().and_then(|()| result::device::get_count()).is_ok_and(|cards| cards > 0)
}

/// Returns the driver's CUDA version, such as 12040, and the number of cards, at least one.
fn start_driver() -> Result<(i32, usize)> {
    // cudarc panics on a missing library or function, so look for the one and check the version before the other.
    if !has_driver() {
        return Err(Error::new("no NVIDIA driver was found: libcuda cannot be loaded")
            .help("install the driver (in a container, pass the GPU in with --gpus all), or use --device cpu"));
    }
    result::init()?;
    let mut version = 0;
    // SAFETY: the pointer is to a live integer.
    unsafe { sys::cuDriverGetVersion(&mut version) }.result()?;
    let (major, minor) = (version / 1000, version % 1000 / 10);
    if major < OLDEST_CUDA {
        return Err(Error::new(format!("the NVIDIA driver is too old: it supports CUDA {major}.{minor}"))
            .help(format!("update it to one for CUDA {OLDEST_CUDA} or later, or use --device cpu")));
    }
    match result::device::get_count()? {
        0 => Err(DriverError(CUresult::CUDA_ERROR_NO_DEVICE).into()),
        cards => Ok((version, cards as usize)),
    }
}

impl From<DriverError> for Error {
    fn from(failure: DriverError) -> Self {
        match failure.0 {
            CUresult::CUDA_ERROR_OUT_OF_MEMORY => Self::out_of_memory("the GPU is out of memory")
                .help("stop other programs that use it (nvidia-smi lists them), or use --device cpu"),
            CUresult::CUDA_ERROR_NO_DEVICE => Self::new("the NVIDIA driver shows no GPU")
                .help("check nvidia-smi and CUDA_VISIBLE_DEVICES, or use --device cpu"),
            code => {
                let words = failure.error_string().map_or("unknown error".into(), |words| words.to_string_lossy());
                Self::new(format!("the NVIDIA driver failed: {words} ({code:?})"))
                    .help("check that nvidia-smi and `spanwise check --device cuda` work, or use --device cpu")
            }
        }
    }
}
