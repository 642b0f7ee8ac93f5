// The calls of libcuda.so that the host code makes, declared by NVIDIA's own cuda.h. docs/gpu.md lists the settings.
#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <vector>

#include "cubin.h"
#include "runtime.h"

using namespace standin;

struct CUctx_st {
    int retained;
};
struct CUstream_st {
    bool live;
};
struct CUmemPoolHandle_st {};
struct CUfunc_st {
    const Kernel* kernel;
    Cubin::Function compiled;
    size_t dynamic_shared_limit;
};
struct CUmod_st {
    Cubin cubin;
    std::map<std::string, CUfunc_st> functions;
};

namespace {

std::string setting(const char* name, const std::string& otherwise) {
    const char* value = getenv((std::string("SPANWISE_STANDIN_") + name).c_str());
    return value ? value : otherwise;
}

long number(const char* name, long otherwise) { return std::stol(setting(name, std::to_string(otherwise))); }

struct Download {
    void* to;
    std::vector<char> bytes;
};

struct Driver {
    const int version = number("DRIVER", CUDA_VERSION), cards = number("CARDS", 1), architecture = number("CARD", 90);
    const size_t shared_limit = number("SHARED", 1024 * (architecture == 90 ? 227 : architecture == 80 ? 163 : 99));
    const size_t capacity = number("MEMORY", 8L << 30);
    const bool has_pools = number("POOLS", 1);
    const Order order = std::map<std::string, Order>{
        {"forward", Order::forward},
        {"reverse", Order::reverse},
        {"shuffled",
         Order::shuffled}}.at(setting("ORDER", "forward"));
    const std::string trace = setting("TRACE", "");

    std::mutex lock;
    std::map<std::string, Kernel> kernels;
    bool started = false;
    CUctx_st context = {};
    CUstream_st stream = {};
    CUmemPoolHandle_st pool;
    std::map<CUdeviceptr, size_t> allocations;
    size_t used = 0;
    std::vector<Download> downloads;
    // As on a card, a kernel's fault shows at the next wait, and then in every call.
    bool faulted = false, fault_shown = false;
};

Driver& driver() {
    static Driver& only = *new Driver;
    return only;
}

thread_local CUcontext current_context;

CUresult refuse(CUresult code, const std::string& why) {
    fprintf(stderr, "stand-in: %s\n", why.c_str());
    return code;
}

CUresult allocate_device(CUdeviceptr* address, size_t bytes) {
    Driver& d = driver();
    if (bytes == 0) return refuse(CUDA_ERROR_INVALID_VALUE, "an allocation of no bytes");
    void* start = bytes <= d.capacity - d.used ? allocate(bytes) : nullptr;
    if (!start) return CUDA_ERROR_OUT_OF_MEMORY;
    d.used += d.allocations[*address = reinterpret_cast<CUdeviceptr>(start)] = bytes;
    return CUDA_SUCCESS;
}

CUresult free_device(CUdeviceptr address) {
    Driver& d = driver();
    const auto found = d.allocations.find(address);
    if (found == d.allocations.end()) return refuse(CUDA_ERROR_INVALID_VALUE, "freeing what is not allocated");
    release(reinterpret_cast<void*>(address), found->second);
    d.used -= found->second;
    d.allocations.erase(found);
    return CUDA_SUCCESS;
}

}  // namespace

bool standin::add_kernel(const Kernel& kernel) { return driver().kernels.emplace(kernel.name, kernel).second; }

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

CUresult cuInit(unsigned) {
    const std::lock_guard locked(driver().lock);
    return (driver().started = driver().cards > 0) ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDriverGetVersion(int* version) { return *version = driver().version, CUDA_SUCCESS; }
CUresult cuGetErrorString(CUresult, const char** words) { return *words = "refused by the stand-in", CUDA_SUCCESS; }

CUresult cuDeviceGetCount(int* count) {
    STARTED;
    return *count = d.cards, CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* handle, int device) {
    ON_DEVICE;
    return *handle = device, CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char* name, int room, CUdevice device) {
    ON_DEVICE;
    return snprintf(name, room, "Stand-in GPU %d", device), CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
    ON_DEVICE;
    const std::map<CUdevice_attribute, int> known = {
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, d.architecture / 10},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, d.architecture % 10},
        // Few, so that loops over the grid go round more than once.
        {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 2},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, int(d.shared_limit)},
        {CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, d.has_pools},
    };
    REQUIRE(known.count(attribute), NOT_SUPPORTED, "attribute " + std::to_string(attribute));
    return *value = known.at(attribute), CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
    ON_DEVICE;
    ++d.context.retained;
    return *context = &d.context, CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
    ON_DEVICE;
    REQUIRE(d.context.retained > 0, INVALID_CONTEXT, "not retained");
    REQUIRE(--d.context.retained > 0 || d.used == 0 || d.faulted, INVALID_VALUE, "memory was leaked");
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
    STARTED;
    REQUIRE(!context || (context == &d.context && context->retained), INVALID_CONTEXT, "not a live context");
    return current_context = context, CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream* stream, unsigned) {
    IN_CONTEXT;
    REQUIRE(!d.stream.live, NOT_SUPPORTED, "the order between several streams is not emulated");
    d.stream.live = true;
    return *stream = &d.stream, CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
    ON_STREAM;
    return stream->live = false, CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
    ON_STREAM;
    for (const Download& download : d.downloads) memcpy(download.to, download.bytes.data(), download.bytes.size());
    d.downloads.clear();
    return (d.fault_shown = d.faulted) ? CUDA_ERROR_LAUNCH_FAILED : CUDA_SUCCESS;
}

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool* pool, CUdevice device) {
    ON_DEVICE;
    REQUIRE(d.has_pools, NOT_SUPPORTED, "this card has no pools");
    return *pool = &d.pool, CUDA_SUCCESS;
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void*) {
    STARTED;
    REQUIRE(pool == &d.pool && attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, INVALID_VALUE, "pool or attribute");
    return CUDA_SUCCESS;
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t) {
    STARTED;
    REQUIRE(pool == &d.pool, INVALID_VALUE, "not the pool");
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
    IN_CONTEXT;
    return allocate_device(address, bytes);
}

CUresult cuMemFree(CUdeviceptr address) {
    IN_CONTEXT;
    return free_device(address);
}

CUresult cuMemAllocAsync(CUdeviceptr* address, size_t bytes, CUstream stream) {
    ON_STREAM;
    REQUIRE(d.has_pools, NOT_SUPPORTED, "this card has no pools");
    return allocate_device(address, bytes);
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
    ON_STREAM;
    REQUIRE(d.has_pools, NOT_SUPPORTED, "this card has no pools");
    return free_device(address);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
    ON_STREAM;
    REQUIRE(is_allocated(reinterpret_cast<void*>(to), bytes), INVALID_VALUE, "copy out of bounds");
    mark_uploaded(memcpy(reinterpret_cast<void*>(to), from, bytes), bytes);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
    ON_STREAM;
    const char* start = reinterpret_cast<char*>(from);
    REQUIRE(is_allocated(start, bytes), INVALID_VALUE, "copy out of bounds");
    d.downloads.push_back({to, {start, start + bytes}});
    return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
    IN_CONTEXT;
    const auto cubin = Cubin::read(image);
    REQUIRE(cubin, UNSUPPORTED_PTX_VERSION, "not machine code");
    REQUIRE(cubin->architecture == d.architecture, NO_BINARY_FOR_GPU, "machine code for another card");
    // A cache from another machine may do this, so it is no fault of the host code.
    if (cubin->cuda_major > d.version / 1000) return CUDA_ERROR_INVALID_IMAGE;
    return *module = new CUmod_st{*cubin, {}}, CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) {
    IN_CONTEXT;
    return delete module, CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
    IN_CONTEXT;
    REQUIRE(module->cubin.functions.count(name) && d.kernels.count(name), NOT_FOUND, "no kernel " + name);
    const Cubin::Function& compiled = module->cubin.functions[name];
    const CUfunc_st found = {&d.kernels[name], compiled, (48 << 10) - compiled.static_shared_bytes};
    return *function = &module->functions.emplace(name, found).first->second, CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction function) {
    IN_CONTEXT;
    REQUIRE(attribute == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, NOT_SUPPORTED, "attribute " + std::to_string(attribute));
    return *value = function->compiled.static_shared_bytes, CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
    IN_CONTEXT;
    REQUIRE(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, NOT_SUPPORTED,
            "attribute " + std::to_string(attribute));
    REQUIRE(value >= 0 && value + function->compiled.static_shared_bytes <= d.shared_limit, INVALID_VALUE,
            "more shared memory than the card has");
    return function->dynamic_shared_limit = value, CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned grid_y, unsigned grid_z, unsigned threads,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void** list,
                        void** extra) {
    ON_STREAM;
    const Kernel& kernel = *function->kernel;
    const std::string name = kernel.name;
    REQUIRE(grid_y == 1 && grid_z == 1 && block_y == 1 && block_z == 1, NOT_SUPPORTED, name + ": not one-dimensional");
    REQUIRE(blocks > 0 && blocks <= INT32_MAX, INVALID_VALUE,
            name + ": a grid of " + std::to_string(blocks) + " blocks");
    REQUIRE(threads <= MAX_THREADS && threads == function->compiled.max_threads && int(threads) == kernel.threads,
            INVALID_VALUE, name + ": a block of " + std::to_string(threads) + " threads");
    REQUIRE(shared_bytes <= function->dynamic_shared_limit, INVALID_VALUE,
            name + ": more shared memory than was opted in to");
    REQUIRE(!list && extra && extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER && extra[2] == CU_LAUNCH_PARAM_BUFFER_SIZE &&
                extra[4] == CU_LAUNCH_PARAM_END,
            INVALID_VALUE, name + ": the arguments are not one block with its size");
    const size_t bytes = *static_cast<size_t*>(extra[3]);
    REQUIRE(bytes <= 4096 && bytes == function->compiled.argument_bytes && bytes == kernel.argument_bytes,
            LAUNCH_OUT_OF_RESOURCES, name + ": arguments of " + std::to_string(bytes) + " bytes");

    if (FILE* trace = d.trace.empty() ? nullptr : fopen(d.trace.c_str(), "a"))
        fprintf(trace, "%s\n", kernel.name), fclose(trace);
    if (d.faulted) return CUDA_SUCCESS;
    const std::string fault = run({&kernel, int(blocks), shared_bytes, extra[1], d.order});
    d.faulted = !fault.empty();
    return d.faulted ? refuse(CUDA_SUCCESS, fault) : CUDA_SUCCESS;
}
