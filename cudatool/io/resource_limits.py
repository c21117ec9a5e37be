"""Refuses a file whose header declares more data than the file, the memory or a decompression limit allows."""

import math
import os
import re
import resource
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from cudatool.core.arrays import ArraySpec, format_bytes
from cudatool.core.errors import InputError, UsageError
from cudatool.core.geometry import Shape, format_shape
from cudatool.io.document import ReadOptions

_LIMIT_VARIABLE = "CUDATOOL_MAX_UNPACKED_MIB"
_MAX_EMPTY_EXTENT = 1 << 26
_WORKING_BYTES = 768 << 20  # the address space for a job's chunks, threads and libraries, besides a mapping


@dataclass(frozen=True)
class DecompressionLimit:
    """Limits expanded data to `min_bytes`, or to `max_ratio` times its stored size if that is more."""

    min_bytes: int
    max_ratio: int

    def check_size(self, expanded_bytes: int, stored_bytes: int) -> None:
        """Raise `InputError` if `expanded_bytes` exceeds both this limit and CUDATOOL_MAX_UNPACKED_MIB."""
        if not (user_mib := os.environ.get(_LIMIT_VARIABLE) or "0").isdecimal():
            raise UsageError(f"{_LIMIT_VARIABLE} is {user_mib!r}; it must be a number of MiB, such as 4096")
        limit = max(self.min_bytes, self.max_ratio * stored_bytes, int(user_mib) << 20)
        if expanded_bytes > limit + 4096:  # the 4 KiB are for a header, so that a round size passes
            raise InputError(
                f"{format_bytes(stored_bytes)} of it would expand to {format_bytes(expanded_bytes)} or more, "
                f"past the limit of {format_bytes(limit)}; if you trust it, set {_LIMIT_VARIABLE} to that size in MiB"
            )


STREAM_LIMIT = DecompressionLimit(64 << 20, 100)
"""Applies to compressed data whose size is unknown until it is decompressed."""
ARRAY_LIMIT = DecompressionLimit(512 << 20, 100)
"""Applies to a compressed array whose header declares its size."""
SPARSE_LIMIT = DecompressionLimit(512 << 20, 1000)


def _get_free_address_space() -> int | None:
    """Return the bytes that remain under `ulimit -v`, or None if there is no limit."""
    if (limit := resource.getrlimit(resource.RLIMIT_AS)[0]) == resource.RLIM_INFINITY:
        return None
    with suppress(OSError):
        limit -= int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    return max(limit, 0)


def can_map(length: int) -> bool:
    """Return whether `ulimit -v` leaves enough address space to map `length` bytes and run a job."""
    return (free_bytes := _get_free_address_space()) is None or length + min(length, _WORKING_BYTES) <= free_bytes


def get_available_memory() -> int:
    """Return the bytes that this process can still allocate, considering swap, its cgroup and `ulimit -v`."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    with suppress(OSError):
        free = re.findall(r"(?:MemAvailable|SwapFree):\s*(\d+)", Path("/proc/meminfo").read_text())
        limits = [1024 * sum(map(int, free))] if free else limits
    with suppress(OSError, ValueError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(limits if (free_bytes := _get_free_address_space()) is None else [*limits, free_bytes])


def check_extents(shape: Shape) -> None:
    """Raise `InputError` if `shape` has a negative dimension, or is empty with huge other dimensions."""
    if any(extent < 0 for extent in shape):
        raise InputError(f"it is damaged: its shape is {shape}")
    if 0 in shape and math.prod(filter(None, shape)) > _MAX_EMPTY_EXTENT:  # loops would visit the other axes
        raise InputError(f"it is empty, but its shape {format_shape(shape)} is past the limit of {_MAX_EMPTY_EXTENT:,}")


def check_memory(shape: Shape, itemsize: int) -> None:
    """Raise `InputError` if an input of `shape`, with `itemsize` bytes per element, does not fit in memory."""
    check_extents(shape)
    if shortage := _describe_memory_shortage(math.prod(shape) * itemsize):
        raise InputError(f"its {format_shape(shape)} values need {shortage}")


def check_result_fits(spec: ArraySpec) -> None:
    """Raise `InputError` if a result of `spec` does not fit in memory."""
    if shortage := _describe_memory_shortage(spec.nbytes):
        raise InputError(
            f"the result, {spec}, needs {shortage}; only a .npy file, without --verify or --print, is written in chunks"
        )


def _describe_memory_shortage(required_bytes: int) -> str | None:
    """Return `required_bytes` and the limit as text, or None if they fit. Sizes up to 64 MiB are not checked."""
    if required_bytes <= 64 << 20 or required_bytes <= (limit := max(get_available_memory(), 1)):
        return None
    cause = "" if _get_free_address_space() is None else " under `ulimit -v`"
    return f"{format_bytes(required_bytes)}, but memory allows {format_bytes(limit)}{cause}"


def check_pixel_count(rows: int, cols: int, pixel_bytes: int, options: ReadOptions) -> None:
    """Raise `InputError` if an image exceeds `--max-pixels` or the available memory."""
    if rows * cols > options.max_pixels:
        raise InputError(f"its {rows}x{cols} pixels are more than --max-pixels {options.max_pixels} allows")
    check_memory((rows, cols), pixel_bytes)


def check_not_truncated(declared_bytes: float, actual_bytes: int) -> None:
    """Raise `InputError` if a header declares more bytes than the file has."""
    if declared_bytes > actual_bytes:
        raise InputError(
            f"it is truncated: its header declares at least {declared_bytes:,.0f} bytes, but it holds {actual_bytes:,}"
        )


def measure_stream(stream: IO[bytes]) -> int:
    """Return the length of `stream` in bytes, and rewind it."""
    length = stream.seek(0, os.SEEK_END)
    stream.seek(0)
    return length
