// The naive kernel for any number of axes. One thread computes the input offset of one output element.
// Limit: a division per axis, and scattered reads unless the last axis stays last.
//
// Parameters:
//   T     the element type: a number, or an entire pixel
//   RANK  the number of axes
struct Axis {
    int64 extent, in_stride;
};
struct Axes {
    Axis values[RANK];  // in the output's order
};

extern "C" __global__ void transpose_gather(const T* in, T* out, int64 count, Axes axes) {
    int64 thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    int64 i = blockIdx.x * (int64)(blockDim.x * blockDim.y * blockDim.z) + thread;
    if (i < count) {
        int64 offset = 0, remainder = i;
#pragma unroll
        for (int axis = RANK - 1; axis > 0; --axis) {
            offset += remainder % axes.values[axis].extent * axes.values[axis].in_stride;
            remainder /= axes.values[axis].extent;
        }
        out[i] = in[offset + remainder * axes.values[0].in_stride];
    }
}
