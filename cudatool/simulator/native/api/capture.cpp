// Capturing the work of streams into a graph.
#include <pthread.h>

#include "native/api/work.h"

namespace sim::api {

// Never deleted, because streams and events still point to it when it has ended.
struct Capture {
    cudaGraph_t graph;
    size_t first_node;
    const CUstream_st* origin;
    pthread_t thread;
    bool is_blocking, is_spoiled;
};

namespace {

using Captures = Handles<Capture>;

cudaError_t spoil(const Entry& call, Capture& capture, cudaError_t code, const char* reason) {
    capture.is_spoiled = true;
    return call.fail(code, reason);
}

cudaError_t spoil_by_waiting(const Entry& call, Capture& capture) {
    return spoil(call, capture, cudaErrorStreamCaptureUnsupported, "nothing can wait for captured work");
}

cudaError_t check_unspoiled(const Entry& call, const Capture& capture) {
    if (!capture.is_spoiled) return cudaSuccess;
    return call.fail(cudaErrorStreamCaptureInvalidated, "an earlier call has spoiled the capture");
}

// Every node that none follows must be one that the first stream has waited for.
bool is_joined(const Capture& capture, const Nodes& last) {
    const CUgraph_st& graph = *capture.graph;
    std::vector<char> is_followed(graph.nodes.size());
    for (const auto& earlier : graph.after)
        for (const size_t index : earlier) is_followed[index] = true;
    for (const cudaGraphNode_t node : last) is_followed[node->index] = true;
    for (size_t node = capture.first_node; node < graph.nodes.size(); ++node)
        if (!is_followed[node]) return false;
    return true;
}

cudaError_t begin_capture(const Entry& call, cudaStream_t handle, cudaGraph_t graph, const Nodes& after) {
    CUstream_st* stream;
    TRY(find_stream(call, handle, &stream));
    if (handle <= cudaStreamLegacy)
        return call.fail(cudaErrorStreamCaptureUnsupported, "the default stream cannot be captured");
    if (is_capturing(stream->frontier)) return call.fail(cudaErrorIllegalState, "the stream is being captured already");
    Capture* const capture = new Capture{graph, graph->nodes.size(), stream, pthread_self(), !stream->flags};
    stream->frontier = {Captures::add(capture), after};
    return cudaSuccess;
}

cudaError_t find_capturing(const Entry& call, cudaStream_t handle, CUstream_st** stream) {
    TRY(find_stream(call, handle, stream));
    if (is_capturing((*stream)->frontier)) return cudaSuccess;
    return call.fail(cudaErrorIllegalState, "the stream is not being captured");
}

}  // namespace

bool is_capturing(const Frontier& frontier) { return frontier.capture && Captures::has(frontier.capture); }

cudaError_t capture(const Entry& call, Frontier& frontier, const Work& work) {
    TRY(check_unspoiled(call, *frontier.capture));
    frontier.nodes.assign(1, add_node(*frontier.capture->graph, work, frontier.nodes));
    return cudaSuccess;
}

cudaError_t join(const Entry& call, Frontier& stream, const Frontier& event) {
    if (!is_capturing(event)) return cudaSuccess;
    if (!is_capturing(stream)) stream = {event.capture};
    if (stream.capture != event.capture)
        return spoil(call, *stream.capture, cudaErrorStreamCaptureMerge, "the event belongs to another capture");
    for (const cudaGraphNode_t node : event.nodes) stream.nodes.push_back(node);
    return cudaSuccess;
}

cudaError_t refuse_in_capture(const Entry& call, const Frontier& frontier) {
    return is_capturing(frontier) ? spoil_by_waiting(call, *frontier.capture) : cudaSuccess;
}

cudaError_t refuse_in_any_capture(const Entry& call) {
    for (Capture* capture : Captures::all())
        if (pthread_equal(capture->thread, pthread_self())) return spoil_by_waiting(call, *capture);
    return cudaSuccess;
}

cudaError_t refuse_default_stream_in_capture(const Entry& call) {
    for (Capture* capture : Captures::all())
        if (capture->is_blocking)
            return spoil(call, *capture, cudaErrorStreamCaptureImplicit,
                         "it uses the default stream while another stream is being captured");
    return cudaSuccess;
}

}  // namespace sim::api

using namespace sim::api;

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
    cudaGraph_t graph;
    cudaGraphCreate(&graph, 0);
    return begin_capture(Entry(__func__, CALLER), stream, graph, {});
}

cudaError_t cudaStreamBeginCaptureToGraph(cudaStream_t stream, cudaGraph_t graph, const cudaGraphNode_t* after,
                                          cudaNoEdgeData, size_t count, cudaStreamCaptureMode) {
    ENTER;
    TRY(check_nodes(call, graph, after, count));
    return begin_capture(call, stream, graph, Nodes(after, after + count));
}

cudaError_t cudaStreamEndCapture(cudaStream_t handle, cudaGraph_t* graph) {
    ENTER;
    CUstream_st* stream;
    TRY(find_capturing(call, handle, &stream));
    Capture& capture = *stream->frontier.capture;
    if (capture.origin != stream)
        return spoil(call, capture, cudaErrorStreamCaptureUnmatched, "the capture began in another stream");
    Captures::forget(&capture);
    if (graph) *graph = nullptr;
    TRY(check_unspoiled(call, capture));
    if (!is_joined(capture, stream->frontier.nodes))
        return call.fail(cudaErrorStreamCaptureUnjoined, "the stream has not waited for all streams that joined it");
    if (graph) *graph = capture.graph;
    return cudaSuccess;
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t handle, cudaStreamCaptureStatus* status, unsigned long long* id,
                                     cudaGraph_t* graph, const cudaGraphNode_t** after, cudaNoEdgeData* edges,
                                     size_t* count) {
    ENTER;
    CUstream_st* stream;
    TRY(find_stream(call, handle, &stream));
    if (!is_capturing(stream->frontier)) return call.answer(status, cudaStreamCaptureStatusNone);
    const auto& [capture, nodes] = stream->frontier;
    if (id) *id = (unsigned long long)capture;
    if (graph) *graph = capture->graph;
    if (after) *after = nodes.data();
    if (edges) *edges = nullptr;
    if (count) *count = nodes.size();
    return call.answer(status, capture->is_spoiled ? cudaStreamCaptureStatusInvalidated : cudaStreamCaptureStatusActive);
}

cudaError_t cudaStreamUpdateCaptureDependencies(cudaStream_t handle, cudaGraphNode_t* after, cudaNoEdgeData,
                                                size_t count, unsigned flags) {
    ENTER;
    CUstream_st* stream;
    TRY(find_capturing(call, handle, &stream));
    TRY(check_nodes(call, stream->frontier.capture->graph, after, count));
    const Frontier given{stream->frontier.capture, Nodes(after, after + count)};
    if (flags == cudaStreamSetCaptureDependencies) stream->frontier.nodes.clear();
    return join(call, stream->frontier, given);
}
