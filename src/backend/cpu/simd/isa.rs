//! The instruction sets, and the choice among them at run time.

use super::Narrow;
use crate::error::{Error, Result};

/// An instruction set that this machine can run: only [`Isa::available`] makes one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Isa(Kind);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    #[cfg(target_arch = "x86_64")]
    Avx512Bf16,
    #[cfg(target_arch = "x86_64")]
    Avx512Vnni,
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "x86_64")]
    Avx2Vnni,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    /// `vdpbf16ps`'s arithmetic on any AVX2, to score a model as it would run in bf16.
    #[cfg(target_arch = "x86_64")]
    Avx2EmulatingBf16,
    #[cfg(target_arch = "aarch64")]
    NeonBf16,
    #[cfg(target_arch = "aarch64")]
    NeonDot,
    #[cfg(target_arch = "aarch64")]
    Neon,
    #[cfg(target_feature = "simd128")]
    Simd128,
    Portable,
    /// AVX-512's tile shapes in plain code, so that they are tested on any machine.
    #[cfg(test)]
    PortableWide,
}

impl Isa {
    /// The fastest first.
    pub fn available() -> Vec<Self> {
        #[cfg(target_arch = "x86_64")]
        let avx2 =
            is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") && is_x86_feature_detected!("f16c");
        #[cfg(target_arch = "x86_64")]
        let avx512 = avx2 && is_x86_feature_detected!("avx512f");
        #[cfg(target_arch = "x86_64")]
        let vnni = avx512 && is_x86_feature_detected!("avx512vnni");
        #[cfg(target_arch = "aarch64")]
        let dot = std::arch::is_aarch64_feature_detected!("dotprod");
        let kinds = [
            #[cfg(target_arch = "x86_64")]
            (Kind::Avx512Bf16, vnni && is_x86_feature_detected!("avx512bf16") && is_x86_feature_detected!("avx512bw")),
            #[cfg(target_arch = "x86_64")]
            (Kind::Avx512Vnni, vnni),
            #[cfg(target_arch = "x86_64")]
            (Kind::Avx512, avx512),
            #[cfg(target_arch = "x86_64")]
            (Kind::Avx2Vnni, avx2 && is_x86_feature_detected!("avxvnni")),
            #[cfg(target_arch = "x86_64")]
            (Kind::Avx2, avx2),
            #[cfg(target_arch = "x86_64")]
            (Kind::Avx2EmulatingBf16, avx2 && cfg!(feature = "cli")),
            #[cfg(target_arch = "aarch64")]
            (Kind::NeonBf16, dot && std::arch::is_aarch64_feature_detected!("bf16")),
            #[cfg(target_arch = "aarch64")]
            (Kind::NeonDot, dot),
            #[cfg(target_arch = "aarch64")]
            (Kind::Neon, true),
            #[cfg(target_feature = "simd128")]
            (Kind::Simd128, true),
            (Kind::Portable, true),
            #[cfg(test)]
            (Kind::PortableWide, true),
        ];
        kinds.into_iter().filter(|&(_, present)| present).map(|(kind, _)| Self(kind)).collect()
    }

    /// The fastest, unless `SPANWISE_ISA` names another.
    pub fn chosen() -> Result<Self> {
        let available = Self::available();
        let Some(wanted) = std::env::var_os("SPANWISE_ISA").filter(|name| !name.is_empty()) else {
            return Ok(available[0]);
        };
        available.iter().copied().find(|isa| wanted.eq_ignore_ascii_case(isa.name())).ok_or_else(|| {
            let names: Vec<_> = available.iter().map(|isa| isa.name()).collect();
            Error::usage(format!("SPANWISE_ISA is {wanted:?}, which this machine cannot run"))
                .help(format!("it has {}", names.join(", ")))
        })
    }

    pub fn kind(self) -> Kind {
        self.0
    }

    #[cfg(target_arch = "x86_64")]
    pub fn has_avx2(self) -> bool {
        use Kind::*;
        matches!(self.0, Avx512Bf16 | Avx512Vnni | Avx512 | Avx2Vnni | Avx2 | Avx2EmulatingBf16)
    }

    /// Whether it multiplies in bf16.
    pub fn has_bf16(self) -> bool {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512Bf16 | Kind::Avx2EmulatingBf16 => true,
            #[cfg(target_arch = "aarch64")]
            Kind::NeonBf16 => true,
            #[cfg(test)]
            Kind::PortableWide => true,
            _ => false,
        }
    }

    /// The format of 16 bits in which it multiplies fastest, if that beats f32.
    pub fn fastest_16_bits(self) -> Option<Narrow> {
        match self.0 {
            // Intel's `vdpbf16ps` is slower than its f32.
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512Bf16 if is_intel() => Some(Narrow::Int16),
            _ if self.has_bf16() => Some(Narrow::Bf16),
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512Vnni | Kind::Avx2Vnni | Kind::Avx2 => Some(Narrow::Int16),
            #[cfg(target_feature = "simd128")]
            Kind::Simd128 => Some(Narrow::Int16),
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512Bf16 => "avx512-bf16",
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512Vnni => "avx512-vnni",
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512 => "avx512",
            #[cfg(target_arch = "x86_64")]
            Kind::Avx2Vnni => "avx2-vnni",
            #[cfg(target_arch = "x86_64")]
            Kind::Avx2 => "avx2",
            #[cfg(target_arch = "x86_64")]
            Kind::Avx2EmulatingBf16 => "avx2-emulating-bf16",
            #[cfg(target_arch = "aarch64")]
            Kind::NeonBf16 => "neon-bf16",
            #[cfg(target_arch = "aarch64")]
            Kind::NeonDot => "neon-dot",
            #[cfg(target_arch = "aarch64")]
            Kind::Neon => "neon",
            #[cfg(target_feature = "simd128")]
            Kind::Simd128 => "simd128",
            Kind::Portable => "portable",
            #[cfg(test)]
            Kind::PortableWide => "portable-wide",
        }
    }
}

#[cfg(target_arch = "x86_64")]
fn is_intel() -> bool {
    // A virtual machine takes microseconds to answer.
    static IS_INTEL: std::sync::LazyLock<bool> =
        std::sync::LazyLock::new(|| std::arch::x86_64::__cpuid(0).ebx.to_le_bytes() == *b"Genu");
    *IS_INTEL
}
