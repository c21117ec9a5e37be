// Each kernel follows a line that says `right`, or `wrong:` and words of the cause that `check` must name.
#include <cooperative_groups.h>
#include <cstdio>
#define THREADS 128
#define COUNT 1000
typedef double real;

// right
__global__ void vecAddKernel(float* A, float* B, float* C, int n) {
    int i = threadIdx.x + blockDim.x * blockIdx.x;
    if (i < n) C[i] = A[i] + B[i];
}

// right
__global__ void inPlaceStrided(int n, float* x, float* y) {
    int stride = blockDim.x * gridDim.x;
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += stride) y[i] = x[i] + y[i];
}

// right
__global__ void oneBlockLoop(real* out, real* a, real* b, size_t numElements) {
    for (size_t i = threadIdx.x; i < numElements; i += blockDim.x) out[i] = a[i] + b[i];
}

// right
__global__ void blockEach(int* a, int* b, int* c) {
    int tid = blockIdx.x;
    if (tid < COUNT) c[tid] = a[tid] + b[tid];
}

// right
__global__ void twoEach(const float* u, const float* v, float* w, unsigned len) {
    unsigned i = 2 * blockIdx.x * THREADS + threadIdx.x;
    if (i < len) w[i] = u[i] + v[i];
    i += THREADS;
    if (i < len) w[i] = u[i] + v[i];
}

// right
__global__ void fourAtOnce(const float* a, const float* b, float* c, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n / 4) {
        float4 p = reinterpret_cast<const float4*>(a)[i], q = reinterpret_cast<const float4*>(b)[i];
        reinterpret_cast<float4*>(c)[i] = make_float4(p.x + q.x, p.y + q.y, p.z + q.z, p.w + q.w);
    } else if (i == n / 4) {
        for (int j = 4 * i; j < n; j++) c[j] = a[j] + b[j];
    }
}

// right
__global__ void sumMatrix(float* MatA, float* MatB, float* MatC, int nx, int ny) {
    unsigned int ix = threadIdx.x + blockIdx.x * blockDim.x;
    unsigned int iy = threadIdx.y + blockIdx.y * blockDim.y;
    if (ix >= nx || iy >= ny) return;
    MatC[iy * nx + ix] = MatA[iy * nx + ix] + MatB[iy * nx + ix];
}

// right
__global__ void matAdd(float A[24][24], float B[24][24], float C[24][24]) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    int j = blockIdx.y * blockDim.y + threadIdx.y;
    if (i < 24 && j < 24) C[i][j] = A[i][j] + B[i][j];
}

// right
__global__ void rowEach(float* A, const float* B, const float* C, int dim) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row < dim)
        for (int col = 0; col < dim; ++col) A[row * dim + col] = B[row * dim + col] + C[row * dim + col];
}

__device__ int globalIndex() { return (blockIdx.y * gridDim.x + blockIdx.x) * blockDim.x + threadIdx.x; }

// right
__global__ void numberedBlocks(const int* a, const int* b, int* c, int size) {
    const int i = globalIndex();
    if (size > i) *(c + i) = *(a + i) + *(b + i);
}

// right
__global__ void byGroups(const float* a, const float* b, float* c, int n) {
    auto grid = cooperative_groups::this_grid();
    if (grid.thread_rank() < n) c[grid.thread_rank()] = a[grid.thread_rank()] + b[grid.thread_rank()];
}

// wrong: bounds check is missing
__global__ void unchecked(float* a, float* b, float* c, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    c[i] = a[i] + b[i];
}

// wrong: off by one
__global__ void inclusive(float* a, float* b, float* c, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i > n) return;
    c[i] = a[i] + b[i];
}

// wrong: never uses blockIdx
__global__ void firstBlock(float* a, float* b, float* c, int n) {
    int i = threadIdx.x;
    if (i < n) c[i] = a[i] + b[i];
}

// wrong: only in the first block
__global__ void unscaled(float* a, float* b, float* c, int n) {
    int i = blockIdx.x + threadIdx.x;
    if (i < n) c[i] = a[i] + b[i];
}

// wrong: arithmetic
__global__ void difference(float* a, float* b, float* c, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) c[i] = a[i] - b[i];
}

// wrong: no thread writes a part
__global__ void insideOut(float* a, float* b, float* c, int n) {
    int i = threadIdx.x * blockDim.x + blockIdx.x;
    if (i < n) c[i] = a[i] + b[i];
}
