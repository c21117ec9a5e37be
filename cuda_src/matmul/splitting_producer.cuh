// A producer for wgmma.cu that reads float32 directly, and writes three bfloat16 terms to shared memory. It repeats the
// split for every tile, but avoids a preprocessing pass, which a thin or small product cannot amortize.
//
// Two warpgroups fill one stage each, so that one splits while the other waits for its loads. A warp loads 32 x 32
// values of each operand, with its lanes along a row in memory. A lane therefore holds either 32 values of one
// k-vector, which form a row of the stage, or one value of 32 k-vectors, which go into a panel that wgmma transposes.
//
// Parameters:
//   A_IN_COLUMNS, B_IN_COLUMNS  whether the k-vectors are columns in memory
//   LARGE_THRESHOLD             a finite magnitude of at least this sets the status word after the flag
#pragma once
#include "matmul/ring_buffer.cuh"
#include "matmul/split_terms.cuh"

using Source = float;
constexpr int PRODUCER_WARPGROUPS = 2, PRODUCER_ARRIVALS = 4, PRODUCER_REGISTERS = 104, CONSUMER_REGISTERS = 152;
constexpr bool A_IN_PANELS = !A_IN_COLUMNS, B_IN_PANELS = !B_IN_COLUMNS;
static_assert(DEPTH == 32 && TILE_COLS == 128 && CLUSTER == 1);
// Each byte of the ring buffer then has one writer, which racecheck can verify. More stages are slower.
static_assert(STAGES == PRODUCER_WARPGROUPS);

template <bool IN_COLUMNS>
struct OperandSlice {
    float values[32];

    // `first` is the index of the warp's first k-vector, and `count` is the number of k-vectors in the matrix.
    __device__ void load(const float* matrix, int first, int count, int start, int k) {
        const int row = IN_COLUMNS ? start : first, col = (IN_COLUMNS ? first : start) + threadIdx.x % 32;
        const int pitch = IN_COLUMNS ? count : k, rows = col < pitch ? (IN_COLUMNS ? k : count) - row : 0;
        const float* source = matrix + int64(row) * pitch + col;
#pragma unroll
        for (int i = 0; i < 32; ++i) {
            // The load also prefetches the next stage's values into L2.
            asm volatile("{ .reg .pred inside; setp.gt.s32 inside, %2, %3; mov.f32 %0, 0f00000000;"
                         "  @inside ld.global.nc.L2::256B.f32 %0, [%1]; mad.wide.s32 %1, %4, 4, %1; }"
                         : "=&f"(values[i]), "+l"(source) : "r"(rows), "r"(i), "r"(pitch));
        }
    }

    // Eight values form 16 bytes of each plane, which are stored at the address that TMA's swizzle would give.
    template <bool ARE_FINITE>
    __device__ void store_terms(uint32 planes) const {
        const uint32 thread = threadIdx.x % 128, lane = thread % 32;
#pragma unroll
        for (int pack = 0; pack < 4; ++pack) {
            const uint32 row_offset = 64 * thread + 16 * (pack ^ thread / 2 % 4);
            const uint32 panel_offset =
                thread / 64 * PANEL_BYTES + 128 * lane + 16 * ((thread / 32 % 2 * 4 + pack) ^ lane % 8);
            const uint32 destination = planes + (IN_COLUMNS ? row_offset : panel_offset);
            Pack<uint32, 3> pairs[4];
#pragma unroll
            for (int i = 0; i < 4; ++i) {
                const float* inputs = values + 8 * pack + 2 * i;
                pairs[i] = split_bfloat16x3<ARE_FINITE>(inputs[0] * (1 << PRESCALE_EXPONENT),
                                                        inputs[1] * (1 << PRESCALE_EXPONENT));
            }
#pragma unroll
            for (int plane = 0; plane < PLANES; ++plane) {
                store_shared(destination + plane * A_BYTES,
                             {pairs[0].at[plane], pairs[1].at[plane], pairs[2].at[plane], pairs[3].at[plane]});
            }
        }
    }

    __device__ void split_and_store(uint32 planes, int* flag) const {
        float sums[4] = {};
#pragma unroll
        for (int i = 0; i < 32; ++i) sums[i % 4] += __builtin_fabsf(values[i]);
        if (sums[0] + sums[1] + (sums[2] + sums[3]) < LARGE_THRESHOLD) return store_terms<true>(planes);
        bool is_large = false;
#pragma unroll
        for (const float value : values) is_large |= is_finite(value) && __builtin_fabsf(value) >= LARGE_THRESHOLD;
        if (is_large) reinterpret_cast<uint64*>(flag)[1] = 1;
        store_terms<false>(planes);
    }
};

__device__ inline void run_producer(RingBuffer ring, int warpgroup, const Source* a, const Source* b,
                                    const ProblemShape& shape, int* flag) {
    const int warp_offset = threadIdx.x % 128 / 32 * 32;
    int skips_step = warpgroup;
    for_each_task(shape, [&](Task task) {
#pragma unroll 1
        for (int step = task.first_step; step < task.first_step + task.steps; ++step, ring.advance()) {
            if (skips_step ^= 1) continue;
            OperandSlice<A_IN_COLUMNS> a_slice;
            OperandSlice<B_IN_COLUMNS> b_slice;
            a_slice.load(a + task.a_offset * shape.k, task.top + warp_offset, shape.m, step * DEPTH, shape.k);
            b_slice.load(b + task.b_offset * shape.k, task.left + warp_offset, shape.n, step * DEPTH, shape.k);
            ring.get_empty_barrier().wait(ring.parity ^ 1);
            // Out-of-bounds k-vectors keep stale data, which affects only results that are never stored.
            if (task.top + warp_offset < shape.m) a_slice.split_and_store(ring.get_a_address(0), flag);
            if (task.left + warp_offset < shape.n) b_slice.split_and_store(ring.get_b_address(0), flag);
            fence_async_proxy();
            __syncwarp();
            if (threadIdx.x % 32 == 0) ring.get_full_barrier().arrive();
        }
    });
}
