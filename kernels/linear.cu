// Products in f32. A block makes a 64 × 64 tile, and each thread keeps 8 × 4 of it in registers.
#include <matmul.cuh>

// A matrix of `rows` by `depth`, which may lie transposed in memory.
struct Operand {
    const float* data;
    long long row_stride, depth_stride;
    int rows, depth;

    DEVICE bool transposed() const { return depth_stride != 1; }
    DEVICE const float* at(int row, int k) const { return data + row * row_stride + k * depth_stride; }
};

namespace exact {

constexpr int BLOCK = 128, TILE = 64, DEPTH = 16;
constexpr int LOADS = TILE * DEPTH / BLOCK;

// By depth, so that a thread reads four rows at once. The padding spreads the transposing stores over the banks.
using Slab = float[DEPTH][TILE + 4];

struct alignas(16) Slabs {
    Slab left[2], right[2];
};

// Carries a thread's cells of a slab, which are chosen so that neighbouring threads read neighbouring addresses.
struct TileLoader {
    int row, k, row_step, k_step;
    float cells[LOADS];

    DEVICE explicit TileLoader(const Operand& from) {
        const int thread = thread_index();
        if (from.transposed()) row = thread % TILE, k = thread / TILE, row_step = 0, k_step = BLOCK / TILE;
        else row = thread / DEPTH, k = thread % DEPTH, row_step = BLOCK / DEPTH, k_step = 0;
    }

    // Zeros past the edges.
    DEVICE void fetch(const Operand& from, int first_row, int first, int end) {
        const float* place = from.at(first_row + row, first + k);
        const long long step = row_step * from.row_stride + k_step * from.depth_stride;
        const int rows_left = from.rows - first_row - row, depth_left = end - first - k;
        UNROLL for (int i = 0; i < LOADS; ++i)
            cells[i] = i * row_step < rows_left && i * k_step < depth_left ? place[i * step] : 0.0f;
    }

    DEVICE void deposit(Slab& slab) const {
        UNROLL for (int i = 0; i < LOADS; ++i) slab[k + i * k_step][row + i * row_step] = cells[i];
    }
};

}  // namespace exact

struct LinearArgs {
    Operand left, right;
    Destination to;
};

LEAN_KERNEL(linear_f32, exact::BLOCK, LinearArgs, 4) {
    using namespace exact;
    SHARED(Slabs, slabs);
    const BlockTile mine(args.to, TILE, TILE);
    const int row = thread_index() / 16 * 8, col = thread_index() % 16 * 4;
    const bool inside = mine.row + row < args.left.rows && mine.col + col < args.right.rows;

    float sums[8][4] = {};
    TileLoader left(args.left), right(args.right);
    left.fetch(args.left, mine.row, mine.first, mine.end);
    right.fetch(args.right, mine.col, mine.first, mine.end);
    // With two slabs one barrier is enough: no thread can be more than one turn ahead of another.
    for (int first = mine.first, turn = 0; first < mine.end; first += DEPTH, turn ^= 1) {
        left.deposit(slabs.left[turn]);
        right.deposit(slabs.right[turn]);
        barrier();
        left.fetch(args.left, mine.row, first + DEPTH, mine.end);
        right.fetch(args.right, mine.col, first + DEPTH, mine.end);
        if (!inside) continue;
        UNROLL for (int k = 0; k < DEPTH; ++k) {
            const float4 upper = load4(&slabs.left[turn][k][row]), lower = load4(&slabs.left[turn][k][row + 4]);
            const float4 w = load4(&slabs.right[turn][k][col]);
            const float x[8] = {upper.x, upper.y, upper.z, upper.w, lower.x, lower.y, lower.z, lower.w};
            UNROLL for (int i = 0; i < 8; ++i) {
                sums[i][0] += x[i] * w.x;
                sums[i][1] += x[i] * w.y;
                sums[i][2] += x[i] * w.z;
                sums[i][3] += x[i] * w.w;
            }
        }
    }
    if (!inside) return;
    float4 values[8];
    UNROLL for (int i = 0; i < 8; ++i) values[i] = {sums[i][0], sums[i][1], sums[i][2], sums[i][3]};
    Epilogue epilogue = mine.epilogue(args.to);
    // As they are anyway, but the compiler then leaves out the 16-bit code.
    epilogue.casts = epilogue.half_residual = 0;
    epilogue.finish_rows<F16>(mine.row + row, 1, mine.col + col, values);
}

struct FinishArgs {
    // The splits' outputs, one below another.
    View parts;
    Epilogue epilogue;
};

KERNEL(linear_finish, THREADS, FinishArgs) {
    const Epilogue& epilogue = args.epilogue;
    const int rows = epilogue.out.rows;
    for_each_quad(rows, epilogue.out.cols, [&](int i, int j, int count) {
        float4 sum[1] = {};
        for (int row = i; row < args.parts.rows; row += rows) sum[0] = add4(sum[0], read4(args.parts[row] + j, count));
        if ((epilogue.casts | epilogue.half_residual) == dtypes::BF16) epilogue.finish_rows<Bf16>(i, 1, j, sum);
        else epilogue.finish_rows<F16>(i, 1, j, sum);
    });
}
