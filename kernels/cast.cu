// Changes of number format.
#include <cast.cuh>
#include <typed.cuh>

struct ConvertArgs {
    TypedView x, out;
};

// From any format to any. A warp takes 128 columns of a row.
KERNEL(convert, THREADS, ConvertArgs) {
    const int across = (args.x.cols + 4 * WARP - 1) / (4 * WARP);
    const int warp = block_index() * (THREADS / WARP) + warp_index();
    const int row = warp / across, col = 4 * (warp % across * WARP + lane_index());
    if (row < args.x.rows) args.out.write(row, col, args.x.read(row, col));
}

struct CastJob {
    View from;
    HalfView to;
};

// Rounds those operands of a large matmul that are in f32. One that was not given has no rows.
struct CastArgs {
    CastJob left, right;
};

template <class Format>
DEVICE void cast_operand(const CastJob& job) {
    for_each_quad(job.to.rows, 2 * job.to.pairs_per_row, [&](int i, int j, int) {
        write_cast<Format>(job.to[i] + j / 2, 4, read4(job.from[i] + j, job.from.cols - j));
    });
}

KERNEL(cast_bf16, THREADS, CastArgs) { cast_operand<Bf16>(args.left), cast_operand<Bf16>(args.right); }
KERNEL(cast_f16, THREADS, CastArgs) { cast_operand<F16>(args.left), cast_operand<F16>(args.right); }
