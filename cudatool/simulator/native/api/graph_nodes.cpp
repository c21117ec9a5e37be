// Building a graph node by node.
#include "native/api/work.h"

namespace sim::api {
namespace {

cudaError_t node_work(const Entry& call, const cudaKernelNodeParams& node, Work* work) {
    const Shape shape{node.gridDim, node.blockDim, node.sharedMemBytes, false};
    return kernel_work(call, node.func ? call_of(node.func, node.kernelParams) : nullptr, shape, work);
}

cudaError_t add_after(const Entry& call, SIM_NEW_NODE, const Work& work) {
    TRY(check_nodes(call, graph, after, count));
    return call.answer(node, add_node(*graph, work, Nodes(after, after + count)));
}

}  // namespace

cudaError_t check_nodes(const Entry& call, cudaGraph_t graph, const cudaGraphNode_t* nodes, size_t count) {
    TRY(check_graph(call, graph));
    for (size_t i = 0; i < count; ++i) {
        const cudaGraphNode_t node = nodes ? nodes[i] : nullptr;
        if (!node || node->index >= graph->nodes.size() || graph->nodes[node->index] != node)
            return call.fail(cudaErrorInvalidValue, "a node is not of this graph");
    }
    return cudaSuccess;
}

cudaGraphNode_t add_node(CUgraph_st& graph, const Work& work, const Nodes& after) {
    graph.nodes.push_back(new CUgraphNode_st{work, graph.nodes.size()});
    graph.after.emplace_back();
    for (const cudaGraphNode_t node : after) graph.after.back().push_back(node->index);
    return graph.nodes.back();
}

cudaError_t set_kernel(const Entry& call, cudaGraphNode_t node, const cudaKernelNodeParams& parameters) {
    if (!node || node->work.type != cudaGraphNodeTypeKernel)
        return call.fail(cudaErrorInvalidValue, "the node is no kernel of this graph");
    return node_work(call, parameters, &node->work);
}

}  // namespace sim::api

using namespace sim::api;

cudaError_t cudaGraphAddKernelNode(SIM_NEW_NODE, const cudaKernelNodeParams* parameters) {
    ENTER;
    Work work;
    TRY(node_work(call, *parameters, &work));
    return add_after(call, node, graph, after, count, work);
}

cudaError_t cudaGraphAddMemcpyNode(SIM_NEW_NODE, const cudaMemcpy3DParms* parameters) {
    ENTER;
    Work work;
    TRY(copy_work(call, copy_of(*parameters), &work));
    return add_after(call, node, graph, after, count, work);
}

cudaError_t cudaGraphAddMemcpyNode1D(SIM_NEW_NODE, void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
    ENTER;
    Work work;
    TRY(copy_work(call, {{to}, {from}, {bytes, 1, 1}, kind}, &work));
    return add_after(call, node, graph, after, count, work);
}

cudaError_t cudaGraphAddMemsetNode(SIM_NEW_NODE, const cudaMemsetParams* parameters) {
    ENTER;
    const auto& [to, pitch, value, bytes, width, height] = *parameters;
    if (bytes != 1 && bytes != 2 && bytes != 4) return call.fail(cudaErrorInvalidValue, "elementSize is not 1, 2 or 4");
    Work work;
    TRY(fill_work(call, {{to, height > 1 ? pitch : 0}, {width * bytes, height, 1}, int(value), bytes}, &work));
    return add_after(call, node, graph, after, count, work);
}

cudaError_t cudaGraphAddHostNode(SIM_NEW_NODE, const cudaHostNodeParams* parameters) {
    ENTER;
    if (!parameters->fn) return call.fail(cudaErrorInvalidValue, "the function is null");
    Work work = work_of(call, cudaGraphNodeTypeHost);
    work.host = *parameters;
    return add_after(call, node, graph, after, count, work);
}

cudaError_t cudaGraphAddChildGraphNode(SIM_NEW_NODE, cudaGraph_t child) {
    ENTER;
    TRY(check_graph(call, child));
    Work work = work_of(call, cudaGraphNodeTypeGraph);
    work.child = new CUgraph_st(clone_of(*child));
    return add_after(call, node, graph, after, count, work);
}

cudaError_t cudaGraphAddEmptyNode(SIM_NEW_NODE) {
    ENTER;
    return add_after(call, node, graph, after, count, work_of(call, cudaGraphNodeTypeEmpty));
}

cudaError_t cudaGraphAddMemAllocNode(SIM_NEW_NODE, cudaMemAllocNodeParams* parameters) {
    ENTER;
    TRY(allocate_for_graph(call, &parameters->dptr, parameters->bytesize));
    return add_after(call, node, graph, after, count, work_of(call, cudaGraphNodeTypeMemAlloc));
}

cudaError_t cudaGraphAddMemFreeNode(SIM_NEW_NODE, void*) {
    ENTER;
    return add_after(call, node, graph, after, count, work_of(call, cudaGraphNodeTypeMemFree));
}

cudaError_t cudaGraphAddNode(cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* after, cudaNoEdgeData,
                             size_t count, cudaGraphNodeParams* parameters) {
    ENTER;
    Work work = work_of(call, parameters->type);
    if (work.type == cudaGraphNodeTypeKernel) {
        TRY(node_work(call, parameters->kernel, &work));
    } else if (work.type == cudaGraphNodeTypeConditional) {
        TRY(conditional_work(call, parameters->conditional, &work));
    } else if (work.type != cudaGraphNodeTypeEmpty) {
        return call.fail(cudaErrorNotSupported, "the simulator adds that type of node only by its own function");
    }
    return add_after(call, node, graph, after, count, work);
}

cudaError_t cudaGraphAddDependencies(cudaGraph_t graph, const cudaGraphNode_t* from, const cudaGraphNode_t* to,
                                     size_t count) {
    ENTER;
    TRY(check_nodes(call, graph, from, count));
    TRY(check_nodes(call, graph, to, count));
    for (size_t i = 0; i < count; ++i) graph->after[to[i]->index].push_back(from[i]->index);
    return cudaSuccess;
}

cudaError_t cudaGraphKernelNodeSetParams(cudaGraphNode_t node, const cudaKernelNodeParams* parameters) {
    return set_kernel(Entry(__func__, CALLER), node, *parameters);
}

cudaError_t cudaGraphNodeGetType(cudaGraphNode_t node, cudaGraphNodeType* type) {
    ENTER;
    return node ? call.answer(type, node->work.type) : call.fail(cudaErrorInvalidValue, "the node is null");
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* nodes, size_t* count) {
    ENTER;
    TRY(check_graph(call, graph));
    const size_t all = graph->nodes.size();
    if (!nodes || !count) return call.answer(count, all);
    for (size_t i = 0; i < *count; ++i) nodes[i] = i < all ? graph->nodes[i] : nullptr;
    return call.answer(count, *count < all ? *count : all);
}
