"""This module allocates GPU memory, and caches freed buffers because the next job often needs the same sizes."""

from contextlib import suppress
from typing import Any

from cudatool.backends.cuda.libcuda import DeviceProperties
from cudatool.backends.protocol import Buffer
from cudatool.core.arrays import format_bytes
from cudatool.core.errors import OutOfDeviceMemoryError

_MAX_CACHED_SIZES, _SMALL_BYTES = 64, 1 << 20
_CACHE_DIVISOR = 32  # the cache holds at most 1/32 of the GPU's memory


class MemoryPool:
    """A caching allocator.

    Any thread may call `free` at any time, as the garbage collector does. The other methods require the context.
    """

    def __init__(self, driver: Any, gpu: DeviceProperties) -> None:
        """`driver` is the `pycuda.driver` module."""
        self._driver, self._gpu = driver, gpu
        self._max_cached_bytes = gpu.memory_bytes // _CACHE_DIVISOR
        self._allocations: dict[int, Any] = {}
        self._free_lists: dict[int, list[tuple[Buffer, bool]]] = {}
        """The cached buffers by size, oldest size first, each with whether another library may still be using it."""
        self.needs_trim = False

    @property
    def cached_bytes(self) -> int:
        return sum([nbytes * len(free_list) for nbytes, free_list in self._free_lists.copy().items()])

    def allocate(self, name: str, nbytes: int, release_cache: bool) -> Buffer:
        """Return a cached or new buffer. Raise `OutOfDeviceMemoryError` if it does not fit even with an empty cache."""
        if free_list := self._free_lists.get(nbytes):  # exact size only, or compute-sanitizer would miss overruns
            buffer, was_exported = free_list.pop()
            if was_exported:
                self._driver.Context.synchronize()
            return buffer
        for release_all in (True,) if release_cache else (False, True):
            self.trim(release_all=release_all)
            if nbytes <= self._gpu.memory_bytes:
                with suppress(self._driver.MemoryError):
                    allocation = self._driver.mem_alloc(max(nbytes, 1))
                    self._allocations[int(allocation)] = allocation
                    self.needs_trim = True
                    return Buffer(int(allocation), nbytes)
        free_bytes, total_bytes = self._driver.mem_get_info()
        raise OutOfDeviceMemoryError(
            f"out of GPU memory: {name} needs {format_bytes(nbytes)}, and {self._gpu.name} "
            f"has {format_bytes(free_bytes)} "
            f"free of {format_bytes(total_bytes)}; free GPU memory, or use --device cpu"
        )

    def free(self, buffer: Buffer, was_exported: bool) -> None:
        self._free_lists.setdefault(buffer.nbytes, []).append((buffer, was_exported))
        if buffer.nbytes > _SMALL_BYTES and self.cached_bytes > self._max_cached_bytes:
            self.needs_trim = True

    def trim(self, release_all: bool = False) -> None:
        """Release cached buffers down to the cache limits, or all of them. This waits for running kernels."""
        max_bytes, max_sizes = (0, 0) if release_all else (self._max_cached_bytes, _MAX_CACHED_SIZES)
        self.needs_trim = False
        # After a kernel fault nothing can be freed, and PyCUDA would print a warning for each attempt.
        with suppress(self._driver.Error):
            while len(self._free_lists) > max_sizes or self.cached_bytes > max_bytes:
                self._driver.Context.synchronize()
                for buffer, _ in self._free_lists.pop(next(iter(self._free_lists.copy()))):
                    self._allocations.pop(buffer.address).free()
