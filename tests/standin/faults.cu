// Small kernels that are right, unless they are told to make one mistake.
#include <pipeline.cuh>
#include <swizzle.cuh>

enum Mistake {
    NONE, READ_WITHOUT_BARRIER, OVERWRITE_WITHOUT_BARRIER, BARRIER_SKIPPED, BARRIERS_DIFFER, SHUFFLE_SKIPPED,
    BLOCKS_COLLIDE, READ_PAST_END, WRITE_BEFORE_START, SHARED_PAST_END, FRESH_GLOBAL, FRESH_SHARED, NO_WAIT,
    WAIT_TOO_LAX, NO_COMMIT, MISALIGNED_LOAD, MISALIGNED_COPY, MISALIGNED_LDMATRIX, NO_PROXY_FENCE, NO_WGMMA_FENCE,
    NO_WGMMA_WAIT, MISALIGNED_TILE, MISALIGNED_PAIR, PREFETCH_PAST_END, READ_TOO_EARLY, WRITE_TOO_EARLY, NEVER_FOLLOWS,
    UNTRANSPOSED_DESCRIPTOR,
    NO_BARRIER_INIT, NO_INIT_FENCE, NO_BOX_WAIT, WRONG_PARITY, TOO_FEW_BYTES, TOO_MANY_BYTES, UNBOUNDED_WAIT,
    NO_EMPTY_WAIT, EARLY_RELEASE, TOO_FEW_ARRIVALS, MISALIGNED_BOX, BOX_PAST_END, NO_MAP, TOO_MANY_REGISTERS,
    HALF_GROUP_SHRINKS, NO_WARP_BARRIER, NO_SECOND_WARP_BARRIER,
    MEMBER_READ_EARLY, MEMBER_OVERWRITTEN, MEMBER_ENDS_EARLY, CLUSTER_BARRIER_SKIPPED, RANK_OUTSIDE,
};

constexpr int BLOCK = 128, BLOCKS = 2;

struct PlantedArgs {
    // 4 · BLOCK floats, and BLOCKS · BLOCK.
    const float* in;
    float* out;
    Mistake mistake;
};

// Each thread gives 3 · in[4 · opposite] + in[4 · (thread ^ 1)], where `opposite` counts from the block's end.
KERNEL(planted, BLOCK, PlantedArgs) {
    const auto make = [&](Mistake mistake) { return args.mistake == mistake ? 1 : 0; };
    const int thread = thread_index(), opposite = BLOCK - 1 - thread;
    float* shared = dynamic_shared();
    float* out = args.out + (make(BLOCKS_COLLIDE) ? 0 : block_index() * BLOCK) + thread;

    float sum = make(FRESH_GLOBAL) ? *out : make(FRESH_SHARED) ? shared[thread] : 0.0f;
    copy_async(shared + 4 * thread, args.in + 4 * thread + make(MISALIGNED_COPY));
    if (!make(NO_COMMIT)) commit_copies();
    if (make(WAIT_TOO_LAX)) wait_copies<1>();
    else if (!make(NO_WAIT)) wait_copies<0>();
    barrier();

    unsigned words[4];
    load_matrices(words, shared + 4 * thread + 2 * make(MISALIGNED_LDMATRIX));
    sum += shared[4 * opposite + 4 * make(SHARED_PAST_END)];
    if (!make(OVERWRITE_WITHOUT_BARRIER)) barrier();

    const float mine = load4(args.in + 4 * thread + 4 * make(READ_PAST_END) + make(MISALIGNED_LOAD)).x;
    shared[4 * thread] = 2.0f * mine;
    if (make(BARRIER_SKIPPED) && thread == 5) return;
    if (make(BARRIERS_DIFFER) && thread == 5) {
        barrier();
    } else if (!make(READ_WITHOUT_BARRIER)) {
        barrier();
    }
    sum += shared[4 * opposite];
    if (!make(SHUFFLE_SKIPPED) || thread != 5) sum += shuffle_xor(mine, 1);
    out[-make(WRITE_BEFORE_START)] = sum;
}

// Overlaps `planted`, whose input it may read at once, and whose output only after the wait.
KERNEL(planted_overlap, BLOCK, PlantedArgs) {
    const auto make = [&](Mistake mistake) { return args.mistake == mistake ? 1 : 0; };
    float* out = args.out + thread_index();
    prefetch(args.in + 4 * thread_index() + 4 * make(PREFETCH_PAST_END));
    const float early = load2(args.in + 2 * thread_index() + make(MISALIGNED_PAIR)).y;
    if (make(READ_TOO_EARLY) && *out < 0.0f) trap();
    if (make(WRITE_TOO_EARLY)) *out = early;
    if (make(NEVER_FOLLOWS)) return;
    follow_earlier_kernels();
    *out = fmaxf(*out, -early);
}

// Fills a tile, multiplies it by itself, and fills it again.
KERNEL(planted_products, BLOCK, PlantedArgs) {
#ifdef HAS_WGMMA
    const auto make = [&](Mistake mistake) { return args.mistake == mistake; };
    float* tile = dynamic_shared() + (make(MISALIGNED_TILE) ? 0 : (0u - shared_address(dynamic_shared())) % 1024 / 4);
    float sums[64] = {};
    for (int turn = 0; turn < 2; ++turn) {
        for (int chunk = 0; chunk < 8; ++chunk) copy_async(tile + swizzled(thread_index(), chunk), args.in);
        commit_copies();
        wait_copies<0>();
        if (!make(NO_PROXY_FENCE)) publish_shared();
        barrier();
        if (!make(NO_WGMMA_FENCE)) begin_products();
        Bf16::wgmma(sums, tile_descriptor(shared_address(tile)), tile_descriptor(shared_address(tile)));
        const auto transposed = operand_descriptor(shared_address(tile), !make(UNTRANSPOSED_DESCRIPTOR), 16);
        Bf16::wgmma<1, 1>(sums, transposed, transposed);
        commit_products();
        if (!make(NO_WGMMA_WAIT)) wait_products<0>();
        barrier();
    }
    if (sums[0] < 0.0f) trap();
#endif
}

struct PlantedPipelineArgs {
    // Of 60 × 64 values of 1 in bf16, in boxes of 128 rows.
    TensorMap map, not_a_map;
    Mistake mistake;
};

// One group of warps has a tile brought in twice, and the other multiplies it by itself each time.
LEAN_KERNEL(planted_pipeline, 2 * BLOCK, PlantedPipelineArgs, 2) {
#ifdef HAS_WGMMA
    constexpr int TILE = 128 * SWIZZLED_ROW, BYTES = 4 * TILE;
    const auto make = [&](Mistake mistake) { return args.mistake == mistake ? 1 : 0; };
    float* memory = dynamic_shared() + (0u - shared_address(dynamic_shared())) % 1024 / 4;
    Barrier *filled = reinterpret_cast<Barrier*>(memory), *emptied = filled + 1;
    float *words = memory + 4, *tile = memory + 256;
    const int thread = thread_index();
    if (thread == 0) {
        memory[0] = memory[1] = 0.0f;
        if (!make(NO_BARRIER_INIT)) init_barrier(filled, 1);
        init_barrier(emptied, make(TOO_FEW_ARRIVALS) ? 1 : 4);
        if (!make(NO_INIT_FENCE)) publish_shared();
    }
    barrier();
    if (uniform_warp_index() < 4) {
        if (!make(HALF_GROUP_SHRINKS) || thread < 64) shrink_registers<40>();
        for (int lap = 0; lap < 2 && thread == 0; ++lap) {
            if (!make(NO_EMPTY_WAIT)) wait_for_phase(emptied, lap ^ 1);
            arrive_expecting(filled, make(TOO_FEW_BYTES) ? 0 : BYTES + 16 * make(TOO_MANY_BYTES) + 16 * make(UNBOUNDED_WAIT));
            float* to = tile + 32 * make(MISALIGNED_BOX) + TILE * make(BOX_PAST_END);
            copy_box(to, make(NO_MAP) ? args.not_a_map : args.map, 0, 0, filled);
            while (make(UNBOUNDED_WAIT) && !try_wait(filled, 0)) {}
        }
        return;
    }
    if (make(TOO_MANY_REGISTERS)) grow_registers<224>();
    else grow_registers<216>();
    float sums[64] = {};
    for (int lap = 0; lap < 2 && !make(UNBOUNDED_WAIT); ++lap) {
        if (!make(NO_BOX_WAIT)) wait_for_phase(filled, make(WRONG_PARITY) ? 0 : lap);
        begin_products();
        Bf16::wgmma(sums, tile_descriptor(shared_address(tile)), tile_descriptor(shared_address(tile)));
        commit_products();
        if (make(EARLY_RELEASE) && thread % 32 == 0) arrive(emptied);
        wait_products<0>();
        if (!make(EARLY_RELEASE) && thread % 32 == 0) arrive(emptied);

        words[thread - BLOCK] = sums[2];
        if (!make(NO_WARP_BARRIER)) warp_barrier();
        // The rows past the map's last are zeros.
        const int other = (thread - BLOCK) ^ 31, row = other / 32 * 16 + other % 32 / 4 + 8;
        if (words[other] != (row < 60 ? 16.0f * (lap + 1) : 0.0f) && args.mistake == NONE) trap();
        if (!make(NO_SECOND_WARP_BARRIER)) warp_barrier();
    }
#endif
}

// Twice, the blocks of a cluster each put a number in shared memory and read the other's.
CLUSTER_KERNEL(planted_cluster, BLOCK, PlantedArgs, BLOCKS) {
    const auto make = [&](Mistake mistake) { return args.mistake == mistake; };
    float* place = dynamic_shared() + thread_index();
    const int other = (cluster_rank() ^ 1) + (make(RANK_OUTSIDE) ? BLOCKS : 0);
    if (make(CLUSTER_BARRIER_SKIPPED) && cluster_rank() == 1) return;
    for (int turn = 0; turn < 2; ++turn) {
        *place = block_index() + 10 * turn;
        if (make(MEMBER_READ_EARLY) && turn == 1) barrier();
        else cluster_barrier();
        const float theirs = read_member(place, other);
        if (make(NONE) && theirs != (block_index() ^ 1) + 10 * turn) trap();
        if (!make(turn == 0 ? MEMBER_OVERWRITTEN : MEMBER_ENDS_EARLY)) cluster_barrier();
    }
}
