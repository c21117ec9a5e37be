// CUDA arrays: the memory behind textures and surfaces.
#pragma once
#include "sim/api/copies.h"

enum cudaChannelFormatKind {
    cudaChannelFormatKindSigned, cudaChannelFormatKindUnsigned, cudaChannelFormatKindFloat, cudaChannelFormatKindNone,
};
struct cudaChannelFormatDesc {
    int x, y, z, w;  // bits
    cudaChannelFormatKind f;
};
constexpr int cudaArrayDefault = 0, cudaArrayLayered = 1, cudaArraySurfaceLoadStore = 2, cudaArrayCubemap = 4;

namespace sim::api {

// The type of one channel: float for both float and float4.
template <class T> auto channel_of(T texel, int) -> decltype(texel.x);
template <class T> T channel_of(T texel, long);
template <class T> using Channel = decltype(channel_of(T(), 0));

End end_in(cudaArray_const_t array, size_t x_bytes, size_t y);

}  // namespace sim::api

inline cudaChannelFormatDesc cudaCreateChannelDesc(int x, int y, int z, int w, cudaChannelFormatKind kind) {
    return {x, y, z, w, kind};
}
template <class T> cudaChannelFormatDesc cudaCreateChannelDesc() {
    using Channel = sim::api::Channel<T>;
    constexpr int bits = 8 * sizeof(Channel), count = sizeof(T) / sizeof(Channel);
    constexpr auto whole = Channel(-1) < Channel(0) ? cudaChannelFormatKindSigned : cudaChannelFormatKindUnsigned;
    return {bits, count > 1 ? bits : 0, count > 2 ? bits : 0, count > 3 ? bits : 0,
            Channel(0.5) > Channel(0) ? cudaChannelFormatKindFloat : whole};
}

cudaError_t cudaMalloc3DArray(cudaArray_t* array, const cudaChannelFormatDesc* format, cudaExtent extent,
                              unsigned flags = 0);
cudaError_t cudaMallocArray(cudaArray_t* array, const cudaChannelFormatDesc* format, size_t width, size_t height = 0,
                            unsigned flags = 0);
cudaError_t cudaFreeArray(cudaArray_t array);
cudaError_t cudaGetChannelDesc(cudaChannelFormatDesc* format, cudaArray_const_t array);

SIM_BOTH(cudaMemcpyToArray, (cudaArray_t to, size_t x, size_t y, const void* from, size_t bytes, cudaMemcpyKind kind),
         Copy{{sim::api::end_in(to, x, y).start}, {from}, {bytes, 1, 1}, kind})
SIM_BOTH(cudaMemcpyFromArray, (void* to, cudaArray_const_t from, size_t x, size_t y, size_t bytes, cudaMemcpyKind kind),
         Copy{{to}, {sim::api::end_in(from, x, y).start}, {bytes, 1, 1}, kind})
SIM_BOTH(cudaMemcpy2DToArray,
         (cudaArray_t to, size_t x, size_t y, const void* from, size_t pitch, size_t width, size_t height,
          cudaMemcpyKind kind),
         Copy{sim::api::end_in(to, x, y), {from, pitch}, {width, height, 1}, kind})
SIM_BOTH(cudaMemcpy2DFromArray,
         (void* to, size_t pitch, cudaArray_const_t from, size_t x, size_t y, size_t width, size_t height,
          cudaMemcpyKind kind),
         Copy{{to, pitch}, sim::api::end_in(from, x, y), {width, height, 1}, kind})
