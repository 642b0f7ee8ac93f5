// How a tile of 16-bit values lies in shared memory: rows of 128 bytes, whose eight chunks are permuted by the row's
// number so that a column of chunks covers all banks. `wgmma` reads this layout, if it starts on a multiple of 1024.
#pragma once

// In words, each of two values.
constexpr int SWIZZLED_ROW = 32, CHUNK = 4;

DEVICE int swizzled(int row, int chunk) { return row * SWIZZLED_ROW + (chunk ^ (row & 7)) * CHUNK; }

// The fields are the address and the two strides, in units of 16 bytes, and the kind of swizzle.
DEVICE unsigned long long tile_descriptor(unsigned address) {
    return (address & 0x3FFFF) >> 4 | 1ull << 16 | 64ull << 32 | 1ull << 62;
}

// A tile of 64 along the depth that lies transposed has a slab for each 64 of its rows, and in a slab a line of 128 bytes
// for each place along the depth. So rows from a multiple of 64 start where they do in a tile that is not transposed.
constexpr int SLAB = 64;

// Where the eight rows from `row` lie at place `k` of the depth.
DEVICE int swizzled_down(int row, int k) { return swizzled(row / SLAB * SLAB + k, row % SLAB / 8); }

// For 16 of the depth from `k`. In a transposed tile the first stride leads to the next slab.
DEVICE unsigned long long operand_descriptor(unsigned address, bool transposed, int k) {
    return tile_descriptor(address) + (transposed ? ((SLAB * 8ull - 1) << 16) + 8 * k : k / 8);
}
