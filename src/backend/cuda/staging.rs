//! Pinned host memory, to and from which the card copies while the host goes on.

use std::slice;

use cudarc::driver::{DriverError, result};

/// A larger copy, such as that of a whole model, goes in parts of this size.
pub const STAGING_BYTES: usize = 4 << 20;

pub struct Staging {
    start: *mut u8,
    used: usize,
}

// SAFETY: pinned memory is ordinary memory to the host, and this owns it.
unsafe impl Send for Staging {}

impl Staging {
    pub fn new() -> Result<Self, DriverError> {
        // SAFETY: the memory is zeroed before any of it is lent. Without flags it is cached, and so quick to read.
        let start = unsafe {
            let start = result::malloc_host(STAGING_BYTES, 0)?.cast::<u8>();
            start.write_bytes(0, STAGING_BYTES);
            start
        };
        Ok(Self { start, used: 0 })
    }

    pub fn has_room(&self, bytes: usize) -> bool {
        bytes <= STAGING_BYTES - self.used
    }

    /// Memory that is not lent again before `clear`.
    pub fn take(&mut self, bytes: usize) -> &mut [u8] {
        assert!(self.has_room(bytes));
        let first = self.used;
        self.used = (first + bytes).next_multiple_of(64);
        // SAFETY: the range lies in the allocation, and no copy is using it.
        unsafe { slice::from_raw_parts_mut(self.start.add(first), bytes) }
    }

    /// The last bytes that were taken. They have no gaps if each part was a multiple of 64.
    pub fn last_taken(&self, bytes: usize) -> &[u8] {
        assert!(bytes <= self.used);
        // SAFETY: the range lies in the allocation, and nothing writes it before `clear`.
        unsafe { slice::from_raw_parts(self.start.add(self.used - bytes), bytes) }
    }

    /// # Safety
    /// Every copy to or from what was taken must have ended.
    pub unsafe fn clear(&mut self) {
        self.used = 0;
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        // SAFETY: its owner has waited for its copies.
        let _ = unsafe { result::free_host(self.start.cast()) };
    }
}
