"""Reads and writes regions of file-backed arrays. All operations are thread-safe."""

import ctypes
import errno
import math
import mmap
import os
from typing import IO

import numpy as np

from cudatool.core.arrays import (
    Array,
    ArraySpec,
    DType,
    FileMapping,
    compute_c_strides,
    get_file_mapping,
    view_bytes,
    view_region,
)
from cudatool.core.errors import InputError
from cudatool.core.geometry import Shape
from cudatool.core.regions import Region, iter_contiguous_regions

_MIN_READ_BYTES = 1 << 14  # shorter runs are gathered, many per system call
_SCRATCH_BYTES = 1 << 20
_MAX_IOVEC_COUNT = 1024  # IOV_MAX
_NO_SPACE_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_TRUNCATION_MESSAGE = "it was truncated while it was being read"


class _ReadOnlyMapping(mmap.mmap, FileMapping):
    """Gives addresses to the views of a file, and reads them with system calls.

    The process never dereferences the addresses: a page that was truncated away would raise SIGBUS, whereas a system
    call returns an error.
    """

    file: IO[bytes]
    name: str
    address: int
    initial_status: os.stat_result

    def read_into(self, target: Array, source: Array) -> None:
        """Copy `source`, a view of this mapping, to `target`. Raises `InputError` if the file has changed."""
        if not source.size:
            return
        ascending_slices = tuple(slice(None, None, -1 if stride < 0 else 1) for stride in source.strides)
        target, source = view_region(target, ascending_slices), view_region(source, ascending_slices)
        storage_order = sorted(range(source.ndim), key=lambda axis: -source.strides[axis])
        target, source = target.transpose(storage_order), source.transpose(storage_order)
        try:
            run_bytes, outer_rank = _measure_contiguous_run(source.shape, source.strides, source.itemsize)
            has_long_runs = not outer_rank or run_bytes >= _MIN_READ_BYTES
            if has_long_runs and source.dtype == target.dtype and target.flags.c_contiguous:
                self._read_runs(view_bytes(target).reshape(-1, run_bytes), source, outer_rank)
            else:
                self._read_through_scratch(target, source)
            status = os.fstat(self.file.fileno())
        except OSError as error:
            raise InputError(f"{self.name}: {error.strerror}") from None
        if status.st_size < self.initial_status.st_size:
            raise InputError(f"{self.name}: {_TRUNCATION_MESSAGE}")
        if status.st_mtime_ns != self.initial_status.st_mtime_ns:
            raise InputError(f"{self.name}: it changed while it was being read")

    def _read_through_scratch(self, target: Array, source: Array) -> None:
        run_bytes, outer_rank = _measure_run_with_gaps(source)
        region_size = max(_SCRATCH_BYTES * math.prod(source.shape[outer_rank:]) // run_bytes, 1)
        for region in iter_contiguous_regions(source.shape, region_size):
            view = view_region(source, region)
            run_bytes, outer_rank = _measure_run_with_gaps(view)
            scratch = np.empty((*view.shape[:outer_rank], run_bytes), np.uint8)
            self._read_runs(scratch.reshape(-1, run_bytes), view, outer_rank)
            strides = scratch.strides[:outer_rank] + view.strides[outer_rank:]
            values = np.ndarray(view.shape, view.dtype, scratch, strides=strides)
            copy_array(view_region(target, region), values)

    def _read_runs(self, rows: Array, source: Array, outer_rank: int) -> None:
        """Fill one row of `rows` for each index along the first `outer_rank` axes of `source`."""
        run_bytes, descriptor = rows.shape[1], self.file.fileno()
        addresses = _compute_offsets(source.ctypes.data, source.shape[:outer_rank], source.strides)
        if run_bytes < _MIN_READ_BYTES and _try_gather_runs(rows, addresses):
            return
        for row, offset in zip(rows, (addresses - self.address).tolist(), strict=True):
            remaining = row.data
            while remaining and (count := os.preadv(descriptor, [remaining], offset + run_bytes - len(remaining))):
                remaining = remaining[count:]
            if remaining:
                raise InputError(f"{self.name}: {_TRUNCATION_MESSAGE}")


def _try_gather_runs(rows: Array, addresses: Array) -> bool:
    """Read many short runs per system call. Return False if one is missing, or if a sandbox forbids the call."""
    gather, size_t = ctypes.CDLL(None).process_vm_readv, ctypes.c_size_t
    gather.restype = ctypes.c_ssize_t
    iovecs = np.stack([addresses, np.full_like(addresses, rows.shape[1])], axis=1)
    for start in range(0, len(rows), _MAX_IOVEC_COUNT):
        batch = rows[start : start + _MAX_IOVEC_COUNT]
        local_iovec, remote_iovecs = (size_t * 2)(batch.ctypes.data, batch.nbytes), size_t(iovecs[start:].ctypes.data)
        if gather(os.getpid(), local_iovec, size_t(1), remote_iovecs, size_t(len(batch)), size_t(0)) != batch.nbytes:
            return False
    return True


def map_array(stream: IO[bytes], shape: Shape, dtype: DType, fortran_order: bool) -> Array:
    """Return the values at the position of `stream` as a read-only, memory-mapped array that outlives `stream`."""
    mapping = _ReadOnlyMapping(stream.fileno(), 0, access=mmap.ACCESS_READ)
    mapping.file, mapping.name = os.fdopen(os.dup(stream.fileno()), "rb", buffering=0), stream.name
    mapping.address, mapping.initial_status = np.frombuffer(mapping, np.uint8).ctypes.data, os.fstat(stream.fileno())
    return np.ndarray(shape, dtype, mapping, stream.tell(), order="F" if fortran_order else "C")


def copy_array(target: Array, source: Array) -> None:
    """Copy `source`, which may be memory-mapped, to `target`, which may have another dtype."""
    if mapping := get_file_mapping(source):
        mapping.read_into(target, source)
    else:
        with np.errstate(all="ignore"):
            np.copyto(target, source, casting="unsafe")


class RegionWriter:
    """Writes regions of an array that starts at the position of `stream`.

    It calls `pwrite`, because a writable mapping would not report a failure.
    """

    def __init__(self, stream: IO[bytes], spec: ArraySpec) -> None:
        stream.flush()
        self._descriptor, self._start = stream.fileno(), stream.tell()
        self._strides = compute_c_strides(spec)
        try:  # a full disk is detected before the computation, and the writes are faster
            os.posix_fallocate(self._descriptor, 0, self._start + spec.nbytes)
        except OSError as error:
            if error.errno in _NO_SPACE_ERRNOS:  # a file system without the call fails in many ways, such as EBADF
                raise

    def __call__(self, region: Region, values: Array) -> None:
        if not values.nbytes:
            return
        run_bytes, outer_rank = _measure_contiguous_run(values.shape, self._strides, values.itemsize)
        base_offset = self._start + sum(span.start * stride for span, stride in zip(region, self._strides, strict=True))
        offsets = _compute_offsets(base_offset, values.shape[:outer_rank], self._strides).tolist()
        for run, offset in zip(view_bytes(np.ascontiguousarray(values)).reshape(-1, run_bytes), offsets, strict=True):
            remaining = run.data
            while remaining:
                remaining = remaining[os.pwrite(self._descriptor, remaining, offset + run_bytes - len(remaining)) :]


def _measure_contiguous_run(shape: Shape, strides: Shape, itemsize: int) -> tuple[int, int]:
    """Return the byte count of the longest contiguous run, and the number of axes outside it."""
    run_bytes, outer_rank = itemsize, len(shape)
    while outer_rank and (shape[outer_rank - 1] == 1 or strides[outer_rank - 1] == run_bytes):
        run_bytes, outer_rank = run_bytes * shape[outer_rank - 1], outer_rank - 1
    return run_bytes, outer_rank


def _measure_run_with_gaps(array: Array) -> tuple[int, int]:
    """Measure a run that includes the gaps that are cheaper to read than to skip. The strides must descend."""
    run_bytes, outer_rank = array.itemsize, array.ndim
    while outer_rank and (array.shape[outer_rank - 1] == 1 or array.strides[outer_rank - 1] <= max(2 * run_bytes, 256)):
        outer_rank -= 1
        run_bytes += (array.shape[outer_rank] - 1) * array.strides[outer_rank]
    return run_bytes, outer_rank


def _compute_offsets(base_offset: int, shape: Shape, strides: Shape) -> Array:
    offsets = np.array([base_offset], np.int64)
    for extent, stride in zip(shape, strides, strict=False):
        offsets = np.add.outer(offsets, stride * np.arange(extent)).ravel()
    return offsets
