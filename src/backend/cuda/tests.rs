//! What the command line cannot reach. A driver is found when a process starts, so each test starts itself again.

#[path = "../../../tests/standin/mod.rs"]
mod standin;

use std::{env, thread};

use super::Cuda;
use crate::backend::random::Random;
use crate::backend::reference::Reference;
use crate::backend::*;
use standin::{StandIn, succeed};

fn under_standin(settings: &[(&str, &str)], test: impl FnOnce()) {
    if env::var_os("SPANWISE_STANDIN_INSIDE").is_some() {
        return test();
    }
    let Some(standin) = StandIn::get() else { return };
    let mut command = standin.command(env::current_exe().unwrap());
    command.args(["--exact", "--nocapture", thread::current().name().unwrap()]).env("SPANWISE_STANDIN_INSIDE", "1");
    command.envs(settings.iter().map(|(name, value)| (format!("SPANWISE_STANDIN_{name}"), value)));
    assert!(String::from_utf8_lossy(&succeed(&mut command).stdout).contains("1 passed"));
}

const ONE_MEGABYTE: &[(&str, &str)] = &[("MEMORY", "1000000")];
const TOO_MANY: usize = 1 << 20;

fn doubled(cuda: &Cuda, x: &Matrix<Cuda>) -> crate::Result<Vec<f32>> {
    let mut out = Matrix::new(cuda, x.rows(), x.cols());
    cuda.copy(x.view(), 2.0, Write::Set, out.view_mut());
    cuda.download(out.view())
}

#[test]
fn lack_of_memory_comes_out_of_the_next_download_and_then_passes() {
    under_standin(ONE_MEGABYTE, || {
        let cuda = Cuda::open(0, Precision::F32).unwrap();
        let x = Matrix::from_host(&cuda, 1, 3, &[1.0, 2.0, 3.0]);
        let lost = Matrix::zeros(&cuda, 1, TOO_MANY);
        assert!(doubled(&cuda, &x).unwrap_err().to_string().starts_with("the GPU is out of memory"));
        assert_eq!(doubled(&cuda, &x).unwrap(), [2.0, 4.0, 6.0]);

        let mut out = Matrix::new(&cuda, 1, 3);
        cuda.copy(lost.columns(0..3), 1.0, Write::Set, out.view_mut());
        assert!(cuda.download(out.view()).unwrap_err().to_string().starts_with("data is missing from the GPU"));
    });
}

#[test]
fn a_failure_stays_with_its_thread() {
    under_standin(ONE_MEGABYTE, || {
        let cuda = Cuda::open(0, Precision::F32).unwrap();
        let x = Matrix::from_host(&cuda, 1, 2, &[1.0, 2.0]);
        drop(cuda.alloc(TOO_MANY));
        assert_eq!(thread::scope(|scope| scope.spawn(|| doubled(&cuda, &x)).join()).unwrap().unwrap(), [2.0, 4.0]);
        assert!(doubled(&cuda, &x).is_err());
    });
}

#[test]
fn threads_share_a_weight_that_a_failure_kept_from_being_prepared() {
    under_standin(&[("MEMORY", "1000000"), ("POOLS", "0")], || {
        let cuda = Cuda::open(0, Precision::Bf16).unwrap();
        let values = Matrix::from_host(&cuda, 2, 3, &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
        let prepared = Default::default();
        let product = |scale: f32| {
            let (x, mut out) = (Matrix::from_host(&cuda, 1, 3, &[scale, 0.0, scale]), Matrix::new(&cuda, 1, 2));
            let weight = Weight { values: values.view(), prepared: Some(&prepared) };
            cuda.linear(x.view(), weight, Epilogue::Set, out.view_mut());
            cuda.download(out.view())
        };
        // Room for the input and the output, but not for the narrowed weight.
        let filler = cuda.alloc(250_000 - 20);
        assert!(product(1.0).is_err());
        assert!(prepared.get().is_none());
        thread::spawn(|| drop(filler)).join().unwrap();

        thread::scope(|scope| {
            for scale in [1.0, 2.0, 3.0, 4.0] {
                scope.spawn(move || assert_eq!(product(scale).unwrap(), [4.0 * scale, 10.0 * scale]));
            }
        });
        assert!(prepared.get().is_some());
    });
}

/// The states of a BiGRU and of a greedy sweep, and the labels of that sweep and of a beam.
fn long_sweeps<B: Backend>(backend: &B) -> (Vec<f32>, Vec<u32>) {
    let (d, labels, sequences) = (6, 3, Sequences::new(backend, [2, 520]));
    let rows = sequences.rows();
    let draw = |rows: usize, cols: usize| {
        let random = Random::new(rows as u64).child(cols as u64);
        Matrix::from_host(backend, rows, cols, &(0..rows * cols).map(|i| random.signed(i)).collect::<Vec<_>>())
    };
    let (inputs, weights, bias) = (draw(rows, 7 * d), draw(4 * d, d), draw(1, 3 * d));
    let (label_gates, transitions) = (draw(labels + 1, 3 * d), Matrix::zeros(backend, labels + 1, labels));
    let weight =
        |rows| Weight { values: Mat { data: &weights.data, shape: weights.shape.row_range(0..rows) }, prepared: None };
    let recurrent = |blocks: usize| Recurrent { weight: weight(blocks * d), bias: bias.view() };

    let mut states = Matrix::new(backend, rows, 3 * d);
    let gru = BiGru { gates: inputs.columns(0..6 * d), recurrent: [recurrent(3); 2], sequences: &sequences };
    backend.bigru(gru, states.columns_mut(0..2 * d), None);

    let values = inputs.columns(3 * d..6 * d + labels);
    let sweep = Sweep {
        direction: Direction::Backward,
        sequences: &sequences,
        gates: inputs.columns(0..3 * d),
        label_gates: label_gates.view(),
        recurrent: recurrent(4),
        attention: Some(Attend { keys: inputs.columns(6 * d..7 * d), vector: bias.columns(0..d), values }),
    };
    let choice = Choice {
        base: inputs.columns(0..labels),
        weight: weight(labels),
        prior: None,
        transitions: transitions.view(),
    };
    let [mut greedy, mut beam] = [(); 2].map(|()| backend.upload_ints(&vec![CHOOSE; rows]));
    let mut mixed = Matrix::new(backend, rows, labels);
    let out = SweepOutput { states: states.columns_mut(2 * d..3 * d), mixed: Some(mixed.view_mut()), saved: None };
    backend.decoder(sweep, Some(choice), &mut greedy, out);
    backend.decoder_beam(sweep, choice, 2, &mut beam);
    let chosen = [greedy, beam].map(|labels| backend.download_ints(&labels).unwrap());
    (backend.download(states.view()).unwrap(), chosen.concat())
}

#[test]
fn long_sweeps_are_right_when_nothing_fits_in_shared_memory() {
    under_standin(&[("SHARED", "16"), ("ORDER", "shuffled")], || {
        let (states, labels) = long_sweeps(&Cuda::open(0, Precision::F32).unwrap());
        let (expected_states, expected_labels) = long_sweeps(&Reference);
        assert_eq!(labels, expected_labels);
        assert!(states.iter().zip(expected_states).all(|(state, expected)| (state - expected).abs() < 1e-4));
    });
}
