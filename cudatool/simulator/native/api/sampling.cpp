// Reading textures and surfaces in a kernel, by the rules of the programming guide's "Texture Fetching".
#include "native/api/texels.h"

namespace sim::api {
namespace {

// The two texels along one axis, with -1 for the border, and the weight of the second.
struct Pair {
    long index[2];
    float weight;
};

const Texture& texture_of(unsigned long long handle, const void* where) {
    const Texture* const texture = (Texture*)handle;
    if (Handles<Texture>::has(texture) && !place_of(texture->texels.start).is_freed) return *texture;
    fault("use_after_free", where, "create it before the launch, and keep its memory until the kernel has ended",
          "uses a texture or surface that does not exist, or whose memory is freed");
}

long clamped(long index, long extent) { return index < 0 ? 0 : index < extent ? index : extent - 1; }

long addressed(long index, long extent, cudaTextureAddressMode mode) {
    if (index >= 0 && index < extent) return index;
    if (mode == cudaAddressModeBorder) return -1;
    if (mode == cudaAddressModeClamp) return clamped(index, extent);
    const long period = mode == cudaAddressModeMirror ? 2 * extent : extent;
    index = (index % period + period) % period;
    return index < extent ? index : period - 1 - index;
}

Pair pair_at(const Texture& texture, int axis, float at, bool is_cube) {
    const cudaTextureDesc& sampling = texture.sampling;
    const long extent = texture.texels.extents[axis];
    cudaTextureAddressMode mode = sampling.addressMode[axis];
    if (is_cube || (!sampling.normalizedCoords && mode != cudaAddressModeBorder)) mode = cudaAddressModeClamp;
    if (is_cube || sampling.normalizedCoords) at *= extent;
    at = at != at ? 0 : __builtin_fmaxf(-1e15f, __builtin_fminf(at, 1e15f));
    if (sampling.filterMode == cudaFilterModePoint) return {{addressed(__builtin_floorf(at), extent, mode)}, 0};
    // The hardware keeps 8 bits of the fraction.
    const long steps = __builtin_floor((at - 0.5) * 256 + 0.5), first = steps >> 8;
    return {{addressed(first, extent, mode), addressed(first + 1, extent, mode)}, (steps & 255) / 256.f};
}

// A direction, as a place on the face that it points at. Faces go +x, -x, +y, -y, +z, -z.
Lookup on_cube_face(const float (&to)[3]) {
    const float x = to[0], y = to[1], z = to[2];
    const float lengths[] = {__builtin_fabsf(x), __builtin_fabsf(y), __builtin_fabsf(z)};
    const int axis = lengths[0] > lengths[1] && lengths[0] > lengths[2] ? 0 : lengths[1] > lengths[2] ? 1 : 2;
    const int face = 2 * axis + (to[axis] < 0);
    const float across[] = {-z, z, x, x, x, -x}, down[] = {-y, -y, z, -z, -y, -y};
    return {Lookup::plane, {(across[face] / lengths[axis] + 1) / 2, (down[face] / lengths[axis] + 1) / 2}, face};
}

// Exact for every format.
double channel_at(const char* at, const cudaChannelFormatDesc& format, bool is_scaled) {
    if (format.f == cudaChannelFormatKindFloat) return *(const float*)at;
    const bool is_signed = format.f == cudaChannelFormatKindSigned;
    long value = 0;
    memcpy(&value, at, format.x / 8);
    if (is_signed && value >> (format.x - 1)) value -= 1L << format.x;
    return is_scaled ? __builtin_fmax(-1, value / double((1L << (format.x - is_signed)) - 1)) : value;
}

}  // namespace

Sample sample(cudaTextureObject_t handle, const Lookup& asked, int channel_bytes) {
    const Texture& texture = texture_of(handle, CALLER);
    const auto& [texels, sampling] = texture;
    const bool is_cube = asked.kind == Lookup::cube, is_scaled = sampling.readMode == cudaReadModeNormalizedFloat;
    const Lookup lookup = is_cube ? on_cube_face(asked.at) : asked;
    Pair pairs[3] = {};
    if (lookup.kind == Lookup::index)
        pairs[0].index[0] = addressed(lookup.layer, texels.extents[0], cudaAddressModeBorder);
    else
        pairs[2].index[0] = clamped(lookup.layer, texels.extents[2]);
    for (int axis = 0; axis < lookup.kind; ++axis) pairs[axis] = pair_at(texture, axis, lookup.at[axis], is_cube);

    Sample found{{}, {}, 0, texels.texel_bytes()};
    const int stored_bytes = texels.format.x / 8, channels = found.texel_bytes / stored_bytes;
    double sums[4] = {};
    for (int corner = 0; corner < 1 << lookup.kind; ++corner) {
        long at[3];
        double weight = 1;
        for (int axis = 0; axis < 3; ++axis) {
            const int side = corner >> axis & 1;
            at[axis] = pairs[axis].index[side];
            weight *= side ? pairs[axis].weight : 1 - pairs[axis].weight;
        }
        if (weight == 0) continue;
        const bool is_border = (at[0] | at[1] | at[2]) < 0;
        const char* const texel = texels.row(at[1], at[2]) + at[0] * found.texel_bytes;
        if (!is_border) found.texels[found.count++] = texel;
        for (int c = 0; c < channels; ++c) {
            const double border = lookup.kind == Lookup::index ? 0 : sampling.borderColor[c];
            sums[c] += weight * (is_border ? border : channel_at(texel + c * stored_bytes, texels.format, is_scaled));
        }
    }
    for (int c = 0; c < channels && (c + 1) * channel_bytes <= int(sizeof found.value); ++c) {
        const bool is_float = is_scaled || texels.format.f == cudaChannelFormatKindFloat;
        union { long whole; float real; } value{is_float ? 0 : long(sums[c])};
        if (is_float) value.real = sums[c];
        memcpy(found.value + c * channel_bytes, &value, channel_bytes);
    }
    return found;
}

void* surface_at(cudaSurfaceObject_t handle, int x, int y, int z, int bytes, cudaSurfaceBoundaryMode mode) {
    const cudaArray& texels = texture_of(handle, CALLER).texels;
    if (x % bytes)
        fault("misaligned", CALLER, "a surface's x counts bytes", "uses a surface at byte %d, for %d bytes", x, bytes);
    const long column = clamped(x / bytes, texels.pitch / bytes) * bytes;
    const long row = clamped(y, texels.extents[1]), slice = clamped(z, texels.extents[2]);
    if (mode == cudaBoundaryModeClamp || (column == x && row == y && slice == z)) return texels.row(row, slice) + column;
    if (mode == cudaBoundaryModeZero) return nullptr;
    fault("out_of_bounds", CALLER, "a surface's x counts bytes", "uses a surface of %zux%ldx%ld at (%d, %d, %d)",
          texels.pitch, texels.extents[1], texels.extents[2], x, y, z);
}

}  // namespace sim::api
