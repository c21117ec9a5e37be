// What streams run at once, and graphs keep for later.
#pragma once
#include "native/api/entry.h"

namespace sim::api {

struct Work {
    cudaGraphNodeType type;
    const char* name;
    const void* where;
    Call* kernel;  // once in a graph it is never dropped, because the graph's copies share it
    Shape shape;
    Copy copy;
    Fill fill;
    cudaHostNodeParams host;
    CUgraph_st* child;
    cudaConditionalNodeParams conditional;
};
struct Condition {
    unsigned value, first_value;
};
using Nodes = std::vector<cudaGraphNode_t>;

inline Work work_of(const Entry& call, cudaGraphNodeType type) { return {type, call.name, call.where}; }
cudaError_t kernel_work(const Entry& call, Call* kernel, Shape shape, Work* work);
cudaError_t copy_work(const Entry& call, const Copy& copy, Work* work);
cudaError_t fill_work(const Entry& call, const Fill& fill, Work* work);
cudaError_t conditional_work(const Entry& call, cudaConditionalNodeParams& node, Work* work);

void perform(const Work& work);
void perform_copy(const Work& work, bool is_async);
void perform_fill(const Work& work);
void perform_conditional(const cudaConditionalNodeParams& node);
void perform_graph(const CUgraph_st& graph);

cudaGraphNode_t add_node(CUgraph_st& graph, const Work& work, const Nodes& after);
CUgraph_st clone_of(const CUgraph_st& graph);
cudaError_t check_graph(const Entry& call, cudaGraph_t graph);
cudaError_t check_nodes(const Entry& call, cudaGraph_t graph, const cudaGraphNode_t* nodes, size_t count);
cudaError_t set_kernel(const Entry& call, cudaGraphNode_t node, const cudaKernelNodeParams& parameters);

// Where a stream or an event stands in the graph that is being captured.
struct Capture;
struct Frontier {
    Capture* capture;
    Nodes nodes;
};

cudaError_t find_stream(const Entry& call, cudaStream_t handle, CUstream_st** stream);
cudaError_t submit(const Entry& call, cudaStream_t handle, const Work& work);
bool is_capturing(const Frontier& frontier);
bool is_capturing(cudaStream_t handle);
cudaError_t capture(const Entry& call, Frontier& frontier, const Work& work);
cudaError_t join(const Entry& call, Frontier& stream, const Frontier& event);
// These fail, and spoil the capture, if there is one that the call would disturb.
cudaError_t refuse_in_capture(const Entry& call, const Frontier& frontier);
cudaError_t refuse_in_any_capture(const Entry& call);
cudaError_t refuse_default_stream_in_capture(const Entry& call);

void wait_for_device();

}  // namespace sim::api

struct CUstream_st {
    unsigned flags;
    int priority;
    sim::api::Frontier frontier;
};
struct CUgraphNode_st {
    sim::api::Work work;
    size_t index;  // in its graph, and in that graph's copies
};
struct CUgraph_st {
    sim::api::Nodes nodes;
    std::vector<std::vector<size_t>> after;  // by node
    std::vector<sim::api::Condition*> conditions_to_reset;
};
