// right
__global__ void increment_gpu(int* g_data, int inc_value, int N) {
    int idx = blockIdx.x * blockDim.x + threadIdx.x;
    if (idx < N) g_data[idx] = g_data[idx] + inc_value;
}

// right
__global__ void volume(const float* in, float* out, int nx, int ny, int nz, float b) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    int z = blockIdx.z * blockDim.z + threadIdx.z;
    if (x < nx && y < ny && z < nz) out[(z * ny + y) * nx + x] = in[(z * ny + y) * nx + x] + b;
}

// right
__global__ void atomically(unsigned* counts, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i <= n - 1) atomicAdd(&counts[i], 1);
}

// wrong: gridDim.x is used instead of blockDim.x
__global__ void byGridDim(int* array, int width, int height, int depth) {
    int x = threadIdx.x + blockIdx.x * gridDim.x;
    int y = threadIdx.y + blockIdx.y * gridDim.y;
    int z = threadIdx.z + blockIdx.z * gridDim.z;
    if (x < width && y < height && z < depth) array[z * width * height + y * width + x]++;
}

// wrong: pass --by
__global__ void addsTen(float* a, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) a[i] += 10;
}

// wrong: bounds check
__global__ void checksTheTotal(float* a, int rows, int cols) {
    int i = (blockIdx.y * blockDim.y + threadIdx.y) * cols + blockIdx.x * blockDim.x + threadIdx.x;
    if (i < rows * cols) a[i] += 1;
}
