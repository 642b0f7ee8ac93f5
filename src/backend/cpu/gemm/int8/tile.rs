//! The int8 micro-kernel. A block's sums are exact, and the blocks are added in order, whatever the tile's shape.

use std::sync::atomic::{Ordering, compiler_fence};

use super::codes::{block_len, block_words};
use crate::backend::Write;
use crate::backend::cpu::simd::{Dots, Lanes, Vector};
use crate::backend::cpu::view::ViewMut;

/// Fours in one turn of the inner loop.
pub const UNROLL: usize = 4;

/// What a strip of tiles reads.
#[derive(Clone, Copy)]
pub struct Strip {
    /// The first row's first block. The rows' blocks lie side by side, and their next ones `block_stride` further on.
    pub left: *const f32,
    pub block_stride: usize,
    /// After this many fours a window goes on with the first block of the next row.
    pub row_quads: usize,
    /// The depth in fours, a multiple of [`UNROLL`].
    pub quads: usize,
    /// The first panel.
    pub right: *const f32,
    /// Memory to fetch for later, laid out as `right`, and the bytes to advance in it for each four values of `k`.
    pub ahead: *const f32,
    pub ahead_step: usize,
}

/// # Safety
/// `strip.left` must hold `out.rows()` rows, and `strip.right` whole panels for `out.cols()` columns, to `strip.quads`.
#[inline(always)]
pub unsafe fn multiply_strip<D: Dots>(strip: Strip, write: Write, out: ViewMut) {
    // SAFETY: the caller's contract, and each arm's `ROWS` is the output's.
    unsafe {
        match out.rows() {
            1 => across::<D, 1, 4>(strip, write, out),
            2 => across::<D, 2, 2>(strip, write, out),
            3 => across::<D, 3, 1>(strip, write, out),
            4 => across::<D, 4, 1>(strip, write, out),
            5 => across::<D, 5, 1>(strip, write, out),
            6 => across::<D, 6, 1>(strip, write, out),
            rows => unreachable!("a strip of {rows} rows"),
        }
    }
}

/// # Safety
/// As for [`multiply_strip`], and `out` must have `ROWS` rows.
#[inline(always)]
unsafe fn across<D: Dots, const ROWS: usize, const PANELS: usize>(mut strip: Strip, write: Write, mut out: ViewMut) {
    let width = 2 * D::Floats::LANES;
    let mut done = 0;
    while done < out.cols() {
        let panels = if out.cols() - done > (PANELS - 1) * width { PANELS } else { 1 };
        let part = out.part(0..ROWS, done..out.cols().min(done + panels * width));
        // SAFETY: the strip holds a whole panel for each of these columns.
        unsafe {
            if panels == PANELS {
                tile::<D, ROWS, PANELS>(strip, write, part);
            } else {
                tile::<D, ROWS, 1>(strip, write, part);
            }
        }
        done += panels * width;
        strip.right = strip.right.wrapping_add(panels * (strip.quads + 1) * width);
        strip.ahead = strip.ahead.wrapping_add(panels * (strip.quads + 1) * width);
    }
}

/// # Safety
/// The strip must hold `ROWS` rows and `PANELS` panels.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "constant bounds unroll into registers")]
unsafe fn tile<D: Dots, const ROWS: usize, const PANELS: usize>(strip: Strip, write: Write, mut out: ViewMut) {
    let Strip { mut right, mut ahead, .. } = strip;
    let (lanes, block_quads, words) = (D::Floats::LANES, block_len::<D>() / 4, block_words::<D>());
    let panel_stride = (strip.quads + 1) * 2 * lanes;
    let mut totals = [[[D::Floats::splat(0.0); 2]; PANELS]; ROWS];
    // SAFETY: every access is within the rows, panels and depth that the caller promises.
    unsafe {
        let (mut tap, mut block, mut remaining) = (0, 0, strip.quads);
        while remaining > 0 {
            let (left, rest_of_row) =
                (strip.left.add(tap * words + block * strip.block_stride), strip.row_quads - block * block_quads);
            let quads = remaining.min(rest_of_row).min(block_quads);
            let mut sums = [[[D::splat(left); 2]; PANELS]; ROWS];
            for row in 0..ROWS {
                sums[row] = [[D::splat(left.add(row * words + block_quads + 1)); 2]; PANELS];
            }
            for turn in 0..quads / UNROLL {
                for quad in 0..UNROLL {
                    if quad % 2 == 0 {
                        for panel in 0..PANELS {
                            D::Floats::prefetch(ahead.wrapping_add(panel * panel_stride));
                        }
                        ahead = ahead.wrapping_byte_add(2 * strip.ahead_step);
                    }
                    accumulate(&mut sums, left.add(turn * UNROLL + quad), right.add(quad * 2 * lanes), panel_stride);
                    // Left free, the compiler regroups the sums and runs out of registers.
                    compiler_fence(Ordering::SeqCst);
                }
                right = right.add(UNROLL * 2 * lanes);
            }
            for row in 0..ROWS {
                let scale = D::Floats::splat(*left.add(row * words + block_quads));
                for panel in 0..PANELS {
                    for half in 0..2 {
                        let total = &mut totals[row][panel][half];
                        *total = sums[row][panel][half].totals().mul_add(scale, *total);
                    }
                }
            }
            (tap, block) = if quads == rest_of_row { (tap + 1, 0) } else { (tap, block + 1) };
            remaining -= quads;
        }
        for index in 0..out.cols().div_ceil(lanes) {
            let scales = D::Floats::read(right.add(index / 2 * panel_stride + index % 2 * lanes));
            let at = Lanes { start: index * lanes, count: lanes.min(out.cols() - index * lanes) };
            for row in 0..ROWS {
                let target = out.row(row);
                let before = if write == Write::Add { at.load(target) } else { D::Floats::splat(0.0) };
                at.store(target, totals[row][index / 2][index % 2].mul_add(scales, before));
            }
        }
    }
}

/// Adds the products of four values of `k`.
///
/// # Safety
/// Each row from `left`, and each panel from `right`, must hold them.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "constant bounds unroll into registers")]
unsafe fn accumulate<D: Dots, const ROWS: usize, const PANELS: usize>(
    sums: &mut [[[D; 2]; PANELS]; ROWS],
    left: *const f32,
    right: *const f32,
    panel_stride: usize,
) {
    let mut weights = sums[0];
    // SAFETY: the caller's contract.
    unsafe {
        for panel in 0..PANELS {
            let at = right.add(panel * panel_stride);
            weights[panel] = [D::read(at), D::read(at.add(D::Floats::LANES))];
        }
        for row in 0..ROWS {
            let inputs = D::splat(left.add(row * block_words::<D>()));
            for panel in 0..PANELS {
                for half in 0..2 {
                    sums[row][panel][half] = sums[row][panel][half].add_products(weights[panel][half], inputs);
                }
            }
        }
    }
}
