//! The int8 micro-kernel. A block's sums are exact, and the blocks are added in order, whatever the tile's shape.

use super::codes::{BLOCK, BLOCK_WORDS};
use crate::backend::Write;
use crate::backend::cpu::simd::{Dots, Lanes, Vector};
use crate::backend::cpu::view::ViewMut;

/// What a strip of tiles reads.
#[derive(Clone, Copy)]
pub struct Strip {
    /// The first coded row.
    pub left: *const f32,
    pub row_stride: usize,
    /// The depth, in fours.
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
    let lanes = D::Floats::LANES;
    let panel_stride = (strip.quads + 1) * 2 * lanes;
    let mut totals = [[[D::Floats::splat(0.0); 2]; PANELS]; ROWS];
    // SAFETY: every access is within the rows, panels and depth that the caller promises.
    unsafe {
        let mut rows: [*const f32; ROWS] = std::array::from_fn(|row| strip.left.add(row * strip.row_stride));
        let mut left = strip.quads;
        while left > 0 {
            let quads = left.min(BLOCK / 4);
            let mut sums = [[[D::splat(rows[0]); 2]; PANELS]; ROWS];
            for row in 0..ROWS {
                sums[row] = [[D::splat(rows[row].add(BLOCK / 4 + 1)); 2]; PANELS];
            }
            for quad in 0..quads {
                let mut weights = [[sums[0][0][0]; 2]; PANELS];
                for panel in 0..PANELS {
                    let at = right.add(panel * panel_stride);
                    weights[panel] = [D::read(at), D::read(at.add(lanes))];
                    D::Floats::prefetch(ahead.wrapping_add(panel * panel_stride));
                }
                for row in 0..ROWS {
                    let inputs = D::splat(rows[row].add(quad));
                    for panel in 0..PANELS {
                        for half in 0..2 {
                            sums[row][panel][half] = sums[row][panel][half].add_products(weights[panel][half], inputs);
                        }
                    }
                }
                (right, ahead) = (right.add(2 * lanes), ahead.wrapping_byte_add(strip.ahead_step));
            }
            for row in 0..ROWS {
                let scale = D::Floats::splat(*rows[row].add(BLOCK / 4));
                for panel in 0..PANELS {
                    for half in 0..2 {
                        let total = &mut totals[row][panel][half];
                        *total = sums[row][panel][half].totals().mul_add(scale, *total);
                    }
                }
                rows[row] = rows[row].add(BLOCK_WORDS);
            }
            left -= quads;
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
