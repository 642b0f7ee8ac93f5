use super::codes::block_len;
use crate::backend::cpu::simd::with_dots;
use crate::backend::cpu::{Cpu, Isa};
use crate::backend::random::Random;
use crate::backend::{Backend, Epilogue, Matrix, Precision, Weight};

const INPUTS: usize = 392;

fn product(cpu: &Cpu, x: &[f32], weight: &[f32]) -> Vec<f32> {
    let [x, values] = [x, weight].map(|values| Matrix::from_host(cpu, values.len() / INPUTS, INPUTS, values));
    let (prepared, mut out) = (Default::default(), Matrix::new(cpu, x.rows(), values.rows()));
    cpu.linear(x.view(), Weight { values: values.view(), prepared: Some(&prepared) }, Epilogue::Set, out.view_mut());
    cpu.download(out.view()).unwrap()
}

fn int8(isa: Isa, threads: usize) -> Cpu {
    Cpu::with_isa(isa, Some(threads)).unwrap().in_precision(Precision::Int8)
}

/// Rows with the first few values of each run at an extreme, which make the largest sums with their like.
fn extremes() -> Vec<f32> {
    let row = |count: usize, sign: f32| (0..INPUTS).map(move |k| if k % 64 < count { sign } else { 0.0 });
    (1..=64).flat_map(|count| row(count, 1.0).chain(row(count, -1.0))).collect()
}

#[test]
fn the_largest_sums_neither_saturate_nor_wrap() {
    let rows = extremes();
    let exact = product(&Cpu::new(Some(1)).unwrap(), &rows, &rows);
    for isa in Isa::available() {
        for (got, want) in product(&int8(isa, 1), &rows, &rows).into_iter().zip(&exact) {
            assert!((got - want).abs() <= 0.035 * want.abs(), "{}: {got} for {want}", isa.name());
        }
    }
}

#[test]
fn an_outlier_coarsens_only_its_own_block() {
    let mut x = [0.01; INPUTS];
    x[3] = 100.0;
    for isa in Isa::available() {
        let block = with_dots!(isa, block_len());
        let beyond_the_first_block: Vec<f32> = (0..32 * INPUTS).map(|at| f32::from(at % INPUTS >= block)).collect();
        let got = product(&int8(isa, 1), &x, &beyond_the_first_block)[0];
        assert!((got / (0.01 * (INPUTS - block) as f32) - 1.0).abs() < 0.035, "{}: {got}", isa.name());
    }
}

#[test]
fn a_value_that_is_not_finite_shows_in_the_result() {
    for (isa, bad) in Isa::available().into_iter().flat_map(|isa| [(isa, f32::NAN), (isa, f32::INFINITY)]) {
        for place in [0, 2, 70, INPUTS - 1] {
            let (good, mut spoiled) = (vec![0.5; 32 * INPUTS], vec![0.5; 32 * INPUTS]);
            spoiled[place] = bad;
            for (x, weight) in [(&spoiled, &good), (&good, &spoiled)] {
                assert!(!product(&int8(isa, 1), x, weight)[0].is_finite(), "{}: {bad} at {place}", isa.name());
            }
        }
    }
}

#[test]
fn a_row_depends_on_neither_its_batch_nor_the_threads() {
    let draw = |name, rows| (0..rows * INPUTS).map(|at| Random::new(1).named(name).signed(at)).collect::<Vec<_>>();
    let (x, weight) = (draw("x", 101), draw("weight", 99));
    for isa in Isa::available() {
        for precision in [Precision::F32, Precision::Bf16, Precision::F16, Precision::Int8] {
            let cpu = |threads| Cpu::with_isa(isa, Some(threads)).unwrap().in_precision(precision);
            let together = product(&cpu(3), &x, &weight);
            for rows in 1..8 {
                assert_eq!(product(&cpu(1), &x[..rows * INPUTS], &weight), together[..rows * 99], "{precision}");
            }
        }
    }
}
