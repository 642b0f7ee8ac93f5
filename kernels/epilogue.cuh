// How the matrix products finish: out = gelu?(product + bias?) + residual?
#pragma once

#include <common.cuh>

struct Epilogue {
    // To add to the output, the residual is the output itself.
    View bias, residual, out;
    int gelu;

    // A tile may hang over the edge of the output.
    DEVICE void store(int row, int col, float value) const {
        if (row >= out.rows || col >= out.cols) return;
        if (bias.given()) value += bias[0][col];
        if (gelu) value = exact_gelu(value);
        if (residual.given()) value += residual[row][col];
        out[row][col] = value;
    }

    // Four columns of ROWS rows that lie `step` apart. All is read before anything is written, so the reads overlap.
    template <int ROWS>
    DEVICE void store_rows(int row, int step, int col, const float4 (&values)[ROWS]) const {
        const int count = out.cols - col;
        const float4 shift = read4(bias.data + col, bias.given() ? count : 0);
        float4 rest[ROWS];
        UNROLL for (int i = 0; i < ROWS; ++i)
            rest[i] = read4(residual[row + i * step] + col, residual.given() && row + i * step < out.rows ? count : 0);
        UNROLL for (int i = 0; i < ROWS; ++i) {
            if (row + i * step >= out.rows) break;
            float4 v = {values[i].x + shift.x, values[i].y + shift.y, values[i].z + shift.z, values[i].w + shift.w};
            if (gelu) v = {exact_gelu(v.x), exact_gelu(v.y), exact_gelu(v.z), exact_gelu(v.w)};
            v = {v.x + rest[i].x, v.y + rest[i].y, v.z + rest[i].z, v.w + rest[i].w};
            write4(out[row + i * step] + col, count, v);
        }
    }
};

// The first row and column of a block's tile. Neighbouring blocks share their rows of the weight.
struct Corner {
    int row, col;
};

DEVICE Corner tile_corner(const View& out, int tile_rows, int tile_cols) {
    const int tiles_down = (out.rows + tile_rows - 1) / tile_rows;
    return {block_index() % tiles_down * tile_rows, block_index() / tiles_down * tile_cols};
}
