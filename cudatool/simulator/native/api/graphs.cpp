// Copying, instantiating and running graphs.
#include "native/api/work.h"

struct CUgraphExec_st {
    CUgraph_st graph;
};

namespace sim::api {
namespace {

using Graphs = Handles<CUgraph_st>;
using Executables = Handles<CUgraphExec_st>;

cudaError_t check_executable(const Entry& call, cudaGraphExec_t executable) {
    return Executables::check(call, executable, "executable graph", cudaErrorInvalidValue);
}

// Each node after those that it depends on. Nodes in a cycle are left out.
std::vector<size_t> running_order(const CUgraph_st& graph) {
    std::vector<size_t> order;
    std::vector<char> is_placed(graph.nodes.size());
    for (size_t before = ~size_t(0); before != order.size();) {
        before = order.size();
        for (size_t node = 0; node < graph.nodes.size(); ++node) {
            bool is_ready = !is_placed[node];
            for (const size_t earlier : graph.after[node]) is_ready = is_ready && is_placed[earlier];
            if (is_ready) order.push_back(node), is_placed[node] = true;
        }
    }
    return order;
}

void delete_nodes(const CUgraph_st& graph) {
    for (const cudaGraphNode_t node : graph.nodes) delete node;
}

cudaGraphExecUpdateResult compare(const CUgraph_st& old, const CUgraph_st& graph) {
    if (old.after != graph.after) return cudaGraphExecUpdateErrorTopologyChanged;
    for (const cudaGraphNode_t node : graph.nodes)
        if (node->work.type != old.nodes[node->index]->work.type) return cudaGraphExecUpdateErrorNodeTypeChanged;
    return cudaGraphExecUpdateSuccess;
}

}  // namespace

cudaError_t check_graph(const Entry& call, cudaGraph_t graph) {
    return Graphs::check(call, graph, "graph", cudaErrorInvalidValue);
}

CUgraph_st clone_of(const CUgraph_st& graph) {
    CUgraph_st clone = graph;
    for (cudaGraphNode_t& node : clone.nodes) node = new CUgraphNode_st(*node);
    return clone;
}

void perform_graph(const CUgraph_st& graph) {
    for (Condition* condition : graph.conditions_to_reset) condition->value = condition->first_value;
    for (const size_t node : running_order(graph)) perform(graph.nodes[node]->work);
}

}  // namespace sim::api

using namespace sim::api;

cudaError_t cudaGraphCreate(cudaGraph_t* graph, unsigned) {
    ENTER;
    return call.answer(graph, Graphs::add(new CUgraph_st));
}

cudaError_t cudaGraphClone(cudaGraph_t* clone, cudaGraph_t graph) {
    ENTER;
    TRY(check_graph(call, graph));
    return call.answer(clone, Graphs::add(new CUgraph_st(clone_of(*graph))));
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
    ENTER;
    TRY(check_graph(call, graph));
    delete_nodes(*graph);
    Graphs::destroy(graph);
    return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph, unsigned long long) {
    ENTER;
    TRY(check_graph(call, graph));
    if (running_order(*graph).size() < graph->nodes.size())
        return call.fail(cudaErrorInvalidValue, "the graph's dependencies form a cycle");
    return call.answer(executable, Executables::add(new CUgraphExec_st{clone_of(*graph)}));
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t handle) {
    ENTER;
    CUstream_st* stream;
    TRY(check_executable(call, executable));
    TRY(find_stream(call, handle, &stream));
    TRY(refuse_in_capture(call, stream->frontier));
    perform_graph(executable->graph);
    return cudaSuccess;
}

cudaError_t cudaGraphUpload(cudaGraphExec_t executable, cudaStream_t) {
    return check_executable(Entry(__func__, CALLER), executable);
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
    ENTER;
    TRY(check_executable(call, executable));
    delete_nodes(executable->graph);
    Executables::destroy(executable);
    return cudaSuccess;
}

cudaError_t cudaGraphExecUpdate(cudaGraphExec_t executable, cudaGraph_t graph, cudaGraphExecUpdateResultInfo* info) {
    ENTER;
    TRY(check_executable(call, executable));
    TRY(check_graph(call, graph));
    TRY(call.answer(info, cudaGraphExecUpdateResultInfo{compare(executable->graph, *graph)}));
    // Programs try an update and instantiate anew if it fails, so this failure is never reported.
    if (info->result) return keep_error(cudaErrorGraphExecUpdateFailure);
    delete_nodes(executable->graph);
    executable->graph = clone_of(*graph);
    return cudaSuccess;
}

cudaError_t cudaGraphExecKernelNodeSetParams(cudaGraphExec_t executable, cudaGraphNode_t node,
                                             const cudaKernelNodeParams* parameters) {
    ENTER;
    TRY(check_executable(call, executable));
    const Nodes& nodes = executable->graph.nodes;
    return set_kernel(call, node && node->index < nodes.size() ? nodes[node->index] : nullptr, *parameters);
}
