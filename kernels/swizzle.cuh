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
