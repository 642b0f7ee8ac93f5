//! A convolution as one matmul whose left rows overlap. A stretch of rows is laid out without gaps, with zero
//! rows between its sequences; the window of each output then begins one row after that of the output before.

use std::ops::Range;

use crate::backend::cpu::Cpu;
use crate::backend::cpu::arena::Block;
use crate::backend::cpu::gemm::Operand::{Plain, Transposed};
use crate::backend::cpu::gemm::Packed;
use crate::backend::cpu::view::{View, ViewMut, chunks};
use crate::backend::{Convolution, Write};

/// The most rows in a thread's stretch: at 250 channels, it stays in L2 beside a block of the weight.
const TASK_ROWS: usize = 192;
/// The rows whose share of the weight's gradient is one product.
const GRADIENT_ROWS: usize = 768;

/// The part of a sequence that falls in a stretch.
struct Run {
    rows: Range<usize>,
    sequence: Range<usize>,
    /// The window of its first row.
    window: usize,
}

struct Stretch {
    runs: Vec<Run>,
    /// One for each row, and some that are wasted on the zeros between sequences.
    windows: usize,
    width: usize,
}

impl Stretch {
    fn new(sequences: &[Range<usize>], rows: Range<usize>, width: usize) -> Self {
        let first = sequences.partition_point(|sequence| sequence.end <= rows.start);
        let (mut runs, mut window) = (Vec::new(), 0);
        for sequence in sequences[first..].iter().take_while(|sequence| sequence.start < rows.end) {
            let rows = sequence.start.max(rows.start)..sequence.end.min(rows.end);
            runs.push(Run { rows: rows.clone(), sequence: sequence.clone(), window });
            window += rows.len() + width / 2;
        }
        Self { runs, windows: window - width / 2, width }
    }

    /// Each row with its window.
    fn places(&self) -> impl Iterator<Item = (usize, usize)> {
        self.runs.iter().flat_map(|run| run.rows.clone().zip(run.window..))
    }

    /// The rows of `x` that the windows cover.
    fn lay_out(&self, cpu: &Cpu, x: View) -> Block {
        let (reach, cols) = (self.width / 2, x.cols());
        let mut laid = cpu.arena.zeros((self.windows + 2 * reach) * cols);
        for Run { rows, sequence, window } in &self.runs {
            for row in rows.start.saturating_sub(reach).max(sequence.start)..sequence.end.min(rows.end + reach) {
                laid[(window + reach + row - rows.start) * cols..][..cols].copy_from_slice(x.row(row));
            }
        }
        laid
    }
}

impl Cpu {
    /// Gives `finish` each row's index, its product, and its row of `out`.
    pub(super) fn convolve_directly(
        &self,
        convolution: &Convolution<Self>,
        x: View,
        out: ViewMut,
        finish: impl Fn(usize, &[f32], &mut [f32]) + Sync,
    ) {
        self.slide(convolution, &self.packed_taps(convolution.weight, convolution.width), x, out, finish);
    }

    /// Adds to `d_weight`, and gives `finish` each row's index, its gradient, and its row of `d_x`.
    pub(super) fn convolve_backward_directly(
        &self,
        convolution: &Convolution<Self>,
        x: View,
        d_product: View,
        mut d_weight: ViewMut,
        d_x: ViewMut,
        finish: impl Fn(usize, &[f32], &mut [f32]) + Sync,
    ) {
        let (width, inputs, filters) = (convolution.width, x.cols(), d_product.cols());
        let sequences: Vec<_> = convolution.sequences.ranges().collect();
        for rows in chunks(x.rows(), GRADIENT_ROWS) {
            let stretch = Stretch::new(&sequences, rows, width);
            let mut d_windows = self.arena.zeros(stretch.windows * filters);
            for (row, window) in stretch.places() {
                d_windows[window * filters..][..filters].copy_from_slice(d_product.row(row));
            }
            let laid = stretch.lay_out(self, x);
            let d_windows = Transposed(View::dense(&d_windows, stretch.windows, filters));
            self.multiply_mixed(d_windows, View::windows(&laid, inputs, width), Write::Add, d_weight.reborrow());
        }

        // The gradient of the input is the convolution with the taps reversed, from filters to inputs.
        let weight = View::from(convolution.weight.values);
        let mut reversed = self.arena.take(width * filters * inputs);
        for (index, target) in reversed.chunks_exact_mut(inputs).enumerate() {
            target.copy_from_slice(&weight.row(index % filters)[(width - 1 - index / filters) * inputs..][..inputs]);
        }
        let reversed = self.pack_mixed(Plain(View::dense(&reversed, width * filters, inputs)), width);
        self.slide(convolution, &reversed, d_product, d_x, finish);
    }

    fn slide(
        &self,
        convolution: &Convolution<Self>,
        weight: &Packed,
        x: View,
        out: ViewMut,
        finish: impl Fn(usize, &[f32], &mut [f32]) + Sync,
    ) {
        let (width, (rows, cols)) = (convolution.width, out.size());
        assert!(width % 2 == 1 && x.rows() == rows && convolution.sequences.rows() == rows);
        let sequences: Vec<_> = convolution.sequences.ranges().collect();
        let tasks = rows.div_ceil(TASK_ROWS).next_multiple_of(self.pool.threads()).max(1);
        self.pool.for_each(out.row_chunks(rows.div_ceil(tasks)), |(rows, mut out)| {
            let stretch = Stretch::new(&sequences, rows.clone(), width);
            let (laid, mut products) = (stretch.lay_out(self, x), self.arena.take(stretch.windows * cols));
            let target = ViewMut::dense(&mut products, stretch.windows, cols);
            self.multiply_windows_here(&laid, (x.cols(), width), weight, target);
            for (row, window) in stretch.places() {
                finish(row, &products[window * cols..][..cols], out.row(row - rows.start));
            }
        });
    }
}
