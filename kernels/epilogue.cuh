// How the matmuls finish: out = gelu?(product + bias?) + residual?
#pragma once

#include <float_view.cuh>

struct Epilogue {
    // To add to the output, the residual is the output itself.
    View bias, residual, out;
    // The formats of `out` and of `residual`: f32, which is 0, or that of the operands, with a pair of values in each
    // float's place.
    int casts, half_residual;
    int gelu, padding;

    // These two fetch four columns. Nothing waits for them until `finish`.
    DEVICE float4 fetch_bias(int col) const { return read4(bias.data + col, bias.given() ? out.cols - col : 0); }
    DEVICE float4 fetch_residual(int row, int col) const {
        const int count = residual.given() && row < out.rows ? out.cols - col : 0;
        if (!half_residual) return read4(residual[row] + col, count);
        return count > 0 ? load2(residual[row] + col / 2) : float4{};
    }

    // Stores four columns. A tile may hang over the edge of the output.
    template <class Format>
    DEVICE void finish(int row, int col, float4 products, float4 shift, float4 rest) const {
        if (row >= out.rows || col >= out.cols) return;
        float4 v = add4(products, shift);
        if (gelu) v = {exact_gelu(v.x), exact_gelu(v.y), exact_gelu(v.z), exact_gelu(v.w)};
        v = add4(v, half_residual ? unpack<Format>(rest) : rest);
        if (casts) write_cast<Format>(reinterpret_cast<unsigned*>(out[row]) + col / 2, 4, v);
        else write4(out[row] + col, out.cols - col, v);
    }

    // The same for ROWS rows that lie `step` apart. All is read before anything is written, so the reads overlap.
    template <class Format, int ROWS>
    DEVICE void finish_rows(int row, int step, int col, const float4 (&products)[ROWS]) const {
        const float4 shift = fetch_bias(col);
        float4 rest[ROWS];
        UNROLL for (int i = 0; i < ROWS; ++i) rest[i] = fetch_residual(row + i * step, col);
        UNROLL for (int i = 0; i < ROWS; ++i) finish<Format>(row + i * step, col, products[i], shift, rest[i]);
    }
};
