// The driver's state, and the checks with which its calls begin. docs/gpu-testing.md lists the settings.
#pragma once

#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include <cstdlib>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "runtime.h"

struct CUctx_st {
    int retained;
};
struct CUstream_st {
    bool live;
};

namespace standin {

inline std::string setting(const char* name, const std::string& otherwise) {
    const char* value = getenv((std::string("SPANWISE_STANDIN_") + name).c_str());
    return value ? value : otherwise;
}

inline long number(const char* name, long otherwise) { return std::stol(setting(name, std::to_string(otherwise))); }

// What is to land at `place` at the next wait, or for an upload what must still be there then.
struct Transfer {
    const void* place;
    std::vector<char> bytes;
};

struct Driver {
    const int version = number("DRIVER", CUDA_VERSION), cards = number("CARDS", 1), architecture = card();
    const std::map<int, int> shared_kilobytes = {{75, 64}, {80, 163}, {90, 227}, {100, 227}};
    const size_t shared_limit =
        number("SHARED", 1024 * (shared_kilobytes.count(architecture) ? shared_kilobytes.at(architecture) : 99));
    const size_t capacity = number("MEMORY", 8L << 30);
    // Few, so that loops over the grid go round more than once.
    const int multiprocessors = number("MULTIPROCESSORS", 2);
    // How many run at once.
    const int clusters = number("CLUSTERS", multiprocessors / MAX_MEMBERS + 1);
    const Order order = std::map<std::string, Order>{
        {"forward", Order::forward},
        {"reverse", Order::reverse},
        {"shuffled",
         Order::shuffled}}.at(setting("ORDER", "forward"));
    const std::string trace = setting("TRACE", ""), calls = setting("CALLS", ""), faulty = setting("FAULTY", "");
    const std::string idle = setting("IDLE", ""), traffic = setting("TRAFFIC", "");

    std::mutex lock;
    std::map<std::string, Kernel> kernels;
    bool started = false;
    CUctx_st context = {};
    CUstream_st stream = {};
    std::map<CUdeviceptr, size_t> allocations;
    size_t used = 0;
    std::map<const char*, size_t> pinned;
    // Graphs and pinned buffers that are not yet freed.
    int handles = 0;
    std::vector<Transfer> downloads, pinned_uploads, pageable_uploads;
    // As on a card, a kernel's fault shows at the next wait, and then in every call.
    bool faulted = false, fault_shown = false;
};

Driver& driver();
extern thread_local CUcontext current_context;
CUresult refuse(CUresult code, const std::string& why);
// Adds a line to the file of calls, if there is one.
void note_call(const char* kind);

// A launch that is within the card's limits, with a copy of its arguments.
struct CheckedLaunch {
    const Kernel* kernel;
    std::weak_ptr<void> module;
    int blocks;
    size_t shared_bytes;
    std::vector<char> arguments;
    int registers;
};

CUresult check_launch(const CUDA_KERNEL_NODE_PARAMS& wanted, CheckedLaunch& checked);
void start(const CheckedLaunch& launch);

}  // namespace standin

#define REQUIRE(condition, code, why) \
    if (!(condition)) return refuse(CUDA_ERROR_##code, std::string(__func__) + ": " + why)
#define STARTED                           \
    Driver& d = driver();                 \
    const std::lock_guard locked(d.lock); \
    REQUIRE(d.started, NOT_INITIALIZED, "before cuInit")
#define ON_DEVICE \
    STARTED;      \
    REQUIRE(device >= 0 && device < d.cards, INVALID_DEVICE, "no such device")
#define IN_CONTEXT                                                                                      \
    STARTED;                                                                                            \
    REQUIRE(current_context&& d.context.retained, INVALID_CONTEXT, "no context on the calling thread"); \
    if (d.fault_shown) return CUDA_ERROR_LAUNCH_FAILED
#define ON_STREAM \
    IN_CONTEXT;   \
    REQUIRE(stream == &d.stream && stream->live, INVALID_HANDLE, "not the stream that was created")
