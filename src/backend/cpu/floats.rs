//! Buffers of values in host memory, in each number format.

use super::arena::Block;
use super::gemm::{Coded, CodedRows};
use super::simd::Narrow;
use crate::backend::{DType, Shape, SharedFloats, Stored, Typed};

pub enum Floats {
    Own(Block),
    /// A model's values, which count as f32 however their file codes them.
    Shared(SharedFloats),
    /// Two values to a word.
    Half(DType, Block),
    /// As a matmul in a narrow format reads its inputs.
    Coded(Coded),
    /// f32, and beside it the same in codes if a norm wrote both.
    Stream(Block, Option<Coded>),
}

impl Typed for Floats {
    #[inline]
    fn dtype(&self) -> DType {
        match self {
            Self::Own(_) | Self::Shared(_) | Self::Stream(..) => DType::F32,
            Self::Half(dtype, _) => *dtype,
            Self::Coded(coded) => coded.dtype(),
        }
    }
}

impl Floats {
    pub(super) fn values(&self) -> &[f32] {
        match self {
            Self::Own(block) | Self::Stream(block, _) => block,
            Self::Shared(values) => (**values).as_ref(),
            other => other.dtype().refuse(),
        }
    }

    pub(super) fn values_mut(&mut self) -> &mut [f32] {
        match self {
            Self::Own(block) => block,
            Self::Stream(block, coded) => {
                *coded = None;
                block
            }
            Self::Shared(_) => panic!("adopted values are only ever read"),
            other => other.dtype().refuse(),
        }
    }

    /// A view's codes in this format, if they are at hand.
    pub(super) fn codes(&self, format: Narrow, view: Shape) -> Option<CodedRows<'_>> {
        let (Self::Coded(coded) | Self::Stream(_, Some(coded))) = self else { return None };
        (coded.format() == format && coded.allows(view)).then(|| coded.rows(view))
    }

    /// The stored form, if it is not `f32`.
    pub(super) fn coded(&self) -> Option<&dyn Stored> {
        if let Self::Shared(values) = self { values.is_coded().then_some(&**values) } else { None }
    }

    pub(super) fn read(&self, first: usize, out: &mut [f32]) {
        match self {
            Self::Shared(values) => values.read(first, out),
            _ => out.copy_from_slice(&self.values()[first..][..out.len()]),
        }
    }

    pub(super) fn release(&self) {
        if let Self::Shared(values) = self {
            values.release();
        }
    }
}
