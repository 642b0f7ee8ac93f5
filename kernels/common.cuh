// Views, reductions and the small functions that several layers use. The equations are in src/backend/args.rs.
#pragma once

#include <hardware.cuh>

constexpr int WARP = 32;
// The threads of a block, unless a kernel says otherwise.
constexpr int THREADS = 256;

// A row-major matrix. One that was not given has no data.
struct View {
    float* data;
    long long stride;
    int rows, cols;

    DEVICE float* operator[](int row) const { return data + row * stride; }
    DEVICE bool given() const { return data != nullptr; }
};

// Threshold 0 with scale 1 drops nothing.
struct Dropout {
    unsigned key, threshold;
    float scale;

    DEVICE float factor(unsigned index) const {
        unsigned x = (index * 0x9E3779B1u) ^ key;
        x = (x ^ (x >> 16)) * 0x85EBCA6Bu;
        x = (x ^ (x >> 13)) * 0xC2B2AE35u;
        return (x ^ (x >> 16)) < threshold ? 0.0f : scale;
    }
};

// A block's working memory: shared memory, or its part of `overflow` when the card has too little of that.
struct Scratch {
    float* overflow;
    long long floats;

    DEVICE float* start() const { return overflow ? overflow + block_index() * floats : dynamic_shared(); }
};

// Takes `count` floats from the front of scratch memory, keeping what is left on a multiple of 16 bytes.
DEVICE float* take(float*& scratch, int count) {
    float* taken = scratch;
    scratch += (count + 3) & ~3;
    return taken;
}

DEVICE int lane_index() { return thread_index() % WARP; }
DEVICE int warp_index() { return thread_index() / WARP; }
DEVICE int smaller(int a, int b) { return a < b ? a : b; }

// The sum over each aligned group of LANES lanes, in all of them.
template <int LANES = WARP>
DEVICE float sum_lanes(float value) {
    UNROLL for (int mask = LANES / 2; mask > 0; mask /= 2) value += shuffle_xor(value, mask);
    return value;
}

DEVICE float max_lanes(float value) {
    UNROLL for (int mask = WARP / 2; mask > 0; mask /= 2) value = fmaxf(value, shuffle_xor(value, mask));
    return value;
}

DEVICE float sigmoid(float x) { return 1.0f / (1.0f + expf(-x)); }
DEVICE float exact_gelu(float x) { return 0.5f * x * (1.0f + erff(x * 0.70710678f)); }

// Calls `visit(row, col)` once for each cell, spread over the grid with neighbouring threads on neighbouring cells.
template <class Visit>
DEVICE void for_each_cell(int rows, int cols, Visit visit) {
    const long long cells = static_cast<long long>(rows) * cols;
    const long long step = static_cast<long long>(block_count()) * THREADS;
    for (long long cell = static_cast<long long>(block_index()) * THREADS + thread_index(); cell < cells; cell += step)
        visit(static_cast<int>(cell / cols), static_cast<int>(cell % cols));
}
