//! How the short kernels of one sentence hide each other's start, and the wait for their weights.

use super::arena::Address;

/// `Upcoming` of linear_few.cu: memory that a later kernel will read.
#[repr(C)]
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Upcoming {
    pub start: Address,
    pub bytes: u64,
}

/// In a graph on Hopper or later, a kernel starts while the one before it still runs, unless either is `Never`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Overlap {
    Never,
    /// The kernel calls `follow_earlier_kernels` before it touches memory.
    Waits,
    /// The same, but that it reads this weight first. Its arguments start with the [`Upcoming`] weight of the next such
    /// kernel, which it brings into the cache on any card.
    Streams(Upcoming),
}

impl Upcoming {
    pub fn to_bytes(self) -> Vec<u8> {
        [self.start, self.bytes].map(u64::to_ne_bytes).concat()
    }
}
