"""This module compiles a plan for a device, and launches it on any set of buffers."""

import statistics
import time
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from cudatool.backends.array import Arena
from cudatool.backends.guard_zones import GuardedAllocator, needs_guard_zones
from cudatool.backends.plan import STATUS_BUFFER, STATUS_WORDS, Launch, Plan, Pointer, TensorMap
from cudatool.backends.protocol import Buffer, Device
from cudatool.core import diagnostics
from cudatool.core.errors import KernelFault, OutOfDeviceMemoryError, UsageError
from cudatool.core.faults import Fault
from cudatool.core.geometry import check_block, fold_grid, is_grid_within_limits


class CompiledLaunch:
    """A launch that is compiled and validated for a device. Only its pointer arguments remain to be resolved."""

    def __init__(self, device: Device, launch: Launch) -> None:
        program, limits, self.note = launch.program, device.limits, ""
        self.grid, self.block, self.shared_bytes = launch.grid, launch.block, launch.shared_bytes
        check_block(self.block, limits)
        has_user_geometry = program.is_user_kernel and not program.declaration
        if not is_grid_within_limits(self.grid, limits):
            if has_user_geometry:
                raise UsageError(f"a grid of {self.grid} blocks exceeds the limit of {limits.grid}")
            program, self.grid = replace(program, folded_grid=self.grid), fold_grid(self.grid, limits)
            self.note = f"a grid of {launch.grid} blocks exceeds the limit of {limits.grid}; it runs as {self.grid}"
        self.function = function = device.compile(program)
        if self.block.volume > function.max_threads:
            message = (
                f"block {self.block} has {self.block.volume} threads, but {program.entry}, at {function.registers} "
                f"registers per thread, can have at most {function.max_threads} on {device.name}"
            )
            if has_user_geometry:
                hint = "use a smaller --block, or adjust the kernel's __launch_bounds__"
                raise KernelFault(Fault("launch", message, program.entry, str(program.source), hint=hint))
            raise UsageError(message)
        # As in a C struct, each argument is aligned to its element size.
        self._arguments, self._pointers = bytearray(), list[tuple[int, Pointer | TensorMap]]()
        for argument in launch.arguments:
            value = np.uint64(0) if isinstance(argument, Pointer | TensorMap) else argument
            value = np.dtype(program.types.get("Index", "int64")).type(value) if isinstance(value, int) else value
            self._arguments += bytes(-len(self._arguments) % value.itemsize)
            if isinstance(argument, Pointer | TensorMap):
                self._pointers.append((len(self._arguments), argument))
            self._arguments += value.tobytes()

    def pack_arguments(self, device: Device, buffers: dict[str, Buffer]) -> bytes:
        """Return the packed kernel arguments, with each pointer resolved to an address in `buffers`."""
        packed = self._arguments.copy()
        for offset, argument in self._pointers:
            pointer = argument.array if isinstance(argument, TensorMap) else argument
            address = buffers[pointer.buffer].address + pointer.offset
            if isinstance(argument, TensorMap):
                address = device.get_tensor_map(address, argument.tiling)
            packed[offset : offset + 8] = address.to_bytes(8, "little")
        return bytes(packed)


@dataclass
class PipelineRun:
    """The launches, timings and status of one execution of a pipeline."""

    device: Device
    buffers: dict[str, Buffer]
    main: CompiledLaunch
    route: str | None = None
    launches: list[tuple[CompiledLaunch, bytes]] = field(default_factory=list)
    kernel_ms: float = 0.0
    compile_ms: float = 0.0
    """The time spent compiling follow-up plans."""
    flag: int = 0
    """The first status word: an error flag, or a count of clipped samples."""

    @property
    def is_flagged(self) -> bool:
        return bool(self.flag)

    def enqueue(self, start: int = 0) -> None:
        """Enqueue the recorded launches again, from index `start`."""
        for step, arguments in self.launches[start:]:
            self.device.launch(step.function, step.grid, step.block, arguments, step.shared_bytes, self.buffers)

    def measure_median_ms(self, repeat: int) -> float:
        """Repeat the launches `repeat` times, and return the median duration."""
        # Enqueue all repetitions first, so that the device does not idle between long kernels.
        events = [self.device.record_event()]
        for _ in range(repeat):
            self.enqueue()
            events.append(self.device.record_event())
        return statistics.median(map(self.device.get_elapsed_ms, events, events[1:]))

    def download_status(self, out_of_order: bool = False) -> list[int]:
        """Download the status words. With `out_of_order`, do not wait for enqueued launches."""
        download = self.device.download_out_of_order if out_of_order else self.device.download
        download(self.buffers[STATUS_BUFFER], status_words := np.empty(STATUS_WORDS, np.uint64))
        return list(status_words.tolist())


class Pipeline:
    """A plan that is compiled for one device."""

    def __init__(self, device: Device, plan: Plan, may_flag: bool = True) -> None:
        """Compile `plan`. If `may_flag` is false, `run` does not download the status flag."""
        self._device, self.plan, self._reads_flag = device, plan, may_flag
        unique_launches = {id(launch): launch for launch in plan.launches}  # a launch may repeat 1,000 times
        expected_launches = (
            *unique_launches.values(),
            *(plan.likely_follow_up.launches if plan.likely_follow_up else ()),
        )
        device.precompile([launch.program for launch in expected_launches if not launch.program.is_user_kernel])
        steps = {key: CompiledLaunch(device, launch) for key, launch in unique_launches.items()}
        self._steps = [steps[id(launch)] for launch in plan.launches]
        self._user_launch = next((launch for launch in plan.launches if launch.program.is_user_kernel), None)
        self._last_follow_up: Pipeline | None = None

    def run(self, arena: Arena, buffers: dict[str, Buffer]) -> PipelineRun:
        """Run the plan on the named `buffers` and wait for it. Its workspace is added to `buffers`."""
        if self._user_launch and needs_guard_zones(arena):
            return self._run_guarded(arena, buffers, self._user_launch)
        return self._run_unguarded(arena, buffers)

    def _run_guarded(self, arena: Arena, buffers: dict[str, Buffer], launch: Launch) -> PipelineRun:
        """Run on guarded copies, because `buffers` may belong to another library and have no guard zones."""
        guards, copies = GuardedAllocator(arena), dict[Buffer, Buffer]()
        for name, buffer in buffers.items():
            if buffer not in copies:
                copies[buffer] = guards.allocate_buffer(name, buffer.nbytes)
                self._device.copy(copies[buffer], buffer)
        run = self._run_unguarded(arena, {name: copies[buffer] for name, buffer in buffers.items()})
        pairs = zip(launch.arguments, launch.program.parameters, strict=False)
        parameter_names = {pointer.buffer: name for pointer, name in pairs if isinstance(pointer, Pointer)}
        guards.check_zones(launch.program, parameter_names, {})
        for buffer, copy in copies.items():
            self._device.copy(buffer, copy)
        self._device.synchronize()
        return run

    def _run_unguarded(self, arena: Arena, buffers: dict[str, Buffer]) -> PipelineRun:
        run = PipelineRun(self._device, buffers, self._steps[0])
        buffers[STATUS_BUFFER] = status = arena.allocate_buffer(STATUS_BUFFER, 8 * STATUS_WORDS)
        if self._reads_flag or self.plan.follow_up:
            self._device.fill_zeros(status)
        self._run_follow_ups(run, arena, self._enqueue_plan(run, arena))
        run.flag = run.download_status()[0] if self._reads_flag else 0
        return run

    def _enqueue_plan(self, run: PipelineRun, arena: Arena) -> tuple[Any, Any]:
        """Allocate the workspace, enqueue the launches, and return the events before and after them."""
        device, plan, buffers, first_launch_index = self._device, self.plan, run.buffers, len(run.launches)
        missing = {
            name: size for name, size in plan.workspace.items() if name not in buffers or buffers[name].nbytes < size
        }
        if plan.low_memory_fallback:
            arena.check_memory_limit(sum(missing.values()))
        for name, size in missing.items():
            buffers[name] = arena.allocate_buffer(name, size)
        for name, table in plan.tables.items():
            buffers[name] = arena.allocate_buffer(name, table.nbytes)
            device.upload(buffers[name], table)
        if not plan.is_validation_only:
            run.main, run.route = self._steps[len(plan.before)], plan.route
        for step in self._steps:
            run.launches.append((step, step.pack_arguments(device, buffers)))
            if step.note:
                diagnostics.emit_note(step.note)
        start = device.record_event()
        run.enqueue(first_launch_index)
        return start, device.record_event()

    def _run_follow_ups(self, run: PipelineRun, arena: Arena, events: tuple[Any, Any]) -> None:
        # Consecutive inputs usually need the same follow-up, so enqueue the previous one now to keep the device busy.
        successor, launch_count = self._last_follow_up, len(run.launches)
        early_events = (
            successor._enqueue_plan(run, arena) if successor and successor.plan.may_run_speculatively else None
        )
        run.kernel_ms += self._device.get_elapsed_ms(*events)
        follow_up = self.plan.follow_up and self.plan.follow_up(run.download_status(out_of_order=bool(early_events)))
        if not follow_up:
            return
        if not successor or successor.plan is not follow_up:
            del run.launches[launch_count:]
            successor, early_events = self._compile_follow_up(follow_up, run), None
            self._last_follow_up = successor
        try:
            follow_up_events = early_events or successor._enqueue_plan(run, arena)
        except OutOfDeviceMemoryError:
            if not follow_up.low_memory_fallback:
                raise
            successor = self._compile_follow_up(follow_up.low_memory_fallback(), run)
            follow_up_events = successor._enqueue_plan(run, arena)
        successor._run_follow_ups(run, arena, follow_up_events)

    def _compile_follow_up(self, plan: Plan, run: PipelineRun) -> "Pipeline":
        start_time = time.perf_counter()
        pipeline = Pipeline(self._device, plan)
        run.compile_ms += (time.perf_counter() - start_time) * 1e3
        return pipeline
