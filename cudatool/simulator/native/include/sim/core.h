// What simulated device code may ask of the runtime. That code is compiled with the thread sanitizer's
// instrumentation, so every access to memory calls a hook in runtime/hooks.cpp first.
#pragma once

struct uint3 {
    unsigned x, y, z;
};
struct dim3 {
    unsigned x, y, z;
    constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
    constexpr dim3(uint3 v) : x(v.x), y(v.y), z(v.z) {}
    constexpr operator uint3() const { return {x, y, z}; }
};

#ifndef SIM_RUNTIME
// Constant for any one thread, so the compiler may keep them across a barrier. It believes that only of a plain struct.
extern const uint3 threadIdx, blockIdx;
extern const struct sim_extents {
    unsigned x, y, z;
    operator dim3() const { return {x, y, z}; }
    operator uint3() const { return {x, y, z}; }
} blockDim, gridDim;
#endif
constexpr int warpSize = 32;

// A fault's line is that of the call into the runtime, so what makes such a call must be inlined.
#define SIM_INLINE inline __attribute__((always_inline))
#define SIM_UNCHECKED __attribute__((noinline, no_sanitize("thread", "alignment"), no_sanitize_coverage))

namespace sim {

using Bits = unsigned long long;

bool in_kernel();
Bits ticks();  // grows with every call

// `site` tells one barrier from another. Threads that have returned are not waited for.
enum class Vote { count, all, any };
int barrier(int site, Vote vote, bool predicate);
void grid_barrier();
// Among `count` threads of the block from `first`, which are whole warps.
void tile_barrier(int first, int count);
// Memory that the block's threads share, a word each, and that no check looks at.
Bits* block_scratch();

// Waits for the lanes of `mask`, and orders their accesses. `offers` is by lane, and lasts until the next warp call.
struct Meeting {
    unsigned lanes;
    const Bits* offers;
};
Meeting meet(unsigned mask, Bits offer);
Bits shuffle(unsigned mask, Bits value, int from_lane);
// The lanes that reach this call together. Earlier lines go first, as a warp reconverges.
unsigned active_lanes(int line);

// An atomic is `check_atomic`, an unchecked update, and then `after_atomic`, where one that changed nothing lets others run.
enum class Atomic { load, store, update, exchange };  // `exchange` includes compare-and-swap
void check_atomic(const volatile void* address, unsigned long size, Atomic kind);
void after_atomic(bool has_changed);
void share_atomics_with_host();  // which may then work beside a kernel, on what that updates
enum class Scope { block, device };
void fence(Scope scope);
void let_others_run();

void check_range(const volatile void* address, unsigned long size, bool writes);
enum class Space { host, device, managed, pinned, constant, shared, local };
Space space_of(const volatile void* address);

// Ends the program with a fault of one of the documented kinds, at the caller's line.
[[noreturn]] void fail(const char* kind, const char* message, const char* hint = nullptr);

}  // namespace sim
