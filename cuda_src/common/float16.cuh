// Defines float16. This is separate from types.cuh because NVIDIA's header slows every compilation that includes it.
#pragma once

#include <cuda_fp16.h>

using float16 = __half;
