//! Buffers in the card's memory, and views of them as the kernels take them.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::Pod;
use cudarc::driver::result;

use super::Cuda;
use super::card::Card;
use crate::backend::{Mat, MatMut};
use crate::error::{Error, Result};

/// A place in the card's memory; 0 is nowhere.
pub type Address = u64;

pub struct Buffer<T> {
    card: Arc<Card>,
    /// `None` if the buffer could not be made. Such a buffer fails whatever uses it, however much later.
    address: Option<Address>,
    len: usize,
    values: PhantomData<T>,
}

impl<T: Pod> Buffer<T> {
    /// Like every call here, this needs the card bound to the calling thread.
    pub(super) fn new(card: &Arc<Card>, len: usize) -> Result<Self> {
        let address = match len.saturating_mul(size_of::<T>()) {
            0 => 0,
            // SAFETY: the stream is the card's own, and every use of the memory is queued on it.
            bytes if card.facts.has_pools => unsafe { result::malloc_async(card.stream, bytes) }?,
            // SAFETY: the memory is only ever reached through the driver.
            bytes => unsafe { result::malloc_sync(bytes) }?,
        };
        Ok(Self { card: card.clone(), address: Some(address), len, values: PhantomData })
    }

    pub(super) fn lost(card: &Arc<Card>, len: usize) -> Self {
        Self { card: card.clone(), address: None, len, values: PhantomData }
    }

    pub(super) fn from_host(card: &Arc<Card>, values: &[T]) -> Result<Self> {
        let buffer = Self::new(card, values.len())?;
        if !values.is_empty() {
            // SAFETY: the lengths are equal, and the driver has staged pageable memory by the time it returns.
            unsafe { result::memcpy_htod_async(buffer.address()?, values, card.stream) }?;
        }
        Ok(buffer)
    }

    /// Waits for all queued work, so that a kernel's failure comes out here.
    pub(super) fn to_host(&self, range: Range<usize>) -> Result<Vec<T>> {
        assert!(range.end <= self.len, "values {range:?} of {}", self.len);
        let from = self.address()? + (range.start * size_of::<T>()) as Address;
        let mut values = vec![T::zeroed(); range.len()];
        if !values.is_empty() {
            // SAFETY: the range lies in the buffer, and `values` outlives the wait below.
            unsafe { result::memcpy_dtoh_async(&mut values, from, self.card.stream) }?;
        }
        self.card.synchronize()?;
        Ok(values)
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn address(&self) -> Result<Address> {
        self.address.ok_or_else(|| {
            Error::new("data is missing from the GPU, which was out of memory or failed when it was loaded")
                .help("free some of its memory and load the model again, or use --device cpu")
        })
    }
}

impl<T> Drop for Buffer<T> {
    fn drop(&mut self) {
        let Some(address @ 1..) = self.address else { return };
        let card = &self.card;
        // A failure here is the context's, and the next download reports it.
        // SAFETY: the memory is ours, and is freed only after the work that is queued on it.
        let _ = card.bind().and_then(|()| unsafe {
            if card.facts.has_pools {
                result::free_async(address, card.stream)
            } else {
                card.synchronize().and_then(|()| result::free_sync(address))
            }
        });
    }
}

/// `View` of common.cuh. The default is a matrix that was not given.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct View {
    data: Address,
    stride: i64,
    rows: i32,
    cols: i32,
}

impl View {
    pub fn of(x: Mat<Cuda>) -> Result<Self> {
        let shape = x.shape;
        assert!(shape.end() <= x.data.len, "{shape:?} in a buffer of {}", x.data.len);
        let data = x.data.address()? + (shape.offset * size_of::<f32>()) as Address;
        Ok(Self { data, stride: shape.stride as i64, rows: int(shape.rows), cols: int(shape.cols) })
    }

    pub fn optional(x: Option<Mat<Cuda>>) -> Result<Self> {
        x.map_or(Ok(Self::default()), Self::of)
    }

    pub fn optional_mut(x: &Option<MatMut<Cuda>>) -> Result<Self> {
        Self::optional(x.as_ref().map(MatMut::view))
    }
}

/// A size as the kernels count it.
pub fn int(size: usize) -> i32 {
    i32::try_from(size).expect("a size on the GPU is below 2³¹")
}

#[track_caller]
pub fn assert_size(x: Mat<Cuda>, rows: usize, cols: usize) {
    assert_eq!((x.rows(), x.cols()), (rows, cols), "rows and columns");
}
