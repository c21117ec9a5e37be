// Computes many small products, whose sizes are compile-time constants. The matrices are contiguous, so a block copies
// a group of them to shared memory and distributes their results over its threads. A tall matrix times a small one is
// treated as a stack of single rows.
// Limit: memory bandwidth, up to dimensions of about 64.
//
// Parameters:
//   Input, Output               the element types
//   Sum                         the accumulator type
//   M, K, N                     the sizes of each product
//   GROUP_SIZE, THREADS         the products, and the threads, per block
//   THREAD_ROWS, THREAD_COLS    a thread's tile of a result
//   BROADCASTS_A, BROADCASTS_B  whether all products share one matrix
//   A_PADDING                   the padding elements after each row of A, which avoid bank conflicts
#include "common/async_copy.cuh"
#include "common/pack.cuh"

constexpr int THREADS_Y = (M + THREAD_ROWS - 1) / THREAD_ROWS, THREADS_X = (N + THREAD_COLS - 1) / THREAD_COLS;
constexpr int K_PACK = K % 4 == 0 ? 4 : 1, N_PACK = N % 4 == 0 && THREAD_COLS % 4 == 0 ? 4 : 1;
constexpr int A_PITCH = K + A_PADDING;
constexpr int A_ROWS = (BROADCASTS_A ? 1 : GROUP_SIZE) * M, B_ROWS = (BROADCASTS_B ? 1 : GROUP_SIZE) * K;

// Copies the first `rows` of ROWS rows. Groups are 16-byte aligned if their size is a multiple of 16 bytes.
template <int ROWS, int LENGTH, int PADDING>
__device__ inline void copy_rows(Input* destination, const Input* source, int rows) {
    constexpr int PACK_SIZE = ROWS * LENGTH * sizeof(Input) % 16 ? 1 : 16 / sizeof(Input);
    const int count = rows * LENGTH;
#pragma unroll 4
    for (int i = threadIdx.x * PACK_SIZE; i + PACK_SIZE <= count; i += THREADS * PACK_SIZE)
        copy_vector_async<PACK_SIZE>(destination + i + uint32(i) / LENGTH * PADDING, source + i);
    if (const int i = count / PACK_SIZE * PACK_SIZE + threadIdx.x; i < count) destination[i] = source[i];
}

// A thread's rows and packs of columns are strided, so that adjacent threads access adjacent ones. Out-of-bounds
// indices are clamped.
__device__ inline void multiply_tile(const Input* a, const Input* b, Output* c, int y, int x) {
    const auto get_row = [&](int i) { return M % THREAD_ROWS ? min(y + i * THREADS_Y, M - 1) : y + i * THREADS_Y; };
    const auto get_col = [&](int j) {
        return N % THREAD_COLS ? min(x * N_PACK + j * THREADS_X, N - N_PACK) : x * N_PACK + j * THREADS_X;
    };
    Sum sums[THREAD_ROWS][THREAD_COLS] = {};
#pragma unroll 4
    for (int start = 0; start < K; start += K_PACK) {
        Pack<Input, K_PACK> a_values[THREAD_ROWS];
#pragma unroll
        for (int i = 0; i < THREAD_ROWS; ++i) a_values[i] = load_pack<K_PACK>(a + get_row(i) * A_PITCH + start);
#pragma unroll
        for (int k = 0; k < K_PACK; ++k) {
#pragma unroll
            for (int j = 0; j < THREAD_COLS; j += N_PACK) {
                const auto b_values = load_pack<N_PACK>(b + (start + k) * N + get_col(j));
#pragma unroll
                for (int i = 0; i < THREAD_ROWS * N_PACK; ++i)
                    sums[i / N_PACK][j + i % N_PACK] += Sum(a_values[i / N_PACK].at[k]) * Sum(b_values.at[i % N_PACK]);
            }
        }
    }
#pragma unroll
    for (int i = 0; i < THREAD_ROWS; ++i) {
#pragma unroll
        for (int j = 0; j < THREAD_COLS; j += N_PACK) {
            Pack<Output, N_PACK> results;
#pragma unroll
            for (int col = 0; col < N_PACK; ++col) results.at[col] = Output(sums[i][j + col]);
            if (y + i * THREADS_Y < M && x * N_PACK + j * THREADS_X < N)
                store_pack(c + get_row(i) * N + get_col(j), results);
        }
    }
}

extern "C" __global__ void __launch_bounds__(THREADS)
    matmul_small(const Input* __restrict__ a, const Input* __restrict__ b, Output* __restrict__ c,
                 int64 product_count) {
    __shared__ uint4 a_memory[(A_ROWS * A_PITCH * sizeof(Input) + 15) / 16];
    __shared__ uint4 b_memory[(B_ROWS * N * sizeof(Input) + 15) / 16];
    Input *a_group = reinterpret_cast<Input*>(a_memory), *b_group = reinterpret_cast<Input*>(b_memory);
    const int64 first = blockIdx.x * int64(GROUP_SIZE);
    const int count = min(product_count - first, int64(GROUP_SIZE));
    copy_rows<A_ROWS, K, A_PADDING>(a_group, a + (BROADCASTS_A ? 0 : first * M * K), BROADCASTS_A ? M : count * M);
    copy_rows<B_ROWS, N, 0>(b_group, b + (BROADCASTS_B ? 0 : first * K * N), BROADCASTS_B ? K : count * K);
    wait_for_copies();
    __syncthreads();  // the group is complete

    c += first * M * N;
    for (uint32 tile = threadIdx.x; tile < uint32(count * THREADS_Y * THREADS_X); tile += THREADS) {
        const int product = tile / (THREADS_Y * THREADS_X);
        multiply_tile(a_group + (BROADCASTS_A ? 0 : product * M * A_PITCH),
                      b_group + (BROADCASTS_B ? 0 : product * K * N), c + product * M * N, tile / THREADS_X % THREADS_Y,
                      tile % THREADS_X);
    }
}
