// Matrices in any number format, read and written four columns at a time.
#pragma once

#include <float_view.cuh>

namespace typed {

using namespace dtypes;

// An int8 row is its codes, filled up to whole blocks, and then a scale for each block.
constexpr int BLOCK = 64;
// Twice the 63 of the coarsest back end, so that one set of inputs is exact on all.
constexpr float LARGEST_CODE = 126.0f;
// Adding 1.5 · 2²³ rounds to an integer and leaves it in the low bits.
constexpr float ROUNDER = 12582912.0f;

// Of the low 16 bits.
DEVICE float from_half(int dtype, unsigned bits) { return dtype == BF16 ? Bf16::low(bits) : F16::low(bits); }

// NaN counts as infinite, since `fmaxf` would pass over it.
DEVICE float magnitude(float x) { return x == x ? fabsf(x) : infinity(); }

}  // namespace typed

struct TypedView {
    unsigned* words;
    // In words.
    long long stride;
    int rows, cols;
    int dtype, padding;

    DEVICE float* floats(int row) const { return reinterpret_cast<float*>(words + row * stride); }
    DEVICE int blocks() const { return (cols + typed::BLOCK - 1) / typed::BLOCK; }
    DEVICE float* scales(int row) const { return floats(row) + blocks() * (typed::BLOCK / 4); }

    // `col` is a multiple of 4. Columns past the end read as zero.
    DEVICE float4 read(int row, int col) const {
        using namespace typed;
        const int count = cols - col;
        if (dtype == F32 || count <= 0) return read4(floats(row) + col, count);
        const unsigned* from = words + row * stride;
        if (dtype == INT8) {
            const unsigned codes = from[col / 4];
            const float scale = scales(row)[col / BLOCK];
            const auto at = [&](int i) { return static_cast<signed char>(codes >> 8 * i) * scale; };
            return {at(0), at(1), at(2), at(3)};
        }
        const unsigned first = from[col / 2], second = count > 2 ? from[col / 2 + 1] : 0;
        return {from_half(dtype, first), count > 1 ? from_half(dtype, first >> 16) : 0.0f, from_half(dtype, second),
                count > 3 ? from_half(dtype, second >> 16) : 0.0f};
    }

    // A whole warp calls this at once, for 128 columns from a multiple of 128. Values past the end must be zero.
    DEVICE void write(int row, int col, float4 v) const {
        using namespace typed;
        const int count = cols - col;
        if (dtype == F32) return write4(floats(row) + col, count, v);
        unsigned* to = words + row * stride;
        if (dtype == INT8) {
            const float mine = fmaxf(fmaxf(magnitude(v.x), magnitude(v.y)), fmaxf(magnitude(v.z), magnitude(v.w)));
            const float scale = fmaxf(max_lanes<BLOCK / 4>(mine) * (1.0f / LARGEST_CODE), 1e-30f);
            const float inverse = quick_reciprocal(scale);
            const auto code = [&](float value, int i) { return (bits_of(value * inverse + ROUNDER) & 0xff) << 8 * i; };
            if (col / BLOCK * BLOCK >= cols) return;
            to[col / 4] = code(v.x, 0) | code(v.y, 1) | code(v.z, 2) | code(v.w, 3);
            if (col % BLOCK == 0) scales(row)[col / BLOCK] = scale;
            return;
        }
        const unsigned first = dtype == BF16 ? Bf16::pack(v.x, v.y) : F16::pack(v.x, v.y);
        const unsigned second = dtype == BF16 ? Bf16::pack(v.z, v.w) : F16::pack(v.z, v.w);
        if (count >= 4) return store2(to + col / 2, first, second);
        unsigned short* halves = reinterpret_cast<unsigned short*>(to) + col;
        if (count > 0) halves[0] = first;
        if (count > 1) halves[1] = first >> 16;
        if (count > 2) halves[2] = second;
    }
};
