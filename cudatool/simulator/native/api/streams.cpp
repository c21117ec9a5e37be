// Streams. One runs its work at once, unless it is being captured.
#include "native/api/work.h"

namespace sim::api {
namespace {

using Streams = Handles<CUstream_st>;
constexpr int GREATEST_PRIORITY = -5;

bool is_default(cudaStream_t handle) { return !handle || handle == cudaStreamLegacy; }

CUstream_st* built_in_stream(cudaStream_t handle) {
    static CUstream_st* const streams = new CUstream_st[size_t(cudaStreamFireAndForget) + 1]{};
    return handle <= cudaStreamFireAndForget ? &streams[size_t(handle)] : nullptr;
}

cudaError_t create_stream(const Entry& call, cudaStream_t* stream, unsigned flags, int priority) {
    if (flags > cudaStreamNonBlocking) return call.fail({cudaErrorInvalidValue}, "%u is no flag of a stream", flags);
    priority = priority > 0 ? 0 : priority < GREATEST_PRIORITY ? GREATEST_PRIORITY : priority;
    return call.answer(stream, Streams::add(new CUstream_st{flags, priority}));
}

cudaError_t wait_for_stream(const Entry& call, cudaStream_t handle) {
    CUstream_st* stream;
    TRY(find_stream(call, handle, &stream));
    TRY(refuse_in_capture(call, stream->frontier));
    wait_for_device();
    return cudaSuccess;
}

}  // namespace

cudaError_t find_stream(const Entry& call, cudaStream_t handle, CUstream_st** stream) {
    if ((*stream = built_in_stream(handle))) return cudaSuccess;
    *stream = handle;
    return Streams::check(call, handle, "stream");
}

bool is_capturing(cudaStream_t handle) {
    const CUstream_st* const built_in = built_in_stream(handle);
    return built_in ? is_capturing(built_in->frontier) : Streams::has(handle) && is_capturing(handle->frontier);
}

cudaError_t submit(const Entry& call, cudaStream_t handle, const Work& work) {
    CUstream_st* stream;
    TRY(find_stream(call, handle, &stream));
    if (is_capturing(stream->frontier)) return capture(call, stream->frontier, work);
    if (is_default(handle)) TRY(refuse_default_stream_in_capture(call));
    perform(work);
    return cudaSuccess;
}

void perform(const Work& work) {
    switch (work.type) {
    case cudaGraphNodeTypeKernel: return run_grid(work.kernel, work.shape, work.where);
    case cudaGraphNodeTypeMemcpy: return perform_copy(work, true);
    case cudaGraphNodeTypeMemset: return perform_fill(work);
    case cudaGraphNodeTypeGraph: return perform_graph(*work.child);
    case cudaGraphNodeTypeConditional: return perform_conditional(work.conditional);
    case cudaGraphNodeTypeHost: return synchronize(), work.host.fn(work.host.userData);
    default: return;
    }
}

}  // namespace sim::api

using namespace sim::api;

cudaError_t cudaStreamCreate(cudaStream_t* stream) { return create_stream(Entry(__func__, CALLER), stream, 0, 0); }
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
    return create_stream(Entry(__func__, CALLER), stream, flags, 0);
}
cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int priority) {
    return create_stream(Entry(__func__, CALLER), stream, flags, priority);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    ENTER;
    TRY(Streams::check(call, stream, "stream"));
    Streams::destroy(stream);
    return cudaSuccess;
}

cudaError_t cudaStreamGetFlags(cudaStream_t handle, unsigned* flags) {
    ENTER;
    CUstream_st* stream;
    TRY(find_stream(call, handle, &stream));
    return call.answer(flags, stream->flags);
}

cudaError_t cudaStreamGetPriority(cudaStream_t handle, int* priority) {
    ENTER;
    CUstream_st* stream;
    TRY(find_stream(call, handle, &stream));
    return call.answer(priority, stream->priority);
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
    if (least) *least = 0;
    if (greatest) *greatest = GREATEST_PRIORITY;
    return cudaSuccess;
}

cudaError_t cudaStreamSetAttribute(cudaStream_t handle, cudaStreamAttrID, const cudaStreamAttrValue*) {
    CUstream_st* stream;
    return find_stream(Entry(__func__, CALLER), handle, &stream);
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) { return wait_for_stream(Entry(__func__, CALLER), stream); }
cudaError_t cudaStreamQuery(cudaStream_t stream) { return wait_for_stream(Entry(__func__, CALLER), stream); }

cudaError_t cudaStreamAddCallback(cudaStream_t stream, cudaStreamCallback_t callback, void* data, unsigned) {
    ENTER;
    if (!callback) return call.fail(cudaErrorInvalidValue, "the callback is null");
    TRY(wait_for_stream(call, stream));
    callback(stream, cudaSuccess, data);
    return cudaSuccess;
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
    ENTER;
    if (!function) return call.fail(cudaErrorInvalidValue, "the function is null");
    Work work = work_of(call, cudaGraphNodeTypeHost);
    work.host = {function, data};
    return submit(call, stream, work);
}
