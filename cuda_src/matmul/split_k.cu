// The reduction step of split-K, in which blocks multiply partitions of k because C is too small to occupy the GPU. It
// adds their partial products in a fixed order, so the result is deterministic. A block has 512 threads: x selects the
// element, and y one of GROUPS groups of partitions.
// Limit: latency.
//
// Parameters:
//   Sum, Output  the types of the partial products, and of C
//   Wide         the accumulator type
//   GROUPS       the threads that share an element
extern "C" __global__ void matmul_split_k(const Sum* __restrict__ partials, Output* __restrict__ c, int64 count,
                                          int64 partition_count) {
    constexpr int ELEMENTS = 512 / GROUPS;
    __shared__ Wide totals[GROUPS][ELEMENTS];
    const int64 i = blockIdx.x * int64(ELEMENTS) + threadIdx.x;
    Wide total = 0;
#pragma unroll 8
    for (int64 partition = threadIdx.y; partition < (i < count ? partition_count : 0); partition += GROUPS) {
        total += Wide(partials[partition * count + i]);
    }
    totals[threadIdx.y][threadIdx.x] = total;
    __syncthreads();  // the first group adds the totals of all groups
    if (threadIdx.y > 0 || i >= count) return;
    for (int group = 1; group < GROUPS; ++group) total += totals[group][threadIdx.x];
    c[i] = Output(Sum(total));
}
