// Holds the stand-in's fragment layouts and 16-bit rounding to NVIDIA's CuTe and CUTLASS. Prints how much it compared.
#include <cute/tensor.hpp>
// This one needs the first.
#include <cute/atom/copy_traits_sm90_tma_swizzle.hpp>

#include <cstdio>
#include <cstdlib>

#include "fragments.h"
#include "machine.h"

#define DEVICE inline
#include <swizzle.cuh>

using namespace standin;

static int compared;

static void agree(const char* what, int first, int second, int ours, int theirs) {
    if (ours != theirs)
        fprintf(stderr, "%s (%d, %d): we say %d, NVIDIA %d\n", what, first, second, ours, theirs), exit(1);
    ++compared;
}

// CuTe maps (lane, value) to an index that runs down the columns.
template <class Layout>
void compare_fragment(const char* what, Layout layout, int rows, Cell (*ours)(int, int)) {
    for (int lane = 0; lane < cute::size<0>(layout); ++lane)
        for (int value = 0; value < cute::size<1>(layout); ++value)
            agree(what, lane, value, ours(lane, value).row + rows * ours(lane, value).col, layout(lane, value));
}

template <class Instruction>
void compare_mma() {
    using Traits = cute::MMA_Traits<Instruction>;
    compare_fragment("A", typename Traits::ALayout{}, 16, mma_a);
    compare_fragment("B", typename Traits::BLayout{}, 8, mma_b);
    compare_fragment("C", typename Traits::CLayout{}, 16, mma_c);
}

// A T4 makes the product in two halves of the depth, each from half the registers of both operands.
static void compare_shallow_mma() {
    using Traits = cute::MMA_Traits<cute::SM75_16x8x8_F32F16F16F32_TN>;
    compare_fragment("first A", Traits::ALayout{}, 16, mma_a);
    compare_fragment("first B", Traits::BLayout{}, 8, mma_b);
    compare_fragment("second A", Traits::ALayout{}, 16,
                     [](int lane, int value) { return Cell{mma_a(lane, 4 + value).row, mma_a(lane, 4 + value).col - 8}; });
    compare_fragment("second B", Traits::BLayout{}, 8,
                     [](int lane, int value) { return Cell{mma_b(lane, 2 + value).row, mma_b(lane, 2 + value).col - 8}; });
    compare_fragment("shallow C", Traits::CLayout{}, 16, mma_c);
}

// CuTe maps (lane, bit) on each side to one numbering of the bits moved.
static void compare_ldmatrix() {
    using Traits = cute::Copy_Traits<cute::SM75_U32x4_LDSM_N>;
    for (int lane = 0; lane < 32; ++lane) {
        for (int bit = 0; bit < 128; ++bit) {
            const Cell source = ldmatrix_source(lane, bit / 32);
            agree("ldmatrix", lane, bit, Traits::SrcLayout{}(source.row, 32 * source.col + bit % 32),
                  Traits::DstLayout{}(lane, bit));
        }
    }
}

static void compare_ldmatrix_transposed() {
    using Traits = cute::Copy_Traits<cute::SM75_U16x8_LDSM_T>;
    for (int lane = 0; lane < 32; ++lane) {
        for (int bit = 0; bit < 128; ++bit) {
            const Cell source = ldmatrix_transposed_source(lane, bit / 32, bit / 16 % 2);
            agree("ldmatrix.trans", lane, bit, Traits::SrcLayout{}(source.row, 16 * source.col + bit % 16),
                  Traits::DstLayout{}(lane, bit));
        }
    }
}

// A tile of 256 × 64 in CuTe's layout for wgmma, against where the kernels write, and where the stand-in reads.
static void compare_wgmma() {
    using namespace cute;
    constexpr auto K = GMMA::Major::K;
    compare_fragment("wgmma's C", MMA_Traits<SM90_64x128x16_F32BF16BF16_SS<K, K>>::CLayout{}, 64, wgmma_c);
    compare_fragment("wgmma's wide C", MMA_Traits<SM90_64x256x16_F32BF16BF16_SS<K, K>>::CLayout{}, 64, wgmma_c);

    alignas(1024) static bfloat16_t memory[256 * 64];
    const auto layout = tile_to_shape(GMMA::Layout_K_SW128_Atom<bfloat16_t>{}, Shape<_256, _64>{});
    const auto tile = make_tensor(make_smem_ptr(&memory[0]), layout);
    for (int row = 0; row < 256; ++row) {
        for (int k = 0; k < 64; ++k) {
            const int theirs = 2 * (&tile(row, k) - memory);
            agree("swizzle", row, k, 4 * swizzled(row, k / 8) + k % 8 * 2, theirs);
            agree("TMA's box", row, k, box_place(row, k), theirs);
            agree("wgmma's source", row, k, wgmma_source(operand_descriptor(2048, false, k / 16 * 16), row, k % 16) - 2048, theirs);
        }
    }
    // The copy engine fills that layout when its map has the swizzle of 128 bytes.
    agree("TMA's swizzle", 0, 0, int(TMA::SmemSwizzleBits::B128), int(cute::detail::get_tma_swizzle_bits(layout.layout_a())));
    // A host has no address in shared memory, as CuTe then prints, so that field is set here.
    GmmaDescriptor theirs = GMMA::make_gmma_desc<K>(local_tile(tile, Shape<_256, _16>{}, make_coord(0, 0)));
    theirs.bitfield.start_address_ = 0x32460 >> 4;
    for (int half = 0; half < 2; ++half)
        agree("descriptor", half, 0, tile_descriptor(0x32460) >> 32 * half, theirs.reg32_[half]);
}

// The same for a tile that lies transposed, in slabs of 64 rows.
static void compare_transposed_wgmma() {
    using namespace cute;
    static_assert(int(GMMA::Major::K) == 0 && int(GMMA::Major::MN) == 1, "the instruction's two last operands");
    alignas(1024) static bfloat16_t memory[256 * 64];
    const auto layout = tile_to_shape(GMMA::Layout_MN_SW128_Atom<bfloat16_t>{}, Shape<_256, _64>{}, Step<_2, _1>{});
    const auto tile = make_tensor(make_smem_ptr(&memory[0]), layout);
    for (int row = 0; row < 256; ++row) {
        for (int k = 0; k < 64; ++k) {
            const int theirs = 2 * (&tile(row, k) - memory);
            agree("transposed swizzle", row, k, 4 * swizzled_down(row, k) + row % 8 * 2, theirs);
            const auto descriptor = operand_descriptor(2048, true, k / 16 * 16);
            agree("wgmma's transposed source", row, k, wgmma_transposed_source(descriptor, row, k % 16) - 2048, theirs);
        }
    }
    GmmaDescriptor theirs = GMMA::make_gmma_desc<GMMA::Major::MN>(local_tile(tile, Shape<_256, _16>{}, make_coord(0, 0)));
    theirs.bitfield.start_address_ = 0x32400 >> 4;
    for (int half = 0; half < 2; ++half)
        agree("transposed descriptor", half, 0, operand_descriptor(0x32400, true, 0) >> 32 * half, theirs.reg32_[half]);
}

// Every sign, exponent and leading fraction, on a tie and just either side of it.
template <class Half>
void compare_rounding(const char* what, Format format) {
    for (unsigned leading = 0; leading < 1 << 20; ++leading) {
        for (const unsigned rest : {0u, 1u, 0xfffu}) {
            const float value = __builtin_bit_cast(float, leading << 12 | rest);
            if (value == value) agree(what, leading, rest, pack(format, value, 0), Half(value).raw());
        }
    }
}

template <class Half>
void compare_widening(const char* what, Format format) {
    for (unsigned bits = 0; bits < 1 << 16; ++bits) {
        const float ours = unpack(format, bits), theirs = Half::bitcast(bits);
        const auto canonical = [](float value) { return value == value ? __builtin_bit_cast(int, value) : -1; };
        agree(what, bits, 0, canonical(ours), canonical(theirs));
    }
}

int main() {
    compare_mma<cute::SM80_16x8x16_F32BF16BF16F32_TN>();
    compare_mma<cute::SM80_16x8x16_F32F16F16F32_TN>();
    compare_shallow_mma();
    compare_ldmatrix();
    compare_ldmatrix_transposed();
    compare_wgmma();
    compare_transposed_wgmma();
    printf("%d places\n", compared);
    compare_rounding<cutlass::bfloat16_t>("bf16", Format::bf16);
    compare_rounding<cutlass::half_t>("f16", Format::f16);
    compare_widening<cutlass::bfloat16_t>("from bf16", Format::bf16);
    compare_widening<cutlass::half_t>("from f16", Format::f16);
}
