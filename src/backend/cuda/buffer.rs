//! Buffers in the device's memory.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::Pod;

use super::arena::{Address, Block};
use super::device::Device;
use super::queue::Held;
use crate::error::{Error, Result};

pub struct Buffer<T> {
    device: Arc<Device>,
    /// `None` if the buffer could not be made. Such a buffer fails whatever uses it, however much later.
    block: Option<Block>,
    len: usize,
    values: PhantomData<T>,
}

impl<T: Pod> Buffer<T> {
    /// Like every call here, this needs the card bound to the calling thread.
    pub(super) fn new(device: &Arc<Device>, len: usize) -> Result<Self> {
        let block = match len.saturating_mul(size_of::<T>()) {
            0 => Block::default(),
            bytes => device.queue().allocate(bytes)?,
        };
        Ok(Self { device: device.clone(), block: Some(block), len, values: PhantomData })
    }

    pub(super) fn lost(device: &Arc<Device>, len: usize) -> Self {
        Self { device: device.clone(), block: None, len, values: PhantomData }
    }

    pub(super) fn from_host(device: &Arc<Device>, values: &[T]) -> Result<Self> {
        let block =
            if values.is_empty() { Block::default() } else { device.queue().upload(bytemuck::cast_slice(values))? };
        Ok(Self { device: device.clone(), block: Some(block), len: values.len(), values: PhantomData })
    }

    /// Waits for all queued work, so that a kernel's failure comes out here.
    pub(super) fn to_host(&self, range: Range<usize>) -> Result<Vec<T>> {
        self.to_host_with(range, Held::Start)
    }

    pub(super) fn to_host_with(&self, range: Range<usize>, held: Held) -> Result<Vec<T>> {
        assert!(range.end <= self.len, "values {range:?} of {}", self.len);
        let from = self.address()? + (range.start * size_of::<T>()) as Address;
        let mut values = vec![T::zeroed(); range.len()];
        // SAFETY: the range lies in the buffer.
        unsafe { self.device.download(from, bytemuck::cast_slice_mut(&mut values), held) }?;
        Ok(values)
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn address(&self) -> Result<Address> {
        self.block.map(|block| block.address).ok_or_else(|| {
            Error::out_of_memory("data is missing from the GPU, which was out of memory or failed when it was loaded")
                .help("free some of its memory and load the model again, or use --device cpu")
        })
    }
}

impl<T> Drop for Buffer<T> {
    fn drop(&mut self) {
        if let Some(block) = self.block.filter(|block| block.bytes > 0) {
            self.device.queue().free(block);
        }
    }
}
