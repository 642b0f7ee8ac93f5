// out = x Wᵀ in f32. A block makes a 64 × 64 tile, and each thread keeps 8 × 4 of it in registers.
#include <epilogue.cuh>

namespace exact {

constexpr int BLOCK = 128, TILE = 64, DEPTH = 16;
constexpr int LOADS = TILE * DEPTH / BLOCK;

// Transposed, so that a thread reads four rows at once. The padding spreads the transposing stores over the banks.
using Slab = float[DEPTH][TILE + 4];

struct alignas(16) Slabs {
    Slab x[2], weight[2];
};

// This thread's share of TILE rows by DEPTH columns, with zeros past the edges.
DEVICE void fetch(float (&share)[LOADS], const View& from, int first_row, int first_col) {
    const int col = first_col + thread_index() % DEPTH;
    UNROLL for (int i = 0; i < LOADS; ++i) {
        const int row = first_row + thread_index() / DEPTH + i * (BLOCK / DEPTH);
        share[i] = row < from.rows && col < from.cols ? from[row][col] : 0.0f;
    }
}

DEVICE void deposit(Slab& slab, const float (&share)[LOADS]) {
    UNROLL for (int i = 0; i < LOADS; ++i)
        slab[thread_index() % DEPTH][thread_index() / DEPTH + i * (BLOCK / DEPTH)] = share[i];
}

}  // namespace exact

struct LinearArgs {
    View x, weight;
    Epilogue epilogue;
};

KERNEL(linear_f32, exact::BLOCK, LinearArgs) {
    using namespace exact;
    SHARED(Slabs, slabs);
    const Corner corner = tile_corner(args.epilogue.out, TILE, TILE);
    const int row = thread_index() / 16 * 8, col = thread_index() % 16 * 4;

    float sums[8][4] = {};
    float x_share[LOADS], weight_share[LOADS];
    fetch(x_share, args.x, corner.row, 0);
    fetch(weight_share, args.weight, corner.col, 0);
    // With two slabs one barrier is enough: no thread can be more than one turn ahead of another.
    for (int first = 0, turn = 0; first < args.x.cols; first += DEPTH, turn ^= 1) {
        deposit(slabs.x[turn], x_share);
        deposit(slabs.weight[turn], weight_share);
        barrier();
        fetch(x_share, args.x, corner.row, first + DEPTH);
        fetch(weight_share, args.weight, corner.col, first + DEPTH);
        UNROLL for (int k = 0; k < DEPTH; ++k) {
            const float4 upper = load4(&slabs.x[turn][k][row]), lower = load4(&slabs.x[turn][k][row + 4]);
            const float4 w = load4(&slabs.weight[turn][k][col]);
            const float x[8] = {upper.x, upper.y, upper.z, upper.w, lower.x, lower.y, lower.z, lower.w};
            UNROLL for (int i = 0; i < 8; ++i) {
                sums[i][0] += x[i] * w.x;
                sums[i][1] += x[i] * w.y;
                sums[i][2] += x[i] * w.z;
                sums[i][3] += x[i] * w.w;
            }
        }
    }
    UNROLL for (int i = 0; i < 8; ++i)
        UNROLL for (int j = 0; j < 4; ++j) args.epilogue.store(corner.row + row + i, corner.col + col + j, sums[i][j]);
}
