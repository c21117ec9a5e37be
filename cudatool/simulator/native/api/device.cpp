// The device's properties and settings.
#include "native/api/work.h"

namespace sim::api {
namespace {

unsigned device_flags;
cudaFuncCache cache_preference;
size_t limits[] = {1024, 1 << 20, 8 << 20, 2, 2048, 64, 0};  // by cudaLimit

cudaDeviceProp describe_device() {
    cudaDeviceProp device{"cudatool simulator"};
    device.totalGlobalMem = total_bytes();
#define SET_FIELD(type, field, attribute, number, value) device.field = value;
    SIM_PROPERTIES(SET_FIELD)
    SIM_EXTENTS(SET_FIELD)
    return device;
}

cudaError_t check_limit(const Entry& call, cudaLimit limit) {
    if (unsigned(limit) < sizeof limits / sizeof *limits) return cudaSuccess;
    return call.fail({cudaErrorUnsupportedLimit}, "there is no limit %d", limit);
}

cudaError_t no_peer(const Entry& call) { return call.fail(cudaErrorInvalidDevice, "the simulator has one device"); }

}  // namespace

const cudaDeviceProp& properties() {
    static const cudaDeviceProp device = describe_device();
    return device;
}

cudaError_t check_device(const Entry& call, int device) {
    if (device == 0) return cudaSuccess;
    return call.fail({cudaErrorInvalidDevice}, "there is no device %d, as the simulator has only device 0", device);
}

}  // namespace sim::api

using namespace sim::api;

cudaError_t cudaGetDeviceCount(int* count) { return Entry(__func__, CALLER).answer(count, 1); }
cudaError_t cudaGetDevice(int* device) { return Entry(__func__, CALLER).answer(device, 0); }
cudaError_t cudaSetDevice(int device) { return check_device(Entry(__func__, CALLER), device); }
cudaError_t cudaChooseDevice(int* device, const cudaDeviceProp*) { return Entry(__func__, CALLER).answer(device, 0); }
cudaError_t cudaDriverGetVersion(int* version) { return Entry(__func__, CALLER).answer(version, CUDART_VERSION); }
cudaError_t cudaRuntimeGetVersion(int* version) { return Entry(__func__, CALLER).answer(version, CUDART_VERSION); }

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* out, int device) {
    ENTER;
    TRY(check_device(call, device));
    return call.answer(out, properties());
}

cudaError_t cudaDeviceGetAttribute(int* out, cudaDeviceAttr attribute, int device) {
    ENTER;
    TRY(check_device(call, device));
#define ANSWER_CASE(type, field, name, number, value) case number: return call.answer(out, value);
    switch (attribute) { SIM_PROPERTIES(ANSWER_CASE) SIM_EXTENTS(ANSWER_CASE) }
    return call.fail({cudaErrorInvalidValue}, "the simulator has no attribute %d", attribute);
}

cudaError_t cudaDeviceSynchronize() {
    ENTER;
    TRY(refuse_in_any_capture(call));
    wait_for_device();
    return cudaSuccess;
}

cudaError_t cudaDeviceCanAccessPeer(int* can, int device, int peer) {
    ENTER;
    TRY(check_device(call, device));
    TRY(check_device(call, peer));
    return call.answer(can, 0);
}
cudaError_t cudaDeviceEnablePeerAccess(int, unsigned) { return no_peer(Entry(__func__, CALLER)); }
cudaError_t cudaDeviceDisablePeerAccess(int) { return no_peer(Entry(__func__, CALLER)); }
cudaError_t cudaDeviceGetP2PAttribute(int*, cudaDeviceP2PAttr, int, int) { return no_peer(Entry(__func__, CALLER)); }

cudaError_t cudaSetDeviceFlags(unsigned flags) {
    ENTER;
    device_flags = flags;
    return cudaSuccess;
}
cudaError_t cudaGetDeviceFlags(unsigned* flags) {
    return Entry(__func__, CALLER).answer(flags, device_flags | cudaDeviceMapHost);
}

cudaError_t cudaDeviceSetLimit(cudaLimit limit, size_t value) {
    ENTER;
    TRY(check_limit(call, limit));
    limits[limit] = value;
    return cudaSuccess;
}
cudaError_t cudaDeviceGetLimit(size_t* value, cudaLimit limit) {
    ENTER;
    TRY(check_limit(call, limit));
    return call.answer(value, limits[limit]);
}

cudaError_t cudaDeviceSetCacheConfig(cudaFuncCache preference) {
    ENTER;
    cache_preference = preference;
    return cudaSuccess;
}
cudaError_t cudaDeviceGetCacheConfig(cudaFuncCache* preference) {
    return Entry(__func__, CALLER).answer(preference, cache_preference);
}
cudaError_t cudaDeviceGetSharedMemConfig(cudaSharedMemConfig* banks) {
    return Entry(__func__, CALLER).answer(banks, cudaSharedMemBankSizeFourByte);
}
