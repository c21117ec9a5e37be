// bfloat16 and bfloat162.
#pragma once
#include "cuda_fp16.h"

#define SIM_HALF __nv_bfloat16
#define SIM_PAIR __nv_bfloat162
#define SIM_HALF_RAW __nv_bfloat16_raw
#define SIM_PAIR_RAW __nv_bfloat162_raw
#define SIM_EXPONENT_BITS 8
#define SIM_NAMED(before, after) before##bfloat16##after
#include "sim/half_types.h"
#include "sim/half_math.h"

SIM_FUNCTION __nv_bfloat162 __bfloat162bfloat162(__nv_bfloat16 x) { return {x, x}; }

using nv_bfloat16 = __nv_bfloat16;
using nv_bfloat162 = __nv_bfloat162;

#define CUDART_ZERO_BF16 __ushort_as_bfloat16(0)
#define CUDART_NEG_ZERO_BF16 __ushort_as_bfloat16(0x8000)
#define CUDART_MIN_DENORM_BF16 __ushort_as_bfloat16(1)
#define CUDART_ONE_BF16 __ushort_as_bfloat16(0x3f80)
#define CUDART_MAX_NORMAL_BF16 __ushort_as_bfloat16(0x7f7f)
#define CUDART_INF_BF16 __ushort_as_bfloat16(0x7f80)
#define CUDART_NAN_BF16 __ushort_as_bfloat16(0x7fff)
