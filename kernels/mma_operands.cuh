// The operands of `mma.sync`, read from swizzled tiles that lie either way, and its sums.
#pragma once

#include <common.cuh>
#include <swizzle.cuh>

// 16 rows from `row`, by 16 of the depth from `k`.
DEVICE void load_left(unsigned (&to)[4], const float* tile, bool transposed, int row, int k) {
    const int lane = lane_index();
    if (!transposed) return load_matrices(to, tile + swizzled(row + lane % 16, k / 8 + lane / 16));
    load_matrices_transposed(to, tile + swizzled_down(row + lane / 8 % 2 * 8, k + lane / 16 * 8 + lane % 8));
}

// The same, as the right operands of two products.
DEVICE void load_right(unsigned (&to)[4], const float* tile, bool transposed, int row, int k) {
    const int lane = lane_index();
    if (transposed) load_matrices_transposed(to, tile + swizzled_down(row + lane / 16 * 8, k + lane % 16));
    else load_matrices(to, tile + swizzled(row + lane / 16 * 8 + lane % 8, k / 8 + lane / 8 % 2));
}

// From the sums of two products that lie side by side, four neighbouring values of the lane's upper or `lower` row.
// Neighbouring lanes swap two values, so that the lanes of a row then fill whole sectors. All lanes take part.
DEVICE float4 four_in_a_row(const float (&left)[4], const float (&right)[4], int lower) {
    const bool is_odd = lane_index() % 2;
    const float a = left[2 * lower], b = left[2 * lower + 1], c = right[2 * lower], d = right[2 * lower + 1];
    const float first = shuffle_xor(is_odd ? a : c, 1), second = shuffle_xor(is_odd ? b : d, 1);
    return is_odd ? float4{first, second, c, d} : float4{a, b, first, second};
}

// The first of their columns, among the 16.
DEVICE int first_of_four() { return lane_index() % 2 * 8 + lane_index() % 4 / 2 * 4; }
