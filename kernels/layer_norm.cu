// Layer normalisation, a warp for each row.
#include <common.cuh>

struct LayerNormArgs {
    View x, gain, bias, out;
    float epsilon;
};

KERNEL(layer_norm, THREADS, LayerNormArgs) {
    const int row = block_index() * (THREADS / WARP) + warp_index();
    if (row >= args.x.rows) return;
    const int cols = args.x.cols;
    const float* x = args.x[row];

    float sum = 0.0f;
    for (int j = lane_index(); j < cols; j += WARP) sum += x[j];
    const float mean = sum_lanes(sum) / cols;

    // A second pass, since E[x²] − mean² cancels when the mean is large.
    float squares = 0.0f;
    for (int j = lane_index(); j < cols; j += WARP) squares += (x[j] - mean) * (x[j] - mean);
    const float scale = 1.0f / sqrtf(sum_lanes(squares) / cols + args.epsilon);

    for (int j = lane_index(); j < cols; j += WARP)
        args.out[row][j] = args.gain[0][j] * ((x[j] - mean) * scale) + args.bias[0][j];
}
