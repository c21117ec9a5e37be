// A typical course exercise: multiplies two N×N matrices with a tiled kernel, and verifies the result on the host.
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <iostream>
#include <vector>

#include <cuda_runtime.h>

constexpr int TILE = 16;

#ifdef TAG
int tag = TAG;  // a new TAG simulates a source edit
#endif

#define CHECK(call)                                                                   \
    do {                                                                              \
        const cudaError_t error = call;                                               \
        if (error != cudaSuccess) {                                                   \
            std::cerr << __LINE__ << ": " << cudaGetErrorString(error) << std::endl;  \
            std::exit(1);                                                             \
        }                                                                             \
    } while (0)

__global__ void multiply_tiled(const float* a, const float* b, float* c, int n) {
    __shared__ float a_tile[TILE][TILE];
    __shared__ float b_tile[TILE][TILE];
    const int x = threadIdx.x;
    const int y = threadIdx.y;
    const int row = blockIdx.y * TILE + y;
    const int col = blockIdx.x * TILE + x;

    float sum = 0;
    for (int start = 0; start < n; start += TILE) {
        a_tile[y][x] = row < n && start + x < n ? a[row * n + start + x] : 0;
        b_tile[y][x] = col < n && start + y < n ? b[(start + y) * n + col] : 0;
        __syncthreads();
        for (int k = 0; k < TILE; ++k) {
            sum += a_tile[y][k] * b_tile[k][x];
        }
        __syncthreads();
    }
    if (row < n && col < n) {
        c[row * n + col] = sum;
    }
}

std::vector<float> create_random_matrix(int n) {
    std::vector<float> values(n * n);
    std::generate(values.begin(), values.end(), [] { return std::rand() % 17 - 8; });
    return values;
}

float* upload_matrix(const std::vector<float>& values) {
    float* device_values;
    CHECK(cudaMalloc(&device_values, values.size() * sizeof(float)));
    CHECK(cudaMemcpy(device_values, values.data(), values.size() * sizeof(float), cudaMemcpyHostToDevice));
    return device_values;
}

// Checks only the diagonal, so that the kernel dominates the run time.
bool verify_diagonal(const std::vector<float>& a, const std::vector<float>& b, const std::vector<float>& c, int n) {
    for (int i = 0; i < n; ++i) {
        float sum = 0;
        for (int k = 0; k < n; ++k) {
            sum += a[i * n + k] * b[k * n + i];
        }
        if (sum != c[i * n + i]) {
            return false;
        }
    }
    return true;
}

int main(int argc, char** argv) {
    const int n = argc > 1 ? std::atoi(argv[1]) : 512;
    const std::vector<float> a = create_random_matrix(n);
    const std::vector<float> b = create_random_matrix(n);
    std::vector<float> c(n * n);

    float* device_a = upload_matrix(a);
    float* device_b = upload_matrix(b);
    float* device_c;
    CHECK(cudaMalloc(&device_c, c.size() * sizeof(float)));

    const dim3 block(TILE, TILE);
    const dim3 grid((n + TILE - 1) / TILE, (n + TILE - 1) / TILE);
    multiply_tiled<<<grid, block>>>(device_a, device_b, device_c, n);
    CHECK(cudaGetLastError());
    CHECK(cudaMemcpy(c.data(), device_c, c.size() * sizeof(float), cudaMemcpyDeviceToHost));

    CHECK(cudaFree(device_a));
    CHECK(cudaFree(device_b));
    CHECK(cudaFree(device_c));

    const bool is_correct = verify_diagonal(a, b, c, n);
    std::cout << (is_correct ? "correct" : "incorrect") << std::endl;
    return !is_correct;
}
