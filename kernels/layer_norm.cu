// Layer normalisation, alone and with the sums that come before it in a transformer. A warp takes a row, and a lane
// reads only the cells that it wrote. A row of up to 1024 stays in registers, and so is read once.
#include <column_sums.cuh>
#include <float_view.cuh>

struct LayerNormArgs {
    FloatView x;
    View gain, bias;
    FloatView out;
    float epsilon;
};

namespace normalising {

constexpr int QUADS = 8, SPAN = QUADS * 4 * WARP;

DEVICE int row_of_warp() { return block_index() * (THREADS / WARP) + warp_index(); }

// A lane's cells among the SPAN columns of a row from `first`. Those past the row's end are zero.
struct Cells {
    float4 quads[QUADS];

    static DEVICE int col(int first, int i) { return first + 4 * (i * WARP + lane_index()); }

    DEVICE void read(const FloatView& x, int row, int first) {
        UNROLL for (int i = 0; i < QUADS; ++i) quads[i] = x.fetch(row, col(first, i));
        UNROLL for (float4& quad : quads) quad = x.widen(quad);
    }

    DEVICE void write(const FloatView& x, int row, int first) const {
        UNROLL for (int i = 0; i < QUADS; ++i) x.write(row, col(first, i), quads[i]);
    }

    // Σ term(cell, the other's cell), over the cells that exist.
    template <class Term>
    DEVICE float sum(const Cells& other, int first, int cols, Term term) const {
        float total = 0.0f;
        UNROLL for (int i = 0; i < QUADS; ++i) {
            const int count = cols - col(first, i);
            const auto masked = [&](int k, float a, float b) { return k < count ? term(a, b) : 0.0f; };
            const float4 v = map4(quads[i], other.quads[i], masked);
            total += (v.x + v.y) + (v.z + v.w);
        }
        return total;
    }
};

struct RowStats {
    float mean, scale;

    DEVICE float unit(float x) const { return (x - mean) * scale; }
};

// `make(first)` fills `x` for the first pass over the row. A longer row than SPAN is then read again from `args.x`.
template <class Make>
DEVICE RowStats stats(const LayerNormArgs& args, int row, Cells& x, Make make) {
    const int cols = args.x.cols;
    float sum = 0.0f, squares = 0.0f;
    ROLLED for (int first = 0; first < cols; first += SPAN) {
        make(first);
        sum += x.sum(x, first, cols, [](float value, float) { return value; });
    }
    const float mean = sum_lanes(sum) / cols;
    // A second pass, since E[x²] − mean² cancels when the mean is large.
    ROLLED for (int first = 0; first < cols; first += SPAN) {
        if (cols > SPAN) x.read(args.x, row, first);
        squares += x.sum(x, first, cols, [&](float value, float) { return (value - mean) * (value - mean); });
    }
    return {mean, 1.0f / sqrtf(sum_lanes(squares) / cols + args.epsilon)};
}

// `make(x, row, first)` gives the cells to normalise, which `args.x` must then hold too.
template <class Make>
DEVICE void normalise(const LayerNormArgs& args, Make make) {
    follow_earlier_kernels();
    const int row = row_of_warp(), cols = args.x.cols;
    if (row >= args.x.rows) return;
    Cells x = {};
    const RowStats of_row = stats(args, row, x, [&](int first) { make(x, row, first); });
    ROLLED for (int first = 0; first < cols; first += SPAN) {
        if (cols > SPAN) x.read(args.x, row, first);
        UNROLL for (int i = 0; i < QUADS; ++i) {
            const int j = Cells::col(first, i);
            const auto scaled = [&](int, float value, float gain) { return gain * of_row.unit(value); };
            const float4 gains = read4(args.gain.data + j, cols - j);
            const float4 biases = read4(args.bias.data + j, args.bias.cols - j);
            x.quads[i] = add4(map4(x.quads[i], gains, scaled), biases);
        }
        x.write(args.out, row, first);
    }
}

}  // namespace normalising

LEAN_KERNEL(layer_norm, THREADS, LayerNormArgs, 3) {
    using namespace normalising;
    normalise(args, [&](Cells& x, int row, int first) { x.read(args.x, row, first); });
}

struct ResidualNormArgs {
    LayerNormArgs norm;
    FloatView residual;
    Dropout dropout;
};

LEAN_KERNEL(residual_norm, THREADS, ResidualNormArgs, 2) {
    using namespace normalising;
    normalise(args.norm, [&](Cells& x, int row, int first) {
        Cells rest;
        x.read(args.norm.x, row, first), rest.read(args.residual, row, first);
        UNROLL for (int i = 0; i < QUADS; ++i) {
            const unsigned index = static_cast<unsigned>(row) * args.norm.x.cols + Cells::col(first, i);
            x.quads[i] = map4(x.quads[i], rest.quads[i],
                              [&](int k, float a, float b) { return a * args.dropout.factor(index + k) + b; });
        }
        x.write(args.norm.x, row, first);
    });
}

struct EmbeddingNormArgs {
    LayerNormArgs norm;
    View tables[3];
    const unsigned* rows[3];
};

KERNEL(embedding_norm, THREADS, EmbeddingNormArgs) {
    using namespace normalising;
    normalise(args.norm, [&](Cells& x, int row, int first) {
        unsigned ids[3];
        UNROLL for (int t = 0; t < 3; ++t) ids[t] = args.rows[t][row];
        UNROLL for (int t = 0; t < 3; ++t)
            if (ids[t] >= static_cast<unsigned>(args.tables[t].rows)) trap();
        float4 terms[QUADS][3];
        UNROLL for (int i = 0; i < QUADS; ++i) {
            const int j = Cells::col(first, i);
            UNROLL for (int t = 0; t < 3; ++t) terms[i][t] = read4(args.tables[t][ids[t]] + j, args.norm.x.cols - j);
        }
        UNROLL for (int i = 0; i < QUADS; ++i) x.quads[i] = add4(add4(terms[i][0], terms[i][1]), terms[i][2]);
        x.write(args.norm.x, row, first);
    });
}

struct LayerNormBackwardArgs {
    // Its output is the gradient of `x`.
    LayerNormArgs norm;
    FloatView d_out;
    // The first kernel leaves each row's stats for the second.
    View d_gain, stats;
    // If given, it gets the gradient of `x` too, after dropout.
    FloatView d_branch;
    Dropout dropout;
};

KERNEL(layer_norm_backward, THREADS, LayerNormBackwardArgs) {
    using namespace normalising;
    const LayerNormArgs& norm = args.norm;
    const int row = row_of_warp(), cols = args.d_out.cols;
    if (row >= args.d_out.rows) return;
    Cells x = {}, d = {};
    const RowStats of_row = stats(norm, row, x, [&](int first) { x.read(norm.x, row, first); });
    if (lane_index() == 0) args.stats[row][0] = of_row.mean, args.stats[row][1] = of_row.scale;

    // `d` becomes the gradient of the cells before their gain.
    const auto read_gradient = [&](int first) {
        if (cols > SPAN) x.read(norm.x, row, first);
        d.read(args.d_out, row, first);
        UNROLL for (int i = 0; i < QUADS; ++i) {
            const int j = Cells::col(first, i);
            d.quads[i] = multiply4(d.quads[i], read4(norm.gain.data + j, cols - j));
        }
    };
    float shift = 0.0f, stretch = 0.0f;
    ROLLED for (int first = 0; first < cols; first += SPAN) {
        read_gradient(first);
        shift += d.sum(x, first, cols, [](float a, float) { return a; });
        stretch += d.sum(x, first, cols, [&](float a, float b) { return a * of_row.unit(b); });
    }
    shift = sum_lanes(shift) / cols, stretch = sum_lanes(stretch) / cols;
    ROLLED for (int first = 0; first < cols; first += SPAN) {
        if (cols > SPAN) read_gradient(first);
        const auto slope = [&](int, float a, float b) { return (a - shift - of_row.unit(b) * stretch) * of_row.scale; };
        UNROLL for (int i = 0; i < QUADS; ++i) {
            const int j = Cells::col(first, i);
            const float4 d_x = map4(d.quads[i], x.quads[i], slope);
            norm.out.write(row, j, d_x);
            if (j >= args.d_branch.cols) continue;
            const unsigned index = static_cast<unsigned>(row) * cols + j;
            const auto dropped = [&](int k, float a, float) { return a * args.dropout.factor(index + k); };
            args.d_branch.write(row, j, map4(d_x, {}, dropped));
        }
    }
}

KERNEL(layer_norm_gain_gradient, THREADS, LayerNormBackwardArgs) {
    add_column_sums(args.d_out.rows, args.d_gain, [&](int i, int j) {
        const normalising::RowStats of_row = {args.stats[i][0], args.stats[i][1]};
        return args.d_out.cell(i, j) * of_row.unit(args.norm.x.cell(i, j));
    });
}
