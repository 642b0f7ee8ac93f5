// A tensor-core product of operands in f32 or in 16 bits, which lie either way. It rounds them on their way to shared
// memory, so it is one launch. That suits a product which is too small to repay a launch that converts.
#include <matmul.cuh>
#include <mma_operands.cuh>

struct SmallLinearArgs {
    // Each has a row for each row or column of the output, or if it is transposed a column.
    FloatView left, right;
    Destination to;
};

namespace small {

// A block makes a square tile, in steps of as much depth. A warp makes 32 × 16 of it.
constexpr int TILE = SLAB, PER_ROW = TILE / 4, STEP = THREADS / PER_ROW, QUADS = TILE / STEP;

struct alignas(16) Tiles {
    float left[2][TILE * SWIZZLED_ROW], right[2][TILE * SWIZZLED_ROW];
};

// Carries a thread's share of a square of an operand, as it lies. Past the edges there are zeros.
struct Carrier {
    float4 quads[QUADS];

    static DEVICE int row(int i) { return thread_index() / PER_ROW + i * STEP; }
    static DEVICE int col() { return thread_index() % PER_ROW * 4; }

    DEVICE void fetch(const FloatView& from, bool transposed, int first_row, int k) {
        const int top = transposed ? k : first_row, left = transposed ? first_row : k;
        UNROLL for (int i = 0; i < QUADS; ++i)
            quads[i] = top + row(i) < from.rows ? from.fetch(top + row(i), left + col()) : float4{};
    }

    template <class Format>
    DEVICE void deposit(const FloatView& from, float* tile) const {
        UNROLL for (int i = 0; i < QUADS; ++i) {
            unsigned* to = reinterpret_cast<unsigned*>(tile) + swizzled(row(i), col() / 8) + col() % 8 / 2;
            if (from.is_half()) store2(to, bits_of(quads[i].x), bits_of(quads[i].y));
            else write_cast<Format>(to, 4, quads[i]);
        }
    }
};

template <class Format>
DEVICE void linear(const SmallLinearArgs& args) {
    SHARED(Tiles, tiles);
    const BlockTile mine(args.to, TILE, TILE);
    const Epilogue epilogue = mine.epilogue(args.to);
    const int row = warp_index() / 4 * 32, col = warp_index() % 4 * 16;
    const bool inside = mine.row + row < epilogue.out.rows && mine.col + col < epilogue.out.cols;

    const bool left_transposed = args.to.layout == BOTH_TRANSPOSED, right_transposed = args.to.layout != PLAIN;
    Carrier left, right;
    const auto fetch = [&](int k) {
        left.fetch(args.left, left_transposed, mine.row, k);
        right.fetch(args.right, right_transposed, mine.col, k);
    };
    fetch(mine.first);
    float sums[2][2][4] = {};
    // With two tiles one barrier is enough: no thread can be more than one turn ahead of another.
    for (int first = mine.first, turn = 0; first < mine.end; first += TILE, turn ^= 1) {
        left.deposit<Format>(args.left, tiles.left[turn]);
        right.deposit<Format>(args.right, tiles.right[turn]);
        if (first + TILE < mine.end) fetch(first + TILE);
        barrier();
        UNROLL for (int k = 0; k < TILE; k += 16) {
            if (!inside || first + k >= mine.end) break;
            unsigned a[4], b[4];
            load_right(b, tiles.right[turn], right_transposed, col, k);
            UNROLL for (int i = 0; i < 2; ++i) {
                load_left(a, tiles.left[turn], left_transposed, row + 16 * i, k);
                Format::mma(sums[i][0], a, b[0], b[1]);
                Format::mma(sums[i][1], a, b[2], b[3]);
            }
        }
    }
    if (!inside) return;
    float4 products[4];
    UNROLL for (int i = 0; i < 4; ++i) products[i] = four_in_a_row(sums[i / 2][0], sums[i / 2][1], i % 2);
    const int top = mine.row + row + lane_index() / 4;
    epilogue.template finish_rows<Format>(top, 8, mine.col + col + first_of_four(), products);
}

}  // namespace small

LEAN_KERNEL(linear_small_bf16, THREADS, SmallLinearArgs, 2) { small::linear<Bf16>(args); }
LEAN_KERNEL(linear_small_f16, THREADS, SmallLinearArgs, 2) { small::linear<F16>(args); }
