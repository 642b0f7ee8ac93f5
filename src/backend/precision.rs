//! How exactly matrix products are computed.

use std::fmt::{self, Display};
use std::str::FromStr;

use crate::error::{Error, Result};

/// The number format in which a model multiplies matrices. The other operations compute in 32 bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum Precision {
    /// The fastest format on this hardware that keeps the answers.
    #[default]
    Auto,
    /// 32-bit floats.
    F32,
    /// bfloat16: the range of f32, with 8 significant bits.
    Bf16,
    /// IEEE half precision: 11 significant bits, and values up to 65,504; on a CPU, for tagging only.
    F16,
    /// 16-bit integers with a scale for each block, more exact than bf16; on a CPU only.
    Int16,
    /// 8-bit integers, for the inputs as well; for tagging on a CPU only.
    Int8,
}

impl Precision {
    pub(crate) fn is_for_cpu_only(self) -> bool {
        matches!(self, Self::Int16 | Self::Int8)
    }
}

impl FromStr for Precision {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let mut all = [Self::Auto, Self::F32, Self::Bf16, Self::F16, Self::Int16, Self::Int8].into_iter();
        all.find(|precision| name.eq_ignore_ascii_case(&precision.to_string()))
            .ok_or_else(|| Error::usage("the precisions are auto, f32, bf16, f16, int16 and int8"))
    }
}

impl Display for Precision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}
