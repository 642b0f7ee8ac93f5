//! Where a model runs.

use std::fmt::{self, Display};
use std::str::FromStr;

use crate::backend::Precision;
use crate::backend::cpu::Cpu;
#[cfg(feature = "cuda")]
use crate::backend::cuda::Cuda;
use crate::error::{Error, Result};
use crate::model::settings::require;

pub(crate) const MOST_THREADS: usize = 4096;

/// The hardware to run on. It parses from `auto`, `cpu`, `cuda` and `cuda:N`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Device {
    /// The first GPU if it is usable and int8 is not asked for, else the CPU.
    #[default]
    Auto,
    /// The CPU.
    Cpu,
    /// The NVIDIA GPU of this number. If it is not usable, that is an error.
    Cuda(usize),
}

/// A device ready for work.
pub(crate) enum Opened {
    Cpu(Cpu),
    #[cfg(feature = "cuda")]
    Cuda(Cuda),
}

impl Device {
    pub(crate) fn open(self, precision: Precision, threads: Option<usize>) -> Result<Opened> {
        threads.map(|threads| require("threads", threads, 1..=MOST_THREADS)).transpose()?;
        match self {
            #[cfg(feature = "cuda")]
            Self::Cuda(ordinal) => Cuda::open(ordinal, precision).map(Opened::Cuda),
            #[cfg(not(feature = "cuda"))]
            Self::Cuda(_) => Err(Error::new("this build lacks the `cuda` feature")),
            #[cfg(feature = "cuda")]
            Self::Auto if precision != Precision::Int8 && Cuda::is_present() => {
                Self::Cuda(0).open(precision, threads).or_else(|error| {
                    log::warn!("using the CPU, because the GPU cannot be used: {error}");
                    Self::Cpu.open(precision, threads)
                })
            }
            Self::Auto | Self::Cpu => Ok(Opened::Cpu(Cpu::new(threads)?.in_precision(precision))),
        }
    }
}

impl FromStr for Device {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.to_ascii_lowercase().as_str() {
            "auto" => Ok(Self::Auto),
            "cpu" => Ok(Self::Cpu),
            "cuda" => Ok(Self::Cuda(0)),
            other => other
                .strip_prefix("cuda:")
                .and_then(|ordinal| ordinal.parse().ok())
                .map(Self::Cuda)
                .ok_or_else(|| Error::usage("the devices are auto, cpu, cuda and cuda:N")),
        }
    }
}

impl Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => f.write_str("auto"),
            Self::Cpu => f.write_str("cpu"),
            Self::Cuda(ordinal) => write!(f, "cuda:{ordinal}"),
        }
    }
}
