//! Rows of inputs in a narrow format, laid out for the matmul: every row's first block, then every row's second, and so on.

use std::ops::Range;

use half::bf16;

use super::{Coding, bytes, halves};
use crate::backend::cpu::Cpu;
use crate::backend::cpu::arena::Block;
use crate::backend::cpu::gemm::Operand;
use crate::backend::cpu::gemm::pack::transpose;
use crate::backend::cpu::simd::{Dots, Narrow, with_dots, with_simd};
use crate::backend::cpu::view::{View, ViewMut, chunks};
use crate::backend::{DType, Shape};

/// The rows of a transposed left side that are turned together, within the cache.
const TURNED_ROWS: usize = 32;

pub struct Coded {
    data: Block,
    rows: usize,
    cols: usize,
    coding: Coding,
}

/// Some of the rows.
#[derive(Clone, Copy)]
pub struct CodedRows<'a> {
    /// A row of this view holds one block of every row.
    pub(super) blocks: View<'a>,
    pub(super) coding: Coding,
    pub cols: usize,
}

/// Some of the rows, or of their blocks, to write.
pub struct CodedMut<'a> {
    blocks: ViewMut<'a>,
    coding: Coding,
    rows: usize,
    cols: usize,
}

impl Cpu {
    pub(in crate::backend::cpu) fn alloc_coded(&self, format: Narrow, rows: usize, cols: usize) -> Coded {
        let coding = self.coding(format);
        Coded { data: self.arena.take(cols.div_ceil(coding.block_len) * rows * coding.block_words), rows, cols, coding }
    }

    /// Rounds the rows to codes, in at most `parts` tasks.
    pub(in crate::backend::cpu::gemm) fn code(&self, format: Narrow, x: Operand, parts: usize) -> Coded {
        let (rows, cols) = x.size();
        let mut coded = self.alloc_coded(format, rows, cols);
        let mut out = coded.all_mut();
        let code = |(x, out)| match x {
            Operand::Plain(x) => self.code_here(x, out),
            Operand::Transposed(x) => self.code_turned(x, out),
        };
        if parts == 1 {
            code((x, out));
        } else {
            let shares = chunks(rows, rows.div_ceil(parts));
            self.pool.for_each(shares.map(|rows| (x.row_range(rows.clone()), out.take_rows(rows.len()))), code);
        }
        coded
    }

    pub(in crate::backend::cpu) fn code_here(&self, x: View, out: CodedMut) {
        assert_eq!(x.size(), out.size());
        with_dots!(self.isa, out.coding.format, code_inputs(x, out.blocks));
    }

    fn code_turned(&self, x: View, mut out: CodedMut) {
        let len = out.coding.block_len;
        let mut turned = self.arena.take(TURNED_ROWS * len);
        for ks in chunks(x.rows(), len) {
            let mut out = out.take_columns(ks.len());
            for rows in chunks(x.cols(), TURNED_ROWS) {
                let mut turned = ViewMut::dense(&mut turned, rows.len(), ks.len());
                with_simd!(self.isa, transpose(x.row_range(ks.clone()).columns(rows.clone()), turned.reborrow()));
                self.code_here(turned.view(), out.take_rows(rows.len()));
            }
        }
    }
}

#[inline(always)]
fn code_inputs<D: Dots>(x: View, coded: ViewMut) {
    match D::FORMAT {
        Narrow::Int8 => bytes::code_inputs::<D>(x, coded),
        Narrow::Int16 | Narrow::Bf16 => halves::code_inputs::<D>(x, coded),
    }
}

impl Coded {
    pub fn format(&self) -> Narrow {
        self.coding.format
    }

    pub fn dtype(&self) -> DType {
        match self.format() {
            Narrow::Int8 => DType::Int8,
            Narrow::Int16 => DType::Int16,
            Narrow::Bf16 => DType::Bf16,
        }
    }

    pub fn all(&self) -> CodedRows<'_> {
        let Self { ref data, rows, cols, coding } = *self;
        CodedRows {
            blocks: View::dense(data, cols.div_ceil(coding.block_len), rows * coding.block_words),
            coding,
            cols,
        }
    }

    pub fn all_mut(&mut self) -> CodedMut<'_> {
        let Self { ref mut data, rows, cols, coding } = *self;
        let blocks = ViewMut::dense(data, cols.div_ceil(coding.block_len), rows * coding.block_words);
        CodedMut { blocks, coding, rows, cols }
    }

    /// Whether a view has whole rows, as it must.
    pub fn allows(&self, view: Shape) -> bool {
        view.cols == self.cols && view.offset.is_multiple_of(view.stride)
    }

    pub fn rows(&self, view: Shape) -> CodedRows<'_> {
        self.all().row_range(self.row_numbers(view))
    }

    pub fn rows_mut(&mut self, view: Shape) -> CodedMut<'_> {
        let (rows, mut all) = (self.row_numbers(view), self.all_mut());
        all.take_rows(rows.start);
        all.take_rows(rows.len())
    }

    pub fn decode(&self, view: Shape, mut out: ViewMut) {
        let (blocks, Coding { format, block_len, block_words, .. }) = (self.rows(view).blocks, self.coding);
        for index in 0..view.rows {
            for (place, values) in out.row(index).chunks_mut(block_len).enumerate() {
                let (codes, rest) = blocks.row(place)[index * block_words..].split_at(block_len / format.per_word());
                let (bytes, halves) = (bytemuck::cast_slice::<f32, i8>(codes), bytemuck::cast_slice::<f32, u16>(codes));
                for (at, value) in values.iter_mut().enumerate() {
                    *value = match format {
                        Narrow::Int8 => f32::from(bytes[at]) * rest[0],
                        Narrow::Int16 => f32::from(halves[at].cast_signed()) * rest[0],
                        Narrow::Bf16 => bf16::from_bits(halves[at]).to_f32(),
                    };
                }
            }
        }
    }

    fn row_numbers(&self, view: Shape) -> Range<usize> {
        assert!(self.allows(view), "a view of {} cannot be {view:?}", self.dtype());
        view.row_numbers()
    }
}

impl CodedRows<'_> {
    pub fn format(self) -> Narrow {
        self.coding.format
    }

    pub fn rows(self) -> usize {
        self.blocks.cols() / self.coding.block_words
    }

    pub fn row_range(self, rows: Range<usize>) -> Self {
        let words = self.coding.block_words;
        Self { blocks: self.blocks.columns(rows.start * words..rows.end * words), ..self }
    }
}

impl CodedMut<'_> {
    pub fn size(&self) -> (usize, usize) {
        (self.rows, self.cols)
    }

    /// Splits off the first `count` rows.
    pub fn take_rows(&mut self, count: usize) -> Self {
        self.rows -= count;
        Self { blocks: self.blocks.take_columns(count * self.coding.block_words), rows: count, ..*self }
    }

    /// Splits off the first `count` columns, which are whole blocks or all.
    pub fn take_columns(&mut self, count: usize) -> Self {
        assert!(count == self.cols || count.is_multiple_of(self.coding.block_len));
        self.cols -= count;
        Self { blocks: self.blocks.take_rows(count.div_ceil(self.coding.block_len)), cols: count, ..*self }
    }
}
