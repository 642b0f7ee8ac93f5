// The emulated card, as kernels see it.
#pragma once

namespace standin {

struct Kernel {
    const char* name;
    int threads;
    unsigned long argument_bytes;
    void (*run)(const void* arguments);
    // The blocks of a cluster.
    int members = 1;
};

bool add_kernel(const Kernel& kernel);

// A place in a kernel's source. Threads that meet must meet at the same one.
struct Site {
    const char* file;
    int line;
};

// Ends the launch, and makes the context fail from its next wait on.
[[noreturn]] void fault(const char* format, ...) __attribute__((format(printf, 1, 2)));

// `const`, since from where a thread stands they never change.
int thread_index() __attribute__((const));
int block_index() __attribute__((const));
int block_count() __attribute__((const));
int cluster_rank() __attribute__((const));

void* static_shared(unsigned long bytes, unsigned long alignment);
void* dynamic_shared();

void barrier(Site site);
void warp_barrier(Site site);
void cluster_barrier(Site site);
float read_member(const float* place, int rank);
unsigned shuffle_xor(unsigned value, int mask, Site site);
unsigned ballot(bool vote, Site site);

struct Words {
    unsigned word[4];
};
struct alignas(16) Floats {
    float x, y, z, w;
};
enum class Format { bf16, f16 };

Floats load4(const float* from);
Floats load2(const float* from);
void prefetch(const void* place);
void follow_earlier_kernels();
void store2(unsigned* to, unsigned first, unsigned second);
void store4(float* to, Floats values);
void copy_async(void* to, const void* from);
void commit_copies();
void wait_copies(int pending);
Words load_matrices(const void* row, Site site);
Words load_matrices_transposed(const void* row, Site site);
unsigned pack(Format format, float low, float high);
// Of the low 16 bits.
float unpack(Format format, unsigned bits);
Floats mma(Format format, Floats c, Words a, unsigned b0, unsigned b1, Site site);

unsigned shared_address(const void* place);
void publish_shared();
void begin_products(Site site);
struct Factor {
    unsigned long long descriptor;
    bool transposed;
};
void wgmma(Format format, float* sums, int cols, Factor a, Factor b, Site site);
void commit_products(Site site);
void wait_products(int pending, Site site);

struct alignas(64) TensorMap {
    unsigned long long opaque[16];
};

void set_registers(int count, bool grows);
void init_barrier(unsigned long long* barrier, int arrivals);
void arrive_expecting(unsigned long long* barrier, int bytes);
bool try_wait(unsigned long long* barrier, int parity);
unsigned cycles();
void prefetch_map(const TensorMap& map);
void copy_box(void* to, const TensorMap& map, int col, int row, unsigned long long* barrier);

}  // namespace standin
