//! Serving a format for which a back end has no kernel, by casting to f32 and back.

use super::{Backend, Epilogue, Write};
use crate::backend::{DType, Mat, MatMut, Matrix};

/// An input, and its copy in f32 if it needs one.
pub struct AsF32<'a, B: Backend> {
    given: Mat<'a, B>,
    copy: Option<Matrix<B>>,
}

impl<'a, B: Backend> AsF32<'a, B> {
    pub fn new(backend: &B, given: Mat<'a, B>) -> Self {
        Self::unless(false, backend, given)
    }

    /// Makes no copy if the kernel takes the input as it is.
    pub fn unless(is_taken: bool, backend: &B, given: Mat<'a, B>) -> Self {
        let copy = (!is_taken && given.dtype() != DType::F32).then(|| {
            let mut copy = Matrix::new(backend, given.rows(), given.cols());
            backend.cast(given, copy.view_mut());
            copy
        });
        Self { given, copy }
    }

    pub fn view(&self) -> Mat<'_, B> {
        self.copy.as_ref().map_or(self.given, Matrix::view)
    }
}

/// Has `run` write `out` as f32. Under [`Write::Add`] it may also read what `out` held.
pub fn write_as_f32<B: Backend>(backend: &B, out: MatMut<B>, write: Write, run: impl FnOnce(MatMut<B>)) {
    if out.dtype() == DType::F32 {
        return run(out);
    }
    let mut copy = Matrix::new(backend, out.rows(), out.cols());
    if write == Write::Add {
        backend.cast(out.view(), copy.view_mut());
    }
    run(copy.view_mut());
    backend.cast(copy.view(), out);
}

/// [`write_as_f32`], unless the kernel takes `out` as it is.
pub fn write_unless<B: Backend>(
    is_taken: bool,
    backend: &B,
    out: MatMut<B>,
    write: Write,
    run: impl FnOnce(MatMut<B>),
) {
    if is_taken { run(out) } else { write_as_f32(backend, out, write, run) }
}

/// Which of a matmul's matrices the kernel takes in the format that they have.
#[derive(Clone, Copy)]
pub struct Native {
    pub x: bool,
    pub out: bool,
}

/// Runs a kernel for [`Backend::linear`] with the residual, and all that is not `native`, in f32.
pub fn linear_with_casts<B: Backend>(
    backend: &B,
    native: Native,
    (x, epilogue, out): (Mat<B>, Epilogue<B>, MatMut<B>),
    kernel: impl FnOnce(Mat<B>, Epilogue<B>, MatMut<B>),
) {
    let cast_x = (!native.x).then(|| AsF32::new(backend, x));
    let x = cast_x.as_ref().map_or(x, AsF32::view);
    let cast_residual;
    let (write, epilogue) = match epilogue {
        Epilogue::Add => (Write::Add, epilogue),
        Epilogue::Residual(residual) => {
            cast_residual = AsF32::new(backend, residual);
            (Write::Set, Epilogue::Residual(cast_residual.view()))
        }
        Epilogue::BiasResidual { bias, residual } => {
            cast_residual = AsF32::new(backend, residual);
            (Write::Set, Epilogue::BiasResidual { bias, residual: cast_residual.view() })
        }
        Epilogue::Set | Epilogue::Bias(_) | Epilogue::BiasGelu(_) => (Write::Set, epilogue),
    };
    write_unless(native.out, backend, out, write, |out| kernel(x, epilogue, out));
}
