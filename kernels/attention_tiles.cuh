// The two products of attention, in f32 and on the tensor cores, behind one interface.
//
// A block holds OWN rows of one head of one sequence, and meets the sequence's rows OTHERS at a time. Of the products
// of own rows with others, a thread has ROWS × CELLS, and LANES neighbouring lanes share a row.
#pragma once

#include <float_view.cuh>
#include <mma_operands.cuh>

namespace attention {

constexpr int BLOCK = 128;

// Rows `first` to `end` of a head's columns. In a tile, zeros follow them.
struct Source {
    FloatView view;
    int first, end;
};

struct Exact {
    static constexpr int OWN = 16, OTHERS = 32, ROWS = 4, CELLS = 1, LANES = WARP;
    using Sums = float*;

    // An odd stride puts the rows that a warp reads together in different banks.
    const int size, stride;
    float* scratch;
    float* const weights;

    DEVICE Exact(const Scratch& memory, int head_size)
        : size(head_size), stride(head_size | 1), scratch(memory.start()), weights(take(scratch, OWN * OTHERS)) {}

    static DEVICE int row(int r) { return warp_index() * ROWS + r; }
    static DEVICE int other(int) { return lane_index(); }
    // `mix` has barriers, so no warp may sit out.
    static DEVICE bool is_idle(int) { return false; }

    DEVICE float* tile(int rows) { return take(scratch, rows * stride); }

    template <int COUNT>
    DEVICE void load(float* tile, Source from) const {
        for (int i = warp_index(); i < COUNT; i += BLOCK / WARP)
            for (int c = lane_index(); c < size; c += WARP)
                tile[i * stride + c] = from.first + i < from.end ? from.view[from.first + i][c] : 0.0f;
    }

    DEVICE void await_loads() const {}

    DEVICE void dots(float (&to)[ROWS][CELLS], const float* own, const float* others, int = OTHERS) const {
        UNROLL for (int r = 0; r < ROWS; ++r) to[r][0] = 0.0f;
        for (int c = 0; c < size; ++c) {
            const float value = others[lane_index() * stride + c];
            UNROLL for (int r = 0; r < ROWS; ++r) to[r][0] += own[row(r) * stride + c] * value;
        }
    }

    DEVICE void clear(Sums& sums) {
        sums = tile(OWN);
        for (int c = lane_index(); c < size; c += WARP)
            UNROLL for (int r = 0; r < ROWS; ++r) sums[row(r) * stride + c] = 0.0f;
    }

    DEVICE void scale(Sums& sums, int r, float factor) const {
        for (int c = lane_index(); c < size; c += WARP) sums[row(r) * stride + c] *= factor;
    }

    // sums += by · others, with a lane for each column.
    DEVICE void mix(Sums& sums, const float (&by)[ROWS][CELLS], const float* others, int = OTHERS) const {
        UNROLL for (int r = 0; r < ROWS; ++r) weights[row(r) * OTHERS + lane_index()] = by[r][0];
        barrier();
        for (int c = lane_index(); c < size; c += WARP) {
            float mixed[ROWS] = {};
            for (int j = 0; j < OTHERS; ++j) {
                const float value = others[j * stride + c];
                UNROLL for (int r = 0; r < ROWS; ++r) mixed[r] += weights[row(r) * OTHERS + j] * value;
            }
            UNROLL for (int r = 0; r < ROWS; ++r) sums[row(r) * stride + c] += mixed[r];
        }
        barrier();
    }

    DEVICE void store(const Sums& sums, int r, const FloatView& to, int to_row, int end) const {
        for (int c = lane_index(); c < size && to_row < end; c += WARP) to[to_row][c] = sums[row(r) * stride + c];
    }
};

// For heads of at most SIZE, which are filled up with zeros. A warp has 16 own rows, and meets MET others at a time.
template <class Format, int MET>
struct Tensor {
    static constexpr int OWN = 64, OTHERS = MET, ROWS = 2, CELLS = MET / 4, LANES = 4, SIZE = 64;
    // In words. Rows of 144 bytes put the eight rows of an ldmatrix in different banks.
    static constexpr int STRIDE = SIZE / 2 + 4;
    using Sums = float[SIZE / 8][4];

    const int size;
    float* scratch;

    DEVICE Tensor(const Scratch&, int head_size) : size(head_size), scratch(dynamic_shared()) {}

    static DEVICE int row(int r) { return warp_index() * 16 + lane_index() / 4 + 8 * r; }
    static DEVICE int other(int cell) { return cell / 2 * 8 + lane_index() % 4 * 2 + cell % 2; }
    static DEVICE bool is_idle(int own_rows) { return warp_index() * 16 >= own_rows; }

    DEVICE float* tile(int rows) { return take(scratch, rows * STRIDE); }

    // Values in 16 bits are only on their way until `await_loads`. Others are rounded here.
    template <int COUNT>
    DEVICE void load(float* tile, Source from) const {
        if (from.view.is_half()) {
            constexpr int PER_ROW = SIZE / 8, STEP = BLOCK / PER_ROW;
            const int word = thread_index() % PER_ROW * 4, top = thread_index() / PER_ROW;
            UNROLL for (int i = 0; i < COUNT / STEP; ++i) {
                const int row = top + i * STEP;
                float* to = tile + row * STRIDE + word;
                if (from.first + row < from.end && 2 * word < size) copy_async(to, from.view[from.first + row] + word);
                else store4(to, {});
            }
            return;
        }
        constexpr int PER_ROW = SIZE / 4, STEP = BLOCK / PER_ROW, AT_ONCE = 4;
        const int c = thread_index() % PER_ROW * 4;
        ROLLED for (int top = thread_index() / PER_ROW; top < COUNT; top += AT_ONCE * STEP) {
            float4 values[AT_ONCE];
            UNROLL for (int i = 0; i < AT_ONCE; ++i) {
                const int source = from.first + top + i * STEP;
                values[i] = read4(from.view[source] + c, source < from.end ? size - c : 0);
            }
            UNROLL for (int i = 0; i < AT_ONCE; ++i)
                write_cast<Format>(reinterpret_cast<unsigned*>(tile) + (top + i * STEP) * STRIDE + c / 2, 4, values[i]);
        }
    }

    // A barrier must follow.
    DEVICE void await_loads() const {
        commit_copies();
        wait_copies<0>();
    }

    // Of the other rows only the first `count` matter, here and in `mix`.
    DEVICE void dots(float (&to)[ROWS][CELLS], const float* own, const float* others, int count = MET) const {
        const int lane = lane_index();
        float sums[MET / 8][4] = {};
        UNROLL for (int k = 0; k < SIZE / 2; k += 8) {
            if (2 * k >= size) break;
            unsigned a[4], b[4];
            load_matrices(a, own + (warp_index() * 16 + lane % 16) * STRIDE + k + lane / 16 * 4);
            UNROLL for (int j = 0; j < MET / 8; j += 2) {
                if (8 * j >= count) break;
                load_matrices(b, others + (8 * (j + lane / 16) + lane % 8) * STRIDE + k + lane / 8 % 2 * 4);
                Format::mma(sums[j], a, b[0], b[1]);
                Format::mma(sums[j + 1], a, b[2], b[3]);
            }
        }
        UNROLL for (int r = 0; r < ROWS; ++r)
            UNROLL for (int cell = 0; cell < CELLS; ++cell) to[r][cell] = sums[cell / 2][2 * r + cell % 2];
    }

    DEVICE void clear(Sums& sums) const {
        UNROLL for (int j = 0; j < SIZE / 8; ++j) sums[j][0] = sums[j][1] = sums[j][2] = sums[j][3] = 0.0f;
    }

    DEVICE void scale(Sums& sums, int r, float factor) const {
        UNROLL for (int j = 0; j < SIZE / 8; ++j) sums[j][2 * r] *= factor, sums[j][2 * r + 1] *= factor;
    }

    // The sums of one product lie in the lanes just as the next wants its left factor.
    DEVICE void mix(Sums& sums, const float (&by)[ROWS][CELLS], const float* others, int count = MET) const {
        const int lane = lane_index();
        UNROLL for (int k = 0; k < MET / 16; ++k) {
            if (16 * k >= count) break;
            unsigned a[4], b[4];
            UNROLL for (int i = 0; i < 4; ++i)
                a[i] = Format::pack(by[i % 2][4 * k + i / 2 * 2], by[i % 2][4 * k + i / 2 * 2 + 1]);
            UNROLL for (int j = 0; j < SIZE / 8; j += 2) {
                if (8 * j >= size) break;
                load_matrices_transposed(b, others + (16 * k + lane % 16) * STRIDE + 4 * (j + lane / 16));
                Format::mma(sums[j], a, b[0], b[1]);
                Format::mma(sums[j + 1], a, b[2], b[3]);
            }
        }
    }

    // All lanes call this, also for a row past the `end`.
    DEVICE void store(const Sums& sums, int r, const FloatView& to, int row, int end) const {
        UNROLL for (int j = 0; j < SIZE / 8; j += 2) {
            if (8 * j >= size) break;
            const float4 values = four_in_a_row(sums[j], sums[j + 1], r);
            if (row < end) to.write(row, 8 * j + first_of_four(), values);
        }
    }
};

}  // namespace attention
