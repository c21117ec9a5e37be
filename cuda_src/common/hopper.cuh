// Wraps Hopper's asynchronous instructions: shared memory barriers, the Tensor Memory Accelerator (TMA), and wgmma.
// Shared memory is addressed by its 32-bit offsets throughout.
//
// Parameters:
//   Accumulator, IS_INTEGER   wgmma's accumulator type, and whether it is an integer
//   WGMMA_TYPES, WGMMA_FLAGS  the parts of the instruction that depend on the operand type
#pragma once

struct Barrier {
    uint32 address;

    __device__ void expect_arrivals(int count) const {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(count));
    }
    __device__ void arrive() const {
        asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory");
    }
    __device__ void arrive_and_expect(uint32 bytes) const {
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes) : "memory");
    }
    // Arrives at the barrier with the same offset in `block` of the cluster, which may be this block.
    __device__ void arrive_in(uint32 block) const {
        asm volatile("{ .reg .b32 remote; mapa.shared::cluster.u32 remote, %0, %1;"
                     "  mbarrier.arrive.shared::cluster.b64 _, [remote]; }" ::"r"(address), "r"(block) : "memory");
    }
    __device__ void wait(uint32 parity) const {
        asm volatile("{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;"
                     "  @!done bra again; }" ::"r"(address), "r"(parity) : "memory");
    }
};

__device__ inline void sync_cluster() {
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

__device__ inline void store_shared(uint32 address, uint4 words) {
    asm volatile("st.shared.v4.b32 [%0], {%1, %2, %3, %4};"
                 ::"r"(address), "r"(words.x), "r"(words.y), "r"(words.z), "r"(words.w) : "memory");
}

// wgmma reads shared memory through the async proxy, which a barrier alone does not order after this thread's stores.
__device__ inline void fence_async_proxy() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

template <int REGISTERS, bool INCREASES>
__device__ inline void set_max_registers() {
    if constexpr (INCREASES) asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(REGISTERS));
    else asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(REGISTERS));
}

// The TMA descriptor of a 3-D array and of the box to copy from it. It is stored in global memory.
struct TensorMap {
    uint8 opaque[128];

    // TMA caches descriptors by address, and this address may have held another one.
    __device__ void acquire() const {
        asm volatile("fence.proxy.tensormap::generic.acquire.sys [%0], 128;" ::"l"(this) : "memory");
    }
    // Copies the box at (x, y, z) to the same offset in BLOCKS blocks. Out-of-bounds elements are zero.
    template <int BLOCKS>
    __device__ void copy(uint32 to, Barrier barrier, int x, int y, int z) const {
#define TMA_COPY "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
        if (BLOCKS == 1) {
            asm volatile(TMA_COPY " [%0], [%1, {%3, %4, %5}], [%2];"
                         ::"r"(to), "l"(this), "r"(barrier.address), "r"(x), "r"(y), "r"(z) : "memory");
        } else {
            asm volatile(TMA_COPY ".multicast::cluster [%0], [%1, {%3, %4, %5}], [%2], %6;"
                         ::"r"(to), "l"(this), "r"(barrier.address), "r"(x), "r"(y), "r"(z),
                           "h"(uint16((1 << BLOCKS) - 1)) : "memory");
        }
    }
};

// Returns the wgmma matrix descriptor for rows of SWIZZLE bytes as TMA stores them, in groups of 8.
// `panel_bytes` matters only for a transposed operand, whose panels of 64 columns are that far apart.
template <int SWIZZLE>
__device__ inline uint64 describe_operand(uint32 address, uint32 panel_bytes = 16) {
    constexpr uint64 LAYOUT = SWIZZLE == 128 ? 1 : 2;
    return LAYOUT << 62 | uint64(8 * SWIZZLE >> 4) << 32 | panel_bytes >> 4 << 16 | (address & 0x3ffff) >> 4;
}

__device__ inline void wgmma_begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ inline void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int MAX_PENDING>
__device__ inline void wgmma_wait() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(MAX_PENDING) : "memory");
}

#if IS_INTEGER
#define SUM_1(i) "+r"(sums[i])
#else
#define SUM_1(i) "+f"(sums[i])
#endif
#define SUM_4(i) SUM_1(i), SUM_1(i + 1), SUM_1(i + 2), SUM_1(i + 3)
#define SUM_16(i) SUM_4(i), SUM_4(i + 4), SUM_4(i + 8), SUM_4(i + 12)
#define SUM_64(i) SUM_16(i), SUM_16(i + 16), SUM_16(i + 32), SUM_16(i + 48)
#define FIRST_64 \
    "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, " \
    "%22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, " \
    "%42, %43, %44, %45, %46, %47, %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, " \
    "%62, %63"
#define SECOND_64 \
    "%64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, %81, %82, %83, " \
    "%84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, %96, %97, %98, %99, %100, %101, %102, " \
    "%103, %104, %105, %106, %107, %108, %109, %110, %111, %112, %113, %114, %115, %116, %117, %118, %119, " \
    "%120, %121, %122, %123, %124, %125, %126, %127"

// Computes a warpgroup's 64x128 or 64x256 product over 32 bytes of k. `adds` accumulates instead of overwriting.
__device__ inline void wgmma(Accumulator (&sums)[64], uint64 a, uint64 b, bool adds) {
    asm volatile("{ .reg .pred adds; setp.ne.b32 adds, %66, 0; wgmma.mma_async.sync.aligned.m64n128" WGMMA_TYPES
                 " {" FIRST_64 "}, %64, %65, adds" WGMMA_FLAGS "; }"
                 : SUM_64(0) : "l"(a), "l"(b), "r"(int(adds)));
}

__device__ inline void wgmma(Accumulator (&sums)[128], uint64 a, uint64 b, bool adds) {
    asm volatile("{ .reg .pred adds; setp.ne.b32 adds, %130, 0; wgmma.mma_async.sync.aligned.m64n256" WGMMA_TYPES
                 " {" FIRST_64 ", " SECOND_64 "}, %128, %129, adds" WGMMA_FLAGS "; }"
                 : SUM_64(0), SUM_64(64) : "l"(a), "l"(b), "r"(int(adds)));
}

// Keeps the compiler from moving a use of the sums across a wait.
template <int COUNT>
__device__ inline void pin(Accumulator (&sums)[COUNT]) {
#pragma unroll
    for (int i = 0; i < COUNT; ++i) asm volatile("" : SUM_1(i)::"memory");
}
