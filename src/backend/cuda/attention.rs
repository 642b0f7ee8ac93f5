//! The launch of self_attention.cu.

use super::Cuda;
use super::launch::{DropoutMask, Grid, Scratch};
use super::memory::{Address, View, assert_size, int};
use crate::backend::{MatMut, SelfAttention};
use crate::error::Result;

const BLOCK: usize = 128;
const QUERIES: usize = 16;
const KEYS: usize = 32;

#[repr(C)]
struct SelfAttentionArgs {
    qkv: View,
    out: View,
    offsets: Address,
    scratch: Scratch,
    dropout: DropoutMask,
    heads: i32,
    longest: i32,
}

pub fn self_attention(cuda: &Cuda, attention: SelfAttention<Cuda>, out: MatMut<Cuda>) -> Result<()> {
    let SelfAttention { qkv, sequences, heads, dropout } = attention;
    let size = out.cols() / heads;
    assert_size(out.view(), sequences.rows(), heads * size);
    assert_size(qkv, sequences.rows(), 3 * out.cols());
    let grid = Grid::new(sequences.count() * heads * sequences.longest().div_ceil(QUERIES), BLOCK);
    let parts = [QUERIES * size, QUERIES * size, KEYS * (size | 1), KEYS * size, QUERIES * KEYS];
    let args = |scratch| {
        Ok(SelfAttentionArgs {
            qkv: View::of(qkv)?,
            out: View::of(out.view())?,
            offsets: sequences.device_offsets().address()?,
            scratch,
            dropout: dropout.into(),
            heads: int(heads),
            longest: int(sequences.longest()),
        })
    };
    // SAFETY: the views fit the sequences and the heads, and `parts` follows the kernel.
    unsafe { cuda.kernels.launch_with_scratch(c"self_attention", grid, &parts, args) }
}
