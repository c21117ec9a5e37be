// What a kernel may be launched with, and how many of its blocks fit on a multiprocessor.
#include "native/api/work.h"

namespace sim::api {
namespace {

// Registers are not simulated. With this many they never limit a block.
constexpr int ASSUMED_REGISTERS = 32;
constexpr size_t SHARED_GRAIN = 128;

struct Settings {
    const void* identity;
    size_t most_dynamic_shared;
    int carveout;
};

Settings& settings_of(const void* identity) {
    for (Settings* settings : Handles<Settings>::all())
        if (settings->identity == identity) return *settings;
    return *Handles<Settings>::add(new Settings{identity, properties().sharedMemPerBlock, -1});
}

cudaError_t find_settings(const Entry& call, const void* kernel, Settings** settings) {
    const void* const identity = kernel ? identity_of_kernel(kernel) : nullptr;
    if (!identity) return call.fail(cudaErrorInvalidDeviceFunction, "the function is no kernel");
    *settings = &settings_of(identity);
    return cudaSuccess;
}

}  // namespace

size_t most_dynamic_shared(const void* identity) { return settings_of(identity).most_dynamic_shared; }

int resident_blocks(const void* identity, int threads, size_t shared) {
    const cudaDeviceProp& device = properties();
    if (threads > most_threads_of(identity) || shared > most_dynamic_shared(identity)) return 0;
    const size_t taken = (shared + SHARED_GRAIN - 1) / SHARED_GRAIN * SHARED_GRAIN + device.reservedSharedMemPerBlock;
    const int by_shared = device.sharedMemPerMultiprocessor / taken;
    const int by_threads = device.maxThreadsPerMultiProcessor / warpSize / ((threads + warpSize - 1) / warpSize);
    const int blocks = by_shared < by_threads ? by_shared : by_threads;
    return blocks < device.maxBlocksPerMultiProcessor ? blocks : device.maxBlocksPerMultiProcessor;
}

// The largest block of those that put the most threads on a multiprocessor.
cudaError_t best_block(int* grid, int* block, const void* kernel, size_t (*shared_for)(void*, int), void* context,
                       int most_threads) {
    const Entry call("cudaOccupancyMaxPotentialBlockSize", CALLER);
    Settings* settings;
    TRY(find_settings(call, kernel, &settings));
    const int limit = sim::most_threads_of(settings->identity);
    int best_threads = 0, best_blocks = 0;
    for (int threads = most_threads > 0 && most_threads < limit ? most_threads : limit; threads > 0;
         threads = (threads - 1) / warpSize * warpSize) {
        const int blocks = resident_blocks(settings->identity, threads, shared_for(context, threads));
        if (blocks * threads > best_blocks * best_threads) best_threads = threads, best_blocks = blocks;
    }
    TRY(call.answer(grid, best_blocks * properties().multiProcessorCount));
    return call.answer(block, best_threads);
}

}  // namespace sim::api

using namespace sim::api;

cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute attribute, int value) {
    ENTER;
    Settings* settings;
    TRY(find_settings(call, kernel, &settings));
    if (attribute == cudaFuncAttributePreferredSharedMemoryCarveout) {
        if (value < -1 || value > 100) return call.fail({cudaErrorInvalidValue}, "%d is no percentage", value);
        settings->carveout = value;
    } else if (size_t(value) > sim::MOST_SHARED_BYTES) {
        return call.fail({cudaErrorInvalidValue}, "%d bytes of shared memory are more than the simulator's %zu", value,
                         sim::MOST_SHARED_BYTES);
    } else {
        settings->most_dynamic_shared = value;
    }
    return cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* kernel) {
    ENTER;
    Settings* settings;
    TRY(find_settings(call, kernel, &settings));
    cudaFuncAttributes found{};
    found.maxThreadsPerBlock = sim::most_threads_of(settings->identity);
    found.numRegs = ASSUMED_REGISTERS;
    found.ptxVersion = found.binaryVersion = properties().major * 10 + properties().minor;
    found.maxDynamicSharedSizeBytes = settings->most_dynamic_shared;
    found.preferredShmemCarveout = settings->carveout;
    return call.answer(attributes, found);
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* kernel, int threads, size_t shared) {
    ENTER;
    Settings* settings;
    TRY(find_settings(call, kernel, &settings));
    if (threads <= 0) return call.fail({cudaErrorInvalidValue}, "a block cannot have %d threads", threads);
    return call.answer(blocks, resident_blocks(settings->identity, threads, shared));
}
