// CUDA C for a host compiler, without the standard library. Our own kernels need no more.
#pragma once

#ifdef __CUDACC__
// These stay in the text for the rewriter, cudatool/simulator/rewriter.py.
#define __global__ __global__
#define __device__ __device__
#define __host__ __host__
#define __shared__ __shared__
#define __constant__ __constant__
#define __managed__ __managed__
#else
#define __global__
#define __device__
#define __host__
#define __shared__
#define __constant__
#define __managed__
#define __launch_bounds__(...)
#endif
#define __forceinline__ inline
#define __grid_constant__
#define __maxnreg__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_align__(bytes) __align__(bytes)
#define __builtin_assume(condition) ((void)0)

#include "sim/core.h"
#include "sim/vectors.h"
#include "sim/intrinsics.h"
#include "sim/warp.h"
#include "sim/atomics.h"
#include "sim/launch.h"
