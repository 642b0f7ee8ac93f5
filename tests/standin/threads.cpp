// A fiber for each thread of a block. One runs until it must wait, so threads drift as far apart as the kernel allows.
// The blocks of a cluster take turns, each running until all its threads wait at the cluster's barrier.
// A fortified longjmp refuses to change stacks.
#undef _FORTIFY_SOURCE
#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <numeric>
#include <random>
#include <vector>

#include "runtime.h"

namespace standin {
namespace {

constexpr size_t STACK = 64 << 10;
// The odd size keeps the tops of the stacks out of each other's cache lines.
alignas(64) char stacks[MAX_MEMBERS * MAX_THREADS][STACK + 192];

struct Fiber {
    jmp_buf start, paused;
    bool begun;
} fibers[MAX_MEMBERS * MAX_THREADS];
// `first_fiber` is that of the running block's first thread.
int fibers_made, first_fiber;
jmp_buf scheduler;

struct Meeting {
    int waiting;
    Site site;
};
Meeting block_meeting, cluster_meeting;
struct Warp {
    Meeting meeting;
    void* lanes[WARP];
} warps[MAX_THREADS / WARP];

const Launch* launch;
int block, current, finished, at_cluster_barrier;
// The last of these runs next.
std::vector<int> ready;
std::minstd_rand random_order;
std::string first_fault;

void make_ready(int first, int count) {
    ready.resize(ready.size() + count);
    const auto added = ready.end() - count;
    std::iota(added, ready.end(), first);
    if (launch->order == Order::forward) std::reverse(added, ready.end());
    if (launch->order == Order::shuffled) std::shuffle(added, ready.end(), random_order);
}

[[noreturn]] void run_next() {
    if (ready.empty()) wake_stalled();
    if (ready.empty()) _longjmp(scheduler, 1);
    current = ready.back();
    ready.pop_back();
    set_running_thread(current);
    Fiber& fiber = fibers[first_fiber + current];
    const bool begun = fiber.begun;
    fiber.begun = true;
    _longjmp(begun ? fiber.paused : fiber.start, 1);
}

void pause() {
    if (!_setjmp(fibers[first_fiber + current].paused)) run_next();
}

// `makecontext` only gives a fiber its stack: `swapcontext` makes a system call, and is too slow to switch with.
void fiber_main() {
    if (!_setjmp(fibers[fibers_made++].start)) _longjmp(scheduler, 1);
    launch->kernel->run(launch->arguments);
    end_thread();
    ++finished;
    run_next();
}

void make_fiber() {
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = stacks[fibers_made];
    context.uc_stack.ss_size = sizeof stacks[0];
    makecontext(&context, fiber_main, 0);
    if (!_setjmp(scheduler)) setcontext(&context);
}

// Returns whether this thread is the last of `expected`.
bool arrive(Meeting& meeting, Site site, int expected) {
    if (meeting.waiting == 0) meeting.site = site;
    if (site.line != meeting.site.line || site.file != meeting.site.file)
        fault("threads diverge: some wait at %s:%d, others at %s:%d", meeting.site.file, meeting.site.line, site.file,
              site.line);
    if (++meeting.waiting < expected) return false;
    meeting.waiting = 0;
    return true;
}

void run_turn(bool is_first) {
    const int threads = launch->kernel->threads;
    first_fiber = cluster_rank() * threads;
    for (int thread = 0; thread < threads && is_first; ++thread) fibers[first_fiber + thread].begun = false;
    for (Warp& warp : warps) warp.meeting.waiting = 0;
    block_meeting.waiting = finished = at_cluster_barrier = 0;
    begin_turn(cluster_rank());
    ready.clear();
    make_ready(0, threads);
    if (!_setjmp(scheduler)) run_next();
}

std::string describe_deadlock() {
    const auto place = [](Site site) { return std::string(site.file) + ":" + std::to_string(site.line); };
    for (const Warp& warp : warps)
        if (warp.meeting.waiting) return "not all lanes reach the warp's instruction at " + place(warp.meeting.site);
    return "not all threads reach the barrier at " + place((at_cluster_barrier ? cluster_meeting : block_meeting).site);
}

// 0 to `count`, in the launch's order.
std::vector<int> in_order(int count) {
    ready.clear();
    make_ready(0, count);
    return {ready.rbegin(), ready.rend()};
}

void run_cluster(int cluster) {
    const int members = launch->kernel->members, threads = launch->kernel->threads;
    begin_cluster(members, launch->dynamic_shared_bytes);
    for (int round = 0, ended = 0; ended < members && first_fault.empty(); ++round) {
        begin_round();
        cluster_meeting.waiting = 0;
        for (const int member : in_order(members)) {
            block = cluster * members + member;
            run_turn(round == 0);
            if (first_fault.empty() && std::max(finished, at_cluster_barrier) < threads) first_fault = describe_deadlock();
            if (!first_fault.empty()) return;
            ended += finished == threads;
        }
        if (ended > 0 && ended < members) first_fault = "not all blocks reach the cluster's barrier";
        else if (ended > 0 && round_has_read_members()) first_fault = "a block may end while another reads its memory";
    }
}

}  // namespace

std::string run(const Launch& requested) {
    launch = &requested;
    while (fibers_made < launch->kernel->members * launch->kernel->threads) make_fiber();
    begin_launch();
    first_fault.clear();
    for (const int cluster : in_order(launch->blocks / launch->kernel->members)) {
        run_cluster(cluster);
        if (!first_fault.empty())
            return launch->kernel->name + (", block " + std::to_string(block) + ": " + first_fault);
    }
    return {};
}

void fault(const char* format, ...) {
    char text[512];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    first_fault = "thread " + std::to_string(current) + ": " + text;
    _longjmp(scheduler, 1);
}

int thread_index() { return current; }
int block_index() { return block; }
int cluster_rank() { return block % launch->kernel->members; }
int block_count() { return launch->blocks; }

bool is_private(const void* address) {
    const auto within = [&](const void* start, size_t bytes) {
        return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(start) < bytes;
    };
    // With no launch yet, the kernels are only registering themselves.
    return !launch || within(stacks[first_fiber + current], sizeof stacks[0]) ||
           within(launch->arguments, launch->kernel->argument_bytes);
}

void barrier(Site site) {
    if (arrive(block_meeting, site, launch->kernel->threads)) {
        begin_interval();
        make_ready(0, launch->kernel->threads);
    }
    pause();
}

void suspend() { pause(); }

void resume(const std::vector<int>& threads) {
    // In reverse order the threads that run go on first, so those that are woken fall as far behind as they can.
    ready.insert(launch->order == Order::reverse ? ready.begin() : ready.end(), threads.rbegin(), threads.rend());
    if (launch->order == Order::shuffled) std::shuffle(ready.begin(), ready.end(), random_order);
}

int registers_at_launch() { return launch->registers; }

void cluster_barrier(Site site) {
    // What a thread has under way is kept for one block alone.
    end_thread();
    arrive(cluster_meeting, site, launch->kernel->members * launch->kernel->threads);
    ++at_cluster_barrier;
    pause();
}

void meet_warp(Site site, void* mine, void (*act)(void* const* lanes)) {
    Warp& warp = warps[current / WARP];
    warp.lanes[current % WARP] = mine;
    if (arrive(warp.meeting, site, WARP)) {
        act(warp.lanes);
        make_ready(current / WARP * WARP, WARP);
    }
    pause();
}

}  // namespace standin
