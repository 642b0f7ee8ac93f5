//! Parameters' values and gradients in a back end's memory. What is trained lies in one flat buffer, so that clipping
//! and the optimiser are one pass each.

use std::ops::Range;

use super::{Group, Layout, Param, ParamSpec};
use crate::backend::{Backend, Mat, MatMut, Matrix, Shape, SharedFloats, Weight};
use crate::error::Result;

/// Each parameter starts on a cache line of the flat buffer.
const ALIGNMENT: usize = 16;

enum Slot<B: Backend> {
    Trained(Shape),
    Fixed(Matrix<B>, B::Prepared),
}

pub struct Weights<B: Backend> {
    slots: Vec<Slot<B>>,
    /// One row, with all that is trained.
    pub flat: Matrix<B>,
    pub segments: Vec<Segment>,
}

/// A stretch of the flat buffer that the optimiser treats alike.
#[derive(Clone, Debug)]
pub struct Segment {
    pub group: Group,
    /// Weight decay leaves biases and gains alone.
    pub decays: bool,
    pub columns: Range<usize>,
}

impl<B: Backend> Weights<B> {
    /// Weights that never change, for inference.
    pub fn fixed(backend: &B, layout: &Layout, source: impl Fn(&ParamSpec) -> Result<SharedFloats>) -> Result<Self> {
        Self::load(backend, layout, &[], source)
    }

    pub fn trainable(
        backend: &B,
        layout: &Layout,
        source: impl Fn(&ParamSpec) -> Result<SharedFloats>,
    ) -> Result<Self> {
        Self::load(backend, layout, &[Group::Fresh, Group::Pretrained], source)
    }

    fn load(
        backend: &B,
        layout: &Layout,
        trained: &[Group],
        source: impl Fn(&ParamSpec) -> Result<SharedFloats>,
    ) -> Result<Self> {
        let mut slots: Vec<Option<Slot<B>>> = layout.specs().iter().map(|_| None).collect();
        let (mut flat, mut segments) = (Vec::new(), Vec::new());
        for (group, decays) in trained.iter().flat_map(|&group| [(group, true), (group, false)]) {
            let start = flat.len();
            for (param, spec) in layout.params().filter(|(_, spec)| spec.group == group && spec.is_matrix() == decays) {
                slots[param.0] = Some(Slot::Trained(Shape::dense(flat.len(), spec.rows(), spec.cols())));
                flat.extend_from_slice((*source(spec)?).as_ref());
                flat.resize(flat.len().next_multiple_of(ALIGNMENT), 0.0);
            }
            segments.push(Segment { group, decays, columns: start..flat.len() });
        }
        let fixed = |spec: &ParamSpec| {
            let matrix =
                Matrix { data: backend.adopt(source(spec)?), shape: Shape::dense(0, spec.rows(), spec.cols()) };
            Ok(Slot::Fixed(matrix, B::Prepared::default()))
        };
        let slots = slots.into_iter().zip(layout.specs()).map(|(slot, spec)| slot.map_or_else(|| fixed(spec), Ok));
        Ok(Self {
            slots: slots.collect::<Result<_>>()?,
            flat: Matrix::from_host(backend, 1, flat.len(), &flat),
            segments,
        })
    }

    pub fn get(&self, param: Param) -> Weight<'_, B> {
        match &self.slots[param.0] {
            Slot::Trained(shape) => Weight { values: Mat { data: &self.flat.data, shape: *shape }, prepared: None },
            Slot::Fixed(matrix, prepared) => Weight { values: matrix.view(), prepared: Some(prepared) },
        }
    }
}

/// Laid out as [`Weights::flat`] is.
pub struct Gradients<B: Backend> {
    shapes: Vec<Option<Shape>>,
    pub flat: Matrix<B>,
}

impl<B: Backend> Gradients<B> {
    pub fn zeros(backend: &B, weights: &Weights<B>) -> Self {
        let shapes = weights.slots.iter().map(|slot| if let Slot::Trained(shape) = slot { Some(*shape) } else { None });
        Self { shapes: shapes.collect(), flat: Matrix::zeros(backend, 1, weights.flat.cols()) }
    }

    pub fn of(&mut self, param: Param) -> MatMut<'_, B> {
        MatMut {
            data: &mut self.flat.data,
            shape: self.shapes[param.0].expect("no backward pass reaches a frozen layer"),
        }
    }
}
