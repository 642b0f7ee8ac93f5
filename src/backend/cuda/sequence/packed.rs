//! Recurrent weights as recurrent_matmul.cuh reads them, and how a block's memory is shared out between a weight and
//! the sequences that it serves.

use super::super::Cuda;
use super::super::launch::{Grid, WARP};
use super::super::memory::{Address, Buffer, View, int};
use super::format_number;
use crate::backend::{Sequences, Weight};
use crate::error::Result;

pub const BLOCK: usize = 512;
const TILE: usize = 16;
const PIECE: usize = 128;
const BUNDLE: usize = 4;
/// The slots that one pass over a 16-bit weight serves.
const TENSOR_SLOTS: usize = 8;

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Packed {
    pieces: Address,
    format: i32,
    tiles: i32,
    steps: i32,
    spacing: i32,
    resident: i32,
    depth: i32,
    bundle: i32,
    /// Named, so that equal launches have equal bytes.
    padding: i32,
}

impl Packed {
    /// The layout of a matrix that is still to be given its pieces.
    fn new(cuda: &Cuda, [rows, depth]: [usize; 2], spacing: usize, bundle: usize) -> Self {
        let (tiles, depth) = (rows.div_ceil(TILE).next_multiple_of(bundle), depth.next_multiple_of(TILE));
        let steps = depth / if cuda.tensor_format.is_some() { 16 } else { 8 };
        let [tiles, steps, spacing, depth, bundle] = [tiles, steps, spacing, depth, bundle].map(int);
        Self { format: format_number(cuda), tiles, steps, spacing, depth, bundle, ..Self::default() }
    }

    /// That of a matrix which a block packs into its shared memory.
    pub fn in_block(cuda: &Cuda, size: [usize; 2]) -> Self {
        let layout = Self::new(cuda, size, 0, 1);
        Self { resident: layout.steps, ..layout }
    }

    /// With the first `resident` steps to be kept in scratch memory.
    pub fn keeping(self, resident: usize) -> Self {
        Self { resident: int(resident), ..self }
    }

    pub fn spacing(&self) -> usize {
        self.spacing as usize
    }

    /// What `take_operand` takes for each slot.
    pub fn operand(&self) -> usize {
        (self.depth as usize * if self.format == 0 { 1 } else { 2 }) | 16
    }

    /// What `take_product` takes for each slot.
    pub fn product(&self) -> usize {
        self.tiles as usize * TILE + 4
    }

    pub fn floats(&self) -> usize {
        self.steps as usize * self.step_floats()
    }

    fn step_floats(&self) -> usize {
        self.tiles as usize * PIECE
    }
}

#[repr(C)]
struct PackArgs {
    weight: View,
    out: Packed,
    height: i32,
    transposed: i32,
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Batch {
    offsets: Address,
    count: i32,
    slots: i32,
}

impl Batch {
    pub fn new(sequences: &Sequences<Cuda>, slots: usize) -> Result<Self> {
        Ok(Self { offsets: sequences.device_offsets().address()?, count: int(sequences.count()), slots: int(slots) })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pass {
    Forward,
    /// Multiplies by the transpose.
    Backward,
}

pub struct PackedWeight {
    /// Holds the memory that `layout` points to.
    _pieces: Buffer<f32>,
    pub layout: Packed,
}

impl PackedWeight {
    /// `weight` is a stack of `matrices`. In the forward pass, a kernel takes the tiles of several in bundles.
    pub fn new(cuda: &Cuda, weight: Weight<Cuda>, matrices: usize, pass: Pass) -> Result<Self> {
        let (height, width) = (weight.values.rows() / matrices, weight.values.cols());
        let spacing = height.next_multiple_of(4);
        let (rows, depth) =
            if pass == Pass::Forward { (matrices * spacing, width) } else { (width, matrices * spacing) };
        let bundle = if pass == Pass::Forward && matrices > 1 { BUNDLE } else { 1 };
        let layout = Packed::new(cuda, [rows, depth], spacing, bundle);
        let pieces = Buffer::new(&cuda.device, layout.floats())?;
        let layout = Packed { pieces: pieces.address()?, ..layout };
        let transposed = (pass == Pass::Backward).into();
        let args = PackArgs { weight: View::of(weight.values)?, out: layout, height: int(height), transposed };
        // SAFETY: the buffer has just been made to this size.
        unsafe { cuda.kernels.launch(c"pack_recurrent", cuda.kernels.cells(1, pieces.len() / 4), args) }?;
        Ok(Self { _pieces: pieces, layout })
    }
}

/// How one launch walks a batch.
pub struct Plan {
    pub batch: Batch,
    pub grid: Grid,
    /// The steps of the weight that stay on the chip.
    pub resident: usize,
    /// All that a block takes from scratch memory.
    pub parts: Vec<usize>,
}

/// What a block needs beside its weight and its `BlockBatch`, in floats.
pub struct ScratchSizes<'a> {
    pub each_slot: &'a [usize],
    pub once: usize,
}

impl ScratchSizes<'_> {
    fn parts(&self, slots: usize) -> Vec<usize> {
        [1, 1].iter().chain(self.each_slot).map(|floats| slots * floats).chain([self.once]).collect()
    }

    /// What is left of a block's shared memory, if these fit.
    fn spare(&self, cuda: &Cuda, slots: usize) -> Option<usize> {
        let floats = self.parts(slots).iter().map(|part| part.next_multiple_of(4)).sum();
        (cuda.device.properties.shared_bytes / size_of::<f32>()).checked_sub(floats)
    }
}

impl Plan {
    /// A step's time grows with its slots, so sequences share a block only once every multiprocessor has one.
    pub fn spread(
        cuda: &Cuda,
        sequences: &Sequences<Cuda>,
        sides: usize,
        weight: Packed,
        needs: ScratchSizes,
    ) -> Result<Self> {
        let (count, at_once) = (sequences.count().max(1), (cuda.device.properties.multiprocessors / sides).max(1));
        // Beyond one pass over the weight, more slots pay only while threads would otherwise idle.
        let useful = TENSOR_SLOTS * (BLOCK / 2 / weight.spacing().max(1)).clamp(1, 4);
        let most = (1..=useful).rev().find(|&slots| needs.spare(cuda, slots).is_some()).unwrap_or(1);
        let slots = count.div_ceil(at_once * count.div_ceil(at_once * most));
        Self::new(cuda, sequences, (sides * sequences.count().div_ceil(slots), slots), weight, needs)
    }

    pub fn new(
        cuda: &Cuda,
        sequences: &Sequences<Cuda>,
        (blocks, slots): (usize, usize),
        weight: Packed,
        needs: ScratchSizes,
    ) -> Result<Self> {
        assert!(slots <= WARP, "{slots} sequences in a block");
        let fitting = needs.spare(cuda, slots).and_then(|spare| spare.checked_div(weight.step_floats()));
        let resident = fitting.unwrap_or(0).min(weight.steps as usize);
        Ok(Self {
            batch: Batch::new(sequences, slots)?,
            grid: Grid::new(blocks, BLOCK),
            resident,
            parts: [needs.parts(slots), vec![resident * weight.step_floats()]].concat(),
        })
    }
}
