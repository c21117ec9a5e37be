// The ring buffer of stages in shared memory, which wgmma.cu's producers fill and its consumers read.
#pragma once
#include "common/hopper.cuh"
#include "matmul/tensor.cuh"

constexpr int PANEL_BYTES = 64 * DEPTH_BYTES;  // a panel holds 64 k-vectors

// A position in the ring buffer. `parity` is the barriers' phase, which flips at each wraparound.
struct RingBuffer {
    uint32 start, stage = 0, parity = 0;

    __device__ uint32 get_a_address(int plane) const { return start + stage * STAGE_BYTES + plane * A_BYTES; }
    __device__ uint32 get_b_address(int plane) const { return get_a_address(PLANES) + plane * B_BYTES; }
    __device__ Barrier get_full_barrier() const { return {start + STAGES * STAGE_BYTES + 16 * stage}; }
    __device__ Barrier get_empty_barrier() const { return {get_full_barrier().address + 8}; }
    __device__ void advance() {
        if (++stage == STAGES) stage = 0, parity ^= 1;
    }
};

template <class Function>
__device__ inline void for_each_task(const ProblemShape& shape, Function process_task) {
    const uint32 task_count = shape.count_tasks<CLUSTER>();
    for (uint32 index = blockIdx.x / CLUSTER; index < task_count; index += gridDim.x / CLUSTER)
        process_task(shape.get_task<CLUSTER>(index));
}
