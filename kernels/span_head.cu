// The scores of spans, and their backward pass: a block for each row.
#include <common.cuh>

struct Biaffine {
    // For each row the number of the first span that starts at it, then the number of spans.
    const int* firsts;
    View forms, ends;

    DEVICE int widest(int row) const { return firsts[row + 1] - firsts[row]; }
};

struct SpanScoresArgs {
    Biaffine biaffine;
    View out;
};

// A warp takes a class and eight widths at a time, so that a value of the form is loaded once for them all.
KERNEL(span_scores, THREADS, SpanScoresArgs) {
    constexpr int WIDTHS = 8;
    const Biaffine& biaffine = args.biaffine;
    const int row = block_index(), widest = biaffine.widest(row), size = biaffine.ends.cols, classes = args.out.cols;
    for (int job = warp_index(); job / classes * WIDTHS < widest; job += THREADS / WARP) {
        const int first = job / classes * WIDTHS;
        const float* form = biaffine.forms[row] + job % classes * (size + 1);
        float sums[WIDTHS] = {};
        for (int k = lane_index(); k < size; k += WARP) {
            const float factor = form[k];
            UNROLL for (int i = 0; i < WIDTHS; ++i)
                sums[i] += factor * biaffine.ends[row + smaller(first + i, widest - 1)][k];
        }
        // Each exchange halves the sums that a lane keeps, until lane l has that of width l % WIDTHS.
        UNROLL for (int half = WIDTHS / 2; half > 0; half /= 2)
            UNROLL for (int i = 0; i < WIDTHS / 2; ++i) {
                if (i >= half) continue;
                const bool upper = lane_index() & half;
                sums[i] = (upper ? sums[i + half] : sums[i]) + shuffle_xor(upper ? sums[i] : sums[i + half], half);
            }
        UNROLL for (int mask = WIDTHS; mask < WARP; mask *= 2) sums[0] += shuffle_xor(sums[0], mask);
        if (lane_index() < smaller(WIDTHS, widest - first))
            args.out[biaffine.firsts[row] + first + lane_index()][job % classes] = sums[0] + form[size];
    }
}

struct SpanScoresBackwardArgs {
    Biaffine biaffine;
    View d_out, d_forms, d_ends;
};

KERNEL(span_scores_backward, THREADS, SpanScoresBackwardArgs) {
    const Biaffine& biaffine = args.biaffine;
    const int row = block_index(), first_span = biaffine.firsts[row], widest = biaffine.widest(row);
    const int size = biaffine.ends.cols, classes = args.d_out.cols;
    for (int col = thread_index(); col < args.d_forms.cols; col += THREADS) {
        const int kind = col / (size + 1), k = col % (size + 1);
        float sum = 0.0f;
        for (int i = 0; i < widest; ++i)
            sum += args.d_out[first_span + i][kind] * (k < size ? biaffine.ends[row + i][k] : 1.0f);
        args.d_forms[row][col] = sum;
    }
    for (int k = thread_index(); k < size; k += THREADS) {
        float sum = 0.0f;
        for (int first = row; first >= 0 && row - first < biaffine.widest(first); --first) {
            const float* d_span = args.d_out[biaffine.firsts[first] + row - first];
            for (int kind = 0; kind < classes; ++kind)
                sum += d_span[kind] * biaffine.forms[first][kind * (size + 1) + k];
        }
        args.d_ends[row][k] = sum;
    }
}
