// A box of texels, which is what a CUDA array is and what a texture reads.
#pragma once
#include "native/api/entry.h"

struct cudaArray {
    char* start;
    cudaChannelFormatDesc format;
    long extents[3];  // the last counts layers too
    size_t pitch;

    int texel_bytes() const { return (format.x + format.y + format.z + format.w) / 8; }
    char* row(long y, long z) const { return start + (z * extents[1] + y) * pitch; }
};

namespace sim::api {

struct Texture {
    cudaArray texels;
    cudaTextureDesc sampling;
};

cudaError_t check_format(const Entry& call, const cudaChannelFormatDesc& format);

}  // namespace sim::api
