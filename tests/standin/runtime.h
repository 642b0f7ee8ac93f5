// What the parts of the stand-in know of each other. One launch runs at a time, under the driver's lock.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string>

#include "machine.h"

namespace standin {

constexpr int WARP = 32, MAX_THREADS = 1024;
// The bytes of all addresses that the card may ever hand out.
constexpr size_t ARENA = size_t{64} << 30;

// The kernels then run for their addresses alone: nothing is checked, and the tensor cores do nothing.
inline const bool only_counts = getenv("SPANWISE_STANDIN_ONLY_COUNT");

// threads.cpp

enum class Order { forward, reverse, shuffled };

struct Launch {
    const Kernel* kernel;
    int blocks;
    size_t dynamic_shared_bytes;
    const void* arguments;
    Order order;
};

// Runs every block, and returns the first fault's description, or nothing.
std::string run(const Launch& launch);

// Waits until all 32 lanes are at `site`; the last to come calls `act` with every lane's `mine`.
void meet_warp(Site site, void* mine, void (*act)(void* const* lanes));

// Whether an address is a thread's own: its stack, or the launch's arguments.
bool is_private(const void* address);

// memory.cpp

// Address space that reads as zeros.
void* reserve(size_t bytes);
void* allocate(size_t bytes);
void release(void* start, size_t bytes);
bool is_allocated(const void* start, size_t bytes);
void mark_uploaded(void* start, size_t bytes);

// Whether the launches from now on may start before the launch before them has ended.
void set_overlap(bool overlaps);

// An interval is what lies between two barriers of one block.
void begin_launch();
void begin_block(size_t dynamic_shared_bytes);
void begin_interval();
void set_running_thread(int thread);
void check_read(const void* address, size_t bytes, size_t alignment);
bool is_shared(const void* address);
void end_thread();
// The 16 bytes at an address in shared memory, which `wgmma` must be able to see.
const unsigned* published_chunk(unsigned address);

// traffic.cpp

// Bytes of global memory, read and then written. A sector counts once for each block that touches it, or once in all.
struct Traffic {
    uint64_t by_blocks[2], distinct[2];
};

void count_access(bool writes, size_t offset, size_t bytes);
// As `run`. If the stand-in only counts, a launch that differs from an earlier one in its addresses alone is not run.
std::string run_and_count(const Launch& launch, Traffic& traffic);
// New data may lead the same launch to other addresses.
void forget_traffic();

// warp.cpp

// The value of each 16-bit pattern.
const float* float_table(Format format);

// warp_group.cpp

void forget_products();
bool has_pending_products();

}  // namespace standin
