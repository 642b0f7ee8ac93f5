//! Cases for the optimiser's operations.

use super::{POINTWISE, Rig, SUMMED, Table};
use crate::backend::{AdamState, AdamStep, Clipping, Training};

/// The rate and the decays are large, so that a wrong term shows in one step.
pub const ADAM: AdamStep = AdamStep {
    rate: 0.1,
    beta1: 0.8,
    beta2: 0.95,
    epsilon: 1e-2,
    correction1: 0.6,
    correction2: 0.3,
    gradient_scale: 0.7,
    l2: 0.0,
    decay: 0.0,
    nesterov: None,
};
const NADAM: AdamStep = AdamStep { l2: 0.2, nesterov: Some(0.68), ..ADAM };

pub fn cases<B: Training>(table: &mut Table<B>) {
    for len in [0, 1, 7, 33, 513, 200_003] {
        case!(table, "sum_squares", format!("{len} values"), SUMMED, |rig| sum_squares(rig, len));
        for (decay, step) in
            [("no", ADAM), ("Adam's", AdamStep { l2: 0.2, ..ADAM }), ("AdamW's", AdamStep { decay: 0.3, ..ADAM })]
        {
            case!(table, "adam", format!("{len} values, {decay} decay"), POINTWISE, |rig| adam(rig, len, step, 1.0));
        }
        case!(table, "adam", format!("{len} values, Nadam"), POINTWISE, |rig| adam(rig, len, NADAM, 1.0));
    }
    for (rows, cols) in [(0, 3), (1, 1), (50, 3), (163, 11), (33, 200), (9001, 5)] {
        let size = format!("some of {rows}×{cols}");
        case!(table, "sum_squares_rows", size.clone(), SUMMED, |rig| sum_squares_rows(rig, rows, cols));
        for (name, step) in [("AdamW", AdamStep { decay: 0.3, ..ADAM }), ("Nadam", NADAM)] {
            case!(table, "adam_rows", format!("{size}, {name}"), POINTWISE, |rig| adam_rows(rig, rows, cols, step));
        }
    }
    let (nan, infinity) = (f32::NAN, f32::INFINITY);
    for (totals, limit, by_rows) in [
        ([nan, 9.0], 1.0, false),
        ([1.0, 9.0], 2.5, false),
        ([1.0, 9.0], 2.0, true),
        ([1.0, 9.0], 0.0, true),
        ([1.0, infinity], 1.0, true),
        ([1.0, nan], 0.0, false),
        ([1.0, 400.0], 0.5, false),
        ([1.0, 0.0], 1.0, false),
    ] {
        let name = format!("totals {totals:?}, limit {limit}, {}", if by_rows { "some rows" } else { "one row" });
        case!(table, "adam_clipped", name, POINTWISE, |rig| adam_clipped(rig, totals, limit, by_rows));
    }
    // As for a word that no batch has held yet.
    let step = AdamStep { epsilon: 1e-8, ..ADAM };
    case!(table, "adam", "gradients and moments of zero".into(), POINTWISE, |rig| adam(rig, 33, step, 0.0));
}

fn sum_squares<B: Training>(rig: &mut Rig<B>, len: usize) {
    let x = rig.input(1, len, 1.0);
    let mut total = rig.updated_from(1, 1, &[0.5]);
    rig.backend.sum_squares(x.view(), total.view_mut());
    rig.compare("total", &total);
}

/// About half of the rows, in no order.
fn some_rows<B: Training>(rig: &mut Rig<B>, rows: usize) -> B::Ints {
    let (random, mut all) = (rig.random(), (0..rows as u32).collect::<Vec<_>>());
    all.sort_by_key(|&row| random.bits(row as usize));
    rig.backend.upload_ints(&all[..rows.div_ceil(2)])
}

fn sum_squares_rows<B: Training>(rig: &mut Rig<B>, rows: usize, cols: usize) {
    let (x, rows) = (rig.input(rows, cols, 1.0), some_rows(rig, rows));
    let mut total = rig.updated_from(1, 1, &[0.5]);
    rig.backend.sum_squares_rows(x.view(), &rows, total.view_mut());
    rig.compare("total", &total);
}

fn adam<B: Training>(rig: &mut Rig<B>, len: usize, step: AdamStep, scale: f32) {
    update(rig, (1, len), scale, |backend, state| backend.adam(step, state));
}

fn adam_rows<B: Training>(rig: &mut Rig<B>, rows: usize, cols: usize, step: AdamStep) {
    let some = some_rows(rig, rows);
    update(rig, (rows, cols), 1.0, |backend, state| backend.adam_rows(step, &some, state));
}

fn adam_clipped<B: Training>(rig: &mut Rig<B>, totals: [f32; 2], limit: f64, by_rows: bool) {
    let (totals, some) = (rig.input_of(1, 2, &totals), by_rows.then(|| some_rows(rig, 9)));
    update(rig, (if by_rows { 9 } else { 1 }, 70), 1.0, |backend, state| {
        let clipping = Clipping { totals: totals.view(), limit };
        backend.adam_clipped(NADAM, clipping, some.as_ref(), state).expect("the totals can be read");
    });
}

fn update<B: Training>(rig: &mut Rig<B>, (rows, cols): (usize, usize), scale: f32, step: impl Fn(&B, AdamState<B>)) {
    let [mut weights, mut gradients, mut first] = [1.0, scale, scale].map(|scale| rig.updated(rows, cols, scale));
    let second: Vec<f32> = rig.values(rows * cols, scale).iter().map(|value| value.abs() + 0.1 * scale).collect();
    let mut second = rig.updated_from(rows, cols, &second);
    let state = AdamState {
        weights: weights.view_mut(),
        gradients: gradients.view_mut(),
        first_moments: first.view_mut(),
        second_moments: second.view_mut(),
    };
    step(rig.backend, state);
    rig.compare("weights", &weights);
    rig.compare("gradients", &gradients);
    rig.compare("first_moments", &first);
    rig.compare("second_moments", &second);
}
