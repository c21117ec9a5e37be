"""Provides the simulator as a device. Each launch runs in a new process that maps the buffers."""

import mmap
import os
import subprocess
import sys
import threading
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cudatool.backends.counters import get_profiling_session, was_sampled
from cudatool.backends.memfd import create_memfd
from cudatool.backends.program import Program
from cudatool.backends.protocol import STAGING_BYTES, Buffer, CompiledKernel, TensorMapLayout
from cudatool.backends.subprocess_runner import create_memory_file
from cudatool.core import diagnostics
from cudatool.core.arrays import Array, ArraySpec, format_bytes, format_index, view_bytes
from cudatool.core.errors import DeviceError, InputError, KernelFault, OutOfDeviceMemoryError, UnwrittenOutputError
from cudatool.core.faults import Fault
from cudatool.core.geometry import DeviceLimits, Dim3, check_block, is_grid_within_limits
from cudatool.simulator.build import Executable, build_kernel
from cudatool.simulator.process import run_executable
from cudatool.simulator.toolchain import CompilerError, find_host_compiler
from cudatool.simulator.unsupported import diagnose_compiler_output

# Each buffer lies in the middle of its own slot of the address space, as runtime/one_launch.cpp expects.
_SLOT_BYTES = 1 << 36
_SLOTS = range(256, 1024)

_SECONDS_PER_ACCESS = 1.5e-8
_WARN_ABOVE_SECONDS = 60
_MAX_SHARED_BYTES = 163 << 10


@dataclass(frozen=True)
class _Allocation:
    """Holds a buffer in a memory file that the kernel's process also maps."""

    fd: int
    buffer: Buffer
    data: Array
    is_written: Array
    """One flag for each byte of `data`."""


class SimDevice:
    """Implements the `Device` protocol on the CPU."""

    kind = selector = "sim"
    is_simulated = has_host_memory = checks_memory = True
    index = 0
    name = "simulator"

    def __init__(self) -> None:
        self.limits = DeviceLimits()
        self.memory: dict[int, _Allocation] = {}
        """The allocations, by slot."""
        self._compiler = find_host_compiler()
        self._lock = threading.RLock()
        self._expected_seconds = 0.0
        self._last_entry = ""

    @contextmanager
    def activate(self) -> Iterator[None]:
        with self._lock:
            yield

    @contextmanager
    def acquire_staging_buffer(self) -> Iterator[Array]:
        yield np.empty(STAGING_BYTES, np.uint8)

    def set_work_estimate(self, access_count: int, run_count: int) -> None:
        self._expected_seconds = access_count * _SECONDS_PER_ACCESS
        is_sampled = (profiling := get_profiling_session()) and profiling.may_sample
        if (seconds := self._expected_seconds * run_count) > _WARN_ABOVE_SECONDS and not is_sampled:
            minutes = seconds / 60
            diagnostics.warn(f"simulating this may take about {minutes:,.0f} min; use a smaller input, or --device cpu")

    def get_free_bytes(self) -> int:
        return min(_SLOT_BYTES // 2, os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE) // 2

    def allocate(self, name: str, nbytes: int, release_cache: bool = False) -> Buffer:
        slot = next((slot for slot in _SLOTS if slot not in self.memory), None)
        if nbytes >= self.get_free_bytes() or slot is None:
            raise OutOfDeviceMemoryError(f"the simulator cannot allocate {format_bytes(nbytes)} for {name}")
        fd = create_memfd("cudatool-buffer")
        os.ftruncate(fd, 2 * nbytes + 1)
        mapping = np.frombuffer(mmap.mmap(fd, 0), np.uint8)
        buffer = Buffer(slot * _SLOT_BYTES + _SLOT_BYTES // 2, nbytes)
        self.memory[slot] = _Allocation(fd, buffer, mapping[:nbytes], mapping[nbytes:-1])
        return buffer

    def free(self, buffer: Buffer, was_exported: bool = False) -> None:
        os.close(self.memory.pop(buffer.address // _SLOT_BYTES).fd)

    def get_export_address(self, address: int) -> int:
        allocation, span = self._resolve_address(address, 0)
        return int(allocation.data.ctypes.data + span.start)

    def synchronize(self) -> None:
        pass

    def copy(self, target: Buffer, source: Buffer) -> None:
        allocation, span = self._resolve_address(*source)
        self.upload(target, allocation.data[span])

    def upload(self, buffer: Buffer, array: Array) -> None:
        allocation, span = self._resolve_address(buffer.address, array.nbytes)
        allocation.data[span], allocation.is_written[span] = view_bytes(array), 1

    def download(self, buffer: Buffer, array: Array) -> None:
        allocation, span = self._resolve_address(buffer.address, array.nbytes)
        view_bytes(array)[:] = allocation.data[span]

    def download_out_of_order(self, buffer: Buffer, array: Array) -> None:
        self.download(buffer, array)

    def _resolve_address(self, address: int, nbytes: int) -> tuple[_Allocation, slice]:
        allocation = self.memory[address // _SLOT_BYTES]
        return allocation, slice(start := address - allocation.buffer.address, start + nbytes)

    def check_written(self, buffer: Buffer, spec: ArraySpec) -> None:
        if was_sampled():
            return
        if not (is_written := self.memory[buffer.address // _SLOT_BYTES].is_written[: spec.nbytes]).all():
            is_unwritten = ~is_written.reshape(spec.size, -1).all(axis=1)
            raise UnwrittenOutputError(
                f"{self._last_entry}: {is_unwritten.sum():,} of {spec.size:,} values of the output were never written, "
                f"first at {format_index(int(is_unwritten.argmax()), spec.shape)}"
            )

    def fill_zeros(self, buffer: Buffer) -> None:
        self.upload(buffer, np.zeros(buffer.nbytes, np.uint8))

    def poison(self, buffer: Buffer, byte: int) -> None:
        self.memory[buffer.address // _SLOT_BYTES].is_written[:] = 0

    def precompile(self, programs: Collection[Program]) -> None:
        pass

    def compile(self, program: Program) -> CompiledKernel:
        has_counters = bool(profiling := get_profiling_session())
        if profiling and profiling.on_compile:
            profiling.on_compile(program)
        executables = {has_counters: self._build_executable(program, has_counters)}
        return CompiledKernel(program, executables, self.limits.threads)

    def _build_executable(self, program: Program, has_counters: bool) -> Executable:
        try:
            return build_kernel(program, self._compiler, has_counters)
        except CompilerError as error:
            if program.is_user_kernel and (message := diagnose_compiler_output(str(error))):
                raise InputError(message) from None
            raise program.create_compile_error(self._compiler.name, str(error)) from None

    def launch(
        self,
        function: CompiledKernel,
        grid: Dim3,
        block: Dim3,
        arguments: bytes,
        shared_bytes: int,
        buffers: Mapping[str, Buffer],
    ) -> None:
        self._last_entry = function.program.entry
        check_block(block, self.limits)
        if min(grid) < 1 or not is_grid_within_limits(grid, self.limits):
            raise DeviceError(f"{self._last_entry}: a grid of {grid} is not within 1x1x1 to {self.limits.grid}")
        if shared_bytes > _MAX_SHARED_BYTES:
            message = f"requests {shared_bytes} bytes of shared memory; the limit is {_MAX_SHARED_BYTES} per block"
            raise KernelFault(Fault("launch", message, self._last_entry))
        names = {buffer.address // _SLOT_BYTES: name for name, buffer in reversed(list(buffers.items()))}
        argv = [self._last_entry, f"{grid} {block} {shared_bytes}", arguments.hex()]
        for slot, name in names.items():
            address, nbytes = self.memory[slot].buffer
            argv.append(f"{self.memory[slot].fd} {address:x} {nbytes} {name}")
        if (has_counters := bool(profiling := get_profiling_session())) not in function.handle:
            function.handle[has_counters] = self._build_executable(function.program, has_counters)
        with create_memory_file(b"") as (output_fd, output_path):
            status, result = run_executable(
                function.handle[has_counters],
                argv,
                [self.memory[slot].fd for slot in names],
                extra_hang_seconds=20 * self._expected_seconds / grid.volume,
                stdin=subprocess.DEVNULL,
                stdout=output_fd,
                stderr=output_fd,
            )
            sys.stderr.write(Path(output_path).read_text(errors="replace"))  # Keep `printf` out of the data on stdout.
        for warning in result.warnings:
            diagnostics.warn(str(warning))
        if result.faults or status:
            raise KernelFault(*result.faults or [Fault("crash", f"the simulator ended with status {status}")])
        if profiling:
            profiling.launches += [replace(launch, program=function.program) for launch in result.launches]

    def get_tensor_map(self, address: int, tiling: TensorMapLayout) -> int:
        raise DeviceError("the simulator does not support TMA")

    def record_event(self) -> float:
        return time.perf_counter()

    def get_elapsed_ms(self, start: float, end: float) -> float:
        return (end - start) * 1e3
