// Operands as the tensor cores take them.
#pragma once

#include <matmul.cuh>

constexpr int HALF_DEPTH = 64;

// 16-bit values, two to a word, whose rows start on 16 bytes and are filled up with zeros to end there too.
struct HalfView {
    unsigned* pairs;
    int rows, pairs_per_row;
    // From one HALF_DEPTH of a row to its next. Only the operands of a convolution have other rows between.
    long long pairs_per_step;

    DEVICE unsigned* operator[](int row) const { return pairs + static_cast<long long>(row) * pairs_per_row; }
};
