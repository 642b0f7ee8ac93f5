//! The dense layer's three products: launches of linear.cu, linear_few.cu and linear_tensor.cu.

use std::ffi::CStr;
use std::sync::OnceLock;

use super::Cuda;
use super::format::{TensorFormat, kernel_in};
use super::launch::{Grid, THREADS};
use super::memory::{View, assert_size, int, temporary};
use super::narrow::{Factor, NARROW_DEPTH, NarrowMatrix, Narrowed, narrow};
use super::tiles::Tile;
use crate::backend::{Epilogue, Mat, MatMut, Weight, Write};
use crate::error::Result;

const EXACT_BLOCK: usize = 128;
const EXACT_TILE: (usize, usize) = (64, 64);
/// The least depth that is worth a split of its own, in f32 and on the tensor cores.
const EXACT_SPLIT: usize = 128;
const TENSOR_SPLIT: usize = 512;
const FEW_ROWS: usize = 64;
const FEW_ROWS_TILE: usize = 16;

/// `Epilogue` of epilogue.cuh.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct Finish {
    bias: View,
    residual: View,
    out: View,
    gelu: i32,
    /// Named, so that equal launches have equal bytes.
    padding: i32,
}

#[repr(C)]
struct Destination {
    epilogue: Finish,
    split_stride: i64,
    depth: i32,
    split_depth: i32,
}

/// `LinearArgs`, `TensorLinearArgs` and `FewRowsArgs`.
#[repr(C)]
struct ProductArgs<Left, Right, To> {
    left: Left,
    right: Right,
    to: To,
}

#[repr(C)]
struct FinishArgs {
    parts: View,
    epilogue: Finish,
}

pub fn linear(
    cuda: &Cuda,
    x: Mat<Cuda>,
    weight: Weight<Cuda>,
    epilogue: Epilogue<Cuda>,
    out: MatMut<Cuda>,
) -> Result<()> {
    let factors = [Factor::along_rows(x)?, Factor::along_rows(weight.values)?];
    product(cuda, factors, weight.prepared, Finish::new(epilogue, out.view())?)
}

pub fn linear_input_gradient(
    cuda: &Cuda,
    d_out: Mat<Cuda>,
    weight: Mat<Cuda>,
    write: Write,
    d_x: MatMut<Cuda>,
) -> Result<()> {
    let epilogue = if write == Write::Add { Epilogue::Add } else { Epilogue::Set };
    product(cuda, [Factor::along_rows(d_out)?, Factor::down_columns(weight)?], None, Finish::new(epilogue, d_x.view())?)
}

pub fn linear_weight_gradient(cuda: &Cuda, d_out: Mat<Cuda>, x: Mat<Cuda>, d_weight: MatMut<Cuda>) -> Result<()> {
    let factors = [Factor::down_columns(d_out)?, Factor::down_columns(x)?];
    product(cuda, factors, None, Finish::new(Epilogue::Add, d_weight.view())?)
}

/// A product of factors that the caller has narrowed.
///
/// # Safety
/// They must have a row for each row and each column of `out`, with every step of `depth` in live memory.
pub unsafe fn narrowed_product(
    cuda: &Cuda,
    format: TensorFormat,
    factors: [Narrowed; 2],
    depth: usize,
    epilogue: Epilogue<Cuda>,
    out: MatMut<Cuda>,
) -> Result<()> {
    tensor_product(cuda, format, factors, depth, Finish::new(epilogue, out.view())?)
}

/// `prepared` keeps the right factor once it is narrowed.
fn product(cuda: &Cuda, factors: [Factor; 2], prepared: Option<&OnceLock<NarrowMatrix>>, finish: Finish) -> Result<()> {
    let ([left, right], (rows, cols)) = (factors, finish.size());
    assert_eq!((left.rows(), right.rows(), left.depth()), (rows, cols, right.depth()), "rows, columns and depth");
    if rows == 0 || cols == 0 {
        return Ok(());
    }
    let Some(format) = cuda.tensor_format.filter(|_| left.depth() > 0) else {
        let kernel = Tiled { name: c"linear_f32", tile: EXACT_TILE, least_split: EXACT_SPLIT };
        // SAFETY: the sizes were checked above.
        return unsafe { kernel.run(cuda, |blocks| Grid::new(blocks, EXACT_BLOCK), factors, left.depth(), finish) };
    };

    let few_rows = left.view().filter(|_| rows <= FEW_ROWS && cuda.tuner.forced.is_none());
    let kept = prepared.and_then(OnceLock::get);
    let unless = |done: bool, factor| if done { Factor::default() } else { factor };
    let [narrow_left, fresh] = narrow(cuda, format, [unless(few_rows.is_some(), left), unless(kept.is_some(), right)])?;
    // Published only now that its kernel is queued, so another thread's product comes after it in the stream.
    let for_this_call = OnceLock::new();
    let narrow_right = prepared.unwrap_or(&for_this_call).get_or_init(|| fresh).view;
    assert!(narrow_right.is_of(right), "what was prepared is of another weight");

    let Some(left) = few_rows else {
        return tensor_product(cuda, format, [narrow_left.view, narrow_right], left.depth(), finish);
    };
    let grid = Grid::new(rows.div_ceil(FEW_ROWS_TILE) * cols.div_ceil(FEW_ROWS_TILE), THREADS);
    let args = ProductArgs { left, right: narrow_right, to: finish };
    // SAFETY: the sizes were checked above.
    unsafe { cuda.kernels.launch(kernel_in!(format, "linear_few"), grid, args) }
}

fn tensor_product(
    cuda: &Cuda,
    format: TensorFormat,
    factors: [Narrowed; 2],
    depth: usize,
    finish: Finish,
) -> Result<()> {
    let (rows, cols) = finish.size();
    let run = |tile: Tile, finish| {
        let kernel = Tiled { name: tile.kernel(format), tile: tile.size(), least_split: TENSOR_SPLIT };
        // SAFETY: the caller has checked the sizes, and the tile gives its own threads and shared memory.
        unsafe { kernel.run(cuda, |blocks| tile.grid(blocks), factors, depth, finish) }
    };
    let trial = |tile| {
        let out = temporary(cuda, rows, cols)?;
        run(tile, Finish { out: View::of(out.view())?, ..finish })
    };
    run(cuda.tuner.choose(&cuda.card, [rows, cols, depth], trial)?, finish)
}

/// A kernel that takes a `Destination`.
struct Tiled {
    name: &'static CStr,
    tile: (usize, usize),
    least_split: usize,
}

impl Tiled {
    /// Splits the depth if there are too few tiles to fill the card.
    ///
    /// # Safety
    /// The factors and the grid must be those of the kernel, and fit `depth` and the output.
    unsafe fn run<Operand>(
        &self,
        cuda: &Cuda,
        grid: impl Fn(usize) -> Grid,
        [left, right]: [Operand; 2],
        depth: usize,
        finish: Finish,
    ) -> Result<()> {
        let (rows, cols) = finish.size();
        let tiles = rows.div_ceil(self.tile.0) * cols.div_ceil(self.tile.1);
        let wanted = (cuda.card.facts.multiprocessors / tiles).min(depth / self.least_split).max(1);
        let split_depth = depth.div_ceil(wanted).max(1).next_multiple_of(NARROW_DEPTH);
        let splits = depth.div_ceil(split_depth).max(1);

        let memory = temporary(cuda, if splits > 1 { splits * rows } else { 0 }, cols)?;
        let parts = View::of(memory.view())?;
        let part = Finish { out: View { rows: int(rows), ..parts }, ..Finish::default() };
        let to = Destination {
            epilogue: if splits > 1 { part } else { finish },
            split_stride: rows as i64 * parts.stride,
            depth: int(depth),
            split_depth: int(split_depth),
        };
        // SAFETY: there is a part for each split, and the caller vouches for the rest.
        unsafe {
            cuda.kernels.launch(self.name, grid(tiles * splits), ProductArgs { left, right, to })?;
            if splits > 1 {
                let args = FinishArgs { parts, epilogue: finish };
                cuda.kernels.launch(c"linear_finish", cuda.kernels.cells(rows, cols), args)?;
            }
        }
        Ok(())
    }
}

impl Finish {
    fn new(epilogue: Epilogue<Cuda>, out: Mat<Cuda>) -> Result<Self> {
        let (bias, residual) = match epilogue {
            Epilogue::Set => (None, None),
            Epilogue::Add => (None, Some(out)),
            Epilogue::Bias(bias) | Epilogue::BiasGelu(bias) => (Some(bias), None),
            Epilogue::BiasResidual { bias, residual } => (Some(bias), Some(residual)),
        };
        bias.inspect(|&bias| assert_size(bias, 1, out.cols()));
        residual.inspect(|&residual| assert_size(residual, out.rows(), out.cols()));
        let (bias, residual, out) = (View::optional(bias)?, View::optional(residual)?, View::of(out)?);
        Ok(Self { bias, residual, out, gelu: matches!(epilogue, Epilogue::BiasGelu(_)).into(), padding: 0 })
    }

    fn size(&self) -> (usize, usize) {
        (self.out.rows as usize, self.out.cols as usize)
    }
}
