//! A model's weights in the back end's own form and precision.

use std::ops::Deref;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::{Packed, Panels, Right, Source};
use crate::backend::cpu::Cpu;
use crate::backend::cpu::arena::Block;
use crate::backend::cpu::simd::Narrow;
use crate::backend::{Precision, Weight};

/// A weight with fewer inputs or outputs stays in `f32`: casting it would save nothing, and it is often a last layer.
pub const LEAST_CAST: usize = 32;

#[derive(Default)]
pub struct Prepared {
    used: AtomicBool,
    packed: OnceLock<Packed>,
}

/// A packed weight: the model's own copy, or one made for this call.
pub enum PackedWeight<'a> {
    Kept(&'a Packed),
    Fresh(Packed),
}

impl Deref for PackedWeight<'_> {
    type Target = Packed;

    fn deref(&self) -> &Packed {
        match self {
            Self::Kept(packed) => packed,
            Self::Fresh(packed) => packed,
        }
    }
}

impl Cpu {
    /// The format in which this back end multiplies by weights, unless that is `f32`.
    pub(in crate::backend::cpu) fn narrow(&self) -> Option<Narrow> {
        match self.precision {
            Precision::Int8 => Some(Narrow::Int8),
            Precision::Int16 => Some(Narrow::Int16),
            Precision::Bf16 if self.isa.has_bf16() => Some(Narrow::Bf16),
            _ => None,
        }
    }

    /// The 16 bits in which it multiplies what changes: activations, gradients, and weights that are being trained.
    pub(in crate::backend::cpu) fn mixed(&self) -> Option<Narrow> {
        self.narrow().and_then(|format| if format == Narrow::Int8 { self.isa.fastest_16_bits() } else { Some(format) })
    }

    /// The same for a right side of this size.
    pub(in crate::backend::cpu) fn mixed_for(&self, depth: usize, cols: usize) -> Option<Narrow> {
        self.mixed().filter(|_| depth.min(cols) >= LEAST_CAST)
    }

    /// The form of a weight whose rows are `taps` runs of inputs.
    pub(in crate::backend::cpu) fn panels_of(&self, weight: Weight<Self>, taps: usize) -> Panels {
        let (inputs, outputs) = (weight.values.cols() / taps, weight.values.rows());
        match (self.narrow(), self.precision) {
            _ if inputs.min(outputs) < LEAST_CAST => Panels::F32,
            (Some(format @ (Narrow::Int16 | Narrow::Bf16)), _) => Panels::Narrow(format),
            _ if weight.prepared.is_none() => Panels::F32,
            (Some(format), _) => Panels::Narrow(format),
            (None, Precision::Bf16) => Panels::Bf16,
            (None, Precision::F16) => Panels::F16,
            _ => Panels::F32,
        }
    }

    /// What `pack` makes of a weight, given where to put it: once if the weight will never change, else at each call.
    pub(in crate::backend::cpu) fn packed_by<'a>(
        &self,
        weight: Weight<'a, Self>,
        pack: impl FnOnce(&dyn Fn(usize) -> Block) -> Packed,
    ) -> PackedWeight<'a> {
        let Some(prepared) = weight.prepared else { return PackedWeight::Fresh(pack(&|len| self.arena.take(len))) };
        PackedWeight::Kept(prepared.packed.get_or_init(|| {
            let packed = pack(&Block::lasting);
            weight.values.data.release();
            packed
        }))
    }

    /// `Wᵀ`, packed. Its rows are `taps` runs of inputs.
    pub(in crate::backend::cpu) fn packed_taps<'a>(&self, weight: Weight<'a, Self>, taps: usize) -> PackedWeight<'a> {
        let source = || Source::weight(weight.values);
        self.packed_by(weight, |alloc| match self.panels_of(weight, taps) {
            Panels::Narrow(Narrow::Int8) => self.pack_int8(weight.values, taps, alloc),
            Panels::Narrow(format) => self.pack_halves(format, (source(), taps), true, alloc),
            floats => self.pack_into(source(), floats, alloc),
        })
    }

    pub(in crate::backend::cpu) fn packed<'a>(&self, weight: Weight<'a, Self>) -> PackedWeight<'a> {
        self.packed_taps(weight, 1)
    }

    /// A weight as the right side of a product. The model's own packed copy is made at the second use if tasks can pack
    /// it as they go: filling that memory takes longer than a sentence does, and a program that tags one batch never
    /// needs it. The sums are the same either way.
    pub(super) fn right_side<'a>(&self, weight: Weight<'a, Self>) -> Right<'a> {
        let raw = |format| Right::Raw(Source::weight(weight.values), format);
        let is_new = |prepared: &Prepared| prepared.packed.get().is_none() && !prepared.used.swap(true, Relaxed);
        match (self.panels_of(weight, 1), weight.prepared.is_none_or(is_new)) {
            (Panels::F32, true) => raw(None),
            (Panels::Narrow(format @ (Narrow::Int16 | Narrow::Bf16)), true) => raw(Some(format)),
            _ => match self.packed(weight) {
                PackedWeight::Kept(packed) => Right::Packed(packed),
                PackedWeight::Fresh(_) => unreachable!("a weight that changes is packed by the tasks"),
            },
        }
    }
}
