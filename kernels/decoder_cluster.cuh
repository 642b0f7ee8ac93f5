// An attending decoder spread over a cluster, which walks up to eight sequences with nothing but its inputs and
// outputs outside shared memory.
//
// Each member has an eighth of the units, and with them their rows of the weight and their columns of the keys and
// values. A member writes only its own memory, and reads the others' after a barrier of the cluster.
#pragma once

#include <decoder.cuh>

namespace recurrence {

constexpr int MEMBERS = 8;
// A slot has two warps. In the first a lane has a unit, and in the second a label.
constexpr int SLOTS = WARPS / 2;
// What all members know of a slot, the one of its number writes out.
static_assert(SLOTS <= MEMBERS);

template <class Run>
struct ClusterArgs {
    Runs<Run> runs;
    // The first sequence of each group, and then their number. A cluster takes one run of one group.
    const int* groups;
};

// A member's part of some things. All have room for `size`, at most a warp's lanes, and the last may have fewer.
struct Share {
    int size, first, count;

    DEVICE explicit Share(int total)
        : size((total + MEMBERS - 1) / MEMBERS),
          first(cluster_rank() * size),
          count(larger(0, smaller(size, total - first))) {}
};

// What follows from these is worked out where it is used, and holds no registers through a step.
DEVICE int own_lane() { return static_cast<unsigned>(opaque(thread_index())) % WARP; }
DEVICE int own_warp() { return static_cast<unsigned>(opaque(thread_index())) / WARP; }

// Rows of this stride start in different banks.
DEVICE int odd_quads(int count) { return whole_quads(count) | 4; }

// The sum over the cluster of what each member has at `place`. It has the same bits in all of them.
DEVICE float sum_members(const float* place) {
    float terms[MEMBERS], sum = 0.0f;
    UNROLL for (int member = 0; member < MEMBERS; ++member) terms[member] = read_member(place, member);
    UNROLL for (int member = 0; member < MEMBERS; ++member) sum += terms[member];
    return sum;
}

// What a member holds in either pass. A position is a row of the group.
struct Member {
    const DecoderPass& pass;
    // `rest` is of the mixed columns after the labels'.
    Share units, labels, rest;
    int slots, first_row, positions;
    BlockBatch block;
    Vectors keys, values, context;
    // For each position: this member's term of a sum over the cluster, and the attention on it.
    float *vector, *terms, *alpha;
    int* slot_of;

    // The block must pass a barrier before it uses this.
    DEVICE Member(const DecoderPass& given, const int* group, bool runs_backward, float*& scratch)
        : pass(given),
          units(pass.units()),
          labels(pass.labels()),
          rest(pass.values.cols - 3 * pass.units() - pass.labels()),
          slots(group[1] - group[0]),
          first_row(pass.batch.offsets[group[0]]),
          positions(pass.batch.offsets[group[1]] - first_row),
          block(pass.batch, runs_backward, scratch,
                [&](int slot) { return slot < slots ? group[0] + slot : pass.batch.count; }),
          keys(scratch, positions, odd_quads(units.size)),
          values(scratch, positions, odd_quads(value_cols())),
          context(scratch, SLOTS, value_cols()),
          vector(take(scratch, WARP)),
          terms(take(scratch, positions)),
          alpha(take(scratch, positions)),
          slot_of(take_ints(scratch, positions)) {
        load(keys, pass.keys, [&](int col) { return col < units.count ? units.first + col : -1; });
        load(values, pass.values, [&](int col) { return value_column(col); });
        if (const int k = thread_index(); k < WARP) vector[k] = k < units.count ? pass.vector[0][units.first + k] : 0.0f;
        clear(context.data, vector);
        if (!has_units()) return;
        ROLLED for (int j = own_lane(); j < length(); j += WARP) slot_of[start() + j] = slot();
    }

    // This warp's slot, with its first position and its length.
    static DEVICE int slot() { return own_warp() % SLOTS; }
    static DEVICE bool has_units() { return own_warp() < SLOTS; }
    DEVICE int start() const { return block.starts[slot()] - first_row; }
    DEVICE int length() const { return block.lengths[slot()]; }

    // The member's values and contexts hold its three gates, its labels and its rest.
    DEVICE int first_label() const { return 3 * units.size; }
    DEVICE int first_rest() const { return first_label() + labels.size; }
    DEVICE int value_cols() const { return whole_quads(first_rest() + rest.size); }
    // Its weight holds its queries, its three gates, and in a pass that chooses, its labels.
    DEVICE int first_gate() const { return whole_quads(units.size); }

    // Where each of those comes from, or -1 for padding.
    DEVICE int gate_column(int col) const {
        const int gate = col / units.size, k = col % units.size;
        return gate < 3 && k < units.count ? gate * pass.units() + units.first + k : -1;
    }

    DEVICE int value_column(int col) const {
        const int label = col - first_label(), other = col - first_rest(), mixed = 3 * pass.units();
        if (label < 0) return gate_column(col);
        if (other < 0) return label < labels.count ? mixed + labels.first + label : -1;
        return other < rest.count ? mixed + pass.labels() + rest.first + other : -1;
    }

    DEVICE float weight_at(int row, int col) const {
        const int query = row < units.count ? 3 * pass.units() + units.first + row : -1;
        const int source = row < first_gate() ? query : gate_column(row - first_gate());
        return source >= 0 && col < pass.units() ? pass.unpacked[source][col] : 0.0f;
    }

    template <class Column>
    DEVICE void load(const Vectors& to, const View& from, Column column) const {
        constexpr int AHEAD = 8;
        ROLLED for (int col = own_lane(); col < to.stride; col += WARP) {
            const int source = column(col);
            ROLLED for (int first = own_warp(); first < positions; first += AHEAD * WARPS) {
                float moved[AHEAD];
                UNROLL for (int i = 0; i < AHEAD; ++i) {
                    const int j = first + i * WARPS;
                    moved[i] = source >= 0 && j < positions ? from[first_row + j][source] : 0.0f;
                }
                UNROLL for (int i = 0; i < AHEAD; ++i)
                    if (first + i * WARPS < positions) to[first + i * WARPS][col] = moved[i];
            }
        }
    }

    // terms[j] = Σ term(slot, col, four values) over row j, for the sequences that still run. Four lanes share a row.
    template <class Term>
    DEVICE void reduce_positions(int step, const Vectors& matrix, int cols, Term term) const {
        constexpr int TOGETHER = 8;
        const int lane = own_lane();
        ROLLED for (int first = own_warp() * TOGETHER; first < positions; first += WARPS * TOGETHER) {
            const int j = first + lane % TOGETHER, owner = j < positions ? slot_of[j] : 0;
            const int end = j < positions && step < block.lengths[owner] ? cols : 0;
            float sum = 0.0f;
            UNROLL_4 for (int col = lane / TOGETHER * 4; col < end; col += WARP / TOGETHER * 4)
                sum += term(owner, col, load4(matrix[j] + col));
            UNROLL for (int mask = TOGETHER; mask < WARP; mask *= 2) sum += shuffle_xor(sum, mask);
            if (end > 0 && lane < TOGETHER) terms[j] = sum;
        }
    }

    // For a sum over a slot's positions, each half of a warp takes every other one. The slot's two warps have 32
    // columns between them.
    static DEVICE int summed_column() { return own_warp() / SLOTS * (WARP / 2) + own_lane() % (WARP / 2); }
    static DEVICE int first_summed() { return own_lane() / (WARP / 2); }
    static DEVICE float join_halves(float sum) { return sum + shuffle_xor(sum, WARP / 2); }
};

}  // namespace recurrence
