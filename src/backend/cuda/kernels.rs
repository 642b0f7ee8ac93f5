//! Queueing kernels by name.

use std::collections::HashMap;
use std::ffi::CStr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cudarc::driver::sys;

use super::buffer::Buffer;
use super::device::Device;
use super::launch::{Grid, Launch, Scratch, THREADS};
use super::modules::{Loaded, Modules};
use super::overlap::Overlap;
use super::sources::Kernel;
use crate::error::Result;

pub struct Kernels {
    device: Arc<Device>,
    pub modules: Arc<Modules>,
    /// Others may share the modules, so this tells which kernels were launched through `self`.
    used: Mutex<HashMap<&'static CStr, (&'static Kernel, Loaded)>>,
}

impl Kernels {
    pub fn new(device: &Arc<Device>, modules: Arc<Modules>) -> Self {
        Self { device: device.clone(), modules, used: Mutex::default() }
    }

    pub fn launched(&self) -> Vec<&'static Kernel> {
        self.used().values().map(|&(kernel, _)| kernel).collect()
    }

    /// A grid for `for_each_cell`: enough blocks to fill the card, each of which loops.
    pub fn cells(&self, rows: usize, cols: usize) -> Grid {
        Grid::new((rows * cols).div_ceil(THREADS).min(8 * self.device.properties.multiprocessors), THREADS)
    }

    /// A grid for `for_each_quad`.
    pub fn quads(&self, rows: usize, cols: usize) -> Grid {
        self.cells(rows, cols.div_ceil(4))
    }

    /// Queues a kernel.
    ///
    /// # Safety
    /// `args` must be laid out as the kernel's structure, and with `grid` must keep it within live buffers.
    pub unsafe fn launch<Args>(&self, name: &'static CStr, grid: Grid, args: Args) -> Result<()> {
        // SAFETY: the caller vouches for it.
        unsafe { self.launch_overlapping(name, grid, Overlap::Never, args) }
    }

    /// # Safety
    /// As for [`Self::launch`], and the kernel must do what `overlap` says of it.
    pub unsafe fn launch_overlapping<Args>(
        &self,
        name: &'static CStr,
        grid: Grid,
        overlap: Overlap,
        args: Args,
    ) -> Result<()> {
        if grid.blocks == 0 {
            return Ok(());
        }
        let launch = Launch::new(self.function(name)?, grid, args).overlapping(overlap);
        // SAFETY: the caller vouches for it.
        Ok(unsafe { self.device.queue().launch(launch) }?)
    }

    /// Queues a kernel each of whose blocks takes `parts`, counted in floats, from scratch memory.
    ///
    /// # Safety
    /// As for [`Self::launch`], and the kernel must take no more than `parts`.
    pub unsafe fn launch_with_scratch<Args>(
        &self,
        name: &'static CStr,
        mut grid: Grid,
        parts: &[usize],
        args: impl FnOnce(Scratch) -> Result<Args>,
    ) -> Result<()> {
        let floats: usize = parts.iter().map(|part| part.next_multiple_of(4)).sum();
        let fits = floats * size_of::<f32>() <= self.device.properties.shared_bytes;
        let overflow = Buffer::<f32>::new(&self.device, if fits { 0 } else { grid.blocks * floats })?;
        grid.shared_bytes = if fits { floats * size_of::<f32>() } else { 0 };
        let scratch = Scratch { overflow: overflow.address()?, floats: floats as i64 };
        // SAFETY: the scratch memory has the size asked for, and is freed in stream order.
        unsafe { self.launch(name, grid, args(scratch)?) }
    }

    /// How many of a kernel's clusters the card runs at once, if each is `grid`. A part of a card may run none.
    pub fn clusters_at_once(&self, name: &'static CStr, grid: Grid) -> Result<usize> {
        if !self.device.properties.has_clusters() {
            return Ok(0);
        }
        let (function, mut clusters) = (self.modules.get(Kernel::named(&name.to_string_lossy()))?.function, 0);
        // SAFETY: zeros are valid in both structures, and every pointer is to a live value.
        unsafe {
            let (mut size, mut config): (sys::CUlaunchAttribute, sys::CUlaunchConfig) = std::mem::zeroed();
            [config.gridDimX, config.blockDimX, config.sharedMemBytes] =
                [grid.blocks, grid.threads, grid.shared_bytes].map(|count| count as u32);
            [config.gridDimY, config.gridDimZ, config.blockDimY, config.blockDimZ] = [1; 4];
            size.id = sys::CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
            let members = &mut size.value.clusterDim;
            (members.x, members.y, members.z) = (config.gridDimX, 1, 1);
            (config.attrs, config.numAttrs) = (&raw mut size, 1);
            sys::cuOccupancyMaxActiveClusters(&mut clusters, function, &config).result()?;
        }
        Ok(clusters as usize)
    }

    fn function(&self, name: &'static CStr) -> Result<sys::CUfunction> {
        if let Some((_, loaded)) = self.used().get(name) {
            return Ok(loaded.function);
        }
        let kernel = Kernel::named(&name.to_string_lossy());
        let loaded = self.modules.get(kernel)?;
        self.used().insert(name, (kernel, loaded));
        Ok(loaded.function)
    }

    fn used(&self) -> MutexGuard<'_, HashMap<&'static CStr, (&'static Kernel, Loaded)>> {
        self.used.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
