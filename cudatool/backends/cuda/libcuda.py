"""This module calls the driver functions that PyCUDA lacks, or that must work without PyCUDA and NumPy."""

import ctypes
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING

from cudatool.core.errors import DeviceError, InputError, OutOfDeviceMemoryError
from cudatool.core.geometry import WARP_SIZE, DeviceLimits, Dim3, ceil_div, round_up

if TYPE_CHECKING:
    from cudatool.backends.protocol import CompiledKernel, TensorMapLayout

_WSL_DRIVER_PATH = "/usr/lib/wsl/lib/libcuda.so.1"  # the dynamic loader may search here last or not at all
DRIVER_PATH = _WSL_DRIVER_PATH if os.access(_WSL_DRIVER_PATH, os.R_OK) else "libcuda.so.1"
"""Once this is loaded, the dynamic loader resolves PyCUDA's dependency on libcuda.so.1 to it too."""

STUB, NO_DEVICE, INVALID_DEVICE = 34, 100, 101  # from CUresult
_OUT_OF_MEMORY = 2
NON_BLOCKING = 1  # a stream that does not wait for the default one
# From CUdevice_attribute.
_THREADS, _BLOCK, _GRID, _SHARED_BYTES, _MULTIPROCESSORS, _L2_BYTES = 1, (2, 3, 4), (5, 6, 7), 8, 16, 38
_WATCHDOG, _MAJOR, _MINOR = 17, 75, 76
_THREADS_PER_SM, _SHARED_BYTES_PER_SM, _BLOCKS_PER_SM, _RESERVED_SHARED_BYTES = 39, 81, 106, 111
_MAX_DYNAMIC_SHARED_BYTES = 8  # from CUfunction_attribute
_DEVICE_ORDINAL = 9  # from CUpointer_attribute
# From the CUtensorMap enumerations. TMA rounds float32 to tf32 as it copies.
_ELEMENT_TYPES = {"uint8": 0, "uint16": 1, "tf32": 11}
_SWIZZLES = {64: 2, 128: 3}
_L2_FETCHES_256_BYTES = 3


@dataclass(frozen=True)
class DeviceProperties:
    """The properties of one GPU."""

    name: str
    memory_bytes: int
    l2_bytes: int
    limits: DeviceLimits


@cache
def load_library() -> ctypes.CDLL:
    return ctypes.CDLL(DRIVER_PATH)


def _call_driver(name: str, *arguments: object) -> None:
    if status := getattr(load_library(), name)(*arguments):
        raise DeviceError(f"the driver's {name} failed with status {status}")


def _query_integer(name: str, *arguments: object) -> int:
    value = ctypes.c_int()
    _call_driver(name, ctypes.byref(value), *arguments)
    return value.value


def _get_attribute(device: int, attribute: int) -> int:
    return _query_integer("cuDeviceGetAttribute", attribute, device)


def initialize_driver() -> int | None:
    """Initialize the driver and return its status, or None if no driver is installed."""
    try:
        return int(load_library().cuInit(0))
    except OSError:
        return None
    except AttributeError:
        return STUB


def create_context_in_background(index: int, streams: int = 1) -> None:
    """Create the context of GPU `index` in a thread, ignoring errors, which opening the device reports later.

    `streams` is the number of concurrent streams to support. Each additional one slows the start.
    """

    def retain_context() -> None:
        with suppress(DeviceError):
            if initialize_driver() == 0:  # PyCUDA would hold the GIL through these calls
                _call_driver(
                    "cuDevicePrimaryCtxRetain", ctypes.byref(ctypes.c_void_p()), _query_integer("cuDeviceGet", index)
                )

    os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", str(streams))
    threading.Thread(target=retain_context, daemon=True).start()


@contextmanager
def allocate_pinned_memory(nbytes: int) -> Iterator[ctypes.Array[ctypes.c_uint8]]:
    """Yield `nbytes` of page-locked host memory."""
    _call_driver("cuMemAllocHost_v2", ctypes.byref(address := ctypes.c_void_p()), ctypes.c_size_t(nbytes))
    try:
        yield (ctypes.c_uint8 * nbytes).from_address(address.value or 0)
    finally:
        load_library().cuMemFreeHost(address)


@contextmanager
def allocate_memory(nbytes: int) -> Iterator[int]:
    """Yield the address of device memory outside the buffer cache. It needs the context, but not `activate`."""
    if status := load_library().cuMemAlloc_v2(ctypes.byref(address := ctypes.c_uint64()), ctypes.c_size_t(nbytes)):
        error_type = OutOfDeviceMemoryError if status == _OUT_OF_MEMORY else DeviceError
        raise error_type(f"cannot allocate {nbytes:,} bytes on the GPU: {get_error_string(status)}")
    try:
        yield address.value
    finally:
        load_library().cuMemFree_v2(address)


def register_host_memory(address: int, nbytes: int) -> bool:
    """Page-lock existing host memory, and return whether that succeeded."""
    return not load_library().cuMemHostRegister_v2(ctypes.c_void_p(address), ctypes.c_size_t(nbytes), 0)


def unregister_host_memory(address: int) -> None:
    load_library().cuMemHostUnregister(ctypes.c_void_p(address))


def memset_async(address: int, byte: int, nbytes: int, stream: int) -> None:
    """Enqueue a memset on `stream`. PyCUDA's own memset truncates the size to 32 bits."""
    _call_driver("cuMemsetD8Async", ctypes.c_uint64(address), byte, ctypes.c_size_t(nbytes), ctypes.c_void_p(stream))


def get_error_string(status: int) -> str:
    text = ctypes.c_char_p()
    load_library().cuGetErrorString(status, ctypes.byref(text))
    return (text.value or b"status %d" % status).decode()


def get_cuda_version() -> tuple[int, ...]:
    """Return the newest CUDA version that the driver supports, or an empty tuple if it is unknown."""
    with suppress(OSError, AttributeError, DeviceError):
        major, remainder = divmod(_query_integer("cuDriverGetVersion"), 1000)
        return major, remainder // 10
    return ()


def list_gpus() -> list[DeviceProperties]:
    return [
        _get_properties(_query_integer("cuDeviceGet", index)) for index in range(_query_integer("cuDeviceGetCount"))
    ]


def _get_properties(device: int) -> DeviceProperties:
    name, memory_bytes, get_attribute = (
        ctypes.create_string_buffer(256),
        ctypes.c_size_t(),
        partial(_get_attribute, device),
    )
    _call_driver("cuDeviceGetName", name, len(name), device)
    _call_driver("cuDeviceTotalMem_v2", ctypes.byref(memory_bytes), device)
    limits = DeviceLimits(
        threads=get_attribute(_THREADS),
        block=Dim3(*map(get_attribute, _BLOCK)),
        grid=Dim3(*map(get_attribute, _GRID)),
        shared_bytes=get_attribute(_SHARED_BYTES),
        multiprocessors=get_attribute(_MULTIPROCESSORS),
        architecture=10 * get_attribute(_MAJOR) + get_attribute(_MINOR),
        has_watchdog=bool(get_attribute(_WATCHDOG)),
        is_geforce=b"GeForce" in name.value,
    )
    return DeviceProperties(name.value.decode(), memory_bytes.value, get_attribute(_L2_BYTES), limits)


def get_pointer_device(address: int) -> int:
    """Return the index of the GPU that owns `address`. Raise `InputError` if none does."""
    index = ctypes.c_int(-1)
    if initialize_driver() != 0 or load_library().cuPointerGetAttribute(
        ctypes.byref(index), _DEVICE_ORDINAL, ctypes.c_uint64(address)
    ):
        raise InputError("the array's __cuda_array_interface__ does not point into the memory of a GPU")
    return index.value


def compute_occupancy(function: "CompiledKernel", threads: int, shared_bytes: int, device: int) -> tuple[float, str]:
    """Return the kernel's theoretical occupancy as a fraction, and the resource that limits it."""
    # PyCUDA does not expose its handles, so load the cubin again.
    module, handle = ctypes.c_void_p(), ctypes.c_void_p()
    _call_driver("cuModuleLoadData", ctypes.byref(module), function.binary)
    try:
        _call_driver("cuModuleGetFunction", ctypes.byref(handle), module, function.symbol.encode())
        _call_driver("cuFuncSetAttribute", handle, _MAX_DYNAMIC_SHARED_BYTES, shared_bytes)
        blocks = _query_integer(
            "cuOccupancyMaxActiveBlocksPerMultiprocessor", handle, threads, ctypes.c_size_t(shared_bytes)
        )
    finally:
        _call_driver("cuModuleUnload", module)

    max_threads, max_shared_bytes, max_blocks, reserved_bytes = (
        _get_attribute(device, attribute)
        for attribute in (_THREADS_PER_SM, _SHARED_BYTES_PER_SM, _BLOCKS_PER_SM, _RESERVED_SHARED_BYTES)
    )
    warps = ceil_div(threads, WARP_SIZE)
    is_limit = {
        "threads": (blocks + 1) * warps * WARP_SIZE > max_threads,
        "blocks": blocks >= max_blocks,
        "shared memory": (blocks + 1) * ((function.shared_bytes or 0) + shared_bytes + reserved_bytes)
        > max_shared_bytes,
        "registers": True,
    }
    return blocks * warps * WARP_SIZE / max_threads, next(name for name, is_reached in is_limit.items() if is_reached)


def encode_tensor_map(address: int, tiling: "TensorMapLayout") -> bytes:
    """Return the 128-byte TMA descriptor of the array at `address`."""
    storage = ctypes.create_string_buffer(256)
    aligned = round_up(ctypes.addressof(storage), 128)
    _call_driver(
        "cuTensorMapEncodeTiled",
        *(ctypes.c_void_p(aligned), _ELEMENT_TYPES[tiling.dtype], 3, ctypes.c_void_p(address)),
        (ctypes.c_uint64 * 3)(*tiling.extents),
        (ctypes.c_uint64 * 2)(tiling.pitch_bytes, tiling.pitch_bytes * tiling.extents[1]),
        (ctypes.c_uint32 * 3)(*tiling.box, 1),
        (ctypes.c_uint32 * 3)(1, 1, 1),
        *(0, _SWIZZLES[tiling.swizzle_bytes], _L2_FETCHES_256_BYTES, 0),
    )
    return ctypes.string_at(aligned, 128)


@contextmanager
def redirect_printf_to_stderr() -> Iterator[None]:
    """Redirect device-side printf. The driver uses C's `stdout`, which Python does not use and glibc lets us
    replace.
    """
    libc = ctypes.CDLL(None)
    stdout, stderr = (ctypes.c_void_p.in_dll(libc, name) for name in ("stdout", "stderr"))
    original_stdout, stdout.value = stdout.value, stderr.value
    try:
        yield
    finally:
        stdout.value = original_stdout


def get_driver_version() -> str:
    text = ctypes.create_string_buffer(b"unknown", 96)
    with suppress(OSError, AttributeError):
        nvml = ctypes.CDLL(DRIVER_PATH.replace("libcuda", "libnvidia-ml"))
        if nvml.nvmlInit_v2() == 0:
            nvml.nvmlSystemGetDriverVersion(text, len(text))
            nvml.nvmlShutdown()
    return text.value.decode()
