// CUDA's runtime API, as the simulator offers it. It is defined in ../../api.
#pragma once

// Programs test these to learn what has been included, and which calls they may use.
#define __CUDA_RUNTIME_H__
#define __CUDA_RUNTIME_API_H__
#define __DRIVER_TYPES_H__
#define CUDART_VERSION 13000
#define CUDART_CB
#define CUDARTAPI

#include "sim/api/copies.h"
#include "sim/api/device.h"
#include "sim/api/errors.h"
#include "sim/api/graphs.h"
#include "sim/api/kernels.h"
#include "sim/api/memory.h"
#include "sim/api/streams.h"
#include "sim/api/textures.h"
