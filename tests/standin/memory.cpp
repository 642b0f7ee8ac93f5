// The card's memory, with a record for each word of who wrote it last and when.
//
// Kernels are compiled with -fsanitize=thread but not linked to that sanitiser: the compiler then calls the functions
// at the end of this file before every load and store.
#include <sys/mman.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>
#include <vector>

#include "runtime.h"

namespace standin {
namespace {

// Addresses are never used twice, so a freed buffer stays out of bounds. Shared memory lies at the front, for each
// block of a cluster in turn.
constexpr size_t GUARD = 64 << 10, MEMBER_SPACE = 512 << 10, SHARED_SPACE = MAX_MEMBERS * MEMBER_SPACE;

// A record is one of these states, or a stamp: an interval's number and then a thread's.
using Stamp = uint64_t;
constexpr Stamp UNMAPPED = 0, FRESH = 1, IN_FLIGHT = 2, IN_BOX = 3, UPLOADED = 4;
constexpr Stamp INTERVAL = 2 * MAX_THREADS, SEVERAL_THREADS = INTERVAL - 1;

// New memory then holds zeros, which may be read.
const bool is_lenient = only_counts || getenv("SPANWISE_STANDIN_LENIENT");

char* arena;
Stamp* writers;
// The last to read each word: of its own block, and of the others in the cluster.
Stamp shared_readers[SHARED_SPACE / 4], member_readers[SHARED_SPACE / 4], last_member_reader;
size_t next_free = SHARED_SPACE;
size_t shared_bytes;
int members = 1;
char* own_shared;
bool shared_is_static;

// The lowest stamps of this launch, cluster, round, turn and interval, and the running thread's.
Stamp launch_floor, block_floor, round_floor, turn_floor, interval_floor = INTERVAL, running;
// The stamp of what any lane of the running warp did before their last `warp_barrier`.
Stamp running_warp;

// Whether this launch overlaps the one before, that launch's lowest stamp, and the threads that have waited for it.
bool overlaps;
Stamp earlier_floor;
bool has_followed[MAX_THREADS];

struct Copy {
    void* to;
    const void* from;
    int group;
};
struct Copies {
    std::vector<Copy> pending;
    int groups = 0;
} copies[MAX_THREADS];
// For each thread, the newest of its stamps whose writes `wgmma` may see.
Stamp published[MAX_THREADS];
// For each warp, the words of shared memory among which it has written.
struct Span {
    size_t first = SIZE_MAX, end = 0;
} warp_spans[MAX_THREADS / WARP];
// Dynamic shared memory starts on 16 bytes, and on no more than that.
constexpr size_t SHARED_ORIGIN = GUARD - 16;

void make_arena() {
    if (arena) return;
    // GUARD is a multiple of any page size, and whole pages are handed back.
    arena = reinterpret_cast<char*>((reinterpret_cast<uintptr_t>(reserve(ARENA + GUARD)) + GUARD - 1) / GUARD * GUARD);
    writers = static_cast<Stamp*>(reserve(ARENA / 4 * sizeof(Stamp)));
}

size_t offset_of(const void* address) {
    return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(arena);
}
size_t whole_guards(size_t bytes) { return (bytes + GUARD - 1) / GUARD * GUARD; }
void mark(const void* start, size_t bytes, Stamp record) {
    std::fill_n(writers + offset_of(start) / 4, (bytes + 3) / 4, record);
}

void mark_shared(Stamp record) {
    for (int member = 0; member < members && !only_counts; ++member)
        mark(arena + member * MEMBER_SPACE + GUARD, shared_bytes, record);
}

void resize_shared(size_t bytes, int blocks = 1) {
    mark_shared(UNMAPPED);
    shared_bytes = bytes, members = blocks;
    mark_shared(FRESH);
}

[[noreturn]] __attribute__((noinline, cold)) void explain(const char* access, size_t word) {
    const Stamp writer = writers[word];
    const char* space = word < SHARED_SPACE / 4 ? "shared" : "global";
    if (writer == UNMAPPED) fault("%s out of bounds in %s memory", access, space);
    if (writer == FRESH) fault("%s of %s memory that was never written", access, space);
    if (writer == IN_BOX) fault("%s of shared memory that the copy engine fills", access);
    if (writer == IN_FLIGHT) fault("%s of shared memory before the wait for its asynchronous copy", access);
    if (writer < block_floor) fault("race: %s of global memory that another block wrote", access);
    if (writer < turn_floor || (word < SHARED_SPACE / 4 && word * 4 / MEMBER_SPACE != size_t(cluster_rank())))
        fault("race: %s of %s memory that another block wrote, with no barrier of the cluster between", access, space);
    fault("race: %s of %s memory that thread %d wrote, with no barrier between", access, space, int(writer % INTERVAL));
}

inline bool races_with(Stamp writer) {
    if (writer >= turn_floor) return writer >= interval_floor && writer != running;
    return writer >= launch_floor && (writer < block_floor || writer >= round_floor);
}

inline void read_word(size_t word) {
    if (writers[word] < UPLOADED || (races_with(writers[word]) && writers[word] != running_warp)) explain("read", word);
    if (word >= SHARED_SPACE / 4) return;
    Stamp& reader = shared_readers[word];
    reader = reader < interval_floor || reader == running || reader == running_warp ? running : interval_floor + SEVERAL_THREADS;
}

// A write to global memory after another thread read it is not seen here, but in the opposite order of threads.
inline void write_word(size_t word) {
    if (word < SHARED_SPACE / 4) {
        Span& span = warp_spans[running % INTERVAL / WARP];
        span = {std::min(span.first, word), std::max(span.end, word + 1)};
        if (writers[word] == running_warp) writers[word] = running;
        if (shared_readers[word] == running_warp) shared_readers[word] = running;
    }
    if ((writers[word] < UPLOADED && writers[word] != FRESH) || races_with(writers[word])) explain("write", word);
    if (word < SHARED_SPACE / 4 && shared_readers[word] >= interval_floor && shared_readers[word] != running)
        fault("race: write of shared memory that another thread read, with no barrier between");
    if (word < SHARED_SPACE / 4 && members > 1 && member_readers[word] >= round_floor)
        fault("race: write of shared memory that another block read, with no barrier of the cluster between");
    writers[word] = running;
}

// The kernel before may still be reading anything, and writing what it did write.
void check_overlap(bool writes, size_t offset, size_t bytes) {
    if (writes) fault("write of global memory before the wait for the kernel before");
    for (size_t word = offset / 4; word < (offset + bytes + 3) / 4; ++word)
        if (writers[word] >= earlier_floor) fault("read of what the kernel before writes, before the wait for it");
}

template <void (*check_word)(size_t)>
inline void check(const void* address, size_t bytes, size_t alignment) {
    const size_t offset = offset_of(address);
    if (offset >= ARENA) {
        if (!only_counts && !is_private(address)) fault("access to %p, which is not the card's memory", address);
        return;
    }
    if (offset >= SHARED_SPACE) count_access(check_word == write_word, offset, bytes);
    if (only_counts) return;
    if (offset & (alignment - 1)) fault("misaligned access of %zu bytes", bytes);
    if (overlaps && offset >= SHARED_SPACE && !has_followed[thread_index()])
        check_overlap(check_word == write_word, offset, bytes);
    for (size_t word = 0; word < (bytes + 3) / 4; ++word) check_word(offset / 4 + word);
}

}  // namespace

void* reserve(size_t bytes) {
    void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED) perror("stand-in: reserving address space"), abort();
    return start;
}

void* allocate(size_t bytes) {
    make_arena();
    if (next_free + whole_guards(bytes) + GUARD > ARENA) return nullptr;
    char* start = arena + next_free;
    next_free += whole_guards(bytes) + GUARD;
    // NaN as a float, and far out of range as an index.
    if (!is_lenient) memset(start, 0xff, bytes);
    mark(start, bytes, is_lenient ? UPLOADED : FRESH);
    return start;
}

void release(void* start, size_t bytes) {
    madvise(start, whole_guards(bytes), MADV_DONTNEED);
    madvise(writers + offset_of(start) / 4, whole_guards(bytes) / 4 * sizeof(Stamp), MADV_DONTNEED);
}

bool is_allocated(const void* start, size_t bytes) {
    const size_t offset = offset_of(start);
    if (offset < SHARED_SPACE || offset >= ARENA || bytes > ARENA - offset) return false;
    return std::count(writers + offset / 4, writers + (offset + bytes + 3) / 4, UNMAPPED) == 0;
}

void mark_uploaded(void* start, size_t bytes) { mark(start, bytes, UPLOADED); }

void set_overlap(bool wanted) { overlaps = wanted; }
void follow_earlier_kernels() { has_followed[thread_index()] = true; }

void begin_launch() {
    make_arena();
    earlier_floor = launch_floor;
    for (Copies& thread : copies) thread.pending.clear(), thread.groups = 0;
    launch_floor = interval_floor += INTERVAL;
}

void begin_cluster(int blocks, size_t dynamic_shared_bytes) {
    block_floor = interval_floor += INTERVAL;
    shared_is_static = false;
    forget_products();
    forget_pipeline();
    std::fill_n(warp_spans, MAX_THREADS / WARP, Span{});
    resize_shared(dynamic_shared_bytes, blocks);
}

void begin_round() { round_floor = interval_floor += INTERVAL; }

void begin_turn(int member) {
    turn_floor = interval_floor += INTERVAL;
    own_shared = arena + member * MEMBER_SPACE + GUARD;
}

bool round_has_read_members() { return last_member_reader >= round_floor; }

float read_member(const float* place, int rank) {
    if (!is_shared(place) || rank < 0 || rank >= members) fault("read of a block that is not in the cluster");
    const float* theirs = place + (rank - cluster_rank()) * ptrdiff_t{MEMBER_SPACE / 4};
    if (only_counts) return *theirs;
    if (theirs == place) return check<read_word>(place, 4, 4), *place;
    const size_t word = offset_of(theirs) / 4;
    if (writers[word] < UPLOADED || races_with(writers[word])) explain("read", word);
    member_readers[word] = last_member_reader = running;
    return *theirs;
}

void begin_interval() { interval_floor += INTERVAL; }
void set_running_thread(int thread) {
    running = interval_floor + thread, running_warp = interval_floor + MAX_THREADS + thread / WARP;
}

void check_read(const void* address, size_t bytes, size_t alignment) { check<read_word>(address, bytes, alignment); }
void check_write(void* address, size_t bytes, size_t alignment) { check<write_word>(address, bytes, alignment); }
bool is_shared(const void* address) { return offset_of(address) < SHARED_SPACE; }

void end_thread() {
    // The next kernel would then not wait for that one either.
    if (!std::exchange(has_followed[thread_index()], false) && overlaps) fault("ended before the wait for the kernel before");
    if (!copies[thread_index()].pending.empty()) fault("ended before the wait for its asynchronous copy");
    if (has_pending_products()) fault("ended before the wait for its wgmma");
}

unsigned shared_address(const void* place) {
    if (!is_shared(place)) fault("the address in shared memory of what is not there");
    return offset_of(place) - SHARED_ORIGIN;
}

void publish_shared() { published[thread_index()] = running; }

void check_published(const void* address, const char* use) {
    const Stamp writer = writers[offset_of(address) / 4];
    if (!only_counts && (writer % INTERVAL >= MAX_THREADS || writer > published[writer % INTERVAL]))
        fault("%s that was written with no proxy fence after", use);
}

const unsigned* published_chunk(unsigned address) {
    const char* chunk = arena + SHARED_ORIGIN + address;
    if (writers[offset_of(chunk) / 4] != IN_BOX || !read_from_box(address))
        check<read_word>(chunk, 16, 16), check_published(chunk, "wgmma reads shared memory");
    return reinterpret_cast<const unsigned*>(chunk);
}

void share_within_warp() {
    const Stamp first_lane = running - thread_index() % WARP;
    const Span span = warp_spans[thread_index() / WARP];
    for (size_t word = span.first; word < span.end; ++word)
        for (Stamp* stamp : {writers + word, shared_readers + word})
            if (*stamp - first_lane < WARP) *stamp = running_warp;
}

void hand_to_copy_engine(void* start, size_t bytes) {
    for (size_t word = offset_of(start) / 4; word < (offset_of(start) + bytes) / 4 && !only_counts; ++word) {
        if (writers[word] == UNMAPPED) explain("write", word);
        if (writers[word] != FRESH && writers[word] != IN_BOX) fault("TMA overwrites what a thread wrote");
        writers[word] = IN_BOX;
    }
}

void* static_shared(unsigned long bytes, unsigned long alignment) {
    if (members > 1) fault("static shared memory in a cluster is not emulated");
    if (!shared_is_static && shared_bytes > 0) fault("static and dynamic shared memory in one kernel");
    // Only as aligned as the type asks, so that a missing `alignas` shows.
    if (!shared_is_static) resize_shared(alignment + bytes), mark(arena + GUARD, alignment, UNMAPPED);
    shared_is_static = true;
    return arena + GUARD + alignment;
}

void* dynamic_shared() { return own_shared; }

Floats load4(const float* from) {
    check<read_word>(from, 16, 16);
    return {from[0], from[1], from[2], from[3]};
}

Floats load2(const float* from) {
    check<read_word>(from, 8, 8);
    return {from[0], from[1], 0.0f, 0.0f};
}

// A card ignores a wrong address here, and so only loses time.
void prefetch(const void* place) {
    if (!is_allocated(place, 1)) fault("prefetch out of bounds");
}

void store2(unsigned* to, unsigned first, unsigned second) {
    check<write_word>(to, 8, 8);
    to[0] = first, to[1] = second;
}

void store4(float* to, Floats values) {
    check<write_word>(to, 16, 16);
    memcpy(to, &values, 16);
}

void copy_async(void* to, const void* from) {
    if (only_counts) return check<read_word>(from, 16, 16), void(memcpy(to, from, 16));
    if (!is_shared(to) || is_shared(from) || is_private(from)) fault("cp.async goes from global to shared memory");
    check<read_word>(from, 16, 16);
    check<write_word>(to, 16, 16);
    if (card() < 80) return void(memcpy(to, from, 16));
    mark(to, 16, IN_FLIGHT);
    Copies& mine = copies[thread_index()];
    mine.pending.push_back({to, from, mine.groups});
}

void commit_copies() { ++copies[thread_index()].groups; }

void wait_copies(int pending) {
    Copies& mine = copies[thread_index()];
    auto copy = mine.pending.begin();
    for (; copy != mine.pending.end() && copy->group < mine.groups - pending; ++copy) {
        memcpy(copy->to, copy->from, 16);
        mark(copy->to, 16, running);
        if (published[thread_index()] == running) published[thread_index()] -= INTERVAL;
    }
    mine.pending.erase(mine.pending.begin(), copy);
}

#define WATCH(bytes)                                                                                       \
    extern "C" void __tsan_read##bytes(void* at) { check<read_word>(at, bytes, bytes < 4 ? bytes : 4); }   \
    extern "C" void __tsan_write##bytes(void* at) { check<write_word>(at, bytes, bytes < 4 ? bytes : 4); } \
    extern "C" void __tsan_unaligned_read##bytes(void* at) { __tsan_read##bytes(at); }                     \
    extern "C" void __tsan_unaligned_write##bytes(void* at) { __tsan_write##bytes(at); }

// The host's compiler may merge neighbouring words, so only a word's alignment is asked here; `load4` asks for more.
WATCH(1)
WATCH(2)
WATCH(4)
WATCH(8)
WATCH(16)

extern "C" {
void __tsan_read_range(void* at, size_t bytes) { check<read_word>(at, bytes, 1); }
void __tsan_write_range(void* at, size_t bytes) { check<write_word>(at, bytes, 1); }
void* __tsan_memset(void* to, int byte, size_t bytes) { return __tsan_write_range(to, bytes), memset(to, byte, bytes); }
void* __tsan_memcpy(void* to, void* from, size_t bytes) {
    return __tsan_read_range(from, bytes), __tsan_write_range(to, bytes), memcpy(to, from, bytes);
}
void __tsan_init() {}
void __tsan_func_entry(void*) {}
void __tsan_func_exit() {}
}

}  // namespace standin
