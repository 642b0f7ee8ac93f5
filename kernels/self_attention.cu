// Self-attention with a running softmax, so that no score outlives its tile of 32 keys.
// A block takes 16 queries of one head of one sequence, and a warp four of those.
#include <common.cuh>

namespace attention {
constexpr int BLOCK = 128, QUERIES = 16, KEYS = WARP, PER_WARP = QUERIES / (BLOCK / WARP);
}

struct SelfAttentionArgs {
    View qkv, out;
    const int* offsets;
    Scratch scratch;
    Dropout dropout;
    int heads, longest;
};

KERNEL(self_attention, attention::BLOCK, SelfAttentionArgs) {
    using namespace attention;
    const int tiles = (args.longest + QUERIES - 1) / QUERIES;
    const int head = block_index() / tiles % args.heads, sequence = block_index() / tiles / args.heads;
    const int start = args.offsets[sequence], end = args.offsets[sequence + 1];
    const int first_query = start + block_index() % tiles * QUERIES;
    if (first_query >= end) return;

    const int width = args.out.cols, size = width / args.heads, column = head * size;
    const int lane = lane_index(), mine = warp_index() * PER_WARP;
    // An odd stride puts the keys that a warp reads together in different banks.
    const int key_stride = size | 1;
    float* scratch = args.scratch.start();
    float* queries = take(scratch, QUERIES * size);
    float* sums = take(scratch, QUERIES * size);
    float* keys = take(scratch, KEYS * key_stride);
    float* values = take(scratch, KEYS * size);
    float* weights = take(scratch, QUERIES * KEYS);

    // Queries past the end repeat the last one, and are never stored.
    const float scale = 1.0f / sqrtf(static_cast<float>(size));
    float highest[PER_WARP], total[PER_WARP];
    UNROLL for (int q = 0; q < PER_WARP; ++q) {
        highest[q] = -infinity();
        total[q] = 0.0f;
        for (int c = lane; c < size; c += WARP) {
            queries[(mine + q) * size + c] = args.qkv[smaller(first_query + mine + q, end - 1)][column + c];
            sums[(mine + q) * size + c] = 0.0f;
        }
    }

    for (int first_key = start; first_key < end; first_key += KEYS) {
        const int count = smaller(KEYS, end - first_key);
        for (int j = warp_index(); j < count; j += BLOCK / WARP) {
            for (int c = lane; c < size; c += WARP) {
                keys[j * key_stride + c] = args.qkv[first_key + j][width + column + c];
                values[j * size + c] = args.qkv[first_key + j][2 * width + column + c];
            }
        }
        barrier();

        // A lane for each key.
        float scores[PER_WARP] = {}, shrink[PER_WARP];
        if (lane < count) {
            for (int c = 0; c < size; ++c) {
                const float key = keys[lane * key_stride + c];
                UNROLL for (int q = 0; q < PER_WARP; ++q) scores[q] += queries[(mine + q) * size + c] * key;
            }
        }
        UNROLL for (int q = 0; q < PER_WARP; ++q) {
            const float score = lane < count ? scores[q] * scale : -infinity();
            const float top = fmaxf(highest[q], max_lanes(score));
            const float weight = expf(score - top);
            shrink[q] = expf(highest[q] - top);
            highest[q] = top;
            total[q] = total[q] * shrink[q] + weight;
            const unsigned row = first_query + mine + q;
            const unsigned index = (row * args.heads + head) * args.longest + (first_key - start + lane);
            weights[(mine + q) * KEYS + lane] = weight * args.dropout.factor(index);
        }
        barrier();

        // A lane for each column.
        for (int c = lane; c < size; c += WARP) {
            float mixed[PER_WARP] = {};
            for (int j = 0; j < count; ++j) {
                const float value = values[j * size + c];
                UNROLL for (int q = 0; q < PER_WARP; ++q) mixed[q] += weights[(mine + q) * KEYS + j] * value;
            }
            UNROLL for (int q = 0; q < PER_WARP; ++q)
                sums[(mine + q) * size + c] = sums[(mine + q) * size + c] * shrink[q] + mixed[q];
        }
        barrier();
    }

    UNROLL for (int q = 0; q < PER_WARP; ++q) {
        const float share = 1.0f / sum_lanes(total[q]);
        const int row = first_query + mine + q;
        if (row >= end) continue;
        for (int c = lane; c < size; c += WARP) args.out[row][column + c] = sums[(mine + q) * size + c] * share;
    }
}
