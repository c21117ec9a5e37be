// Reports integer results that do not fit their type to the host.
//
// A kernel's `overflow` argument points to a 64-bit status word. With Overflow::error it is a flag. With
// Overflow::saturate it is the number of clipped samples, if the launcher defines COUNTS_CLIPPING.
#pragma once

#ifndef COUNTS_CLIPPING
#define COUNTS_CLIPPING 0
#endif

enum class Overflow { error, wrap, saturate };

// The status word, or a thread's local counter, which `flush_overflow_count` later adds to the status word. They are
// separate pointers because nvcc warns of an atomic on local memory even in a branch that is never taken.
struct OverflowTarget {
    int *status, *counter;

    __device__ OverflowTarget(int* status_word, int* local_counter = nullptr)
        : status(status_word), counter(local_counter) {}
};

template <Overflow MODE>
__device__ inline void record_overflow(OverflowTarget target, int count) {
    if constexpr (MODE == Overflow::error) {
        if (count) *(target.counter ? target.counter : target.status) = 1;
    } else if constexpr (MODE == Overflow::saturate && COUNTS_CLIPPING) {
        if (target.counter) *target.counter += count;
        else if (count) atomicAdd(reinterpret_cast<uint64*>(target.status), uint64(count));
    }
}

// Every thread of the block must call this. One global atomic per block keeps a kernel memory-bound even if most
// samples are clipped.
template <Overflow MODE>
__device__ inline void flush_overflow_count(int* overflow, int thread_count) {
    if constexpr (MODE == Overflow::saturate && COUNTS_CLIPPING) {
        __shared__ int block_count;
        const bool is_first_thread = threadIdx.x == 0 && threadIdx.y == 0;
        if (is_first_thread) block_count = 0;
        if (!__syncthreads_or(thread_count)) return;
        atomicAdd(&block_count, thread_count);
        __syncthreads();
        if (is_first_thread) record_overflow<MODE>(overflow, block_count);
    } else {
        record_overflow<MODE>(overflow, thread_count);
    }
}
