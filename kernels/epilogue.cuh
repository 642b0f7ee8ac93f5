// How both matrix products finish: out = gelu?(product + bias?) + residual?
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
};

// The first row and column of a block's tile. Neighbouring blocks share their rows of the weight.
struct Corner {
    int row, col;
};

DEVICE Corner tile_corner(const View& out, int tile_rows, int tile_cols) {
    const int tiles_down = (out.rows + tile_rows - 1) / tile_rows;
    return {block_index() % tiles_down * tile_rows, block_index() / tiles_down * tile_cols};
}
