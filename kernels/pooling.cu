// Maxima and sums over each sequence's rows, and their backward passes: a thread for each column of each sequence.
#include <common.cuh>

struct PoolingArgs {
    const int* offsets;
    // `pooled` has a row for each sequence. Going back it holds their gradients, and `d_x` is written.
    View x, pooled, d_x;
    // For bags: the rows of `x` that they hold.
    const unsigned* rows;

    // Calls `visit(start, end, col, value)` for each cell of `pooled`.
    template <class Visit>
    DEVICE void for_each(Visit visit) const {
        for_each_cell(pooled.rows, pooled.cols, [&](int sequence, int col) {
            visit(offsets[sequence], offsets[sequence + 1], col, pooled[sequence][col]);
        });
    }

    // The first of the rows that is highest in a column.
    DEVICE int highest(int start, int end, int col) const {
        int best = start;
        float top = x[start][col];
        for (int row = start + 1; row < end; ++row)
            if (const float value = x[row][col]; value > top) best = row, top = value;
        return best;
    }
};

KERNEL(max_pool, THREADS, PoolingArgs) {
    args.for_each([&](int start, int end, int col, float& out) {
        out = start < end ? args.x[args.highest(start, end, col)][col] : 0.0f;
    });
}

KERNEL(max_pool_backward, THREADS, PoolingArgs) {
    args.for_each([&](int start, int end, int col, float d_out) {
        const int best = start < end ? args.highest(start, end, col) : start;
        for (int row = start; row < end; ++row) args.d_x[row][col] = row == best ? d_out : 0.0f;
    });
}

KERNEL(sum_bags, THREADS, PoolingArgs) {
    args.for_each([&](int start, int end, int col, float& out) {
        // A row out of range is clamped and reported after the loop, which leaves the loads free to overlap.
        const unsigned last = args.x.rows - 1;
        unsigned highest = 0;
        float sum = 0.0f;
        for (int i = start; i < end; ++i) {
            const unsigned row = args.rows[i];
            highest = row > highest ? row : highest;
            sum += args.x[row < last ? row : last][col];
        }
        if (highest > last) trap();
        out = sum;
    });
}

// Gives each of a bag's members the bag's gradient, for `scatter_add` to take to the table.
KERNEL(repeat_bags, THREADS, PoolingArgs) {
    args.for_each([&](int start, int end, int col, float d_out) {
        for (int i = start; i < end; ++i) args.d_x[i][col] = d_out;
    });
}
