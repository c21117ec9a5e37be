// The one device: what it says of itself, and its limits.
#pragma once
#include "sim/api/errors.h"

// Type, field of cudaDeviceProp, attribute and its number, value. The values are those of compute capability 8.0, but
// with few multiprocessors, so that programs size their work small. Fields that CUDA 13 removed are kept.
#define SIM_PROPERTIES(X) \
    X(int, maxThreadsPerBlock, MaxThreadsPerBlock, 1, 1024) \
    X(size_t, sharedMemPerBlock, MaxSharedMemoryPerBlock, 8, 48 << 10) \
    X(size_t, totalConstMem, TotalConstantMemory, 9, 64 << 10) \
    X(int, warpSize, WarpSize, 10, 32) \
    X(size_t, memPitch, MaxPitch, 11, 2147483647) \
    X(int, regsPerBlock, MaxRegistersPerBlock, 12, 65536) \
    X(int, clockRate, ClockRate, 13, 1000000) \
    X(size_t, textureAlignment, TextureAlignment, 14, 512) \
    X(int, deviceOverlap, GpuOverlap, 15, 1) \
    X(int, multiProcessorCount, MultiProcessorCount, 16, 4) \
    X(int, kernelExecTimeoutEnabled, KernelExecTimeout, 17, 0) \
    X(int, integrated, Integrated, 18, 0) \
    X(int, canMapHostMemory, CanMapHostMemory, 19, 1) \
    X(int, computeMode, ComputeMode, 20, 0) \
    X(int, maxTexture1D, MaxTexture1DWidth, 21, 131072) \
    X(size_t, surfaceAlignment, SurfaceAlignment, 30, 512) \
    X(int, concurrentKernels, ConcurrentKernels, 31, 1) \
    X(int, ECCEnabled, EccEnabled, 32, 0) \
    X(int, pciBusID, PciBusId, 33, 0) \
    X(int, pciDeviceID, PciDeviceId, 34, 0) \
    X(int, tccDriver, TccDriver, 35, 0) \
    X(int, memoryClockRate, MemoryClockRate, 36, 1000000) \
    X(int, memoryBusWidth, GlobalMemoryBusWidth, 37, 64) \
    X(int, l2CacheSize, L2CacheSize, 38, 1 << 20) \
    X(int, maxThreadsPerMultiProcessor, MaxThreadsPerMultiProcessor, 39, 2048) \
    X(int, asyncEngineCount, AsyncEngineCount, 40, 2) \
    X(int, unifiedAddressing, UnifiedAddressing, 41, 1) \
    X(int, pciDomainID, PciDomainId, 50, 0) \
    X(size_t, texturePitchAlignment, TexturePitchAlignment, 51, 32) \
    X(int, maxTexture1DLinear, MaxTexture1DLinearWidth, 69, 1 << 28) \
    X(int, major, ComputeCapabilityMajor, 75, 8) \
    X(int, minor, ComputeCapabilityMinor, 76, 0) \
    X(int, streamPrioritiesSupported, StreamPrioritiesSupported, 78, 1) \
    X(int, globalL1CacheSupported, GlobalL1CacheSupported, 79, 1) \
    X(int, localL1CacheSupported, LocalL1CacheSupported, 80, 1) \
    X(size_t, sharedMemPerMultiprocessor, MaxSharedMemoryPerMultiprocessor, 81, 164 << 10) \
    X(int, regsPerMultiprocessor, MaxRegistersPerMultiprocessor, 82, 65536) \
    X(int, managedMemory, ManagedMemory, 83, 1) \
    X(int, isMultiGpuBoard, IsMultiGpuBoard, 84, 0) \
    X(int, multiGpuBoardGroupID, MultiGpuBoardGroupID, 85, 0) \
    X(int, hostNativeAtomicSupported, HostNativeAtomicSupported, 86, 0) \
    X(int, singleToDoublePrecisionPerfRatio, SingleToDoublePrecisionPerfRatio, 87, 2) \
    X(int, pageableMemoryAccess, PageableMemoryAccess, 88, 0) \
    X(int, concurrentManagedAccess, ConcurrentManagedAccess, 89, 1) \
    X(int, computePreemptionSupported, ComputePreemptionSupported, 90, 1) \
    X(int, canUseHostPointerForRegisteredMem, CanUseHostPointerForRegisteredMem, 91, 1) \
    X(int, cooperativeLaunch, CooperativeLaunch, 95, 1) \
    X(int, cooperativeMultiDeviceLaunch, CooperativeMultiDeviceLaunch, 96, 0) \
    X(size_t, sharedMemPerBlockOptin, MaxSharedMemoryPerBlockOptin, 97, 163 << 10) \
    X(int, hostRegisterSupported, HostRegisterSupported, 99, 1) \
    X(int, pageableMemoryAccessUsesHostPageTables, PageableMemoryAccessUsesHostPageTables, 100, 0) \
    X(int, directManagedMemAccessFromHost, DirectManagedMemAccessFromHost, 101, 0) \
    X(int, maxBlocksPerMultiProcessor, MaxBlocksPerMultiprocessor, 106, 32) \
    X(int, persistingL2CacheMaxSize, MaxPersistingL2CacheSize, 108, 768 << 10) \
    X(int, accessPolicyMaxWindowSize, MaxAccessPolicyWindowSize, 109, 128 << 20) \
    X(size_t, reservedSharedMemPerBlock, ReservedSharedMemoryPerBlock, 111, 1024) \
    X(int, memoryPoolsSupported, MemoryPoolsSupported, 115, 1) \
    X(unsigned, memoryPoolSupportedHandleTypes, MemoryPoolSupportedHandleTypes, 119, 0) \
    X(int, clusterLaunch, ClusterLaunch, 120, 0)

// The same for the elements of arrays.
#define SIM_EXTENTS(X) \
    X(int, maxThreadsDim[0], MaxBlockDimX, 2, 1024) \
    X(int, maxThreadsDim[1], MaxBlockDimY, 3, 1024) \
    X(int, maxThreadsDim[2], MaxBlockDimZ, 4, 64) \
    X(int, maxGridSize[0], MaxGridDimX, 5, 2147483647) \
    X(int, maxGridSize[1], MaxGridDimY, 6, 65535) \
    X(int, maxGridSize[2], MaxGridDimZ, 7, 65535) \
    X(int, maxTexture2D[0], MaxTexture2DWidth, 22, 131072) \
    X(int, maxTexture2D[1], MaxTexture2DHeight, 23, 65536) \
    X(int, maxTexture3D[0], MaxTexture3DWidth, 24, 16384) \
    X(int, maxTexture3D[1], MaxTexture3DHeight, 25, 16384) \
    X(int, maxTexture3D[2], MaxTexture3DDepth, 26, 16384) \
    X(int, maxTexture2DLayered[0], MaxTexture2DLayeredWidth, 27, 32768) \
    X(int, maxTexture2DLayered[1], MaxTexture2DLayeredHeight, 28, 32768) \
    X(int, maxTexture2DLayered[2], MaxTexture2DLayeredLayers, 29, 2048) \
    X(int, maxTexture1DLayered[0], MaxTexture1DLayeredWidth, 42, 32768) \
    X(int, maxTexture1DLayered[1], MaxTexture1DLayeredLayers, 43, 2048)

typedef struct CUuuid_st {
    char bytes[16];
} cudaUUID_t;

#define SIM_FIELD(type, field, attribute, number, value) type field;
struct cudaDeviceProp {
    char name[256];
    cudaUUID_t uuid;
    size_t totalGlobalMem;
    int maxThreadsDim[3], maxGridSize[3];
    int maxTexture2D[2], maxTexture3D[3], maxTexture1DLayered[2], maxTexture2DLayered[3];
    SIM_PROPERTIES(SIM_FIELD)
};
#undef SIM_FIELD

#define SIM_ENUMERATOR(type, field, attribute, number, value) cudaDevAttr##attribute = number,
enum cudaDeviceAttr { SIM_PROPERTIES(SIM_ENUMERATOR) SIM_EXTENTS(SIM_ENUMERATOR) };
#undef SIM_ENUMERATOR

enum cudaComputeMode {
    cudaComputeModeDefault, cudaComputeModeExclusive, cudaComputeModeProhibited, cudaComputeModeExclusiveProcess,
};
enum cudaLimit {
    cudaLimitStackSize, cudaLimitPrintfFifoSize, cudaLimitMallocHeapSize, cudaLimitDevRuntimeSyncDepth,
    cudaLimitDevRuntimePendingLaunchCount, cudaLimitMaxL2FetchGranularity, cudaLimitPersistingL2CacheSize,
};
enum cudaFuncCache {
    cudaFuncCachePreferNone, cudaFuncCachePreferShared, cudaFuncCachePreferL1, cudaFuncCachePreferEqual,
};
enum cudaSharedMemConfig {
    cudaSharedMemBankSizeDefault, cudaSharedMemBankSizeFourByte, cudaSharedMemBankSizeEightByte,
};
enum cudaDeviceP2PAttr {
    cudaDevP2PAttrPerformanceRank = 1, cudaDevP2PAttrAccessSupported, cudaDevP2PAttrNativeAtomicSupported,
};
constexpr int cudaDeviceScheduleAuto = 0, cudaDeviceScheduleSpin = 1, cudaDeviceScheduleYield = 2;
constexpr int cudaDeviceScheduleBlockingSync = 4, cudaDeviceBlockingSync = 4, cudaDeviceScheduleMask = 7;
constexpr int cudaDeviceMapHost = 8, cudaDeviceLmemResizeToMax = 16;
constexpr int cudaCpuDeviceId = -1, cudaInvalidDeviceId = -2;

cudaError_t cudaGetDeviceCount(int* count);
cudaError_t cudaGetDevice(int* device);
cudaError_t cudaSetDevice(int device);
cudaError_t cudaChooseDevice(int* device, const cudaDeviceProp* wanted);
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device);
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device);
cudaError_t cudaDriverGetVersion(int* version);
cudaError_t cudaRuntimeGetVersion(int* version);
cudaError_t cudaDeviceSynchronize();
cudaError_t cudaDeviceReset();
SIM_INLINE cudaError_t cudaThreadSynchronize() { return cudaDeviceSynchronize(); }
SIM_INLINE cudaError_t cudaThreadExit() { return cudaDeviceReset(); }

cudaError_t cudaDeviceCanAccessPeer(int* can, int device, int peer);
cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned flags);
cudaError_t cudaDeviceDisablePeerAccess(int peer);
cudaError_t cudaDeviceGetP2PAttribute(int* value, cudaDeviceP2PAttr attribute, int device, int peer);

// Settings are kept and given back. They tune a GPU's speed or size its buffers, and change nothing here.
cudaError_t cudaSetDeviceFlags(unsigned flags);
cudaError_t cudaGetDeviceFlags(unsigned* flags);
cudaError_t cudaDeviceSetLimit(cudaLimit limit, size_t value);
cudaError_t cudaDeviceGetLimit(size_t* value, cudaLimit limit);
cudaError_t cudaDeviceSetCacheConfig(cudaFuncCache preference);
cudaError_t cudaDeviceGetCacheConfig(cudaFuncCache* preference);
cudaError_t cudaDeviceGetSharedMemConfig(cudaSharedMemConfig* banks);
inline cudaError_t cudaDeviceSetSharedMemConfig(cudaSharedMemConfig) { return cudaSuccess; }
inline cudaError_t cudaCtxResetPersistingL2Cache() { return cudaSuccess; }
inline cudaError_t cudaProfilerStart() { return cudaSuccess; }
inline cudaError_t cudaProfilerStop() { return cudaSuccess; }
