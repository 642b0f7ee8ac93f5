// Factors as the tensor cores take them.
#pragma once

#include <product.cuh>

constexpr int NARROW_DEPTH = 64;

// A matrix of 16-bit values, two to a word, each row filled up with zeros to a multiple of NARROW_DEPTH values.
struct Narrowed {
    unsigned* pairs;
    int rows, pairs_per_row;
    // From one NARROW_DEPTH of a row to its next. Only the factors of a convolution have other rows between.
    long long pairs_per_step;

    DEVICE unsigned* operator[](int row) const { return pairs + static_cast<long long>(row) * pairs_per_row; }
};
