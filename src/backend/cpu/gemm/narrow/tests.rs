use crate::backend::cpu::simd::Narrow;
use crate::backend::cpu::{Cpu, Isa};
use crate::backend::random::Random;
use crate::backend::{Activation, Backend, Epilogue, Matrix, Norm, Precision, Role, Training, Weight, Write};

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

/// Every instruction set, in each narrow format that it has.
fn narrow_cpus(threads: usize) -> impl Iterator<Item = Cpu> {
    let formats = move |isa| {
        [Precision::Bf16, Precision::Int16, Precision::Int8]
            .map(|precision| Cpu::with_isa(isa, Some(threads)).unwrap().in_precision(precision))
    };
    Isa::available().into_iter().flat_map(formats).filter(|cpu| cpu.narrow().is_some())
}

fn draw(name: &str, count: usize) -> Vec<f32> {
    let random = Random::new(1).named(name);
    (0..count).map(|at| random.signed(at)).collect()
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
fn int16_holds_a_norm_on_either_side_of_a_power_of_two_at_any_magnitude() {
    let row = |count: usize, norm: f32| (0..INPUTS).map(move |k| f32::from(k < count) * norm / (count as f32).sqrt());
    let norms = [0.999, 0.9996, 0.999_999, 1.0, 1.42, -0.999_99, 1e-9, 3e8];
    let rows: Vec<f32> =
        [1, 2, 255, 256].into_iter().flat_map(|count| norms.map(|norm| row(count, norm))).flatten().collect();
    let exact = product(&Cpu::new(Some(1)).unwrap(), &rows, &rows);
    for cpu in narrow_cpus(1).filter(|cpu| cpu.precision == Precision::Int16) {
        for (got, want) in product(&cpu, &rows, &rows).into_iter().zip(&exact) {
            assert!((got - want).abs() <= 1e-3 * want.abs(), "{}: {got} for {want}", cpu.name());
        }
    }
}

#[test]
fn an_outlier_coarsens_only_its_own_block() {
    let mut x = [0.01; INPUTS];
    x[3] = 100.0;
    for isa in Isa::available() {
        let block = int8(isa, 1).coding(Narrow::Int8).block_len;
        let beyond_the_first_block: Vec<f32> = (0..32 * INPUTS).map(|at| f32::from(at % INPUTS >= block)).collect();
        let got = product(&int8(isa, 1), &x, &beyond_the_first_block)[0];
        assert!((got / (0.01 * (INPUTS - block) as f32) - 1.0).abs() < 0.035, "{}: {got}", isa.name());
    }
}

#[test]
fn a_value_that_is_not_finite_shows_in_the_result() {
    for cpu in narrow_cpus(1) {
        for (place, bad) in [0, 2, 70, INPUTS - 1].into_iter().flat_map(|at| [(at, f32::NAN), (at, f32::INFINITY)]) {
            let (good, mut spoiled) = (vec![0.5; 32 * INPUTS], vec![0.5; 32 * INPUTS]);
            spoiled[place] = bad;
            for (x, weight) in [(&spoiled, &good), (&good, &spoiled)] {
                assert!(!product(&cpu, x, weight)[0].is_finite(), "{}: {bad} at {place}", cpu.name());
            }
        }
    }
}

#[test]
fn a_row_depends_on_neither_its_batch_nor_the_threads() {
    let (x, weight) = (draw("x", 101 * INPUTS), draw("weight", 99 * INPUTS));
    for isa in Isa::available() {
        for precision in [Precision::F32, Precision::Bf16, Precision::F16, Precision::Int16, Precision::Int8] {
            let cpu = |threads| Cpu::with_isa(isa, Some(threads)).unwrap().in_precision(precision);
            let together = product(&cpu(3), &x, &weight);
            for rows in 1..8 {
                assert_eq!(product(&cpu(1), &x[..rows * INPUTS], &weight), together[..rows * 99], "{precision}");
            }
        }
    }
}

/// A norm, and two products of which the second adds the norm's output. Each weight is used twice.
fn two_layers(cpu: &Cpu, rows: usize, training: bool) -> Vec<Vec<f32>> {
    let matrix = |name, rows, cols| Matrix::from_host(cpu, rows, cols, &draw(name, rows * cols));
    let (x, gain) = (matrix("x", rows, 70), matrix("gain", 1, 70));
    let weights = [matrix("first", 530, 70), matrix("second", 70, 530)].map(|values| (values, Default::default()));
    let [first, second] =
        weights.each_ref().map(|(values, kept)| Weight { values: values.view(), prepared: Some(kept) });
    let run = |_| {
        let activation = |role, cols| cpu.activation(Activation { role, rows, cols, training });
        let (mut stream, mut between) = (activation(Role::Stream, 70), activation(Role::Operand, 530));
        cpu.layer_norm(x.view(), Norm { gain: gain.view(), bias: None, epsilon: 1e-5 }, stream.view_mut());
        let has_codes = |matrix: &Matrix<Cpu>| matrix.data.codes(cpu.narrow().unwrap(), matrix.shape).is_some();
        cpu.linear(stream.view(), first, Epilogue::Set, between.view_mut());
        assert_eq!([has_codes(&stream), has_codes(&between)], [!training; 2]);
        let mut out = Matrix::new(cpu, rows, 70);
        let epilogue = Epilogue::BiasResidual { bias: gain.view(), residual: stream.view() };
        cpu.linear(between.view(), second, epilogue, out.view_mut());
        cpu.zero(stream.view_mut());
        assert!(!has_codes(&stream), "the codes outlived their values");
        cpu.download(out.view()).unwrap()
    };
    (0..2).map(run).collect()
}

#[test]
fn codes_that_a_norm_or_a_product_wrote_give_the_same_sums_at_a_weights_first_use_and_later() {
    for cpu in narrow_cpus(2) {
        for rows in [5, 61] {
            let outputs = [false, true].map(|training| two_layers(&cpu, rows, training)).concat();
            assert!(outputs.iter().all(|out| *out == outputs[0]), "{}", cpu.name());
        }
    }
}

#[test]
fn gradients_in_mixed_precision_do_not_depend_on_the_threads() {
    let gradients = |cpu: Cpu| {
        let matrix = |name, rows, cols| Matrix::from_host(&cpu, rows, cols, &draw(name, rows * cols));
        let (x, d_out, weight) = (matrix("x", 300, 70), matrix("d", 300, 53), matrix("weight", 53, 70));
        let (mut d_x, mut d_weight) = (Matrix::new(&cpu, 300, 70), Matrix::zeros(&cpu, 53, 70));
        cpu.linear_input_gradient(d_out.view(), weight.view(), Write::Set, d_x.view_mut());
        cpu.linear_weight_gradient(d_out.view(), x.view(), d_weight.view_mut());
        [d_x, d_weight].map(|gradient| cpu.download(gradient.view()).unwrap())
    };
    for (one, three) in narrow_cpus(1).zip(narrow_cpus(3)).filter(|(cpu, _)| cpu.can_train()) {
        let name = one.name();
        assert!(gradients(one) == gradients(three), "{name}");
    }
}
