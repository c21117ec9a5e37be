// How threads wait for and talk to each other: barriers, fences and the warp functions.
#pragma once
#include "sim/bits.h"

// The counter tells barriers apart even where they share a line.
#define __syncthreads() sim::sync_threads(__COUNTER__)
#define __syncthreads_count(...) sim::barrier(__COUNTER__, sim::Vote::count, (__VA_ARGS__))
#define __syncthreads_and(...) sim::barrier(__COUNTER__, sim::Vote::all, (__VA_ARGS__))
#define __syncthreads_or(...) sim::barrier(__COUNTER__, sim::Vote::any, (__VA_ARGS__))

SIM_INLINE void __threadfence_block() { sim::fence(sim::Scope::block); }
SIM_INLINE void __threadfence() { sim::fence(sim::Scope::device); }
SIM_INLINE void __threadfence_system() { sim::fence(sim::Scope::device); }
SIM_INLINE void __nanosleep(unsigned) { sim::let_others_run(); }
SIM_INLINE long long clock64() { return sim::ticks(); }
[[noreturn]] SIM_INLINE void __trap() { sim::fail("crash", "calls __trap()"); }

namespace sim {

SIM_INLINE void sync_threads(int site) { barrier(site, Vote::any, false); }

template <class T>
SIM_INLINE T value_of(unsigned mask, T value, int from_lane) {
    return bits_as<T>(shuffle(mask, bits_as<Bits>(value), from_lane));
}

template <int = 0>
SIM_UNCHECKED unsigned lanes_offering(Meeting meeting, Bits offer) {
    unsigned lanes = 0;
    for (int lane = 0; lane < 32; ++lane) lanes |= unsigned(meeting.offers[lane] == offer) << lane;
    return lanes & meeting.lanes;
}

SIM_FUNCTION unsigned match_all(unsigned mask, Bits offer, int* agree) {
    const Meeting meeting = meet(mask, offer);
    const bool is_unanimous = lanes_offering(meeting, offer) == meeting.lanes;
    *agree = is_unanimous;
    return mask * is_unanimous;
}

}  // namespace sim

SIM_INLINE void __syncwarp(unsigned mask = ~0u) { sim::meet(mask, 0); }
SIM_INLINE unsigned __activemask(int line = __builtin_LINE()) { return sim::active_lanes(line); }

SIM_FUNCTION unsigned __ballot_sync(unsigned mask, int vote) { return sim::lanes_offering(sim::meet(mask, !!vote), 1); }
SIM_FUNCTION int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
SIM_FUNCTION int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, !vote) == 0; }
SIM_FUNCTION int __uni_sync(unsigned mask, int vote) {
    int agree;
    sim::match_all(mask, !!vote, &agree);
    return agree;
}

// A lane whose source lies outside its section of `width` lanes keeps its own value. The hardware reads five bits of
// a distance. There are no branches here, which a profile would count as the user's.
#define SIM_SHUFFLES(T)                                                                     \
    SIM_FUNCTION T __shfl_sync(unsigned mask, T value, int from, int width = 32) {          \
        return sim::value_of(mask, value, (sim::lane() & -width) | (from & (width - 1)));   \
    }                                                                                       \
    SIM_FUNCTION T __shfl_up_sync(unsigned mask, T value, unsigned by, int width = 32) {    \
        const int lane = sim::lane(), step = by % 32;                                       \
        return sim::value_of(mask, value, lane - step * ((lane & (width - 1)) >= step));    \
    }                                                                                       \
    SIM_FUNCTION T __shfl_down_sync(unsigned mask, T value, unsigned by, int width = 32) {  \
        const int lane = sim::lane(), step = by % 32;                                       \
        return sim::value_of(mask, value, lane + step * ((lane & (width - 1)) + step < width)); \
    }                                                                                       \
    SIM_FUNCTION T __shfl_xor_sync(unsigned mask, T value, int flip, int width = 32) {      \
        const int lane = sim::lane(), bits = flip & 31;                                     \
        return sim::value_of(mask, value, lane ^ bits * ((lane ^ bits) <= (lane | (width - 1)))); \
    }
#define SIM_SHUFFLES_AND_MATCHES(T)                                                \
    SIM_SHUFFLES(T)                                                                \
    SIM_FUNCTION unsigned __match_any_sync(unsigned mask, T value) {               \
        const sim::Bits offer = sim::bits_as<sim::Bits>(value);                    \
        return sim::lanes_offering(sim::meet(mask, offer), offer);                 \
    }                                                                              \
    SIM_FUNCTION unsigned __match_all_sync(unsigned mask, T value, int* agree) {   \
        return sim::match_all(mask, sim::bits_as<sim::Bits>(value), agree);        \
    }
SIM_SHUFFLES_AND_MATCHES(int)
SIM_SHUFFLES_AND_MATCHES(unsigned)
SIM_SHUFFLES_AND_MATCHES(long)
SIM_SHUFFLES_AND_MATCHES(unsigned long)
SIM_SHUFFLES_AND_MATCHES(long long)
SIM_SHUFFLES_AND_MATCHES(unsigned long long)
SIM_SHUFFLES_AND_MATCHES(float)
SIM_SHUFFLES_AND_MATCHES(double)

#define SIM_REDUCTION(name, combined)                                                   \
    namespace sim {                                                                     \
    template <class T>                                                                  \
    SIM_UNCHECKED T reduce_##name(Meeting meeting) {                                    \
        T a = meeting.offers[__builtin_ctz(meeting.lanes)];                             \
        for (unsigned rest = meeting.lanes; rest &= rest - 1;) {                        \
            const T b = meeting.offers[__builtin_ctz(rest)];                            \
            a = combined;                                                               \
        }                                                                               \
        return a;                                                                       \
    }                                                                                   \
    }                                                                                   \
    SIM_REDUCTION_OF(unsigned, name)
#define SIM_REDUCTION_OF(T, name)                                   \
    SIM_FUNCTION T __reduce_##name##_sync(unsigned mask, T value) { \
        return sim::reduce_##name<T>(sim::meet(mask, value));       \
    }
SIM_REDUCTION(add, unsigned(a) + b)
SIM_REDUCTION(min, a < b ? a : b)
SIM_REDUCTION(max, a > b ? a : b)
SIM_REDUCTION(and, a & b)
SIM_REDUCTION(or, a | b)
SIM_REDUCTION(xor, a ^ b)
SIM_REDUCTION_OF(int, add)
SIM_REDUCTION_OF(int, min)
SIM_REDUCTION_OF(int, max)
