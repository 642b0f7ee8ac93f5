//! Builds the stand-in driver, and finds NVIDIA's tools in the Python environment that `SPANWISE_TEST_VENV` names.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::OnceLock;
use std::{env, thread};

use crate::skip::skip;

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// The files that the tests use from `site-packages`, and the package that brings each.
const NEEDED: [(&str, &str); 6] = [
    ("nvidia/cu13/lib/libnvrtc.so.13", "nvidia-cuda-nvrtc"),
    ("nvidia/cu13/bin/nvdisasm", "nvidia-cuda-nvdisasm"),
    ("nvidia/cu13/include/cuda.h", "nvidia-cuda-runtime"),
    ("nvidia/cu13/include/crt/host_defines.h", "nvidia-cuda-crt"),
    ("nvidia/cu13/include/cccl", "nvidia-cuda-cccl"),
    ("cutlass_library/source/include/cute", "nvidia-cutlass"),
];

pub struct StandIn {
    /// Holds `libcuda.so`, the objects that it was linked from, and the cache of compiled kernels.
    pub folder: PathBuf,
    /// The environment's `site-packages`.
    pub packages: PathBuf,
}

impl StandIn {
    /// Skips, and gives `None`, if a tool is missing.
    pub fn get() -> Option<&'static Self> {
        static BUILT: OnceLock<Result<StandIn, String>> = OnceLock::new();
        let built = BUILT.get_or_init(|| find_tools().map(Self::build));
        built.as_ref().inspect_err(|why| skip(&format!("{why} (see docs/gpu.md)"))).ok()
    }

    /// A command that finds the stand-in in place of a driver, and the real NVRTC.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let libraries = env::join_paths([self.folder.clone(), self.cuda("lib")]).unwrap();
        let mut command = Command::new(program.as_ref());
        command.env("LD_LIBRARY_PATH", libraries).env("SPANWISE_CACHE", &self.folder);
        command
    }

    /// A place in NVIDIA's packages.
    pub fn cuda(&self, path: &str) -> PathBuf {
        self.packages.join("nvidia/cu13").join(path)
    }

    /// The host's compiler, with the stand-in's headers and NVIDIA's.
    pub fn compiler(&self) -> Command {
        let mut command = compiler();
        command.args(["-std=c++17", "-O2", "-Wall", "-fPIC", "-fvisibility=hidden", "-pthread"]).current_dir(ROOT);
        command.args(["-Itests/standin", "-Ikernels", "-isystem"]).arg(self.cuda("include"));
        command
    }

    fn build(packages: PathBuf) -> Self {
        let (kernels, own) = (files_in("kernels"), files_in("tests/standin"));
        let mut hasher = DefaultHasher::new();
        kernels.iter().chain(&own).for_each(|file| fs::read(file).unwrap().hash(&mut hasher));
        (&packages, compiler().get_program()).hash(&mut hasher);
        let target = env::current_exe().unwrap().ancestors().nth(2).unwrap().join("standin");
        let standin = Self { folder: target.join(format!("{:016x}", hasher.finish())), packages };

        fs::create_dir_all(&standin.folder).unwrap();
        let lock = File::create(target.join("lock")).unwrap();
        lock.lock().unwrap();
        let (library, partial) = (standin.folder.join("libcuda.so"), standin.folder.join("partial.so"));
        if !library.exists() {
            let is_kernel = |file: &&PathBuf| file.extension().is_some_and(|extension| extension == "cu");
            let runtime = ["driver", "graphs", "memory", "threads", "warp", "warp_group"]
                .map(|name| format!("tests/standin/{name}.cpp"));
            let mut objects = runtime.map(|file| standin.compile(file.as_ref(), &[])).to_vec();
            for kernel in kernels.iter().chain(&own).filter(is_kernel) {
                objects.push(standin.compile(kernel, &["-fsanitize=thread", "-fno-exceptions", "-xc++"]));
            }
            succeed(standin.compiler().args(["-shared", "-Wl,-z,defs", "-o"]).arg(&partial).args(objects));
            fs::rename(partial, library).unwrap();
        }
        standin
    }

    fn compile(&self, source: &Path, options: &[&str]) -> PathBuf {
        let object = self.folder.join(source.file_name().unwrap()).with_extension("o");
        succeed(self.compiler().args(options).arg("-c").arg(source).arg("-o").arg(&object));
        object
    }
}

/// Runs `test` under the stand-in. A driver is found when a process starts, so the test starts itself again.
pub fn under_standin(settings: &[(&str, &str)], test: impl FnOnce()) {
    if env::var_os("SPANWISE_STANDIN_INSIDE").is_some() {
        return test();
    }
    let Some(standin) = StandIn::get() else { return };
    let mut command = standin.command(env::current_exe().unwrap());
    command.args(["--exact", "--include-ignored", "--nocapture", thread::current().name().unwrap()]);
    let folder = tempfile::tempdir().unwrap();
    command.env("SPANWISE_STANDIN_INSIDE", "1");
    command.envs(["CALLS", "GATE"].map(|name| (format!("SPANWISE_STANDIN_{name}"), folder.path().join(name))));
    command.envs(settings.iter().map(|(name, value)| (format!("SPANWISE_STANDIN_{name}"), value)));
    let printed = String::from_utf8(succeed(&mut command).stdout).unwrap();
    println!("{printed}");
    assert!(printed.contains("1 passed"));
}

/// Runs a command that must succeed with no complaint from the stand-in.
#[track_caller]
pub fn succeed(command: &mut Command) -> Output {
    let output = command.output().unwrap();
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(
        output.status.success() && !stderr.contains("stand-in:"),
        "{command:?}: {}\n{stdout}{stderr}",
        output.status
    );
    output
}

pub fn files_in(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    let entries = fs::read_dir(Path::new(ROOT).join(folder)).into_iter().flatten();
    let mut files: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    files.sort();
    files
}

fn compiler() -> Command {
    Command::new(env::var_os("CXX").unwrap_or("c++".into()))
}

fn find_tools() -> Result<PathBuf, String> {
    let environment = PathBuf::from(env::var_os("SPANWISE_TEST_VENV").ok_or("SPANWISE_TEST_VENV is not set")?);
    let mut candidates = files_in(environment.join("lib")).into_iter().map(|python| python.join("site-packages"));
    let packages = candidates
        .find(|folder| folder.is_dir())
        .ok_or(format!("{} is not a Python environment", environment.display()))?;
    if let Some((_, package)) = NEEDED.iter().find(|(file, _)| !packages.join(file).exists()) {
        return Err(format!("{} lacks {package}", environment.display()));
    }
    compiler().arg("--version").output().map_err(|_| "there is no C++ compiler")?;
    Ok(packages)
}
