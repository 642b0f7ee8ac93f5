//! Sums of a table's rows, some dozens to a bag, with no copy made of them.

use super::Cpu;
use super::simd::{Lanes, Vector, for_lanes, math, with_simd};
use super::view::{View, ViewMut};
use crate::backend::Sequences;

impl Cpu {
    pub(super) fn run_sum_bags(&self, table: View, rows: &[u32], bags: &Sequences<Self>, out: ViewMut) {
        assert_eq!((bags.rows(), (bags.count(), table.cols())), (rows.len(), out.size()));
        self.for_rows(out, |bag, total| with_simd!(self.isa, sum_bag(table, &rows[bags.range(bag)], total)));
    }

    /// On one thread: the rows are narrow, and common ones are in most bags.
    pub(super) fn run_sum_bags_backward(
        &self,
        d_out: View,
        rows: &[u32],
        bags: &Sequences<Self>,
        mut d_table: ViewMut,
    ) {
        assert_eq!((bags.rows(), (bags.count(), d_table.cols())), (rows.len(), d_out.size()));
        for (bag, range) in bags.ranges().enumerate() {
            with_simd!(self.isa, add_to_rows(d_out.row(bag), &rows[range], &mut d_table));
        }
    }
}

#[inline(always)]
fn sum_bag<V: Vector>(table: View, rows: &[u32], total: &mut [f32]) {
    for_lanes!(V, at in total.len(), {
        let mut sum = V::splat(0.0);
        for &row in rows {
            sum = sum.add(at.load(table.row(row as usize)));
        }
        at.store(total, sum);
    });
}

#[inline(always)]
fn add_to_rows<V: Vector>(x: &[f32], rows: &[u32], table: &mut ViewMut) {
    let Some(last) = x.len().checked_sub(V::LANES) else {
        for &row in rows {
            math::add_scaled::<V>(table.row(row as usize), 1.0, x);
        }
        return;
    };
    // Storing part of a register is slow, so the last one overlaps the one before it, and is read first.
    let whole = |start: usize| Lanes { start, count: V::LANES };
    for &row in rows {
        let row = table.row(row as usize);
        let end = whole(last).load::<V>(row).add(whole(last).load(x));
        for at in (0..last).step_by(V::LANES).map(whole) {
            at.store(row, at.load::<V>(row).add(at.load(x)));
        }
        whole(last).store(row, end);
    }
}
