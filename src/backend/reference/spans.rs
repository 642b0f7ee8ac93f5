//! The scores of spans.

use super::Reference;
use super::math::{add_scaled, dot, row, row_mut, store};
use crate::backend::{Backend, Biaffine, Mat, MatMut, Write};

pub fn scores(Biaffine { band, forms, ends }: Biaffine<Reference>, mut out: MatMut<Reference>) {
    let size = ends.cols();
    for first in 0..band.rows() {
        for (span, last) in band.starting_at(first) {
            let score = |form: &[f64]| dot(&form[..size], row(ends, last)) + form[size];
            store(&mut out, span, Write::Set, row(forms, first).chunks(size + 1).map(score));
        }
    }
}

pub fn backward(
    Biaffine { band, forms, ends }: Biaffine<Reference>,
    d_out: Mat<Reference>,
    mut d_forms: MatMut<Reference>,
    mut d_ends: MatMut<Reference>,
) {
    let size = ends.cols();
    Reference.zero(d_forms.reborrow());
    Reference.zero(d_ends.reborrow());
    for first in 0..band.rows() {
        for (span, last) in band.starting_at(first) {
            let classes = row(forms, first).chunks(size + 1).zip(row_mut(&mut d_forms, first).chunks_mut(size + 1));
            for ((form, d_form), &d) in classes.zip(row(d_out, span)) {
                add_scaled(&mut d_form[..size], d, row(ends, last));
                d_form[size] += d;
                add_scaled(row_mut(&mut d_ends, last), d, &form[..size]);
            }
        }
    }
}
