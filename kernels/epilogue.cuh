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

    // Stores four columns of ROWS rows that lie `step` apart. A tile may hang over the edge of the output. Each choice
    // is made once for all rows, so that their arithmetic can be interleaved.
    template <class Format, int ROWS>
    DEVICE void finish(int row, int step, int col, const float4 (&products)[ROWS], float4 shift,
                       const float4 (&rest)[ROWS]) const {
        if (row >= out.rows || col >= out.cols) return;
        float4 v[ROWS];
        UNROLL for (int i = 0; i < ROWS; ++i) v[i] = add4(products[i], shift);
        if (gelu) {
            UNROLL for (float4& x : v) x = {exact_gelu(x.x), exact_gelu(x.y), exact_gelu(x.z), exact_gelu(x.w)};
        }
        if (half_residual) {
            UNROLL for (int i = 0; i < ROWS; ++i) v[i] = add4(v[i], unpack<Format>(rest[i]));
        } else if (residual.given()) {
            UNROLL for (int i = 0; i < ROWS; ++i) v[i] = add4(v[i], rest[i]);
        }
        if (casts) {
            unsigned* to = reinterpret_cast<unsigned*>(out[row]) + col / 2;
            UNROLL for (int i = 0; i < ROWS; ++i, to += step * out.stride)
                if (row + i * step < out.rows) write_cast<Format>(to, 4, v[i]);
        } else {
            UNROLL for (int i = 0; i < ROWS; ++i)
                if (row + i * step < out.rows) write4(out[row + i * step] + col, out.cols - col, v[i]);
        }
    }

    template <class Format>
    DEVICE void finish(int row, int col, float4 products, float4 shift, float4 rest) const {
        finish<Format, 1>(row, 0, col, {products}, shift, {rest});
    }

    // All is read before anything is written, so the reads overlap.
    template <class Format, int ROWS>
    DEVICE void finish_rows(int row, int step, int col, const float4 (&products)[ROWS]) const {
        const float4 shift = fetch_bias(col);
        float4 rest[ROWS] = {};
        if (half_residual && col < out.cols) {
            const float* from = residual[row] + col / 2;
            UNROLL for (int i = 0; i < ROWS; ++i, from += step * residual.stride)
                if (row + i * step < out.rows) rest[i] = load2(from);
        } else if (residual.given()) {
            UNROLL for (int i = 0; i < ROWS; ++i) rest[i] = fetch_residual(row + i * step, col);
        }
        finish<Format>(row, step, col, products, shift, rest);
    }
};
