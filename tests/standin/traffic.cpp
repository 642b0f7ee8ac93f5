// Counts the bytes that each kernel moves to and from global memory, in sectors of 32 bytes as a card moves them.
#include <cstring>
#include <map>

#include "runtime.h"

namespace standin {
namespace {

constexpr size_t SECTOR = 32;

// For reads and for writes: the number of the block that last touched each sector, counted over all launches.
uint32_t* last_block[2];
uint32_t first_block_of_launch, next_launch = 1;
Traffic counted;
std::map<std::string, Traffic> remembered;

// All of a launch but the addresses among its arguments.
std::string shape_of(const Launch& launch) {
    std::string arguments(static_cast<const char*>(launch.arguments), launch.kernel->argument_bytes);
    for (size_t at = 0; at + sizeof(void*) <= arguments.size(); at += sizeof(void*)) {
        void* address;
        memcpy(&address, &arguments[at], sizeof address);
        if (is_allocated(address, 1)) memset(&arguments[at], 1, sizeof address);
    }
    return launch.kernel->name + (" " + std::to_string(launch.blocks) + " " + arguments);
}

}  // namespace

void count_access(bool writes, size_t offset, size_t bytes) {
    const uint32_t block = first_block_of_launch + block_index();
    for (size_t sector = offset / SECTOR; sector * SECTOR < offset + bytes; ++sector) {
        uint32_t& last = last_block[writes][sector];
        if (last != block) counted.by_blocks[writes] += SECTOR;
        if (last < first_block_of_launch) counted.distinct[writes] += SECTOR;
        last = block;
    }
}

std::string run_and_count(const Launch& launch, Traffic& traffic) {
    for (uint32_t*& blocks : last_block)
        if (!blocks) blocks = static_cast<uint32_t*>(reserve(ARENA / SECTOR * sizeof(uint32_t)));
    const std::string shape = only_counts ? shape_of(launch) : "";
    if (only_counts && remembered.count(shape)) return traffic = remembered[shape], "";
    first_block_of_launch = next_launch;
    next_launch += launch.blocks;
    counted = {};
    const std::string fault = run(launch);
    traffic = remembered[shape] = counted;
    return fault;
}

void forget_traffic() { remembered.clear(); }

}  // namespace standin
