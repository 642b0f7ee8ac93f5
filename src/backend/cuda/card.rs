//! The driver and one card: finding them, a stream of work, and the driver's failures in plain words.

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};
use cudarc::driver::{DriverError, result};

use crate::error::{Error, Result};

/// The oldest CUDA release, of the driver and of NVRTC, that the kernels are written for.
pub const OLDEST_CUDA: i32 = 12;
/// `cp.async` and bf16 came with compute capability 8.0.
const OLDEST_CAPABILITY: (i32, i32) = (8, 0);

/// A card's primary context, and the one stream on which all work runs in the order that it was queued.
pub struct Card {
    pub facts: Facts,
    pub stream: sys::CUstream,
    context: sys::CUcontext,
    device: sys::CUdevice,
}

pub struct Facts {
    pub name: String,
    pub capability: (i32, i32),
    /// The major number of the CUDA release that the driver supports.
    pub driver: i32,
    pub multiprocessors: usize,
    /// The most shared memory that a block may ask for.
    pub shared_bytes: usize,
    /// Whether memory can be allocated in stream order. Some virtual cards cannot.
    pub has_pools: bool,
}

// SAFETY: the driver's handles may be used from any thread on which the context is current, which `bind` sees to.
unsafe impl Send for Card {}
// SAFETY: as above; the driver locks for itself.
unsafe impl Sync for Card {}

impl Card {
    pub fn open(ordinal: usize) -> Result<Self> {
        let (driver, cards) = start_driver()?;
        if ordinal >= cards {
            let choices = if cards == 1 { "cuda:0".to_owned() } else { format!("cuda:0 to cuda:{}", cards - 1) };
            return Err(Error::new(format!("there is no GPU number {ordinal}: the driver shows {cards}"))
                .help(format!("use --device {choices}; CUDA_VISIBLE_DEVICES may hide others")));
        }
        let device = result::device::get(ordinal as i32)?;
        let facts = Facts::read(device, driver)?;
        if facts.capability < OLDEST_CAPABILITY {
            let (major, minor) = facts.capability;
            return Err(Error::new(format!("{} has compute capability {major}.{minor}, which is too old", facts.name))
                .help("the kernels need 8.0 or later (A100, RTX 30 series and newer); use --device cpu"));
        }
        // SAFETY: the driver gave us the device. `drop` releases the context.
        let context = unsafe { result::primary_ctx::retain(device) }?;
        let mut card = Self { facts, stream: result::stream::null(), context, device };
        card.bind()?;
        card.stream = result::stream::create(result::stream::StreamKind::NonBlocking)?;
        if card.facts.has_pools {
            card.keep_freed_memory()?;
        }
        Ok(card)
    }

    /// By default the pool hands its memory back at every download, and the next batch has to map it again.
    fn keep_freed_memory(&self) -> Result<(), DriverError> {
        let mut threshold = u64::MAX;
        let attribute = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
        // SAFETY: the device has pools, and this attribute's value is a u64.
        unsafe {
            let pool = result::device::get_default_mem_pool(self.device)?;
            sys::cuMemPoolSetAttribute(pool, attribute, (&raw mut threshold).cast()).result()
        }
    }

    /// Makes this card the one that the calling thread's driver calls go to.
    pub fn bind(&self) -> Result<(), DriverError> {
        // SAFETY: the context is retained for as long as `self` lives.
        unsafe { result::ctx::set_current(self.context) }
    }

    /// Waits for all queued work.
    pub fn synchronize(&self) -> Result<(), DriverError> {
        // SAFETY: the stream lives as long as `self`.
        unsafe { result::stream::synchronize(self.stream) }
    }
}

impl Drop for Card {
    fn drop(&mut self) {
        // SAFETY: buffers and kernels hold the card, so none is left. Nothing can be done about a failure here.
        unsafe {
            if !self.stream.is_null() && self.bind().is_ok() {
                let _ = self.synchronize();
                let _ = result::stream::destroy(self.stream);
                if self.facts.has_pools {
                    let pool = result::device::get_default_mem_pool(self.device);
                    let _ = pool.and_then(|pool| sys::cuMemPoolTrimTo(pool, 0).result());
                }
            }
            let _ = result::primary_ctx::release(self.device);
        }
    }
}

impl Facts {
    fn read(device: sys::CUdevice, driver: i32) -> Result<Self, DriverError> {
        // SAFETY: the driver gave us the device.
        let read = |attribute| unsafe { result::device::get_attribute(device, attribute) };
        Ok(Self {
            name: result::device::get_name(device)?,
            capability: (
                read(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
                read(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
            ),
            driver,
            multiprocessors: read(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as usize,
            shared_bytes: read(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)? as usize,
            has_pools: read(Attribute::CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)? != 0,
        })
    }

    /// What NVRTC is to compile for. Hopper's own instructions need the `a`.
    pub fn architecture(&self) -> String {
        match self.capability {
            (9, 0) => "sm_90a".to_owned(),
            (major, minor) => format!("sm_{major}{minor}"),
        }
    }
}

/// Whether a driver loads and shows a card, usable or not.
pub fn any_present() -> bool {
    // SAFETY: loading NVIDIA's library runs only its own initialisers.
    let loads = unsafe { sys::is_culib_present() };
    loads && result::init().and_then(|()| result::device::get_count()).is_ok_and(|cards| cards > 0)
}

/// Returns the driver's CUDA release and the number of cards, at least one.
fn start_driver() -> Result<(i32, usize)> {
    // cudarc panics on a missing library or function, so look for the one and check the version before the other.
    // SAFETY: loading NVIDIA's library runs only its own initialisers.
    if !unsafe { sys::is_culib_present() } {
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
        cards => Ok((major, cards as usize)),
    }
}

impl From<DriverError> for Error {
    fn from(failure: DriverError) -> Self {
        match failure.0 {
            CUresult::CUDA_ERROR_OUT_OF_MEMORY => Self::new("the GPU is out of memory")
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
