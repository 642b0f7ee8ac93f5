// What the passes of self-attention share.
#pragma once

#include <attention_tiles.cuh>
#include <rotary.cuh>

struct SelfAttentionArgs {
    // In the backward pass `out` is the output's gradient. Only the tensor cores' kernels take 16 bits, and only if a
    // head's size is a multiple of 8.
    FloatView qkv, out, d_qkv;
    // For each query and head, ln Σ exp score, and the mean of the probabilities' gradients under the probabilities.
    View statistics;
    // If given, it is added to the scores before they are scaled. The pass by keys replaces it by its gradient.
    View bias;
    // If given, the tensor cores' forward pass turns the queries and the keys as it reads them.
    Rotary rotary;
    const int* offsets;
    Scratch scratch;
    Dropout dropout;
    // A query reads the keys that are at most `window` away.
    int heads, longest, tiles, window;
    float scale;
};

namespace attention {

enum Part { QUERIES, KEYS, VALUES };

// A block's place: one head, the sequence from `start` to `end`, and its own rows from `first`. They meet the other
// rows from `nearest` to `farthest`.
struct Head {
    const SelfAttentionArgs& args;
    int index, size, start, end, first, nearest, farthest;

    DEVICE Head(const SelfAttentionArgs& given, int own) : args(given) {
        const int sequence = block_index() / args.tiles / args.heads;
        index = block_index() / args.tiles % args.heads;
        size = args.out.cols / args.heads;
        start = args.offsets[sequence], end = args.offsets[sequence + 1];
        first = start + block_index() % args.tiles * own;
        nearest = larger(start, first - args.window), farthest = smaller(end, first + own + args.window);
    }

    DEVICE FloatView of(const FloatView& all, Part part) const {
        return all.columns(part * args.out.cols + index * size, size);
    }
    DEVICE Source input(Part part, int from) const { return {of(args.qkv, part), from, end}; }
    DEVICE Source d_out(int from) const { return {of(args.out, QUERIES), from, end}; }
    DEVICE float* statistics(int query) const { return args.statistics[query] + 2 * index; }
    DEVICE float& bias(int query, int key) const { return args.bias[query][index * args.longest + key - start]; }

    DEVICE bool reads(int query, int key) const {
        return query < end && key < end && key <= query + args.window && query <= key + args.window;
    }

    // The score of a pair from its dot product, or −∞ if the query does not read the key.
    DEVICE float score(float dot, int query, int key) const {
        if (!reads(query, key)) return -infinity();
        return (args.bias.given() ? dot + bias(query, key) : dot) * args.scale;
    }

    DEVICE float kept(int query, int key) const {
        if (args.dropout.threshold == 0) return args.dropout.scale;
        return args.dropout.factor((static_cast<unsigned>(query) * args.heads + index) * args.longest + (key - start));
    }
};

}  // namespace attention
