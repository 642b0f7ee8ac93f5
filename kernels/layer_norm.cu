// Layer normalisation, alone and with the sums that come before it in a transformer. A warp takes a row, and a lane
// reads only the cells that it wrote.
#include <column_sums.cuh>

struct LayerNormArgs {
    View x, gain, bias, out;
    float epsilon;
};

namespace normalising {

DEVICE int row_of_warp() { return block_index() * (THREADS / WARP) + warp_index(); }

struct Moments {
    float mean, scale;

    DEVICE float unit(float x) const { return (x - mean) * scale; }
};

DEVICE Moments moments(const LayerNormArgs& args, int row) {
    const int cols = args.x.cols;
    const float* x = args.x[row];
    float sum = 0.0f;
    for (int j = lane_index(); j < cols; j += WARP) sum += x[j];
    const float mean = sum_lanes(sum) / cols;

    // A second pass, since E[x²] − mean² cancels when the mean is large.
    float squares = 0.0f;
    for (int j = lane_index(); j < cols; j += WARP) squares += (x[j] - mean) * (x[j] - mean);
    return {mean, 1.0f / sqrtf(sum_lanes(squares) / cols + args.epsilon)};
}

// to[j] = value(j) for a lane's cells. Several are computed before any is stored, so that their reads overlap.
template <class Value>
DEVICE void write_row(float* to, int cols, Value value) {
    constexpr int AT_ONCE = 8;
    for (int first = lane_index(); first < cols; first += AT_ONCE * WARP) {
        float values[AT_ONCE];
        UNROLL for (int i = 0; i < AT_ONCE; ++i) values[i] = first + i * WARP < cols ? value(first + i * WARP) : 0.0f;
        UNROLL for (int i = 0; i < AT_ONCE; ++i)
            if (first + i * WARP < cols) to[first + i * WARP] = values[i];
    }
}

DEVICE void normalise(const LayerNormArgs& args, int row) {
    const Moments of_row = moments(args, row);
    write_row(args.out[row], args.x.cols,
              [&](int j) { return args.gain[0][j] * of_row.unit(args.x[row][j]) + args.bias[0][j]; });
}

}  // namespace normalising

KERNEL(layer_norm, THREADS, LayerNormArgs) {
    const int row = normalising::row_of_warp();
    if (row < args.x.rows) normalising::normalise(args, row);
}

struct ResidualNormArgs {
    LayerNormArgs norm;
    View residual;
    Dropout dropout;
};

KERNEL(residual_norm, THREADS, ResidualNormArgs) {
    const View& x = args.norm.x;
    const int row = normalising::row_of_warp();
    if (row >= x.rows) return;
    normalising::write_row(x[row], x.cols, [&](int j) {
        return x[row][j] * args.dropout.factor(static_cast<unsigned>(row) * x.cols + j) + args.residual[row][j];
    });
    normalising::normalise(args.norm, row);
}

struct EmbeddingNormArgs {
    LayerNormArgs norm;
    View tables[3];
    const unsigned* rows[3];
};

KERNEL(embedding_norm, THREADS, EmbeddingNormArgs) {
    const View& x = args.norm.x;
    const int row = normalising::row_of_warp();
    if (row >= x.rows) return;
    const float* terms[3];
    UNROLL for (int i = 0; i < 3; ++i) {
        if (args.rows[i][row] >= static_cast<unsigned>(args.tables[i].rows)) trap();
        terms[i] = args.tables[i][args.rows[i][row]];
    }
    normalising::write_row(x[row], x.cols, [&](int j) { return terms[0][j] + terms[1][j] + terms[2][j]; });
    normalising::normalise(args.norm, row);
}

struct LayerNormBackwardArgs {
    // Its output is the gradient of `x`.
    LayerNormArgs norm;
    // The first kernel leaves each row's moments for the second.
    View d_out, d_gain, moments;
};

KERNEL(layer_norm_backward, THREADS, LayerNormBackwardArgs) {
    const int row = normalising::row_of_warp(), cols = args.d_out.cols;
    if (row >= args.d_out.rows) return;
    const normalising::Moments of_row = normalising::moments(args.norm, row);
    if (lane_index() == 0) args.moments[row][0] = of_row.mean, args.moments[row][1] = of_row.scale;
    const auto unit = [&](int j) { return of_row.unit(args.norm.x[row][j]); };
    const auto d_unit = [&](int j) { return args.d_out[row][j] * args.norm.gain[0][j]; };

    float shift = 0.0f, stretch = 0.0f;
    for (int j = lane_index(); j < cols; j += WARP) shift += d_unit(j), stretch += d_unit(j) * unit(j);
    shift = sum_lanes(shift) / cols, stretch = sum_lanes(stretch) / cols;
    normalising::write_row(args.norm.out[row], cols,
                           [&](int j) { return (d_unit(j) - shift - unit(j) * stretch) * of_row.scale; });
}

KERNEL(layer_norm_gain_gradient, THREADS, LayerNormBackwardArgs) {
    add_column_sums(args.d_out.rows, args.d_gain, [&](int i, int j) {
        return args.d_out[i][j] * normalising::Moments{args.moments[i][0], args.moments[i][1]}.unit(args.norm.x[i][j]);
    });
}
