//! A check that cannot fail is worth nothing: these plant faults, and expect the table to name them.

use super::*;
use crate::backend::reference::Values;
use crate::backend::{
    BiGru, Biaffine, Choice, Convolution, CrfParams, DType, DecoderPass, DecoderRun, Dropout, Epilogue, Lstm, Mat,
    MatMut, Matrix, Norm, Rectifier, Rotary, SelfAttention, Sequences, Shape, Weight, Write,
};
use crate::error::Result;

/// The reference with one fault in most operations. Its `linear` rounds its inputs to bf16.
struct Faulty;

fn plain(x: Mat<'_, Faulty>) -> Mat<'_, Reference> {
    Mat { data: x.data, shape: x.shape }
}

fn plain_mut<'a>(x: &'a mut MatMut<Faulty>) -> MatMut<'a, Reference> {
    MatMut { data: x.data, shape: x.shape }
}

impl Backend for Faulty {
    type Floats = Values;
    type Ints = Vec<u32>;
    type Prepared = ();

    fn name(&self) -> String {
        "faulty".into()
    }

    fn alloc(&self, len: usize) -> Values {
        Reference.alloc(len)
    }

    fn alloc_as(&self, dtype: DType, rows: usize, stride: usize) -> Values {
        // The two 16-bit formats are swapped, which a cast there and back would hide from a loose limit.
        let swapped = [(DType::Bf16, DType::F16), (DType::F16, DType::Bf16)].into_iter().find(|pair| pair.0 == dtype);
        Reference.alloc_as(swapped.map_or(dtype, |pair| pair.1), rows, stride)
    }

    fn cast(&self, x: Mat<Self>, mut out: MatMut<Self>) {
        Reference.cast(plain(x), plain_mut(&mut out));
    }

    fn upload(&self, values: &[f32]) -> Values {
        Reference.upload(values)
    }

    fn upload_ints(&self, values: &[u32]) -> Vec<u32> {
        values.to_vec()
    }

    fn download(&self, x: Mat<Self>) -> Result<Vec<f32>> {
        Reference.download(plain(x))
    }

    fn download_ints(&self, x: &Vec<u32>) -> Result<Vec<u32>> {
        Ok(x.clone())
    }

    /// Also clears the gaps between rows.
    fn zero(&self, out: MatMut<Self>) {
        Reference.zero(MatMut { data: out.data, shape: Shape { cols: out.shape.stride, ..out.shape } });
    }

    /// Takes the input to have no gaps.
    fn copy(&self, x: Mat<Self>, scale: f32, write: Write, mut out: MatMut<Self>) {
        let x = Mat { data: x.data, shape: Shape { stride: x.cols(), ..x.shape } };
        Reference.copy(x, scale, write, plain_mut(&mut out));
    }

    /// Always adds.
    fn gather(&self, table: Mat<Self>, rows: &Vec<u32>, _: Write, mut out: MatMut<Self>) {
        Reference.gather(plain(table), rows, Write::Add, plain_mut(&mut out));
    }

    fn sum_sequences(&self, _: Mat<Self>, _: &Sequences<Self>, _: MatMut<Self>) {
        panic!("a planted panic");
    }

    /// Has no fault.
    fn dropout(&self, dropout: Dropout, mut x: MatMut<Self>) {
        Reference.dropout(dropout, plain_mut(&mut x));
    }

    fn linear(&self, x: Mat<Self>, weight: Weight<Self>, epilogue: Epilogue<Self>, mut out: MatMut<Self>) {
        let round = |x: Mat<Self>| x.data.iter().map(|&value| half::bf16::from_f64(value).to_f64()).collect();
        let (x_data, weight_data) = (round(x), round(weight.values));
        let weight = Weight { values: Mat { data: &weight_data, shape: weight.values.shape }, prepared: None };
        let epilogue = match epilogue {
            Epilogue::Set => Epilogue::Set,
            Epilogue::Add => Epilogue::Add,
            Epilogue::Bias(bias) => Epilogue::Bias(plain(bias)),
            Epilogue::BiasGelu(bias) => Epilogue::BiasGelu(plain(bias)),
            Epilogue::Residual(residual) => Epilogue::Residual(plain(residual)),
            Epilogue::BiasResidual { bias, residual } => {
                Epilogue::BiasResidual { bias: plain(bias), residual: plain(residual) }
            }
        };
        Reference.linear(Mat { data: &x_data, shape: x.shape }, weight, epilogue, plain_mut(&mut out));
    }

    /// The approximation with tanh, which is within 0.0005.
    fn gelu(&self, x: Mat<Self>, out: MatMut<Self>) {
        for i in 0..x.rows() {
            for (out, &x) in out.data[out.shape.row(i)].iter_mut().zip(&x.data[x.shape.row(i)]) {
                *out = 0.5 * x * (1.0 + (0.797_884_560_8 * (x + 0.044_715 * x.powi(3))).tanh());
            }
        }
    }

    /// Ignores the epsilon it is given.
    fn layer_norm(&self, x: Mat<Self>, norm: Norm<Self>, mut out: MatMut<Self>) {
        let norm = Norm { gain: plain(norm.gain), bias: norm.bias.map(plain), epsilon: 1e-12 };
        Reference.layer_norm(plain(x), norm, plain_mut(&mut out));
    }

    /// Forgets dropout.
    fn self_attention(&self, attention: SelfAttention<Self>, mut out: MatMut<Self>) {
        let sequences = &Sequences::new(&Reference, attention.sequences.ranges().map(|rows| rows.len()));
        let SelfAttention { qkv, heads, scale, window, relative, .. } = attention;
        let (qkv, relative) = (plain(qkv), relative.map(plain));
        let attention = SelfAttention { qkv, sequences, heads, scale, window, relative, dropout: None };
        Reference.self_attention(attention, plain_mut(&mut out));
    }

    fn geglu(&self, _: Mat<Self>, _: MatMut<Self>) {}

    fn tanh(&self, _: Mat<Self>, _: MatMut<Self>) {}

    fn rotate(&self, _: Rotary<Self>, _: MatMut<Self>) {}

    fn bigru(&self, _: BiGru<Self>, _: MatMut<Self>, _: Option<MatMut<Self>>) {}

    fn lstm(&self, _: &Lstm<Self>, _: MatMut<Self>, _: MatMut<Self>, _: Option<MatMut<Self>>) {}

    fn convolve(&self, _: &Convolution<Self>, _: Mat<Self>, _: &Rectifier<Self>, _: MatMut<Self>) {}

    fn sum_bags(&self, _: Mat<Self>, _: &Vec<u32>, _: &Sequences<Self>, _: MatMut<Self>) {}

    fn max_pool(&self, _: Mat<Self>, _: &Sequences<Self>, _: MatMut<Self>) {}

    fn crf_viterbi(&self, _: CrfParams<Self>, _: Mat<Self>, _: &mut Vec<u32>) {}

    fn crf_marginals(&self, _: CrfParams<Self>, _: Mat<Self>, _: MatMut<Self>) {}

    fn span_scores(&self, _: Biaffine<Self>, _: MatMut<Self>) {}

    fn decoders(&self, _: Vec<DecoderRun<Self>>) {}

    fn decoder_beam(&self, _: DecoderPass<Self>, _: Choice<Self>, _: usize, labels: &mut Vec<u32>) {
        labels.fill(0);
    }
}

/// Each failed case of a kernel, as "case: failure".
fn failures(outcomes: &[Outcome], kernel: &str) -> Vec<String> {
    assert!(outcomes.iter().any(|outcome| outcome.kernel == kernel), "no case of {kernel} ran");
    let of_kernel = outcomes.iter().filter(|outcome| outcome.kernel == kernel && !outcome.passed());
    of_kernel.map(|outcome| format!("{}: {}", outcome.case, outcome.failure.as_ref().unwrap())).collect()
}

#[test]
fn planted_faults_are_caught_and_hide_nothing_else() {
    let mut table =
        Table { backend: &Faulty, tolerance: Tolerance::Bf16, slack: 0.0, wanted: &|_| true, outcomes: Vec::new() };
    forward(&mut table);
    let outcomes = table.outcomes;
    for (kernel, sign) in [
        ("zero", "wrote outside out"),
        ("copy", "odd views"),
        ("cast", "f32 to bf16"),
        ("cast", "f32 to f16"),
        ("gather", "is NaN"),
        ("sum_sequences", "panicked: a planted panic"),
        ("gelu", "within ±3"),
        ("layer_norm", "a variance near epsilon"),
        ("self_attention", "dropout"),
        ("bigru", "states[0, 0] is NaN"),
        ("decoder", "wrote the label 4294967295"),
        ("decoder_beam", "labels["),
    ] {
        let failures = failures(&outcomes, kernel);
        assert!(failures.iter().any(|failure| failure.contains(sign)), "{kernel}: no {sign:?} in {failures:#?}");
    }
    for kernel in ["download", "dropout", "linear"] {
        assert_eq!(failures(&outcomes, kernel), [""; 0], "{kernel} has no fault");
    }
    assert!(failures(&outcomes, "self_attention").iter().all(|failure| failure.contains("dropout")));
}

#[test]
fn rounding_to_bf16_fails_the_tolerance_of_f16() {
    let mut table =
        Table { backend: &Faulty, tolerance: Tolerance::F16, slack: 0.0, wanted: &|_| true, outcomes: Vec::new() };
    linear::forward(&mut table, Tolerance::F16);
    assert!(failures(&table.outcomes, "linear").iter().any(|failure| failure.contains("full precision")));
}

/// Every way to misread a format must panic.
pub fn assert_formats_are_not_misread<B: Backend>(backend: &B) {
    let message = |misuse: &dyn Fn()| {
        let panic = std::panic::catch_unwind(std::panic::AssertUnwindSafe(misuse)).expect_err("it was accepted");
        *panic.downcast::<String>().unwrap()
    };
    let floats = || Matrix::zeros(backend, 2, 64);
    for dtype in [DType::Bf16, DType::F16, DType::Int8] {
        let typed = || Matrix::new_as(backend, dtype, 2, 64);
        let misuses: [&dyn Fn(); 4] = [
            &|| backend.tanh(typed().view(), floats().view_mut()),
            &|| backend.tanh(floats().view(), typed().view_mut()),
            &|| drop(backend.download(typed().view())),
            &|| {
                let (weight, mut out) = (typed(), Matrix::new(backend, 2, 2));
                let weight = Weight { values: weight.view(), prepared: None };
                backend.linear(floats().view(), weight, Epilogue::Set, out.view_mut());
            },
        ];
        for misuse in misuses {
            assert_eq!(message(misuse), format!("this operation takes f32, and was given {dtype}"));
        }
        let misplaced = message(&|| backend.cast(typed().columns(3..64), floats().columns_mut(3..64)));
        assert!(misplaced.starts_with(&format!("a view of {dtype} cannot be")), "{misplaced}");
    }
}

#[test]
fn the_reference_and_the_cpu_refuse_a_format_that_an_operation_does_not_take() {
    assert_formats_are_not_misread(&Reference);
    assert_formats_are_not_misread(&crate::backend::cpu::Cpu::new(Some(1)).unwrap());
}
