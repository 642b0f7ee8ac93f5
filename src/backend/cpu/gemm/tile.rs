//! The register-blocked micro-kernel: up to six rows by one or more panels.
//!
//! Every output is one chain of multiply-adds in the order of `k`, whatever the tile's shape. So a row's result does
//! not depend on the rows beside it, on the blocking, or on the number of threads.

use std::sync::atomic::{Ordering, compiler_fence};

use super::TILE_ROWS;
use crate::backend::cpu::simd::{MAX_LANES, Vector};
use crate::backend::cpu::view::ViewMut;

/// Values of `k` in one turn of the inner loop, whose own instructions otherwise crowd out the multiply-adds.
const UNROLL: usize = 4;

/// How the two sides lie in memory.
pub trait Reading {
    /// The distance between a left row's values.
    const STEP: usize = 1;
    /// The registers that a panel holds for each `k`.
    const REGISTERS: usize = 2;

    /// # Safety
    /// `REGISTERS` registers must be readable at `source`.
    #[inline(always)]
    unsafe fn read<V: Vector>(source: *const f32) -> [V; 2] {
        // SAFETY: the caller's contract.
        unsafe { [V::read(source), V::read(source.add(V::LANES))] }
    }
}

pub struct Rows;
impl Reading for Rows {}

/// The left rows of a strip, interleaved.
pub struct Strips;
impl Reading for Strips {
    const STEP: usize = TILE_ROWS;
}

pub struct Bf16Rows;
impl Reading for Bf16Rows {
    const REGISTERS: usize = 1;

    #[inline(always)]
    unsafe fn read<V: Vector>(source: *const f32) -> [V; 2] {
        // SAFETY: the caller's contract.
        unsafe { V::read_bf16(source) }
    }
}

pub struct F16Rows;
impl Reading for F16Rows {
    const REGISTERS: usize = 1;

    #[inline(always)]
    unsafe fn read<V: Vector>(source: *const f32) -> [V; 2] {
        // SAFETY: the caller's contract.
        unsafe { V::read_f16(source) }
    }
}

/// What a strip of tiles reads. Row `i` has its value `k` at `left[i · row_stride + k · R::STEP]`.
#[derive(Clone, Copy)]
pub struct Strip {
    pub left: *const f32,
    pub row_stride: usize,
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
pub unsafe fn multiply_strip<V: Vector, R: Reading>(strip: Strip, out: ViewMut) {
    if V::SHORT_TILES {
        for (rows, out) in out.row_chunks(if R::REGISTERS == 2 { 2 } else { 1 }) {
            let strip = Strip { left: strip.left.wrapping_add(rows.start * strip.row_stride), ..strip };
            // SAFETY: the caller's contract, and each branch's `ROWS` is its output's.
            unsafe {
                if R::REGISTERS == 2 && rows.len() == 2 {
                    across::<V, R, 2, 2>(strip, out)
                } else {
                    across::<V, R, 1, 1>(strip, out)
                }
            }
        }
        return;
    }
    // Few rows take several panels at once, to keep enough independent sums in flight. Weights that are widened as they
    // are read are rare, and get fewer shapes.
    // SAFETY: the caller's contract, and each arm's `ROWS` is the output's.
    unsafe {
        match (out.rows(), V::REGISTERS >= 32 && R::REGISTERS == 2) {
            (1, _) => across::<V, R, 1, 4>(strip, out),
            (2, _) => across::<V, R, 2, 2>(strip, out),
            (3, true) => across::<V, R, 3, 2>(strip, out),
            (4, true) => across::<V, R, 4, 2>(strip, out),
            (5, true) => across::<V, R, 5, 2>(strip, out),
            (6, true) => across::<V, R, 6, 2>(strip, out),
            (3, false) => across::<V, R, 3, 1>(strip, out),
            (4, false) => across::<V, R, 4, 1>(strip, out),
            (5, false) => across::<V, R, 5, 1>(strip, out),
            (6, false) => across::<V, R, 6, 1>(strip, out),
            (rows, _) => unreachable!("a strip of {rows} rows"),
        }
    }
}

/// # Safety
/// As for [`multiply_strip`], and `out` must have `ROWS` rows.
#[inline(always)]
unsafe fn across<V: Vector, R: Reading, const ROWS: usize, const PANELS: usize>(mut strip: Strip, mut out: ViewMut) {
    let width = 2 * V::LANES;
    let stride = out.view().stride();
    let mut done = 0;
    while done < out.cols() {
        let remaining = out.cols() - done;
        let target = out.as_mut_ptr().wrapping_add(done);
        let mut panels = 1;
        if PANELS > 1 && remaining >= PANELS * width {
            // SAFETY: the output and the panels both hold these columns.
            unsafe { tile::<V, R, ROWS, PANELS>(strip, target, stride) };
            panels = PANELS;
        } else {
            // A last, partial panel goes through a whole tile of its own.
            let mut edge = (remaining < width).then_some([[0.0; 2 * MAX_LANES]; ROWS]);
            if let Some(edge) = edge.as_mut().filter(|_| strip.resume) {
                copy_to_edge(&mut out, done, edge);
            }
            let (target, stride) =
                edge.as_mut().map_or((target, stride), |edge| (edge.as_mut_ptr().cast(), 2 * MAX_LANES));
            // SAFETY: every panel is whole, and the target holds a whole tile.
            unsafe { tile::<V, R, ROWS, 1>(strip, target, stride) };
            if let Some(edge) = &edge {
                copy_from_edge(edge, &mut out, done);
            }
        }
        done += panels * width;
        strip.right = strip.right.wrapping_add(panels * strip.panel_stride);
        strip.ahead = strip.ahead.wrapping_add(panels * strip.panel_stride);
    }
}

// These two are shared by all shapes of tile, which keeps a small program small.
#[inline(never)]
fn copy_to_edge(out: &mut ViewMut, first_col: usize, edge: &mut [[f32; 2 * MAX_LANES]]) {
    for (index, row) in edge.iter_mut().enumerate() {
        row[..out.cols() - first_col].copy_from_slice(&out.row(index)[first_col..]);
    }
}

#[inline(never)]
fn copy_from_edge(edge: &[[f32; 2 * MAX_LANES]], out: &mut ViewMut, first_col: usize) {
    let count = out.cols() - first_col;
    edge.iter().enumerate().for_each(|(index, row)| out.row(index)[first_col..].copy_from_slice(&row[..count]));
}

/// # Safety
/// The strip must hold `ROWS` rows and `PANELS` panels, and `out` as many rows and columns.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "constant bounds unroll into registers")]
unsafe fn tile<V: Vector, R: Reading, const ROWS: usize, const PANELS: usize>(
    strip: Strip,
    out: *mut f32,
    stride: usize,
) {
    let Strip { mut right, mut ahead, .. } = strip;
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
        let mut rows: [*const f32; ROWS] = std::array::from_fn(|row| strip.left.add(row * strip.row_stride));
        let panel_stride = strip.panel_stride;
        for _ in 0..strip.depth / UNROLL {
            for k in 0..UNROLL {
                // One row waits on L2 alone, and would share it with the prefetches.
                if ROWS > 1 && k % 2 == 0 {
                    for panel in 0..PANELS {
                        V::prefetch(ahead.wrapping_add(panel * panel_stride));
                    }
                    ahead = ahead.wrapping_byte_add(2 * strip.ahead_step);
                }
                accumulate::<V, R, ROWS, PANELS>(&mut sums, &rows, k, right, panel_stride);
                // Left free, the compiler puts a sum's next multiply-add right after its last, where it must wait.
                compiler_fence(Ordering::SeqCst);
            }
            rows = rows.map(|row| row.wrapping_add(UNROLL * R::STEP));
            right = right.add(UNROLL * R::REGISTERS * V::LANES);
        }
        for k in 0..strip.depth % UNROLL {
            accumulate::<V, R, ROWS, PANELS>(&mut sums, &rows, k, right, panel_stride);
        }
        for row in 0..ROWS {
            for panel in 0..PANELS {
                sums[row][panel][0].write(place(row, panel, 0));
                sums[row][panel][1].write(place(row, panel, 1));
            }
        }
    }
}

/// Adds the products of one `k`.
///
/// # Safety
/// Each of `rows`, and each panel from `right`, must hold that `k`.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "constant bounds unroll into registers")]
unsafe fn accumulate<V: Vector, R: Reading, const ROWS: usize, const PANELS: usize>(
    sums: &mut [[[V; 2]; PANELS]; ROWS],
    rows: &[*const f32; ROWS],
    k: usize,
    right: *const f32,
    panel_stride: usize,
) {
    let mut weights = [[V::splat(0.0); 2]; PANELS];
    // SAFETY: the caller's contract.
    unsafe {
        for panel in 0..PANELS {
            weights[panel] = R::read(right.add(panel * panel_stride + k * R::REGISTERS * V::LANES));
        }
        for row in 0..ROWS {
            let value = V::splat(*rows[row].add(k * R::STEP));
            for panel in 0..PANELS {
                for half in 0..2 {
                    sums[row][panel][half] = value.mul_add(weights[panel][half], sums[row][panel][half]);
                }
            }
        }
    }
}
