// Lays a recurrent weight out as recurrent_matmul.cuh reads it: a thread for each lane of each piece.
#include <recurrent_matmul.cuh>

struct PackRecurrentArgs {
    View weight;
    recurrence::Packed out;
    // The rows of each matrix in the stack.
    int height, transposed;
};

KERNEL(pack_recurrent, THREADS, PackRecurrentArgs) {
    using namespace recurrence;
    const Packed& out = args.out;
    for_each_cell(out.steps, out.tiles * WARP, [&](int step, int index) {
        const int lane = index % WARP, tile = index / WARP, first = tile * TILE;
        const auto at = [&](int row, int depth) {
            const int stacked = args.transposed ? depth : first + row, col = args.transposed ? first + row : depth;
            const int within = stacked % out.spacing, source = stacked / out.spacing * args.height + within;
            const bool inside = within < args.height && source < args.weight.rows && col < args.weight.cols;
            return inside ? args.weight[source][col] : 0.0f;
        };
        const int piece = (tile / out.bundle * out.steps + step) * out.bundle + tile % out.bundle;
        store4(out.pieces + piece * PIECE + 4 * lane, pack_piece(out.format, step, lane, at));
    });
}
