//! Kernels over rows of f32, run on matrices in any format. A task converts only its own rows, which stay in its cache.

use std::ops::Range;

use half::slice::{HalfBitsSliceExt, HalfFloatSliceExt};
use half::{bf16, f16};

use super::gemm::CodedMut;
use super::rows::task_rows;
use super::view::{View, ViewMut, chunks};
use super::{Cpu, Floats};
use crate::backend::{DType, Mat, MatMut, Shape};

/// Rows to write.
enum Target<'a> {
    F32(ViewMut<'a>),
    /// Two values to a word.
    Half(DType, ViewMut<'a>),
    Coded(CodedMut<'a>),
    Both(ViewMut<'a>, CodedMut<'a>),
}

impl<'a> Target<'a> {
    fn new(cpu: &Cpu, MatMut { data, shape }: MatMut<'a, Cpu>) -> Self {
        let is_whole = |values: &[f32]| shape.offset == 0 && values.len() == shape.rows * shape.stride;
        let both = cpu.narrow().filter(|_| matches!(&*data, Floats::Stream(values, _) if is_whole(values)));
        match (data, both) {
            (Floats::Half(dtype, words), _) => {
                dtype.assert_allows(shape);
                Self::Half(*dtype, ViewMut::over(words, in_words(shape)))
            }
            (Floats::Coded(coded), _) => Self::Coded(coded.rows_mut(shape)),
            (Floats::Stream(values, coded), Some(format)) => {
                let coded = coded.insert(cpu.alloc_coded(format, shape.rows, shape.cols));
                Self::Both(ViewMut::over(values, shape), coded.all_mut())
            }
            (data, _) => Self::F32(MatMut { data, shape }.into()),
        }
    }

    fn take_rows(&mut self, count: usize) -> Self {
        match self {
            Self::F32(rows) => Self::F32(rows.take_rows(count)),
            Self::Half(dtype, rows) => Self::Half(*dtype, rows.take_rows(count)),
            Self::Coded(rows) => Self::Coded(rows.take_rows(count)),
            Self::Both(rows, coded) => Self::Both(rows.take_rows(count), coded.take_rows(count)),
        }
    }
}

fn in_words(Shape { offset, rows, cols, stride }: Shape) -> Shape {
    Shape { offset: offset / 2, rows, cols: cols.div_ceil(2), stride: stride / 2 }
}

impl Cpu {
    pub(super) fn run_cast(&self, x: Mat<Self>, out: MatMut<Self>) {
        assert_eq!(x.cols(), out.cols());
        self.map_rows(x, out, &|x, mut out| {
            (0..x.rows()).for_each(|index| out.row(index).copy_from_slice(x.row(index)))
        });
    }

    /// Runs `kernel` on some rows of `x` at a time, with the same rows of `out`.
    pub(super) fn map_rows(&self, x: Mat<Self>, out: MatMut<Self>, kernel: &(dyn Fn(View, ViewMut) + Sync)) {
        let (cols, floats) = (x.cols(), (x.dtype() == DType::F32).then(|| View::from(x)));
        assert_eq!(x.rows(), out.rows());
        self.write_rows(out, |rows, out| match floats {
            Some(floats) => kernel(floats.row_range(rows), out),
            None => {
                let mut decoded = self.arena.take(rows.len() * cols);
                decode(x, rows.clone(), ViewMut::dense(&mut decoded, rows.len(), cols));
                kernel(View::dense(&decoded, rows.len(), cols), out);
            }
        });
    }

    /// Has `kernel` write some of the rows at a time.
    fn write_rows(&self, out: MatMut<Self>, kernel: impl Fn(Range<usize>, ViewMut) + Sync) {
        let (rows, cols) = (out.rows(), out.cols());
        let mut target = Target::new(self, out);
        // One sentence's rows are shared out too, since the other threads would only wait.
        let size = task_rows(cols).min(rows.div_ceil(self.pool.threads()).max(task_rows(4 * cols)));
        let tasks = chunks(rows, size).map(move |rows| (target.take_rows(rows.len()), rows));
        self.pool.for_each(tasks, |(target, rows)| {
            let count = rows.len();
            let in_scratch = |rows| {
                let mut scratch = self.arena.take(count * cols);
                kernel(rows, ViewMut::dense(&mut scratch, count, cols));
                scratch
            };
            match target {
                Target::F32(out) => kernel(rows, out),
                Target::Half(dtype, out) => encode_half(View::dense(&in_scratch(rows), count, cols), dtype, out),
                Target::Coded(out) => self.code_here(View::dense(&in_scratch(rows), count, cols), out),
                Target::Both(mut out, coded) => {
                    kernel(rows, out.reborrow());
                    self.code_here(out.view(), coded);
                }
            }
        });
    }
}

fn decode(x: Mat<Cpu>, rows: Range<usize>, mut out: ViewMut) {
    let shape = x.shape.row_range(rows);
    match x.data {
        Floats::Coded(coded) => coded.decode(shape, out),
        Floats::Half(dtype, words) => {
            dtype.assert_allows(x.shape);
            for index in 0..shape.rows {
                let bits = &bytemuck::cast_slice::<f32, u16>(words)[shape.row(index)];
                match dtype {
                    DType::Bf16 => bits.reinterpret_cast::<bf16>().convert_to_f32_slice(out.row(index)),
                    _ => bits.reinterpret_cast::<f16>().convert_to_f32_slice(out.row(index)),
                }
            }
        }
        _ => unreachable!("f32 is read where it lies"),
    }
}

fn encode_half(x: View, dtype: DType, mut words: ViewMut) {
    for index in 0..x.rows() {
        let bits = &mut bytemuck::cast_slice_mut::<f32, u16>(words.row(index))[..x.cols()];
        match dtype {
            DType::Bf16 => bits.reinterpret_cast_mut::<bf16>().convert_from_f32_slice(x.row(index)),
            _ => bits.reinterpret_cast_mut::<f16>().convert_from_f32_slice(x.row(index)),
        }
    }
}
