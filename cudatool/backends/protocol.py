"""This module defines the device interface that both the GPU and the simulator implement."""

from collections.abc import Collection, Hashable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from cudatool.backends.program import Program
from cudatool.core.arrays import Array, ArraySpec
from cudatool.core.geometry import DeviceLimits, Dim3

STAGING_BYTES = 2 << 20


class Buffer(NamedTuple):
    """A range of device memory."""

    address: int
    nbytes: int


@dataclass(frozen=True)
class CompiledKernel:
    """A compiled kernel."""

    program: Program
    handle: Any
    max_threads: int
    registers: int | None = None
    shared_bytes: int | None = None
    binary: bytes = b""
    symbol: str = ""
    """The kernel's symbol name in `binary`."""


class TensorMapLayout(NamedTuple):
    """The layout of a stack of matrices and of the box that TMA copies from it. The fastest axis comes first."""

    dtype: str
    extents: tuple[int, int, int]
    pitch_bytes: int
    box: tuple[int, int]
    swizzle_bytes: int


class DeviceStream(Protocol):
    """A stream whose operations run in order. `download` blocks until its copy is complete."""

    def copy(self, target: Buffer, source: Buffer) -> None: ...

    def download(self, buffer: Buffer, array: Array) -> None: ...

    def fill_zeros(self, buffer: Buffer) -> None: ...

    def poison(self, buffer: Buffer, byte: int) -> None:
        """Fill `buffer` with `byte`, so that elements that no kernel writes can be detected."""

    def check_written(self, buffer: Buffer, spec: ArraySpec) -> None:
        """Raise `UnwrittenOutputError` if the device detects that part of a poisoned buffer was not written."""

    def launch(
        self,
        function: CompiledKernel,
        grid: Dim3,
        block: Dim3,
        arguments: bytes,
        shared_bytes: int,
        buffers: Mapping[str, Buffer],
    ) -> None:
        """Enqueue a kernel with `shared_bytes` of dynamic shared memory.

        `arguments` is packed like a C struct, and its pointers point into `buffers`.
        """

    def record_event(self) -> Any:
        """Return an event that marks the current position in the stream."""

    def get_elapsed_ms(self, start: Any, end: Any) -> float:
        """Wait for the event `end`, and return the time since the event `start`."""


class Device(DeviceStream, Hashable, Protocol):
    """A default stream, together with a memory allocator and a compiler."""

    kind: str
    """The name of this type of device in reports. Code branches on the capabilities below instead."""
    selector: str
    """The value of `--device` that selects this device."""
    is_simulated: bool
    """It runs on the CPU, so its times do not measure a GPU, and it has none of the methods of `Gpu`."""
    has_host_memory: bool
    """Other libraries see its buffers as CPU memory."""
    checks_memory: bool
    """It detects out-of-bounds accesses and uninitialized output by itself."""
    index: int
    name: str
    limits: DeviceLimits

    def activate(self) -> AbstractContextManager[None]:
        """Lock the device and make its context current. Other methods require this unless they state otherwise."""

    def acquire_staging_buffer(self) -> AbstractContextManager[Array]:
        """Yield `STAGING_BYTES` of pinned host memory.

        A helper of the thread that is inside `activate` may call this, and may copy inside the `with` block.
        """

    def set_work_estimate(self, access_count: int, run_count: int) -> None:
        """Announce `run_count` executions of about `access_count` memory accesses each, for a slow device."""

    def get_free_bytes(self) -> int: ...

    def allocate(self, name: str, nbytes: int, release_cache: bool = False) -> Buffer:
        """Allocate a buffer that error messages call `name`. With `release_cache`, release cached buffers before
        growing.
        """

    def free(self, buffer: Buffer, was_exported: bool = False) -> None:
        """Free `buffer`, at any time and without `activate`. With `was_exported`, another library may still be using
        it.
        """

    def get_export_address(self, address: int) -> int:
        """Translate `address` for other libraries in this process. This does not require `activate`."""

    def synchronize(self) -> None:
        """Wait for all streams, including those of other libraries."""

    def upload(self, buffer: Buffer, array: Array) -> None:
        """Copy `array` to `buffer`, which may be part of an allocation. Return when `array` can be reused."""

    def download_out_of_order(self, buffer: Buffer, array: Array) -> None:
        """Download `buffer` without waiting for enqueued operations."""

    def precompile(self, programs: Collection[Program]) -> None:
        """Announce built-in programs that will probably be passed to `compile`."""

    def compile(self, program: Program) -> CompiledKernel: ...

    def get_tensor_map(self, address: int, tiling: TensorMapLayout) -> int:
        """Return the device address of a TMA descriptor for the array at `address`."""


class Gpu(Device, Protocol):
    """The additional methods of a physical GPU."""

    l2_bytes: int

    def probe_compiler(self) -> bool:
        """Return whether the selected compiler works. If not, switch to another, or raise `DeviceUnavailableError`."""

    def pin_host_memory(self, array: Array) -> AbstractContextManager[None]:
        """Page-lock `array` if possible, to speed up uploads from it. This does not require `activate`.

        An upload that starts inside `array` must not extend past its end.
        """

    def compute_occupancy(self, function: CompiledKernel, threads: int, shared_bytes: int) -> tuple[float, str]:
        """Return the kernel's theoretical occupancy as a fraction, and the resource that limits it."""

    def release_cached_memory(self) -> None:
        """Return all cached buffers to the driver."""

    def get_versions(self) -> dict[str, str]: ...
