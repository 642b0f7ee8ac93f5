// The operations in which each output cell is one thread's work.
#include <common.cuh>

KERNEL(zero, THREADS, View) {
    for_each_cell(args.rows, args.cols, [&](int i, int j) { args[i][j] = 0.0f; });
}

struct CopyArgs {
    View x, out;
    float scale;
    int add;
};

KERNEL(copy, THREADS, CopyArgs) {
    for_each_cell(args.out.rows, args.out.cols, [&](int i, int j) {
        const float value = args.scale * args.x[i][j];
        args.out[i][j] = args.add ? args.out[i][j] + value : value;
    });
}

struct GatherArgs {
    View table, out;
    const unsigned* rows;
    int add;
};

KERNEL(gather, THREADS, GatherArgs) {
    for_each_cell(args.out.rows, args.out.cols, [&](int i, int j) {
        const unsigned row = args.rows[i];
        if (row >= static_cast<unsigned>(args.table.rows)) trap();
        const float value = args.table[row][j];
        args.out[i][j] = args.add ? args.out[i][j] + value : value;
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
    View x;
    Dropout dropout;
};

KERNEL(dropout, THREADS, DropoutArgs) {
    for_each_cell(args.x.rows, args.x.cols, [&](int i, int j) {
        args.x[i][j] *= args.dropout.factor(static_cast<unsigned>(i) * args.x.cols + j);
    });
}

struct GeluArgs {
    View x, out;
};

KERNEL(gelu, THREADS, GeluArgs) {
    for_each_cell(args.out.rows, args.out.cols, [&](int i, int j) { args.out[i][j] = exact_gelu(args.x[i][j]); });
}

KERNEL(gelu_backward, THREADS, GeluArgs) {
    for_each_cell(args.out.rows, args.out.cols, [&](int i, int j) {
        const float x = args.x[i][j];
        args.out[i][j] *= 0.5f * (1.0f + erff(x * 0.70710678f)) + x * 0.39894228f * expf(-0.5f * x * x);
    });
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
