//! Width 7 by Toom and Cook's F(4, 7): a tile of four rows takes 10 products of a row and a matrix, and not 28.
//!
//! `y = Aᵀ[(G w) ⊙ (Bᵀ x)]`, where `G` and `A` evaluate polynomials at ten points and `B` interpolates. Tiles are cut
//! from each sequence's own start, so a row's result does not depend on the batch.

use std::array::from_fn;
use std::ops::Range;
use std::sync::LazyLock;

use crate::backend::cpu::Cpu;
use crate::backend::cpu::arena::Block;
use crate::backend::cpu::gemm::Operand::{Plain, Transposed};
use crate::backend::cpu::gemm::{Packed, Panels, Source};
use crate::backend::cpu::simd::math::add_scaled;
use crate::backend::cpu::simd::{MAX_LANES, Vector, for_lanes, with_simd};
use crate::backend::cpu::view::{View, ViewMut};
use crate::backend::{Convolution, Sequences, Write};

const WIDTH: usize = 7;
const TILE: usize = 4;
const POINTS: usize = TILE + WIDTH - 1;
/// The last point is infinity. Points spread like these round least: by about 2e-6 of a typical output.
const FINITE_POINTS: [f64; POINTS - 1] = [0.0, 0.375, -0.375, 0.75, -0.75, 1.25, -1.25, 2.5, -2.5];
/// With fewer channels on either side, the transforms cost more than they save.
const LEAST_CHANNELS: usize = 32;
/// The most tiles in a thread's task.
const TASK_TILES: usize = 48;
/// The tiles whose share of the weight's gradient is one product at each point.
const GRADIENT_TILES: usize = 192;
/// Each point's columns of a weight start a panel, on every instruction set.
const PANEL: usize = 2 * MAX_LANES;

pub fn suits(convolution: &Convolution<Cpu>) -> bool {
    let weight = convolution.weight.values;
    convolution.width == WIDTH && weight.rows().min(weight.cols() / WIDTH) >= LEAST_CHANNELS
}

/// A row for each point.
struct Transforms {
    /// `G`.
    taps: [[f32; WIDTH]; POINTS],
    /// `A`.
    outputs: [[f32; TILE]; POINTS],
    /// `Bᵀ`.
    inputs: [[f32; POINTS]; POINTS],
}

static TRANSFORMS: LazyLock<Transforms> =
    LazyLock::new(|| Transforms { taps: from_fn(powers), outputs: from_fn(powers), inputs: from_fn(lagrange) });

fn powers<const TERMS: usize>(point: usize) -> [f32; TERMS] {
    from_fn(|power| FINITE_POINTS.get(point).map_or(f32::from(power + 1 == TERMS), |at| at.powi(power as i32) as f32))
}

/// The coefficients of the polynomial that is 1 at `point` and 0 at the others.
fn lagrange(point: usize) -> [f32; POINTS] {
    let mut terms: [f64; POINTS] = from_fn(|power| f64::from(power == 0));
    for (_, root) in FINITE_POINTS.iter().enumerate().filter(|&(other, _)| other != point) {
        let distance = FINITE_POINTS.get(point).map_or(1.0, |at| at - root);
        terms =
            from_fn(|power| (power.checked_sub(1).map_or(0.0, |lower| terms[lower]) - root * terms[power]) / distance);
    }
    terms.map(|term| term as f32)
}

fn transposed<const COLS: usize>(matrix: &[[f32; COLS]; POINTS]) -> [[f32; POINTS]; COLS] {
    from_fn(|col| from_fn(|row| matrix[row][col]))
}

struct Tile {
    rows: Range<usize>,
    sequence: Range<usize>,
}

fn tiles(sequences: &Sequences<Cpu>) -> Vec<Tile> {
    let cut = |sequence: Range<usize>| {
        let starts = sequence.clone().step_by(TILE);
        starts.map(move |start| Tile { rows: start..sequence.end.min(start + TILE), sequence: sequence.clone() })
    };
    sequences.ranges().flat_map(cut).collect()
}

impl Cpu {
    /// Gives `finish` each row's index, its product, and its row of `out`.
    pub(super) fn convolve_by_tiles(
        &self,
        convolution: &Convolution<Self>,
        x: View,
        out: ViewMut,
        finish: impl Fn(usize, &[f32], &mut [f32]) + Sync,
    ) {
        let weight = self.packed_by(convolution.weight, |alloc| {
            let (weight, filters) = (View::from(convolution.weight.values), out.cols().next_multiple_of(PANEL));
            let mut values = self.arena.zeros(POINTS * filters * x.cols());
            let points = values.chunks_mut(filters * x.cols()).map(|at| ViewMut::dense(at, out.cols(), x.cols()));
            self.evaluate_taps(weight, TRANSFORMS.taps, points);
            let values = Source::Floats(Transposed(View::dense(&values, POINTS * filters, x.cols())));
            // The transforms would magnify the rounding of a narrower form.
            self.pack_into(values, Panels::F32, alloc)
        });
        self.multiply_tiles(&tiles(convolution.sequences), &weight, x, out, finish);
    }

    /// Adds to `d_weight`, and gives `finish` each row's index, its gradient, and its row of `d_x`.
    pub(super) fn convolve_backward_by_tiles(
        &self,
        convolution: &Convolution<Self>,
        x: View,
        d_product: View,
        d_weight: ViewMut,
        d_x: ViewMut,
        finish: impl Fn(usize, &[f32], &mut [f32]) + Sync,
    ) {
        let (tiles, filters, inputs) = (tiles(convolution.sequences), d_product.cols(), x.cols());
        self.add_tap_gradients(&tiles, x, d_product, d_weight);

        // The gradient of the input is the convolution with the taps reversed, from filters to inputs.
        let reversed = TRANSFORMS.taps.map(|powers| from_fn(|tap| powers[WIDTH - 1 - tap]));
        let padded = inputs.next_multiple_of(PANEL);
        let mut values = self.arena.zeros(filters * POINTS * padded);
        let points = ViewMut::dense(&mut values, filters, POINTS * padded).column_chunks(padded);
        self.evaluate_taps(
            convolution.weight.values.into(),
            reversed,
            points.map(|(_, mut at)| at.take_columns(inputs)),
        );
        let weight = self.pack(Plain(View::dense(&values, filters, POINTS * padded)));
        self.multiply_tiles(&tiles, &weight, d_product, d_x, finish);
    }

    /// Writes `G w`: a matrix of `[filters, inputs]` for each point.
    fn evaluate_taps<'a>(
        &self,
        weight: View,
        transform: [[f32; WIDTH]; POINTS],
        points: impl Iterator<Item = ViewMut<'a>> + Send,
    ) {
        let inputs = weight.cols() / WIDTH;
        self.pool.for_each(points.zip(transform), |(mut out, powers)| {
            for filter in 0..weight.rows() {
                let taps = from_fn(|tap| &weight.row(filter)[tap * inputs..]);
                with_simd!(self.isa, mix::<WIDTH>(&powers, taps, out.row(filter)));
            }
        });
    }

    /// `weight` has each point's columns in turn.
    fn multiply_tiles(
        &self,
        tiles: &[Tile],
        weight: &Packed,
        x: View,
        mut out: ViewMut,
        finish: impl Fn(usize, &[f32], &mut [f32]) + Sync,
    ) {
        assert_eq!((x.rows(), out.rows()), (tiles.last().map_or(0, |tile| tile.rows.end), x.rows()));
        let (cols, padded) = (out.cols(), out.cols().next_multiple_of(PANEL));
        let gather = transposed(&TRANSFORMS.outputs);
        let count = tiles.len().div_ceil(TASK_TILES).next_multiple_of(self.pool.threads()).max(1);
        let tasks = tiles.chunks(tiles.len().div_ceil(count).max(1));
        let tasks = tasks.map(|tiles| (tiles, out.take_rows(tiles[tiles.len() - 1].rows.end - tiles[0].rows.start)));
        self.pool.for_each(tasks, |(tiles, mut out)| {
            let spread = self.spread(tiles, x, &TRANSFORMS.inputs, WIDTH / 2);
            let (mut products, mut product) = (self.arena.take(POINTS * tiles.len() * padded), self.arena.take(cols));
            for (point, products) in products.chunks_mut(tiles.len() * padded).enumerate() {
                let products = ViewMut::dense(products, tiles.len(), padded);
                self.multiply_columns_here(Plain(spread.at(point)), weight, point * padded, products);
            }
            for (index, tile) in tiles.iter().enumerate() {
                let points = from_fn(|point| &products[(point * tiles.len() + index) * padded..]);
                for (row, shares) in tile.rows.clone().zip(&gather) {
                    with_simd!(self.isa, mix::<POINTS>(shares, points, &mut product));
                    finish(row, &product, out.row(row - tiles[0].rows.start));
                }
            }
        });
    }

    /// `d_weight += Gᵀ Σ (A d_product) ⊗ (Bᵀ x)` over the tiles.
    fn add_tap_gradients(&self, tiles: &[Tile], x: View, d_product: View, d_weight: ViewMut) {
        let (filters, inputs) = (d_product.cols(), x.cols());
        assert_eq!(d_weight.size(), (filters, WIDTH * inputs));
        let padded = inputs.next_multiple_of(PANEL);
        let mut totals = self.arena.zeros(POINTS * filters * padded);
        for tiles in tiles.chunks(GRADIENT_TILES) {
            let spread = self.spread(tiles, x, &TRANSFORMS.inputs, WIDTH / 2);
            let d_spread = self.spread(tiles, d_product, &TRANSFORMS.outputs, 0);
            self.pool.for_each(totals.chunks_mut(filters * padded).enumerate(), |(point, total)| {
                let total = ViewMut::dense(total, filters, padded).take_columns(inputs);
                self.multiply(Transposed(d_spread.at(point)), Plain(spread.at(point)), Write::Add, total);
            });
        }
        let gather = transposed(&TRANSFORMS.taps);
        self.for_rows(d_weight, |filter, d_taps| {
            let (points, mut gradient) =
                (from_fn(|point| &totals[(point * filters + filter) * padded..]), self.arena.take(inputs));
            for (d_tap, shares) in d_taps.chunks_mut(inputs).zip(&gather) {
                with_simd!(self.isa, mix::<POINTS>(shares, points, &mut gradient));
                with_simd!(self.isa, add_scaled(d_tap, 1.0, &gradient));
            }
        });
    }

    /// Takes the `ROWS` rows of `x` from `reach` before each tile to the points. Inside a task this keeps to its thread.
    fn spread<const ROWS: usize>(
        &self,
        tiles: &[Tile],
        x: View,
        transform: &[[f32; ROWS]; POINTS],
        reach: usize,
    ) -> Spread {
        let (cols, padded) = (x.cols(), x.cols().next_multiple_of(MAX_LANES));
        // An odd number of cache lines to a tile, or a point's rows would crowd into few of the cache's sets.
        let stride = POINTS * padded + MAX_LANES;
        let (mut values, zeros) = (self.arena.take(tiles.len() * stride), self.arena.zeros(cols));
        self.pool.for_each(tiles.chunks(TASK_TILES).zip(values.chunks_mut(TASK_TILES * stride)), |(tiles, values)| {
            for (tile, values) in tiles.iter().zip(values.chunks_mut(stride)) {
                let rows = from_fn(|offset| {
                    let row = (tile.rows.start + offset).checked_sub(reach);
                    row.filter(|row| tile.sequence.contains(row)).map_or(&zeros[..], |row| x.row(row))
                });
                for (shares, out) in transform.iter().zip(values.chunks_mut(padded)) {
                    with_simd!(self.isa, mix::<ROWS>(shares, rows, &mut out[..cols]));
                }
            }
        });
        Spread { values, stride, cols }
    }
}

/// A row for each tile, with each point's columns in turn.
struct Spread {
    values: Block,
    stride: usize,
    cols: usize,
}

impl Spread {
    fn at(&self, point: usize) -> View<'_> {
        let first = point * self.cols.next_multiple_of(MAX_LANES);
        View::dense(&self.values, self.values.len() / self.stride, self.stride).columns(first..first + self.cols)
    }
}

/// `out = Σ shares[i] · rows[i]`.
#[inline(always)]
fn mix<V: Vector, const ROWS: usize>(shares: &[f32; ROWS], mut rows: [&[f32]; ROWS], out: &mut [f32]) {
    // Cut to one length, the rows need no bounds checks in the loop.
    for row in &mut rows {
        *row = &row[..out.len()];
    }
    let shares = *shares;
    for_lanes!(V, at in out.len(), {
        let mut sum = V::splat(0.0);
        for index in 0..ROWS {
            sum = at.load::<V>(rows[index]).mul_add(V::splat(shares[index]), sum);
        }
        at.store(out, sum);
    });
}
