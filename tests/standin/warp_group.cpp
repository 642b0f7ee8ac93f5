// Hopper's `wgmma`. A product reads shared memory as late as it may, at the wait for it, and only then adds to the sums.
#include <vector>

#include "fragments.h"
#include "runtime.h"

namespace standin {
namespace {

constexpr int ROWS = 16, MOST_COLS = 256, DEPTH = 16;

struct Request {
    Format format;
    uint64_t a, b;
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

// Calls `visit(row, k, words)` for each 16 bytes of a matrix.
template <class Visit>
void for_each_chunk(uint64_t descriptor, int first_row, int rows, Visit visit) {
    if (!is_known_descriptor(descriptor)) fault("a descriptor that is not of rows swizzled in 128 bytes, at their start");
    for (int row = 0; row < rows; ++row)
        for (int k = 0; k < DEPTH; k += 8) visit(row, k, published_chunk(wgmma_source(descriptor, first_row + row, k)));
}

int first_row_of_warp() { return thread_index() / WARP % 4 * ROWS; }

void multiply(const Pending& product) {
    const float* floats = float_table(product.request.format);
    const auto half = [&](const unsigned* words, int i) { return floats[words[i / 2] >> i % 2 * 16 & 0xffff]; };
    // The mask lets the compiler use vectors.
    const int cols = product.request.cols & ~7;
    static float a[ROWS][DEPTH], b[DEPTH][MOST_COLS];
    for_each_chunk(product.request.a, first_row_of_warp(), ROWS, [&](int row, int k, const unsigned* words) {
        for (int i = 0; i < 8; ++i) a[row][k + i] = half(words, i);
    });
    for_each_chunk(product.request.b, 0, cols, [&](int row, int k, const unsigned* words) {
        for (int i = 0; i < 8; ++i) b[k + i][row] = half(words, i);
    });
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

void wgmma(Format format, float* sums, int cols, unsigned long long a, unsigned long long b, Site site) {
    if (only_counts) return;
    require_hopper("wgmma");
    Request mine = {format, a, b, sums, cols};
    meet_warp(site, &mine, [](void* const* lanes) {
        Products& products = of_this_warp();
        if (!products.begun) fault("wgmma with no wgmma.fence before it");
        Pending product = {*static_cast<Request*>(lanes[0]), {}, products.groups};
        for (int lane = 0; lane < WARP; ++lane) {
            const Request& request = *static_cast<Request*>(lanes[lane]);
            if (request.a != product.request.a || request.b != product.request.b) fault("the lanes' descriptors differ");
            product.sums[lane] = request.sums;
        }
        // It may as well read at once.
        for_each_chunk(product.request.a, first_row_of_warp(), ROWS, [](int, int, const unsigned*) {});
        for_each_chunk(product.request.b, 0, product.request.cols, [](int, int, const unsigned*) {});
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
