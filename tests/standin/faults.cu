// One small kernel that is right, unless it is told to make one mistake.
#include <hardware.cuh>

enum Mistake {
    NONE, READ_WITHOUT_BARRIER, OVERWRITE_WITHOUT_BARRIER, BARRIER_SKIPPED, BARRIERS_DIFFER, SHUFFLE_SKIPPED,
    BLOCKS_COLLIDE, READ_PAST_END, WRITE_BEFORE_START, SHARED_PAST_END, FRESH_GLOBAL, FRESH_SHARED, NO_WAIT,
    WAIT_TOO_LAX, NO_COMMIT, MISALIGNED_LOAD, MISALIGNED_COPY, MISALIGNED_LDMATRIX,
};

constexpr int BLOCK = 64, BLOCKS = 2;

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
