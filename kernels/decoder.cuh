// What a label decoder's forward and backward passes share: their inputs, and reading a sequence's keys and values.
#pragma once

#include <recurrent.cuh>

namespace recurrence {

struct DecoderPass {
    Batch batch;
    // `weight` is `unpacked` as the kernel reads it.
    Packed weight;
    View unpacked, bias, gates, label_gates;
    // Given only under attention. Except for a cluster, the rows of `keys` and `values` are aligned, and filled up
    // with zeros to whole quads.
    View keys, vector, values;
    int backward, longest;

    DEVICE int units() const { return gates.cols / 3; }
    DEVICE int labels() const { return label_gates.rows - 1; }
    DEVICE bool attends() const { return keys.given(); }
    // The room for one step's attention, which is zero beyond the sequence's end.
    DEVICE int positions() const { return attends() ? (longest + 15) & ~15 : 0; }
};

constexpr int CHOOSE = -1;

// What a label's score gains as a candidate.
struct Bonus {
    float prior, transition;

    // NaN if the label is not allowed. The model's own NaN does not rule a label out.
    DEVICE float rank(float score) const {
        return transition == -infinity() ? infinity() - infinity() : fmaxf(score + prior + transition, -infinity());
    }
};

struct Choice {
    Packed weight;
    View unpacked, base, prior, transitions;

    DEVICE Bonus bonus(int row, int previous, int label) const {
        return {prior.given() ? prior[row][label] : 0.0f, transitions[previous][label]};
    }
};

// Where a pass leaves its steps. A beam gives none of these.
struct Record {
    View states, mixed, saved;
};

struct DecoderRun {
    DecoderPass pass;
    Choice choice;
    Record record;
    int* labels;

    DEVICE int checked(int label) const {
        if (label == CHOOSE ? !choice.base.given() : label < 0 || label >= pass.labels()) trap();
        return label;
    }
};

struct DecoderBackward {
    DecoderPass pass;
    View saved, d_states, d_gates, d_recurrent;
    // Given only under attention. `d_scores` is [rows, longest], the gradient before the softmax.
    View d_mixed, d_keys, d_values, d_vector, d_scores;

    DEVICE const float* query(int row) const { return saved[row] + GRU_SAVED * pass.units(); }
    DEVICE const float* alpha(int row) const { return query(row) + pass.units(); }
};

// Independent passes over one batch, which the blocks or clusters of a launch take in turn.
template <class Run>
struct Runs {
    Run list[3];
    int count;

    DEVICE const Run& of(int block) const { return list[block % count]; }
};

// softmax(x)[i] = exp(x[i] − highest) / total, found by a warp.
struct Softmax {
    float highest, total;

    DEVICE Softmax(const float* x, int count) {
        highest = -infinity();
        ROLLED for (int i = lane_index(); i < count; i += WARP) highest = fmaxf(highest, x[i]);
        highest = max_lanes(highest);
        total = 0.0f;
        ROLLED for (int i = lane_index(); i < count; i += WARP) total += expf(x[i] - highest);
        total = sum_lanes(total);
    }
};

// Candidates rank by falling score, then by rising index. One whose score is NaN has no rank.
struct Candidate {
    float score;
    int index;

    DEVICE bool beats(const Candidate& other) const {
        return score > other.score || (score == other.score && index < other.index);
    }
};

constexpr int NOBODY = 0x7fffffff;

DEVICE Candidate best_of_lanes(Candidate best) {
    UNROLL for (int mask = WARP / 2; mask > 0; mask /= 2) {
        const Candidate other = {shuffle_xor(best.score, mask), shuffle_xor(best.index, mask)};
        if (other.beats(best)) best = other;
    }
    return best;
}

DEVICE int whole_quads(int count) { return (count + 3) & ~3; }
DEVICE float dot(float4 a, float4 b) { return a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w; }

// Four units' terms of an attention score.
DEVICE float score_terms(float4 vector, float4 query, float4 key) {
    return dot(vector, float4{quick_tanh(query.x + key.x), quick_tanh(query.y + key.y), quick_tanh(query.z + key.z),
                              quick_tanh(query.w + key.w)});
}

// out[slot][j] = Σ term(slot, col, four values) over row j of the slot's sequence. Sixteen lanes share a row.
template <class Term>
DEVICE void reduce_rows(const BlockBatch& block, int step, const View& matrix, const Vectors& out, Term term) {
    constexpr int LANES = 16, AHEAD = 4;
    const unsigned thread = opaque(thread_index());
    // The warps take the rows of all slots in one round, so that none idles beside a short sequence.
    int first = thread / WARP * (WARP / LANES);
    ROLLED for (int slot = 0; slot < block.slots; ++slot) {
        const int start = block.starts[slot], length = step < block.lengths[slot] ? block.lengths[slot] : 0;
        // Whole warps go round together, since a shuffle needs every lane.
        ROLLED for (; first < length; first += BLOCK / LANES) {
            const int j = first + thread % WARP / LANES;
            float sum = 0.0f;
            ROLLED for (int col = thread % LANES * 4; col < matrix.cols && j < length; col += AHEAD * LANES * 4) {
                // Past the row's end a lane takes its first quad again, and counts it as nothing.
                const auto inside = [&](int i) { return col + i * LANES * 4 < matrix.cols; };
                const auto column = [&](int i) { return inside(i) ? col + i * LANES * 4 : col; };
                float4 values[AHEAD];
                UNROLL for (int i = 0; i < AHEAD; ++i) values[i] = load4(matrix[start + j] + column(i));
                UNROLL for (int i = 0; i < AHEAD; ++i)
                    sum += (inside(i) ? 1.0f : 0.0f) * term(slot, column(i), values[i]);
            }
            sum = sum_lanes<LANES>(sum);
            if (j < length && thread % LANES == 0) out[slot][j] = sum;
        }
        first -= (length + WARP / LANES - 1) & -(WARP / LANES);
    }
    barrier();
}

// Calls `visit(slot, row)` in a whole warp for each slot that is still running.
template <class Visit>
DEVICE void warp_for_each_slot(const BlockBatch& block, int step, Visit visit) {
    ROLLED for (int slot = opaque(warp_index()); slot < block.slots; slot += WARPS) {
        const int row = block.row(slot, step);
        if (row >= 0) visit(slot, row);
    }
    barrier();
}

}  // namespace recurrence
