// Asynchronous copies are made at once, which is one of the orders that a GPU may choose.
#pragma once
#include "sim/bits.h"

namespace cuda {

template <unsigned long Alignment>
struct aligned_size_t {
    static constexpr unsigned long align = Alignment;
    unsigned long value;
    SIM_INLINE constexpr explicit aligned_size_t(unsigned long bytes) : value(bytes) {}
    SIM_INLINE constexpr operator unsigned long() const { return value; }
};

}  // namespace cuda

namespace sim {

template <class Word>
SIM_INLINE void copy_words(void* to, const void* from, unsigned long bytes, unsigned long rank, unsigned long threads) {
    for (unsigned long i = rank; i < bytes / sizeof(Word); i += threads) ((Word*)to)[i] = ((const Word*)from)[i];
}

// The part of a copy that falls to one of `threads` threads.
SIM_FUNCTION void copy_share(void* to, const void* from, unsigned long bytes, unsigned long rank = 0,
                             unsigned long threads = 1) {
    const Bits all = Bits(to) | Bits(from) | bytes;
    if (all % 16 == 0) copy_words<unsigned __int128>(to, from, bytes, rank, threads);
    else if (all % 4 == 0) copy_words<unsigned>(to, from, bytes, rank, threads);
    else copy_words<char>(to, from, bytes, rank, threads);
}

SIM_FUNCTION void check_copy_alignment(void* to, const void* from, unsigned long bytes, unsigned long alignment) {
    if ((Bits(to) | Bits(from) | bytes) % alignment)
        fail("misaligned", "makes an asynchronous copy that is not aligned as it says",
             "both addresses and the size must be multiples of the alignment");
}

template <unsigned long Alignment>
SIM_INLINE void copy_share(void* to, const void* from, cuda::aligned_size_t<Alignment> bytes, unsigned long rank = 0,
                           unsigned long threads = 1) {
    check_copy_alignment(to, from, bytes, Alignment);
    copy_share(to, from, bytes.value, rank, threads);
}

}  // namespace sim

namespace cuda {

// A Completion is a barrier or a pipeline.
template <class Size, class Completion>
SIM_INLINE void memcpy_async(void* to, const void* from, Size bytes, Completion&) { sim::copy_share(to, from, bytes); }
template <class Group, class Size, class Completion>
SIM_INLINE void memcpy_async(const Group& group, void* to, const void* from, Size bytes, Completion&) {
    sim::copy_share(to, from, bytes, group.thread_rank(), group.size());
}

}  // namespace cuda
