// Copies and fills, with the checks that CUDA makes of their pointers.
#include "native/api/work.h"

namespace sim::api {
namespace {

struct Variable;
using Exposed = Handles<Variable>;  // those whose device address the host has asked for

const char* const SWAPPED = "the destination comes first and the source second, and the direction must match them";

bool is_on_device(const Place& place) { return place.space == Space::device || place.space == Space::constant; }
bool is_pageable(const End& end) { return place_of(end.start).space == Space::host; }
bool is_empty(cudaExtent extent) { return !extent.width || !extent.height || !extent.depth; }

char* row_of(const End& end, size_t y, size_t z) {
    return (char*)end.start + end.offset + (z * end.rows + y) * end.pitch;
}

cudaError_t check_symbol(const Entry& call, const void* symbol) {
    if (place_of(symbol).is_variable) return cudaSuccess;
    return call.fail({cudaErrorInvalidSymbol, "host_pointer",
                      "pass the variable itself, without & or quotes; for memory from cudaMalloc, use cudaMemcpy"},
                     "the symbol is no __device__ or __constant__ variable");
}

// CUDA reads the true place from the address, so only an end that is said to be on the device can be wrong.
cudaError_t check_end(const Entry& call, const End& end, cudaExtent extent, const char* role, bool needs_device) {
    if (end.is_symbol) return check_symbol(call, end.start);
    if (!end.start)
        return call.fail({cudaErrorInvalidValue, needs_device ? "host_pointer" : nullptr, "allocate it first"},
                         "the %s is null", role);
    const Place place = place_of(end.start);
    if (needs_device && place.space == Space::host)
        return call.fail({cudaErrorInvalidValue, "host_pointer", SWAPPED},
                         "the %s should be device memory, and is the host's", role);
    if (place.is_variable && is_on_device(place) && !in_kernel() && !Exposed::has((Variable*)place.start))
        return call.fail({cudaErrorInvalidValue, "host_pointer",
                          "use cudaMemcpyToSymbol, cudaMemcpyFromSymbol or cudaGetSymbolAddress"},
                         "the %s is a device variable, whose address the host cannot take", role);
    if ((extent.height > 1 || end.pitch) && extent.width > end.pitch)
        return call.fail({cudaErrorInvalidPitchValue}, "rows of %zu bytes are wider than the %s's pitch of %zu",
                         extent.width, role, end.pitch);
    return cudaSuccess;
}

void warn_if_on_device(const Entry& call, const End& end, const char* role) {
    if (is_on_device(place_of(end.start)))
        warn("device_pointer", call.where, SWAPPED,
             "%s is told that its %s is host memory, but it is the device's. CUDA leaves that undefined, "
             "though today's GPUs make the copy", call.name, role);
}

}  // namespace

cudaError_t copy_work(const Entry& call, const Copy& copy, Work* work) {
    *work = work_of(call, cudaGraphNodeTypeMemcpy);
    work->copy = copy;
    const cudaMemcpyKind kind = copy.kind;
    const bool to_host = kind == cudaMemcpyHostToHost || kind == cudaMemcpyDeviceToHost;
    const bool from_host = kind == cudaMemcpyHostToHost || kind == cudaMemcpyHostToDevice;
    if (unsigned(kind) > cudaMemcpyDefault)
        return call.fail({cudaErrorInvalidMemcpyDirection}, "%d is no direction", kind);
    if ((copy.to.is_symbol && to_host) || (copy.from.is_symbol && from_host))
        return call.fail({cudaErrorInvalidMemcpyDirection, "device_pointer"},
                         "the direction puts the symbol on the host");
    if (is_empty(copy.extent)) return cudaSuccess;
    TRY(check_end(call, copy.to, copy.extent, "destination", !to_host && kind != cudaMemcpyDefault));
    TRY(check_end(call, copy.from, copy.extent, "source", !from_host && kind != cudaMemcpyDefault));
    if (to_host) warn_if_on_device(call, copy.to, "destination");
    if (from_host) warn_if_on_device(call, copy.from, "source");
    return cudaSuccess;
}

cudaError_t fill_work(const Entry& call, const Fill& fill, Work* work) {
    *work = work_of(call, cudaGraphNodeTypeMemset);
    work->fill = fill;
    if (is_empty(fill.extent)) return cudaSuccess;
    if (fill.to.start && is_pageable(fill.to))
        return call.fail({cudaErrorInvalidValue, "host_pointer", "pass the device pointer itself, or use memset"},
                         "the memory is the host's");
    return check_end(call, fill.to, fill.extent, "destination", true);
}

void perform_copy(const Work& work, bool is_async) {
    const auto& [to, from, extent, kind] = work.copy;
    if (is_empty(extent)) return;
    // Pageable memory goes through a buffer, so the call has finished with it when it returns.
    if (!is_async || is_pageable(to)) wait_for_device();
    is_async = is_async && !is_pageable(to) && !is_pageable(from);
    for (size_t z = 0; z < extent.depth; ++z)
        for (size_t y = 0; y < extent.height; ++y)
            sim::copy(row_of(to, y, z), row_of(from, y, z), extent.width, is_async, work.name, work.where);
}

void perform_fill(const Work& work) {
    const auto& [to, extent, value, value_bytes] = work.fill;
    if (is_empty(extent)) return;
    for (size_t z = 0; z < extent.depth; ++z)
        for (size_t y = 0; y < extent.height; ++y) {
            char* const row = row_of(to, y, z);
            sim::fill(row, value, extent.width, work.name, work.where);
            if (value_bytes == 1) continue;
            for (size_t x = 0; x < extent.width; x += value_bytes) memcpy(row + x, &value, value_bytes);
        }
}

cudaError_t enqueue(const char* name, const Copy& copy, const cudaStream_t* stream) {
    const Entry call(name, CALLER);
    Work work;
    TRY(copy_work(call, copy, &work));
    if (stream) return submit(call, *stream, work);
    TRY(refuse_default_stream_in_capture(call));
    perform_copy(work, false);
    return cudaSuccess;
}

cudaError_t enqueue(const char* name, const Fill& fill, const cudaStream_t* stream) {
    const Entry call(name, CALLER);
    Work work;
    TRY(fill_work(call, fill, &work));
    TRY(submit(call, stream ? *stream : nullptr, work));
    // The host waits only for memory that it can read itself.
    if (!stream && !is_on_device(place_of(fill.to.start))) wait_for_device();
    return cudaSuccess;
}

}  // namespace sim::api

using namespace sim::api;

cudaError_t cudaGetSymbolAddress(void** address, const void* symbol) {
    ENTER;
    TRY(check_symbol(call, symbol));
    if (!Exposed::has((Variable*)symbol)) sim::expose(Exposed::add((Variable*)symbol));
    return call.answer(address, (void*)symbol);
}

cudaError_t cudaGetSymbolSize(size_t* bytes, const void* symbol) {
    ENTER;
    TRY(check_symbol(call, symbol));
    return call.answer(bytes, sim::place_of(symbol).bytes);
}
