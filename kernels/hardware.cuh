// Everything that only a GPU can do. The stand-in driver in tests/standin gives this header a second body.
#pragma once

#define DEVICE __device__ __forceinline__
#define UNROLL _Pragma("unroll")

// A kernel runs with exactly `threads` threads, and takes one structure, `args`, which the host declares alike.
#define KERNEL(name, threads, Args) \
    extern "C" __global__ void __launch_bounds__(threads, 1) name(const __grid_constant__ Args args)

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
DEVICE void trap() { __trap(); }
DEVICE float infinity() { return __int_as_float(0x7f800000); }

// The value of lane `lane ^ mask`. All 32 lanes take part.
DEVICE float shuffle_xor(float value, int mask) { return __shfl_xor_sync(0xffffffffu, value, mask); }
DEVICE int shuffle_xor(int value, int mask) { return __shfl_xor_sync(0xffffffffu, value, mask); }

// Four floats from a multiple of 16 bytes.
DEVICE float4 load4(const float* from) { return *reinterpret_cast<const float4*>(from); }
DEVICE void store4(float* to, float4 values) { *reinterpret_cast<float4*>(to) = values; }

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

// Starts copying 16 bytes from global to shared memory.
DEVICE void copy_async(void* to, const void* from) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;"
                 :
                 : "r"(static_cast<unsigned>(__cvta_generic_to_shared(to))), "l"(__cvta_generic_to_global(from))
                 : "memory");
}

// Makes one group of this thread's copies since the last group.
DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits for all of this thread's groups but the newest PENDING.
template <int PENDING>
DEVICE void wait_copies() {
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

// Loads four 8 × 8 matrices of 16-bit values. Lane l names row l % 8 of matrix l / 8.
DEVICE void load_matrices(unsigned (&to)[4], const void* row) {
    asm volatile("ldmatrix.sync.aligned.x4.m8n8.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(static_cast<unsigned>(__cvta_generic_to_shared(row)))
                 : "memory");
}

// The 16-bit formats. `pack` rounds two floats into a word. `mma` is the warp's c[16×8] += a[16×16] b[8×16]ᵀ.
struct Bf16 {
    static DEVICE unsigned pack(float low, float high) {
        unsigned pair;
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
        return pair;
    }

    static DEVICE void mma(float (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
        asm volatile(
            "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
            "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
            : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
            : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
    }
};

struct F16 {
    static DEVICE unsigned pack(float low, float high) {
        unsigned pair;
        asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
        return pair;
    }

    static DEVICE void mma(float (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
        asm volatile(
            "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
            "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
            : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
            : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
    }
};
