// Launching kernels, and asking about them.
#pragma once
#include "sim/api/device.h"
#include "sim/api/memory.h"

enum cudaFuncAttribute {
    cudaFuncAttributeMaxDynamicSharedMemorySize = 8, cudaFuncAttributePreferredSharedMemoryCarveout,
};
enum cudaSharedCarveout {
    cudaSharedmemCarveoutDefault = -1, cudaSharedmemCarveoutMaxL1 = 0, cudaSharedmemCarveoutMaxShared = 100,
};
struct cudaFuncAttributes {
    size_t sharedSizeBytes, constSizeBytes, localSizeBytes;
    int maxThreadsPerBlock, numRegs, ptxVersion, binaryVersion, cacheModeCA;
    int maxDynamicSharedSizeBytes, preferredShmemCarveout;
};
struct cudaLaunchAttribute {
    cudaLaunchAttributeID id;
    cudaLaunchAttributeValue val;
};
struct cudaLaunchConfig_t {
    dim3 gridDim, blockDim;
    size_t dynamicSmemBytes;
    cudaStream_t stream;
    cudaLaunchAttribute* attrs;
    unsigned numAttrs;
};
constexpr int cudaOccupancyDefault = 0;

namespace sim {

// `kernel<<<grid, block>>>(arguments)` is rewritten to `kernel(arguments), sim::launch(grid, block)`.
void launch(dim3 grid, dim3 block, size_t shared = 0, cudaStream_t stream = 0);

namespace api {

cudaError_t enqueue(const char* name, const void* kernel, void** arguments, const cudaLaunchConfig_t& config);
cudaError_t best_block(int* grid, int* block, const void* kernel, size_t (*shared_for)(void* context, int block),
                       void* context, int most_threads);
template <class T> struct Exactly {
    using Type = T;
};

}  // namespace api
}  // namespace sim

SIM_TYPED cudaLaunchKernel(T* kernel, dim3 grid, dim3 block, void** arguments, size_t shared = 0,
                           cudaStream_t stream = 0) {
    const cudaLaunchConfig_t config{grid, block, shared, stream, nullptr, 0};
    return sim::api::if_used(sim::api::enqueue("cudaLaunchKernel", (const void*)kernel, arguments, config));
}
SIM_TYPED cudaLaunchCooperativeKernel(T* kernel, dim3 grid, dim3 block, void** arguments, size_t shared = 0,
                                      cudaStream_t stream = 0) {
    cudaLaunchAttribute together{cudaLaunchAttributeCooperative, {}};
    together.val.cooperative = 1;
    const cudaLaunchConfig_t config{grid, block, shared, stream, &together, 1};
    return sim::api::if_used(sim::api::enqueue("cudaLaunchCooperativeKernel", (const void*)kernel, arguments, config));
}
template <class... Parameters>
SIM_INLINE cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                                          typename sim::api::Exactly<Parameters>::Type... values) {
    void* arguments[] = {(void*)&values..., nullptr};
    return sim::api::if_used(sim::api::enqueue("cudaLaunchKernelEx", (const void*)kernel, arguments, *config));
}

cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute attribute, int value);
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* kernel);
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* kernel, int threads, size_t shared);

SIM_TYPED cudaFuncSetAttribute(T* kernel, cudaFuncAttribute attribute, int value) {
    return cudaFuncSetAttribute((const void*)kernel, attribute, value);
}
SIM_TYPED cudaFuncGetAttributes(cudaFuncAttributes* attributes, T* kernel) {
    return cudaFuncGetAttributes(attributes, (const void*)kernel);
}
SIM_TYPED cudaFuncSetCacheConfig(T*, cudaFuncCache) { return cudaSuccess; }
SIM_TYPED cudaFuncSetSharedMemConfig(T*, cudaSharedMemConfig) { return cudaSuccess; }

SIM_TYPED cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, T kernel, int threads, size_t shared) {
    return cudaOccupancyMaxActiveBlocksPerMultiprocessor(blocks, (const void*)kernel, threads, shared);
}
SIM_TYPED cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, T kernel, int threads, size_t shared,
                                                                 unsigned) {
    return cudaOccupancyMaxActiveBlocksPerMultiprocessor(blocks, (const void*)kernel, threads, shared);
}
template <class SharedFor, class T>
SIM_INLINE cudaError_t cudaOccupancyMaxPotentialBlockSizeVariableSMem(int* grid, int* block, T kernel,
                                                                      SharedFor shared_for, int most_threads = 0) {
    const auto ask = [](void* function, int threads) -> size_t { return (*(SharedFor*)function)(threads); };
    return sim::api::best_block(grid, block, (const void*)kernel, ask, &shared_for, most_threads);
}
SIM_TYPED cudaOccupancyMaxPotentialBlockSize(int* grid, int* block, T kernel, size_t shared = 0, int most_threads = 0) {
    const auto shared_for = [shared](int) { return shared; };
    return cudaOccupancyMaxPotentialBlockSizeVariableSMem(grid, block, kernel, shared_for, most_threads);
}
