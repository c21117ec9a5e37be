// What the device-side headers share. They name nothing N, SIZE or the like, which users define as macros.
#pragma once
#include "sim/core.h"

// A template costs next to nothing until it is called, and gives way to a user's function of the same name.
#define SIM_FUNCTION template <int = 0> SIM_INLINE
#define SIM_INLINE_LAMBDA __attribute__((always_inline, no_sanitize("thread", "alignment")))

namespace sim {

template <class To, class From>
SIM_INLINE To bits_as(From from) {
    To to{};
    __builtin_memcpy(static_cast<void*>(&to), &from, sizeof from < sizeof to ? sizeof from : sizeof to);
    return to;
}

template <class T>
SIM_UNCHECKED T unchecked_load(const T* address) { return *address; }
template <class T>
SIM_UNCHECKED void unchecked_store(T* address, T value) { *address = value; }

SIM_INLINE unsigned rank_in_block() { return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x; }
SIM_INLINE unsigned lane() { return rank_in_block() % 32; }

}  // namespace sim
