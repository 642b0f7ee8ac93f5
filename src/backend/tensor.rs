//! Row-major matrices in a back end's memory, and views of them. The buffer knows the number format.

use std::ops::Range;

use super::{Backend, DType, Typed};

/// Where a matrix lies in its buffer, counted in values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub offset: usize,
    pub rows: usize,
    pub cols: usize,
    pub stride: usize,
}

impl Shape {
    pub fn dense(offset: usize, rows: usize, cols: usize) -> Self {
        Self { offset, rows, cols, stride: cols }
    }

    /// The part of the buffer that holds row `index`.
    #[inline]
    pub fn row(self, index: usize) -> Range<usize> {
        assert!(index < self.rows, "row {index} of {}", self.rows);
        let start = self.offset + index * self.stride;
        start..start + self.cols
    }

    /// For a view of whole rows: which of its buffer's rows they are.
    pub fn row_numbers(self) -> Range<usize> {
        let first = self.offset.checked_div(self.stride).unwrap_or(0);
        first..first + self.rows
    }

    /// The least length of a buffer that holds this matrix.
    pub fn end(self) -> usize {
        if self.rows == 0 { 0 } else { self.row(self.rows - 1).end }
    }

    #[inline]
    pub fn columns(self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.cols, "columns {range:?} of {}", self.cols);
        Self { offset: self.offset + range.start, cols: range.len(), ..self }
    }

    #[inline]
    pub fn row_range(self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.rows, "rows {range:?} of {}", self.rows);
        Self { offset: self.offset + range.start * self.stride, rows: range.len(), ..self }
    }
}

/// A matrix that owns its memory.
pub struct Matrix<B: Backend> {
    pub data: B::Floats,
    pub shape: Shape,
}

/// A view to read.
pub struct Mat<'a, B: Backend> {
    pub data: &'a B::Floats,
    pub shape: Shape,
}

/// A view to write. What lies between its rows is not its own, and stays as it is.
pub struct MatMut<'a, B: Backend> {
    pub data: &'a mut B::Floats,
    pub shape: Shape,
}

impl<B: Backend> Matrix<B> {
    /// A matrix of f32. Rows start on multiples of 16 bytes; their contents are unspecified.
    pub fn new(backend: &B, rows: usize, cols: usize) -> Self {
        let stride = DType::F32.stride(cols);
        Self { data: backend.alloc(rows * stride), shape: Shape { offset: 0, rows, cols, stride } }
    }

    /// Like `new`, in any format.
    pub fn new_as(backend: &B, dtype: DType, rows: usize, cols: usize) -> Self {
        let stride = dtype.stride(cols);
        Self { data: backend.alloc_as(dtype, rows, stride), shape: Shape { offset: 0, rows, cols, stride } }
    }

    pub fn zeros(backend: &B, rows: usize, cols: usize) -> Self {
        let mut matrix = Self::new(backend, rows, cols);
        backend.zero(matrix.view_mut());
        matrix
    }

    pub fn from_host(backend: &B, rows: usize, cols: usize, values: &[f32]) -> Self {
        assert_eq!(values.len(), rows * cols);
        Self { data: backend.upload(values), shape: Shape::dense(0, rows, cols) }
    }

    /// One row of weights: see [`Backend::upload_trained`].
    pub fn trained(backend: &B, values: &[f32]) -> Self {
        Self { data: backend.upload_trained(values), shape: Shape::dense(0, 1, values.len()) }
    }

    pub fn rows(&self) -> usize {
        self.shape.rows
    }

    pub fn cols(&self) -> usize {
        self.shape.cols
    }

    pub fn view(&self) -> Mat<'_, B> {
        Mat { data: &self.data, shape: self.shape }
    }

    pub fn view_mut(&mut self) -> MatMut<'_, B> {
        MatMut { data: &mut self.data, shape: self.shape }
    }

    pub fn columns(&self, range: Range<usize>) -> Mat<'_, B> {
        self.view().columns(range)
    }

    pub fn columns_mut(&mut self, range: Range<usize>) -> MatMut<'_, B> {
        MatMut { data: &mut self.data, shape: self.shape.columns(range) }
    }

    pub fn row_range(&self, range: Range<usize>) -> Mat<'_, B> {
        Mat { data: &self.data, shape: self.shape.row_range(range) }
    }

    pub fn row_range_mut(&mut self, range: Range<usize>) -> MatMut<'_, B> {
        MatMut { data: &mut self.data, shape: self.shape.row_range(range) }
    }
}

impl<B: Backend> Mat<'_, B> {
    pub fn dtype(self) -> DType {
        self.data.dtype()
    }

    pub fn rows(self) -> usize {
        self.shape.rows
    }

    pub fn cols(self) -> usize {
        self.shape.cols
    }

    pub fn columns(self, range: Range<usize>) -> Self {
        Self { data: self.data, shape: self.shape.columns(range) }
    }
}

impl<B: Backend> MatMut<'_, B> {
    pub fn dtype(&self) -> DType {
        self.data.dtype()
    }

    pub fn rows(&self) -> usize {
        self.shape.rows
    }

    pub fn cols(&self) -> usize {
        self.shape.cols
    }

    pub fn view(&self) -> Mat<'_, B> {
        Mat { data: self.data, shape: self.shape }
    }

    pub fn columns(&mut self, range: Range<usize>) -> MatMut<'_, B> {
        MatMut { data: self.data, shape: self.shape.columns(range) }
    }

    pub fn reborrow(&mut self) -> MatMut<'_, B> {
        MatMut { data: self.data, shape: self.shape }
    }
}
