// What all cooperative groups have in common, and the functions of those whose threads can exchange values.
#pragma once
#include "sim/intrinsics.h"
#include "sim/warp.h"

// A barrier's site is its line, set apart from the small numbers that __syncthreads() counts.
#define SIM_SITE int site = (1 << 24) + __builtin_LINE()

namespace sim {

enum class Extent { lanes, warps, block, grid };

struct Members {
    Extent extent;
    Bits size, rank;
    unsigned mask = ~0u;                // of a group within one warp
    unsigned siblings = 1, place = 0;   // among the groups that its parent was split into
};

SIM_FUNCTION Members lanes_of(unsigned mask, unsigned siblings = 1, unsigned place = 0) {
    return {Extent::lanes, Bits(__popc(mask)), Bits(__popc(mask & ((1u << lane()) - 1))), mask, siblings, place};
}

// One bit for each lane of `mask`, with no gaps.
template <int = 0>
SIM_UNCHECKED unsigned by_rank(unsigned lanes, unsigned mask) {
    unsigned ranks = 0;
    for (int rank = 0; mask; mask &= mask - 1, ++rank) ranks |= unsigned((lanes & mask & -mask) != 0) << rank;
    return ranks;
}

// The `count` lanes of `mask` from rank `first`, or as many as there are.
template <int = 0>
SIM_UNCHECKED unsigned ranks_of(unsigned mask, unsigned first, unsigned count) {
    unsigned lanes = 0;
    for (unsigned rank = 0; mask; mask &= mask - 1, ++rank) lanes |= rank - first < count ? mask & -mask : 0;
    return lanes;
}

}  // namespace sim

namespace cooperative_groups {

class thread_group {
public:
    SIM_INLINE explicit thread_group(sim::Members members) : members(members) {}
    SIM_INLINE unsigned long long size() const { return members.size; }
    SIM_INLINE unsigned long long num_threads() const { return members.size; }
    SIM_INLINE unsigned long long thread_rank() const { return members.rank; }
    SIM_INLINE void sync(SIM_SITE) const {
        if (members.extent == sim::Extent::lanes) __syncwarp(members.mask);
        else if (members.extent == sim::Extent::warps)
            sim::tile_barrier(sim::rank_in_block() - members.rank, members.size);
        else if (members.extent == sim::Extent::block) sim::sync_threads(site);
        else sim::grid_barrier();
    }

    sim::Members members;
};

}  // namespace cooperative_groups

namespace sim {

// A tile or a coalesced group. MOST_THREADS above 32 makes it whole warps, which talk through the block's scratch
// words.
template <unsigned MOST_THREADS>
class Collective : public cooperative_groups::thread_group {
public:
    using thread_group::thread_group;
    SIM_INLINE unsigned size() const { return members.size; }
    SIM_INLINE unsigned num_threads() const { return members.size; }
    SIM_INLINE unsigned thread_rank() const { return members.rank; }
    SIM_INLINE unsigned meta_group_size() const { return members.siblings; }
    SIM_INLINE unsigned meta_group_rank() const { return members.place; }

    template <class T>
    SIM_INLINE T shfl(T value, unsigned from_rank) const {
        struct { Bits at[(sizeof(T) + 7) / 8]; } words{};
        __builtin_memcpy(&words, &value, sizeof value);
        for (Bits& word : words.at) word = word_of(word, from_rank % size());
        __builtin_memcpy(static_cast<void*>(&value), &words, sizeof value);
        return value;
    }
    template <class T>
    SIM_INLINE T shfl_up(T value, unsigned by) const { return shfl(value, thread_rank() - by * (thread_rank() >= by)); }
    template <class T>
    SIM_INLINE T shfl_down(T value, unsigned by) const {
        return shfl(value, thread_rank() + by * (by < size() - thread_rank()));
    }

    SIM_FUNCTION int any(int vote) const {
        if (MOST_THREADS <= 32) return __any_sync(members.mask, vote);
        for (unsigned flip = 1; flip < MOST_THREADS; flip *= 2) vote |= shfl(vote, thread_rank() ^ flip);
        return vote != 0;
    }
    SIM_FUNCTION int all(int vote) const { return !any(!vote); }
    SIM_FUNCTION unsigned ballot(int vote) const { return ranks(__ballot_sync(members.mask, vote)); }
    template <class T>
    SIM_INLINE unsigned match_any(T value) const { return ranks(__match_any_sync(members.mask, value)); }
    template <class T>
    SIM_INLINE unsigned match_all(T value, int& agree) const {
        return ranks(__match_all_sync(members.mask, value, &agree));
    }

private:
    SIM_INLINE unsigned ranks(unsigned lanes) const {
        static_assert(MOST_THREADS <= 32, "a tile of several warps has no ballot or match");
        return by_rank(lanes, members.mask);
    }
    SIM_INLINE Bits word_of(Bits own, unsigned rank) const {
        if (MOST_THREADS <= 32) return shuffle(members.mask, own, __fns(members.mask, 0, rank + 1));
        Bits* const words = block_scratch() + rank_in_block() - thread_rank();
        unchecked_store(words + thread_rank(), own);
        sync();
        const Bits word = unchecked_load(words + rank);
        sync();
        return word;
    }
};

}  // namespace sim
