//! The convolution, its rectifier, and max-pooling.

use std::ops::Range;

use super::Reference;
use super::math::{add_scaled, dot, row, row_mut, store};
use crate::backend::{Backend, Convolution, Mat, MatMut, Rectifier, Sequences, Write};

/// Each output row with each input row that it reads, and the columns of the weight that join the two.
fn taps(convolution: &Convolution<Reference>) -> Vec<(usize, usize, Range<usize>)> {
    let (width, mut taps) = (convolution.width, Vec::new());
    let inputs = convolution.weight.values.cols() / width;
    for rows in convolution.sequences.ranges() {
        for (i, k) in rows.clone().flat_map(|i| (0..width).map(move |k| (i, k))) {
            let source = (i + k).checked_sub(width / 2).filter(|source| rows.contains(source));
            taps.extend(source.map(|source| (i, source, k * inputs..(k + 1) * inputs)));
        }
    }
    taps
}

pub fn forward(
    convolution: &Convolution<Reference>,
    x: Mat<Reference>,
    rectifier: &Rectifier<Reference>,
    mut out: MatMut<Reference>,
) {
    let (weight, filters) = (convolution.weight.values, out.cols());
    (0..out.rows()).for_each(|i| row_mut(&mut out, i).copy_from_slice(row(rectifier.bias, 0)));
    for (i, source, columns) in taps(convolution) {
        store(&mut out, i, Write::Add, (0..filters).map(|f| dot(&row(weight, f)[columns.clone()], row(x, source))));
    }
    for i in 0..out.rows() {
        for (f, value) in row_mut(&mut out, i).iter_mut().enumerate() {
            let kept = rectifier.dropout.map_or(1.0, |dropout| dropout.factor(i * filters + f));
            let residual = rectifier.residual.map_or(0.0, |residual| row(residual, i)[f]);
            *value = residual + f64::from(rectifier.scale * kept) * if *value < 0.0 { 0.0 } else { *value };
        }
    }
}

pub fn rectifier_backward(
    rectifier: &Rectifier<Reference>,
    out: Mat<Reference>,
    d_out: Mat<Reference>,
    mut d_product: MatMut<Reference>,
) {
    for i in 0..out.rows() {
        for (f, d) in row_mut(&mut d_product, i).iter_mut().enumerate() {
            let rose = row(out, i)[f] > rectifier.residual.map_or(0.0, |residual| row(residual, i)[f]);
            *d = if rose { f64::from(rectifier.slope()) * row(d_out, i)[f] } else { 0.0 };
        }
    }
}

pub fn backward(
    convolution: &Convolution<Reference>,
    x: Mat<Reference>,
    d_product: Mat<Reference>,
    mut d_weight: MatMut<Reference>,
    write: Write,
    mut d_x: MatMut<Reference>,
) {
    if write == Write::Set {
        Reference.zero(d_x.reborrow());
    }
    for (i, source, columns) in taps(convolution) {
        for (f, &d) in row(d_product, i).iter().enumerate() {
            add_scaled(&mut row_mut(&mut d_weight, f)[columns.clone()], d, row(x, source));
            add_scaled(row_mut(&mut d_x, source), d, &row(convolution.weight.values, f)[columns.clone()]);
        }
    }
}

/// The first of `rows` that is highest in column `j`.
fn highest(x: Mat<Reference>, rows: Range<usize>, j: usize) -> Option<usize> {
    rows.reduce(|best, i| if row(x, i)[j] > row(x, best)[j] { i } else { best })
}

pub fn max_pool(x: Mat<Reference>, sequences: &Sequences<Reference>, mut out: MatMut<Reference>) {
    for (s, rows) in sequences.ranges().enumerate() {
        store(
            &mut out,
            s,
            Write::Set,
            (0..x.cols()).map(|j| highest(x, rows.clone(), j).map_or(0.0, |i| row(x, i)[j])),
        );
    }
}

pub fn max_pool_backward(
    x: Mat<Reference>,
    sequences: &Sequences<Reference>,
    d_out: Mat<Reference>,
    mut d_x: MatMut<Reference>,
) {
    Reference.zero(d_x.reborrow());
    for (s, rows) in sequences.ranges().enumerate() {
        for j in 0..x.cols() {
            if let Some(i) = highest(x, rows.clone(), j) {
                row_mut(&mut d_x, i)[j] = row(d_out, s)[j];
            }
        }
    }
}
