// Atomics, for the types that nvcc has them for. Threads take turns, so only the race checker needs to know.
#pragma once
#include "sim/bits.h"
#include "sim/vectors.h"

namespace sim {

template <class T>
struct Update {
    T old;
    bool has_changed;
};

template <class T, class Change>
SIM_UNCHECKED Update<T> unchecked_update(T* address, Change change) {
    const T old = *address, updated = change(old);
    *address = updated;
    return {old, bits_as<unsigned __int128>(old) != bits_as<unsigned __int128>(updated)};
}

// Stores `change(old)` and returns `old`. `change` must be SIM_INLINE_LAMBDA, to be as unchecked as its caller.
template <class T, class Change>
SIM_INLINE T atomically(T* address, Atomic kind, Change change) {
    check_atomic(address, sizeof(T), kind);
    const Update<T> update = unchecked_update(address, change);
    after_atomic(update.has_changed);
    return update.old;
}

}  // namespace sim

#define SIM_ATOMIC_IN_SCOPE(T, name, is_system, kind, updated, ...)                                                \
    SIM_FUNCTION T name(T* address, ##__VA_ARGS__, T value) {                                                      \
        if (is_system) sim::share_atomics_with_host();                                                             \
        return sim::atomically(address, sim::Atomic::kind, [=](T old) SIM_INLINE_LAMBDA -> T { return updated; }); \
    }
#define SIM_ATOMIC(T, name, ...)                             \
    SIM_ATOMIC_IN_SCOPE(T, name, false, __VA_ARGS__)         \
    SIM_ATOMIC_IN_SCOPE(T, name##_block, false, __VA_ARGS__) \
    SIM_ATOMIC_IN_SCOPE(T, name##_system, true, __VA_ARGS__)
#define SIM_ATOMIC_ADD(T) SIM_ATOMIC(T, atomicAdd, update, old + value)
#define SIM_ATOMIC_EXCHANGE(T) SIM_ATOMIC(T, atomicExch, exchange, value)
#define SIM_ATOMIC_CAS(T) SIM_ATOMIC(T, atomicCAS, exchange, old == expected ? value : old, T expected)
#define SIM_ATOMIC_LOGIC(T)                                     \
    SIM_ATOMIC(T, atomicMin, update, old < value ? old : value) \
    SIM_ATOMIC(T, atomicMax, update, old > value ? old : value) \
    SIM_ATOMIC(T, atomicAnd, update, old & value)               \
    SIM_ATOMIC(T, atomicOr, update, old | value)                \
    SIM_ATOMIC(T, atomicXor, update, old ^ value)
#define SIM_INTEGER_ATOMICS(T) SIM_ATOMIC_ADD(T) SIM_ATOMIC_EXCHANGE(T) SIM_ATOMIC_CAS(T) SIM_ATOMIC_LOGIC(T)

SIM_INTEGER_ATOMICS(int)
SIM_INTEGER_ATOMICS(unsigned)
SIM_INTEGER_ATOMICS(unsigned long long)
SIM_ATOMIC_LOGIC(long long)
SIM_ATOMIC_CAS(unsigned short)
SIM_ATOMIC_ADD(float)
SIM_ATOMIC_ADD(double)
SIM_ATOMIC_EXCHANGE(float)
SIM_ATOMIC(int, atomicSub, update, old - value)
SIM_ATOMIC(unsigned, atomicSub, update, old - value)
SIM_ATOMIC(unsigned, atomicInc, update, old >= value ? 0 : old + 1)
SIM_ATOMIC(unsigned, atomicDec, update, old == 0 || old > value ? value : old - 1)
SIM_ATOMIC(float2, atomicAdd, update, (float2{old.x + value.x, old.y + value.y}))
SIM_ATOMIC(float4, atomicAdd, update, (float4{old.x + value.x, old.y + value.y, old.z + value.z, old.w + value.w}))
