//! The dense layer's three products: launches of linear.cu, linear_tensor.cu and linear_persistent.cu.

use std::ffi::CStr;
use std::sync::OnceLock;

use super::cast::{HALF_DEPTH, HalfMatrix, HalfView, Operand, with_cast};
use super::epilogue::Finish;
use super::format::TensorFormat;
use super::launch::Grid;
use super::memory::{FloatView, View, assert_size, int, temporary};
use super::tiles::Tile;
use super::tuner::Trial;
use super::{Cuda, few_rows};
use crate::backend::{Epilogue, Mat, MatMut, Weight, Write};
use crate::error::Result;

const EXACT_BLOCK: usize = 128;
const EXACT_TILE: (usize, usize) = (64, 64);
/// The least depth that is worth a split of its own, in f32 and on the tensor cores.
const EXACT_SPLIT: usize = 128;
const TENSOR_SPLIT: usize = 512;

#[repr(C)]
struct Destination {
    epilogue: Finish,
    split_stride: i64,
    depth: i32,
    split_depth: i32,
}

/// `LinearArgs`, `TensorLinearArgs` and `PersistentArgs`.
#[repr(C)]
struct MatmulArgs<Left, Right, To> {
    left: Left,
    right: Right,
    to: To,
}

#[repr(C)]
struct FinishArgs {
    parts: View,
    epilogue: Finish,
}

/// `x`, the residual and `out` must each be f32 or native.
pub fn linear(
    cuda: &Cuda,
    x: Mat<Cuda>,
    weight: Weight<Cuda>,
    epilogue: Epilogue<Cuda>,
    out: MatMut<Cuda>,
) -> Result<()> {
    let (right, finish) = (Operand::along_rows(weight.values)?, Finish::new(epilogue, out.view())?);
    let Some(format) = cuda.tensor_format.filter(|_| cuda.is_native(x)) else {
        return matmul(cuda, [Operand::along_rows(x)?, right], weight.prepared, finish);
    };
    assert_size(weight.values, out.cols(), x.cols());
    assert_size(x, out.rows(), right.depth());
    if out.rows() == 0 || out.cols() == 0 {
        return Ok(());
    }
    let left = FloatView::of(x)?;
    if few_rows::suits(cuda, finish.size()) {
        return few_rows::matmul(cuda, format, left, (right, weight.prepared), finish);
    }
    with_cast(cuda, format, [Operand::default(), right], weight.prepared, |[_, right]| {
        tensor_matmul(cuda, format, [HalfView::in_steps(left.words, HALF_DEPTH / 2), right], x.cols(), finish)
    })
}

pub fn linear_input_gradient(
    cuda: &Cuda,
    d_out: Mat<Cuda>,
    weight: Mat<Cuda>,
    write: Write,
    d_x: MatMut<Cuda>,
) -> Result<()> {
    let epilogue = if write == Write::Add { Epilogue::Add } else { Epilogue::Set };
    matmul(
        cuda,
        [Operand::along_rows(d_out)?, Operand::down_columns(weight)?],
        None,
        Finish::new(epilogue, d_x.view())?,
    )
}

pub fn linear_weight_gradient(cuda: &Cuda, d_out: Mat<Cuda>, x: Mat<Cuda>, d_weight: MatMut<Cuda>) -> Result<()> {
    let operands = [Operand::down_columns(d_out)?, Operand::down_columns(x)?];
    matmul(cuda, operands, None, Finish::new(Epilogue::Add, d_weight.view())?)
}

/// A product of operands that the caller has cast.
///
/// # Safety
/// They must have a row for each row and each column of `out`, with every step of `depth` in live memory.
pub unsafe fn half_matmul(
    cuda: &Cuda,
    format: TensorFormat,
    operands: [HalfView; 2],
    depth: usize,
    epilogue: Epilogue<Cuda>,
    out: MatMut<Cuda>,
) -> Result<()> {
    tensor_matmul(cuda, format, operands, depth, Finish::new(epilogue, out.view())?)
}

/// `prepared` keeps the right operand once it is cast.
fn matmul(cuda: &Cuda, operands: [Operand; 2], prepared: Option<&OnceLock<HalfMatrix>>, finish: Finish) -> Result<()> {
    let ([left, right], (rows, cols)) = (operands, finish.size());
    assert_eq!((left.rows(), right.rows(), left.depth()), (rows, cols, right.depth()), "rows, columns and depth");
    if rows == 0 || cols == 0 {
        return Ok(());
    }
    let Some(format) = cuda.tensor_format.filter(|_| left.depth() > 0) else {
        assert!(finish.is_f32(), "only the tensor-core kernels take 16 bits");
        let kernel = Tiled { name: c"linear_f32", tile: EXACT_TILE, least_split: EXACT_SPLIT };
        // SAFETY: the sizes were checked above.
        return unsafe { kernel.run(cuda, |blocks| Grid::new(blocks, EXACT_BLOCK), operands, left.depth(), finish) };
    };

    if let Some(few) = left.view().filter(|_| few_rows::suits(cuda, finish.size())) {
        return few_rows::matmul(cuda, format, few.into(), (right, prepared), finish);
    }
    with_cast(cuda, format, operands, prepared, |cast| tensor_matmul(cuda, format, cast, left.depth(), finish))
}

fn tensor_matmul(
    cuda: &Cuda,
    format: TensorFormat,
    operands: [HalfView; 2],
    depth: usize,
    finish: Finish,
) -> Result<()> {
    let (rows, cols) = finish.size();
    let plain = operands[0].plain_rows(depth).zip(operands[1].plain_rows(depth));
    let run = |tile: Tile, finish| {
        // The rows of a convolution overlap, so threads must copy them.
        let tile = if plain.is_some() { tile } else { tile.fed_by_threads() };
        let kernel = Tiled { name: tile.kernel(format), tile: tile.size(), least_split: TENSOR_SPLIT };
        let grid = |tiles| tile.grid(tiles, &cuda.device.properties);
        // SAFETY: the caller has checked the sizes, and the tile gives its own threads and shared memory.
        unsafe {
            match plain.filter(|_| tile.is_persistent()) {
                Some((left, right)) => {
                    kernel.run(cuda, grid, [left.map(tile.size().0)?, right.map(tile.size().1)?], depth, finish)
                }
                None => kernel.run(cuda, grid, operands, depth, finish),
            }
        }
    };
    let trial = |tile, data, purpose| {
        let mut elsewhere = finish.redirected(View { data, stride: cols as i64, ..finish.out });
        if purpose == Trial::Timed {
            elsewhere.casts = finish.casts;
        }
        run(tile, elsewhere)
    };
    run(cuda.tuner.choose(&cuda.device, &cuda.verdict, [rows, cols, depth], trial)?, finish)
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
    /// The operands and the grid must be those of the kernel, and fit `depth` and the output.
    unsafe fn run<T>(
        &self,
        cuda: &Cuda,
        grid: impl Fn(usize) -> Grid,
        [left, right]: [T; 2],
        depth: usize,
        finish: Finish,
    ) -> Result<()> {
        let (rows, cols) = finish.size();
        let tiles = rows.div_ceil(self.tile.0) * cols.div_ceil(self.tile.1);
        let wanted = (cuda.device.properties.multiprocessors / tiles).min(depth / self.least_split).max(1);
        let split_depth = depth.div_ceil(wanted).max(1).next_multiple_of(HALF_DEPTH);
        let splits = depth.div_ceil(split_depth).max(1);

        let memory = temporary(cuda, if splits > 1 { splits * rows } else { 0 }, cols)?;
        let parts = View::of(memory.view())?;
        let part = Finish::plain(View { rows: int(rows), ..parts });
        let to = Destination {
            epilogue: if splits > 1 { part } else { finish },
            split_stride: rows as i64 * parts.stride,
            depth: int(depth),
            split_depth: int(split_depth),
        };
        // SAFETY: there is a part for each split, and the caller vouches for the rest.
        unsafe {
            cuda.kernels.launch(self.name, grid(tiles * splits), MatmulArgs { left, right, to })?;
            if splits > 1 {
                let args = FinishArgs { parts, epilogue: finish };
                cuda.kernels.launch(c"linear_finish", cuda.kernels.quads(rows, cols), args)?;
            }
        }
        Ok(())
    }
}
