//! Builds the stand-in driver, and finds NVIDIA's tools in the Python environment that `SPANWISE_TEST_VENV` names.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::OnceLock;
use std::{env, thread};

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
    /// Holds `libcuda.so`, and the objects of its runtime.
    pub folder: PathBuf,
    /// The `SPANWISE_CACHE` of the commands, which holds what NVRTC made of the kernels.
    pub cache: PathBuf,
    /// The environment's `site-packages`.
    pub packages: PathBuf,
}

impl StandIn {
    /// Fails if a tool is missing, so a test that calls this is marked `#[ignore]`.
    pub fn get() -> &'static Self {
        static BUILT: OnceLock<Result<StandIn, String>> = OnceLock::new();
        let built = BUILT.get_or_init(|| find_tools().map(Self::build));
        built.as_ref().unwrap_or_else(|why| panic!("this test cannot run: {why} (see docs/gpu-testing.md)"))
    }

    /// A command that finds the stand-in in place of a driver, and the real NVRTC.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let libraries = env::join_paths([self.folder.clone(), self.cuda("lib")]).unwrap();
        let mut command = Command::new(program.as_ref());
        command.env("LD_LIBRARY_PATH", libraries).env("SPANWISE_CACHE", &self.cache);
        command
    }

    /// A place in NVIDIA's packages.
    pub fn cuda(&self, path: &str) -> PathBuf {
        self.packages.join("nvidia/cu13").join(path)
    }

    /// The host's compiler, with the stand-in's headers and NVIDIA's.
    pub fn compiler(&self) -> Command {
        let mut command = compiler();
        command
            .args(["-std=c++17", "-O2", "-Wall", "-Wno-psabi", "-fPIC", "-fvisibility=hidden", "-pthread"])
            .current_dir(ROOT);
        command.args(["-Itests/standin", "-Ikernels", "-isystem"]).arg(self.cuda("include"));
        command
    }

    /// Compiles only the objects whose sources changed. Checkouts share them if `SPANWISE_TEST_CACHE` names a folder.
    fn build(packages: PathBuf) -> Self {
        let in_target = || env::current_exe().unwrap().ancestors().nth(2).unwrap().to_owned();
        let root = env::var_os("SPANWISE_TEST_CACHE").map_or_else(in_target, PathBuf::from).join("standin");
        let kernels = files_in("kernels");
        let cache = root.join(format!("kernels-{:016x}", hash(&packages)));
        let mut standin = Self { folder: root.join("objects"), cache, packages };
        fs::create_dir_all(&standin.folder).unwrap();
        let lock = File::create(root.join("lock")).unwrap();
        lock.lock().unwrap();

        let runtime =
            ["driver", "graphs", "memory", "pipeline", "tensor_maps", "threads", "traffic", "warp", "warp_group"];
        let mut objects = runtime.map(|name| standin.compile(&format!("tests/standin/{name}.cpp"), &[])).to_vec();
        for file in kernels.iter().chain(&files_in("tests/standin")) {
            let source = file.strip_prefix(ROOT).unwrap().to_str().unwrap();
            if source.ends_with(".cu") {
                objects.push(standin.compile(source, &["-fsanitize=thread", "-fno-exceptions", "-xc++"]));
            }
        }

        standin.folder = root.join(format!("driver-{:016x}", hash(&objects)));
        let (library, partial) = (standin.folder.join("libcuda.so"), standin.folder.join("partial.so"));
        if !library.exists() {
            fs::create_dir_all(&standin.folder).unwrap();
            for (name, object) in runtime.iter().zip(&objects) {
                fs::copy(object, standin.folder.join(format!("{name}.o"))).unwrap();
            }
            succeed(standin.compiler().args(["-shared", "-Wl,-z,defs", "-o"]).arg(&partial).args(objects));
            fs::rename(partial, library).unwrap();
        }
        standin
    }

    /// The object's name holds a hash of all that it is made from.
    fn compile(&self, source: &str, options: &[&str]) -> PathBuf {
        let mut texts = BTreeMap::new();
        read_with_headers(source, &mut texts);
        let mut compiler = self.compiler();
        compiler.args(options).arg("-c").arg(source);
        let key = hash((texts, compiler.get_program(), compiler.get_args().collect::<Vec<_>>()));
        let stem = Path::new(source).file_stem().unwrap().display();
        let (object, partial) = (self.folder.join(format!("{stem}-{key:016x}.o")), self.folder.join("partial.o"));
        if !object.exists() {
            succeed(compiler.arg("-o").arg(&partial));
            fs::rename(partial, &object).unwrap();
        }
        object
    }
}

/// Reads a file of the repository, and every header of the repository that it includes, directly or not.
fn read_with_headers(file: &str, texts: &mut BTreeMap<String, String>) {
    let text = fs::read_to_string(Path::new(ROOT).join(file)).unwrap();
    if texts.insert(file.to_owned(), text.clone()).is_some() {
        return;
    }
    for name in text.lines().filter_map(|line| line.strip_prefix("#include ")?.split(['<', '>', '"']).nth(1)) {
        let mut candidates = ["tests/standin", "kernels"].iter().map(|folder| format!("{folder}/{name}"));
        if let Some(header) = candidates.find(|header| Path::new(ROOT).join(header).exists()) {
            read_with_headers(&header, texts);
        }
    }
}

fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

/// Runs `test` under the stand-in. A driver is found when a process starts, so the test starts itself again.
/// The stand-in's settings are named without their prefix.
pub fn under_standin(settings: &[(&str, &str)], test: impl FnOnce()) {
    if env::var_os("SPANWISE_STANDIN_INSIDE").is_some() {
        return test();
    }
    let standin = StandIn::get();
    let mut command = standin.command(env::current_exe().unwrap());
    command.args(["--exact", "--include-ignored", "--nocapture", thread::current().name().unwrap()]);
    let folder = tempfile::tempdir().unwrap();
    command.env("SPANWISE_STANDIN_INSIDE", "1");
    command
        .envs(["CALLS", "GATE", "TRAFFIC"].map(|name| (format!("SPANWISE_STANDIN_{name}"), folder.path().join(name))));
    let in_full =
        |name: &str| if name.starts_with("SPANWISE_") { name.into() } else { format!("SPANWISE_STANDIN_{name}") };
    command.envs(settings.iter().map(|(name, value)| (in_full(name), value)));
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
