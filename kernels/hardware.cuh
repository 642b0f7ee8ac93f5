// Everything that only a GPU can do. The stand-in driver in tests/standin gives this header a second body.
#pragma once

#define DEVICE __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#define UNROLL_4 _Pragma("unroll 4")
#define ROLLED _Pragma("unroll 1")

// Turing, the T4's kind, has no `cp.async` and no bf16, and its `mma` is half as deep.
#if __CUDA_ARCH__ < 800
#define IS_TURING
#include <rounding.cuh>
#endif

// A kernel runs with exactly `threads` threads, and takes one structure, `args`, which the host declares alike.
#define KERNEL(name, threads, Args) LEAN_KERNEL(name, threads, Args, 1)
// This one takes few enough registers for so many `blocks` to share a multiprocessor.
#define LEAN_KERNEL(name, threads, Args, blocks) \
    extern "C" __global__ void __launch_bounds__(threads, blocks) name(const __grid_constant__ Args args)
// The host compiles one kernel at a time, and puts this in place of the macro of each other in its file.
#define LEFT_OUT(name, threads, Args, ...) DEVICE void name(const Args& args)

// A kernel has either one SHARED structure or dynamic shared memory.
#define SHARED(Type, name) __shared__ Type name

DEVICE float* dynamic_shared() {
    extern __shared__ __align__(16) float dynamic_floats[];
    return dynamic_floats;
}

DEVICE int thread_index() { return threadIdx.x; }
DEVICE int block_index() { return blockIdx.x; }
DEVICE int block_count() { return gridDim.x; }
DEVICE void barrier() { __syncthreads(); }
DEVICE void warp_barrier() { __syncwarp(); }
// Not `__trap`: a loop with that way out counts as one in which the lanes part, and loses its uniform registers.
DEVICE void trap() { asm volatile("trap;"); }
DEVICE float infinity() { return __int_as_float(0x7f800000); }

// The value of lane `lane ^ mask`. All 32 lanes take part.
DEVICE float shuffle_xor(float value, int mask) { return __shfl_xor_sync(0xffffffffu, value, mask); }
DEVICE int shuffle_xor(int value, int mask) { return __shfl_xor_sync(0xffffffffu, value, mask); }

// A bit for each lane whose vote is true. All 32 lanes take part.
DEVICE unsigned ballot(bool vote) { return __ballot_sync(0xffffffffu, vote); }
// The number of the lowest bit that is set, or -1.
DEVICE int lowest_bit(unsigned bits) { return __ffs(bits) - 1; }

// Four floats at a multiple of 16 bytes.
DEVICE float4 load4(const float* from) { return *reinterpret_cast<const float4*>(from); }
DEVICE void store4(float* to, float4 values) { *reinterpret_cast<float4*>(to) = values; }
// Two words at a multiple of 8 bytes. They are the first two of the four.
DEVICE float4 load2(const float* from) {
    const float2 words = *reinterpret_cast<const float2*>(from);
    return {words.x, words.y, 0.0f, 0.0f};
}
DEVICE void store2(unsigned* to, unsigned first, unsigned second) { *reinterpret_cast<uint2*>(to) = {first, second}; }

// Starts bringing a line of global memory into the L2 cache.
DEVICE void prefetch(const void* place) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(place)));
}

// Programmatic dependent launch, from Hopper on. A kernel that is launched to overlap the one before it must not touch
// what that one does until this returns. The next kernel may then start in turn.
DEVICE void follow_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// The same value, of which the compiler then knows nothing. What follows from it is not hoisted out of a loop, where
// it would hold registers throughout.
DEVICE int opaque(int value) {
    asm volatile("" : "+r"(value));
    return value;
}

DEVICE unsigned bits_of(float value) { return __float_as_uint(value); }
DEVICE float float_from_bits(unsigned bits) { return __uint_as_float(bits); }

// One instruction each, right to 22 bits. Denormals count as zero.
DEVICE float quick_exp2(float x) {
    float power;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x));
    return power;
}
DEVICE float quick_reciprocal(float x) {
    float reciprocal;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(reciprocal) : "f"(x));
    return reciprocal;
}

DEVICE unsigned shared_address(const void* place) { return static_cast<unsigned>(__cvta_generic_to_shared(place)); }

// From Hopper on, so many neighbouring blocks can run at the same time, as a cluster.
#if __CUDA_ARCH__ >= 900
#define CLUSTER_KERNEL(name, threads, Args, members) \
    extern "C" __global__ void __cluster_dims__(members, 1, 1) __launch_bounds__(threads, 1) \
        name(const __grid_constant__ Args args)

DEVICE int cluster_rank() {
    int rank;
    asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
    return rank;
}

// Like `barrier`, for all threads of the cluster. The two halves release and acquire unless they are told not to.
DEVICE void cluster_barrier() {
    asm volatile("barrier.cluster.arrive.aligned;" ::: "memory");
    asm volatile("barrier.cluster.wait.aligned;" ::: "memory");
}

// What the block of this rank has at the same place in its own shared memory. That block must not end meanwhile.
DEVICE float read_member(const float* place, int rank) {
    unsigned theirs;
    float value;
    asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(theirs) : "r"(shared_address(place)), "r"(rank));
    asm volatile("ld.shared::cluster.f32 %0, [%1];" : "=f"(value) : "r"(theirs) : "memory");
    return value;
}
#else
#define CLUSTER_KERNEL(name, threads, Args, members) KERNEL(name, threads, Args)
DEVICE int cluster_rank() { return trap(), 0; }
DEVICE void cluster_barrier() { trap(); }
DEVICE float read_member(const float*, int) { return trap(), 0.0f; }
#endif

#ifdef IS_TURING
// A copy that has ended at once keeps every promise of one that is waited for.
DEVICE void copy_async(void* to, const void* from) {
    __builtin_assume(__isShared(to));
    __builtin_assume(__isGlobal(from));
    *static_cast<uint4*>(to) = *static_cast<const uint4*>(from);
}
DEVICE void commit_copies() {}
template <int PENDING>
DEVICE void wait_copies() {}
#else
// Starts copying 16 bytes from global to shared memory.
DEVICE void copy_async(void* to, const void* from) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;"
                 :
                 : "r"(shared_address(to)), "l"(__cvta_generic_to_global(from))
                 : "memory");
}

// Makes one group of this thread's copies since the last group.
DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits for all of this thread's groups but the newest PENDING.
template <int PENDING>
DEVICE void wait_copies() {
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}
#endif

// Loads four 8 × 8 matrices of 16-bit values. Lane l names row l % 8 of matrix l / 8.
DEVICE void load_matrices(unsigned (&to)[4], const void* row) {
    asm volatile("ldmatrix.sync.aligned.x4.m8n8.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(shared_address(row))
                 : "memory");
}

DEVICE void load_matrices_transposed(unsigned (&to)[4], const void* row) {
    asm volatile("ldmatrix.sync.aligned.x4.trans.m8n8.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(shared_address(row))
                 : "memory");
}

// What the copy engine knows of a matrix. Only the driver can make one.
struct alignas(64) TensorMap {
    unsigned long long opaque[16];
};

// Hopper's products, which four warps start together and which read shared memory while the threads go on.
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define HAS_WGMMA

// Lets `wgmma` and the copy engine see what this thread has put in shared memory. A barrier must follow.
DEVICE void publish_shared() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }
DEVICE void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
DEVICE void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int PENDING>
DEVICE void wait_products() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// Keeps the compiler from moving a use of the sums across this place.
template <int COUNT>
DEVICE void pin_sums(float (&c)[COUNT]) {
    UNROLL for (int i = 0; i < COUNT; ++i) asm volatile("" : "+f"(c[i])::"memory");
}

// The warp's number in its block. The shuffle shows the compiler that all lanes agree.
DEVICE int uniform_warp_index() { return __shfl_sync(0xffffffffu, threadIdx.x / 32, 0); }

// A group of four warps hands registers back to its block, or waits until it can take more.
template <int COUNT>
DEVICE void shrink_registers() {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(COUNT));
}
template <int COUNT>
DEVICE void grow_registers() {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(COUNT));
}

// A barrier in shared memory. A phase ends when so many `arrivals` have come, and all the bytes that they expected.
using Barrier = unsigned long long;

DEVICE void init_barrier(Barrier* barrier, int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(barrier)), "r"(arrivals) : "memory");
}
DEVICE void arrive(Barrier* barrier) {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(barrier)) : "memory");
}
DEVICE void arrive_expecting(Barrier* barrier, int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(barrier)), "r"(bytes)
                 : "memory");
}

// Whether the phase of this parity has ended. It may wait a short while for that.
DEVICE bool try_wait(Barrier* barrier, int parity) {
    unsigned has_ended;
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; }"
                 : "=r"(has_ended)
                 : "r"(shared_address(barrier)), "r"(parity)
                 : "memory");
    return has_ended;
}

DEVICE unsigned cycles() {
    unsigned count;
    asm volatile("mov.u32 %0, %%clock;" : "=r"(count));
    return count;
}

// A map must stay where it is, among the kernel's arguments.
DEVICE void prefetch_map(const TensorMap& map) { asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory"); }

// Has the copy engine bring the box with this corner to shared memory, and count its bytes on the barrier.
DEVICE void copy_box(void* to, const TensorMap& map, int col, int row, Barrier* barrier) {
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3, %4}], [%2];"
                 :
                 : "r"(shared_address(to)), "l"(&map), "r"(shared_address(barrier)), "r"(col), "r"(row)
                 : "memory");
}

#define SUMS_4(i) "+f"(c[i]), "+f"(c[i + 1]), "+f"(c[i + 2]), "+f"(c[i + 3])
#define SUMS_16(i) SUMS_4(i), SUMS_4(i + 4), SUMS_4(i + 8), SUMS_4(i + 12)
#define SUMS_64(i) SUMS_16(i), SUMS_16(i + 16), SUMS_16(i + 32), SUMS_16(i + 48)
#define FIRST_64 \
    "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, " \
    "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, " \
    "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, " \
    "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define SECOND_64 \
    "%64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, " \
    "%80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, " \
    "%96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, " \
    "%112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"
// After the descriptors: add to the sums, negate neither operand, and say which are transposed.
#define WGMMA_128(instruction) \
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %66, 0; " instruction " {" FIRST_64 "}, " \
                 "%64, %65, p, 1, 1, %67, %68; }" \
                 : SUMS_64(0) \
                 : "l"(a), "l"(b), "r"(1), "n"(A_TRANSPOSED), "n"(B_TRANSPOSED))
#define WGMMA_256(instruction) \
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %130, 0; " instruction " {" FIRST_64 ", " SECOND_64 "}, " \
                 "%128, %129, p, 1, 1, %131, %132; }" \
                 : SUMS_64(0), SUMS_64(64) \
                 : "l"(a), "l"(b), "r"(1), "n"(A_TRANSPOSED), "n"(B_TRANSPOSED))
#else
#define WGMMA_128(instruction) trap()
#define WGMMA_256(instruction) trap()
#endif

// The 16-bit formats. `pack` rounds two floats into a word, and `low` and `high` read them back.
// `mma` is the warp's c[16×8] += a[16×16] b[8×16]ᵀ, and
// `wgmma` the four warps' c[64×N] += a[64×16] b[N×16]ᵀ, of matrices in shared memory, given by descriptors.
struct Bf16 {
    static DEVICE float low(unsigned pair) { return __uint_as_float(pair << 16); }
    static DEVICE float high(unsigned pair) { return __uint_as_float(pair & 0xffff0000u); }

    static DEVICE unsigned pack(float low, float high) {
#ifdef IS_TURING
        return rounded_to_bf16(bits_of(low)) | rounded_to_bf16(bits_of(high)) << 16;
#else
        unsigned pair;
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
        return pair;
#endif
    }

    static DEVICE void mma(float (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
#ifdef IS_TURING
        trap();
#else
        asm volatile(
            "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
            "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
            : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
            : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
#endif
    }

    template <int A_TRANSPOSED = 0, int B_TRANSPOSED = 0>
    static DEVICE void wgmma(float (&c)[64], unsigned long long a, unsigned long long b) {
        WGMMA_128("wgmma.mma_async.sync.aligned.m64n128k16.f32.bf16.bf16");
    }

    template <int A_TRANSPOSED = 0, int B_TRANSPOSED = 0>
    static DEVICE void wgmma(float (&c)[128], unsigned long long a, unsigned long long b) {
        WGMMA_256("wgmma.mma_async.sync.aligned.m64n256k16.f32.bf16.bf16");
    }
};

struct F16 {
    static DEVICE float low(unsigned pair) {
        float value;
        asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(static_cast<unsigned short>(pair)));
        return value;
    }
    static DEVICE float high(unsigned pair) { return low(pair >> 16); }

    static DEVICE unsigned pack(float low, float high) {
        unsigned pair;
#ifdef IS_TURING
        asm("{ .reg .f16 l, h; cvt.rn.f16.f32 l, %1; cvt.rn.f16.f32 h, %2; mov.b32 %0, {l, h}; }"
            : "=r"(pair)
            : "f"(low), "f"(high));
#else
        asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
#endif
        return pair;
    }

    static DEVICE void mma(float (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
#ifdef IS_TURING
        UNROLL for (int half = 0; half < 2; ++half)
            asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
                         : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
                         : "r"(a[2 * half]), "r"(a[2 * half + 1]), "r"(half ? b1 : b0));
#else
        asm volatile(
            "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
            "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
            : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
            : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
#endif
    }

    template <int A_TRANSPOSED = 0, int B_TRANSPOSED = 0>
    static DEVICE void wgmma(float (&c)[64], unsigned long long a, unsigned long long b) {
        WGMMA_128("wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16");
    }

    template <int A_TRANSPOSED = 0, int B_TRANSPOSED = 0>
    static DEVICE void wgmma(float (&c)[128], unsigned long long a, unsigned long long b) {
        WGMMA_256("wgmma.mma_async.sync.aligned.m64n256k16.f32.f16.f16");
    }
};
