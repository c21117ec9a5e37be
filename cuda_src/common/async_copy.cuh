// Wraps cp.async, which copies from global to shared memory without using registers, so that a thread can have many
// copies in flight. GPUs before sm_80, and sizes that the instruction does not support, use a synchronous copy.
#pragma once
#include "common/pack.cuh"

// Only a copy of 16 bytes can skip L1.
template <bool SKIPS_L1 = false, class Element>
__device__ inline void copy_async(Element* shared, const Element* global) {
#if __CUDA_ARCH__ >= 800
    if constexpr (alignof(Element) == sizeof(Element) && sizeof(Element) >= 4) {
        const uint32 to = __cvta_generic_to_shared(shared);
        if (SKIPS_L1) asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(global));
        else asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(to), "l"(global), "n"(sizeof(Element)));
        return;
    }
#endif
    *shared = *global;
}

// Waits for this thread's copies.
__device__ inline void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

// If `is_valid` is false, this reads nothing and writes SIZE zero bytes.
template <int SIZE>
__device__ inline void copy_async_or_zero(void* shared, const void* global, bool is_valid) {
#if __CUDA_ARCH__ >= 800
    const uint32 to = __cvta_generic_to_shared(shared), bytes = is_valid ? SIZE : 0;
    if (SIZE == 16) asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(global), "r"(bytes));
    else asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(to), "l"(global), "n"(SIZE), "r"(bytes));
#else
    using Word = decltype(widest_word<SIZE>());
    *static_cast<Word*>(shared) = is_valid ? *static_cast<const Word*>(global) : Word{};
#endif
}

__device__ inline void end_copy_group() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

template <int MAX_PENDING>
__device__ inline void wait_for_copy_groups() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_group %0;" ::"n"(MAX_PENDING) : "memory");
#endif
}

// Copies COUNT consecutive elements: either one, or 16 bytes whose source and destination are both aligned.
template <int COUNT, class Element>
__device__ inline void copy_vector_async(Element* shared, const Element* global) {
    if constexpr (COUNT == 1) copy_async(shared, global);
    else copy_async<true>(reinterpret_cast<uint4*>(shared), reinterpret_cast<const uint4*>(global));
}
