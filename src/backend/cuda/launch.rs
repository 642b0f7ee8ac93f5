//! One launch of a kernel: its grid and its arguments.

use std::arch::asm;
use std::ffi::c_void;
use std::{ptr, slice};

use cudarc::driver::{DriverError, sys};

use super::arena::Address;
use super::overlap::{Overlap, Upcoming};
use crate::backend::Dropout;

/// `THREADS` of common.cuh.
pub const THREADS: usize = 256;
pub const WARP: usize = 32;

/// The markers of a launch whose arguments are one block of bytes. Unlike a list of pointers, that has a size which the
/// driver can hold against the kernel's own.
const PARAM_BUFFER_POINTER: usize = 1;
const PARAM_BUFFER_SIZE: usize = 2;

#[derive(Clone, Copy)]
pub struct Grid {
    pub blocks: usize,
    pub threads: usize,
    pub shared_bytes: usize,
}

impl Grid {
    pub fn new(blocks: usize, threads: usize) -> Self {
        Self { blocks, threads, shared_bytes: 0 }
    }

    pub fn warp_for_each(rows: usize) -> Self {
        Self::new(rows.div_ceil(THREADS / WARP), THREADS)
    }
}

/// A kernel with all that it is to be given.
#[derive(Clone, PartialEq, Eq)]
pub struct Launch {
    pub function: sys::CUfunction,
    pub blocks: u32,
    pub threads: u32,
    pub shared_bytes: u32,
    pub overlap: Overlap,
    arguments: Vec<u8>,
    /// The compiler puts padding of its own choice before such arguments, so they cannot go as a block.
    is_over_aligned: bool,
}

impl Launch {
    pub fn new<Args>(function: sys::CUfunction, grid: Grid, args: Args) -> Self {
        let count = |count| i32::try_from(count).expect("a size on the GPU is below 2³¹") as u32;
        let [blocks, threads, shared_bytes] = [grid.blocks, grid.threads, grid.shared_bytes].map(count);
        let is_over_aligned = align_of::<Args>() > 16;
        Self {
            function,
            blocks,
            threads,
            shared_bytes,
            overlap: Overlap::Never,
            arguments: bytes_of(args),
            is_over_aligned,
        }
    }

    pub fn overlapping(self, overlap: Overlap) -> Self {
        Self { overlap, ..self }
    }

    /// Whether it may start while `earlier` still runs.
    pub fn overlaps(&self, earlier: &Self) -> bool {
        self.overlap != Overlap::Never && earlier.overlap != Overlap::Never
    }

    /// If it streams a weight, has the last of `earlier` that does so too bring that weight into the cache.
    pub fn announce_weight(&self, earlier: &mut [Self]) {
        let Overlap::Streams(weight) = self.overlap else { return };
        if let Some(last) = earlier.iter_mut().rfind(|launch| matches!(launch.overlap, Overlap::Streams(_))) {
            last.arguments[..size_of::<Upcoming>()].copy_from_slice(&weight.to_bytes());
        }
    }

    /// # Safety
    /// The arguments must keep the kernel within memory that stays its own until it has run.
    pub unsafe fn start(&self, stream: sys::CUstream) -> Result<(), DriverError> {
        let Self { function, blocks, threads, shared_bytes, .. } = *self;
        // SAFETY: the driver copies the arguments before it returns; the caller vouches for the rest.
        self.with_arguments(|list, extra| unsafe {
            sys::cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, shared_bytes, stream, list, extra)
        })
    }

    /// Gives `call` the arguments as the driver's list of pointers or as its `extra` list. It only reads them.
    pub fn with_arguments(
        &self,
        call: impl FnOnce(*mut *mut c_void, *mut *mut c_void) -> sys::CUresult,
    ) -> Result<(), DriverError> {
        if self.is_over_aligned {
            return call([self.arguments.as_ptr().cast_mut().cast()].as_mut_ptr(), ptr::null_mut()).result();
        }
        let mut size = self.arguments.len();
        let mut extra: [*mut c_void; 5] = [
            ptr::without_provenance_mut(PARAM_BUFFER_POINTER),
            self.arguments.as_ptr().cast_mut().cast(),
            ptr::without_provenance_mut(PARAM_BUFFER_SIZE),
            (&raw mut size).cast(),
            ptr::null_mut(),
        ];
        call(ptr::null_mut(), extra.as_mut_ptr()).result()
    }
}

fn bytes_of<Args>(mut args: Args) -> Vec<u8> {
    let start = (&raw mut args).cast::<u8>();
    // SAFETY: padding has no value to read. For all that the compiler knows, the empty assembly gives it one.
    unsafe {
        asm!("/* {} */", in(reg) start, options(nostack, preserves_flags));
        slice::from_raw_parts(start, size_of::<Args>()).to_vec()
    }
}

/// `Scratch` of common.cuh.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Scratch {
    pub overflow: Address,
    pub floats: i64,
}

/// `Dropout` of common.cuh.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct DropoutMask {
    key: u32,
    threshold: u32,
    scale: f32,
}

impl From<Option<Dropout>> for DropoutMask {
    fn from(dropout: Option<Dropout>) -> Self {
        let Dropout { key, threshold, scale } = dropout.unwrap_or(Dropout { key: 0, threshold: 0, scale: 1.0 });
        Self { key, threshold, scale }
    }
}
