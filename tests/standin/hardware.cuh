// The second body of kernels/hardware.cuh, with which the host's compiler builds the same kernels.
#pragma once

#include <math.h>

#include "machine.h"

#define DEVICE inline __attribute__((always_inline))
#define UNROLL
#define UNROLL_4
#define ROLLED

#define CLUSTER_KERNEL(name, threads, Args, members)                                                               \
    static void name(const Args args);                                                                             \
    static const bool name##_added = standin::add_kernel(                                                          \
        {#name, threads, sizeof(Args), [](const void* args) { name(*static_cast<const Args*>(args)); }, members}); \
    static void name(const Args args)
#define KERNEL(name, threads, Args) CLUSTER_KERNEL(name, threads, Args, 1)
#define LEAN_KERNEL(name, threads, Args, blocks) KERNEL(name, threads, Args)

#define SHARED(Type, name) Type& name = *static_cast<Type*>(standin::static_shared(sizeof(Type), alignof(Type)))

using float4 = standin::Floats;
using standin::block_count;
using standin::block_index;
using standin::cluster_rank;
using standin::commit_copies;
using standin::copy_async;
using standin::follow_earlier_kernels;
using standin::load2;
using standin::load4;
using standin::prefetch;
using standin::publish_shared;
using standin::read_member;
using standin::shared_address;
using standin::store2;
using standin::store4;
using standin::thread_index;

DEVICE float* dynamic_shared() { return static_cast<float*>(standin::dynamic_shared()); }
DEVICE void barrier(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    standin::barrier({file, line});
}
DEVICE void warp_barrier(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    standin::warp_barrier({file, line});
}
DEVICE void cluster_barrier(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    standin::cluster_barrier({file, line});
}
DEVICE void trap() { standin::fault("trap"); }
DEVICE float infinity() { return __builtin_inff(); }
DEVICE int opaque(int value) { return value; }
DEVICE unsigned bits_of(float value) { return __builtin_bit_cast(unsigned, value); }
DEVICE float float_from_bits(unsigned bits) { return __builtin_bit_cast(float, bits); }
DEVICE float quick_exp2(float x) { return x < -126.0f ? 0.0f : exp2f(x); }
DEVICE float quick_reciprocal(float x) { return fabsf(x) > 0x1p126f ? 0.0f : 1.0f / x; }

template <class Value>
DEVICE Value shuffle_xor(Value value, int mask, const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    return __builtin_bit_cast(Value, standin::shuffle_xor(__builtin_bit_cast(unsigned, value), mask, {file, line}));
}

DEVICE unsigned ballot(bool vote, const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    return standin::ballot(vote, {file, line});
}
DEVICE int lowest_bit(unsigned bits) { return __builtin_ffs(bits) - 1; }

template <int PENDING>
DEVICE void wait_copies() {
    standin::wait_copies(PENDING);
}

DEVICE void load_matrices(unsigned (&to)[4], const void* row, const char* file = __builtin_FILE(),
                          int line = __builtin_LINE()) {
    const standin::Words words = standin::load_matrices(row, {file, line});
    UNROLL for (int i = 0; i < 4; ++i) to[i] = words.word[i];
}

DEVICE void load_matrices_transposed(unsigned (&to)[4], const void* row, const char* file = __builtin_FILE(),
                                     int line = __builtin_LINE()) {
    const standin::Words words = standin::load_matrices_transposed(row, {file, line});
    UNROLL for (int i = 0; i < 4; ++i) to[i] = words.word[i];
}

#define HAS_WGMMA

DEVICE void begin_products(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    standin::begin_products({file, line});
}
DEVICE void commit_products(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    standin::commit_products({file, line});
}
template <int PENDING>
DEVICE void wait_products(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    standin::wait_products(PENDING, {file, line});
}
DEVICE void pin_sums(float*) {}

DEVICE int uniform_warp_index() { return shuffle_xor(thread_index() / 32, 1); }
template <int COUNT>
DEVICE void shrink_registers() {
    standin::set_registers(COUNT, false);
}
template <int COUNT>
DEVICE void grow_registers() {
    standin::set_registers(COUNT, true);
}

using Barrier = unsigned long long;
using standin::arrive_expecting;
using standin::copy_box;
using standin::cycles;
using standin::init_barrier;
using standin::prefetch_map;
using standin::TensorMap;
using standin::try_wait;
DEVICE void arrive(Barrier* barrier) { arrive_expecting(barrier, 0); }

template <standin::Format FORMAT>
struct Half {
    static DEVICE float low(unsigned pair) { return standin::unpack(FORMAT, pair); }
    static DEVICE float high(unsigned pair) { return standin::unpack(FORMAT, pair >> 16); }
    static DEVICE unsigned pack(float low, float high) { return standin::pack(FORMAT, low, high); }

    static DEVICE void mma(float (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1,
                           const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
        const float4 d =
            standin::mma(FORMAT, {c[0], c[1], c[2], c[3]}, {{a[0], a[1], a[2], a[3]}}, b0, b1, {file, line});
        c[0] = d.x, c[1] = d.y, c[2] = d.z, c[3] = d.w;
    }

    template <int A_TRANSPOSED = 0, int B_TRANSPOSED = 0, int SUMS>
    static DEVICE void wgmma(float (&c)[SUMS], unsigned long long a, unsigned long long b,
                             const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
        standin::wgmma(FORMAT, c, 2 * SUMS, {a, A_TRANSPOSED}, {b, B_TRANSPOSED}, {file, line});
    }
};

using Bf16 = Half<standin::Format::bf16>;
using F16 = Half<standin::Format::f16>;
