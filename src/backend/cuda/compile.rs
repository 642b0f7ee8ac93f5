//! Turning the embedded kernels into a card's machine code, with NVRTC or from the cache on disk.

#[cfg(all(test, target_os = "linux"))]
mod tests;

use std::ffi::{CStr, CString};
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fs, iter, ptr, thread};

use cudarc::nvrtc::result::{self, NvrtcError};
use cudarc::nvrtc::sys;

use super::device::{DeviceProperties, OLDEST_CUDA};
use super::sources::{Kernel, hash, hash_of_all_sources};
use crate::backend::Precision;
use crate::error::{Error, InFile, Result};
use crate::files::{cache_folder, write_atomically};

const OPTIONS: [&str; 2] = ["--std=c++17", "--ptxas-options=-v"];
/// As much as a main thread has, since the compiler recurses deeply.
const COMPILER_STACK: usize = 8 << 20;

/// Whether the cache holds a kernel for some architecture, which can be told without opening a device.
pub fn is_cached_for_any(kernel: &Kernel) -> bool {
    let folders = kernel_folder().ok().and_then(|folder| fs::read_dir(folder).ok());
    folders.into_iter().flatten().flatten().any(|folder| folder.path().join(file_name(kernel)).exists())
}

fn kernel_folder() -> Result<PathBuf> {
    Ok(cache_folder()?.join("kernels"))
}

fn file_name(kernel: &Kernel) -> String {
    format!("{}-{:016x}.cubin", kernel.name, kernel.source_hash ^ hash(OPTIONS.concat().as_bytes()))
}

/// The kernels as they are to be compiled for one card.
pub struct Build<'a> {
    device: &'a DeviceProperties,
}

impl<'a> Build<'a> {
    pub fn new(device: &'a DeviceProperties) -> Self {
        Self { device }
    }

    /// The cached machine code, if it is there and whole. The driver takes no length, and would read past a short file.
    pub fn cached(&self, kernel: &Kernel) -> Option<Vec<u8>> {
        let file = fs::read(self.cache_file(kernel).ok()?).ok()?;
        let (code, checksum) = file.split_last_chunk()?;
        (hash(code).to_le_bytes() == *checksum).then(|| code.to_vec())
    }

    /// The machine code of each kernel with its name, compiled on all cores.
    pub fn compile(&self, kernels: &[&Kernel]) -> Result<Vec<(&'static str, Vec<u8>)>> {
        static ANNOUNCED: Once = Once::new();
        self.check_compiler()?;
        let card = &self.device.name;
        ANNOUNCED.call_once(|| log::info!("compiling the GPU kernels for {card}; this takes some seconds, once"));
        let next = AtomicUsize::new(0);
        let work = || -> Result<Vec<_>> {
            let mine = iter::from_fn(|| kernels.get(next.fetch_add(1, Ordering::Relaxed)));
            mine.map(|kernel| Ok((kernel.name, self.compile_one(kernel)?))).collect()
        };
        thread::scope(|scope| {
            let threads = thread::available_parallelism().map_or(1, NonZero::get).min(kernels.len());
            let start = |_| thread::Builder::new().stack_size(COMPILER_STACK).spawn_scoped(scope, work);
            let mut compiled = Vec::new();
            for worker in (0..threads).map(start).collect::<Vec<_>>() {
                compiled.extend(worker?.join().expect("compiling does not panic")?);
            }
            Ok(compiled)
        })
    }

    /// Compiles to machine code rather than PTX, which a driver older than the compiler would reject.
    fn compile_one(&self, kernel: &Kernel) -> Result<Vec<u8>> {
        static WARNED: Once = Once::new();
        let program = Program::new(kernel)?;
        let architecture = format!("--gpu-architecture={}", self.device.architecture());
        let options = [&[&*architecture][..], &OPTIONS].concat();
        // SAFETY: the program is live.
        let outcome = unsafe { result::compile_program(program.0, &options) };
        let log = program.log()?;
        if let Err(failure) = outcome {
            return Err(Error::new(format!(
                "NVRTC could not compile the GPU kernels: {:?}\n{}",
                failure.0,
                log.trim()
            ))
            .help("check that libnvrtc-builtins of the same version lies beside libnvrtc, or use --device cpu"));
        }
        let code = program.machine_code()?;
        if let Err(error) = self.cache_file(kernel).and_then(|path| store(&path, &code, &log)) {
            WARNED.call_once(|| log::warn!("the GPU kernels cannot be cached, so each run compiles them: {error}"));
        }
        Ok(code)
    }

    fn check_compiler(&self) -> Result<()> {
        let package = if self.device.driver == 12 { "nvidia-cuda-nvrtc-cu12" } else { "nvidia-cuda-nvrtc" };
        let install = format!(
            "install NVRTC {} (the CUDA toolkit, or `pip install {package}`) and put the folder that holds libnvrtc \
             first in LD_LIBRARY_PATH (with a link named libnvrtc.so, if the machine has another), \
             or use --device cpu",
            self.device.driver
        );
        let refuse = |cause: String| Err(Error::new(cause).help(&install));
        // SAFETY: loading NVIDIA's library runs only its own initialisers.
        if !unsafe { sys::is_culib_present() } {
            return refuse("NVRTC, which compiles the GPU kernels on first use, was not found".into());
        }
        let (mut major, mut minor) = (0, 0);
        // SAFETY: both pointers are to live integers.
        unsafe { sys::nvrtcVersion(&mut major, &mut minor) }.result()?;
        if major > self.device.driver {
            let driver = self.device.driver;
            return refuse(format!("NVRTC {major}.{minor} is too new for the driver, which supports CUDA {driver}"));
        }
        let (card_major, card_minor) = self.device.capability;
        if major < OLDEST_CUDA || !known_architectures()?.contains(&(10 * card_major + card_minor)) {
            let (name, architecture) = (&self.device.name, self.device.architecture());
            return refuse(format!("NVRTC {major}.{minor} is too old to compile for {name} ({architecture})"));
        }
        Ok(())
    }

    /// Where to keep what was found out by running the kernels. It holds for one card, driver, compiler, build and
    /// precision, so the file's name depends on them all. The `checksum` of one kernel's code stands for the compiler.
    pub fn findings_file(&self, checksum: u64, precision: Precision, extension: &str) -> Option<PathBuf> {
        let (card, sources, version) = (&self.device.identity, hash_of_all_sources(), env!("CARGO_PKG_VERSION"));
        let key = hash(format!("{card} {sources} {checksum} {version}").as_bytes());
        Some(kernel_folder().ok()?.join(format!("{}-{key:016x}.{precision}.{extension}", self.device.architecture())))
    }

    fn cache_file(&self, kernel: &Kernel) -> Result<PathBuf> {
        Ok(kernel_folder()?.join(self.device.architecture()).join(file_name(kernel)))
    }
}

/// Writes the code with its checksum after it, and beside it the compiler's log of registers and spills.
fn store(path: &Path, code: &[u8], log: &str) -> Result<()> {
    let folder = path.parent().expect("the file is in the cache's folder");
    fs::create_dir_all(folder).in_file(folder)?;
    write_atomically(&path.with_extension("log"), |file| Ok(file.write_all(log.as_bytes())?))?;
    write_atomically(path, |file| Ok(file.write_all(&[code, &hash(code).to_le_bytes()].concat())?))
}

fn known_architectures() -> Result<Vec<i32>, NvrtcError> {
    let mut count = 0;
    // SAFETY: the list has the length that NVRTC asked for.
    unsafe {
        sys::nvrtcGetNumSupportedArchs(&mut count).result()?;
        let mut architectures = vec![0; count as usize];
        sys::nvrtcGetSupportedArchs(architectures.as_mut_ptr()).result()?;
        Ok(architectures)
    }
}

/// One kernel's translation unit.
struct Program(sys::nvrtcProgram);

impl Program {
    fn new(kernel: &Kernel) -> Result<Self, NvrtcError> {
        let c_string = |text: &str| CString::new(text).expect("source text holds no NUL");
        let pointers = |strings: &[CString]| strings.iter().map(|string| string.as_ptr()).collect::<Vec<_>>();
        let (file, root) = (c_string(kernel.file), c_string(&kernel.unit()));
        let (names, texts): (Vec<_>, Vec<_>) =
            kernel.headers().into_iter().map(|(name, text)| (c_string(name), c_string(text))).unzip();
        let (name_list, text_list) = (pointers(&names), pointers(&texts));
        let mut program = ptr::null_mut();
        // SAFETY: both lists hold as many live strings as we say, and NVRTC copies them.
        unsafe {
            let (name, count) = (file.as_ptr(), names.len() as i32);
            sys::nvrtcCreateProgram(&mut program, root.as_ptr(), name, count, text_list.as_ptr(), name_list.as_ptr())
        }
        .result()?;
        Ok(Self(program))
    }

    fn log(&self) -> Result<String, NvrtcError> {
        // SAFETY: the program is live.
        let log = unsafe { result::get_program_log(self.0) }?;
        Ok(CStr::from_bytes_until_nul(bytemuck::cast_slice(&log)).unwrap_or_default().to_string_lossy().into_owned())
    }

    fn machine_code(&self) -> Result<Vec<u8>, NvrtcError> {
        let mut size = 0;
        // SAFETY: the program is live, and the buffer has the size that NVRTC asked for.
        unsafe {
            sys::nvrtcGetCUBINSize(self.0, &mut size).result()?;
            let mut code = vec![0u8; size];
            sys::nvrtcGetCUBIN(self.0, code.as_mut_ptr().cast()).result()?;
            Ok(code)
        }
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: the program is live, and is not used again.
        let _ = unsafe { sys::nvrtcDestroyProgram(&mut self.0) };
    }
}

impl From<NvrtcError> for Error {
    fn from(failure: NvrtcError) -> Self {
        Self::new(format!("NVRTC failed: {:?}", failure.0)).help("install it again, or use --device cpu")
    }
}
