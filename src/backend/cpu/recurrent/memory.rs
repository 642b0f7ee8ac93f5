//! What a sequence's steps attend to.

use std::ops::Range;

use super::additive::Keys;
use super::values::Values;
use crate::backend::cpu::Cpu;
use crate::backend::cpu::view::View;
use crate::backend::{Attend, Precision};

pub struct Memory<'a> {
    pub keys: Keys<'a>,
    pub values: Values,
}

impl<'a> Memory<'a> {
    /// Where the matmuls keep eight bits or fewer of their operands, attention need keep no more.
    pub fn new(cpu: &Cpu, attend: Attend<'a, Cpu>, rows: Range<usize>) -> Self {
        let rough = matches!(cpu.precision, Precision::Bf16 | Precision::Int8);
        let [keys, values] = [attend.keys, attend.values].map(|all| View::from(all).row_range(rows.clone()));
        let vector = View::from(attend.vector).row(0);
        Self { keys: Keys::new(cpu, keys, vector, rough), values: Values::new(cpu, values, rough) }
    }
}
