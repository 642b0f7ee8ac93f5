//! One GRU step for one row, after its recurrent product.

use crate::backend::GRU_SAVED;
use crate::backend::cpu::simd::{Lanes, Vector, for_lanes, math};

/// Advances `state`. The input gates are the sum of `inputs`, and `recurrent` is the product and its bias. `saved` gets
/// the blocks of [`GRU_SAVED`].
#[inline(always)]
pub fn advance<V: Vector, const N: usize>(
    inputs: [&[f32]; N],
    recurrent: [&[f32]; 2],
    state: &mut [f32],
    saved: &mut [f32],
) {
    let d = state.len();
    let (gates, saved) = saved[..GRU_SAVED * d].split_at_mut(2 * d);
    // Two short loops, not one long one: the processor then overlaps the work of several registers.
    let (first_inputs, first_recurrent) = (cut(inputs, 0, gates.len()), cut(recurrent, 0, gates.len()));
    for_lanes!(V, at in gates.len(), {
        at.store(gates, math::gate(sum::<V, N>(at, first_inputs).add(sum(at, first_recurrent))));
    });
    let (inputs, recurrent, [r, z]) =
        (cut(inputs, 2 * d, d), cut(recurrent, 2 * d, d), cut([gates, &gates[d..]], 0, d));
    let (saved_n, saved) = saved.split_at_mut(d);
    let (saved_a, saved_state) = saved.split_at_mut(d);
    let saved_state = &mut saved_state[..d];
    for_lanes!(V, at in d, {
        let (a_n, before) = (sum::<V, 2>(at, recurrent), at.load::<V>(state));
        let n = math::squash(at.load::<V>(r).mul_add(a_n, sum(at, inputs)));
        at.store(saved_n, n);
        at.store(saved_a, a_n);
        at.store(saved_state, before);
        at.store(state, at.load::<V>(z).mul_add(before.sub(n), n));
    });
}

/// Rows of one known length need no check at each register.
#[inline(always)]
fn cut<const N: usize>(mut rows: [&[f32]; N], start: usize, len: usize) -> [&[f32]; N] {
    for row in &mut rows {
        *row = &row[start..][..len];
    }
    rows
}

#[inline(always)]
fn sum<V: Vector, const N: usize>(at: Lanes, rows: [&[f32]; N]) -> V {
    let mut sum = at.load::<V>(rows[0]);
    for row in &rows[1..] {
        sum = sum.add(at.load(row));
    }
    sum
}

/// The step's backward pass. `carried` comes in as the later steps' gradient of the new state, and leaves as the
/// gradient of the old state, all but the part that passes through the recurrent product.
#[inline(always)]
pub fn backward<V: Vector>(
    saved: &[f32],
    d_state: &[f32],
    carried: &mut [f32],
    d_gates: &mut [f32],
    d_product: &mut [f32],
) {
    let d = carried.len();
    let one = V::splat(1.0);
    for_lanes!(V, at in d, {
        let (second, third) = (at.after(d), at.after(2 * d));
        let (r, z, n) = (at.load::<V>(saved), second.load::<V>(saved), third.load::<V>(saved));
        let (a_n, before) = (at.after(3 * d).load::<V>(saved), at.after(4 * d).load::<V>(saved));
        let d_new = at.load::<V>(d_state).add(at.load(carried));
        let d_n = d_new.mul(one.sub(z)).mul(one.sub(n.mul(n)));
        let d_z = d_new.mul(before.sub(n)).mul(z).mul(one.sub(z));
        let d_r = d_n.mul(a_n).mul(r).mul(one.sub(r));
        at.store(d_gates, d_r);
        second.store(d_gates, d_z);
        third.store(d_gates, d_n);
        at.store(d_product, d_r);
        second.store(d_product, d_z);
        third.store(d_product, d_n.mul(r));
        at.store(carried, d_new.mul(z));
    });
}
