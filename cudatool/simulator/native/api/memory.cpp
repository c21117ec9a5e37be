// Allocating and freeing device, managed and pinned memory.
#include "native/api/work.h"

namespace sim::api {
namespace {

constexpr size_t PITCH_ALIGNMENT = 512;
bool has_been_reset;

struct Registration;
using Registered = Handles<Registration>;

size_t product_or_most(size_t a, size_t b) {
    size_t product;
    return __builtin_mul_overflow(a, b, &product) ? ~size_t(0) : product;
}

cudaError_t allocate_rows(const Entry& call, void** pointer, size_t* pitch, size_t width, size_t rows) {
    TRY(call.answer(pitch, product_or_most(width / PITCH_ALIGNMENT + (width % PITCH_ALIGNMENT > 0), PITCH_ALIGNMENT)));
    return allocate_for(call, pointer, product_or_most(*pitch, rows), Space::device);
}

cudaError_t wrong_free(const Entry& call, const char* kind, const char* reason, const char* hint) {
    return call.fail({cudaErrorInvalidValue, kind, hint}, "%s", reason);
}

}  // namespace

cudaError_t allocate_for(const Entry& call, void** pointer, size_t bytes, Space space) {
    TRY(call.answer(pointer, nullptr));
    if (bytes == 0) return cudaSuccess;
    if (bytes <= total_bytes() && (*pointer = allocate(bytes, space, call.where))) return cudaSuccess;
    const bool was_negative = ptrdiff_t(bytes) < 0;
    warn("api", call.where,
         was_negative ? "the size is negative, or has overflowed an int" : "make the job smaller",
         "%s failed with cudaErrorMemoryAllocation: it asks for %zu bytes, and the simulator has %zu MiB free of %zu MiB",
         call.name, bytes, free_bytes() >> 20, total_bytes() >> 20);
    return keep_error(cudaErrorMemoryAllocation);
}

cudaError_t free_for(const Entry& call, void* pointer, bool is_pinned) {
    if (!pointer || !settle_loan(pointer)) return cudaSuccess;
    const Place place = place_of(pointer);
    if (place.space == Space::host || Registered::has((Registration*)pointer))
        return wrong_free(call, "host_pointer", "the pointer is to the host's own memory",
                          "what malloc or new gave goes to free or delete");
    if (place.is_freed && has_been_reset)
        return wrong_free(call, nullptr, "the memory is freed already", "cudaDeviceReset frees everything; call it last");
    if (place.is_variable) return wrong_free(call, nullptr, "the pointer is to a variable", nullptr);
    if (place.start != pointer) return wrong_free(call, nullptr, "the pointer is not an allocation's start", nullptr);
    if (is_pinned && place.space != Space::pinned)
        return wrong_free(call, "device_pointer", "the pointer is to device memory", "use cudaFree");
    if (!is_pinned && place.space == Space::pinned)
        return wrong_free(call, "host_pointer", "the pointer is to pinned host memory", "use cudaFreeHost");
    release(pointer, call.where);
    return cudaSuccess;
}

}  // namespace sim::api

using namespace sim::api;

cudaError_t cudaMalloc(void** pointer, size_t bytes) {
    return allocate_for(Entry(__func__, CALLER), pointer, bytes, sim::Space::device);
}
cudaError_t cudaMallocManaged(void** pointer, size_t bytes, unsigned) {
    return allocate_for(Entry(__func__, CALLER), pointer, bytes, sim::Space::managed);
}
cudaError_t cudaMallocHost(void** pointer, size_t bytes, unsigned) {
    return allocate_for(Entry(__func__, CALLER), pointer, bytes, sim::Space::pinned);
}
cudaError_t cudaHostAlloc(void** pointer, size_t bytes, unsigned) {
    return allocate_for(Entry(__func__, CALLER), pointer, bytes, sim::Space::pinned);
}
cudaError_t cudaMallocPitch(void** pointer, size_t* pitch, size_t width, size_t height) {
    return allocate_rows(Entry(__func__, CALLER), pointer, pitch, width, height);
}

cudaError_t cudaMalloc3D(cudaPitchedPtr* box, cudaExtent extent) {
    ENTER;
    TRY(call.answer(box, cudaPitchedPtr{nullptr, 0, extent.width, extent.height}));
    return allocate_rows(call, &box->ptr, &box->pitch, extent.width, product_or_most(extent.height, extent.depth));
}

cudaError_t cudaFree(void* pointer) {
    ENTER;
    if (pointer) wait_for_device();
    return free_for(call, pointer, false);
}

cudaError_t cudaFreeHost(void* pointer) {
    ENTER;
    if (pointer) wait_for_device();
    return free_for(call, pointer, true);
}

cudaError_t cudaDeviceReset() {
    ENTER;
    wait_for_device();
    sim::release_all();
    has_been_reset = true;
    return cudaSuccess;
}

cudaError_t cudaHostRegister(void* start, size_t bytes, unsigned) {
    ENTER;
    if (!start || !bytes) return call.fail(cudaErrorInvalidValue, "the range is empty");
    if (Registered::has((Registration*)start))
        return call.fail(cudaErrorHostMemoryAlreadyRegistered, "the memory is registered already");
    if (sim::space_of(start) != sim::Space::host)
        return call.fail(cudaErrorInvalidValue, "CUDA knows the memory already");
    sim::pin(Registered::add((Registration*)start), bytes);
    return cudaSuccess;
}

cudaError_t cudaHostUnregister(void* start) {
    ENTER;
    wait_for_device();
    Registered::forget((Registration*)start);
    if (sim::unpin(start)) return cudaSuccess;
    return call.fail(cudaErrorHostMemoryNotRegistered, "the pointer was not given to cudaHostRegister");
}

cudaError_t cudaHostGetDevicePointer(void** pointer, void* host, unsigned) {
    ENTER;
    const sim::Space space = sim::place_of(host).space;
    if (space == sim::Space::pinned || space == sim::Space::managed) return call.answer(pointer, host);
    return call.fail({cudaErrorInvalidValue, nullptr, "get it from cudaHostAlloc, or give it to cudaHostRegister"},
                     "the memory is not pinned");
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
    ENTER;
    const sim::Place place = sim::place_of(pointer);
    void* const address = (void*)pointer;
    cudaPointerAttributes found{cudaMemoryTypeDevice, 0, address, nullptr};
    if (place.space == sim::Space::managed) found = {cudaMemoryTypeManaged, 0, address, address};
    if (place.space == sim::Space::pinned) found = {cudaMemoryTypeHost, 0, address, address};
    if (place.space == sim::Space::host || place.is_freed)
        found = {cudaMemoryTypeUnregistered, cudaInvalidDeviceId, nullptr, address};
    return call.answer(attributes, found);
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
    ENTER;
    if (free) *free = sim::free_bytes();
    if (total) *total = sim::total_bytes();
    return cudaSuccess;
}
