// This file is linked into a user's program that runs on a GPU. At exit, it reports a failed kernel, or a launch error
// that the program never checked, to cudatool. The linker's --wrap redirects each call of NAME to __wrap_NAME.
#include <cuda_runtime.h>
#include <stdio.h>
#include <stdlib.h>

namespace {

bool has_launched;
cudaError_t unchecked_error;

void report_error(const char* phase, cudaError_t error) {
    if (const char* descriptor = getenv("CUDATOOL_FAULTS"); descriptor && error)
        dprintf(atoi(descriptor), "%s\t%s\n", phase, cudaGetErrorString(error));
}

void report_pending_errors() {
    if (!has_launched) return;
    has_launched = false;
    const cudaError_t failure = cudaDeviceSynchronize();
    if (failure) report_error("running", failure);
    else report_error("launching", unchecked_error);
}

cudaError_t record_launch(cudaError_t error) {
    has_launched = true;
    if (error) unchecked_error = error;
    return error;
}

}  // namespace

#define WRAP(Result, name, parameters) \
    extern "C" __attribute__((weak)) Result __real_##name parameters; \
    extern "C" Result __wrap_##name parameters
// Which of these a <<<>>> calls depends on the toolkit.
#define WRAP_LAUNCH(name)                                                                                               \
    WRAP(cudaError_t, name, (const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared, cudaStream_t stream)) { \
        return record_launch(__real_##name(kernel, grid, block, arguments, shared, stream));                                 \
    }
WRAP_LAUNCH(cudaLaunchKernel)
WRAP_LAUNCH(__cudaLaunchKernel)
WRAP_LAUNCH(cudaLaunchCooperativeKernel)
WRAP(cudaError_t, cudaGetLastError, ()) { return unchecked_error = cudaSuccess, __real_cudaGetLastError(); }
WRAP(cudaError_t, cudaPeekAtLastError, ()) { return unchecked_error = cudaSuccess, __real_cudaPeekAtLastError(); }
WRAP(const char*, cudaGetErrorString, (cudaError_t error)) {
    if (error == unchecked_error) unchecked_error = cudaSuccess;
    return __real_cudaGetErrorString(error);
}
WRAP(cudaError_t, cudaDeviceReset, ()) { return report_pending_errors(), __real_cudaDeviceReset(); }
WRAP(void, exit, (int status)) { report_pending_errors(), __real_exit(status); }
WRAP(int, main, (int argc, char** argv, char** environment)) {
    const int status = __real_main(argc, argv, environment);
    return report_pending_errors(), status;
}
