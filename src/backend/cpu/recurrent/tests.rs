//! What `backend::check` leaves out: attention beside rounded matmuls, and a lone sequence on several threads.

use super::additive::Keys;
use super::values::{Values, filled_out};
use crate::backend::cpu::simd::{MAX_LANES, Vector, with_simd};
use crate::backend::cpu::view::View;
use crate::backend::cpu::{Cpu, Isa};
use crate::backend::random::Random;
use crate::backend::*;

fn drawn(name: &str, count: usize, scale: f32) -> Vec<f32> {
    let random = Random::new(1).named(name);
    (0..count).map(|index| scale * random.signed(index)).collect()
}

fn cpus() -> impl Iterator<Item = Cpu> {
    Isa::available().into_iter().map(|isa| Cpu::with_isa(isa, Some(1)).unwrap())
}

/// Each value, read back by mixing and by a dot product.
#[inline(always)]
fn read_back<V: Vector>(values: &Values, cols: usize) -> Vec<[f32; 2]> {
    let unit = |len: usize, at: usize| Vec::from_iter((0..len).map(|index| f32::from(index == at)));
    let (mut mixed, mut dots) = (vec![0.0; filled_out(cols)], vec![0.0; values.rows]);
    let (mut partial, mut read) = (vec![0.0; values.rows * MAX_LANES], Vec::new());
    for row in 0..values.rows {
        values.mix::<V>(&unit(values.rows, row), &mut mixed);
        for (col, &mixed) in mixed[..cols].iter().enumerate() {
            values.dots::<V>(&unit(filled_out(cols), col), &mut partial, &mut dots);
            read.push([mixed, dots[row]]);
        }
    }
    read
}

#[test]
fn halved_values_are_as_precise_as_bfloat16() {
    let (rows, cols) = (3, 133);
    let mut given = drawn("values", rows * cols, 20.0);
    given.iter_mut().step_by(7).zip([0.0, -0.0, 1e30, -1e-30].into_iter().cycle()).for_each(|(old, new)| *old = new);
    for cpu in cpus() {
        let values = Values::new(&cpu, View::dense(&given, rows, cols), true);
        for (given, read) in given.iter().zip(with_simd!(cpu.isa, read_back(&values, cols))) {
            let limit = given.abs() / 256.0 + f32::MIN_POSITIVE;
            assert!(read.iter().all(|read| (read - given).abs() <= limit), "{}: {read:?} for {given}", cpu.name());
        }
    }
}

#[inline(always)]
fn weigh<V: Vector>(keys: &mut Keys, query: &[f32], weights: &mut [f32]) {
    keys.weigh::<V>(query, weights);
}

#[test]
fn rough_weights_are_close_for_tame_and_wild_queries_in_turn() {
    let (rows, d) = (11, 37);
    let (given, vector) = (drawn("keys", rows * d, 60.0), drawn("vector", d, 0.2));
    for cpu in cpus() {
        let mut keys = Keys::new(&cpu, View::dense(&given, rows, d), &vector, true);
        for scale in [1.0, 80.0, 33.0, 0.0] {
            let (query, mut weights) = (drawn("query", d, scale), vec![0.0; rows]);
            with_simd!(cpu.isa, weigh(&mut keys, &query, &mut weights));
            let term = |key: &[f32], at: usize| f64::from(vector[at]) * f64::from(query[at] + key[at]).tanh();
            let raised = given.chunks(d).map(|key| (0..d).map(|at| term(key, at)).sum::<f64>().exp());
            let total: f64 = raised.clone().sum();
            for (weight, raised) in weights.into_iter().zip(raised) {
                assert!((f64::from(weight) * total / raised - 1.0).abs() < 2e-3, "{}, within {scale}", cpu.name());
            }
        }
    }
}

/// The labels, states and mixed values of the first sequence's rows, from one greedy pass.
fn first_sequence(cpu: &Cpu, lengths: &[usize], d: usize) -> (Vec<u32>, [Vec<f32>; 2]) {
    let (sequences, count) = (&Sequences::new(cpu, lengths.iter().copied()), 33);
    let (rows, small) = (sequences.rows(), 1.0 / (d as f32).sqrt());
    let matrix = |name, rows, cols, scale| Matrix::from_host(cpu, rows, cols, &drawn(name, rows * cols, scale));
    let (gates, label_gates) = (matrix("gates", rows, 3 * d, 1.0), matrix("labels", count + 1, 3 * d, 1.0));
    let (weight, bias) = (matrix("weight", 4 * d, d, small), matrix("bias", 1, 3 * d, 1.0));
    let (keys, values) = (matrix("keys", rows, d, 1.0), matrix("values", rows, 3 * d + count, 1.0));
    let (vector, base) = (matrix("vector", 1, d, small), matrix("base", rows, count, 1.0));
    let (scorer, transitions) = (matrix("scorer", count, d, small), Matrix::zeros(cpu, count + 1, count));
    let prepared: [<Cpu as Backend>::Prepared; 2] = Default::default();
    let [weight, scorer] = [(&weight, &prepared[0]), (&scorer, &prepared[1])]
        .map(|(values, prepared)| Weight { values: values.view(), prepared: Some(prepared) });
    let pass = DecoderPass {
        direction: Direction::Backward,
        sequences,
        gates: gates.view(),
        label_gates: label_gates.view(),
        recurrent: Recurrent { weight, bias: bias.view() },
        attention: Some(Attend { keys: keys.view(), vector: vector.view(), values: values.view() }),
    };
    let choice = Some(Choice { base: base.view(), weight: scorer, prior: None, transitions: transitions.view() });
    let (mut labels, [mut states, mut mixed]) =
        (vec![CHOOSE; rows], [d, count].map(|cols| Matrix::new(cpu, rows, cols)));
    let out = DecoderOutput { states: states.view_mut(), mixed: Some(mixed.view_mut()), saved: None };
    cpu.decoders(vec![DecoderRun { pass, choice, labels: &mut labels, out }]);
    labels.truncate(lengths[0]);
    (labels, [states, mixed].map(|all| cpu.download(all.row_range(0..lengths[0])).unwrap()))
}

#[test]
fn a_lone_sequence_on_several_threads_gets_the_bits_that_it_gets_in_a_batch() {
    for (precision, d) in [(Precision::F32, 250), (Precision::Int16, 190), (Precision::Int8, 263)] {
        let cpu = |threads| Cpu::new(Some(threads)).unwrap().in_precision(precision);
        assert_eq!(first_sequence(&cpu(3), &[5], d), first_sequence(&cpu(1), &[5, 2, 7], d), "{precision}, {d} units");
    }
}
