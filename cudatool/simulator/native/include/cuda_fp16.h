// half and half2.
#pragma once
#include "sim/atomics.h"
#include "sim/rounding.h"
#include "sim/warp.h"

#define SIM_HALF __half
#define SIM_PAIR __half2
#define SIM_HALF_RAW __half_raw
#define SIM_PAIR_RAW __half2_raw
#define SIM_EXPONENT_BITS 5
#define SIM_NAMED(before, after) before##half##after
#include "sim/half_types.h"
#include "sim/half_math.h"

SIM_FUNCTION __half2 __half2half2(__half x) { return {x, x}; }

using half = __half;
using half2 = __half2;
using nv_half = __half;
using nv_half2 = __half2;
using __nv_half = __half;
using __nv_half2 = __half2;

#define CUDART_ZERO_FP16 __ushort_as_half(0)
#define CUDART_NEG_ZERO_FP16 __ushort_as_half(0x8000)
#define CUDART_MIN_DENORM_FP16 __ushort_as_half(1)
#define CUDART_ONE_FP16 __ushort_as_half(0x3c00)
#define CUDART_MAX_NORMAL_FP16 __ushort_as_half(0x7bff)
#define CUDART_INF_FP16 __ushort_as_half(0x7c00)
#define CUDART_NAN_FP16 __ushort_as_half(0x7fff)
