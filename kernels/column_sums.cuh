// Sums down columns, in a fixed order.
#pragma once

#include <common.cuh>

// A block's columns make one sector of memory, so that narrow matrices still spread over the card.
constexpr int SUMMED_COLUMNS = 8;

struct ColumnStripes {
    float sums[THREADS / SUMMED_COLUMNS][SUMMED_COLUMNS];
};

// total[0][j] += Σ_i term(i, j).
template <class Term>
DEVICE void add_column_sums(int rows, const View& total, Term term) {
    constexpr int STRIPES = THREADS / SUMMED_COLUMNS, AT_ONCE = 16;
    SHARED(ColumnStripes, stripes);
    const int stripe = thread_index() / SUMMED_COLUMNS, place = thread_index() % SUMMED_COLUMNS;
    const int col = block_index() * SUMMED_COLUMNS + place;
    float sum = 0.0f;
    for (int first = stripe; first < rows && col < total.cols; first += AT_ONCE * STRIPES) {
        float terms[AT_ONCE];
        UNROLL for (int i = 0; i < AT_ONCE; ++i) terms[i] = term(smaller(first + i * STRIPES, rows - 1), col);
        UNROLL for (int i = 0; i < AT_ONCE; ++i) sum += first + i * STRIPES < rows ? terms[i] : 0.0f;
    }
    stripes.sums[stripe][place] = sum;
    barrier();
    if (stripe > 0 || col >= total.cols) return;
    for (int other = 1; other < STRIPES; ++other) sum += stripes.sums[other][place];
    total[0][col] += sum;
}
