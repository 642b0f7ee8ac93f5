// Which cell of a matrix each lane holds in each register. witness.cpp holds these to NVIDIA's own description.
#pragma once

namespace standin {

struct Cell {
    int row, col;
};

// mma.m16n8k16, whose 16-bit values count from the low half of the first register. A is [m, k], B [n, k], C [m, n].
constexpr Cell mma_a(int lane, int value) {
    return {lane / 4 + value / 2 % 2 * 8, lane % 4 * 2 + value % 2 + value / 4 * 8};
}
constexpr Cell mma_b(int lane, int value) { return {lane / 4, lane % 4 * 2 + value % 2 + value / 2 * 8}; }
constexpr Cell mma_c(int lane, int value) { return {lane / 4 + value / 2 * 8, lane % 4 * 2 + value % 2}; }

// ldmatrix.x4: `row` is the lane whose address is read, and `col` the word of those 16 bytes.
constexpr Cell ldmatrix_source(int lane, int reg) { return {8 * reg + lane / 4, lane % 4}; }

}  // namespace standin
