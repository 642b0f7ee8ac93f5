// The gradients of biases and of embeddings. No atomic addition is used, so a run can be repeated bit for bit.
#include <column_sums.cuh>

struct SumRowsArgs {
    View x, total;
};

KERNEL(sum_rows, THREADS, SumRowsArgs) {
    add_column_sums(args.x.rows, args.total, [&](int i, int j) { return args.x[i][j]; });
}

namespace scatter {

constexpr int BLOCK = 128, WARPS = BLOCK / WARP, PER_LANE = 4, COLUMNS = PER_LANE * WARP;

struct Parts {
    float sums[WARPS][COLUMNS];
    float earlier[WARPS];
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

    float earlier = 0.0f;
    for (int i = thread_index(); i < mine; i += BLOCK) earlier += args.rows[i] == target;
    earlier = sum_lanes(earlier);
    if (lane_index() == 0) parts.earlier[warp_index()] = earlier;
    barrier();
    UNROLL for (int warp = 0; warp < WARPS; ++warp) earlier += parts.earlier[warp];
    if (earlier > 0.0f) return;

    const int col = first_col + PER_LANE * lane_index(), cols_left = args.d_out.cols - col;
    float4 sum = {0.0f, 0.0f, 0.0f, 0.0f};
    // Four rows at a time, so that their reads overlap where many name one target.
    for (int first = mine + 4 * warp_index(); first < count && cols_left > 0; first += 4 * WARPS) {
        float4 terms[4];
        UNROLL for (int i = 0; i < 4; ++i) {
            const bool named = first + i < count && args.rows[first + i] == target;
            terms[i] = read4(args.d_out[first + i] + col, named ? cols_left : 0);
        }
        UNROLL for (int i = 0; i < 4; ++i)
            sum = {sum.x + terms[i].x, sum.y + terms[i].y, sum.z + terms[i].z, sum.w + terms[i].w};
    }
    write4(&parts.sums[warp_index()][PER_LANE * lane_index()], 4, sum);
    barrier();
    if (first_col + thread_index() >= args.d_out.cols) return;
    float total = 0.0f;
    UNROLL for (int warp = 0; warp < WARPS; ++warp) total += parts.sums[warp][thread_index()];
    args.d_table[target][first_col + thread_index()] += total;
}
