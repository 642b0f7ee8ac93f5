// The product of a recurrent weight with the states of a few sequences, which a block makes at every step.
//
// Its time goes on reading the weight. So the weight is packed as the lanes read it, in 16 bits if the precision
// allows, and as much of it as fits stays in shared memory for all steps. The rest comes from L2.
#pragma once

#include <common.cuh>

namespace recurrence {

constexpr int BLOCK = 512, WARPS = BLOCK / WARP;
// The rows of a tile, and the floats of a piece: what one step of the depth takes of a tile, 16 bytes for each lane.
constexpr int TILE = 16, PIECE = 4 * WARP;
// The tiles that a warp takes together, of a weight with many rows. Of other weights it takes one.
constexpr int BUNDLE = 4;

enum Format : int { IN_F32, IN_BF16, IN_F16 };

// A stack of equal matrices, such as a GRU's three gates, or its transpose, filled up with zeros.
struct Packed {
    // [bundles, steps, tiles of a bundle, PIECE]
    float* pieces;
    Format format;
    // Each matrix starts `spacing` rows after the one before.
    int tiles, steps, spacing;
    // The first steps, which a block keeps in its scratch memory.
    int resident;
    // The length of an operand, and the tiles in a bundle.
    int depth, bundle;
};

// A lane's part of a piece, where `at(row, depth)` gives the values of the piece's tile.
template <class At>
DEVICE float4 pack_piece(Format format, int step, int lane, At at) {
    // An mma's depth may be taken in any order: a lane gets four neighbours, which it also loads of a state.
    const auto words = [&](auto word) { return float4{word(0), word(1), word(2), word(3)}; };
    if (format == IN_F32) return words([&](int i) { return at(lane % TILE, 8 * step + lane / TILE * 4 + i); });
    return words([&](int i) {
        const int row = lane / 4 + i % 2 * 8, depth = 16 * step + lane % 4 * 4 + i / 2 * 2;
        const float low = at(row, depth), high = at(row, depth + 1);
        return float_from_bits(format == IN_BF16 ? Bf16::pack(low, high) : F16::pack(low, high));
    });
}

// A vector for each slot of a block.
struct Vectors {
    float* data;
    int stride;

    DEVICE Vectors(float*& scratch, int slots, int floats) : data(take(scratch, slots * floats)), stride(floats) {}
    DEVICE float* operator[](int slot) const { return data + slot * stride; }
};

// In f32 a piece is 8 deep: a lane has four values of one row.
template <int TILES, int COUNT>
struct ExactSums {
    static constexpr int SLOTS = COUNT, DEPTH = 8, AHEAD = COUNT == 1 ? (TILES == 1 ? 6 : 2) : (TILES == 1 ? 2 : 1);
    const float* x[SLOTS];
    float sums[TILES][SLOTS] = {};

    DEVICE ExactSums(const float* operand, int stride, int slots, unsigned lane) {
        UNROLL for (int slot = 0; slot < SLOTS; ++slot)
            x[slot] = operand + smaller(slot, slots - 1) * stride + lane / TILE * 4;
    }

    DEVICE void add(const float4 (&pieces)[TILES], int first, int step) {
        UNROLL for (int slot = 0; slot < SLOTS; ++slot) {
            const float4 v = load4(x[slot] + first * DEPTH + step * DEPTH);
            UNROLL for (int tile = 0; tile < TILES; ++tile) {
                const float4 w = pieces[tile];
                sums[tile][slot] = sums[tile][slot] + w.x * v.x + w.y * v.y + w.z * v.z + w.w * v.w;
            }
        }
    }

    DEVICE void store(float* out, int stride, int slots, unsigned lane) const {
        UNROLL for (int slot = 0; slot < SLOTS; ++slot)
            UNROLL for (int tile = 0; tile < TILES; ++tile) {
                const float sum = sums[tile][slot] + shuffle_xor(sums[tile][slot], TILE);
                if (slot < slots && lane < TILE) out[slot * stride + tile * TILE + lane] = sum;
            }
    }
};

// The first 8 significant bits, which both 16-bit formats hold.
DEVICE float leading(float value) { return float_from_bits((bits_of(value) + 0x8000u) & 0xffff0000u); }

// In 16 bits a piece is the `a` of one mma, whose eight columns are slots. The tensor cores have time to spare, so a
// state goes in as the sum of two terms, and keeps 16 significant bits.
template <int TILES, class Half>
struct TensorSums {
    static constexpr int SLOTS = 8, DEPTH = 16, AHEAD = TILES == 1 ? 6 : 2;
    const float* x;
    bool filled;
    // A lone tile sums the two terms apart, so that its mma need not wait for each other.
    float sums[TILES == 1 ? 2 : TILES][4] = {};

    DEVICE TensorSums(const float* terms, int stride, int slots, unsigned lane)
        : x(terms + (lane / 4 * stride + lane % 4 * 4)), filled(static_cast<int>(lane / 4) < slots) {}

    // Four values as the `b` of two mma.
    static DEVICE float4 split(float4 v) {
        const auto pair = [](float first, float second) { return float_from_bits(Half::pack(first, second)); };
        const float4 top = {leading(v.x), leading(v.y), leading(v.z), leading(v.w)};
        return {pair(top.x, top.y), pair(top.z, top.w), pair(v.x - top.x, v.y - top.y), pair(v.z - top.z, v.w - top.w)};
    }

    DEVICE void add(const float4 (&pieces)[TILES], int first, int step) {
        const float4 b = filled ? load4(x + first * DEPTH + step * DEPTH) : float4{};
        const auto multiply = [&](float(&to)[4], float4 w, float first_pair, float second_pair) {
            const unsigned a[4] = {bits_of(w.x), bits_of(w.y), bits_of(w.z), bits_of(w.w)};
            Half::mma(to, a, bits_of(first_pair), bits_of(second_pair));
        };
        UNROLL for (int tile = 0; tile < TILES; ++tile) multiply(sums[tile], pieces[tile], b.x, b.y);
        UNROLL for (int tile = 0; tile < TILES; ++tile) multiply(sums[TILES == 1 ? 1 : tile], pieces[tile], b.z, b.w);
    }

    DEVICE void store(float* out, int stride, int slots, unsigned lane) const {
        UNROLL for (int odd = 0; odd < 2; ++odd) {
            const int slot = lane % 4 * 2 + odd;
            float* to = out + slot * stride + lane / 4;
            UNROLL for (int i = 0; i < 2 * TILES; ++i) {
                const int value = i % 2 * 2 + odd;
                if (slot < slots) to[8 * i] = TILES == 1 ? sums[0][value] + sums[1][value] : sums[i / 2][value];
            }
        }
    }
};

// Adds AHEAD steps at a time, all loaded before any is used, for as long as there are so many before `end`.
// No load is under a condition: ptxas would keep its registers busy from the kernel's start.
template <int TILES, int AHEAD, class Sums>
DEVICE void add_steps(Sums& sums, const float*& from, int& step, int end) {
    ROLLED for (; step + AHEAD <= end; step += AHEAD, from += AHEAD * TILES * PIECE) {
        float4 pieces[AHEAD][TILES];
        UNROLL for (int i = 0; i < AHEAD; ++i)
            UNROLL for (int tile = 0; tile < TILES; ++tile) pieces[i][tile] = load4(from + (i * TILES + tile) * PIECE);
        UNROLL for (int i = 0; i < AHEAD; ++i) sums.add(pieces[i], step, i);
    }
}

// A weight as one block holds it.
struct BlockWeight {
    const Packed& packed;
    const float* pieces;
    float* resident;

    // `weight` may be any with the layout of the pieces. The block must pass a barrier before it multiplies.
    DEVICE BlockWeight(const Packed& weight, const float* own_pieces, float*& scratch)
        : packed(weight), pieces(own_pieces), resident(take(scratch, weight.resident * weight.tiles * PIECE)) {
        constexpr int AHEAD = 8;
        const int count = packed.resident * packed.bundle;
        ROLLED for (int bundle = warp_index(); count > 0 && bundle * packed.bundle < packed.tiles; bundle += WARPS) {
            const float* from = pieces + bundle * packed.steps * packed.bundle * PIECE + 4 * lane_index();
            float* to = resident + bundle * count * PIECE + 4 * lane_index();
            ROLLED for (int first = 0; first < count; first += AHEAD, from += AHEAD * PIECE, to += AHEAD * PIECE) {
                float4 moved[AHEAD];
                UNROLL for (int i = 0; i < AHEAD; ++i) moved[i] = load4(from + smaller(i, count - first - 1) * PIECE);
                UNROLL for (int i = 0; i < AHEAD; ++i) store4(to + smaller(i, count - first - 1) * PIECE, moved[i]);
            }
        }
    }

    // A weight of which nothing is resident.
    DEVICE explicit BlockWeight(const Packed& weight) : packed(weight), pieces(weight.pieces), resident(nullptr) {}

    // A weight that is all resident, in bundles of one tile, and which the block packs from `at(row, depth)`.
    template <class At>
    DEVICE BlockWeight(const Packed& weight, float*& scratch, At at)
        : packed(weight), pieces(nullptr), resident(take(scratch, weight.steps * weight.tiles * PIECE)) {
        ROLLED for (int piece = warp_index(); piece < packed.tiles * packed.steps; piece += WARPS) {
            const auto in_tile = [&](int row, int depth) { return at(piece / packed.steps * TILE + row, depth); };
            store4(resident + piece * PIECE + 4 * lane_index(),
                   pack_piece(packed.format, piece % packed.steps, lane_index(), in_tile));
        }
    }

    // The strides keep the lanes of a load, and of a store, in different banks. An operand has room for its terms.
    DEVICE Vectors take_operand(float*& scratch, int slots) const {
        return {scratch, slots, (packed.format == IN_F32 ? 1 : 2) * packed.depth | 16};
    }
    DEVICE Vectors take_product(float*& scratch, int slots) const { return {scratch, slots, packed.tiles * TILE + 4}; }

    // product[slot] = weight · operand[slot], by the whole block, which must pass a barrier before it reads that.
    // TILES is the size of its bundles.
    template <int TILES>
    DEVICE void multiply(const Vectors& operand, const Vectors& product, int slots) const {
        if (packed.format == IN_BF16) split_and_run<TILES, TensorSums<TILES, Bf16>>(operand, product, slots);
        else if (packed.format == IN_F16) split_and_run<TILES, TensorSums<TILES, F16>>(operand, product, slots);
        else if (slots == 1) run<TILES, ExactSums<TILES, 1>>(operand.data, operand.stride, product, slots);
        else run<TILES, ExactSums<TILES, 4>>(operand.data, operand.stride, product, slots);
    }

    template <int TILES, class Sums>
    DEVICE void split_and_run(const Vectors& operand, const Vectors& product, int slots) const {
        constexpr int SHARING = 128;
        const unsigned thread = opaque(thread_index());
        ROLLED for (int slot = thread / SHARING; slot < slots; slot += BLOCK / SHARING)
            ROLLED for (int k = thread % SHARING * 4; k < packed.depth; k += SHARING * 4)
                store4(operand[slot] + packed.depth + k, Sums::split(load4(operand[slot] + k)));
        barrier();
        run<TILES, Sums>(operand.data + packed.depth, operand.stride, product, slots);
    }

    template <int TILES, class Sums>
    DEVICE void run(const float* operand, int stride, const Vectors& product, int slots) const {
        const unsigned thread = opaque(thread_index()), lane = thread % WARP;
        const int bundles = packed.tiles / TILES;
        for (int bundle = thread / WARP, slot = 0;; bundle += WARPS) {
            while (bundle >= bundles) bundle -= bundles, slot += Sums::SLOTS;
            if (slot >= slots) return;
            Sums sums(operand + slot * stride, stride, slots - slot, lane);
            // Every other warp starts with the steps that are not resident, so shared memory and L2 are busy at once.
            ROLLED for (int turn = 0; turn < 2; ++turn) {
                const bool streamed = (bundle + turn) % 2;
                int step = streamed ? packed.resident : 0;
                const int end = streamed ? packed.steps : packed.resident;
                const float* from = (streamed ? pieces : resident) + ((bundle * end + step) * TILES * PIECE + 4 * lane);
                add_steps<TILES, Sums::AHEAD>(sums, from, step, end);
                if (Sums::AHEAD > 3) add_steps<TILES, 2>(sums, from, step, end);
                if (Sums::AHEAD > 1) add_steps<TILES, 1>(sums, from, step, end);
            }
            sums.store(product[slot] + bundle * TILES * TILE, product.stride, slots - slot, lane);
        }
    }
};

}  // namespace recurrence
