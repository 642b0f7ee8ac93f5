//! Cases for the operations that take and give matrices in any number format.

use half::{bf16, f16};

use super::linear::unit_scale;
use super::{EXACT, Rig, SUMMED, Table, Tolerance};
use crate::backend::DType::{Bf16, F16, F32, Int8};
use crate::backend::{Backend, DType, Epilogue, Mat, MatMut, Matrix, Norm, Shape, Training, Weight, Write};

/// The formats of an operation's input and of its output.
#[derive(Clone, Copy)]
struct Formats(DType, DType);

impl From<DType> for Tolerance {
    fn from(dtype: DType) -> Self {
        match dtype {
            F32 => Self::F32,
            Bf16 => Self::Bf16,
            F16 => Self::F16,
            DType::Int16 => Self::Int16,
            Int8 => Self::Int8,
        }
    }
}

impl Formats {
    fn all() -> impl Iterator<Item = Self> {
        DType::ALL.into_iter().flat_map(|from| DType::ALL.map(|to| Self(from, to)))
    }

    fn name(self, what: impl std::fmt::Display) -> String {
        format!("{what}, {} to {}", self.0, self.1)
    }

    /// The inputs are exact in their format, so only the output's rounding loosens the limit.
    fn limit(self) -> f64 {
        SUMMED + Tolerance::from(self.1).rounding_error()
    }

    /// A back end also rounds an operand that is not in its own format.
    fn matmul_limit(self, backend: Tolerance) -> f64 {
        self.limit() + if backend == self.0.into() { 0.0 } else { backend.rounding_error() }
    }
}

pub fn casts<B: Backend>(table: &mut Table<B>) {
    for formats in Formats::all() {
        let limit = if formats.0 == Int8 || formats.1 == Int8 { formats.limit() } else { EXACT };
        for (rows, cols) in [(0, 7), (1, 1), (7, 35), (3, 130), (70, 257)] {
            case!(table, "cast", formats.name(format!("{rows}×{cols}")), limit, |rig| cast(rig, formats, rows, cols));
        }
    }
    for dtype in [Bf16, F16, Int8] {
        case!(table, "cast", format!("rare values in {dtype}"), EXACT, |rig| rare_values(rig, dtype));
    }
}

pub fn norms<B: Backend>(table: &mut Table<B>) {
    for formats in Formats::all().skip(1) {
        for (rows, cols) in [(7, 35), (23, 771), (3, 1064)] {
            let name = formats.name(format!("{rows}×{cols}"));
            case!(table, "typed_norm", name, formats.limit(), |rig| layer_norm(rig, formats, rows, cols));
        }
        let (name, limit) = (formats.name("with sums"), formats.limit() + Formats(F32, formats.0).limit());
        case!(table, "typed_norm", name, limit, |rig| fused_norms(rig, formats));
    }
}

pub fn matmuls<B: Backend>(table: &mut Table<B>) {
    for formats in Formats::all().skip(1) {
        // A GPU's kernels take 16 bits as they are only in multiples of 8 columns.
        for size @ [rows, inputs, outputs] in [[0, 64, 64], [7, 35, 33], [3, 64, 64], [70, 328, 136]] {
            let name = formats.name(format!("{rows} rows, {inputs} to {outputs}"));
            let tolerance = table.tolerance;
            let limit = formats.matmul_limit(tolerance);
            case!(table, "typed_linear", name, limit, |rig| linear(rig, formats, tolerance, size));
        }
    }
}

pub fn backward<B: Training>(table: &mut Table<B>) {
    for formats in Formats::all().skip(1) {
        // Inputs that are exact in int8 have outliers, whose rounding weighs more in so short a sum.
        let limit = formats.limit() + 2.0 * table.tolerance.rounding_error();
        for size @ [rows, inputs, outputs] in [[9, 35, 70], [9, 40, 72]] {
            let name = formats.name(format!("{rows} rows, {inputs} to {outputs}"));
            case!(table, "typed_linear_gradients", name, limit, |rig| gradients(rig, formats, size));
        }
    }
}

/// A view in the middle of a larger matrix, whose other values must stay as they are.
struct Framed<B: Backend> {
    whole: Matrix<B>,
    shape: Shape,
}

impl<B: Backend> Framed<B> {
    /// Every value is exact in the format.
    fn new(rig: &mut Rig<B>, dtype: DType, rows: usize, cols: usize) -> Self {
        let margin = if dtype == Int8 { 0 } else { 8 };
        let values = Tolerance::from(dtype).inputs(rig, rows + 2, cols + 2 * margin);
        let mut whole = Matrix::new_as(rig.backend, dtype, values.rows(), values.cols());
        rig.backend.cast(values.view(), whole.view_mut());
        Self { shape: whole.shape.row_range(1..1 + rows).columns(margin..margin + cols), whole }
    }

    fn view(&self) -> Mat<'_, B> {
        Mat { data: &self.whole.data, shape: self.shape }
    }

    fn view_mut(&mut self) -> MatMut<'_, B> {
        MatMut { data: &mut self.whole.data, shape: self.shape }
    }

    fn compare(&self, rig: &mut Rig<B>, name: &'static str) {
        let mut floats = rig.output(self.whole.rows(), self.whole.cols());
        rig.backend.cast(self.whole.view(), floats.view_mut());
        rig.compare(name, &floats);
    }
}

fn cast<B: Backend>(rig: &mut Rig<B>, formats: Formats, rows: usize, cols: usize) {
    let (x, mut out) = (Framed::new(rig, formats.0, rows, cols), Framed::new(rig, formats.1, rows, cols));
    rig.backend.cast(x.view(), out.view_mut());
    out.compare(rig, "out");
}

/// Outputs are compared as finite numbers of moderate size, which would hide these. So they have their own test.
fn rare_values<B: Backend>(rig: &mut Rig<B>, dtype: DType) {
    let ties = [1.0 + 1.0 / 256.0, 1.0 + 3.0 / 256.0, 1.0 + 1.0 / 2048.0, 1.0 + 3.0 / 2048.0];
    let values = [&ties[..], &[0.0, -3e-7, 65_504.0, -7e4, f32::INFINITY, f32::NEG_INFINITY, f32::NAN]].concat();
    let (x, mut out) = (rig.input_of(values.len(), 1, &values), rig.output(values.len(), 1));
    let mut typed = Matrix::new_as(rig.backend, dtype, values.len(), 1);
    rig.backend.cast(x.view(), typed.view_mut());
    rig.backend.cast(typed.view(), out.view_mut());
    let is_right = |given: f32, found: f32| match dtype {
        _ if given.is_nan() => !found.is_finite(),
        Bf16 => found == bf16::from_f32(given).to_f32(),
        F16 => found == f16::from_f32(given).to_f32(),
        _ => (found - given).abs() <= 1e-5 * given.abs() || !(given.is_finite() || found.is_finite()),
    };
    let found = rig.download(out.view()).unwrap_or_default();
    if let Some((given, found)) = values.into_iter().zip(found).find(|&(given, found)| !is_right(given, found)) {
        rig.fail(format!("{given} came back as {found}"));
    }
}

fn layer_norm<B: Backend>(rig: &mut Rig<B>, formats: Formats, rows: usize, cols: usize) {
    let [gain, bias] = [(); 2].map(|()| rig.input(1, cols, 0.7));
    let (x, mut out) = (Framed::new(rig, formats.0, rows, cols), Framed::new(rig, formats.1, rows, cols));
    rig.backend.layer_norm(
        x.view(),
        Norm { gain: gain.view(), bias: Some(bias.view()), epsilon: 1e-2 },
        out.view_mut(),
    );
    out.compare(rig, "out");
}

fn fused_norms<B: Backend>(rig: &mut Rig<B>, formats: Formats) {
    let (rows, cols) = (5, 70);
    let [gain, bias, table] = [1, 1, 3].map(|rows| rig.input(rows, cols, 0.7));
    let norm = Norm { gain: gain.view(), bias: Some(bias.view()), epsilon: 1e-2 };
    let [mut x, residual, mut out] = [formats.0, formats.0, formats.1].map(|dtype| Framed::new(rig, dtype, rows, cols));
    rig.backend.residual_norm(x.view_mut(), rig.dropout(0.1), residual.view(), norm, out.view_mut());
    x.compare(rig, "x");
    out.compare(rig, "out after the residual");

    let (indices, mut sum) = (rig.backend.upload_ints(&rig.indices(rows, 3)), rig.output(rows, cols));
    rig.backend.embedding_norm([(table.view(), &indices); 3], sum.view_mut(), norm, out.view_mut());
    out.compare(rig, "out after the embeddings");
}

fn linear<B: Backend>(rig: &mut Rig<B>, formats: Formats, backend: Tolerance, [rows, inputs, outputs]: [usize; 3]) {
    let (values, prepared) = (backend.weight(rig, outputs, inputs, 1, unit_scale(inputs) / 3.0), Default::default());
    let weight = Weight { values: values.view(), prepared: Some(&prepared) };
    let (x, bias) = (Framed::new(rig, formats.0, rows, inputs), rig.input(1, outputs, 0.5));
    let residual = Framed::new(rig, formats.1, rows, outputs);
    for (name, epilogue) in [
        ("out after GELU", Epilogue::BiasGelu(bias.view())),
        ("out with the residual", Epilogue::BiasResidual { bias: bias.view(), residual: residual.view() }),
        ("out with the residual alone", Epilogue::Residual(residual.view())),
        ("out added to", Epilogue::Add),
    ] {
        let mut out = Framed::new(rig, formats.1, rows, outputs);
        rig.backend.linear(x.view(), weight, epilogue, out.view_mut());
        out.compare(rig, name);
    }
}

fn gradients<B: Training>(rig: &mut Rig<B>, formats: Formats, [rows, inputs, outputs]: [usize; 3]) {
    let (d_out, weight) = (Framed::new(rig, formats.0, rows, outputs), rig.operand(outputs, inputs, 0.1));
    let (mut d_x, mut d_weight) = (Framed::new(rig, formats.1, rows, inputs), rig.updated(outputs, inputs, 1.0));
    // Before it is written, `d_x` serves as the layer's input.
    rig.backend.linear_weight_gradient(d_out.view(), d_x.view(), d_weight.view_mut());
    rig.compare("d_weight", &d_weight);
    for (name, write) in [("d_x added to", Write::Add), ("d_x", Write::Set)] {
        rig.backend.linear_input_gradient(d_out.view(), weight.view(), write, d_x.view_mut());
        d_x.compare(rig, name);
    }
}
