// The gradients of biases and of embeddings. No atomic addition is used, so a run can be repeated bit for bit.
#include <column_sums.cuh>
#include <float_view.cuh>

struct SumRowsArgs {
    FloatView x;
    View total;
};

KERNEL(sum_rows, THREADS, SumRowsArgs) {
    add_column_sums(args.x.rows, args.total, [&](int i, int j) { return args.x.cell(i, j); });
}

namespace scatter {

constexpr int BLOCK = 128, WARPS = BLOCK / WARP, PER_LANE = 4, COLUMNS = PER_LANE * WARP, AT_ONCE = 8;

struct Parts {
    float sums[WARPS][COLUMNS];
};

}  // namespace scatter

struct ScatterArgs {
    View d_out, d_table;
    const unsigned* rows;
};

// A block for each row of `d_out` and each stretch of columns. The first row to name a target adds for all that do.
KERNEL(scatter_add, scatter::BLOCK, ScatterArgs) {
    using namespace scatter;
    SHARED(Parts, parts);
    const int count = args.d_out.rows, mine = block_index() % count, first_col = block_index() / count * COLUMNS;
    const unsigned target = args.rows[mine];
    if (target >= static_cast<unsigned>(args.d_table.rows)) trap();
    const auto names_target = [&](int row) { return row >= 0 && row < count && args.rows[row] == target; };

    // Each warp looks for itself, from the nearest row back, so all come to one verdict with no barrier.
    for (int end = mine; end > 0; end -= AT_ONCE * WARP) {
        bool named = false;
        UNROLL for (int i = 0; i < AT_ONCE; ++i) named |= names_target(end - 1 - i * WARP - lane_index());
        if (ballot(named)) return;
    }

    const int col = first_col + PER_LANE * lane_index(), cols_left = args.d_out.cols - col;
    float4 sum = {};
    for (int first = mine + WARP * warp_index(); first < count; first += BLOCK) {
        // Several rows at a time, so that their reads overlap where many name one target.
        for (unsigned named = ballot(names_target(first + lane_index())); named;) {
            float4 terms[AT_ONCE];
            UNROLL for (int i = 0; i < AT_ONCE; ++i, named &= named - 1)
                terms[i] = read4(args.d_out[first + lowest_bit(named)] + col, named ? cols_left : 0);
            UNROLL for (int i = 0; i < AT_ONCE; ++i) sum = add4(sum, terms[i]);
        }
    }
    write4(&parts.sums[warp_index()][PER_LANE * lane_index()], 4, sum);
    barrier();
    if (first_col + thread_index() >= args.d_out.cols) return;
    float total = 0.0f;
    UNROLL for (int warp = 0; warp < WARPS; ++warp) total += parts.sums[warp][thread_index()];
    args.d_table[target][first_col + thread_index()] += total;
}
