// One thread sums one pixel's window along one axis. A Gaussian, or a box over a stack, runs one pass per axis.
// Limit: 2 radius + 1 loads for every pixel, and a pass over global memory for every axis.
//
// Parameters:
//   T, CHANNELS            the channel type, and the number of channels, from 1 to 4
//   AXIS                   0 for frames, 1 for rows, 2 for columns
//   FIRST_PASS, LAST_PASS  whether the pass reads pixels, and whether it writes pixels, instead of totals
//   IS_GAUSSIAN            whether the sum is weighted. A box has no weights, and skips pixels outside the image
//   IS_VOLUME              whether a box spans frames too
//   Index                  int, or int64 if the arrays are too large for int
#include "blur/mean.cuh"
#include "common/border.cuh"
#include "common/narrow_cast.cuh"

#if FIRST_PASS
using In = T;
#else
using In = Total;
#endif
#if LAST_PASS
using Out = T;
#else
using Out = Total;
#endif

extern "C" __global__ void blur_axis(const In* in, const Sum* weights, Out* out, Index frames, Index rows, Index cols,
                                     Index radius) {
    Index col = blockIdx.x * (Index)blockDim.x + threadIdx.x;
    Index row = blockIdx.y * (Index)blockDim.y + threadIdx.y;
    Index frame = blockIdx.z * (Index)blockDim.z + threadIdx.z;
    if (frame >= frames || row >= rows || col >= cols) return;
    const Index center = AXIS == 0 ? frame : AXIS == 1 ? row : col;
    const Index length = AXIS == 0 ? frames : AXIS == 1 ? rows : cols;
    const Index pixel = (frame * rows + row) * cols + col, stride = AXIS == 0 ? rows * cols : AXIS == 1 ? cols : 1;

    Total total = {};
    for (Index offset = -radius; offset <= radius; ++offset) {
        const Index neighbor = inside(center + offset, length);
        if (neighbor < 0) continue;
        Total term = {};
        term.add(in + (pixel + (neighbor - center) * stride) * (FIRST_PASS ? CHANNELS : 1));
        for (int c = 0; c < CHANNELS; ++c)
            total.of[c] += IS_GAUSSIAN ? weights[offset + radius] * term.of[c] : term.of[c];
    }

#if !LAST_PASS
    out[pixel] = total;
#elif IS_GAUSSIAN
    for (int c = 0; c < CHANNELS; ++c) {
        const Sum opacity = HAS_ALPHA && c < CHANNELS - 1 ? total.of[CHANNELS - 1] : 1;
        out[pixel * CHANNELS + c] = round_cast<T, Overflow::saturate>(opacity == 0 ? 0 : total.of[c] / opacity, nullptr);
    }
#else
    const int64 area = int64(window_length(row, radius, rows)) * window_length(col, radius, cols);
    total.store_mean(out + pixel * CHANNELS, area * (IS_VOLUME ? window_length(frame, radius, frames) : 1));
#endif
}
