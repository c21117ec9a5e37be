// Nodes that run a graph if, or while, a kernel says so.
#include "native/api/work.h"

namespace sim::api {
namespace {

Condition* condition_of(cudaGraphConditionalHandle handle) { return (Condition*)handle; }

}  // namespace

cudaError_t conditional_work(const Entry& call, cudaConditionalNodeParams& node, Work* work) {
    TRY(Handles<Condition>::check(call, condition_of(node.handle), "condition", cudaErrorInvalidValue));
    if (!node.size) return call.fail(cudaErrorInvalidValue, "the node has no body");
    node.phGraph_out = new cudaGraph_t[node.size];
    for (unsigned i = 0; i < node.size; ++i) cudaGraphCreate(&node.phGraph_out[i], 0);
    *work = work_of(call, cudaGraphNodeTypeConditional);
    work->conditional = node;
    return cudaSuccess;
}

void perform_conditional(const cudaConditionalNodeParams& node) {
    const unsigned& value = condition_of(node.handle)->value;
    if (node.type == cudaGraphCondTypeWhile) {
        while (value) perform_graph(*node.phGraph_out[0]);
    } else if (const unsigned body = node.type == cudaGraphCondTypeIf ? !value : value; body < node.size) {
        perform_graph(*node.phGraph_out[body]);
    }
}

}  // namespace sim::api

using namespace sim::api;

cudaError_t cudaGraphConditionalHandleCreate(cudaGraphConditionalHandle* handle, cudaGraph_t graph, unsigned first,
                                             unsigned flags) {
    ENTER;
    TRY(check_graph(call, graph));
    Condition* const condition = Handles<Condition>::add(new Condition{0, first});
    if (flags & cudaGraphCondAssignDefault) graph->conditions_to_reset.push_back(condition);
    return call.answer(handle, cudaGraphConditionalHandle(condition));
}

void cudaGraphSetConditional(cudaGraphConditionalHandle handle, unsigned value) {
    if (!Handles<Condition>::has(condition_of(handle)))
        sim::fault("crash", CALLER, "call cudaGraphConditionalHandleCreate", "sets a condition that does not exist");
    condition_of(handle)->value = value;
}
