// Launches, and the shapes that CUDA refuses.
#include "native/api/work.h"

namespace sim::api {
namespace {

const char* const CHECK_LAUNCHES = "the kernel did not run; cudaGetLastError() after a launch tells a program so";

cudaError_t check_extents(const Entry& call, const char* noun, dim3 extents, const int* limits) {
    const unsigned values[] = {extents.x, extents.y, extents.z};
    for (int axis = 0; axis < 3; ++axis) {
        if (values[axis] >= 1 && values[axis] <= unsigned(limits[axis])) continue;
        const char* const hint = values[axis] ? CHECK_LAUNCHES : "division rounds down: use (n + block - 1) / block";
        return call.fail({cudaErrorInvalidConfiguration, "launch", hint},
                         "the %s is %ux%ux%u, and its %c must be from 1 to %d", noun, extents.x, extents.y, extents.z,
                         "xyz"[axis], limits[axis]);
    }
    return cudaSuccess;
}

cudaError_t check_shape(const Entry& call, const Call* kernel, const Shape& shape) {
    const cudaDeviceProp& device = properties();
    const auto& [grid, block, shared, is_cooperative] = shape;
    const double threads = double(block.x) * block.y * block.z, blocks = double(grid.x) * grid.y * grid.z;
    if (threads > device.maxThreadsPerBlock)
        return call.fail({cudaErrorInvalidConfiguration, "launch", CHECK_LAUNCHES},
                         "a block of %ux%ux%u has %.0f threads, and the most is %d", block.x, block.y, block.z, threads,
                         device.maxThreadsPerBlock);
    TRY(check_extents(call, "block", block, device.maxThreadsDim));
    TRY(check_extents(call, "grid", grid, device.maxGridSize));
    if (const int most = most_threads_of(identity_of(kernel)); threads > most)
        return call.fail({cudaErrorInvalidValue, "launch", CHECK_LAUNCHES},
                         "the block has %.0f threads, and __launch_bounds__ allows %d", threads, most);
    const size_t most_shared = most_dynamic_shared(identity_of(kernel));
    if (shared > most_shared)
        return call.fail({cudaErrorInvalidValue, "launch",
                          "cudaFuncAttributeMaxDynamicSharedMemorySize raises the limit, up to 163 KiB"},
                         "it asks for %zu bytes of dynamic shared memory, and may have %zu", shared, most_shared);
    if (!is_cooperative) return cudaSuccess;
    const int room = resident_blocks(identity_of(kernel), threads, shared) * device.multiProcessorCount;
    if (blocks <= room) return cudaSuccess;
    return call.fail({cudaErrorCooperativeLaunchTooLarge, "launch",
                      "size the grid by multiProcessorCount and cudaOccupancyMaxActiveBlocksPerMultiprocessor"},
                     "all %.0f blocks must run at once, and the simulator's %d multiprocessors hold %d", blocks,
                     device.multiProcessorCount, room);
}

cudaError_t launch_in(const Entry& call, Call* kernel, Shape shape, cudaStream_t stream) {
    Work work;
    cudaError_t error = kernel_work(call, kernel, shape, &work);
    if (!error) error = submit(call, stream, work);
    if (kernel && (error || !is_capturing(stream))) drop(kernel);
    return error;
}

}  // namespace

cudaError_t kernel_work(const Entry& call, Call* kernel, Shape shape, Work* work) {
    if (!kernel)
        return call.fail({cudaErrorInvalidDeviceFunction, "launch", "declare it __global__"},
                         "the function is no kernel");
    TRY(check_shape(call, kernel, shape));
    *work = work_of(call, cudaGraphNodeTypeKernel);
    work->kernel = kernel;
    work->shape = shape;
    return cudaSuccess;
}

cudaError_t enqueue(const char* name, const void* kernel, void** arguments, const cudaLaunchConfig_t& config) {
    const Entry call(name, CALLER);
    Shape shape{config.gridDim, config.blockDim, config.dynamicSmemBytes, false};
    for (unsigned i = 0; i < config.numAttrs; ++i)
        if (config.attrs[i].id == cudaLaunchAttributeCooperative) shape.is_cooperative = config.attrs[i].val.cooperative;
    return launch_in(call, kernel ? call_of(kernel, arguments) : nullptr, shape, config.stream);
}

}  // namespace sim::api

void sim::launch(dim3 grid, dim3 block, size_t shared, cudaStream_t stream) {
    Call* const kernel = take_call();
    char name[128];
    snprintf(name, sizeof name, "the launch of %s", kernel ? name_of(kernel) : "a function");
    api::launch_in(api::Entry(name, CALLER), kernel, {grid, block, shared, false}, stream);
}
