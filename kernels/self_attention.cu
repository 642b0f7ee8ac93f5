// Self-attention in which no score outlives its tile: forward in f32, and backward in every format. The backward pass
// is two kernels that each compute the scores again, one by queries and one by keys, so that no two blocks add to one
// gradient.
#include <attention.cuh>

namespace attention {

// A softmax over keys that come a tile at a time. `total` is this lane's share.
template <class Tiles>
struct RunningSoftmax {
    // Finite, since a window may hide all of a tile's keys from a query.
    float highest = -3e38f, total = 0.0f;

    // Turns scores into weights, and gives the factor by which what was summed before must shrink.
    DEVICE float add(float (&cells)[Tiles::CELLS]) {
        float top = highest;
        UNROLL for (int c = 0; c < Tiles::CELLS; ++c) top = fmaxf(top, cells[c]);
        top = max_lanes<Tiles::LANES>(top);
        const float shrink = expf(highest - top);
        highest = top;
        total *= shrink;
        UNROLL for (int c = 0; c < Tiles::CELLS; ++c) total += cells[c] = expf(cells[c] - top);
        return shrink;
    }

    // At least 1, the highest score's weight. A row past the sequence's end has no scores, and gets 1 too.
    DEVICE float sum() const {
        const float all = sum_lanes<Tiles::LANES>(total);
        return all == 0.0f ? 1.0f : all;
    }
};

// Turns the dot products of own queries with the keys from `key` into scores.
template <class Tiles>
DEVICE void score(const Head& head, float (&cells)[Tiles::ROWS][Tiles::CELLS], int key) {
    UNROLL for (int r = 0; r < Tiles::ROWS; ++r)
        UNROLL for (int c = 0; c < Tiles::CELLS; ++c)
            cells[r][c] = head.score(cells[r][c], head.first + Tiles::row(r), key + Tiles::other(c));
}

// Fills two tiles with other rows, once every thread is done with the last.
template <class Tiles>
DEVICE void meet(const Tiles& tiles, float* first, Source first_from, float* second, Source second_from) {
    barrier();
    tiles.template load<Tiles::OTHERS>(first, first_from);
    tiles.template load<Tiles::OTHERS>(second, second_from);
    tiles.await_loads();
    barrier();
}

DEVICE void forward(const SelfAttentionArgs& args) {
    using Tiles = Exact;
    constexpr int OWN = Tiles::OWN, OTHERS = Tiles::OTHERS, ROWS = Tiles::ROWS, CELLS = Tiles::CELLS;
    const Head head(args, OWN);
    if (head.first >= head.end) return;
    Tiles tiles(args.scratch, head.size);
    float *queries = tiles.tile(OWN), *keys = tiles.tile(OTHERS), *values = tiles.tile(OTHERS);
    tiles.template load<OWN>(queries, head.input(QUERIES, head.first));
    Tiles::Sums sums;
    tiles.clear(sums);

    RunningSoftmax<Tiles> softmax[ROWS];
    for (int key = head.nearest; key < head.farthest; key += OTHERS) {
        meet(tiles, keys, head.input(KEYS, key), values, head.input(VALUES, key));
        float weights[ROWS][CELLS];
        tiles.dots(weights, queries, keys);
        score<Tiles>(head, weights, key);
        UNROLL for (int r = 0; r < ROWS; ++r) {
            tiles.scale(sums, r, softmax[r].add(weights[r]));
            UNROLL for (int c = 0; c < CELLS; ++c)
                weights[r][c] *= head.kept(head.first + Tiles::row(r), key + Tiles::other(c));
        }
        tiles.mix(sums, weights, values);
    }
    UNROLL for (int r = 0; r < ROWS; ++r) {
        const int query = head.first + Tiles::row(r);
        tiles.scale(sums, r, 1.0f / softmax[r].sum());
        tiles.store(sums, r, head.of(args.out, QUERIES), query, head.end);
    }
}

// Goes over the keys twice: for the statistics, and then for the queries' gradient.
template <class Tiles>
DEVICE void backward_by_queries(const SelfAttentionArgs& args) {
    constexpr int OWN = Tiles::OWN, OTHERS = Tiles::OTHERS, ROWS = Tiles::ROWS, CELLS = Tiles::CELLS;
    const Head head(args, OWN);
    if (head.first >= head.end) return;
    Tiles tiles(args.scratch, head.size);
    float *queries = tiles.tile(OWN), *d_out = tiles.tile(OWN), *keys = tiles.tile(OTHERS), *values = tiles.tile(OTHERS);
    tiles.template load<OWN>(queries, head.input(QUERIES, head.first));
    tiles.template load<OWN>(d_out, head.d_out(head.first));
    typename Tiles::Sums sums;
    tiles.clear(sums);

    RunningSoftmax<Tiles> softmax[ROWS];
    float log_total[ROWS] = {}, mean[ROWS] = {};
    const int steps = (head.farthest - head.nearest + OTHERS - 1) / OTHERS;
    for (int step = 0; step < 2 * steps; ++step) {
        const int key = head.nearest + (step < steps ? step : step - steps) * OTHERS;
        if (step == 0 || steps > 1) meet(tiles, keys, head.input(KEYS, key), values, head.input(VALUES, key));
        if (Tiles::is_idle(head.end - head.first)) continue;
        float scores[ROWS][CELLS], d_weights[ROWS][CELLS];
        tiles.dots(scores, queries, keys, head.end - key);
        score<Tiles>(head, scores, key);
        tiles.dots(d_weights, d_out, values, head.end - key);
        UNROLL for (int r = 0; r < ROWS; ++r) {
            UNROLL for (int c = 0; c < CELLS; ++c)
                d_weights[r][c] *= head.kept(head.first + Tiles::row(r), key + Tiles::other(c));
            if (step < steps) {
                mean[r] *= softmax[r].add(scores[r]);
                UNROLL for (int c = 0; c < CELLS; ++c) mean[r] += scores[r][c] * d_weights[r][c];
                continue;
            }
            if (step == steps) {
                const float total = softmax[r].sum();
                log_total[r] = softmax[r].highest + logf(total);
                mean[r] = sum_lanes<Tiles::LANES>(mean[r]) / total;
            }
            UNROLL for (int c = 0; c < CELLS; ++c)
                scores[r][c] = expf(scores[r][c] - log_total[r]) * (d_weights[r][c] - mean[r]) * args.scale;
        }
        if (step >= steps) tiles.mix(sums, scores, keys, head.end - key);
    }
    UNROLL for (int r = 0; r < ROWS; ++r) {
        const int query = head.first + Tiles::row(r);
        tiles.store(sums, r, head.of(args.d_qkv, QUERIES), query, head.end);
        if (query >= head.end || Tiles::other(0) != 0) continue;
        head.statistics(query)[0] = log_total[r], head.statistics(query)[1] = mean[r];
    }
}

template <class Tiles>
DEVICE void backward_by_keys(const SelfAttentionArgs& args) {
    constexpr int OWN = Tiles::OWN, OTHERS = Tiles::OTHERS, ROWS = Tiles::ROWS, CELLS = Tiles::CELLS;
    const Head head(args, OWN);
    if (head.first >= head.end) return;
    Tiles tiles(args.scratch, head.size);
    float *keys = tiles.tile(OWN), *values = tiles.tile(OWN), *queries = tiles.tile(OTHERS), *d_out = tiles.tile(OTHERS);
    tiles.template load<OWN>(keys, head.input(KEYS, head.first));
    tiles.template load<OWN>(values, head.input(VALUES, head.first));
    typename Tiles::Sums d_keys, d_values;
    tiles.clear(d_keys);
    tiles.clear(d_values);

    for (int first = head.nearest; first < head.farthest; first += OTHERS) {
        meet(tiles, queries, head.input(QUERIES, first), d_out, head.d_out(first));
        if (Tiles::is_idle(head.end - head.first)) continue;
        float weights[ROWS][CELLS], d_scores[ROWS][CELLS];
        tiles.dots(weights, keys, queries);
        tiles.dots(d_scores, values, d_out);
        UNROLL for (int c = 0; c < CELLS; ++c) {
            const int query = first + Tiles::other(c);
            const float* statistics = head.statistics(smaller(query, head.end - 1));
            const float log_total = statistics[0], mean = statistics[1];
            UNROLL for (int r = 0; r < ROWS; ++r) {
                const int key = head.first + Tiles::row(r);
                const float probability = expf(head.score(weights[r][c], query, key) - log_total);
                const float kept = head.kept(query, key);
                weights[r][c] = probability * kept;
                d_scores[r][c] = probability * (d_scores[r][c] * kept - mean) * args.scale;
                if (args.bias.given() && query < head.end && key < head.end) head.bias(query, key) = d_scores[r][c];
            }
        }
        tiles.mix(d_keys, d_scores, queries);
        tiles.mix(d_values, weights, d_out);
    }
    UNROLL for (int r = 0; r < ROWS; ++r) {
        const int key = head.first + Tiles::row(r);
        tiles.store(d_keys, r, head.of(args.d_qkv, KEYS), key, head.end);
        tiles.store(d_values, r, head.of(args.d_qkv, VALUES), key, head.end);
    }
}

// Both take 64 keys at a time. The pass by keys holds two sums, and so has registers for only 32 queries.
template <class Format>
using ByQueries = Tensor<Format, 64>;
template <class Format>
using ByKeys = Tensor<Format, 32>;

}  // namespace attention

KERNEL(attention_f32, attention::BLOCK, SelfAttentionArgs) {
    attention::forward(args);
}
KERNEL(attention_by_queries_f32, attention::BLOCK, SelfAttentionArgs) {
    attention::backward_by_queries<attention::Exact>(args);
}
KERNEL(attention_by_queries_bf16, attention::BLOCK, SelfAttentionArgs) {
    attention::backward_by_queries<attention::ByQueries<Bf16>>(args);
}
KERNEL(attention_by_queries_f16, attention::BLOCK, SelfAttentionArgs) {
    attention::backward_by_queries<attention::ByQueries<F16>>(args);
}
KERNEL(attention_by_keys_f32, attention::BLOCK, SelfAttentionArgs) {
    attention::backward_by_keys<attention::Exact>(args);
}
KERNEL(attention_by_keys_bf16, attention::BLOCK, SelfAttentionArgs) {
    attention::backward_by_keys<attention::ByKeys<Bf16>>(args);
}
KERNEL(attention_by_keys_f16, attention::BLOCK, SelfAttentionArgs) {
    attention::backward_by_keys<attention::ByKeys<F16>>(args);
}
