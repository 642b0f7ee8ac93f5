// What the parts of the stand-in know of each other. One launch runs at a time, under the driver's lock.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <vector>

#include "machine.h"

namespace standin {

constexpr int WARP = 32, MAX_THREADS = 1024, MAX_MEMBERS = 8;
// The bytes of all addresses that the card may ever hand out.
constexpr size_t ARENA = size_t{64} << 30;

// The kernels then run for their addresses alone: nothing is checked, and the tensor cores do nothing.
inline const bool only_counts = getenv("SPANWISE_STANDIN_ONLY_COUNT");

// The compute capability, such as 90.
inline int card() {
    static const int capability = atoi(getenv("SPANWISE_STANDIN_CARD") ?: "90");
    return capability;
}

inline void require_hopper(const char* instruction) {
    if (card() != 90) fault("this card has no %s", instruction);
}

// threads.cpp

enum class Order { forward, reverse, shuffled };

struct Launch {
    const Kernel* kernel;
    int blocks;
    size_t dynamic_shared_bytes;
    const void* arguments;
    Order order;
    // Of each thread, as the real compiler has set them.
    int registers;
};

// Runs every block, and returns the first fault's description, or nothing.
std::string run(const Launch& launch);

// Waits until all 32 lanes are at `site`; the last to come calls `act` with every lane's `mine`.
void meet_warp(Site site, void* mine, void (*act)(void* const* lanes));

// A thread that is suspended runs again only when it is resumed.
void suspend();
void resume(const std::vector<int>& threads);
int registers_at_launch();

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
// A round is what lies between two barriers of a cluster, and each block has a turn in it. A block alone is a cluster.
void begin_cluster(int members, size_t dynamic_shared_bytes);
void begin_round();
void begin_turn(int member);
bool round_has_read_members();
void begin_interval();
void set_running_thread(int thread);
void check_read(const void* address, size_t bytes, size_t alignment);
void check_write(void* address, size_t bytes, size_t alignment);
// Faults unless the last write to this shared memory has been followed by a proxy fence.
void check_published(const void* address, const char* use);
// What its lanes have done to shared memory is then the whole warp's doing.
void share_within_warp();
// From now on only `wgmma` and the copy engine may touch this shared memory.
void hand_to_copy_engine(void* start, size_t bytes);
bool is_shared(const void* address);
void end_thread();
// The 16 bytes at an address in shared memory, which `wgmma` must be able to see.
const unsigned* published_chunk(unsigned address);

// pipeline.cpp

// What the stand-in keeps in a tensor map.
struct TiledMap {
    static constexpr long SEAL = 0x70616d;
    long seal;
    const char* start;
    long cols, rows, row_bytes, box_rows;
};

void forget_pipeline();
// When no thread can move, ends the attempt of one that waits.
void wake_stalled();
// Whether the copy engine has put a box at this address in shared memory. If so, the warp's read is checked and noted.
bool read_from_box(unsigned address);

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
