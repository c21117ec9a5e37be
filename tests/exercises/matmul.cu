#define TILE_WIDTH 16
#define COARSE_FACTOR 4
constexpr int BS = 8;

// right
__global__ void MatrixMulKernel(float* M, float* N, float* P, int Width) {
    int row = blockIdx.y * blockDim.y + threadIdx.y;
    int col = blockIdx.x * blockDim.x + threadIdx.x;
    if ((row < Width) && (col < Width)) {
        float Pvalue = 0;
        for (int k = 0; k < Width; ++k) Pvalue += M[row * Width + k] * N[k * Width + col];
        P[row * Width + col] = Pvalue;
    }
}

// right
__global__ void gemmDownRows(int M, int N, int K, float alpha, const float* A, const float* B, float beta, float* C) {
    const unsigned x = blockIdx.x * blockDim.x + threadIdx.x;
    const unsigned y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < M && y < N) {
        float sum = 0.0;
        for (int i = 0; i < K; ++i) sum += A[x * K + i] * B[i * N + y];
        C[x * N + y] = alpha * sum + beta * C[x * N + y];
    }
}

// right
template <int SIDE = 8>
__global__ void flatBlock(int M, int N, int K, const float* A, const float* B, float* C) {
    const int r = blockIdx.x * SIDE + (threadIdx.x / SIDE), c = blockIdx.y * SIDE + (threadIdx.x % SIDE);
    if (r >= M || c >= N) return;
    A += r * K, C += r * N;
    float sum = 0;
    for (int i = 0; i < K; ++i) sum += A[i] * B[i * N + c];
    C[c] = sum;
}

// right
__global__ void summedOverN(int* a, int* b, int* c, int m, int n, int k) {
    int row = blockIdx.y * blockDim.y + threadIdx.y, col = blockIdx.x * blockDim.x + threadIdx.x, sum = 0;
    if (col < k && row < m) {
        for (int i = 0; i < n; i++) sum += a[row * n + i] * b[i * k + col];
        c[row * k + col] = sum;
    }
}

// right
__global__ void flatGrid(const double* left, const double* right, double* product, int j, int k, int l) {
    int id = blockIdx.x * blockDim.x + threadIdx.x;
    if (id >= j * l) return;
    int row = id / l, col = id % l;
    double sum = 0;
    for (int i = 0; i < k; i++) sum += left[row * k + i] * right[i * l + col];
    product[id] = sum;
}

// right
__global__ void matrixMultiplyShared(float* A, float* B, float* C, int numARows, int numAColumns, int numBRows,
                                     int numBColumns, int numCRows, int numCColumns) {
    __shared__ float ds_A[TILE_WIDTH][TILE_WIDTH];
    __shared__ float ds_B[TILE_WIDTH][TILE_WIDTH];
    int bx = blockIdx.x, by = blockIdx.y, tx = threadIdx.x, ty = threadIdx.y;
    int Row = by * TILE_WIDTH + ty, Col = bx * TILE_WIDTH + tx;
    float Pvalue = 0;
    for (int ph = 0; ph < ceil(numAColumns / (float)TILE_WIDTH); ++ph) {
        if (Row < numARows && ph * TILE_WIDTH + tx < numAColumns) ds_A[ty][tx] = A[Row * numAColumns + ph * TILE_WIDTH + tx];
        else ds_A[ty][tx] = 0.0f;
        if (Col < numBColumns && ph * TILE_WIDTH + ty < numBRows) ds_B[ty][tx] = B[(ph * TILE_WIDTH + ty) * numBColumns + Col];
        else ds_B[ty][tx] = 0.0f;
        __syncthreads();
        for (int k = 0; k < TILE_WIDTH; ++k) Pvalue += ds_A[ty][k] * ds_B[k][tx];
        __syncthreads();
    }
    if (Row < numCRows && Col < numCColumns) C[Row * numCColumns + Col] = Pvalue;
}

// right
__global__ void coarsened(float* M, float* N, float* P, int width) {
    __shared__ float Mds[BS][BS], Nds[BS][BS];
    int tx = threadIdx.x, ty = threadIdx.y;
    int row = blockIdx.y * BS + ty, colStart = blockIdx.x * BS * COARSE_FACTOR + tx;
    float Pvalue[COARSE_FACTOR] = {0};
    for (int ph = 0; ph < (width + BS - 1) / BS; ++ph) {
        Mds[ty][tx] = row < width && ph * BS + tx < width ? M[row * width + ph * BS + tx] : 0;
        for (int c = 0; c < COARSE_FACTOR; ++c) {
            int col = colStart + c * BS;
            Nds[ty][tx] = col < width && ph * BS + ty < width ? N[(ph * BS + ty) * width + col] : 0;
            __syncthreads();
            for (int k = 0; k < BS; ++k) Pvalue[c] += Mds[ty][k] * Nds[k][tx];
            __syncthreads();
        }
    }
    for (int c = 0; c < COARSE_FACTOR; ++c)
        if (row < width && colStart + c * BS < width) P[row * width + colStart + c * BS] = Pvalue[c];
}

// right
__global__ void paddedTiles(const float* A, const float* B, float* C, int N) {
    __shared__ float As[BS][BS + 1], Bs[BS][BS + 1];
    int row = blockIdx.y * blockDim.y + threadIdx.y, col = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = 0;
    for (int t = 0; t < N; t += BS) {
        As[threadIdx.y][threadIdx.x] = row < N && t + threadIdx.x < N ? A[row * N + t + threadIdx.x] : 0;
        Bs[threadIdx.y][threadIdx.x] = col < N && t + threadIdx.y < N ? B[(t + threadIdx.y) * N + col] : 0;
        __syncthreads();
        for (int k = 0; k < BS; ++k) sum += As[threadIdx.y][k] * Bs[k][threadIdx.x];
        __syncthreads();
    }
    if (row < N && col < N) C[row * N + col] = sum;
}

// right
__global__ void dynamicTiles(float* m, float* n, float* out, int h, int w, int k, int tw) {
    extern __shared__ float ms[];
    float* ns = &ms[tw * tw];
    int tc = threadIdx.x, tr = threadIdx.y, r = blockIdx.y * blockDim.y + tr, c = blockIdx.x * blockDim.x + tc;
    float p = 0;
    for (int at = 0; at < k; at += tw) {
        ms[tr * tw + tc] = r < h && at + tc < k ? m[r * k + at + tc] : 0;
        ns[tr * tw + tc] = c < w && at + tr < k ? n[(at + tr) * w + c] : 0;
        __syncthreads();
        for (int i = 0; i < tw; ++i) p += ms[tr * tw + i] * ns[i * tw + tc];
        __syncthreads();
    }
    if (r < h && c < w) out[r * w + c] = p;
}

// right
__global__ void warpEach(const float* A, const float* B, float* C, int M, int K, int N) {
    int row = blockIdx.y, col = blockIdx.x * (blockDim.x / 32) + threadIdx.x / 32, lane = threadIdx.x % 32;
    if (col >= N) return;
    float sum = 0;
    for (int i = lane; i < K; i += 32) sum += A[row * K + i] * B[i * N + col];
    for (int d = 16; d > 0; d >>= 1) sum += __shfl_down_sync(0xffffffff, sum, d);
    if (lane == 0) C[row * N + col] = sum;
}

// wrong: adds to its output
__global__ void accumulates(const float* A, const float* B, float* C, int N) {
    int row = blockIdx.y * blockDim.y + threadIdx.y, col = blockIdx.x * blockDim.x + threadIdx.x;
    if (row < N && col < N)
        for (int k = 0; k < N; k++) C[row * N + col] += A[row * N + k] * B[k * N + col];
}

// wrong: two extents are mixed up
__global__ void wrongPitch(const float* A, const float* B, float* C, int M, int N, int K) {
    int row = blockIdx.y * blockDim.y + threadIdx.y, col = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= M || col >= N) return;
    float sum = 0;
    for (int k = 0; k < K; k++) sum += A[row * N + k] * B[k * N + col];
    C[row * N + col] = sum;
}

// wrong: the two inputs are swapped
__global__ void columnMajor(const float* A, const float* B, float* C, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, j = blockIdx.y * blockDim.y + threadIdx.y;
    if (i >= n || j >= n) return;
    float sum = 0;
    for (int k = 0; k < n; k++) sum += A[i + k * n] * B[k + j * n];
    C[i + j * n] = sum;
}

#define TILED(name, PHASES, LOAD, AFTER)                                               \
    __global__ void name(float* M, float* N, float* P, int W) {                        \
        __shared__ float Ms[BS][BS], Ns[BS][BS];                                       \
        int tx = threadIdx.x, ty = threadIdx.y;                                        \
        int row = blockIdx.y * BS + ty, col = blockIdx.x * BS + tx;                    \
        float sum = 0;                                                                 \
        for (int ph = 0; ph < PHASES; ++ph) {                                          \
            Ms[ty][tx] = LOAD(row < W && ph * BS + tx < W, M[row * W + ph * BS + tx]); \
            Ns[ty][tx] = LOAD(col < W && ph * BS + ty < W, N[(ph * BS + ty) * W + col]); \
            __syncthreads();                                                           \
            for (int k = 0; k < BS; ++k) sum += Ms[ty][k] * Ns[k][tx];                 \
            AFTER;                                                                     \
        }                                                                              \
        if (row < W && col < W) P[row * W + col] = sum;                                \
    }
#define GUARDED(inside, value) (inside) ? value : 0
#define BLIND(inside, value) value

// wrong: barrier is missing
TILED(oneBarrier, (W + BS - 1) / BS, GUARDED, )

// wrong: partial tile
TILED(roundsDown, W / BS, GUARDED, __syncthreads())

// wrong: tile's load
TILED(loadsBlindly, (W + BS - 1) / BS, BLIND, __syncthreads())

// wrong: return before a barrier
__global__ void leavesEarly(float* A, float* B, float* C, int n) {
    __shared__ float As[BS][BS], Bs[BS][BS];
    int tx = threadIdx.x, ty = threadIdx.y, row = blockIdx.y * BS + ty, col = blockIdx.x * BS + tx;
    if (row >= n || col >= n) return;
    float sum = 0;
    for (int t = 0; t < n; t += BS) {
        As[ty][tx] = t + tx < n ? A[row * n + t + tx] : 0;
        Bs[ty][tx] = t + ty < n ? B[(t + ty) * n + col] : 0;
        __syncthreads();
        for (int k = 0; k < BS; k++) sum += As[ty][k] * Bs[k][tx];
        __syncthreads();
    }
    C[row * n + col] = sum;
}

// wrong: local variable is uninitialized
__global__ void unsetSum(float* A, float* B, float* C, int n) {
    int col = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    if (row >= n || col >= n) return;
    float sum;
    for (int i = 0; i < n; ++i) sum += A[row * n + i] * B[i * n + col];
    C[row * n + col] = sum;
}

// right
__global__ void withPitches(size_t m, size_t n, size_t k, float const* A, size_t lda, float const* B, size_t ldb,
                            float* C, size_t ldc) {
    size_t const col{blockIdx.x * blockDim.x + threadIdx.x}, row{blockIdx.y * blockDim.y + threadIdx.y};
    if (row >= m || col >= n) return;
    float sum{static_cast<float>(0)};
    for (size_t i{0U}; i < k; ++i) sum += A[row * lda + i] * B[i * ldb + col];
    C[row * ldc + col] = sum;
}
