// Each kernel's name ends in the finding that `profile` must report, or in `clean` if there is none.
constexpr int N = 1024;
struct Point { float x, y, z; };
__device__ int get_thread_id() { return blockIdx.x * blockDim.x + threadIdx.x; }

__global__ void bounded_clean(float* in, float* out) {
    if (get_thread_id() < N - 7) out[get_thread_id()] = in[get_thread_id()];
}
__global__ void stencil_clean(float* in, float* out) {
    int i = get_thread_id();
    if (i > 0 && i < N - 1) out[i] = in[i - 1] + in[i] + in[i + 1];
}
__global__ void grid_stride_clean(float* in, float* out) {
    for (int i = get_thread_id(); i < 7 * N + 5; i += N) out[i] = in[i] * in[0];
}
__global__ void relu_clean(float* in, float* out) {
    float value = in[get_thread_id()];
    if (value > 0.5f) out[get_thread_id()] = value;
    else out[get_thread_id()] = 0;
}
__global__ void tree_clean(float* in, float* out) {
    __shared__ float partial_sums[256];
    partial_sums[threadIdx.x] = in[get_thread_id()];
    for (unsigned offset = blockDim.x / 2; offset; offset /= 2) {
        __syncthreads();
        if (threadIdx.x < offset) partial_sums[threadIdx.x] += partial_sums[threadIdx.x + offset];
    }
    if (threadIdx.x == 0) out[blockIdx.x] = partial_sums[0];
}
__global__ void warp_sum_clean(float* in, float* out) {
    float sum = in[get_thread_id()];
    for (int offset = 16; offset; offset /= 2) sum += __shfl_down_sync(~0u, sum, offset);
    if (threadIdx.x % 32 == 0) atomicAdd(out, sum);
}
__global__ void warp_scan_clean(float* in, float* out) {
    float sum = in[get_thread_id()];
    for (int offset = 1; offset < 32; offset *= 2) {
        float previous = __shfl_up_sync(~0u, sum, offset);
        if (threadIdx.x % 32 >= offset) sum += previous;
    }
    out[get_thread_id()] = sum;
}
__global__ void warp_branch_clean(float* in, float* out) {
    if (threadIdx.x / 32 % 2) out[get_thread_id()] = sinf(in[get_thread_id()]);
    else out[get_thread_id()] = expf(in[get_thread_id()]);
}

__global__ void parity_divergence(float* in, float* out) {
    float value = in[get_thread_id()];
    if (threadIdx.x % 2) value = sinf(value);
    else value = expf(value);
    out[get_thread_id()] = value;
}
__global__ void half_warp_divergence(float* in, float* out) {
    float value = in[get_thread_id()];
    if (threadIdx.x % 32 < 16) value = sinf(value);
    else value = expf(value);
    out[get_thread_id()] = value;
}
__global__ void data_dependent_divergence(float* in, float* out) {
    float value = in[get_thread_id()];
    if (value > 0.5f) value = sinf(value);
    else value = expf(value);
    out[get_thread_id()] = value;
}
__global__ void uneven_loop_divergence(float* in, float* out) {
    float sum = 0;
    for (int i = 0; i < threadIdx.x % 32; ++i) sum += in[i];
    out[get_thread_id()] = sum;
}
__global__ void points_uncoalesced(float* in, float* out) {
    const Point& point = ((Point*)in)[get_thread_id()];
    out[get_thread_id()] = point.x * point.y + point.z;
}
__global__ void row_per_thread_uncoalesced(float* in, float* out) {
    float sum = 0;
    for (int i = 0; i < 32; ++i) sum += in[32 * get_thread_id() + i];
    out[get_thread_id()] = sum;
}
__global__ void large_grid_idle_threads(float* in, float* out) {
    if (get_thread_id() < N / 10) out[get_thread_id()] = in[get_thread_id()];
}

int main() {
    static float values[32 * N];
    unsigned state = 1;
    for (float& value : values) value = ((state = state * 1664525 + 1013904223) >> 8) / 16777216.f;
    float *in, *out;
    cudaMalloc(&in, sizeof values), cudaMalloc(&out, sizeof values), cudaMemset(out, 0, sizeof values);
    cudaMemcpy(in, values, sizeof values, cudaMemcpyHostToDevice);
#define RUN(kernel) kernel<<<N / 256, 256>>>(in, out)
    RUN(bounded_clean); RUN(stencil_clean); RUN(grid_stride_clean); RUN(relu_clean); RUN(tree_clean);
    RUN(warp_sum_clean); RUN(warp_scan_clean); RUN(warp_branch_clean); RUN(parity_divergence);
    RUN(half_warp_divergence); RUN(data_dependent_divergence); RUN(uneven_loop_divergence);
    RUN(points_uncoalesced); RUN(row_per_thread_uncoalesced); RUN(large_grid_idle_threads);
    cudaFree(in), cudaFree(out);
}
