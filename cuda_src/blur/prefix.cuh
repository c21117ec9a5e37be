// A block-wide prefix sum over a row's values, with a stride of CHANNELS.
//
// Parameters:
//   T, CHANNELS  the channel type, and the number of channels
//   THREADS      the block size, a multiple of 32
#pragma once
#include "common/pack.cuh"

constexpr int LANES = 4 / sizeof(T);  // values per 32-bit word
constexpr int VALUES = 4 * LANES;     // values per thread

// Returns values[(i + shift) % CHANNELS], without indexing registers at run time.
__device__ inline uint32 rotated(const uint32 (&values)[CHANNELS], int i, int shift) {
    if (CHANNELS != 3) return values[i];
    return shift == 0 ? values[i] : shift == 1 ? values[(i + 1) % CHANNELS] : values[(i + 2) % CHANNELS];
}

// Entry i is at [i % LANES][i / LANES]: threads store it four words at a time, and load it a word apart.
struct alignas(16) Prefix {
    uint32 entries[LANES][4 * THREADS];
    Pack<uint32, 4> of_warp[THREADS / 32];

    // Returns entry word * LANES + i, where i is known at compile time.
    __device__ uint32 at(int word, int i) const { return entries[i % LANES][word + i / LANES]; }

    __device__ void compute(const uint32 (&sums)[VALUES]) {
        const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
        const int phase = threadIdx.x * VALUES % CHANNELS;  // three channels do not divide a thread's values
        uint32 channel_totals[CHANNELS] = {}, exclusive[CHANNELS];
#pragma unroll
        for (int i = 0; i < VALUES; ++i) channel_totals[i % CHANNELS] += sums[i];

        Pack<uint32, 4> inclusive = {};
#pragma unroll
        for (int c = 0; c < CHANNELS; ++c) {
            const uint32 thread_total = inclusive.at[c] = rotated(channel_totals, c, phase ? CHANNELS - phase : 0);
#pragma unroll
            for (int distance = 1; distance < 32; distance *= 2) {
                const uint32 preceding = __shfl_up_sync(~0u, inclusive.at[c], distance);
                if (lane >= distance) inclusive.at[c] += preceding;
            }
            exclusive[c] = inclusive.at[c] - thread_total;
        }
        if (lane == 31) store_pack(of_warp[warp].at, inclusive);
        __syncthreads();  // the warp totals are stored, and all threads have read the previous row's entries

#pragma unroll
        for (int other_warp = 0; other_warp < THREADS / 32 - 1; ++other_warp) {
            if (other_warp >= warp) continue;
            const auto total = load_pack<CHANNELS == 3 ? 4 : CHANNELS>(of_warp[other_warp].at);
#pragma unroll
            for (int c = 0; c < CHANNELS; ++c) exclusive[c] += total.at[c];
        }
        uint32 running[CHANNELS];
        Pack<uint32, 4> thread_entries[LANES];
#pragma unroll
        for (int i = 0; i < VALUES; ++i) {
            running[i % CHANNELS] = (i < CHANNELS ? rotated(exclusive, i, phase) : running[i % CHANNELS]) + sums[i];
            thread_entries[i % LANES].at[i / LANES] = running[i % CHANNELS];
        }
#pragma unroll
        for (int i = 0; i < LANES; ++i) store_pack(entries[i] + 4 * threadIdx.x, thread_entries[i]);
        __syncthreads();  // the entries are complete
    }
};
