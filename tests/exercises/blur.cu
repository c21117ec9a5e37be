#define BLUR_SIZE 2
#define IN_TILE 16
#define OUT_TILE (IN_TILE - 2 * BLUR_SIZE)

// right
__global__ void blurKernel(unsigned char* in, unsigned char* out, int w, int h) {
    int col = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    if (col < w && row < h) {
        int pixVal = 0, pixels = 0;
        for (int blurRow = -BLUR_SIZE; blurRow < BLUR_SIZE + 1; ++blurRow)
            for (int blurCol = -BLUR_SIZE; blurCol < BLUR_SIZE + 1; ++blurCol) {
                int curRow = row + blurRow, curCol = col + blurCol;
                if (curRow >= 0 && curRow < h && curCol >= 0 && curCol < w) pixVal += in[curRow * w + curCol], ++pixels;
            }
        out[row * w + col] = (unsigned char)(pixVal / pixels);
    }
}

// right
__global__ void colour(const unsigned char* src, unsigned char* dst, int width, int height, int r) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    for (int c = 0; c < 3; c++) {
        float sum = 0, count = 0;
        for (int j = max(y - r, 0); j <= min(y + r, height - 1); j++)
            for (int i = max(x - r, 0); i <= min(x + r, width - 1); i++) sum += src[(j * width + i) * 3 + c], count++;
        dst[(y * width + x) * 3 + c] = sum / count + 0.5f;
    }
}

// right
__global__ void byWindow(const float* src, float* dst, int rows, int cols, int channels, int kernelSize) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y, c = blockIdx.z;
    if (x >= cols || y >= rows || c >= channels) return;
    float sum = 0;
    int count = 0, half = kernelSize / 2;
    for (int j = y - half; j <= y + half; j++)
        for (int i = x - half; i <= x + half; i++)
            if (i >= 0 && j >= 0 && i < cols && j < rows) sum += src[(j * cols + i) * channels + c], count++;
    dst[(y * cols + x) * channels + c] = sum / count;
}

// right
__global__ void halo(const float* N, float* P, int width, int height) {
    __shared__ float tile[IN_TILE][IN_TILE];
    int col = blockIdx.x * OUT_TILE + threadIdx.x - BLUR_SIZE, row = blockIdx.y * OUT_TILE + threadIdx.y - BLUR_SIZE;
    bool inside = row >= 0 && row < height && col >= 0 && col < width;
    tile[threadIdx.y][threadIdx.x] = inside ? N[row * width + col] : 0;
    __syncthreads();
    int tileCol = threadIdx.x - BLUR_SIZE, tileRow = threadIdx.y - BLUR_SIZE;
    if (inside && tileCol >= 0 && tileCol < OUT_TILE && tileRow >= 0 && tileRow < OUT_TILE) {
        float sum = 0, count = 0;
        for (int j = -BLUR_SIZE; j <= BLUR_SIZE; j++)
            for (int i = -BLUR_SIZE; i <= BLUR_SIZE; i++) {
                sum += tile[threadIdx.y + j][threadIdx.x + i];
                count += row + j >= 0 && row + j < height && col + i >= 0 && col + i < width;
            }
        P[row * width + col] = sum / count;
    }
}

// wrong: border
__global__ void alwaysNine(unsigned char* in, unsigned char* out, int w, int h) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y, sum = 0;
    if (x >= w || y >= h) return;
    for (int j = y - 1; j <= y + 1; j++)
        for (int i = x - 1; i <= x + 1; i++)
            if (i >= 0 && j >= 0 && i < w && j < h) sum += in[j * w + i];
    out[y * w + x] = sum / 9;
}

// wrong: neighbor
__global__ void readsOutside(unsigned char* in, unsigned char* out, int w, int h) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y, sum = 0;
    if (x >= w || y >= h) return;
    for (int j = y - 1; j <= y + 1; j++)
        for (int i = x - 1; i <= x + 1; i++) sum += in[j * w + i];
    out[y * w + x] = sum / 9;
}

// wrong: two threads work on one element
__global__ void inPlace(float* image, int w, int h) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= w || y >= h) return;
    float sum = 0, count = 0;
    for (int j = y - 1; j <= y + 1; j++)
        for (int i = x - 1; i <= x + 1; i++)
            if (i >= 0 && j >= 0 && i < w && j < h) sum += image[j * w + i], count++;
    image[y * w + x] = sum / count;
}

// right
__global__ void channelAlongZ(unsigned char* output, unsigned char* input, int w, int h, int radius) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y, sum = 0, count = 0;
    if (x >= w || y >= h) return;
    for (int j = max(y - radius, 0); j <= min(y + radius, h - 1); j++)
        for (int i = max(x - radius, 0); i <= min(x + radius, w - 1); i++)
            sum += input[(j * w + i) * 3 + threadIdx.z], count++;
    output[(y * w + x) * 3 + threadIdx.z] = sum / count;
}
