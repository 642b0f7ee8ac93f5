// Hopper's persistent product. A block stays on its multiprocessor for many tiles. One thread has the copy engine (TMA)
// fill a ring of stages, and two groups of four warps multiply from it. The ring runs on into the next tile while a
// group stores its sums.
#include <matmul.cuh>
#include <pipeline.cuh>
#include <swizzle.cuh>

struct PersistentArgs {
    // Of 16-bit values, in boxes of a tile's rows by DEPTH, or if transposed of a slab. What lies outside a matrix
    // arrives as zeros.
    TensorMap left, right;
    Destination to;
};

namespace persistent {

constexpr int GROUP = 4 * WARP, BLOCK = 3 * GROUP;

#ifdef HAS_WGMMA
constexpr int ROWS = 128, DEPTH = 2 * SWIZZLED_ROW;
// A warp stores its sums in patches of 16 rows by this many columns.
constexpr int PATCH = 64;

// With 128 columns the groups take tiles in turn, so one multiplies while the other stores. With 256 they share each
// tile, which takes a quarter fewer bytes for each product.
template <int COLS>
struct alignas(1024) Shared {
    static constexpr bool IN_TURNS = COLS == 128;
    static constexpr int STAGES = IN_TURNS ? 6 : 4;

    struct Stage {
        unsigned left[ROWS * SWIZZLED_ROW], right[COLS * SWIZZLED_ROW];
    } stages[STAGES];
    float patches[2 * GROUP / WARP][16 * PATCH];
    Barrier filled[STAGES], emptied[STAGES], turns[2];
};

// Calls `visit(tile, steps)` for each of this block's tiles, in the same order in every warp.
template <int COLS, class Visit>
DEVICE void for_each_tile(const Destination& to, Visit visit) {
    const int count = BlockTile::count(to, ROWS, COLS);
    for (int number = block_index(); number < count; number += block_count()) {
        const BlockTile tile(to, ROWS, COLS, number);
        visit(tile, (tile.end - tile.first + DEPTH - 1) / DEPTH);
    }
}

template <int COLS>
DEVICE void produce(const PersistentArgs& args, Shared<COLS>& shared) {
    RingPlace<Shared<COLS>::STAGES> place;
    for_each_tile<COLS>(args.to, [&](const BlockTile& tile, int steps) {
        ROLLED for (int step = 0; step < steps; ++step, place.advance()) {
            auto& stage = shared.stages[place.stage];
            Barrier* filled = shared.filled + place.stage;
            wait_for_phase(shared.emptied + place.stage, place.parity ^ 1);
            arrive_expecting(filled, sizeof stage);
            const int k = tile.first + step * DEPTH;
            const auto copy = [&](unsigned* to, const TensorMap& map, bool transposed, int first, int rows) {
                if (!transposed) return copy_box(to, map, k, first, filled);
                UNROLL for (int row = 0; row < rows; row += SLAB)
                    copy_box(to + row * SWIZZLED_ROW, map, first + row, k, filled);
            };
            copy(stage.left, args.left, args.to.layout == BOTH_TRANSPOSED, tile.row, ROWS);
            copy(stage.right, args.right, args.to.layout != PLAIN, tile.col, COLS);
        }
    });
}

// The way through shared memory turns a warp's scattered sums into whole lines of the output. Groups of eight columns
// are permuted by the row, so that no two lanes meet in a bank.
template <class Format, int PARTS, int SUMS>
DEVICE void store(const Epilogue& epilogue, int top, int left, const float (&sums)[PARTS][SUMS], float* patch) {
    constexpr int ACROSS = 2 * SUMS / PATCH;
    const auto at = [&](unsigned row, unsigned group) { return patch + row * PATCH + (group ^ row % 4) * 8; };
    // Rolled, so that the epilogue's code stands once and stays in the instruction cache.
    ROLLED for (int number = 0; number < PARTS * ACROSS; ++number) {
        const int row = top + number / ACROSS * 64, col = left + number % ACROSS * PATCH;
        if (row >= epilogue.out.rows || col >= epilogue.out.cols) continue;
        const unsigned lane = opaque(thread_index()) & (WARP - 1);
        UNROLL for (int known = 0; known < PARTS * ACROSS; ++known) {
            if (known != number) continue;
            UNROLL for (int i = 0; i < PATCH / 2; i += 2) {
                const float* pair = sums[known / ACROSS] + known % ACROSS * (PATCH / 2) + i;
                float* to = at(lane / 4, i / 4 % 4) + lane % 4 * 2 + i / 2 % 2 * 8 * PATCH + i / 16 * 32;
                store2(reinterpret_cast<unsigned*>(to), bits_of(pair[0]), bits_of(pair[1]));
            }
        }
        warp_barrier();
        float4 products[8];
        UNROLL for (int i = 0; i < 8; ++i) products[i] = load4(at(lane / 16 + i % 2 * 2, lane % 16 / 2) + lane % 2 * 4 + i / 2 * 4 * PATCH);
        warp_barrier();
        epilogue.template finish_rows<Format>(row + lane / 16, 2, col + lane % 16 * 4, products);
    }
}

template <class Format, int COLS>
DEVICE void consume(const PersistentArgs& args, Shared<COLS>& shared, int warp) {
    constexpr bool IN_TURNS = Shared<COLS>::IN_TURNS;
    // Each part has 64 rows.
    constexpr int PARTS = IN_TURNS ? 2 : 1;
    const int group = warp / 4, top = IN_TURNS ? 0 : 64 * group;
    const auto arrive_for_warp = [](Barrier* barrier) {
        if (lane_index() == 0) arrive(barrier);
    };
    RingPlace<Shared<COLS>::STAGES> place;
    // The first group's first turn is free.
    int tiles = 0, turn_parity = group ^ 1;
    for_each_tile<COLS>(args.to, [&](const BlockTile& tile, int steps) {
        if (IN_TURNS && tiles++ % 2 != group) return place.advance(steps);
        float sums[PARTS][COLS / 2] = {};
        UNROLL for (int part = 0; part < PARTS; ++part) pin_sums(sums[part]);
        // A parity tells only two phases apart, so a group must not look at a stage a whole lap early.
        if (IN_TURNS) wait_for_phase(shared.turns + group, turn_parity), turn_parity ^= 1;

        int previous = 0;
        with_layout(args.to.layout, [&](auto known) {
            using Known = decltype(known);
            ROLLED for (int step = 0; step < steps; ++step, place.advance()) {
                const unsigned left = shared_address(shared.stages[place.stage].left + top * SWIZZLED_ROW);
                const unsigned right = shared_address(shared.stages[place.stage].right);
                wait_for_phase(shared.filled + place.stage, place.parity);
                begin_products();
                UNROLL for (int k = 0; k < DEPTH; k += 16)
                    UNROLL for (int part = 0; part < PARTS; ++part) {
                        // A descriptor counts in units of 16 bytes, of which a row has eight.
                        const auto a = operand_descriptor(left, Known::LEFT, k) + part * 64 * 8;
                        const auto b = operand_descriptor(right, Known::RIGHT, k);
                        Format::template wgmma<Known::LEFT, Known::RIGHT>(sums[part], a, b);
                    }
                commit_products();
                // This step's products keep the tensor cores busy while the stage before is handed back.
                wait_products<1>();
                if (step > 0) arrive_for_warp(shared.emptied + previous);
                previous = place.stage;
            }
            if (IN_TURNS) arrive_for_warp(shared.turns + (group ^ 1));
            wait_products<0>();
            UNROLL for (int part = 0; part < PARTS; ++part) pin_sums(sums[part]);
        });
        arrive_for_warp(shared.emptied + previous);

        const int row = tile.row + top + warp % 4 * 16;
        store<Format>(tile.epilogue(args.to), row, tile.col, sums, shared.patches[warp]);
    });
}

template <class Format, int COLS>
DEVICE void multiply(const PersistentArgs& args) {
    using Memory = Shared<COLS>;
    Memory& shared = *reinterpret_cast<Memory*>(dynamic_shared() + (0u - shared_address(dynamic_shared())) % 1024 / 4);
    if (thread_index() == 0) {
        prefetch_map(args.left), prefetch_map(args.right);
        UNROLL for (int stage = 0; stage < Memory::STAGES; ++stage) {
            init_barrier(shared.filled + stage, 1);
            init_barrier(shared.emptied + stage, Memory::IN_TURNS ? 4 : 8);
        }
        init_barrier(shared.turns, 4), init_barrier(shared.turns + 1, 4);
        publish_shared();
    }
    barrier();
    // The block starts with 168 registers for each thread, which is what these three shares come to.
    const int warp = uniform_warp_index();
    if (warp < 4) {
        shrink_registers<40>();
        if (thread_index() == 0) produce(args, shared);
    } else {
        grow_registers<232>();
        consume<Format>(args, shared, warp - 4);
    }
}
#else
template <class Format, int COLS>
DEVICE void multiply(const PersistentArgs&) {
    trap();
}
#endif

}  // namespace persistent

KERNEL(linear_wgmma_tma_128_bf16, persistent::BLOCK, PersistentArgs) { persistent::multiply<Bf16, 128>(args); }
KERNEL(linear_wgmma_tma_128_f16, persistent::BLOCK, PersistentArgs) { persistent::multiply<F16, 128>(args); }
KERNEL(linear_wgmma_tma_256_bf16, persistent::BLOCK, PersistentArgs) { persistent::multiply<Bf16, 256>(args); }
KERNEL(linear_wgmma_tma_256_f16, persistent::BLOCK, PersistentArgs) { persistent::multiply<F16, 256>(args); }
