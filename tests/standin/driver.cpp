// The calls of libcuda.so that the host code makes, declared by NVIDIA's own cuda.h.
#include "driver.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <utility>

#include "cubin.h"

using namespace standin;

struct CUfunc_st {
    const Kernel* kernel;
    Cubin::Function compiled;
    size_t dynamic_shared_limit;
    std::weak_ptr<void> module;
};
struct CUmod_st {
    Cubin cubin;
    std::map<std::string, CUfunc_st> functions;
    std::shared_ptr<int> life = std::make_shared<int>();
};

Driver& standin::driver() {
    static Driver& only = *new Driver;
    return only;
}

thread_local CUcontext standin::current_context;

CUresult standin::refuse(CUresult code, const std::string& why) {
    fprintf(stderr, "stand-in: %s\n", why.c_str());
    return code;
}

static void append_line(const std::string& path, const char* line) {
    if (FILE* file = path.empty() ? nullptr : fopen(path.c_str(), "a")) fprintf(file, "%s\n", line), fclose(file);
}

void standin::note_call(const char* kind) { append_line(driver().calls, kind); }

bool standin::add_kernel(const Kernel& kernel) { return driver().kernels.emplace(kernel.name, kernel).second; }

CUresult cuInit(unsigned) {
    const std::lock_guard locked(driver().lock);
    if (!driver().started) note_call("start");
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

CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
    ON_DEVICE;
    return *uuid = {{char(device), char(number("SERIAL", 0))}}, CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
    ON_DEVICE;
    const std::map<CUdevice_attribute, int> known = {
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, d.architecture / 10},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, d.architecture % 10},
        {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, 50 << 20},
        {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, d.multiprocessors},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, int(d.shared_limit)},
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
    REQUIRE(--d.context.retained > 0 || (d.used == 0 && d.handles == 0) || d.faulted, INVALID_VALUE,
            "memory was leaked");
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

// For as long as the gate's file exists the card is busy, and a thread that waits says so in it.
static bool pass_gate() {
    const std::string gate = setting("GATE", "");
    if (gate.empty() || access(gate.c_str(), F_OK) != 0) return true;
    append_line(gate, "waiting");
    for (int turn = 0; turn < 6000; ++turn, usleep(10'000))
        if (access(gate.c_str(), F_OK) != 0) return true;
    return false;
}

static bool is_unchanged(const Transfer& upload) {
    // Memory that was freed may no longer be mapped, and `msync` says so without touching it.
    const uintptr_t start = reinterpret_cast<uintptr_t>(upload.place), page = start - start % getpagesize();
    return msync(reinterpret_cast<void*>(page), start - page + upload.bytes.size(), MS_ASYNC) == 0 &&
           memcmp(upload.place, upload.bytes.data(), upload.bytes.size()) == 0;
}

CUresult cuStreamSynchronize(CUstream stream) {
    if (!pass_gate()) return refuse(CUDA_ERROR_TIMEOUT, "the gate was never opened");
    ON_STREAM;
    note_call("wait");
    for (const Transfer& upload : std::exchange(d.pinned_uploads, {}))
        REQUIRE(is_unchanged(upload), INVALID_VALUE, "pinned memory was changed before the wait for its upload");
    for (const Transfer& upload : std::exchange(d.pageable_uploads, {}))
        REQUIRE(is_unchanged(upload), INVALID_VALUE, "pageable memory was changed or freed before its upload's wait");
    for (const Transfer& download : d.downloads)
        memcpy(const_cast<void*>(download.place), download.bytes.data(), download.bytes.size());
    d.downloads.clear();
    return (d.fault_shown = d.faulted) ? CUDA_ERROR_LAUNCH_FAILED : CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
    IN_CONTEXT;
    REQUIRE(bytes > 0, INVALID_VALUE, "an allocation of no bytes");
    void* start = bytes <= d.capacity - d.used ? allocate(bytes) : nullptr;
    note_call(start ? "allocation" : "refused allocation");
    if (!start) return CUDA_ERROR_OUT_OF_MEMORY;
    d.used += d.allocations[*address = reinterpret_cast<CUdeviceptr>(start)] = bytes;
    return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
    IN_CONTEXT;
    const auto found = d.allocations.find(address);
    REQUIRE(found != d.allocations.end(), INVALID_VALUE, "freeing what is not allocated");
    release(reinterpret_cast<void*>(address), found->second);
    d.used -= found->second;
    d.allocations.erase(found);
    return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void** start, size_t bytes, unsigned flags) {
    IN_CONTEXT;
    REQUIRE(flags == 0, NOT_SUPPORTED, "flags");
    note_call("allocation");
    d.pinned[static_cast<char*>(*start = malloc(bytes))] = bytes;
    return ++d.handles, CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void* start) {
    IN_CONTEXT;
    REQUIRE(d.pinned_uploads.empty() && d.downloads.empty(), INVALID_VALUE, "copies are under way");
    REQUIRE(d.pinned.erase(static_cast<char*>(start)), INVALID_VALUE, "freeing what is not pinned");
    return --d.handles, free(start), CUDA_SUCCESS;
}

static bool is_pinned(const char* start, size_t bytes) {
    for (const auto& [first, length] : driver().pinned)
        if (start >= first && start + bytes <= first + length) return true;
    return false;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
    ON_STREAM;
    REQUIRE(is_allocated(reinterpret_cast<void*>(to), bytes), INVALID_VALUE, "copy out of bounds");
    const char* start = static_cast<const char*>(from);
    note_call(is_pinned(start, bytes) ? "upload" : "pageable upload");
    (is_pinned(start, bytes) ? d.pinned_uploads : d.pageable_uploads).push_back({from, {start, start + bytes}});
    forget_traffic();
    mark_uploaded(memcpy(reinterpret_cast<void*>(to), from, bytes), bytes);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
    ON_STREAM;
    const char* start = reinterpret_cast<char*>(from);
    REQUIRE(is_allocated(start, bytes), INVALID_VALUE, "copy out of bounds");
    note_call(is_pinned(static_cast<char*>(to), bytes) ? "download" : "pageable download");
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
    const CUfunc_st found = {&d.kernels[name], compiled, (48 << 10) - compiled.static_shared_bytes, module->life};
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

CUresult cuOccupancyMaxActiveClusters(int* clusters, CUfunction function, const CUlaunchConfig* config) {
    IN_CONTEXT;
    const unsigned members = function->compiled.members;
    REQUIRE(d.architecture >= 90, NOT_SUPPORTED, "a card without clusters");
    REQUIRE(config->numAttrs == 1 && config->attrs[0].id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, NOT_SUPPORTED,
            "attributes");
    const auto size = config->attrs[0].value.clusterDim;
    REQUIRE(size.x == members && size.y == 1 && size.z == 1 && config->gridDimX % members == 0, INVALID_CLUSTER_SIZE,
            "not the size of cluster that the kernel was compiled for");
    REQUIRE(config->blockDimX == function->compiled.max_threads &&
                config->sharedMemBytes <= function->dynamic_shared_limit,
            INVALID_VALUE, "a block that the kernel cannot have");
    return *clusters = d.clusters, CUDA_SUCCESS;
}

CUresult standin::check_launch(const CUDA_KERNEL_NODE_PARAMS& wanted, CheckedLaunch& checked) {
    const CUfunction function = wanted.func;
    const unsigned blocks = wanted.gridDimX, threads = wanted.blockDimX, shared_bytes = wanted.sharedMemBytes;
    void **const list = wanted.kernelParams, **const extra = wanted.extra;
    const Kernel& kernel = *function->kernel;
    const std::string name = kernel.name;
    REQUIRE(wanted.gridDimY == 1 && wanted.gridDimZ == 1 && wanted.blockDimY == 1 && wanted.blockDimZ == 1,
            NOT_SUPPORTED, name + ": not one-dimensional");
    REQUIRE(blocks > 0 && blocks <= INT32_MAX, INVALID_VALUE,
            name + ": a grid of " + std::to_string(blocks) + " blocks");
    REQUIRE(int(function->compiled.members) == kernel.members && blocks % kernel.members == 0 &&
                (kernel.members == 1 || (kernel.members <= MAX_MEMBERS && driver().clusters > 0)),
            INVALID_CLUSTER_SIZE, name + ": a grid that is not of whole clusters, or of clusters that the card lacks");
    REQUIRE(threads <= MAX_THREADS && threads == function->compiled.max_threads && int(threads) == kernel.threads,
            INVALID_VALUE, name + ": a block of " + std::to_string(threads) + " threads");
    REQUIRE(shared_bytes <= function->dynamic_shared_limit, INVALID_VALUE,
            name + ": more shared memory than was opted in to");
    // The driver copies a block as it is, and from a list takes as many bytes as the compiled kernel has.
    const bool is_block = !list && extra && extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER &&
                          extra[2] == CU_LAUNCH_PARAM_BUFFER_SIZE && extra[4] == CU_LAUNCH_PARAM_END;
    const size_t padding = function->compiled.argument_padding;
    REQUIRE(is_block || (list && !extra), INVALID_VALUE, name + ": the arguments are neither a list nor a block");
    REQUIRE(!is_block || padding == 0, INVALID_VALUE, name + ": a block of arguments that lacks their padding");
    const size_t bytes = is_block ? *static_cast<size_t*>(extra[3]) : kernel.argument_bytes;
    REQUIRE(bytes <= 4096 && padding + bytes == function->compiled.argument_bytes && bytes == kernel.argument_bytes,
            LAUNCH_OUT_OF_RESOURCES, name + ": arguments of " + std::to_string(bytes) + " bytes");
    const char* arguments = static_cast<const char*>(is_block ? extra[1] : list[0]);
    checked = {&kernel, function->module, int(blocks), shared_bytes, {arguments, arguments + bytes}};
    checked.registers = function->compiled.registers;
    return CUDA_SUCCESS;
}

void standin::start(const CheckedLaunch& launch) {
    Driver& d = driver();
    append_line(d.trace, launch.kernel->name);
    note_call("kernel");
    if (d.faulted || d.idle == launch.kernel->name) return;
    if ((d.faulted = d.faulty == launch.kernel->name)) return void(refuse(CUDA_SUCCESS, d.faulty + ": a planted fault"));
    Traffic traffic;
    const std::string fault = run_and_count(
        {launch.kernel, launch.blocks, launch.shared_bytes, launch.arguments.data(), d.order, launch.registers}, traffic);
    std::string line = launch.kernel->name;
    for (const uint64_t bytes : {traffic.by_blocks[0], traffic.by_blocks[1], traffic.distinct[0], traffic.distinct[1]})
        line += " " + std::to_string(bytes);
    append_line(d.traffic, line.c_str());
    if ((d.faulted = !fault.empty())) refuse(CUDA_SUCCESS, fault);
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void** list,
                        void** extra) {
    ON_STREAM;
    note_call("launch");
    CheckedLaunch launch;
    const CUresult refusal =
        check_launch({function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, list, extra}, launch);
    if (!refusal) start(launch);
    return refusal;
}
