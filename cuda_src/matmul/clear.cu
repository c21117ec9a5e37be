// Zeroes a workspace that later kernels update with atomics.
// Limit: launch overhead.
//
// Parameters: none
extern "C" __global__ void matmul_clear(uint32* words, int64 count) {
    const int64 i = blockIdx.x * (int64)blockDim.x + threadIdx.x;
    if (i < count) words[i] = 0;
}
