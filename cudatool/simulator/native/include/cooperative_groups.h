// Cooperative groups: the grid, a block, tiles, and the lanes that are together.
#pragma once
#include "sim/group.h"

namespace cooperative_groups {

// A split barrier does all its waiting in the second half.
#define SIM_SPLIT_BARRIER                                 \
    struct arrival_token {};                              \
    SIM_INLINE arrival_token barrier_arrive() const { return {}; } \
    SIM_INLINE void barrier_wait(arrival_token&&, SIM_SITE) const { sync(site); }

class thread_block : public thread_group {
public:
    SIM_INLINE thread_block() : thread_group({sim::Extent::block, size(), thread_rank()}) {}
    static SIM_INLINE void sync(SIM_SITE) { sim::sync_threads(site); }
    static SIM_INLINE unsigned size() { return blockDim.x * blockDim.y * blockDim.z; }
    static SIM_INLINE unsigned num_threads() { return size(); }
    static SIM_INLINE unsigned thread_rank() { return sim::rank_in_block(); }
    static SIM_INLINE dim3 thread_index() { return threadIdx; }
    static SIM_INLINE dim3 group_index() { return blockIdx; }
    static SIM_INLINE dim3 dim_threads() { return blockDim; }
    static SIM_INLINE dim3 group_dim() { return blockDim; }
    SIM_SPLIT_BARRIER
};

class grid_group : public thread_group {
public:
    SIM_INLINE grid_group() : thread_group({sim::Extent::grid, size(), thread_rank()}) {}
    SIM_INLINE bool is_valid() const { return true; }
    static SIM_INLINE sim::Bits size() { return num_blocks() * thread_block::size(); }
    static SIM_INLINE sim::Bits num_threads() { return size(); }
    static SIM_INLINE sim::Bits thread_rank() {
        return block_rank() * thread_block::size() + thread_block::thread_rank();
    }
    static SIM_INLINE sim::Bits num_blocks() { return sim::Bits(gridDim.x) * gridDim.y * gridDim.z; }
    static SIM_INLINE sim::Bits block_rank() {
        return (sim::Bits(blockIdx.z) * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    }
    static SIM_INLINE dim3 block_index() { return blockIdx; }
    static SIM_INLINE dim3 dim_blocks() { return gridDim; }
    static SIM_INLINE dim3 group_dim() { return gridDim; }
    static SIM_INLINE dim3 dim_threads() {
        return {gridDim.x * blockDim.x, gridDim.y * blockDim.y, gridDim.z * blockDim.z};
    }
    static SIM_INLINE dim3 thread_index() {
        return {blockIdx.x * blockDim.x + threadIdx.x, blockIdx.y * blockDim.y + threadIdx.y,
                blockIdx.z * blockDim.z + threadIdx.z};
    }
    SIM_SPLIT_BARRIER
};

class coalesced_group : public sim::Collective<32> {
public:
    using Collective::Collective;
};

template <unsigned Size, class Parent = void>
class thread_block_tile : public thread_block_tile<Size> {
public:
    using thread_block_tile<Size>::thread_block_tile;
};

template <unsigned Size>
class thread_block_tile<Size, void> : public sim::Collective<Size> {
    static_assert(Size >= 1 && Size <= 1024 && (Size & (Size - 1)) == 0, "a tile's size is a power of two, up to 1024");

public:
    using sim::Collective<Size>::Collective;
    static SIM_INLINE constexpr unsigned size() { return Size; }
    static SIM_INLINE constexpr unsigned num_threads() { return Size; }
    static SIM_INLINE unsigned thread_rank() { return sim::rank_in_block() % Size; }
    template <class T>
    SIM_INLINE T shfl_xor(T value, unsigned flip) const { return this->shfl(value, thread_rank() ^ flip); }
};

template <unsigned MOST_THREADS = 1024>
struct block_tile_memory {};

SIM_INLINE thread_block this_thread_block() { return {}; }
template <unsigned MOST_THREADS>
SIM_INLINE thread_block this_thread_block(block_tile_memory<MOST_THREADS>&) { return {}; }
SIM_INLINE grid_group this_grid() { return {}; }
SIM_FUNCTION thread_block_tile<1> this_thread() { return thread_block_tile<1>(sim::lanes_of(1u << sim::lane())); }
SIM_FUNCTION coalesced_group coalesced_threads(int line = __builtin_LINE()) {
    return coalesced_group(sim::lanes_of(__activemask(line)));
}

}  // namespace cooperative_groups

namespace sim {

SIM_FUNCTION Members tile_of(Members parent, unsigned size) {
    const unsigned siblings = (parent.size + size - 1) / size, place = parent.rank / size;
    if (size > 32) return {Extent::warps, size, parent.rank % size, ~0u, siblings, place};
    const unsigned first = parent.extent == Extent::lanes ? place * size : lane() / size * size;
    return lanes_of(ranks_of(parent.mask, first, size), siblings, place);
}

SIM_FUNCTION Members checked_tile_of(Members parent, unsigned size) {
    if (size == 0 || size > 32 || size & (size - 1))
        fail("crash", "gives tiled_partition a size that is not 1, 2, 4, 8, 16 or 32",
             "for a larger tile, write tiled_partition<size>(block)");
    return tile_of(parent, size);
}

}  // namespace sim

namespace cooperative_groups {

template <unsigned Size, class Parent>
SIM_INLINE thread_block_tile<Size, Parent> tiled_partition(const Parent& parent) {
    return thread_block_tile<Size, Parent>(sim::tile_of(parent.members, Size));
}
SIM_FUNCTION thread_group tiled_partition(const thread_group& parent, unsigned size) {
    return thread_group(sim::checked_tile_of(parent.members, size));
}
SIM_FUNCTION coalesced_group tiled_partition(const coalesced_group& parent, unsigned size) {
    return coalesced_group(sim::checked_tile_of(parent.members, size));
}

template <class Parent, class Label>
SIM_INLINE coalesced_group labeled_partition(const Parent& parent, Label label) {
    const unsigned alike = __match_any_sync(parent.members.mask, sim::Bits(label)), leader = alike & -alike;
    const unsigned leaders = __ballot_sync(parent.members.mask, leader == 1u << sim::lane());
    return coalesced_group(sim::lanes_of(alike, __popc(leaders), __popc(leaders & (leader - 1))));
}
template <class Parent>
SIM_INLINE coalesced_group binary_partition(const Parent& parent, bool side) {
    const unsigned alike = __match_any_sync(parent.members.mask, side);
    const bool is_split = alike != parent.members.mask;
    return coalesced_group(sim::lanes_of(alike, 1 + is_split, is_split & side));
}

template <class Group>
SIM_INLINE void sync(const Group& group, SIM_SITE) { group.sync(site); }
template <class Group>
SIM_INLINE void synchronize(const Group& group, SIM_SITE) { group.sync(site); }
template <class Group>
SIM_INLINE auto thread_rank(const Group& group) { return group.thread_rank(); }
template <class Group>
SIM_INLINE auto group_size(const Group& group) { return group.size(); }

template <class Group, class Function, class... Arguments>
SIM_INLINE void invoke_one(const Group& group, Function&& function, Arguments&&... arguments) {
    if (group.thread_rank() == 0) function(static_cast<Arguments&&>(arguments)...);
}
template <class Group, class Function, class... Arguments>
SIM_INLINE auto invoke_one_broadcast(const Group& group, Function&& function, Arguments&&... arguments) {
    using Result = decltype(function(static_cast<Arguments&&>(arguments)...));
    return group.shfl(group.thread_rank() == 0 ? function(static_cast<Arguments&&>(arguments)...) : Result{}, 0);
}

}  // namespace cooperative_groups
