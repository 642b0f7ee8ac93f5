// The operations in which each output cell is one thread's work.
#include <float_view.cuh>

// out[i][j] = value(index of the cell, a[i][j], b[i][j]), where a view that was not given reads as zero.
template <class Value>
DEVICE void map_cells(const FloatView& out, const FloatView& a, const FloatView& b, Value value) {
    for_each_quad(out.rows, out.cols, [&](int i, int j, int) {
        const float4 p = a.fetch(i, j), q = b.fetch(i, j);
        const unsigned index = static_cast<unsigned>(i) * out.cols + j;
        out.write(i, j, map4(a.widen(p), b.widen(q), [&](int k, float x, float y) { return value(index + k, x, y); }));
    });
}

KERNEL(zero, THREADS, View) {
    for_each_quad(args.rows, args.cols, [&](int i, int j, int count) { write4(args[i] + j, count, {}); });
}

struct CopyArgs {
    FloatView x, out;
    float scale;
    int add;
};

KERNEL(copy, THREADS, CopyArgs) {
    const FloatView before = args.add ? args.out : FloatView{};
    map_cells(args.out, args.x, before, [&](unsigned, float x, float rest) { return rest + args.scale * x; });
}

struct GatherArgs {
    FloatView table, out;
    const unsigned* rows;
    int add;
};

KERNEL(gather, THREADS, GatherArgs) {
    follow_earlier_kernels();
    for_each_quad(args.out.rows, args.out.cols, [&](int i, int j, int) {
        const unsigned row = args.rows[i];
        if (row >= static_cast<unsigned>(args.table.rows)) trap();
        const float4 values = args.table.read(row, j);
        args.out.write(i, j, args.add ? add4(args.out.read(i, j), values) : values);
    });
}

struct SumSequencesArgs {
    View x, out;
    const int* offsets;
};

KERNEL(sum_sequences, THREADS, SumSequencesArgs) {
    for_each_cell(args.out.rows, args.out.cols, [&](int sequence, int j) {
        float sum = 0.0f;
        for (int i = args.offsets[sequence], end = args.offsets[sequence + 1]; i < end; ++i) sum += args.x[i][j];
        args.out[sequence][j] = sum;
    });
}

struct DropoutArgs {
    FloatView x;
    Dropout dropout;
};

KERNEL(dropout, THREADS, DropoutArgs) {
    map_cells(args.x, args.x, {}, [&](unsigned index, float x, float) { return x * args.dropout.factor(index); });
}

struct GeluArgs {
    FloatView x, out;
};

KERNEL(gelu, THREADS, GeluArgs) {
    map_cells(args.out, args.x, {}, [](unsigned, float x, float) { return exact_gelu(x); });
}

KERNEL(gelu_backward, THREADS, GeluArgs) {
    map_cells(args.out, args.x, args.out, [](unsigned, float x, float d) { return d * gelu_slope(x); });
}

struct PreviousLabelsArgs {
    const unsigned* labels;
    unsigned* out;
    const int* offsets;
    int backward;
    unsigned boundary;
};

// A block for each sequence.
KERNEL(previous_labels, WARP, PreviousLabelsArgs) {
    const int start = args.offsets[block_index()], end = args.offsets[block_index() + 1];
    for (int row = start + thread_index(); row < end; row += WARP) {
        const int previous = args.backward ? row + 1 : row - 1;
        args.out[row] = previous >= start && previous < end ? args.labels[previous] : args.boundary;
    }
}
