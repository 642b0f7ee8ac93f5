//! The card's memory, asked of the driver in a few slabs and handed out from them, so steady work allocates nothing.
//!
//! The same requests in the same order get the same addresses, which lets a graph be replayed as it is.

use std::collections::{BTreeMap, BTreeSet};

use cudarc::driver::{DriverError, result};

/// A place in the card's memory; 0 is nowhere.
pub type Address = u64;

pub const ALIGNMENT: usize = 256;
/// Requests up to this size are rounded up to a power of two, so that texts of like lengths get the same addresses.
const SMALL: usize = 256 << 10;
const SMALLEST_SLAB: usize = 2 << 20;

#[derive(Clone, Copy, Default)]
pub struct Block {
    pub address: Address,
    pub bytes: usize,
}

#[derive(Default)]
pub struct Arena {
    /// Whether each block is a slab of its exact size that is never used again, so that a sanitiser sees its bounds.
    pub singly: bool,
    slabs: BTreeMap<Address, usize>,
    free: BTreeMap<Address, usize>,
    free_by_size: BTreeSet<(usize, Address)>,
}

impl Arena {
    /// The smallest free block that will do, or else one from a new slab, which has room to spare if `generous`.
    pub fn take(&mut self, bytes: usize, generous: bool) -> Result<Block, DriverError> {
        if self.singly {
            return self.new_slab(bytes);
        }
        let bytes = if bytes <= SMALL && generous { bytes.next_power_of_two() } else { bytes };
        let bytes = bytes.checked_next_multiple_of(ALIGNMENT).unwrap_or(bytes);
        let found = match self.free_by_size.range((bytes, 0)..).next() {
            Some(&(_, address)) => self.remove(address),
            None if generous => self.new_slab(bytes.max(self.slabs.values().sum::<usize>() / 4).max(SMALLEST_SLAB))?,
            None => self.new_slab(bytes)?,
        };
        if found.bytes > bytes {
            self.insert(Block { address: found.address + bytes as Address, bytes: found.bytes - bytes });
        }
        Ok(Block { address: found.address, bytes })
    }

    /// Takes a block back, and joins it to its free neighbours in the same slab.
    pub fn give(&mut self, mut block: Block) {
        let end = block.address + block.bytes as Address;
        if self.free.contains_key(&end) && !self.slabs.contains_key(&end) {
            block.bytes += self.remove(end).bytes;
        }
        if let Some((&address, &bytes)) = self.free.range(..block.address).next_back()
            && address + bytes as Address == block.address
            && !self.slabs.contains_key(&block.address)
        {
            block = Block { address, bytes: self.remove(address).bytes + block.bytes };
        }
        self.insert(block);
    }

    /// Hands the slabs that are wholly free back to the driver.
    ///
    /// # Safety
    /// No queued work may use a free block.
    pub unsafe fn trim(&mut self) -> Result<(), DriverError> {
        let is_slab = |(address, bytes): &(&Address, &usize)| self.slabs.get(address) == Some(bytes);
        for address in self.free.iter().filter(is_slab).map(|(&address, _)| address).collect::<Vec<_>>() {
            self.remove(address);
            self.slabs.remove(&address);
            // SAFETY: the slab is ours, and the caller vouches that it is idle.
            unsafe { result::free_sync(address) }?;
        }
        Ok(())
    }

    fn new_slab(&mut self, bytes: usize) -> Result<Block, DriverError> {
        let bytes = if self.singly { bytes } else { bytes.checked_next_multiple_of(ALIGNMENT).unwrap_or(bytes) };
        // SAFETY: the memory is only ever reached through the driver.
        let address = unsafe { result::malloc_sync(bytes) }?;
        self.slabs.insert(address, bytes);
        Ok(Block { address, bytes })
    }

    fn insert(&mut self, block: Block) {
        self.free.insert(block.address, block.bytes);
        self.free_by_size.insert((block.bytes, block.address));
    }

    fn remove(&mut self, address: Address) -> Block {
        let bytes = self.free.remove(&address).expect("the block is free");
        self.free_by_size.remove(&(bytes, address));
        Block { address, bytes }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::random::Random;

    #[test]
    fn blocks_never_overlap_and_join_again_within_their_slabs() {
        const SLAB: usize = 8 << 20;
        let slabs = BTreeMap::from([(SLAB as Address, SLAB), (2 * SLAB as Address, SLAB)]);
        let mut arena = Arena { slabs: slabs.clone(), ..Arena::default() };
        slabs.iter().for_each(|(&address, &bytes)| arena.give(Block { address, bytes }));
        let (random, mut taken) = (Random::new(1), Vec::<Block>::new());
        for turn in 0..2000 {
            if taken.len() == 24 {
                arena.give(taken.swap_remove(random.below(2 * turn, taken.len())));
            }
            let bytes = 1 + random.below(2 * turn + 1, 500_000);
            let block = arena.take(bytes, true).unwrap();
            let end = |block: &Block| block.address + block.bytes as Address;
            assert!(block.bytes >= bytes && block.address.is_multiple_of(ALIGNMENT as Address));
            assert_eq!(block.address / SLAB as Address, (end(&block) - 1) / SLAB as Address);
            assert!(taken.iter().all(|other| end(other) <= block.address || end(&block) <= other.address));
            taken.push(block);
        }
        taken.into_iter().for_each(|block| arena.give(block));
        assert_eq!(arena.free, slabs);
    }
}
