// Hints about managed memory, which are checked and have no effect.
#include "native/api/work.h"

namespace sim::api {
namespace {

cudaError_t check_hint(const Entry& call, const void* start, size_t bytes, int device, cudaStream_t handle = 0) {
    CUstream_st* stream;
    TRY(find_stream(call, handle, &stream));
    if (device != cudaCpuDeviceId) TRY(check_device(call, device));
    const Place place = place_of(start);
    if (place.space != Space::managed || place.is_freed)
        return call.fail(cudaErrorInvalidValue, "the memory is not managed");
    if (bytes > size_t(place.start + place.bytes - (const char*)start))
        return call.fail({cudaErrorInvalidValue}, "%zu bytes reach past an allocation of %zu", bytes, place.bytes);
    return cudaSuccess;
}

int device_at(cudaMemLocation location) {
    return location.type == cudaMemLocationTypeDevice ? location.id : cudaCpuDeviceId;
}

}  // namespace
}  // namespace sim::api

using namespace sim::api;

cudaError_t cudaMemAdvise(const void* start, size_t bytes, cudaMemoryAdvise advice, int device) {
    const bool names_a_device = advice > cudaMemAdviseUnsetReadMostly && advice != cudaMemAdviseUnsetPreferredLocation;
    return check_hint(Entry(__func__, CALLER), start, bytes, names_a_device ? device : cudaCpuDeviceId);
}
cudaError_t cudaMemAdvise(const void* start, size_t bytes, cudaMemoryAdvise, cudaMemLocation location) {
    return check_hint(Entry(__func__, CALLER), start, bytes, device_at(location));
}
cudaError_t cudaMemPrefetchAsync(const void* start, size_t bytes, int device, cudaStream_t stream) {
    return check_hint(Entry(__func__, CALLER), start, bytes, device, stream);
}
cudaError_t cudaMemPrefetchAsync(const void* start, size_t bytes, cudaMemLocation location, unsigned,
                                 cudaStream_t stream) {
    return check_hint(Entry(__func__, CALLER), start, bytes, device_at(location), stream);
}
cudaError_t cudaStreamAttachMemAsync(cudaStream_t stream, void* start, size_t bytes, unsigned) {
    return check_hint(Entry(__func__, CALLER), start, bytes, 0, stream);
}
