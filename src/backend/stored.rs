//! Values in host memory that never change, such as a tensor in a mapped file.

use std::sync::Arc;

pub type SharedFloats = Arc<dyn Stored>;

/// `as_ref` gives all the values as `f32`. If they are coded otherwise, that converts them and keeps the copy.
pub trait Stored: AsRef<[f32]> + Send + Sync {
    fn is_coded(&self) -> bool {
        false
    }

    /// Fills `out` with the values from `first` on, and keeps nothing.
    fn read(&self, first: usize, out: &mut [f32]) {
        out.copy_from_slice(&self.as_ref()[first..][..out.len()]);
    }

    /// A hint that the values have been copied, and need no longer stay in memory.
    fn release(&self) {}
}

impl Stored for Vec<f32> {}
