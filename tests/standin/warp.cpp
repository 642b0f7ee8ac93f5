// The instructions that a warp carries out together, and the 16-bit formats.
#include <cmath>
#include <cstring>
#include <vector>

#include "fragments.h"
#include "runtime.h"

#define DEVICE inline
#include <rounding.cuh>

namespace standin {
namespace {

struct Layout {
    int fraction_bits, bias;
    unsigned infinity() const { return (2 * bias + 1) << fraction_bits; }
};
constexpr Layout LAYOUTS[] = {{7, 127}, {10, 15}};

// To the nearest, and of two equally near the even one.
unsigned cast(Layout layout, float value) {
    // Most values are zero or normal in both formats, and need no library call.
    const unsigned bits = __builtin_bit_cast(unsigned, value), size = bits & 0x7fffffff, lost = 23 - layout.fraction_bits;
    if (size == 0) return bits >> 16;
    if (size >= 113u << 23 && size < 142u << 23) {
        const unsigned rounded = (size + (1 << (lost - 1)) - 1 + (size >> lost & 1)) >> lost;
        return (bits >> 16 & 0x8000) | (rounded - ((127 - layout.bias) << layout.fraction_bits));
    }
    if (std::isnan(value)) return 0x7fff;
    const unsigned sign = std::signbit(value) ? 0x8000 : 0;
    if (std::isinf(value)) return sign | layout.infinity();
    const int exponent = std::max(value == 0 ? -layout.bias : std::ilogb(value), 1 - layout.bias);
    const unsigned digits = std::lrint(std::ldexp(std::fabs(double{value}), layout.fraction_bits - exponent));
    // The leading digit carries into the exponent's field.
    return sign | std::min(((exponent + layout.bias - 1) << layout.fraction_bits) + digits, layout.infinity());
}

std::vector<float> all_values(Layout layout) {
    std::vector<float> values(1 << 16);
    for (unsigned bits = 0; bits < 0x8000; ++bits) {
        const int field = bits >> layout.fraction_bits, one = 1 << layout.fraction_bits;
        const float digits = bits % one + (field ? one : 0);
        const float finite = std::ldexp(digits, std::max(field, 1) - layout.bias - layout.fraction_bits);
        values[bits] = bits < layout.infinity() ? finite : bits == layout.infinity() ? INFINITY : NAN;
        values[bits | 0x8000] = -values[bits];
    }
    return values;
}

struct Shuffle {
    unsigned given, taken;
    int mask;
};

struct MatrixLoad {
    const unsigned* row;
    Words taken;
};

struct Product {
    Format format;
    float c[4];
    unsigned a[4], b[2];
};

void multiply(void* const* lanes) {
    const float* floats = float_table(static_cast<Product*>(lanes[0])->format);
    float a[16][16], b[16][8], sums[16][8] = {};
    for (int lane = 0; lane < WARP; ++lane) {
        const Product& mine = *static_cast<Product*>(lanes[lane]);
        const auto half = [&](const unsigned* words, int i) { return floats[words[i / 2] >> i % 2 * 16 & 0xffff]; };
        for (int i = 0; i < 8; ++i) a[mma_a(lane, i).row][mma_a(lane, i).col] = half(mine.a, i);
        for (int i = 0; i < 4; ++i) b[mma_b(lane, i).col][mma_b(lane, i).row] = half(mine.b, i);
    }
    for (int m = 0; m < 16; ++m)
        for (int k = 0; k < 16; ++k)
            for (int n = 0; n < 8; ++n) sums[m][n] += a[m][k] * b[k][n];
    for (int lane = 0; lane < WARP; ++lane)
        for (int i = 0; i < 4; ++i)
            static_cast<Product*>(lanes[lane])->c[i] += sums[mma_c(lane, i).row][mma_c(lane, i).col];
}

}  // namespace

const float* float_table(Format format) {
    static const std::vector<float> values[] = {all_values(LAYOUTS[0]), all_values(LAYOUTS[1])};
    return values[int(format)].data();
}

unsigned shuffle_xor(unsigned value, int mask, Site site) {
    if (mask < 0 || mask >= WARP) fault("a shuffle with the mask %d", mask);
    Shuffle mine = {value, 0, mask};
    meet_warp(site, &mine, [](void* const* lanes) {
        for (int lane = 0; lane < WARP; ++lane) {
            Shuffle& to = *static_cast<Shuffle*>(lanes[lane]);
            to.taken = static_cast<Shuffle*>(lanes[lane ^ to.mask])->given;
        }
    });
    return mine.taken;
}

void warp_barrier(Site site) {
    meet_warp(site, nullptr, [](void* const*) { share_within_warp(); });
}

unsigned ballot(bool vote, Site site) {
    unsigned mine = vote;
    meet_warp(site, &mine, [](void* const* lanes) {
        unsigned votes = 0;
        for (int lane = 0; lane < WARP; ++lane) votes |= *static_cast<unsigned*>(lanes[lane]) << lane;
        for (int lane = 0; lane < WARP; ++lane) *static_cast<unsigned*>(lanes[lane]) = votes;
    });
    return mine;
}

Words load_matrices(const void* row, Site site) {
    if (only_counts) return {};
    if (!is_shared(row)) fault("ldmatrix reads only shared memory");
    check_read(row, 16, 16);
    MatrixLoad mine = {static_cast<const unsigned*>(row), {}};
    meet_warp(site, &mine, [](void* const* lanes) {
        for (int lane = 0; lane < WARP; ++lane) {
            for (int reg = 0; reg < 4; ++reg) {
                const Cell source = ldmatrix_source(lane, reg);
                static_cast<MatrixLoad*>(lanes[lane])->taken.word[reg] =
                    static_cast<MatrixLoad*>(lanes[source.row])->row[source.col];
            }
        }
    });
    return mine.taken;
}

Words load_matrices_transposed(const void* row, Site site) {
    if (only_counts) return {};
    if (!is_shared(row)) fault("ldmatrix reads only shared memory");
    check_read(row, 16, 16);
    MatrixLoad mine = {static_cast<const unsigned*>(row), {}};
    meet_warp(site, &mine, [](void* const* lanes) {
        for (int lane = 0; lane < WARP; ++lane) {
            for (int value = 0; value < 8; ++value) {
                const Cell source = ldmatrix_transposed_source(lane, value / 2, value % 2);
                const unsigned word = static_cast<MatrixLoad*>(lanes[source.row])->row[source.col / 2];
                static_cast<MatrixLoad*>(lanes[lane])->taken.word[value / 2] |=
                    (word >> source.col % 2 * 16 & 0xffff) << value % 2 * 16;
            }
        }
    });
    return mine.taken;
}

unsigned pack(Format format, float low, float high) {
    if (format == Format::bf16 && card() < 80)
        return rounded_to_bf16(__builtin_bit_cast(unsigned, low)) | rounded_to_bf16(__builtin_bit_cast(unsigned, high)) << 16;
    return cast(LAYOUTS[int(format)], low) | cast(LAYOUTS[int(format)], high) << 16;
}

float unpack(Format format, unsigned bits) { return float_table(format)[bits & 0xffff]; }

Floats mma(Format format, Floats c, Words a, unsigned b0, unsigned b1, Site site) {
    if (only_counts) return c;
    if (format == Format::bf16 && card() < 80) fault("this card has no mma in bf16");
    Product mine = {format, {c.x, c.y, c.z, c.w}, {a.word[0], a.word[1], a.word[2], a.word[3]}, {b0, b1}};
    meet_warp(site, &mine, multiply);
    return {mine.c[0], mine.c[1], mine.c[2], mine.c[3]};
}

}  // namespace standin
