//! The tile shapes of the tensor-core matmuls, and the tuner that compares and times them on the device.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{env, fs};

use serde::{Deserialize, Serialize};

use super::arena::Address;
use super::buffer::Buffer;
use super::device::{Device, DeviceProperties};
use super::format::{TensorFormat, kernel_in};
use super::launch::Grid;
use super::verdict::{Verdict, VerdictFile};
use crate::error::{Error, Result};
use crate::files::write_atomically;

/// A product of fewer multiplications takes about as long as its launch, whatever the tile.
const LEAST_TIMED: usize = 1 << 26;
/// A timing must be long beside the wait that ends it.
const LEAST_TIME: Duration = Duration::from_micros(500);

/// Tiles differ only in the order of their f32 sums, which moves a result by far less than this share of a typical one.
const MOST_DISAGREEMENT: f64 = 0.01;

/// By its instruction and its columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Tile {
    Mma64,
    Mma128,
    Wgmma128,
    Wgmma256,
}

impl Tile {
    /// Those that a card can run.
    pub fn on(device: &DeviceProperties) -> Vec<Self> {
        let hopper = if device.is_hopper() { &[Self::Wgmma128, Self::Wgmma256][..] } else { &[] };
        [&[Self::Mma64, Self::Mma128], hopper].concat()
    }

    /// Its row in the table of `spanwise check`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Mma64 => "linear_mma_64",
            Self::Mma128 => "linear_mma_128",
            Self::Wgmma128 => "linear_wgmma_128",
            Self::Wgmma256 => "linear_wgmma_256",
        }
    }

    pub fn size(self) -> (usize, usize) {
        match self {
            Self::Mma64 => (64, 64),
            Self::Mma128 | Self::Wgmma128 => (128, 128),
            Self::Wgmma256 => (128, 256),
        }
    }

    pub fn kernel(self, format: TensorFormat) -> &'static CStr {
        match self {
            Self::Mma64 => kernel_in!(format, "linear_mma_64"),
            Self::Mma128 => kernel_in!(format, "linear_mma_128"),
            Self::Wgmma128 => kernel_in!(format, "linear_wgmma_128"),
            Self::Wgmma256 => kernel_in!(format, "linear_wgmma_256"),
        }
    }

    pub fn grid(self, blocks: usize) -> Grid {
        let (threads, stages) = match self {
            Self::Mma64 => (128, 3),
            Self::Mma128 | Self::Wgmma128 => (256, 3),
            Self::Wgmma256 => (256, 4),
        };
        // A stage has 128 bytes of each row, and the ring starts on the next multiple of 1024.
        Grid { blocks, threads, shared_bytes: stages * (self.size().0 + self.size().1) * 128 + 1024 }
    }
}

pub struct Tuner {
    /// Taken for every product, however few its rows.
    pub forced: Option<Tile>,
    /// `SPANWISE_TILE`, which takes the place of the timings.
    named: Option<String>,
    file: Option<PathBuf>,
    /// By class of sizes.
    choices: Mutex<BTreeMap<String, Tile>>,
}

impl Tuner {
    /// A file that cannot be read only means that the timings are taken again.
    pub fn new(file: Option<PathBuf>) -> Self {
        let stored = file.as_ref().and_then(|file| serde_json::from_slice(&fs::read(file).ok()?).ok());
        Self {
            forced: None,
            named: env::var("SPANWISE_TILE").ok(),
            file,
            choices: Mutex::new(stored.unwrap_or_default()),
        }
    }

    /// The fastest tile for a matmul of these rows, columns and depth. `trial` must queue the matmul with a tile, write
    /// the result without gaps to the address, and change nothing else.
    ///
    /// If two tiles give different results, nothing tells which is right. The device has then failed its check.
    pub fn choose(
        &self,
        device: &Arc<Device>,
        verdict: &VerdictFile,
        sizes: [usize; 3],
        mut trial: impl FnMut(Tile, Address) -> Result<()>,
    ) -> Result<Tile> {
        if self.forced.is_some() || sizes.iter().product::<usize>() < LEAST_TIMED {
            return Ok(self.forced.unwrap_or(Tile::Mma64));
        }
        if let Some(name) = &self.named {
            let tiles = Tile::on(&device.properties);
            let names = || tiles.iter().map(|tile| tile.name()).collect::<Vec<_>>().join(", ");
            let unknown = || Error::usage(format!("SPANWISE_TILE is {name}, but this GPU's tiles are {}", names()));
            return tiles.iter().copied().find(|tile| tile.name() == name).ok_or_else(unknown);
        }
        let [rows, cols, depth] = sizes.map(size_class);
        let class = format!("{rows} by {cols}, {depth} deep");
        let mut choices = self.choices.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&tile) = choices.get(&class) {
            return Ok(tile);
        }
        let (mut best, mut first_result) = ((Duration::MAX, Tile::Mma64), None::<Vec<f32>>);
        for tile in Tile::on(&device.properties) {
            // Zeros, so that a kernel which writes nothing does not pass with the result of the tile before it.
            let out = Buffer::from_host(device, &vec![0f32; sizes[0] * sizes[1]])?;
            let time = time(device, || trial(tile, out.address()?))?;
            let result = out.to_host(0..out.len())?;
            if first_result.as_ref().is_some_and(|first| !agree(first, &result)) {
                let why = format!("{} and {} disagree on a matmul of {class}", Tile::Mma64.name(), tile.name());
                verdict.write(&Verdict::Failed(why.clone()));
                return Err(Error::new(format!("the GPU gives wrong results: {why}")).help("use --device cpu"));
            }
            first_result.get_or_insert(result);
            if time < best.0 {
                best = (time, tile);
            }
        }
        choices.insert(class, best.1);
        if let Some(file) = &self.file
            && let Err(error) =
                write_atomically(file, |file| serde_json::to_writer_pretty(file, &*choices).map_err(Error::new))
        {
            log::debug!("the choice of tiles cannot be cached: {error}");
        }
        Ok(best.1)
    }
}

/// Training in f16 may overflow, which every tile must then do in the same places.
fn agree(expected: &[f32], found: &[f32]) -> bool {
    let squares: f64 = expected.iter().filter(|x| x.is_finite()).map(|&x| f64::from(x).powi(2)).sum();
    let typical = (squares / expected.len() as f64).sqrt();
    expected.iter().zip(found).all(|(&expected, &found)| match (expected.is_finite(), found.is_finite()) {
        (true, true) => f64::from(expected - found).abs() <= MOST_DISAGREEMENT * (f64::from(expected.abs()) + typical),
        (one, other) => one == other,
    })
}

/// Rounds up to a power of two, or to three quarters of one.
fn size_class(size: usize) -> usize {
    let power = size.next_power_of_two();
    if size <= power / 4 * 3 { power / 4 * 3 } else { power }
}

/// The time of one run, after one that loads the kernel and fills the cache.
fn time(device: &Device, mut run: impl FnMut() -> Result<()>) -> Result<Duration> {
    let mut repeat = |runs: u32| -> Result<Duration> {
        let start = Instant::now();
        (0..runs).try_for_each(|_| run())?;
        let mut queue = device.queue();
        queue.stop_holding();
        queue.synchronize()?;
        Ok(start.elapsed())
    };
    repeat(1)?;
    let mut runs = 1;
    loop {
        match repeat(runs)? {
            time if time >= LEAST_TIME => return Ok(time / runs),
            _ => runs *= 4,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::agree;

    #[test]
    fn results_agree_up_to_rounding_and_overflow_alike() {
        let expected = [3.0, 1e-9, -4.0, f32::INFINITY];
        assert!(agree(&expected, &[3.0001, -1e-6, -4.0, f32::NAN]));
        assert!(!agree(&expected, &[3.0, 0.1, -4.0, f32::INFINITY]));
        assert!(!agree(&expected, &[f32::NAN, 0.0, -4.0, f32::INFINITY]));
        assert!(!agree(&expected, &[3.0, 0.0, -4.0, 0.0]));
    }
}
