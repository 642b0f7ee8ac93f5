// Products on the tensor cores, with 16-bit operands and f32 sums: by `mma.sync` on any card, and by `wgmma` on Hopper.
#include <cast.cuh>
#include <mma_operands.cuh>

struct TensorLinearArgs {
    HalfView left, right;
    Destination to;
};

namespace tensor {

constexpr int CHUNKS = SWIZZLED_ROW / CHUNK;

// A block's shared memory: a ring of stages, each with HALF_DEPTH of both operands, and at the end the tile of sums.
template <int ROWS, int COLS, int BLOCK, int STAGES>
struct Ring {
    static constexpr int STAGE = (ROWS + COLS) * SWIZZLED_ROW, SUMS_STRIDE = COLS + 8;
    static_assert(ROWS * SUMS_STRIDE <= STAGES * STAGE);

    const TensorLinearArgs& args;
    const BlockTile mine;
    const int steps;
    float* const memory;

    DEVICE explicit Ring(const TensorLinearArgs& given)
        : args(given),
          mine(given.to, ROWS, COLS),
          steps((mine.end - mine.first + HALF_DEPTH - 1) / HALF_DEPTH),
          memory(dynamic_shared() + (0u - shared_address(dynamic_shared())) % 1024 / 4) {}

    DEVICE float* left(int step) const { return memory + step % STAGES * STAGE; }
    DEVICE float* right(int step) const { return left(step) + ROWS * SWIZZLED_ROW; }

    // Zeros stand for what lies past the operand's `rows` or past the depth.
    template <int COUNT, bool TRANSPOSED>
    DEVICE void copy(float* to, const HalfView& from, int first_row, int rows, int step) const {
        const int thread = opaque(thread_index()), chunk = thread % CHUNKS, first = mine.first + step * HALF_DEPTH;
        const long long pair = first / HALF_DEPTH * from.pairs_per_step + chunk * CHUNK;
        UNROLL for (int i = 0; i < COUNT * CHUNKS / BLOCK; ++i) {
            const int top = thread / CHUNKS, down = i * (BLOCK / CHUNKS);
            const int row = first_row + (TRANSPOSED ? down / SLAB * SLAB + 8 * chunk : down + top);
            const int k = first + (TRANSPOSED ? down % SLAB + top : 8 * chunk);
            float* place = to + swizzled(top, chunk) + down * SWIZZLED_ROW;
            if (row < rows && k < mine.end) copy_async(place, TRANSPOSED ? from[k] + row / 2 : from[row] + pair);
            else store4(place, {});
        }
    }

    // Past the last step the group is empty, so that a wait always counts the same number of groups.
    template <class Known>
    DEVICE void start(Known, int step) const {
        if (step < steps) {
            copy<ROWS, Known::LEFT>(left(step), args.left, mine.row, args.to.epilogue.out.rows, step);
            copy<COLS, Known::RIGHT>(right(step), args.right, mine.col, args.to.epilogue.out.cols, step);
        }
        commit_copies();
    }

    // A warp's sums of 16 × 8, with their corner.
    DEVICE void put(int row, int col, float a, float b, float c, float d) const {
        float* to = memory + (row + lane_index() / 4) * SUMS_STRIDE + col + lane_index() % 4 * 2;
        to[0] = a, to[1] = b, to[8 * SUMS_STRIDE] = c, to[8 * SUMS_STRIDE + 1] = d;
    }

    // The way through shared memory turns the scattered sums into whole lines of the output.
    template <class Format>
    DEVICE void store() const {
        constexpr int STEP = BLOCK / (COLS / 4), AT_ONCE = 4;
        const Epilogue epilogue = mine.epilogue(args.to);
        const int place = thread_index() % (COLS / 4) * 4, rows = smaller(ROWS, epilogue.out.rows - mine.row);
        const int col = mine.col + place;
        if (col >= epilogue.out.cols) return;
        for (int row = thread_index() / (COLS / 4); row < rows; row += AT_ONCE * STEP) {
            float4 values[AT_ONCE];
            UNROLL for (int i = 0; i < AT_ONCE; ++i) values[i] = load4(memory + (row + i * STEP) * SUMS_STRIDE + place);
            epilogue.template finish_rows<Format>(mine.row + row, STEP, col, values);
        }
    }
};

// A square tile, of which a warp makes half the rows by 32 columns.
template <class Format, int TILE>
DEVICE void by_warps(const TensorLinearArgs& args) {
    constexpr int STAGES = 3, ACROSS = TILE / 32, DOWN = TILE / 2 / 16;
    const Ring<TILE, TILE, 2 * ACROSS * WARP, STAGES> ring(args);
    const int row = warp_index() / ACROSS * (TILE / 2), col = warp_index() % ACROSS * 32;
    const View& out = args.to.epilogue.out;
    const bool inside = ring.mine.row + row < out.rows && ring.mine.col + col < out.cols;

    float sums[DOWN][4][4] = {};
    with_layout(args.to.layout, [&](auto known) {
        using Known = decltype(known);
        UNROLL for (int step = 0; step < STAGES - 1; ++step) ring.start(known, step);
        for (int step = 0; step < ring.steps; ++step) {
            wait_copies<STAGES - 2>();
            // After this, every thread's copies have landed, and the stage of the step before is free.
            barrier();
            ring.start(known, step + STAGES - 1);
            if (!inside) continue;
            UNROLL for (int k = 0; k < HALF_DEPTH; k += 16) {
                unsigned a[DOWN][4];
                UNROLL for (int i = 0; i < DOWN; ++i) load_left(a[i], ring.left(step), Known::LEFT, row + 16 * i, k);
                UNROLL for (int j = 0; j < 4; j += 2) {
                    unsigned b[4];
                    load_right(b, ring.right(step), Known::RIGHT, col + 8 * j, k);
                    UNROLL for (int i = 0; i < DOWN; ++i) {
                        Format::mma(sums[i][j], a[i], b[0], b[1]);
                        Format::mma(sums[i][j + 1], a[i], b[2], b[3]);
                    }
                }
            }
        }
    });
    barrier();
    UNROLL for (int i = 0; i < DOWN; ++i)
        UNROLL for (int j = 0; j < 4; ++j)
            ring.put(row + 16 * i, col + 8 * j, sums[i][j][0], sums[i][j][1], sums[i][j][2], sums[i][j][3]);
    barrier();
    ring.template store<Format>();
}

// A tile of 128 × COLS, of which each group of four warps makes 64 rows. The products of PENDING steps go on while the
// threads wait for the next step's copies.
template <class Format, int COLS, int STAGES, int PENDING>
DEVICE void by_warp_groups(const TensorLinearArgs& args) {
#ifdef HAS_WGMMA
    constexpr int AHEAD = STAGES - 1 - PENDING;
    const Ring<128, COLS, THREADS, STAGES> ring(args);
    const int row = warp_index() / 4 * 64;

    float sums[COLS / 2] = {};
    with_layout(args.to.layout, [&](auto known) {
        using Known = decltype(known);
        pin_sums(sums);
        UNROLL for (int step = 0; step < AHEAD; ++step) ring.start(known, step);
        for (int step = 0; step < ring.steps; ++step) {
            wait_copies<AHEAD - 1>();
            publish_shared();
            // After this, every thread's copies have landed, and the stage before those of the pending products is free.
            barrier();
            const unsigned left = shared_address(ring.left(step) + row * SWIZZLED_ROW);
            const unsigned right = shared_address(ring.right(step));
            begin_products();
            UNROLL for (int k = 0; k < HALF_DEPTH; k += 16)
                Format::template wgmma<Known::LEFT, Known::RIGHT>(sums, operand_descriptor(left, Known::LEFT, k),
                                                                  operand_descriptor(right, Known::RIGHT, k));
            commit_products();
            ring.start(known, step + AHEAD);
            wait_products<PENDING>();
        }
        wait_products<0>();
        pin_sums(sums);
    });
    barrier();
    UNROLL for (int i = 0; i < COLS / 2; i += 4)
        ring.put(16 * warp_index(), 2 * i, sums[i], sums[i + 1], sums[i + 2], sums[i + 3]);
    barrier();
    ring.template store<Format>();
#else
    trap();
#endif
}

// Blocks of 128² on a multiprocessor. Turing has the shared memory for none, and its copies take more registers.
#ifdef IS_TURING
[[maybe_unused]] constexpr int TOGETHER = 1;
#else
[[maybe_unused]] constexpr int TOGETHER = 2;
#endif

}  // namespace tensor

KERNEL(linear_mma_64_bf16, 128, TensorLinearArgs) { tensor::by_warps<Bf16, 64>(args); }
KERNEL(linear_mma_64_f16, 128, TensorLinearArgs) { tensor::by_warps<F16, 64>(args); }
LEAN_KERNEL(linear_mma_128_bf16, THREADS, TensorLinearArgs, tensor::TOGETHER) { tensor::by_warps<Bf16, 128>(args); }
LEAN_KERNEL(linear_mma_128_f16, THREADS, TensorLinearArgs, tensor::TOGETHER) { tensor::by_warps<F16, 128>(args); }
// Two blocks of these fit on a multiprocessor, so one multiplies while the other waits or stores.
LEAN_KERNEL(linear_wgmma_128_bf16, THREADS, TensorLinearArgs, 2) { tensor::by_warp_groups<Bf16, 128, 3, 0>(args); }
LEAN_KERNEL(linear_wgmma_128_f16, THREADS, TensorLinearArgs, 2) { tensor::by_warp_groups<F16, 128, 3, 0>(args); }
// These fill a multiprocessor, and read less for each product: they suit a great depth.
KERNEL(linear_wgmma_256_bf16, THREADS, TensorLinearArgs) { tensor::by_warp_groups<Bf16, 256, 4, 1>(args); }
KERNEL(linear_wgmma_256_f16, THREADS, TensorLinearArgs) { tensor::by_warp_groups<F16, 256, 4, 1>(args); }
