//! The CUDA path on a machine without a GPU, as docs/gpu.md describes.
#![cfg(all(feature = "cuda", feature = "cli", target_os = "linux"))]

#[path = "../standin/mod.rs"]
mod standin;

mod planted_faults;
mod witness;
