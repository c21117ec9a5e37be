// right
__global__ void rgb2gray(unsigned char* out, unsigned char* in, int w, int h) {
    int col = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    if (col < w && row < h) {
        int at = (row * w + col) * 3;
        out[row * w + col] = 0.21f * in[at] + 0.71f * in[at + 1] + 0.07f * in[at + 2];
    }
}

// right
__global__ void rgbaToGrey(const uchar4* const rgbaImage, unsigned char* const greyImage, int numRows, int numCols) {
    int r = blockIdx.x * blockDim.x + threadIdx.x, c = blockIdx.y * blockDim.y + threadIdx.y;
    if (r >= numRows || c >= numCols) return;
    uchar4 rgba = rgbaImage[r * numCols + c];
    greyImage[r * numCols + c] = .299f * rgba.x + .587f * rgba.y + .114f * rgba.z;
}

struct Pixel {
    unsigned char r, g, b;
};

// right
__global__ void flatIntegers(const Pixel* rgb, unsigned char* gray, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) gray[i] = (77 * rgb[i].r + 150 * rgb[i].g + 29 * rgb[i].b) >> 8;
}

// right
__global__ void floats(float* grayImage, float* rgbImage, int channels, int width, int height) {
    int x = threadIdx.x + blockIdx.x * blockDim.x, y = threadIdx.y + blockIdx.y * blockDim.y;
    if (x < width && y < height) {
        const float* p = rgbImage + (y * width + x) * channels;
        grayImage[y * width + x] = 0.21f * p[0] + 0.72f * p[1] + 0.07f * p[2];
    }
}

// wrong: a weight is wrong
__global__ void blueFirst(unsigned char* out, const uchar3* in, int w, int h) {
    int col = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    if (col < w && row < h) {
        uchar3 p = in[row * w + col];
        out[row * w + col] = 0.114f * p.x + 0.587f * p.y + 0.299f * p.z;
    }
}

// wrong: joins its conditions with &&
__global__ void either(unsigned char* out, unsigned char* in, int w, int h) {
    int col = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y, at = row * w + col;
    if (col < w || row < h) out[at] = 0.21f * in[3 * at] + 0.72f * in[3 * at + 1] + 0.07f * in[3 * at + 2];
}

// wrong: two extents are mixed up
__global__ void pitchOfHeight(unsigned char* out, unsigned char* in, int width, int height) {
    int col = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    int at = row * height + col;
    if (col < width && row < height) out[at] = 0.21f * in[3 * at] + 0.72f * in[3 * at + 1] + 0.07f * in[3 * at + 2];
}
