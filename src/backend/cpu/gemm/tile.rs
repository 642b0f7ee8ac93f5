//! The register-blocked micro-kernel: up to six rows by one or more panels.
//!
//! Every output is one chain of multiply-adds in the order of `k`, whatever the tile's shape. So a row's result does
//! not depend on the rows beside it, on the blocking, or on the number of threads.

use crate::backend::cpu::simd::{MAX_LANES, Vector};
use crate::backend::cpu::view::ViewMut;

pub const TILE_ROWS: usize = 6;

/// What a strip of tiles reads. Row `i` has its value `k` at `left[i · row_stride + k · step]`.
#[derive(Clone, Copy)]
pub struct Strip {
    pub left: *const f32,
    pub row_stride: usize,
    pub step: usize,
    pub depth: usize,
    /// The first panel, at the first `k`.
    pub right: *const f32,
    pub panel_stride: usize,
    /// Whether the sums go on from what the output holds.
    pub resume: bool,
    /// Memory to fetch for later, laid out as `right`, and the bytes to advance in it at each `k`.
    pub ahead: *const f32,
    pub ahead_step: usize,
}

/// Fills `out`, of one to [`TILE_ROWS`] rows.
///
/// # Safety
/// `strip.left` must hold `out.rows()` rows, and `strip.right` whole panels for `out.cols()` columns, to `strip.depth`.
#[inline(always)]
pub unsafe fn multiply_strip<V: Vector>(strip: Strip, out: ViewMut) {
    // Few rows take several panels at once, to keep enough independent sums in flight.
    // SAFETY: the caller's contract, and each arm's `ROWS` is the output's.
    unsafe {
        match (out.rows(), V::REGISTERS >= 32) {
            (1, _) => across::<V, 1, 4>(strip, out),
            (2, _) => across::<V, 2, 2>(strip, out),
            (3, true) => across::<V, 3, 2>(strip, out),
            (4, true) => across::<V, 4, 2>(strip, out),
            (5, true) => across::<V, 5, 2>(strip, out),
            (6, true) => across::<V, 6, 2>(strip, out),
            (3, false) => across::<V, 3, 1>(strip, out),
            (4, false) => across::<V, 4, 1>(strip, out),
            (5, false) => across::<V, 5, 1>(strip, out),
            (6, false) => across::<V, 6, 1>(strip, out),
            (rows, _) => unreachable!("a strip of {rows} rows"),
        }
    }
}

/// # Safety
/// As for [`multiply_strip`], and `out` must have `ROWS` rows.
#[inline(always)]
unsafe fn across<V: Vector, const ROWS: usize, const PANELS: usize>(mut strip: Strip, mut out: ViewMut) {
    let width = 2 * V::LANES;
    let stride = out.view().stride();
    let mut done = 0;
    while done < out.cols() {
        let remaining = out.cols() - done;
        let target = out.as_mut_ptr().wrapping_add(done);
        let mut panels = 1;
        if PANELS > 1 && remaining >= PANELS * width {
            // SAFETY: the output and the panels both hold these columns.
            unsafe { tile::<V, ROWS, PANELS>(strip, target, stride) };
            panels = PANELS;
        } else if remaining >= width {
            // SAFETY: as above.
            unsafe { tile::<V, ROWS, 1>(strip, target, stride) };
        } else {
            let mut edge = [[0.0; 2 * MAX_LANES]; ROWS];
            for (index, row) in edge.iter_mut().enumerate().filter(|_| strip.resume) {
                row[..remaining].copy_from_slice(&out.row(index)[done..]);
            }
            // SAFETY: the last panel is whole, and `edge` holds a whole tile.
            unsafe { tile::<V, ROWS, 1>(strip, edge.as_mut_ptr().cast(), 2 * MAX_LANES) };
            for (index, row) in edge.iter().enumerate() {
                out.row(index)[done..].copy_from_slice(&row[..remaining]);
            }
        }
        done += panels * width;
        strip.right = strip.right.wrapping_add(panels * strip.panel_stride);
        strip.ahead = strip.ahead.wrapping_add(panels * strip.panel_stride);
    }
}

/// # Safety
/// The strip must hold `ROWS` rows and `PANELS` panels, and `out` as many rows and columns.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "constant bounds unroll into registers")]
unsafe fn tile<V: Vector, const ROWS: usize, const PANELS: usize>(strip: Strip, out: *mut f32, stride: usize) {
    let Strip { mut left, mut right, mut ahead, .. } = strip;
    let place = |row: usize, panel: usize, half: usize| out.wrapping_add(row * stride + (2 * panel + half) * V::LANES);
    let mut sums = [[[V::splat(0.0); 2]; PANELS]; ROWS];
    // SAFETY: every access is within the rows, panels and depth that the caller promises.
    unsafe {
        if strip.resume {
            for row in 0..ROWS {
                for panel in 0..PANELS {
                    sums[row][panel] = [V::read(place(row, panel, 0)), V::read(place(row, panel, 1))];
                }
            }
        }
        for _ in 0..strip.depth {
            let mut weights = [[V::splat(0.0); 2]; PANELS];
            for panel in 0..PANELS {
                let at = right.add(panel * strip.panel_stride);
                weights[panel] = [V::read(at), V::read(at.add(V::LANES))];
                V::prefetch(ahead.wrapping_add(panel * strip.panel_stride));
            }
            for row in 0..ROWS {
                let value = V::splat(*left.add(row * strip.row_stride));
                for panel in 0..PANELS {
                    for half in 0..2 {
                        sums[row][panel][half] = value.mul_add(weights[panel][half], sums[row][panel][half]);
                    }
                }
            }
            left = left.wrapping_add(strip.step);
            right = right.add(2 * V::LANES);
            ahead = ahead.wrapping_byte_add(strip.ahead_step);
        }
        for row in 0..ROWS {
            for panel in 0..PANELS {
                sums[row][panel][0].write(place(row, panel, 0));
                sums[row][panel][1].write(place(row, panel, 1));
            }
        }
    }
}
