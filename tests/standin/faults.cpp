// A host program for faults.cu: `faults FOLDER MISTAKE` runs it through the driver's calls, and fails if one does.
#include <cuda.h>
#include <nvrtc.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

#define MUST(call) \
    if ((call) != 0) fprintf(stderr, "failed: %s\n", #call), exit(1)

static std::vector<char> compile(const std::string& root, const char* architecture, bool as_ptx) {
    const std::string source = "#include \"" + root + "/tests/standin/faults.cu\"", include = "-I" + root + "/kernels";
    const char* options[] = {architecture, include.c_str(), "--std=c++17"};
    nvrtcProgram program;
    size_t size;
    MUST(nvrtcCreateProgram(&program, source.c_str(), "faults.cu", 0, nullptr, nullptr));
    MUST(nvrtcCompileProgram(program, 3, options));
    MUST((as_ptx ? nvrtcGetPTXSize : nvrtcGetCUBINSize)(program, &size));
    std::vector<char> code(size);
    MUST((as_ptx ? nvrtcGetPTX : nvrtcGetCUBIN)(program, code.data()));
    return code;
}

// Most runs want the same machine code, so it is kept in a file.
static std::vector<char> compile_once(const std::string& root, const std::string& file) {
    if (std::ifstream kept{file, std::ios::binary}) return {std::istreambuf_iterator<char>(kept), {}};
    const std::vector<char> code = compile(root, "-arch=sm_90a", false);
    std::ofstream(file, std::ios::binary).write(code.data(), code.size());
    return code;
}

int main(int, char** words) {
    // A kernel's mistake is its number in `Mistake`; the host's have names.
    const std::string mistake = words[2];
    const auto make = [&](const char* name) { return mistake == name; };
    constexpr int BLOCK = 128, BLOCKS = 2;

    CUcontext context;
    CUstream stream;
    CUmodule module;
    CUfunction function;
    MUST(cuInit(0));
    MUST(cuDevicePrimaryCtxRetain(&context, 0));
    MUST(cuCtxSetCurrent(context));
    MUST(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    const std::vector<char> code = make("other-card") || make("ptx") ? compile(words[1], "-arch=sm_80", make("ptx"))
                                                                     : compile_once(words[1], words[0] + std::string(".cubin"));
    MUST(cuModuleLoadData(&module, code.data()));
    MUST(cuModuleGetFunction(&function, module, "planted"));
    if (make("shared-beyond-card"))
        MUST(cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 228 << 10));

    constexpr size_t in_bytes = 4 * BLOCK * sizeof(float);
    float *in, out[BLOCKS * BLOCK + 1] = {};
    MUST(cuMemHostAlloc(reinterpret_cast<void**>(&in), in_bytes, 0));
    for (int i = 0; i < 4 * BLOCK; ++i) in[i] = i;
    struct {
        CUdeviceptr in, out;
        int mistake;
    } args = {0, 0, atoi(words[2])};
    const size_t out_bytes = BLOCKS * BLOCK * sizeof(float);
    MUST(cuMemAlloc(&args.in, in_bytes));
    MUST(cuMemAlloc(&args.out, out_bytes));
    MUST(cuMemcpyHtoDAsync(args.in, in, in_bytes, stream));
    std::vector<float> pageable(in, in + 4 * BLOCK);
    MUST(cuMemcpyHtoDAsync(args.in, pageable.data(), in_bytes, stream));
    if (make("pageable-reused")) pageable[1] = -1;
    if (make("pageable-freed")) std::vector<float>().swap(pageable);
    if (make("pinned-reused")) in[1] = -1;
    if (make("use-after-free")) MUST(cuMemFree(args.in));
    if (make("host-pointer")) args.out = reinterpret_cast<CUdeviceptr>(out);
    if (make("unbound-thread")) std::thread([&] { MUST(cuStreamSynchronize(stream)); }).join();

    size_t size = sizeof args - (make("argument-size") ? 4 : 0);
    void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &args, CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END};
    MUST(cuLaunchKernel(function, make("empty-grid") ? 0 : BLOCKS, 1, 1, make("too-many-threads") ? 2048 : BLOCK, 1, 1,
                        make("shared-without-opt-in") ? 49 << 10 : in_bytes, stream, nullptr, extra));

    CUfunction products;
    MUST(cuModuleGetFunction(&products, module, "planted_products"));
    MUST(cuLaunchKernel(products, 1, 1, 1, BLOCK, 1, 1, 17 << 10, stream, nullptr, extra));

    const std::vector<uint16_t> ones(60 * 64, 0x3f80);
    CUdeviceptr matrix;
    MUST(cuMemAlloc(&matrix, 2 * ones.size()));
    MUST(cuMemcpyHtoDAsync(matrix, ones.data(), 2 * ones.size(), stream));
    struct {
        CUtensorMap map, not_a_map;
        int mistake;
    } piped = {{}, {}, args.mistake};
    const cuuint64_t sizes[] = {64, make("map-past-end") ? 61u : 60u};
    const cuuint64_t stride = make("map-misaligned") ? 136 : make("map-overlapping") ? 64 : 128;
    const cuuint32_t box[] = {64, make("map-box-too-tall") ? 257u : 128u}, steps[] = {1, 1};
    MUST(cuTensorMapEncodeTiled(&piped.map, CU_TENSOR_MAP_DATA_TYPE_UINT16, 2, reinterpret_cast<void*>(matrix), sizes,
                                &stride, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                                CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
    CUfunction pipeline;
    MUST(cuModuleGetFunction(&pipeline, module, "planted_pipeline"));
    void *list[] = {&piped}, *block[] = {extra[0], &piped, extra[2], extra[3], extra[4]};
    const bool as_block = make("map-in-a-block");
    MUST(cuLaunchKernel(pipeline, 1, 1, 1, 2 * BLOCK, 1, 1, 18 << 10, stream, as_block ? nullptr : list,
                        as_block ? block : nullptr));

    CUfunction clustered;
    CUlaunchAttribute members = {CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION};
    members.value.clusterDim = {make("other-cluster-size") ? 1u : BLOCKS, 1, 1};
    const CUlaunchConfig cluster = {BLOCKS, 1, 1, BLOCK, 1, 1, in_bytes, stream, &members, 1};
    int clusters;
    MUST(cuModuleGetFunction(&clustered, module, "planted_cluster"));
    MUST(cuOccupancyMaxActiveClusters(&clusters, clustered, &cluster));
    MUST(cuLaunchKernel(clustered, 2 * BLOCKS - make("partial-cluster"), 1, 1, BLOCK, 1, 1, in_bytes, stream, nullptr,
                        extra));

    // The first again, as a graph of two nodes, and a third that overlaps the second.
    const CUDA_KERNEL_NODE_PARAMS launch = {function, BLOCKS, 1, 1, BLOCK, 1, 1, in_bytes, nullptr, extra};
    CUgraph graph;
    CUgraphExec executable;
    CUgraphNode first, second, third;
    MUST(cuGraphCreate(&graph, 0));
    MUST(cuGraphAddKernelNode(&first, graph, nullptr, 0, &launch));
    MUST(cuGraphAddKernelNode(&second, graph, &first, make("graph-unordered") ? 0 : 1, &launch));
    CUDA_KERNEL_NODE_PARAMS overlapping = launch;
    overlapping.gridDimX = 1;
    MUST(cuModuleGetFunction(&overlapping.func, module, "planted_overlap"));
    MUST(cuGraphAddKernelNode(&third, graph, nullptr, 0, &overlapping));
    CUgraphEdgeData edge = {CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC, 0, CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
    if (make("edge-type")) edge.type = CU_GRAPH_DEPENDENCY_TYPE_DEFAULT;
    MUST(cuGraphAddDependencies(graph, &second, &third, &edge, 1));
    MUST(cuGraphInstantiateWithFlags(&executable, graph, 0));
    if (make("graph-template-destroyed")) MUST(cuGraphDestroy(graph));
    MUST(cuGraphExecKernelNodeSetParams(executable, second, &launch));
    if (make("graph-module-unloaded")) MUST(cuModuleUnload(module));
    MUST(cuGraphLaunch(executable, stream));
    MUST(cuGraphExecDestroy(executable));
    MUST(cuGraphDestroy(graph));

    MUST(cuMemcpyDtoHAsync(out, args.out, make("copy-past-end") ? sizeof out : out_bytes, stream));
    if (!make("no-synchronize")) MUST(cuStreamSynchronize(stream));

    for (int i = 0; i < BLOCKS * BLOCK; ++i) {
        const int thread = i % BLOCK;
        if (out[i] != 3 * in[4 * (BLOCK - 1 - thread)] + in[4 * (thread ^ 1)])
            return fputs("wrong answer\n", stderr), 1;
    }
    MUST(cuMemFree(args.in));
    if (!make("leak")) MUST(cuMemFree(args.out));
    MUST(cuMemFree(matrix));
    MUST(cuMemFreeHost(in));
    MUST(cuDevicePrimaryCtxRelease(0));
}
