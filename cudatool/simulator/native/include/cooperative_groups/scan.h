// Prefix sums over a tile or a coalesced group, and the operations that they and `reduce` take.
#pragma once
#include "cooperative_groups.h"

namespace cooperative_groups {

#define SIM_OPERATION(name, result) \
    template <class T>              \
    struct name {                   \
        SIM_INLINE T operator()(T a, T b) const { return result; } \
    };
SIM_OPERATION(plus, a + b)
SIM_OPERATION(less, b < a ? b : a)
SIM_OPERATION(greater, a < b ? b : a)
SIM_OPERATION(bit_and, a & b)
SIM_OPERATION(bit_or, a | b)
SIM_OPERATION(bit_xor, a ^ b)

template <class Group, class T, class Operation = plus<T>>
SIM_INLINE T inclusive_scan(const Group& group, T value, Operation operation = {}) {
    for (unsigned by = 1; by < group.size(); by *= 2) {
        const T earlier = group.shfl_up(value, by);
        if (group.thread_rank() >= by) value = operation(value, earlier);
    }
    return value;
}

template <class Group, class T, class Operation = plus<T>>
SIM_INLINE T exclusive_scan(const Group& group, T value, Operation operation = {}) {
    const T earlier = group.shfl_up(inclusive_scan(group, value, operation), 1);
    return group.thread_rank() == 0 ? T{} : earlier;
}

}  // namespace cooperative_groups
