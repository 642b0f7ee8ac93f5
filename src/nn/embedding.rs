//! A table with a vector for each symbol.

use super::{Context, Gradients, Init, Layout, Param};
use crate::backend::{Backend, Mat, MatMut, Training, Write};

pub struct Embedding {
    pub table: Param,
    pub size: usize,
}

impl Embedding {
    pub fn new(layout: &mut Layout, name: &str, symbols: usize, size: usize) -> Self {
        // Vectors start at a length of about 1.
        let init = Init::Uniform((3.0 / size as f32).sqrt());
        Self { table: layout.add(format!("{name}.weight"), &[symbols, size], init), size }
    }

    pub fn forward_into<B: Backend>(&self, cx: &Context<B>, symbols: &B::Ints, write: Write, out: MatMut<B>) {
        cx.backend.gather(cx.values(self.table), symbols, write, out);
    }

    pub fn backward<B: Training>(&self, cx: &Context<B>, grads: &mut Gradients<B>, symbols: &B::Ints, d_out: Mat<B>) {
        cx.backend.scatter_add(d_out, symbols, grads.of(self.table));
    }
}
