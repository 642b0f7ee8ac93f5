// Hopper's `wgmma`. A product reads shared memory as late as it may, at the wait for it, and only then adds to the sums.
#include <vector>

#include "fragments.h"
#include "runtime.h"

namespace standin {
namespace {

constexpr int ROWS = 16, MOST_COLS = 256, DEPTH = 16;

struct Request {
    Format format;
    Factor a, b;
    float* sums;
    int cols;
};

struct Pending {
    Request request;
    float* sums[WARP];
    int group;
};

struct Products {
    std::vector<Pending> pending;
    int groups;
    bool begun;
} of_warps[MAX_THREADS / WARP];

Products& of_this_warp() { return of_warps[thread_index() / WARP]; }

// Calls `visit(row, k, bits)` for each value of a matrix, with its bits in the low half.
template <class Visit>
void for_each_value(Factor factor, int first_row, int rows, Visit visit) {
    const auto [descriptor, transposed] = factor;
    if (!is_known_descriptor(descriptor)) fault("a descriptor that is not of rows swizzled in 128 bytes, at their start");
    if (transposed && (descriptor % 64 != 0 || (descriptor >> 16) % 64 != 0))
        fault("a transposed factor whose slabs do not start on the swizzle's pattern");
    for (int row = 0; row < rows; row += transposed ? 8 : 1)
        for (int k = 0; k < DEPTH; k += transposed ? 1 : 8) {
            const auto source = transposed ? wgmma_transposed_source : wgmma_source;
            const unsigned* words = published_chunk(source(descriptor, first_row + row, k));
            for (int i = 0; i < 8; ++i) visit(transposed ? row + i : row, transposed ? k : k + i, words[i / 2] >> i % 2 * 16);
        }
}

int first_row_of_warp() { return thread_index() / WARP % 4 * ROWS; }

void multiply(const Pending& product) {
    const float* floats = float_table(product.request.format);
    // The mask lets the compiler use vectors.
    const int cols = product.request.cols & ~7;
    static float a[ROWS][DEPTH], b[DEPTH][MOST_COLS];
    for_each_value(product.request.a, first_row_of_warp(), ROWS,
                   [&](int row, int k, unsigned bits) { a[row][k] = floats[bits & 0xffff]; });
    for_each_value(product.request.b, 0, cols, [&](int row, int k, unsigned bits) { b[k][row] = floats[bits & 0xffff]; });
    float sums[ROWS][MOST_COLS] = {};
    for (int m = 0; m < ROWS; ++m)
        for (int k = 0; k < DEPTH; ++k)
            for (int n = 0; n < cols; ++n) sums[m][n] += a[m][k] * b[k][n];
    for (int lane = 0; lane < WARP; ++lane)
        for (int i = 0; i < cols / 2; ++i) product.sums[lane][i] += sums[wgmma_c(lane, i).row][wgmma_c(lane, i).col];
}

}  // namespace

void forget_products() {
    for (Products& products : of_warps) products.pending.clear(), products.groups = 0, products.begun = false;
}

bool has_pending_products() { return !of_this_warp().pending.empty(); }

void begin_products(Site site) {
    if (only_counts) return;
    meet_warp(site, nullptr, [](void* const*) { of_this_warp().begun = true; });
}

void wgmma(Format format, float* sums, int cols, Factor a, Factor b, Site site) {
    if (only_counts) return;
    require_hopper("wgmma");
    Request mine = {format, a, b, sums, cols};
    meet_warp(site, &mine, [](void* const* lanes) {
        Products& products = of_this_warp();
        if (!products.begun) fault("wgmma with no wgmma.fence before it");
        Pending product = {*static_cast<Request*>(lanes[0]), {}, products.groups};
        for (int lane = 0; lane < WARP; ++lane) {
            const Request& request = *static_cast<Request*>(lanes[lane]);
            if (request.a.descriptor != product.request.a.descriptor || request.b.descriptor != product.request.b.descriptor)
                fault("the lanes' descriptors differ");
            product.sums[lane] = request.sums;
        }
        // It may as well read at once.
        for_each_value(product.request.a, first_row_of_warp(), ROWS, [](int, int, unsigned) {});
        for_each_value(product.request.b, 0, product.request.cols, [](int, int, unsigned) {});
        products.pending.push_back(product);
    });
}

void commit_products(Site site) {
    if (only_counts) return;
    meet_warp(site, nullptr, [](void* const*) { ++of_this_warp().groups; });
}

void wait_products(int pending, Site site) {
    meet_warp(site, &pending, [](void* const* lanes) {
        Products& products = of_this_warp();
        const int first_left = products.groups - *static_cast<int*>(lanes[0]);
        auto product = products.pending.begin();
        for (; product != products.pending.end() && product->group < first_left; ++product) multiply(*product);
        products.pending.erase(products.pending.begin(), product);
    });
}

}  // namespace standin
