//! How exactly matrix products are computed.

use std::fmt::{self, Display};

/// The number format in which dense layers multiply. Sums, and everything between those layers, stay in 32 bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum Precision {
    /// 32-bit floats, on any device.
    #[default]
    F32,
    /// bfloat16, on a GPU's tensor cores: the range of f32, with 8 significant bits.
    Bf16,
    /// IEEE half precision, on a GPU's tensor cores: 11 significant bits, and values up to 65,504.
    F16,
    /// 8-bit integers, which no device supports yet.
    Int8,
}

impl Display for Precision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::F32 => "f32",
            Self::Bf16 => "bf16",
            Self::F16 => "f16",
            Self::Int8 => "int8",
        })
    }
}
