// Sets the error flag if an alpha value is negative. Such a channel is data, and must not weight the colors.
// Limit: memory bandwidth.
//
// Parameters:
//   T, CHANNELS  the channel type, and the number of channels: 2 or 4
//   Sum          a type that holds any T
extern "C" __global__ void blur_check_alpha(const T* in, int64 pixel_count, int* flag) {
    const int64 i = blockIdx.x * int64(blockDim.x) + threadIdx.x;
    if (i < pixel_count && Sum(in[i * CHANNELS + CHANNELS - 1]) < 0) *flag = 1;
}
