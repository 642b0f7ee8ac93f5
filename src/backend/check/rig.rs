//! What a case runs in: seeded inputs, laid out awkwardly, and outputs with a guarded border.

use half::{bf16, f16};

use super::Tolerance;
use crate::backend::random::Random;
use crate::backend::{Backend, Dropout, Mat, Matrix, Sequences, Shape};

/// How matrices lie in their buffers.
#[derive(Clone, Copy)]
pub enum Alignment {
    /// Rows start on multiples of 16 bytes, as a model's do.
    Aligned,
    /// Odd offsets and odd strides.
    Odd,
    /// Each matrix aligned, odd or without gaps, by chance.
    Mixed,
}

impl Alignment {
    pub const ALL: [Self; 3] = [Self::Aligned, Self::Odd, Self::Mixed];

    pub fn name(self) -> &'static str {
        match self {
            Self::Aligned => "aligned views",
            Self::Odd => "odd views",
            Self::Mixed => "mixed views",
        }
    }

    fn shape(self, random: Random, rows: usize, cols: usize) -> Shape {
        match (self, random.below(0, 4)) {
            (Self::Aligned, _) | (Self::Mixed, 0 | 1) => {
                Shape { offset: 16, rows, cols, stride: cols.next_multiple_of(4) }
            }
            (Self::Odd, _) | (Self::Mixed, 2) => {
                Shape { offset: 1 + 2 * random.below(1, 4), rows, cols, stride: (cols + 2) | 1 }
            }
            (Self::Mixed, _) => Shape::dense(0, rows, cols),
        }
    }
}

/// Values after a matrix's last row: more than one vector of the widest kind.
const TAIL: usize = 19;

/// What surrounds an output. It differs from place to place, and is small enough for any addition to show.
fn border(index: usize) -> f32 {
    (1 + index % 1021) as f32 / 4096.0
}

fn buffer_len(shape: Shape) -> usize {
    shape.offset + shape.rows * shape.stride + TAIL
}

pub struct Output {
    pub name: &'static str,
    pub cols: usize,
    pub values: Vec<f64>,
}

pub struct Rig<'a, B: Backend> {
    pub backend: &'a B,
    alignment: Alignment,
    tolerance: Tolerance,
    seed: Random,
    draws: u64,
    outputs: Vec<Output>,
    failure: Option<String>,
}

impl<'a, B: Backend> Rig<'a, B> {
    /// The values drawn depend on the case's name, and not on the back end or the alignment.
    pub fn new(backend: &'a B, case: &str, alignment: Alignment, tolerance: Tolerance) -> Self {
        let seed = Random::new(0).named(case);
        Self { backend, alignment, tolerance, seed, draws: 0, outputs: Vec::new(), failure: None }
    }

    pub fn finish(self) -> Result<Vec<Output>, String> {
        self.failure.map_or(Ok(self.outputs), Err)
    }

    pub fn random(&mut self) -> Random {
        self.draws += 1;
        self.seed.child(self.draws)
    }

    /// Uniform in `±scale`.
    pub fn values(&mut self, count: usize, scale: f32) -> Vec<f32> {
        let random = self.random();
        (0..count).map(|index| scale * random.signed(index)).collect()
    }

    /// Like `values`, for a product's operand: the back end's format holds them exactly, so no limit need be loosened.
    pub fn operand_values(&mut self, count: usize, scale: f32) -> Vec<f32> {
        let tolerance = self.tolerance;
        let round = |value: f32| match tolerance {
            Tolerance::Bf16 => bf16::from_f32(value).to_f32(),
            Tolerance::F16 => f16::from_f32(value).to_f32(),
            Tolerance::Int16 => super::low_precision::in_sixty_fourths(value / scale, scale),
            Tolerance::F32 | Tolerance::Int8 => value,
        };
        self.values(count, scale).into_iter().map(round).collect()
    }

    pub fn indices(&mut self, count: usize, bound: usize) -> Vec<u32> {
        let random = self.random();
        (0..count).map(|index| random.below(index, bound) as u32).collect()
    }

    pub fn dropout(&mut self, rate: f32) -> Dropout {
        Dropout::new(self.random(), rate)
    }

    pub fn sequences(&self, lengths: &[usize]) -> Sequences<B> {
        Sequences::new(self.backend, lengths.iter().copied())
    }

    fn place(&mut self, rows: usize, cols: usize, values: &[f32], outside: fn(usize) -> f32) -> Matrix<B> {
        let shape = self.alignment.shape(self.random(), rows, cols);
        let mut buffer: Vec<f32> = (0..buffer_len(shape)).map(outside).collect();
        for i in 0..rows {
            buffer[shape.row(i)].copy_from_slice(&values[i * cols..][..cols]);
        }
        Matrix { data: self.backend.upload(&buffer), shape }
    }

    /// A matrix to read. NaN surrounds it, so that using what lies outside shows.
    pub fn input_of(&mut self, rows: usize, cols: usize, values: &[f32]) -> Matrix<B> {
        self.place(rows, cols, values, |_| f32::NAN)
    }

    pub fn input(&mut self, rows: usize, cols: usize, scale: f32) -> Matrix<B> {
        let values = self.values(rows * cols, scale);
        self.input_of(rows, cols, &values)
    }

    /// An input of `operand_values`.
    pub fn operand(&mut self, rows: usize, cols: usize, scale: f32) -> Matrix<B> {
        let values = self.operand_values(rows * cols, scale);
        self.input_of(rows, cols, &values)
    }

    /// A matrix to read and write.
    pub fn updated_from(&mut self, rows: usize, cols: usize, values: &[f32]) -> Matrix<B> {
        self.place(rows, cols, values, border)
    }

    pub fn updated(&mut self, rows: usize, cols: usize, scale: f32) -> Matrix<B> {
        let values = self.values(rows * cols, scale);
        self.updated_from(rows, cols, &values)
    }

    /// A matrix to overwrite. It holds NaN, so that reading it first shows.
    pub fn output(&mut self, rows: usize, cols: usize) -> Matrix<B> {
        self.updated_from(rows, cols, &vec![f32::NAN; rows * cols])
    }

    /// An output to add to, or else to overwrite.
    pub fn target(&mut self, rows: usize, cols: usize, adds: bool) -> Matrix<B> {
        if adds { self.updated(rows, cols, 1.0) } else { self.output(rows, cols) }
    }

    pub fn fail(&mut self, why: impl ToString) {
        self.failure.get_or_insert_with(|| why.to_string());
    }

    pub fn download(&mut self, view: Mat<B>) -> Option<Vec<f32>> {
        self.backend.download(view).map_err(|error| self.fail(error)).ok()
    }

    /// Hands in a view, to be compared with the reference's.
    pub fn compare_view(&mut self, name: &'static str, view: Mat<B>) {
        if let Some(values) = self.download(view) {
            self.outputs.push(Output { name, cols: view.cols(), values: values.into_iter().map(f64::from).collect() });
        }
    }

    /// Hands in a matrix that was written, and checks that its border was not.
    pub fn compare(&mut self, name: &'static str, matrix: &Matrix<B>) {
        let shape = matrix.shape;
        let whole = Mat { data: &matrix.data, shape: Shape::dense(0, 1, buffer_len(shape)) };
        let Some(mut buffer) = self.download(whole) else { return };
        let mut values = Vec::new();
        for index in (0..shape.rows).flat_map(|i| shape.row(i)) {
            values.push(f64::from(std::mem::replace(&mut buffer[index], border(index))));
        }
        if let Some(index) = (0..buffer.len()).find(|&index| buffer[index] != border(index)) {
            self.fail(format!("wrote outside {name}, at {index} of a buffer that holds {shape:?}"));
        }
        self.outputs.push(Output { name, cols: shape.cols, values });
    }

    /// The labels, each of which must be below `bound`.
    pub fn valid_labels(&mut self, labels: &B::Ints, bound: usize) -> Vec<u32> {
        let labels = self.backend.download_ints(labels).map_err(|error| self.fail(error)).unwrap_or_default();
        if let Some(label) = labels.iter().find(|&&label| label as usize >= bound) {
            self.fail(format!("wrote the label {label}, where there are {bound}"));
        }
        labels
    }

    /// Hands in labels. Any two differ by more than any limit, as long as there are only hundreds.
    pub fn compare_labels(&mut self, labels: &B::Ints, bound: usize) {
        let values = self.valid_labels(labels, bound).into_iter().map(f64::from).collect();
        self.outputs.push(Output { name: "labels", cols: 1, values });
    }
}
