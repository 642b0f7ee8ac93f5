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
// With .trans, `col` counts 16-bit values, as `half` does within the register.
constexpr Cell ldmatrix_transposed_source(int lane, int reg, int half) {
    return {8 * reg + lane % 4 * 2 + half, lane / 4};
}

// The sums of wgmma.m64nNk16, for the 128 threads of a group.
constexpr Cell wgmma_c(int thread, int value) {
    return {thread / 32 * 16 + thread % 32 / 4 + value / 2 % 2 * 8, value / 4 * 8 + thread % 4 * 2 + value % 2};
}

// Only the 128-byte swizzle is emulated, with no base offset, from a place in the first row of its pattern.
constexpr bool is_known_descriptor(unsigned long long descriptor) {
    return descriptor >> 46 == 1 << 16 && (descriptor & 0x3fff) * 16 % 1024 < 128 && descriptor % 2 == 0;
}

// The address in shared memory of a factor's 16-bit value.
constexpr unsigned wgmma_source(unsigned long long descriptor, int row, int k) {
    const unsigned plain = (descriptor & 0x3fff) * 16 + row / 8 * (descriptor >> 32 & 0x3fff) * 16 + row % 8 * 128 + 2 * k;
    return plain ^ (plain >> 7 & 7) << 4;
}

// The same for a transposed factor, which starts at the top of a pattern. Its first stride leads to the next 64 rows.
constexpr unsigned wgmma_transposed_source(unsigned long long descriptor, int row, int k) {
    const unsigned units = (descriptor & 0x3fff) + row / 64 * (descriptor >> 16 & 0x3fff) + k / 8 * (descriptor >> 32 & 0x3fff);
    const unsigned plain = units * 16 + k % 8 * 128 + row % 64 * 2;
    return plain ^ (plain >> 7 & 7) << 4;
}

// Where the copy engine puts a box's 16-bit value, in bytes from the box's start, under the swizzle of 128 bytes.
constexpr int BOX_ROW_BYTES = 128;
constexpr unsigned box_place(int row, int k) { return row * BOX_ROW_BYTES + ((k / 8) ^ row % 8) * 16 + k % 8 * 2; }

}  // namespace standin
