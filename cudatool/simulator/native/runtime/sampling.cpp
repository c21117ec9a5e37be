// Which blocks of a grid run. For a profile of a large one, its edges and some blocks between stand for all.
#include "native/runtime/state.h"

namespace sim {
namespace {

constexpr double EVENTS_IN_A_SAMPLE = 4e7, EVENTS_TO_START_A_THREAD = 10;

// `taken` of an axis's `extent` blocks: the first, the last, and one from each of equal stretches between.
// With only two, the first stands for those between.
struct Axis {
    unsigned extent, taken;

    bool is_exact(unsigned i) const { return taken == extent || i == 0 || i == taken - 1; }
    double weight(unsigned i) const { return taken == 2 && i == 0 ? extent - 1 : is_exact(i) ? 1 : (extent - 2.0) / (taken - 2); }
    unsigned index(unsigned i) const {
        if (is_exact(i)) return i == taken - 1 ? extent - 1 : i;
        const uint64_t from = uint64_t(i - 1) * (extent - 2) / (taken - 2), to = uint64_t(i) * (extent - 2) / (taken - 2);
        return 1 + from + (i * 2654435761u >> 8) % (to - from);  // or it might keep step with the rows' alignment
    }
};

// Returns whether some were left out.
template <class Start>
bool for_each_block(Start start) {
    Axis axes[] = {{gridDim.x, gridDim.x}, {gridDim.y, gridDim.y}, {gridDim.z, gridDim.z}};
    auto &x = axes[0], &y = axes[1], &z = axes[2];
    const uint64_t events_before = replayed_events;
    start({0, 0, 0}, 1);
    const uint64_t events = replayed_events - events_before;
    const double affordable = EVENTS_IN_A_SAMPLE / (events + EVENTS_TO_START_A_THREAD * block_threads);
    while (wishes.may_sample && double(x.taken) * y.taken * z.taken > affordable) {
        Axis& longest = x.taken >= y.taken && x.taken >= z.taken ? x : y.taken >= z.taken ? y : z;
        if (longest.taken <= 2) break;
        longest.taken -= (longest.taken + 7) / 8;
    }
    const double first_weight = x.weight(0) * y.weight(0) * z.weight(0);
    const uint64_t taken = progress->blocks = uint64_t(x.taken) * y.taken * z.taken;
    scale_counts(first_weight);
    // Where even the corners are too dear, the far one comes next. If it does as much as the first, the two suffice.
    const bool corner_is_early = wishes.may_sample && taken > 2 && taken > affordable;
    if (corner_is_early) {
        start({x.extent - 1, y.extent - 1, z.extent - 1}, 1);
        if (replayed_events - events_before == 2 * events) {
            return scale_counts(double(x.extent) * y.extent * z.extent / (first_weight + 1)), true;
        }
    }
    for (uint64_t at = 1; at < taken - corner_is_early; ++at) {
        const unsigned i = at % x.taken, j = at / x.taken % y.taken, k = at / x.taken / y.taken;
        start({x.index(i), y.index(j), z.index(k)}, x.weight(i) * y.weight(j) * z.weight(k));
    }
    return x.taken < x.extent || y.taken < y.extent || z.taken < z.extent;
}

}  // namespace
}  // namespace sim
