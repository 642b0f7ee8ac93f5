//! The micro-kernel for narrow formats. A block's steps, and then the blocks, are added in order, whatever the tile's shape.

use std::hint::black_box;
use std::sync::atomic::{Ordering, compiler_fence};

use super::{block_len, block_words};
use crate::backend::Write;
use crate::backend::cpu::gemm::TILE_ROWS;
use crate::backend::cpu::simd::{Dots, Lanes, MAX_LANES, Narrow, Vector};
use crate::backend::cpu::view::ViewMut;

/// Steps in one turn of the inner loop.
pub const UNROLL: usize = 4;

/// What a strip of tiles reads.
#[derive(Clone, Copy)]
pub struct Strip {
    /// The first row's first block. The rows' blocks lie side by side, and their next ones `block_stride` further on.
    pub left: *const f32,
    pub block_stride: usize,
    /// After this many steps a window goes on with the first block of the next row.
    pub row_steps: usize,
    /// The depth in steps, a multiple of [`UNROLL`].
    pub steps: usize,
    /// The first panel.
    pub right: *const f32,
    /// Memory to fetch for later, laid out as `right`, and the bytes to advance in it for each step.
    pub ahead: *const f32,
    pub ahead_step: usize,
}

/// The panels that a tile takes at once, to keep enough independent sums in flight. int8's blocks end so often that
/// their totals need the spare registers.
#[inline(always)]
pub const fn panels<D: Dots>(rows: usize) -> usize {
    match rows {
        1 => 4,
        2 => 2,
        _ if D::Floats::REGISTERS >= 32 && !matches!(D::FORMAT, Narrow::Int8) => 2,
        _ => 1,
    }
}

/// # Safety
/// `strip.left` must hold `out.rows()` rows, and `strip.right` whole panels for `out.cols()` columns, to `strip.steps`.
#[inline(always)]
pub unsafe fn multiply_strip<D: Dots>(strip: Strip, write: Write, out: ViewMut) {
    if D::Floats::SHORT_TILES {
        for (rows, out) in out.row_chunks(2) {
            let strip = Strip { left: strip.left.wrapping_add(rows.start * block_words::<D>()), ..strip };
            // SAFETY: the caller's contract, and each branch's `ROWS` is its output's.
            unsafe {
                if rows.len() == 2 {
                    across::<D, 2, 1>(strip, write, out)
                } else {
                    across::<D, 1, 1>(strip, write, out)
                }
            }
        }
        return;
    }
    // SAFETY: the caller's contract, and each arm's `ROWS` is the output's.
    unsafe {
        match (out.rows(), panels::<D>(TILE_ROWS) == 2) {
            (1, _) => across::<D, 1, 4>(strip, write, out),
            (2, _) => across::<D, 2, 2>(strip, write, out),
            (3, true) => across::<D, 3, 2>(strip, write, out),
            (4, true) => across::<D, 4, 2>(strip, write, out),
            (5, true) => across::<D, 5, 2>(strip, write, out),
            (6, true) => across::<D, 6, 2>(strip, write, out),
            (3, false) => across::<D, 3, 1>(strip, write, out),
            (4, false) => across::<D, 4, 1>(strip, write, out),
            (5, false) => across::<D, 5, 1>(strip, write, out),
            (6, false) => across::<D, 6, 1>(strip, write, out),
            (rows, _) => unreachable!("a strip of {rows} rows"),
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
        strip.right = strip.right.wrapping_add(panels * (strip.steps + 1) * width);
        strip.ahead = strip.ahead.wrapping_add(panels * (strip.steps + 1) * width);
    }
}

/// # Safety
/// The strip must hold `ROWS` rows and `PANELS` panels.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "constant bounds unroll into registers")]
unsafe fn tile<D: Dots, const ROWS: usize, const PANELS: usize>(strip: Strip, write: Write, mut out: ViewMut) {
    let Strip { mut right, mut ahead, .. } = strip;
    let (lanes, block_steps, words) = (D::Floats::LANES, block_len::<D>() / D::FORMAT.per_word(), block_words::<D>());
    let panel_stride = (strip.steps + 1) * 2 * lanes;
    let mut totals = [[[D::Floats::splat(0.0); 2]; PANELS]; ROWS];
    // Totals that find no registers must stay in one place, or the compiler copies them about after every block.
    let totals = if 4 * ROWS * PANELS + 4 > D::Floats::REGISTERS { black_box(&mut totals) } else { &mut totals };
    // SAFETY: every access is within the rows, panels and depth that the caller promises.
    unsafe {
        let (mut row_start, mut left) = (strip.left, strip.left);
        let (mut rest_of_row, mut remaining) = (strip.row_steps.min(strip.steps), strip.steps);
        while remaining > 0 {
            let steps = rest_of_row.min(block_steps);
            let mut sums = [[[D::splat(&0.0); 2]; PANELS]; ROWS];
            if D::WEIGHT_OFFSET != 0 {
                for row in 0..ROWS {
                    sums[row] = [[D::splat(left.add(row * words + block_steps + 1)); 2]; PANELS];
                }
            }
            let (mut inputs, end) = (left, left.add(steps));
            loop {
                for step in 0..UNROLL {
                    // One row waits on L2 alone, and would share it with the prefetches.
                    if ROWS > 1 && step % 2 == 0 {
                        for panel in 0..PANELS {
                            D::Floats::prefetch(ahead.wrapping_add(panel * panel_stride));
                        }
                        ahead = ahead.wrapping_byte_add(2 * strip.ahead_step);
                    }
                    accumulate(&mut sums, inputs.add(step), right.add(step * 2 * lanes), panel_stride);
                    // Left free, the compiler regroups the sums and runs out of registers.
                    compiler_fence(Ordering::SeqCst);
                }
                (inputs, right) = (inputs.add(UNROLL), right.add(UNROLL * 2 * lanes));
                if inputs >= end {
                    break;
                }
            }
            for row in 0..ROWS {
                let scale = D::Floats::splat(*left.add(row * words + block_steps));
                for panel in 0..PANELS {
                    for half in 0..2 {
                        let total = &mut totals[row][panel][half];
                        *total = sums[row][panel][half].totals().mul_add(scale, *total);
                    }
                }
            }
            (left, rest_of_row, remaining) =
                (left.wrapping_add(strip.block_stride), rest_of_row - steps, remaining - steps);
            if rest_of_row == 0 {
                row_start = row_start.wrapping_add(words);
                (left, rest_of_row) = (row_start, strip.row_steps.min(remaining));
            }
        }
        if out.cols() == 2 * PANELS * lanes {
            let (target, stride) = (out.as_mut_ptr(), out.view().stride());
            // Adding zeros spares a second copy of these loops.
            static ZEROS: [f32; 8 * MAX_LANES] = [0.0; 8 * MAX_LANES];
            let (before, before_stride) =
                if write == Write::Add { (target.cast_const(), stride) } else { (ZEROS.as_ptr(), 0) };
            for index in 0..2 * PANELS {
                let scales = D::Floats::read(right.add(index / 2 * panel_stride + index % 2 * lanes));
                for row in 0..ROWS {
                    let before = D::Floats::read(before.add(row * before_stride + index * lanes));
                    totals[row][index / 2][index % 2]
                        .mul_add(scales, before)
                        .write(target.add(row * stride + index * lanes));
                }
            }
            return;
        }
        // A ragged end is rare, so its loops are kept from being unrolled.
        let totals = *totals;
        for (row, totals) in black_box(totals.as_slice()).iter().enumerate() {
            let target = out.row(row);
            for (index, start) in (0..black_box(target.len())).step_by(lanes).enumerate() {
                let scales = D::Floats::read(right.add(index / 2 * panel_stride + index % 2 * lanes));
                let at = Lanes { start, count: lanes.min(target.len() - start) };
                let before = if write == Write::Add { at.load(target) } else { D::Floats::splat(0.0) };
                at.store(target, totals[index / 2][index % 2].mul_add(scales, before));
            }
        }
    }
}

/// Adds the products of one step.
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
            // A lone row uses each weight at once, since four panels of them would not fit the registers.
            if ROWS == 1 {
                sums[0][panel] = D::add_to_both(sums[0][panel], weights[panel], D::splat(left));
            }
        }
        if ROWS == 1 {
            return;
        }
        for row in 0..ROWS {
            let inputs = D::splat(left.add(row * block_words::<D>()));
            for panel in 0..PANELS {
                sums[row][panel] = D::add_to_both(sums[row][panel], weights[panel], inputs);
            }
        }
    }
}
