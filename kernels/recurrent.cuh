// The parts of a GRU step. One block walks a sequence, with its state in scratch memory and the weights read from L2.
#pragma once

#include <common.cuh>

// Eight lanes share a row: together they read 128 bytes of it at a time.
constexpr int ROW_LANES = 8;
// The blocks that a step saves: r, z, n, a_n, and the state before it.
constexpr int GRU_SAVED = 5;

struct Recurrent {
    View weight, bias;
};

// Calls `finish(row, Σ share(row, part))` in one thread for each row, with `part` running over ROW_LANES lanes.
template <class Share, class Finish>
DEVICE void reduce_rows(int rows, Share share, Finish finish) {
    const int part = thread_index() % ROW_LANES;
    // Whole warps go round together, since a shuffle needs every lane.
    for (int first = warp_index() * (WARP / ROW_LANES); first < rows; first += THREADS / ROW_LANES) {
        const int row = first + lane_index() / ROW_LANES;
        const float sum = sum_lanes<ROW_LANES>(row < rows ? share(row, part) : 0.0f);
        if (row < rows && part == 0) finish(row, sum);
    }
}

// Calls `finish(row, weight[row] · x)` for each row. `x` starts on a multiple of 16 bytes.
template <class Finish>
DEVICE void multiply(const View& weight, const float* x, Finish finish) {
    const bool aligned = reinterpret_cast<unsigned long long>(weight.data) % 16 == 0 && weight.stride % 4 == 0;
    const int in_fours = aligned ? weight.cols & ~3 : 0;
    const auto share = [&](int row, int part) {
        const float* w = weight[row];
        float sum = 0.0f;
        for (int k = 4 * part; k < in_fours; k += 4 * ROW_LANES) {
            const float4 a = load4(w + k), b = load4(x + k);
            sum += a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w;
        }
        for (int k = in_fours + part; k < weight.cols; k += ROW_LANES) sum += w[k] * x[k];
        return sum;
    };
    reduce_rows(weight.rows, share, finish);
}

// product = W state + b, for the whole block to read. Rows beyond the bias make the attention's query.
DEVICE void recurrent_product(const Recurrent& recurrent, const float* state, float* product) {
    multiply(recurrent.weight, state, [&](int row, float sum) {
        product[row] = row < recurrent.bias.cols ? sum + recurrent.bias[0][row] : sum;
    });
    barrier();
}

// The next state of unit `k` of `d`, where `gate(column)` gives the row's input gates. `saved` may be null.
template <class Gate>
DEVICE float gru_unit(int k, int d, Gate gate, const float* product, float before, float* saved) {
    const float r = sigmoid(gate(k) + product[k]);
    const float z = sigmoid(gate(d + k) + product[d + k]);
    const float n = tanhf(gate(2 * d + k) + r * product[2 * d + k]);
    if (saved) {
        saved[k] = r;
        saved[d + k] = z;
        saved[2 * d + k] = n;
        saved[3 * d + k] = product[2 * d + k];
        saved[4 * d + k] = before;
    }
    return (1.0f - z) * n + z * before;
}

DEVICE void clear_state(float* state, int d) {
    for (int k = thread_index(); k < d; k += THREADS) state[k] = 0.0f;
    barrier();
}
