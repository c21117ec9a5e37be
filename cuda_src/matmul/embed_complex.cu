// Embeds a complex product in a real one with twice the K and N. A and C are reinterpreted as real matrices, and this
// kernel expands each element of B to the block [re, im; -im, re].
// Limit: memory bandwidth.
//
// Parameters:
//   Input  the complex type
extern "C" __global__ void matmul_embed_complex(const Input* __restrict__ b, Input* __restrict__ real, int64 count,
                                                int64 n) {
    const int64 i = blockIdx.x * (int64)blockDim.x + threadIdx.x;
    if (i >= count) return;
    const Input value = b[i];
    const int64 index = i + i / n * n;
    real[index] = value, real[index + n] = {-value.im, value.re};
}
