// What all matmuls share. Each is out[i][j] = Σ_k left(i, k) · right(j, k), where k runs over the depth.
#pragma once

#include <epilogue.cuh>

// How the tensor cores' operands lie: as in a dense layer, in its input's gradient, or in its weight's. One that is
// transposed has a row for each place along the depth.
enum Layout { PLAIN, RIGHT_TRANSPOSED, BOTH_TRANSPOSED };

template <bool IS_LEFT, bool IS_RIGHT>
struct KnownLayout {
    static constexpr bool LEFT = IS_LEFT, RIGHT = IS_RIGHT;
};

// Calls `run` with a `KnownLayout`, so that a loop is compiled for each.
template <class Run>
DEVICE void with_layout(Layout layout, Run run) {
    if (layout == PLAIN) run(KnownLayout<false, false>());
    else if (layout == RIGHT_TRANSPOSED) run(KnownLayout<false, true>());
    else run(KnownLayout<true, true>());
}

// When there are too few tiles to fill the card, the depth is cut into splits. Each has its own output,
// `split_stride` floats after that of the split before, and `linear_finish` adds those up.
struct Destination {
    Epilogue epilogue;
    long long split_stride;
    int depth, split_depth;
    Layout layout;
    int padding;
};

// A block's tile, and its part of the depth. Blocks go down and then across a band of tiles, so that those which run
// together share few enough rows of both operands for the cache to hold them.
struct BlockTile {
    static constexpr int BAND = 16;
    int row, col, split, first, end;

    DEVICE BlockTile(const Destination& to, int tile_rows, int tile_cols, int number = block_index()) {
        const View& out = to.epilogue.out;
        const int down = (out.rows + tile_rows - 1) / tile_rows, across = (out.cols + tile_cols - 1) / tile_cols;
        const int tile = number % (down * across), top = tile / (BAND * across) * BAND;
        const int within = tile - top * across, height = smaller(BAND, down - top);
        row = (top + within % height) * tile_rows;
        col = within / height * tile_cols;
        split = number / (down * across);
        first = split * to.split_depth;
        end = smaller(first + to.split_depth, to.depth);
    }

    // Of all splits.
    static DEVICE int count(const Destination& to, int tile_rows, int tile_cols) {
        const View& out = to.epilogue.out;
        const int splits = (to.depth + to.split_depth - 1) / to.split_depth;
        return (out.rows + tile_rows - 1) / tile_rows * ((out.cols + tile_cols - 1) / tile_cols) * splits;
    }

    DEVICE Epilogue epilogue(const Destination& to) const {
        Epilogue mine = to.epilogue;
        mine.out.data += split * to.split_stride;
        return mine;
    }
};
