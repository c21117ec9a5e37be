"""Uploads the arguments of a user kernel, launches it, and reads back its arrays."""

import statistics
from collections.abc import Mapping

import numpy as np

from cudatool.backends.array import Arena, DeviceArray
from cudatool.backends.guard_zones import GuardedAllocator, needs_guard_zones
from cudatool.backends.pipeline import CompiledLaunch
from cudatool.backends.plan import Argument, Launch, Pointer
from cudatool.backends.program import Program
from cudatool.core.arrays import Array, format_index, view_bytes
from cudatool.core.errors import UnwrittenOutputError
from cudatool.core.report import StageTimings
from cudatool.execution.device_resident import prepare_device_input
from cudatool.execution.kernel_launch import get_poison_byte
from cudatool.execution.launch.request import LaunchRequest
from cudatool.execution.launch.values import ArgumentValue
from cudatool.frontend.reflection import CType


class Launcher:
    """Holds the device buffers of one launch. Use it only while the device's context is active."""

    def __init__(
        self,
        arena: Arena,
        program: Program,
        types: Mapping[str, CType],
        values: Mapping[str, ArgumentValue],
        ms: StageTimings,
    ) -> None:
        self._arena, self._device, self._program, self._ms = arena, arena.device, program, ms
        self._types, self._values, self._guards = types, values, GuardedAllocator(arena)
        allocate = self._guards.allocate_buffer if needs_guard_zones(arena) else arena.allocate_buffer
        # Each repetition starts from these values, so the kernel writes to copies of them in `_buffers`.
        self._initial_arrays = {
            name: prepare_device_input(arena, value.array, name, types[name].dtype, ms)
            for name, value in values.items()
            if types[name].is_pointer or name in program.variables
        }
        self._buffers = {name: allocate(name, array.spec.nbytes) for name, array in self._initial_arrays.items()}

    def run(self, request: LaunchRequest) -> None:
        """Compile and launch the kernel, and record its time. With `request.repeat`, the first launch is a warm-up."""
        arguments = tuple(map(self._encode_argument, self._program.parameters))
        launch = Launch(self._program, request.grid, request.block, arguments, request.shared_bytes)
        with self._ms.time_stage("compile"):
            step = CompiledLaunch(self._device, launch)
        self._ms.kernel = self._time_launch(step)
        if request.repeat:  # A new `CompiledLaunch` resets the `__device__` variables.
            steps = (CompiledLaunch(self._device, launch) for _ in range(request.repeat))
            self._ms.kernel = statistics.median(self._time_launch(step) for step in steps)

    def _encode_argument(self, name: str) -> Argument:
        ctype = self._types[name]
        if ctype.is_pointer:
            return Pointer(name)
        return view_bytes(np.asarray(self._values[name].array)).view(f"V{ctype.alignment}")

    def _time_launch(self, step: CompiledLaunch) -> float:
        device, buffers = self._device, self._buffers
        arguments = step.pack_arguments(device, buffers)
        for name, initial_array in self._initial_arrays.items():
            device.copy(buffers[name], initial_array.buffer)
            if self._values[name].is_uninitialized and initial_array.spec.size:
                device.poison(buffers[name], get_poison_byte(initial_array.dtype))
        start = device.record_event()
        device.launch(step.function, step.grid, step.block, arguments, step.shared_bytes, buffers)
        elapsed_ms = device.get_elapsed_ms(start, device.record_event())
        device.synchronize()  # This flushes the kernel's `printf` output.
        element_sizes = {name: ctype.element_bytes for name, ctype in self._types.items()}
        self._guards.check_zones(self._program, {}, element_sizes)
        return elapsed_ms

    @property
    def array_names(self) -> list[str]:
        return list(self._buffers)

    def download_array(self, name: str) -> Array:
        """Return a host copy of the array `name` after the launch."""
        values = np.empty((initial_array := self._initial_arrays[name]).shape, initial_array.dtype)
        with self._ms.time_stage("download"):
            self._device.download(self._buffers[name], values)
        return values

    def copy_array(self, name: str) -> DeviceArray:
        """Return a device copy of the array `name` that outlives the arena."""
        result = self._arena.allocate_array(name, self._initial_arrays[name].spec)
        self._device.copy(result.buffer, self._buffers[name])
        self._device.synchronize()
        return self._arena.detach_array(result)

    def describe_unwritten(self, name: str) -> str | None:
        """Describe the elements of an `empty:` array that the kernel did not write, or return None."""
        spec, buffer = self._initial_arrays[name].spec, self._buffers[name]
        if not (self._values[name].is_uninitialized and spec.size):
            return None
        try:
            self._device.check_written(buffer, spec)
        except UnwrittenOutputError as error:
            return str(error).removeprefix(f"{self._program.entry}: ").replace("the output", name)
        # A GPU reveals unwritten elements only by their poison value, which a narrow integer can equal by chance.
        if not self._device.checks_memory and (spec.dtype.kind == "f" or spec.dtype.itemsize >= 4):
            is_poison_byte = view_bytes(self.download_array(name)) == get_poison_byte(spec.dtype)
            unwritten = is_poison_byte.reshape(spec.size, -1).all(axis=1)
            if unwritten.any():
                index = format_index(int(unwritten.argmax()), spec.shape)
                return f"{unwritten.sum():,} of {spec.size:,} values of {name} were never written, first at {index}"
        return None
