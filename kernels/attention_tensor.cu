// Self-attention's forward pass on the tensor cores. A block holds 64 queries of one head, and meets the keys and
// values 64 at a time: `cp.async` brings the next tile while this one is multiplied. No score outlives its tile.
#include <attention.cuh>

namespace attention {

constexpr int KEYS_AT_ONCE = 64;

// Turns the rows of a tile where they lie. Half a head is a multiple of 4.
template <class Format>
DEVICE void rotate_tile(const Head& head, float* tile, int first) {
    constexpr int PER_ROW = 8, STRIDE = Tensor<Format, KEYS_AT_ONCE>::STRIDE;
    const int c = thread_index() % PER_ROW * 4, half = head.size / 2;
    UNROLL for (int i = 0; i < KEYS_AT_ONCE * PER_ROW / BLOCK; ++i) {
        const int row = thread_index() / PER_ROW + i * (BLOCK / PER_ROW);
        if (c >= half || first + row >= head.end) break;
        float *left = tile + row * STRIDE + c / 2, *right = left + half / 2;
        float4 a = unpack<Format>(load2(left)), b = unpack<Format>(load2(right));
        head.args.rotary.turn(first + row, c, 1.0f, a, b);
        write_cast<Format>(reinterpret_cast<unsigned*>(left), 4, a);
        write_cast<Format>(reinterpret_cast<unsigned*>(right), 4, b);
    }
}

template <class Format>
DEVICE void tensor_forward(const SelfAttentionArgs& args) {
    using Tiles = Tensor<Format, KEYS_AT_ONCE>;
    constexpr int OWN = Tiles::OWN, ROWS = Tiles::ROWS, CELLS = Tiles::CELLS, TILE = KEYS_AT_ONCE * Tiles::STRIDE;
    static_assert(OWN == KEYS_AT_ONCE);
    follow_earlier_kernels();
    const Head head(args, OWN);
    if (head.first >= head.end) return;
    Tiles tiles(args.scratch, head.size);
    // Keys and then values, twice over. The second pair is there only if some block needs it.
    float *const queries = tiles.tile(OWN), *const stages = tiles.scratch;
    const auto start_loads = [&](int key, int stage) {
        tiles.template load<KEYS_AT_ONCE>(stages + 2 * stage * TILE, head.input(KEYS, key));
        tiles.template load<KEYS_AT_ONCE>(stages + (2 * stage + 1) * TILE, head.input(VALUES, key));
    };
    tiles.template load<OWN>(queries, head.input(QUERIES, head.first));
    start_loads(head.nearest, 0);
    typename Tiles::Sums sums;
    tiles.clear(sums);

    // The softmax works on the dot products, and folds the scale into its powers of two. `highest` starts finite, since
    // a window may hide all of a tile's keys from a query.
    const float to_power = args.scale * 1.44269504f;
    float highest[ROWS] = {-1e30f, -1e30f}, totals[ROWS] = {};
    const int top = head.first + 16 * warp_index(), bottom = top + 15;
    for (int key = head.nearest, stage = 0; key < head.farthest; key += KEYS_AT_ONCE, stage ^= 1) {
        float *const keys = stages + 2 * stage * TILE, *const values = keys + TILE;
        tiles.await_loads();
        // After this, every thread's copies have landed, and the other stage is free.
        barrier();
        if (key + KEYS_AT_ONCE < head.farthest) start_loads(key + KEYS_AT_ONCE, stage ^ 1);
        if (args.rotary.table.given()) {
            if (key == head.nearest) rotate_tile<Format>(head, queries, head.first);
            rotate_tile<Format>(head, keys, key);
            barrier();
        }
        const int last = key + KEYS_AT_ONCE - 1, count = smaller(head.end, bottom + args.window + 1) - key;
        if (top >= head.end || count <= 0 || last + args.window < top) continue;

        float weights[ROWS][CELLS];
        tiles.dots(weights, queries, keys, count);
        const auto for_each_pair = [&](auto visit) {
            UNROLL for (int r = 0; r < ROWS; ++r)
                UNROLL for (int c = 0; c < CELLS; ++c)
                    visit(weights[r][c], head.first + Tiles::row(r), key + Tiles::other(c));
        };
        if (args.bias.given())
            for_each_pair([&](float& dot, int query, int other) {
                if (head.reads(query, other)) dot += head.bias(query, other);
            });
        if (last >= head.end || last > top + args.window || bottom > key + args.window)
            for_each_pair([&](float& dot, int query, int other) {
                if (!head.reads(query, other)) dot = -infinity();
            });

        UNROLL for (int r = 0; r < ROWS; ++r) {
            float most = highest[r];
            UNROLL for (float dot : weights[r]) most = fmaxf(most, dot);
            most = max_lanes<Tiles::LANES>(most);
            const float shrink = quick_exp2((highest[r] - most) * to_power), offset = most * to_power;
            highest[r] = most;
            totals[r] *= shrink;
            tiles.scale(sums, r, shrink);
            UNROLL for (float& cell : weights[r]) totals[r] += cell = quick_exp2(cell * to_power - offset);
        }
        if (args.dropout.threshold != 0 || args.dropout.scale != 1.0f)
            for_each_pair([&](float& weight, int query, int other) { weight *= head.kept(query, other); });
        tiles.mix(sums, weights, values, count);
    }
    if (top >= head.end) return;
    UNROLL for (int r = 0; r < ROWS; ++r) {
        tiles.scale(sums, r, 1.0f / sum_lanes<Tiles::LANES>(totals[r]));
        tiles.store(sums, r, head.of(args.out, QUERIES), head.first + Tiles::row(r), head.end);
    }
}

}  // namespace attention

LEAN_KERNEL(attention_bf16, attention::BLOCK, SelfAttentionArgs, 3) { attention::tensor_forward<Bf16>(args); }
LEAN_KERNEL(attention_f16, attention::BLOCK, SelfAttentionArgs, 3) { attention::tensor_forward<F16>(args); }
