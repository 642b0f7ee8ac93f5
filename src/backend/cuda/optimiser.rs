//! Launches of optimiser.cu. With no list of rows, an operation takes the whole view.

use super::launch::{THREADS, WARP};
use super::memory::{Address, Buffer, FloatView, View, assert_size, int, temporary};
use super::{Cuda, sums};
use crate::backend::{AdamState, AdamStep, Clipping, Mat, MatMut};
use crate::error::Result;

#[repr(C)]
struct ChosenRows {
    list: Address,
    count: i32,
    bound: i32,
}

impl ChosenRows {
    fn new(table: Mat<Cuda>, list: Option<&Buffer<u32>>) -> Result<Self> {
        let count = int(list.map_or(table.rows(), Buffer::len));
        Ok(Self { list: list.map_or(Ok(0), Buffer::address)?, count, bound: int(table.rows()) })
    }
}

pub fn sum_squares(cuda: &Cuda, x: Mat<Cuda>, rows: Option<&Buffer<u32>>, total: MatMut<Cuda>) -> Result<()> {
    #[repr(C)]
    struct SumSquaresArgs {
        x: View,
        parts: View,
        rows: ChosenRows,
    }
    let rows = ChosenRows::new(x, rows)?;
    let grid = cuda.kernels.quads(rows.count as usize, x.cols());
    let parts = temporary(cuda, grid.blocks * THREADS / WARP, 1)?;
    let args = SumSquaresArgs { x: View::of(x)?, parts: View::of(parts.view())?, rows };
    // SAFETY: there is a part for each warp, and the kernel stops at a row that is outside the table.
    unsafe { cuda.kernels.launch(c"sum_squares", grid, args) }?;
    sums::sum_rows(cuda, parts.view(), total)
}

pub fn adam(
    cuda: &Cuda,
    step: AdamStep,
    clipping: Option<Clipping<Cuda>>,
    rows: Option<&Buffer<u32>>,
    state: AdamState<Cuda>,
) -> Result<()> {
    #[repr(C)]
    struct AdamArgs {
        state: [View; 4],
        totals: View,
        rounded: FloatView,
        rows: ChosenRows,
        numbers: [f32; 10],
        limit: f32,
    }
    let table = state.weights.view();
    let [weights, gradients, first_moments, second_moments] =
        [&state.weights, &state.gradients, &state.first_moments, &state.second_moments].map(|part| {
            assert_size(part.view(), table.rows(), table.cols());
            View::of(part.view())
        });
    let AdamStep { rate, beta1, beta2, epsilon, correction1, correction2, gradient_scale, l2, decay, nesterov } = step;
    let (of_moment, of_gradient) =
        nesterov.map_or((1.0 / correction1, 0.0), |next| (beta1 / next, (1.0 - beta1) / correction1));
    let args = AdamArgs {
        state: [weights?, gradients?, first_moments?, second_moments?],
        totals: View::optional(clipping.map(|clipping| clipping.totals).inspect(|&totals| assert_size(totals, 1, 2)))?,
        limit: clipping.map_or(0.0, |clipping| clipping.limit as f32),
        rounded: FloatView::of_rounded(table)?.unwrap_or_default(),
        rows: ChosenRows::new(table, rows)?,
        numbers: [rate, beta1, beta2, epsilon, correction2, gradient_scale, l2, decay, of_moment, of_gradient],
    };
    // SAFETY: the views have one size, and the kernel stops at a row that is outside them.
    unsafe { cuda.kernels.launch(c"adam", cuda.kernels.quads(args.rows.count as usize, table.cols()), args) }
}
