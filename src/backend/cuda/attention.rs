//! Launches of self_attention.cu and attention_tensor.cu.

use super::format::{TensorFormat, kernel_in};
use super::launch::{DropoutMask, Grid, Scratch};
use super::memory::{Address, FloatView, View, assert_size, int, temporary};
use super::overlap::Overlap;
use super::rotary::RotaryView;
use super::{Cuda, relative_positions};
use crate::backend::{DType, HALF_ALIGNMENT, Mat, MatMut, Matrix, Rotary, SelfAttention};
use crate::error::Result;

const BLOCK: usize = 128;
const OTHERS: usize = 32;
const EXACT_OWN: usize = 16;
const TENSOR_OWN: usize = 64;
/// Larger heads are computed in f32.
const TENSOR_SIZE: usize = 64;
/// The words in a row of a tile.
const TENSOR_STRIDE: usize = 36;
/// How many keys a block meets at a time on the tensor cores.
const TENSOR_KEYS: usize = 64;
/// Each block turns the keys that it meets. If a key meets more blocks than this, a launch of its own costs less.
const MOST_ROTATIONS: usize = 4;

#[repr(C)]
struct SelfAttentionArgs {
    qkv: FloatView,
    out: FloatView,
    d_qkv: FloatView,
    statistics: View,
    bias: View,
    rotary: RotaryView,
    offsets: Address,
    scratch: Scratch,
    dropout: DropoutMask,
    heads: i32,
    longest: i32,
    tiles: i32,
    window: i32,
    scale: f32,
}

#[derive(Clone, Copy)]
enum Pass {
    Forward,
    ByQueries,
    ByKeys,
}

impl Pass {
    fn kernel(self, format: Option<TensorFormat>) -> &'static std::ffi::CStr {
        match (self, format) {
            (Self::Forward, None) => c"attention_f32",
            (Self::ByQueries, None) => c"attention_by_queries_f32",
            (Self::ByKeys, None) => c"attention_by_keys_f32",
            (Self::Forward, Some(format)) => kernel_in!(format, "attention"),
            (Self::ByQueries, Some(format)) => kernel_in!(format, "attention_by_queries"),
            (Self::ByKeys, Some(format)) => kernel_in!(format, "attention_by_keys"),
        }
    }

    /// How many tiles of its own rows the kernel reads, and how many it sums.
    fn own_tiles(self) -> (usize, usize) {
        match self {
            Self::Forward => (1, 1),
            Self::ByQueries => (2, 1),
            Self::ByKeys => (2, 2),
        }
    }
}

fn bias(cuda: &Cuda, attention: SelfAttention<Cuda>) -> Result<Option<Matrix<Cuda>>> {
    attention.relative.map(|table| relative_positions::bias(cuda, attention, table)).transpose()
}

/// Whether the kernels read or write a matrix of these heads as it is.
pub fn takes(cuda: &Cuda, attention: SelfAttention<Cuda>, x: Mat<Cuda>) -> bool {
    let size = attention.qkv.cols() / 3 / attention.heads;
    x.dtype() == DType::F32 || (cuda.is_native(x) && size <= TENSOR_SIZE && size.is_multiple_of(HALF_ALIGNMENT))
}

/// Whether the forward pass should turn the queries and keys itself.
pub fn rotates(cuda: &Cuda, attention: SelfAttention<Cuda>) -> bool {
    let keys = attention.sequences.longest().min(TENSOR_OWN + 2 * attention.reach());
    cuda.is_native(attention.qkv) && takes(cuda, attention, attention.qkv) && keys <= MOST_ROTATIONS * TENSOR_OWN
}

/// `rotary` is only for what [`rotates`].
pub fn self_attention(
    cuda: &Cuda,
    attention: SelfAttention<Cuda>,
    rotary: Option<Rotary<Cuda>>,
    out: MatMut<Cuda>,
) -> Result<()> {
    let bias = bias(cuda, attention)?;
    let mut args = SelfAttentionArgs::new(cuda, attention, bias.as_ref(), out.view())?;
    if let Some(rotary) = rotary {
        assert!(rotates(cuda, attention) && !rotary.inverse && rotary.table.cols() * attention.heads == out.cols());
        args.rotary = RotaryView::new(rotary, out.rows())?;
    }
    launch(cuda, Pass::Forward, attention, args)
}

pub fn self_attention_backward(
    cuda: &Cuda,
    attention: SelfAttention<Cuda>,
    d_out: Mat<Cuda>,
    d_qkv: MatMut<Cuda>,
    d_relative: Option<MatMut<Cuda>>,
) -> Result<()> {
    assert_size(d_qkv.view(), attention.qkv.rows(), attention.qkv.cols());
    assert_eq!(attention.relative.is_some(), d_relative.is_some());
    let (statistics, bias) = (temporary(cuda, d_qkv.rows(), 2 * attention.heads)?, bias(cuda, attention)?);
    assert!(takes(cuda, attention, d_qkv.view()));
    for pass in [Pass::ByQueries, Pass::ByKeys] {
        let mut args = SelfAttentionArgs::new(cuda, attention, bias.as_ref(), d_out)?;
        (args.d_qkv, args.statistics) = (FloatView::of(d_qkv.view())?, View::of(statistics.view())?);
        launch(cuda, pass, attention, args)?;
    }
    let (Some(table), Some(d_bias), Some(d_table)) = (attention.relative, bias, d_relative) else { return Ok(()) };
    relative_positions::bias_backward(cuda, attention, table, d_bias.view(), d_qkv, d_table)
}

impl SelfAttentionArgs {
    /// With no tiles and no scratch memory yet.
    fn new(cuda: &Cuda, attention: SelfAttention<Cuda>, bias: Option<&Matrix<Cuda>>, out: Mat<Cuda>) -> Result<Self> {
        let SelfAttention { qkv, sequences, heads, scale, dropout, .. } = attention;
        assert_size(out, sequences.rows(), out.cols() / heads * heads);
        assert_size(qkv, sequences.rows(), 3 * out.cols());
        assert!(takes(cuda, attention, qkv) && takes(cuda, attention, out));
        Ok(Self {
            qkv: FloatView::of(qkv)?,
            out: FloatView::of(out)?,
            d_qkv: FloatView::default(),
            statistics: View::default(),
            bias: View::optional(bias.map(Matrix::view))?,
            rotary: RotaryView::default(),
            offsets: sequences.device_offsets().address()?,
            scratch: Scratch { overflow: 0, floats: 0 },
            dropout: dropout.into(),
            heads: int(heads),
            longest: int(sequences.longest()),
            tiles: 0,
            window: int(attention.reach()),
            scale,
        })
    }
}

fn launch(cuda: &Cuda, pass: Pass, attention: SelfAttention<Cuda>, args: SelfAttentionArgs) -> Result<()> {
    let (SelfAttention { sequences, heads, .. }, (read, summed)) = (attention, pass.own_tiles());
    let size = attention.qkv.cols() / 3 / heads;
    let format = cuda.tensor_format.filter(|_| size <= TENSOR_SIZE);
    let tiles = sequences.longest().div_ceil(if format.is_some() { TENSOR_OWN } else { EXACT_OWN });
    let (args, mut grid) =
        (SelfAttentionArgs { tiles: int(tiles), ..args }, Grid::new(sequences.count() * heads * tiles, BLOCK));
    if format.is_none() {
        let floats = EXACT_OWN * OTHERS + ((read + summed) * EXACT_OWN + 2 * OTHERS) * (size | 1);
        let args = |scratch| Ok(SelfAttentionArgs { scratch, ..args });
        // SAFETY: the views fit the sequences and the heads, and `floats` follows the kernel.
        return unsafe { cuda.kernels.launch_with_scratch(pass.kernel(None), grid, &[floats], args) };
    }
    let (others, overlap) = match pass {
        Pass::Forward if sequences.longest() > TENSOR_KEYS => (2 * TENSOR_KEYS, Overlap::Waits),
        Pass::Forward => (TENSOR_KEYS, Overlap::Waits),
        Pass::ByQueries => (TENSOR_KEYS, Overlap::Never),
        Pass::ByKeys => (OTHERS, Overlap::Never),
    };
    grid.shared_bytes = (read * TENSOR_OWN + 2 * others) * TENSOR_STRIDE * size_of::<f32>();
    // SAFETY: the views fit the sequences and the heads, and the tiles follow the kernel. They fit any card.
    unsafe { cuda.kernels.launch_overlapping(pass.kernel(format), grid, overlap, args) }
}
