"""Runs a problem on a device for host arrays: upload, launch and download, in the largest chunks that fit."""

from collections.abc import Sequence
from typing import Any

from cudatool.backends.array import Arena, DeviceArray
from cudatool.backends.plan import get_input_name
from cudatool.backends.protocol import Device
from cudatool.core import diagnostics
from cudatool.core.arrays import Array
from cudatool.core.errors import OutOfDeviceMemoryError
from cudatool.core.report import Report
from cudatool.execution.kernel_launch import create_plan, run_kernels, select_kernel
from cudatool.execution.progress import Progress
from cudatool.execution.settings import Settings
from cudatool.execution.transfer import download_array, upload_array
from cudatool.ops.chunks import ChunkPartition
from cudatool.ops.problem import Problem
from cudatool.ops.stores import Store

_MIN_CHECKED_BYTES = 32 << 20
_WATCHDOG_STEPS_PER_SM = 2 * 10**9  # under half a second, for the slowest kernel on a small GPU


def fits_watchdog_timeout(device: Device, problem: Problem, kernel: str) -> bool:
    """Return whether `kernel` finishes before the watchdog of a GPU that drives a display would kill it."""
    max_steps = _WATCHDOG_STEPS_PER_SM * device.limits.multiprocessors * problem.pass_count
    return not device.limits.has_watchdog or problem.estimate_step_count(kernel) <= max_steps


def run_on_device(
    device: Device,
    problem: Problem,
    operands: Sequence[Array],
    store: Store,
    settings: Settings,
    report: Report,
    progress: Progress,
) -> None:
    """Pass the result to `store`. Raises `OutOfDeviceMemoryError` if even the smallest chunk does not fit."""
    chunks, reason = ChunkPartition(problem), ""
    if device.limits.has_watchdog:
        chunks = chunks.split_until(lambda chunk: fits_watchdog_timeout(device, chunk, report.kernel or ""))
        reason = "too long for a GPU that drives a display"
    with device.activate():
        limit, limit_name = settings.max_memory, "--max-memory"
        # Some drivers allocate more than is free, and then page it over the bus.
        if problem.bytes_moved > _MIN_CHECKED_BYTES and (free := device.get_free_bytes() * 15 // 16) < (
            limit or free + 1
        ):
            limit, limit_name = free, "the GPU's free memory"
        # A workspace can depend on the data, so the chunk size is found by retrying. Most attempts fail before a copy.
        while True:
            progress.start_chunks(chunks.count)
            try:
                with Arena(device, limit, limit_name) as arena:
                    if limit:
                        plan = create_plan(device, chunks.largest_chunk, settings.kernel, settings.block, None)
                        arena.check_memory_limit(
                            chunks.largest_chunk.bytes_moved + sum(plan.workspace.values()) + plan.follow_up_bytes
                        )
                    clip_correction = chunks.run_chunks(
                        operands, _ChunkRunner(arena, settings, report, progress), store
                    )
                break
            except OutOfDeviceMemoryError as error:
                if not (smaller := chunks.halve_chunks()):
                    raise OutOfDeviceMemoryError(f"even the smallest chunk of this job does not fit: {error}") from None
                chunks, reason = smaller, f"larger than {limit_name if limit else 'the free memory'}"
    if clip_correction:
        report.add_clipped(clip_correction)
    if chunks.count > 1:
        report.options["pieces"] = chunks.count
        diagnostics.emit_note(f"the job is {reason}, so it ran in {chunks.count:,} chunks")


class _ChunkRunner:
    """Runs chunk after chunk. An operand that the previous chunk also used stays on the device."""

    def __init__(self, arena: Arena, settings: Settings, report: Report, progress: Progress) -> None:
        self._arena, self._settings, self._report, self._progress = arena, settings, report, progress
        self._uploaded: dict[int, tuple[Any, DeviceArray]] = {}
        report.launches, report.ms.kernel = 0, 0.0
        report.options.pop("clipped", None)

    def __call__(self, chunk: Problem, parts: Sequence[Array], store: Store) -> None:
        arena, settings, report, progress = self._arena, self._settings, self._report, self._progress
        views = [
            (part.__array_interface__, spec) if progress.chunk_count > 1 else None
            for part, spec in zip(parts, chunk.operands, strict=True)
        ]
        reused = {index: array for index, (view, array) in self._uploaded.items() if view == views[index]}
        arena.free(retained_arrays=reused.values())
        if not report.launches:
            kernel = select_kernel(arena.device, chunk, settings.kernel, settings.block)
            arena.device.set_work_estimate(
                chunk.estimate_step_count(kernel.name), run_count=progress.chunk_count * (1 + (settings.repeat or 0))
            )
        total_bytes = chunk.bytes_moved

        def record_transfer(nbytes: int) -> None:
            progress.add_work(nbytes / total_bytes)

        for index, (part, spec) in enumerate(zip(parts, chunk.operands, strict=True)):
            if index in reused:
                record_transfer(spec.nbytes)
            else:
                self._uploaded[index] = (
                    views[index],
                    upload_array(arena.allocate_array(get_input_name(index), spec), part, report.ms, record_transfer),
                )
        output = run_kernels(arena, chunk, [array for _, array in self._uploaded.values()], settings, report)
        download_array(output, store, report.ms, record_transfer)
