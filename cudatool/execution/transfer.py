"""Copies arrays between the host and a device.

A large array goes through small pinned staging buffers, one for each thread. So file reads and writes overlap the
copies, and the host never holds the entire array.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from cudatool.backends.array import DeviceArray
from cudatool.backends.protocol import STAGING_BYTES, Buffer
from cudatool.core.arrays import Array, ArraySpec, cast_contiguous, view_region
from cudatool.core.regions import Region, get_full_region, iter_contiguous_regions
from cudatool.core.report import StageTimings
from cudatool.core.threads import get_core_count, map_in_threads
from cudatool.io.arrays.mapped import copy_array
from cudatool.ops.stores import Store

MAX_DIRECT_BYTES = 16 << 20  # up to this size, pinning costs more than it saves
_MAX_THREADS = 8

StageSeconds = Counter[str]
ProgressCallback = Callable[[int], None]


def upload_array(
    target: DeviceArray, source: Array, ms: StageTimings, on_progress: ProgressCallback = lambda nbytes: None
) -> DeviceArray:
    """Copy `source`, which may have any layout and type, into `target` and return that. The times go to `ms`."""

    def copy_region(region: Region, part: Buffer, staging: Array, seconds: StageSeconds) -> None:
        with _time_stage(seconds, "read"):
            copy_array(staging, view_region(source, region))
        with _time_stage(seconds, "upload"):
            target.device.upload(part, staging)

    if _is_direct(target.spec):
        start_time, values, read_time = time.perf_counter(), cast_contiguous(source, target.dtype), time.perf_counter()
        target.device.upload(target.buffer, values)
        ms.read, ms.upload = (
            ms.read + (read_time - start_time) * 1e3,
            ms.upload + (time.perf_counter() - read_time) * 1e3,
        )
        on_progress(values.nbytes)
    else:
        _copy_in_regions(target, copy_region, ms, on_progress)
    return target


def download_array(source: DeviceArray, store: Store, ms: StageTimings, on_progress: ProgressCallback) -> None:
    """Pass `source` to `store`, a region at a time. The times go to `ms`."""

    def copy_region(region: Region, part: Buffer, staging: Array, seconds: StageSeconds) -> None:
        with _time_stage(seconds, "download"):
            source.device.download(part, staging)
        with _time_stage(seconds, "write"):
            store(region, staging)

    if _is_direct(source.spec):
        start_time, values = time.perf_counter(), np.empty(source.shape, source.dtype)
        source.device.download(source.buffer, values)
        download_time = time.perf_counter()
        store(get_full_region(source.shape), values)
        ms.download, ms.write = (
            ms.download + (download_time - start_time) * 1e3,
            ms.write + (time.perf_counter() - download_time) * 1e3,
        )
        on_progress(values.nbytes)
    else:
        _copy_in_regions(source, copy_region, ms, on_progress)


def _is_direct(spec: ArraySpec) -> bool:
    return spec.nbytes <= MAX_DIRECT_BYTES or spec.dtype.itemsize > STAGING_BYTES


def _copy_in_regions(
    array: DeviceArray,
    copy_region: Callable[[Region, Buffer, Array, StageSeconds], None],
    ms: StageTimings,
    on_progress: ProgressCallback,
) -> None:
    def copy_through_staging(region: Region) -> tuple[int, StageSeconds]:
        part, seconds = array.view_region(region), StageSeconds()
        with array.device.acquire_staging_buffer() as pinned:
            copy_region(region, part.buffer, pinned[: part.spec.nbytes].view(part.dtype).reshape(part.shape), seconds)
        return part.spec.nbytes, seconds

    start_time, total_seconds = time.perf_counter(), StageSeconds()
    with map_in_threads(
        copy_through_staging,
        iter_contiguous_regions(array.shape, STAGING_BYTES // array.dtype.itemsize),
        min(get_core_count(), _MAX_THREADS),
    ) as results:
        for nbytes, seconds in results:
            total_seconds.update(seconds)
            on_progress(nbytes)
    # Stages that overlapped share the time that passed, in proportion to what the threads spent on each.
    for stage, stage_seconds in total_seconds.items():
        ms.add(stage, (time.perf_counter() - start_time) * 1e3 * stage_seconds / (total_seconds.total() or 1))


@contextmanager
def _time_stage(seconds: StageSeconds, stage: str) -> Iterator[None]:
    start_time = time.perf_counter()
    yield
    seconds.update({stage: time.perf_counter() - start_time})
