//! The label decoder: its step, greedy and beam search, and its backward pass.

use std::ops::Range;

use super::Reference;
use super::math::{
    add_scaled, dot, log_softmax, product, row, row_mut, softmax, softmax_backward, store, transposed_matvec,
};
use super::recurrent::{gru_step, gru_step_backward};
use crate::backend::{
    Attend, AttendGradients, Backend, CHOOSE, Choice, DecoderBackward, DecoderOutput, DecoderPass, GRU_SAVED, MAX_BEAM,
    Mat, MatMut, Write,
};

struct Step {
    state: Vec<f64>,
    /// Empty without attention.
    mixed: Vec<f64>,
    saved: Vec<f64>,
}

/// `tanh(query + keys[j])`.
fn activations(attend: Attend<Reference>, query: &[f64], j: usize) -> Vec<f64> {
    query.iter().zip(row(attend.keys, j)).map(|(query, key)| (query + key).tanh()).collect()
}

/// Row `i` of the sequence `rows`, from the state and the label before it.
fn step(pass: DecoderPass<Reference>, rows: &Range<usize>, i: usize, before: &[f64], previous: usize) -> Step {
    let d = pass.units();
    let mut gates = row(pass.gates, i).to_vec();
    add_scaled(&mut gates, 1.0, row(pass.label_gates, previous));
    let (mut query, mut alpha, mut mixed) = (Vec::new(), Vec::new(), Vec::new());
    if let Some(attend) = pass.attention {
        query = (3 * d..4 * d).map(|k| dot(row(pass.recurrent.weight.values, k), before)).collect();
        let score = |j| dot(row(attend.vector, 0), &activations(attend, &query, j));
        alpha = softmax(&rows.clone().map(score).collect::<Vec<_>>());
        let values = Mat { data: attend.values.data, shape: attend.values.shape.row_range(rows.clone()) };
        let context = transposed_matvec(values, &alpha);
        add_scaled(&mut gates, 1.0, &context[..3 * d]);
        mixed = context[3 * d..].to_vec();
    }
    let gru = gru_step(pass.recurrent, &gates, before);
    Step { state: gru.state, mixed, saved: [gru.saved, query, alpha].concat() }
}

fn logits(choice: Choice<Reference>, i: usize, step: &Step) -> Vec<f64> {
    let mut logits = product(choice.weight.values, &step.state);
    add_scaled(&mut logits, 1.0, row(choice.base, i));
    if !step.mixed.is_empty() {
        add_scaled(&mut logits, 1.0, &step.mixed[..choice.base.cols()]);
    }
    logits
}

/// The labels that may follow `previous`, each with its score and its prior.
fn allowed(choice: Choice<Reference>, i: usize, previous: usize, mut scores: Vec<f64>) -> Vec<(usize, f64)> {
    if let Some(prior) = choice.prior {
        add_scaled(&mut scores, 1.0, row(prior, i));
    }
    scores.into_iter().enumerate().filter(|&(label, _)| row(choice.transitions, previous)[label] == 0.0).collect()
}

pub fn greedy(
    pass: DecoderPass<Reference>,
    choice: Option<Choice<Reference>>,
    labels: &mut [u32],
    mut out: DecoderOutput<Reference>,
) {
    assert_eq!((pass.gates.rows(), labels.len()), (pass.sequences.rows(), pass.sequences.rows()));
    assert_eq!(pass.attention.is_some(), out.mixed.is_some());
    assert!(out.saved.as_ref().is_none_or(|saved| saved.cols() == pass.saved_cols()));
    for rows in pass.sequences.ranges() {
        let (mut state, mut previous) = (vec![0.0; pass.units()], pass.labels());
        for i in (0..rows.len()).map(|step| pass.direction.row(&rows, step)) {
            let step = step(pass, &rows, i, &state, previous);
            if labels[i] == CHOOSE {
                let choice = choice.expect("a decoder that chooses is given the means");
                let candidates = allowed(choice, i, previous, logits(choice, i, &step));
                let best = candidates.into_iter().reduce(|best, next| if next.1 > best.1 { next } else { best });
                labels[i] = best.expect("every label has a successor").0 as u32;
            }
            store(&mut out.states, i, Write::Set, step.state.iter().copied());
            if let Some(mixed) = &mut out.mixed {
                store(mixed, i, Write::Set, step.mixed);
            }
            if let Some(saved) = &mut out.saved {
                row_mut(saved, i)[..step.saved.len()].copy_from_slice(&step.saved);
            }
            (state, previous) = (step.state, labels[i] as usize);
        }
    }
}

struct Hypothesis {
    path: Vec<usize>,
    state: Vec<f64>,
    score: f64,
}

pub fn beam(pass: DecoderPass<Reference>, choice: Choice<Reference>, width: usize, labels: &mut [u32]) {
    assert!((1..=MAX_BEAM).contains(&width));
    assert_eq!((pass.gates.rows(), labels.len()), (pass.sequences.rows(), pass.sequences.rows()));
    for rows in pass.sequences.ranges() {
        let visited = (0..rows.len()).map(|step| pass.direction.row(&rows, step));
        let mut beam = vec![Hypothesis { path: Vec::new(), state: vec![0.0; pass.units()], score: 0.0 }];
        for i in visited.clone() {
            let mut candidates = Vec::new();
            for parent in &beam {
                let previous = parent.path.last().copied().unwrap_or(pass.labels());
                let step = step(pass, &rows, i, &parent.state, previous);
                for (label, score) in allowed(choice, i, previous, log_softmax(&logits(choice, i, &step))) {
                    let path = [&parent.path[..], &[label]].concat();
                    candidates.push(Hypothesis { path, state: step.state.clone(), score: parent.score + score });
                }
            }
            // The sort is stable, which settles ties.
            candidates.sort_by(|a, b| b.score.total_cmp(&a.score));
            candidates.truncate(width);
            beam = candidates;
        }
        for (i, &label) in visited.zip(&beam[0].path) {
            labels[i] = label as u32;
        }
    }
}

pub fn backward(mut gradients: DecoderBackward<Reference>) {
    let DecoderBackward { pass, saved, .. } = gradients;
    assert_eq!(gradients.d_inputs.cols(), pass.input_cols());
    assert_eq!((saved.rows(), saved.cols()), (pass.sequences.rows(), pass.saved_cols()));
    assert_eq!(pass.attention.is_some(), gradients.attention.is_some());
    let d = pass.units();
    Reference.zero(gradients.d_inputs.reborrow());
    if let Some(attention) = &mut gradients.attention {
        Reference.zero(attention.d_vector.reborrow());
    }
    for rows in pass.sequences.ranges() {
        let mut d_state = vec![0.0; d];
        for i in (0..rows.len()).rev().map(|step| pass.direction.row(&rows, step)) {
            add_scaled(&mut d_state, 1.0, row(gradients.d_states, i));
            let (gru_saved, attention_saved) = row(saved, i).split_at(GRU_SAVED * d);
            let mut step = gru_step_backward(gru_saved, &d_state);
            if let Some((attend, attention)) = pass.attention.zip(gradients.attention.as_mut()) {
                let d_attended = gradients.d_inputs.columns(3 * d..pass.input_cols());
                let d_query = attend_backward(attend, &rows, i, attention_saved, &step.d_gates, attention, d_attended);
                step.d_recurrent.extend(d_query);
            }
            d_state = transposed_matvec(pass.recurrent.weight.values, &step.d_recurrent);
            add_scaled(&mut d_state, 1.0, &step.d_kept);
            store(&mut gradients.d_inputs.columns(0..3 * d), i, Write::Set, step.d_gates);
            store(&mut gradients.d_recurrent, i, Write::Set, step.d_recurrent);
        }
    }
}

/// Adds row `i`'s share to the gradients, and returns the gradient of its query.
fn attend_backward(
    attend: Attend<Reference>,
    rows: &Range<usize>,
    i: usize,
    saved: &[f64],
    d_gates: &[f64],
    gradients: &mut AttendGradients<Reference>,
    mut d_attended: MatMut<Reference>,
) -> Vec<f64> {
    let (query, alpha) = saved.split_at(attend.keys.cols());
    let d_context = [d_gates, row(gradients.d_mixed, i)].concat();
    let d_alpha: Vec<f64> = rows.clone().map(|j| dot(&d_context, row(attend.values, j))).collect();
    let d_scores = softmax_backward(&alpha[..rows.len()], &d_alpha);
    let mut d_query = vec![0.0; query.len()];
    for (position, j) in rows.clone().enumerate() {
        let activations = activations(attend, query, j);
        let slopes: Vec<f64> = activations.iter().zip(row(attend.vector, 0)).map(|(t, v)| v * (1.0 - t * t)).collect();
        let (d_key, d_value) = row_mut(&mut d_attended, j).split_at_mut(query.len());
        add_scaled(d_value, alpha[position], &d_context);
        add_scaled(row_mut(&mut gradients.d_vector, i), d_scores[position], &activations);
        add_scaled(d_key, d_scores[position], &slopes);
        add_scaled(&mut d_query, d_scores[position], &slopes);
    }
    d_query
}
