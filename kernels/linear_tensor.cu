// out = x Wᵀ on the tensor cores, with 16-bit operands and f32 sums. A block makes a 64 × 128 tile, a warp 32 × 64.
#include <epilogue.cuh>

// A matrix of 16-bit values, two to a word, each row filled up with zeros to a multiple of 32 values.
struct Narrowed {
    unsigned* pairs;
    int rows, pairs_per_row;

    DEVICE unsigned* operator[](int row) const { return pairs + static_cast<long long>(row) * pairs_per_row; }
};

struct NarrowArgs {
    View x;
    Narrowed out;
};

struct TensorLinearArgs {
    Narrowed x, weight;
    Epilogue epilogue;
};

namespace tensor {

constexpr int BLOCK = 128, TILE_ROWS = 64, TILE_COLS = 128, STAGES = 3;
// Counted in words: a stage's depth, one 16-byte copy, and the depth of one mma.
constexpr int DEPTH = 16, CHUNK = 4, MMA_DEPTH = 8;

// Rows of 80 bytes put the eight rows of an ldmatrix in different banks.
struct alignas(16) Stage {
    unsigned x[TILE_ROWS][DEPTH + CHUNK], weight[TILE_COLS][DEPTH + CHUNK];
};

struct Stages {
    Stage ring[STAGES];
};

template <class Format>
DEVICE void narrow(const NarrowArgs& args) {
    for_each_cell(args.out.rows, args.out.pairs_per_row, [&](int i, int pair) {
        const float low = 2 * pair < args.x.cols ? args.x[i][2 * pair] : 0.0f;
        const float high = 2 * pair + 1 < args.x.cols ? args.x[i][2 * pair + 1] : 0.0f;
        args.out[i][pair] = Format::pack(low, high);
    });
}

// Rows past the edge repeat the last one; their products are never stored.
template <int ROWS>
DEVICE void start_copy(unsigned (&to)[ROWS][DEPTH + CHUNK], const Narrowed& from, int first_row, int first_pair) {
    constexpr int CHUNKS = DEPTH / CHUNK;
    const int pair = thread_index() % CHUNKS * CHUNK;
    UNROLL for (int i = 0; i < ROWS * CHUNKS / BLOCK; ++i) {
        const int row = thread_index() / CHUNKS + i * (BLOCK / CHUNKS);
        copy_async(&to[row][pair], from[smaller(first_row + row, from.rows - 1)] + first_pair + pair);
    }
}

// Past the last step the group is empty, so that a wait always counts the same number of groups.
DEVICE void start_step(Stages& stages, const TensorLinearArgs& args, Corner corner, int step) {
    if (step * DEPTH < args.x.pairs_per_row) {
        Stage& stage = stages.ring[step % STAGES];
        start_copy(stage.x, args.x, corner.row, step * DEPTH);
        start_copy(stage.weight, args.weight, corner.col, step * DEPTH);
    }
    commit_copies();
}

template <class Format>
DEVICE void linear(const TensorLinearArgs& args, Stages& stages) {
    const Corner corner = tile_corner(args.epilogue.out, TILE_ROWS, TILE_COLS);
    const int lane = lane_index(), warp_row = warp_index() / 2 * 32, warp_col = warp_index() % 2 * 64;

    float sums[2][8][4] = {};
    UNROLL for (int step = 0; step < STAGES - 1; ++step) start_step(stages, args, corner, step);
    for (int step = 0; step * DEPTH < args.x.pairs_per_row; ++step) {
        wait_copies<STAGES - 2>();
        // After this, every thread's copies have landed, and the stage of the step before is free.
        barrier();
        start_step(stages, args, corner, step + STAGES - 1);

        const Stage& stage = stages.ring[step % STAGES];
        UNROLL for (int k = 0; k < DEPTH; k += MMA_DEPTH) {
            unsigned a[2][4];
            UNROLL for (int i = 0; i < 2; ++i)
                load_matrices(a[i], &stage.x[warp_row + 16 * i + lane % 16][k + lane / 16 * CHUNK]);
            UNROLL for (int j = 0; j < 8; j += 2) {
                unsigned b[4];
                load_matrices(b, &stage.weight[warp_col + 8 * (j + lane / 16) + lane % 8][k + lane / 8 % 2 * CHUNK]);
                UNROLL for (int i = 0; i < 2; ++i) {
                    Format::mma(sums[i][j], a[i], b[0], b[1]);
                    Format::mma(sums[i][j + 1], a[i], b[2], b[3]);
                }
            }
        }
    }
    const int row = corner.row + warp_row + lane / 4, col = corner.col + warp_col + lane % 4 * 2;
    UNROLL for (int i = 0; i < 2; ++i)
        UNROLL for (int j = 0; j < 8; ++j)
            UNROLL for (int value = 0; value < 4; ++value)
                args.epilogue.store(row + 16 * i + value / 2 * 8, col + 8 * j + value % 2, sums[i][j][value]);
}

}  // namespace tensor

KERNEL(narrow_bf16, THREADS, NarrowArgs) { tensor::narrow<Bf16>(args); }
KERNEL(narrow_f16, THREADS, NarrowArgs) { tensor::narrow<F16>(args); }

KERNEL(linear_bf16, tensor::BLOCK, TensorLinearArgs) {
    SHARED(tensor::Stages, stages);
    tensor::linear<Bf16>(args, stages);
}

KERNEL(linear_f16, tensor::BLOCK, TensorLinearArgs) {
    SHARED(tensor::Stages, stages);
    tensor::linear<F16>(args, stages);
}
