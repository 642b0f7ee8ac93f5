//! The tile shapes of the tensor-core matmuls.

use std::ffi::CStr;

use serde::{Deserialize, Serialize};

use super::device::DeviceProperties;
use super::format::{TensorFormat, kernel_in};
use super::launch::Grid;

/// By its instruction and its columns. The last two are persistent, and fed by the copy engine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Tile {
    Mma64,
    Mma128,
    Wgmma128,
    Wgmma256,
    Tma128,
    Tma256,
}

impl Tile {
    /// Those that a card can run.
    pub fn on(device: &DeviceProperties) -> Vec<Self> {
        let hopper = [Self::Wgmma128, Self::Wgmma256, Self::Tma128, Self::Tma256];
        let tiles = [Self::Mma64, Self::Mma128].into_iter().chain(hopper.into_iter().filter(|_| device.is_hopper()));
        tiles.filter(|tile| tile.shared_bytes() <= device.shared_bytes).collect()
    }

    /// Its row in the table of `spanwise check`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Mma64 => "linear_mma_64",
            Self::Mma128 => "linear_mma_128",
            Self::Wgmma128 => "linear_wgmma_128",
            Self::Wgmma256 => "linear_wgmma_256",
            Self::Tma128 => "linear_wgmma_tma_128",
            Self::Tma256 => "linear_wgmma_tma_256",
        }
    }

    pub fn size(self) -> (usize, usize) {
        match self {
            Self::Mma64 => (64, 64),
            Self::Mma128 | Self::Wgmma128 | Self::Tma128 => (128, 128),
            Self::Wgmma256 | Self::Tma256 => (128, 256),
        }
    }

    pub fn kernel(self, format: TensorFormat) -> &'static CStr {
        match self {
            Self::Mma64 => kernel_in!(format, "linear_mma_64"),
            Self::Mma128 => kernel_in!(format, "linear_mma_128"),
            Self::Wgmma128 => kernel_in!(format, "linear_wgmma_128"),
            Self::Wgmma256 => kernel_in!(format, "linear_wgmma_256"),
            Self::Tma128 => kernel_in!(format, "linear_wgmma_tma_128"),
            Self::Tma256 => kernel_in!(format, "linear_wgmma_tma_256"),
        }
    }

    pub fn is_persistent(self) -> bool {
        self != self.fed_by_threads()
    }

    /// The tile of this size that needs no copy engine.
    pub fn fed_by_threads(self) -> Self {
        match self {
            Self::Tma128 => Self::Wgmma128,
            Self::Tma256 => Self::Wgmma256,
            other => other,
        }
    }

    pub fn grid(self, tiles: usize, device: &DeviceProperties) -> Grid {
        let (blocks, threads) = match self {
            Self::Mma64 => (tiles, 128),
            Self::Mma128 | Self::Wgmma128 | Self::Wgmma256 => (tiles, 256),
            Self::Tma128 | Self::Tma256 => (tiles.min(device.multiprocessors), 384),
        };
        Grid { blocks, threads, shared_bytes: self.shared_bytes() }
    }

    fn shared_bytes(self) -> usize {
        let stages = match self {
            Self::Mma64 | Self::Mma128 | Self::Wgmma128 => 3,
            Self::Wgmma256 | Self::Tma256 => 4,
            Self::Tma128 => 6,
        };
        // A patch of 16 × 64 floats for each of eight warps, and the barriers.
        let more = if self.is_persistent() { 8 * 16 * 64 * 4 + 1024 } else { 0 };
        // A stage has 128 bytes of each row, and the ring starts on the next multiple of 1024.
        stages * (self.size().0 + self.size().1) * 128 + more + 1024
    }
}

/// `Layout` of matmul.cuh. An operand that is transposed has a row for each term of the sums.
#[repr(i32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    Plain,
    RightTransposed,
    BothTransposed,
}

impl Layout {
    /// Of the left operand and of the right.
    pub fn transposed(self) -> [bool; 2] {
        [self == Self::BothTransposed, self != Self::Plain]
    }
}
