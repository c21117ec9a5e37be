// Multiplies terms of any type with wgmma, on Hopper's tensor cores.
//
// A producer fills a ring buffer of stages in shared memory. Two consumer warpgroups each multiply 64 rows of a stage
// by TILE_COLS columns, 128 or 256. Blocks are persistent, so a task's loads overlap the previous task's stores.
// Limit: the tensor cores, and their power consumption.
//
// Parameters:
//   CLUSTER   the blocks per cluster: 1 or 2
//   IS_FUSED  whether the producer splits A and B itself
#if IS_FUSED
#include "matmul/splitting_producer.cuh"
#else
#include "matmul/copying_producer.cuh"
#endif

constexpr int CONSUMER_WARPS = 8, THREADS = 32 * CONSUMER_WARPS + 128 * PRODUCER_WARPGROUPS;
constexpr int SUMS = TILE_COLS / 2;  // per thread

// Returns the wgmma descriptor of an operand at an offset of `bytes` along k. The operand has one row per k-vector, or
// else panels with one row per index of k.
template <bool IN_PANELS>
__device__ inline uint64 get_descriptor(uint32 address, int bytes) {
    return IN_PANELS ? describe_operand<128>(address, PANEL_BYTES) + 64 * bytes / 16
                     : describe_operand<DEPTH_BYTES>(address) + bytes / 16;
}

// Products of split terms are added smallest first, because truncating a small sum loses almost nothing. Products of
// two low-order terms are below float32's precision, and are omitted.
__device__ inline void multiply_stage(const RingBuffer& ring, int warpgroup, Accumulator (&sums)[SUMS],
                                      bool accumulates) {
    wgmma_begin();
#pragma unroll
    for (int order = PLANES - 1; order >= 0; --order) {
#pragma unroll
        for (int i = 0; i <= order; ++i) {
#pragma unroll
            for (int bytes = 0; bytes < DEPTH_BYTES; bytes += 32) {
                wgmma(sums, get_descriptor<A_IN_PANELS>(ring.get_a_address(i) + warpgroup * PANEL_BYTES, bytes),
                      get_descriptor<B_IN_PANELS>(ring.get_b_address(order - i), bytes), accumulates);
                accumulates = true;
            }
        }
    }
    wgmma_commit();
}

// Each stage is released after the next stage's products have been issued.
__device__ inline void multiply_steps(RingBuffer& ring, int warpgroup, Accumulator (&sums)[SUMS], int steps,
                                      bool accumulates) {
    const auto release_stage = [](Barrier empty_barrier) {
        if (threadIdx.x % 32 < CLUSTER) empty_barrier.arrive_in(threadIdx.x % 32);
    };
    Barrier previous = {};
    pin(sums);
#pragma unroll 1
    for (int step = 0; step < steps; ++step, ring.advance()) {
        ring.get_full_barrier().wait(ring.parity);
        multiply_stage(ring, warpgroup, sums, accumulates || step > 0);
        if (step > 0) wgmma_wait<1>(), release_stage(previous);
        previous = ring.get_empty_barrier();
    }
    wgmma_wait<0>();
    release_stage(previous);
    pin(sums);
}

// The tensor cores truncate, so each stage's sum is added to `rounded` with ordinary rounding.
template <class Float>
__device__ inline void multiply_rounded(RingBuffer& ring, int warpgroup, Float (&sums)[SUMS], Float (&rounded)[SUMS],
                                        int steps) {
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
        multiply_steps(ring, warpgroup, sums, 1, false);
#pragma unroll
        for (int i = 0; i < SUMS; ++i) rounded[i] += sums[i];
    }
}

// Adds subtotals to the totals with Kahan summation, so that the error does not grow with k. Doing that at every stage
// would cost a quarter of the speed. The fused kernel lacks the registers, so the host limits its partitions of k.
// Returns a bit for each total that had a partial sum too large for underflow to matter.
template <class Float>
__device__ inline uint64 multiply_scaled(RingBuffer& ring, int warpgroup, Float (&totals)[SUMS], int steps) {
    constexpr int SUBTOTAL_STEPS = 16;
    Float sums[SUMS] = {}, subtotals[SUMS] = {};
    uint64 no_underflow = 0;
    if (IS_FUSED) multiply_rounded(ring, warpgroup, sums, totals, steps);
    for (int step = 0; !IS_FUSED && step < steps; step += SUBTOTAL_STEPS) {
        multiply_rounded(ring, warpgroup, sums, subtotals, min(steps - step, SUBTOTAL_STEPS));
        no_underflow |= get_no_underflow_mask<SUMS>(subtotals);
        if (!MAY_UNDERFLOW && steps <= SUBTOTAL_STEPS) {  // for a short k, the epilogue dominates
#pragma unroll
            for (int i = 0; i < SUMS; ++i) totals[i] = subtotals[i];
            break;
        }
#pragma unroll
        for (int i = 0; i < SUMS; ++i) {
            const Float previous_total = totals[i];
            totals[i] += subtotals[i];
            // The rounding error starts the next subtotal.
            subtotals[i] = is_finite(totals[i]) ? subtotals[i] - (totals[i] - previous_total) : 0;
        }
    }
    return no_underflow | get_no_underflow_mask<SUMS>(sums);
}

__device__ inline void run_consumer(RingBuffer ring, int warpgroup, const ProblemShape& shape,
                                    const EpilogueArguments& results) {
    const uint32 staging_address = ring.start + STAGES * STAGE_BYTES + 256;
    float* staging = static_cast<float*>(__cvta_shared_to_generic(staging_address)) + threadIdx.x / 32 * 8 * 128;
    for_each_task(shape, [&](Task task) {
        const Epilogue epilogue = make_epilogue(task, shape, results);
        const int row = task.top + threadIdx.x / 32 * 16, steps = task.steps;
        const Epilogue::Maxima maxima = epilogue.load_maxima(row, task.left);
        Total totals[SUMS] = {};
        uint64 no_underflow = 0;
        for_each_pass([&] { shift_totals(totals); }, [&](int, int) {
#if FOLD_EVERY
            Accumulator sums[SUMS] = {};
            for (int step = 0; step < steps; step += FOLD_EVERY) {
                multiply_steps(ring, warpgroup, sums, min(steps - step, FOLD_EVERY), false);
#pragma unroll
                for (int i = 0; i < SUMS; ++i) totals[i] += sums[i];
            }
#else
            if constexpr (IS_SCALED) no_underflow = multiply_scaled(ring, warpgroup, totals, steps);
            else multiply_steps(ring, warpgroup, totals, steps, true);
#endif
        });
        epilogue.store_tile<TILE_COLS>(totals, row, task.left, maxima, no_underflow, staging);
    });
}

extern "C" __global__ void __launch_bounds__(THREADS, 1) __cluster_dims__(CLUSTER, 1, 1)
    matmul_wgmma(const Source* a, const Source* b, ProblemShape shape, EpilogueArguments results) {
    extern __shared__ uint8 memory[];
    const RingBuffer ring = {(uint32(__cvta_generic_to_shared(memory)) + 1023) & ~1023u};  // the swizzle's period
    if (threadIdx.x < STAGES) {
        const RingBuffer position = {ring.start, threadIdx.x};
        position.get_full_barrier().expect_arrivals(PRODUCER_ARRIVALS);
        position.get_empty_barrier().expect_arrivals(CONSUMER_WARPS * CLUSTER);
        asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    }
    __syncthreads();
    sync_cluster();  // every block's barriers are initialized before another block signals them

    const int warpgroup = __shfl_sync(~0u, threadIdx.x / 128, 0);  // marks the value as warp-uniform
    if (warpgroup >= CONSUMER_WARPS / 4) {
        set_max_registers<PRODUCER_REGISTERS, false>();
        run_producer(ring, warpgroup % 2, a, b, shape, results.flag);
        __syncwarp();
    } else {
        set_max_registers<CONSUMER_REGISTERS, true>();
        run_consumer(ring, warpgroup, shape, results);
    }
    sync_cluster();  // no block exits while another can still signal its barriers
}
