"""This module implements the device protocol for a GPU, through PyCUDA."""

import sys
import threading
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from cudatool.backends.compiler.nvcc import ProbePolicy, Toolkit
from cudatool.backends.cuda import libcuda
from cudatool.backends.cuda.faults import parse_kernel_fault
from cudatool.backends.cuda.installation import Installation
from cudatool.backends.cuda.kernel_loader import KernelLoader
from cudatool.backends.cuda.memory_pool import MemoryPool
from cudatool.backends.cuda.stream import NonBlockingStream
from cudatool.backends.program import Program
from cudatool.backends.protocol import STAGING_BYTES, Buffer, CompiledKernel, TensorMapLayout
from cudatool.core.arrays import Array, ArraySpec, view_bytes
from cudatool.core.errors import DeviceError, DeviceUnavailableError, InputError, KernelFault, OutOfDeviceMemoryError
from cudatool.core.geometry import Dim3, format_version

if TYPE_CHECKING:
    from cudatool.backends.cuda.nvjpeg import Nvjpeg

_SPIN_SECONDS, _MAX_SLEEP_SECONDS = 2e-3, 1e-2
_MAX_TENSOR_MAPS = 1024


class CudaDevice:
    """The `Gpu` at `index`, on its primary context. Raises `DeviceUnavailableError` if it is unusable."""

    kind = "cuda"
    is_simulated = has_host_memory = checks_memory = False

    def __init__(self, index: int) -> None:
        self.index, self.selector, self._has_probed_compiler = index, f"cuda:{index}", False
        gpu, self._toolkit = self._probe_installation("never")  # a probe would nearly double the first run
        import pycuda.driver

        self._driver = driver = pycuda.driver
        try:
            driver.init()
            self._context = driver.Device(index).retain_primary_context()
        except driver.Error as error:
            raise DeviceUnavailableError(f"GPU {index} cannot be used ({error}); see `nvidia-smi`") from None
        self.name, self.l2_bytes = gpu.name, gpu.l2_bytes
        self.limits = replace(gpu.limits, toolkit=self._toolkit.version)
        self._memory_pool = MemoryPool(driver, gpu)
        self._kernel_loader = KernelLoader(driver, self._context, self._toolkit.nvcc, gpu)
        self._tensor_maps: dict[tuple[int, TensorMapLayout], Buffer] = {}
        self._staging_buffers: list[Array] = []
        self._status_stream: NonBlockingStream | None = None
        self._nvjpeg: Nvjpeg | None = None
        self._was_interrupted = False  # Ctrl-C arrived while a kernel was running
        self._last_program: Program | None = None
        self._sticky_error = ""  # a fault in a running kernel makes the context unusable
        self._printf_redirection = ExitStack()
        self._lock, self._activation_depth = threading.RLock(), 0

    def _probe_installation(self, policy: ProbePolicy) -> tuple[libcuda.DeviceProperties, Toolkit]:
        self._installation = installation = Installation(self.index, probe_policy=policy)
        if problem := next(installation.iter_problems(), None):
            raise DeviceUnavailableError(str(problem))
        assert installation.gpu and installation.toolkit
        return installation.gpu, installation.toolkit

    def probe_compiler(self) -> bool:
        if self._has_probed_compiler:
            return True
        previous, self._toolkit, self._has_probed_compiler = self._toolkit, self._probe_installation("once")[1], True
        self._kernel_loader.nvcc, self.limits = self._toolkit.nvcc, replace(self.limits, toolkit=self._toolkit.version)
        return self._toolkit == previous

    def activate(self) -> "CudaDevice":
        return self

    def __enter__(self) -> None:
        self._lock.acquire()
        try:
            self._context.push()
        except BaseException as error:
            self._lock.release()
            raise self._translate_error(error) from None
        self._last_program, self._was_interrupted, self._activation_depth = None, False, self._activation_depth + 1

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        try:
            if self._memory_pool.needs_trim and not self._was_interrupted:
                self._memory_pool.trim()
        finally:
            self._activation_depth -= 1
            self._printf_redirection.close()
            translated_error = self._translate_error(error) if isinstance(error, self._driver.Error) else None
            self._context.pop()  # a context left pushed aborts the process at exit
            self._lock.release()
        if translated_error:
            raise translated_error from None

    def _translate_error(self, error: BaseException) -> BaseException:
        """Convert a PyCUDA error to a cudatool error, and return any other error unchanged."""
        if isinstance(error, self._driver.MemoryError):
            return OutOfDeviceMemoryError(f"out of GPU memory ({error})")
        if not isinstance(error, self._driver.Error):
            return error
        program = self._last_program
        if program and program.is_user_kernel and (fault := parse_kernel_fault(program, str(error))):
            if fault.kind != "launch":
                self._sticky_error = f". Since {program.entry} {fault.message}, only a new process can use it"
            return KernelFault(fault)
        context = f" after launching {program.entry}" if program else ""
        return DeviceError(f"the GPU failed{context}: {error}{self._sticky_error}")

    @contextmanager
    def _push_context(self) -> Iterator[None]:
        """Make the context current on this thread without taking the device lock."""
        self._context.push()
        try:
            yield
        except self._driver.Error as error:
            raise self._translate_error(error) from None
        finally:
            self._context.pop()

    @contextmanager
    def acquire_staging_buffer(self) -> Iterator[Array]:
        with self._push_context():
            try:
                pinned = self._staging_buffers.pop()
            except IndexError:
                pinned = self._driver.pagelocked_empty(STAGING_BYTES, np.uint8)
            try:
                yield pinned
            finally:
                self._staging_buffers.append(pinned)

    @contextmanager
    def pin_host_memory(self, array: Array) -> Iterator[None]:
        with self._push_context():
            is_pinned = libcuda.register_host_memory(array.ctypes.data, array.nbytes)
        try:
            yield
        finally:
            if is_pinned:
                with suppress(DeviceError), self._push_context():
                    libcuda.unregister_host_memory(array.ctypes.data)

    def set_work_estimate(self, access_count: int, run_count: int) -> None:
        pass

    def get_free_bytes(self) -> int:
        return int(self._driver.mem_get_info()[0]) + self._memory_pool.cached_bytes

    def allocate(self, name: str, nbytes: int, release_cache: bool = False) -> Buffer:
        return self._memory_pool.allocate(name, nbytes, release_cache)

    def free(self, buffer: Buffer, was_exported: bool = False) -> None:
        self._memory_pool.free(buffer, was_exported)
        # Release a large result as soon as the user drops it, because there may be no further call.
        should_trim = self._memory_pool.needs_trim and not self._was_interrupted and not sys.is_finalizing()
        if should_trim and self._lock.acquire(blocking=False):
            try:
                if not self._activation_depth:
                    with suppress(DeviceError), self.activate():
                        pass  # `__exit__` trims the pool
            finally:
                self._lock.release()

    def release_cached_memory(self) -> None:
        self._memory_pool.trim(release_all=True)
        if self._nvjpeg:
            self._nvjpeg.free_sessions()

    def jpeg_codec(self) -> "Nvjpeg":
        from cudatool.backends.cuda.nvjpeg import Nvjpeg

        with self._lock:
            self._nvjpeg = self._nvjpeg or Nvjpeg(
                self._installation, self._push_context, lambda: NonBlockingStream(self._driver, self)
            )
        return self._nvjpeg

    def get_export_address(self, address: int) -> int:
        return address

    def synchronize(self) -> None:
        self._context.synchronize()

    def upload(self, buffer: Buffer, array: Array) -> None:
        if array.nbytes:
            self._driver.memcpy_htod(buffer.address, view_bytes(array))

    def download(self, buffer: Buffer, array: Array) -> None:
        if array.nbytes:
            self._driver.memcpy_dtoh(view_bytes(array), buffer.address)

    def download_out_of_order(self, buffer: Buffer, array: Array) -> None:
        self._status_stream = self._status_stream or NonBlockingStream(self._driver, self)
        self._status_stream.download(buffer, array)

    def fill_zeros(self, buffer: Buffer) -> None:
        self.poison(buffer, 0)

    def poison(self, buffer: Buffer, byte: int) -> None:
        # PyCUDA passes the count in 32 bits.
        for start in range(0, buffer.nbytes, 2**31):
            self._driver.memset_d8(buffer.address + start, byte, min(2**31, buffer.nbytes - start))

    def check_written(self, buffer: Buffer, spec: ArraySpec) -> None:
        pass

    def precompile(self, programs: Collection[Program]) -> None:
        self._kernel_loader.precompile(programs)

    def compile(self, program: Program) -> CompiledKernel:
        try:
            return self._kernel_loader.get_function(program)
        except (DeviceUnavailableError, InputError):
            if self.probe_compiler():
                raise
        return self._kernel_loader.get_function(program)

    def launch(
        self,
        function: CompiledKernel,
        grid: Dim3,
        block: Dim3,
        arguments: bytes,
        shared_bytes: int,
        buffers: Mapping[str, Buffer],
    ) -> None:
        self._last_program = program = function.program
        if program.is_user_kernel:
            self._printf_redirection.close()
            self._printf_redirection.enter_context(libcuda.redirect_printf_to_stderr())  # stdout may carry data
        for name in program.variables:
            self.copy(function.handle.variables[name], buffers[name])
        if shared_bytes:
            function.handle.set_attribute(self._driver.function_attribute.MAX_DYNAMIC_SHARED_SIZE_BYTES, shared_bytes)
        # All public launch methods end in this call, but would pack the arguments again.
        function.handle._launch_kernel(grid, block, arguments, shared_bytes, None)
        for name in program.variables:
            self.copy(buffers[name], function.handle.variables[name])

    def get_tensor_map(self, address: int, tiling: TensorMapLayout) -> int:
        """Return the address of a TMA descriptor, from a least-recently-used cache on the device."""
        if not (buffer := self._tensor_maps.pop((address, tiling), None)):
            encoded = libcuda.encode_tensor_map(address, tiling)
            is_full = len(self._tensor_maps) >= _MAX_TENSOR_MAPS
            oldest = self._tensor_maps.pop(next(iter(self._tensor_maps))) if is_full else None
            buffer = oldest or self.allocate("a tensor map", len(encoded))
            self._driver.memcpy_htod(buffer.address, encoded)
        self._tensor_maps[address, tiling] = buffer
        return buffer.address

    def record_event(self) -> Any:
        return self._driver.Event().record()

    def get_elapsed_ms(self, start: Any, end: Any) -> float:
        # Poll, because a blocking wait in the driver would delay Ctrl-C until the kernel ends.
        start_time, self._was_interrupted = time.perf_counter(), True
        while not end.query():
            if (elapsed := time.perf_counter() - start_time) > _SPIN_SECONDS:
                time.sleep(min(elapsed / 20, _MAX_SLEEP_SECONDS))
        self._was_interrupted = False
        return float(end.time_since(start))

    def copy(self, target: Buffer, source: Buffer) -> None:
        if source.nbytes:
            self._driver.memcpy_dtod_async(target.address, source.address, source.nbytes)

    def compute_occupancy(self, function: CompiledKernel, threads: int, shared_bytes: int) -> tuple[float, str]:
        return libcuda.compute_occupancy(function, threads, shared_bytes, self._installation.index)

    def get_versions(self) -> dict[str, str]:
        import pycuda

        return {
            "driver": libcuda.get_driver_version(),
            "cuda": format_version(self._installation.cuda_version),
            "nvcc": format_version(self._toolkit.version),
            "pycuda": pycuda.VERSION_TEXT,
        }
