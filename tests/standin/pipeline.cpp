// Hopper's barriers in shared memory, the copy engine (TMA) that counts its bytes on them, and `setmaxnreg`.
//
// A box lands at once. Whether a thread may read or replace it depends on what that thread can know: a wait tells it all
// that was known to those who arrived in the phase.
#include <algorithm>
#include <array>
#include <cstring>
#include <deque>
#include <vector>

#include "fragments.h"
#include "runtime.h"

namespace standin {
namespace {

constexpr int WARPS = MAX_THREADS / WARP, GROUP = 4 * WARP, MOST_BARRIERS = 32;
// A kernel that has not given up after so many attempts, with no thread able to move, would hang a card.
constexpr int MOST_STALLS = 10'000, CYCLES_OF_STALL = 1 << 20;

// How many of each warp's reads of boxes are over, and how many phases of each barrier.
struct Knowledge {
    std::array<uint32_t, WARPS> reads = {};
    std::array<uint32_t, MOST_BARRIERS> phases = {};

    void learn(const Knowledge& other) {
        for (int i = 0; i < WARPS; ++i) reads[i] = std::max(reads[i], other.reads[i]);
        for (int i = 0; i < MOST_BARRIERS; ++i) phases[i] = std::max(phases[i], other.phases[i]);
    }
};

struct Barrier {
    const void* place;
    int number, arrivals, missing;
    long bytes = 0;
    uint32_t phase = 0;
    Knowledge gathered, released;
    std::vector<int> sleepers;
};

struct Box {
    unsigned start, end;
    int barrier;
    uint32_t phase;
    std::array<uint32_t, WARPS> last_reads = {};
};

struct State {
    std::deque<Barrier> barriers;
    std::vector<Box> boxes;
    std::vector<Knowledge> of_threads;
    std::array<uint32_t, WARPS> reads = {};
    int stalls = 0;
    // For each group of four warps: its registers beyond those that it started with, and who is at its `setmaxnreg`.
    std::array<int, WARPS / 4> extra_registers = {}, arrived = {};
    int spare_registers = 0;
    std::vector<int> register_sleepers;
} state;

Knowledge& mine() { return state.of_threads[thread_index()]; }

// Returns false if it ends only because no other thread can move.
bool sleep_among(std::vector<int>& sleepers) {
    const int stalls = state.stalls;
    sleepers.push_back(thread_index());
    suspend();
    return state.stalls == stalls;
}

void wake(std::vector<int>& sleepers) {
    resume(sleepers);
    sleepers.clear();
}

Barrier& barrier_at(const void* place) {
    check_read(place, 8, 8);
    for (Barrier& barrier : state.barriers)
        if (barrier.place == place) return barrier;
    fault("an mbarrier that was never initialised");
}

void end_phase_if_complete(Barrier& barrier) {
    if (barrier.missing > 0 || barrier.bytes != 0) return;
    barrier.gathered.phases[barrier.number] = ++barrier.phase;
    barrier.released = barrier.gathered;
    barrier.missing = barrier.arrivals;
    wake(barrier.sleepers);
}

void check_replacement(const Box& old) {
    if (mine().phases[old.barrier] <= old.phase) fault("race: TMA overwrites a box that may not have landed");
    for (int warp = 0; warp < WARPS; ++warp)
        if (old.last_reads[warp] > mine().reads[warp]) fault("race: TMA overwrites a box that warp %d may still read", warp);
}

TiledMap contents_of(const TensorMap& map) {
    TiledMap contents;
    if (is_private(&map)) memcpy(&contents, &map, sizeof contents);
    if (!is_private(&map) || contents.seal != TiledMap::SEAL) fault("not a tensor map among the kernel's arguments");
    return contents;
}

}  // namespace

void forget_pipeline() { state = {}; }

void wake_stalled() {
    if (!state.register_sleepers.empty()) return ++state.stalls, wake(state.register_sleepers);
    for (Barrier& barrier : state.barriers) {
        if (barrier.sleepers.empty()) continue;
        ++state.stalls;
        return resume({barrier.sleepers.back()}), barrier.sleepers.pop_back();
    }
}

unsigned cycles() { return unsigned(state.stalls) * CYCLES_OF_STALL; }

void init_barrier(unsigned long long* place, int arrivals) {
    require_hopper("mbarrier");
    if (!is_shared(place) || arrivals < 1 || arrivals >= 1 << 20) fault("an mbarrier of %d arrivals", arrivals);
    if (state.barriers.size() == MOST_BARRIERS) fault("more mbarriers than are emulated");
    check_write(place, 8, 8);
    state.of_threads.resize(MAX_THREADS);
    state.barriers.push_back({place, int(state.barriers.size()), arrivals, arrivals});
}

void arrive_expecting(unsigned long long* place, int bytes) {
    Barrier& barrier = barrier_at(place);
    if (barrier.missing == 0 || bytes < 0 || bytes >= 1 << 20) fault("an mbarrier overflows");
    // Only `wgmma` reads boxes, and all lanes wait for that together.
    mine().reads[thread_index() / WARP] = state.reads[thread_index() / WARP];
    barrier.gathered.learn(mine());
    barrier.bytes += bytes, --barrier.missing;
    end_phase_if_complete(barrier);
}

bool try_wait(unsigned long long* place, int parity) {
    Barrier& barrier = barrier_at(place);
    if (state.stalls > MOST_STALLS) fault("a wait on an mbarrier has no end");
    if (int(barrier.phase % 2) == parity) sleep_among(barrier.sleepers);
    if (int(barrier.phase % 2) == parity) return false;
    return mine().learn(barrier.released), true;
}

void prefetch_map(const TensorMap& map) { contents_of(map); }

void copy_box(void* to, const TensorMap& map, int col, int row, unsigned long long* place) {
    const TiledMap from = contents_of(map);
    Barrier& barrier = barrier_at(place);
    const unsigned start = shared_address(to), bytes = from.box_rows * BOX_ROW_BYTES;
    if (start % 1024 != 0) fault("a box that does not start where its swizzle does");
    if (col % 8 != 0) fault("a box whose rows do not start on 16 bytes");
    check_published(place, "TMA counts on an mbarrier");

    const auto overlaps = [&](const Box& box) { return box.start < start + bytes && start < box.end; };
    for (const Box& box : state.boxes)
        if (overlaps(box)) check_replacement(box);
    state.boxes.erase(std::remove_if(state.boxes.begin(), state.boxes.end(), overlaps), state.boxes.end());
    state.boxes.push_back({start, start + bytes, barrier.number, barrier.phase});
    hand_to_copy_engine(to, bytes);

    const long first = std::max(col, 0), last = std::min<long>(col + BOX_ROW_BYTES / 2, from.cols);
    for (int i = 0; i < from.box_rows; ++i) {
        uint16_t values[BOX_ROW_BYTES / 2] = {};
        if (row + i >= 0 && row + i < from.rows && first < last) {
            const char* source = from.start + (row + i) * from.row_bytes + 2 * first;
            check_read(source, 2 * (last - first), 16);
            memcpy(values + (first - col), source, 2 * (last - first));
        }
        for (int k = 0; k < BOX_ROW_BYTES / 2; k += 8) memcpy(static_cast<char*>(to) + box_place(i, k), values + k, 16);
    }
    barrier.bytes -= bytes;
    end_phase_if_complete(barrier);
}

bool read_from_box(unsigned address) {
    for (Box& box : state.boxes) {
        if (address < box.start || address >= box.end) continue;
        if (mine().phases[box.barrier] <= box.phase) fault("wgmma reads a box before the wait for its mbarrier");
        box.last_reads[thread_index() / WARP] = ++state.reads[thread_index() / WARP];
        return true;
    }
    return false;
}

void set_registers(int count, bool grows) {
    require_hopper("setmaxnreg");
    const int group = thread_index() / GROUP, change = count - (registers_at_launch() + state.extra_registers[group]);
    if (count % 8 != 0 || count < 24 || count > 256 || (grows ? change < 0 : change > 0))
        fault("setmaxnreg cannot go from %d to %d registers", count - change, count);
    if (++state.arrived[group] < GROUP) {
        while (state.arrived[group] > 0)
            if (!sleep_among(state.register_sleepers) && state.arrived[group] < GROUP)
                fault("not all four warps reach setmaxnreg");
        return;
    }
    while (change > state.spare_registers)
        if (!sleep_among(state.register_sleepers)) fault("setmaxnreg waits for registers that no warp hands back");
    state.spare_registers -= change, state.extra_registers[group] += change, state.arrived[group] = 0;
    wake(state.register_sleepers);
}

}  // namespace standin
