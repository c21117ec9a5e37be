// A producer for wgmma.cu in which one thread issues TMA copies of terms that are already split in global memory. The
// blocks of a cluster compute vertically adjacent tiles, and each multicasts its part of B to all of them.
#pragma once
#include "matmul/ring_buffer.cuh"

using Source = TensorMap;
constexpr int PRODUCER_WARPGROUPS = 1, PRODUCER_ARRIVALS = 1, PRODUCER_REGISTERS = 40, CONSUMER_REGISTERS = 232;
constexpr bool A_IN_PANELS = false, B_IN_PANELS = DIRECT_B;

__device__ inline void run_producer(RingBuffer ring, int warpgroup, const Source* a, const Source* b,
                                    const ProblemShape& shape, int* flag) {
    if (threadIdx.x % 128) return;
    a->acquire(), b->acquire();
    const int col_offset = blockIdx.x % CLUSTER * (TILE_COLS / CLUSTER);
    for_each_task(shape, [&](Task task) {
        const int top = task.top + task.a_offset, left = task.left + task.b_offset;
        for_each_pass([] {}, [&](int a_limb, int b_limb) {
            for (int step = task.first_step; step < task.first_step + task.steps; ++step, ring.advance()) {
                ring.get_empty_barrier().wait(ring.parity ^ 1);
                ring.get_full_barrier().arrive_and_expect(STAGE_BYTES);
#pragma unroll
                for (int plane = 0; plane < PLANES; ++plane) {
                    a->copy<1>(ring.get_a_address(plane), ring.get_full_barrier(), step * DEPTH, top, a_limb + plane);
                    const uint32 destination = ring.get_b_address(plane) + col_offset * DEPTH_BYTES;
                    if (!DIRECT_B)
                        b->copy<CLUSTER>(destination, ring.get_full_barrier(), step * DEPTH, left + col_offset,
                                         b_limb + plane);
#pragma unroll
                    for (int col = 0; DIRECT_B && col < TILE_COLS / CLUSTER; col += 64) {
                        b->copy<CLUSTER>(destination + col * DEPTH_BYTES, ring.get_full_barrier(),
                                         left + col_offset + col, step * DEPTH, 0);
                    }
                }
            }
        });
    });
}
