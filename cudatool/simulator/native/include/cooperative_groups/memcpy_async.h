// A copy that a group's threads share.
#pragma once
#include "cooperative_groups.h"
#include "sim/async_copy.h"

namespace cooperative_groups {

template <class Group, class Size>
SIM_INLINE void memcpy_async(const Group& group, void* to, const void* from, Size bytes) {
    sim::copy_share(to, from, bytes, group.thread_rank(), group.size());
}
template <class Group, class Element>
SIM_INLINE void memcpy_async(const Group& group, Element* to, unsigned long room, const Element* from,
                             unsigned long count) {
    memcpy_async(group, to, from, (room < count ? room : count) * sizeof(Element));
}

template <class Group>
SIM_INLINE void wait(const Group& group, SIM_SITE) { group.sync(site); }
template <unsigned UNFINISHED, class Group>
SIM_INLINE void wait_prior(const Group& group, SIM_SITE) { group.sync(site); }

}  // namespace cooperative_groups
