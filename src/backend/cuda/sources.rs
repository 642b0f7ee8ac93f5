//! The embedded source of the kernels, cut into one translation unit for each.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use crate::backend::random::Random;

/// The names and texts of files in `kernels/`.
macro_rules! embed {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/kernels/", $name)))),*]
    };
}

const SOURCES: &[(&str, &str)] = embed![
    "hardware.cuh",
    "common.cuh",
    "attention.cuh",
    "attention_tiles.cuh",
    "column_sums.cuh",
    "epilogue.cuh",
    "cast.cuh",
    "float_view.cuh",
    "rotary.cuh",
    "matmul.cuh",
    "mma_operands.cuh",
    "pipeline.cuh",
    "rounding.cuh",
    "swizzle.cuh",
    "typed.cuh",
    "activation.cu",
    "attention_tensor.cu",
    "elementwise.cu",
    "layer_norm.cu",
    "linear.cu",
    "linear_few.cu",
    "linear_small.cu",
    "linear_persistent.cu",
    "linear_tensor.cu",
    "loss.cu",
    "cast.cu",
    "optimiser.cu",
    "relative_positions.cu",
    "rotary.cu",
    "row_sums.cu",
    "self_attention.cu",
    "recurrent_matmul.cuh",
    "recurrent.cuh",
    "decoder.cuh",
    "decoder_cluster.cuh",
    "convolution.cu",
    "crf.cu",
    "decoder.cu",
    "decoder_backward.cu",
    "decoder_cluster.cu",
    "decoder_cluster_backward.cu",
    "gru.cu",
    "lstm.cu",
    "pooling.cu",
    "recurrent_pack.cu",
    "span_head.cu",
];

pub static KERNELS: LazyLock<Vec<Kernel>> = LazyLock::new(|| {
    let in_file = |&(file, text): &(_, &'static str)| {
        let source_hash = hash_all(with_headers(file).values().copied());
        text.lines().filter_map(kernel_head).map(move |(_, name)| Kernel { name, file, source_hash })
    };
    SOURCES.iter().filter(|(file, _)| file.ends_with(".cu")).flat_map(in_file).collect()
});

pub struct Kernel {
    pub name: &'static str,
    pub file: &'static str,
    /// Of its file and every header that this includes.
    pub source_hash: u64,
}

impl Kernel {
    pub fn named(name: &str) -> &'static Self {
        KERNELS.iter().find(|kernel| kernel.name == name).expect("the host names only kernels that exist")
    }

    /// Its file, in which every other kernel has become a function that nothing calls.
    pub fn unit(&self) -> String {
        let line = |line| match kernel_head(line) {
            Some((head, name)) if name != self.name => format!("LEFT_OUT{}\n", &line[head.len()..]),
            _ => format!("{line}\n"),
        };
        text_of(self.file).lines().map(line).collect()
    }

    /// By name.
    pub fn headers(&self) -> BTreeMap<&'static str, &'static str> {
        let mut files = with_headers(self.file);
        files.remove(self.file);
        files
    }
}

/// The macro and the kernel's name, in a line such as `LEAN_KERNEL(name, …`.
fn kernel_head(line: &str) -> Option<(&str, &str)> {
    let (head, rest) = line.split_once('(').filter(|(head, _)| head.ends_with("KERNEL") && !head.contains(' '))?;
    Some((head, rest.split_once(',')?.0))
}

fn text_of(file: &str) -> &'static str {
    SOURCES.iter().find(|(name, _)| *name == file).unwrap_or_else(|| panic!("{file} is not embedded")).1
}

fn with_headers(file: &'static str) -> BTreeMap<&'static str, &'static str> {
    let (mut found, mut waiting) = (BTreeMap::new(), vec![file]);
    while let Some(file) = waiting.pop() {
        let text = text_of(file);
        if found.insert(file, text).is_none() {
            waiting.extend(text.split("\n#include <").skip(1).filter_map(|rest| Some(rest.split_once('>')?.0)));
        }
    }
    found
}

pub fn hash_of_all_sources() -> u64 {
    hash_all(SOURCES.iter().map(|(_, text)| *text))
}

fn hash_all<'a>(texts: impl Iterator<Item = &'a str>) -> u64 {
    texts.fold(Random::new(0), |state, text| state.child(hash(text.as_bytes()))).bits(0)
}

/// Unlike the standard library's hasher, this is the same in every build.
pub fn hash(bytes: &[u8]) -> u64 {
    let (words, rest) = bytes.as_chunks();
    let numbers = words.iter().map(|&word| u64::from_le_bytes(word)).chain(rest.iter().map(|&byte| byte.into()));
    numbers.fold(Random::new(bytes.len() as u64), |state, number| state.child(number)).bits(0)
}
