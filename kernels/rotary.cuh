// Rotary position embeddings.
#pragma once

#include <float_view.cuh>

// One that was not given has no table.
struct Rotary {
    View table;
    const unsigned* positions;

    // The cosines of a row's angles. The sines follow them.
    DEVICE const float* cosines(int row) const {
        const unsigned position = positions[row];
        if (position >= static_cast<unsigned>(table.rows)) trap();
        return table[position];
    }

    // Turns a head's points `c` to `c + 4`, or those of them that exist. A `sign` of −1 turns them back.
    DEVICE void turn(int row, int c, float sign, float4& a, float4& b) const {
        const int half = table.cols / 2;
        const float* from = cosines(row) + c;
        const float4 cosine = read4(from, half - c), sine = read4(from + half, half - c);
        const auto add = [=](int, float p, float q) { return p + sign * q; };
        const auto subtract = [=](int, float p, float q) { return p - sign * q; };
        const float4 first = map4(multiply4(a, cosine), multiply4(b, sine), subtract);
        b = map4(multiply4(b, cosine), multiply4(a, sine), add), a = first;
    }
};
