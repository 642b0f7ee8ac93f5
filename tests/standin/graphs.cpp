// Graphs of kernels, built node by node. Capturing a stream is not offered, since the host code does not use it.
#include <memory>

#include "driver.h"

using namespace standin;

struct CUgraphNode_st {
    CheckedLaunch launch;
};
struct CUgraph_st {
    std::vector<std::shared_ptr<CUgraphNode_st>> nodes;
};
struct CUgraphExec_st {
    // The nodes of the graph that it was made from name its own, for as long as that graph lives.
    std::vector<std::weak_ptr<CUgraphNode_st>> names;
    std::vector<CheckedLaunch> launches;
};

CUresult cuGraphCreate(CUgraph* graph, unsigned flags) {
    IN_CONTEXT;
    REQUIRE(flags == 0, INVALID_VALUE, "flags");
    return ++d.handles, *graph = new CUgraph_st, CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
    IN_CONTEXT;
    return --d.handles, delete graph, CUDA_SUCCESS;
}

CUresult cuGraphAddKernelNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after, size_t count,
                              const CUDA_KERNEL_NODE_PARAMS* wanted) {
    IN_CONTEXT;
    REQUIRE(graph->nodes.empty() ? count == 0 : count == 1 && after[0] == graph->nodes.back().get(), NOT_SUPPORTED,
            "a node that does not follow the last may run beside it");
    CheckedLaunch launch;
    if (const CUresult refusal = check_launch(*wanted, launch)) return refusal;
    graph->nodes.push_back(std::make_shared<CUgraphNode_st>(CUgraphNode_st{launch}));
    return *node = graph->nodes.back().get(), CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long flags) {
    IN_CONTEXT;
    REQUIRE(flags == 0, NOT_SUPPORTED, "flags");
    note_call("graph built");
    *executable = new CUgraphExec_st;
    for (const auto& node : graph->nodes) (*executable)->names.push_back(node), (*executable)->launches.push_back(node->launch);
    return ++d.handles, CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
    IN_CONTEXT;
    return --d.handles, delete executable, CUDA_SUCCESS;
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS* wanted) {
    IN_CONTEXT;
    note_call("node changed");
    size_t index = 0;
    while (index < executable->names.size() && executable->names[index].lock().get() != node) ++index;
    REQUIRE(index < executable->names.size(), INVALID_VALUE, "the node is not of this graph's living template");
    return check_launch(*wanted, executable->launches[index]);
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
    ON_STREAM;
    note_call("graph launch");
    for (const CheckedLaunch& launch : executable->launches) {
        REQUIRE(!launch.module.expired(), INVALID_HANDLE, "the kernel's module has been unloaded");
        start(launch);
    }
    return CUDA_SUCCESS;
}
