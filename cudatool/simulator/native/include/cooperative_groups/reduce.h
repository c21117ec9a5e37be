// One result, in every thread, from the values of a tile or a coalesced group.
#pragma once
#include "scan.h"

namespace cooperative_groups {

// Pairs values in the GPU's order, so that a warp's floats round alike.
template <unsigned Size, class T, class Operation>
SIM_INLINE T reduce(const thread_block_tile<Size>& tile, T value, Operation operation) {
    for (unsigned flip = Size / 2; flip > 0; flip /= 2) value = operation(value, tile.shfl_xor(value, flip));
    return value;
}

template <class T, class Operation>
SIM_INLINE T reduce(const coalesced_group& group, T value, Operation operation) {
    return group.shfl(inclusive_scan(group, value, operation), group.size() - 1);
}

}  // namespace cooperative_groups
