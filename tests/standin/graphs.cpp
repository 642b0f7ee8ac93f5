// Graphs of kernels, built node by node. Capturing a stream is not offered, since the host code does not use it.
#include <cstring>
#include <memory>

#include "driver.h"

using namespace standin;

struct CUgraphNode_st {
    CheckedLaunch launch;
    // Whether it has an edge from the node before, and whether that edge is programmatic.
    bool follows, overlaps = false;
};
struct CUgraph_st {
    std::vector<std::shared_ptr<CUgraphNode_st>> nodes;
};
struct CUgraphExec_st {
    // The nodes of the graph that it was made from name its own, for as long as that graph lives.
    std::vector<std::weak_ptr<CUgraphNode_st>> names;
    std::vector<CUgraphNode_st> nodes;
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
    REQUIRE(count == 0 || (count == 1 && !graph->nodes.empty() && after[0] == graph->nodes.back().get()), NOT_SUPPORTED,
            "a node that does not follow the last may run beside it");
    CheckedLaunch launch;
    if (const CUresult refusal = check_launch(*wanted, launch)) return refusal;
    graph->nodes.push_back(std::make_shared<CUgraphNode_st>(CUgraphNode_st{launch, count == 1 || graph->nodes.empty()}));
    return *node = graph->nodes.back().get(), CUDA_SUCCESS;
}

CUresult cuGraphAddDependencies(CUgraph graph, const CUgraphNode* from, const CUgraphNode* to,
                                const CUgraphEdgeData* edge, size_t count) {
    IN_CONTEXT;
    const size_t size = graph->nodes.size();
    REQUIRE(count == 1 && size >= 2 && *from == graph->nodes[size - 2].get() && *to == graph->nodes[size - 1].get(),
            NOT_SUPPORTED, "an edge that is not between the last two nodes");
    REQUIRE(!(*to)->follows, INVALID_VALUE, "the edge is there already");
    const CUgraphEdgeData programmatic = {CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC, 0, CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
    REQUIRE(edge && memcmp(edge, &programmatic, sizeof *edge) == 0, NOT_SUPPORTED, "an edge that is not programmatic");
    REQUIRE(d.architecture >= 90 && d.version >= 12030, NOT_SUPPORTED, "this card or driver has no programmatic edges");
    return (*to)->follows = (*to)->overlaps = true, CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long flags) {
    IN_CONTEXT;
    REQUIRE(flags == 0, NOT_SUPPORTED, "flags");
    for (const auto& node : graph->nodes)
        REQUIRE(node->follows, NOT_SUPPORTED, "a node that does not follow the last may run beside it");
    note_call("graph built");
    *executable = new CUgraphExec_st;
    for (const auto& node : graph->nodes) (*executable)->names.push_back(node), (*executable)->nodes.push_back(*node);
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
    return check_launch(*wanted, executable->nodes[index].launch);
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
    ON_STREAM;
    note_call("graph launch");
    for (const CUgraphNode_st& node : executable->nodes) {
        REQUIRE(!node.launch.module.expired(), INVALID_HANDLE, "the kernel's module has been unloaded");
        if (node.overlaps) note_call("overlap");
        set_overlap(node.overlaps);
        start(node.launch);
        set_overlap(false);
    }
    return CUDA_SUCCESS;
}
