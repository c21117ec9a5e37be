// Runs only independent multiply-adds, so that `bench` can measure the compute ceiling of the CUDA cores.
// Limit: the multiply-add throughput of the CUDA cores.
//
// Parameters:
//   Sum  the type to multiply and add in
constexpr int CHAINS = 16, UNROLLED = 32;

extern "C" __global__ void bench_fma(Sum* out, int64 rounds, int64 seed) {
    Sum sums[CHAINS];
    const Sum factor = Sum(seed + threadIdx.x % 2), term = Sum(seed);
#pragma unroll
    for (int i = 0; i < CHAINS; ++i) sums[i] = Sum(i);
    for (int round = 0; round < rounds; ++round) {
#pragma unroll
        for (int step = 0; step < UNROLLED * CHAINS; ++step) sums[step % CHAINS] = sums[step % CHAINS] * factor + term;
    }
    Sum total = 0;
#pragma unroll
    for (int i = 0; i < CHAINS; ++i) total += sums[i];
    out[blockIdx.x * blockDim.x + threadIdx.x] = total;
}
