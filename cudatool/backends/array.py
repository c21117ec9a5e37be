"""This module defines arrays in device memory, and the arena that allocates them."""

from collections.abc import Collection
from typing import Any, Self

import numpy as np

from cudatool.backends import dlpack
from cudatool.backends.protocol import Buffer, Device
from cudatool.core.arrays import Array, ArraySpec, compute_c_strides, format_bytes, normalize_strides
from cudatool.core.errors import OutOfDeviceMemoryError
from cudatool.core.geometry import Shape
from cudatool.core.regions import Region, get_region_shape

ALIGNMENT = 256


class Allocation:
    """A device buffer that is freed with the last array that references it, unless an arena frees it first."""

    def __init__(self, device: Device, buffer: Buffer) -> None:
        self._device, self._buffers, self.nbytes = device, [buffer], buffer.nbytes
        self.is_exported = False
        """Another library has received its address, and may use it on any stream."""

    def free(self) -> None:
        if self._buffers:
            self._device.free(self._buffers.pop(), self.is_exported)

    __del__ = free


class DeviceArray:
    """An array in device memory, which `owner` keeps alive.

    `strides` is in bytes, or None if the array is C-contiguous, as every array returned to users is.
    """

    def __init__(
        self,
        device: Device,
        address: int,
        spec: ArraySpec,
        owner: Any,
        strides: Shape | None = None,
        is_read_only: bool = False,
    ) -> None:
        self.device, self.address, self.spec, self.owner, self.strides = device, address, spec, owner, strides
        self.shape, self.dtype, self.buffer = spec.shape, spec.dtype, Buffer(address, spec.nbytes)
        self.is_read_only = is_read_only

    @property
    def is_kernel_compatible(self) -> bool:
        """Whether the array is C-contiguous, aligned and writable (a user kernel may write to its inputs)."""
        return self.strides is None and self.address % ALIGNMENT == 0 and not self.is_read_only

    def create_reshaped_view(self, shape: Shape) -> "DeviceArray":
        assert self.strides is None
        if shape == self.shape:
            return self
        return DeviceArray(self.device, self.address, ArraySpec(shape, self.dtype), self.owner)

    def view_region(self, region: Region) -> "DeviceArray":
        """Return a view of `region`."""
        strides = self.strides or compute_c_strides(self.spec)
        start = self.address + sum(span.start * stride for span, stride in zip(region, strides, strict=True))
        spec = ArraySpec(get_region_shape(region), self.dtype)
        return DeviceArray(self.device, start, spec, self.owner, normalize_strides(spec, strides))

    def apply_orientation(self, swap_axes: bool, reversed_axes: Collection[int]) -> "DeviceArray":
        """Return a view with the first two axes swapped if `swap_axes`, and then `reversed_axes` reversed."""
        axes, start = list(zip(self.shape, self.strides or compute_c_strides(self.spec), strict=True)), self.address
        axes[:2] = axes[1::-1] if swap_axes else axes[:2]
        for axis in reversed_axes:
            extent, stride = axes[axis]
            axes[axis], start = (extent, -stride), start + (extent - 1) * stride
        shape, strides = zip(*axes, strict=True)
        spec = ArraySpec(shape, self.dtype)
        return DeviceArray(self.device, start, spec, self.owner, normalize_strides(spec, strides))

    def wait_for_consumers(self) -> None:
        """Synchronize the device if another library may be using this memory."""
        if getattr(self.owner, "is_exported", False):
            self.device.synchronize()

    def get(self) -> Array:
        """Return a copy of the array in host memory."""
        assert self.strides is None
        values = np.empty(self.shape, self.dtype)
        with self.device.activate():
            self.wait_for_consumers()
            self.device.download(self.buffer, values)
        return values

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("copy=False is not supported, because a device array must be copied to the host")
        return np.asarray(self.get(), dtype)

    def _export_interface(self) -> dict[str, Any]:
        """Return the array interface. No work on the array is pending, so the consumer needs no synchronization."""
        self.owner.is_exported = True
        address = self.device.get_export_address(self.address)
        return {"shape": self.shape, "typestr": self.dtype.str, "data": (address, False), "strides": None, "version": 3}

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self.device.has_host_memory:
            raise AttributeError("an array on the simulator is not in GPU memory")
        return self._export_interface() | {"stream": None} | ({} if self.spec.size else {"data": (0, False)})

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.CPU if self.device.has_host_memory else dlpack.CUDA, self.device.index

    def __dlpack__(
        self, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: bool | None = None
    ) -> Any:
        if dl_device is not None and tuple(dl_device) != (current_device := self.__dlpack_device__()):
            if dl_device[0] != dlpack.CPU or copy is False:
                raise BufferError(
                    f"dl_device is {tuple(dl_device)}, but the array is on DLPack device {current_device}"
                )
            capsule = self.get().__dlpack__(max_version=max_version)
            dlpack.set_copied_flag(capsule)
            return capsule
        exported = self
        if copy:
            with self.device.activate():
                self.wait_for_consumers()
                exported = Arena(self.device).allocate_array("a copy", self.spec)
                self.device.copy(exported.buffer, self.buffer)
                self.device.synchronize()
        capsule = dlpack.create_capsule(exported._export_interface(), exported, self.__dlpack_device__(), max_version)
        if copy:
            dlpack.set_copied_flag(capsule)
        return capsule

    def __repr__(self) -> str:
        return f"<DeviceArray {self.spec} on {self.device.name}>"


class Arena:
    """The device allocations of one job. Leaving the `with` block frees those that were not passed to `detach_array`.

    `limit` caps their total size in bytes, and `limit_name` names that cap in error messages.
    """

    def __init__(self, device: Device, limit: int | None = None, limit_name: str = "--max-memory") -> None:
        self.device, self._limit, self._limit_name = device, limit, limit_name
        self._allocations: list[Allocation] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.free()

    def check_memory_limit(self, nbytes: int) -> None:
        """Raise `OutOfDeviceMemoryError` if allocating `nbytes` more would exceed the limit."""
        if self._limit is None:
            return
        if (required_bytes := nbytes + sum(allocation.nbytes for allocation in self._allocations)) > self._limit:
            raise OutOfDeviceMemoryError(
                f"it needs at least {format_bytes(required_bytes)}, "
                f"but {self._limit_name} allows {format_bytes(self._limit)}"
            )

    def allocate_buffer(self, name: str, nbytes: int) -> Buffer:
        """Allocate a buffer. `name` identifies it in error messages."""
        if self._limit is not None:
            self.check_memory_limit(nbytes)
        buffer = self.device.allocate(name, nbytes, self._limit is not None)
        self._allocations.append(Allocation(self.device, buffer))
        return buffer

    def allocate_array(self, name: str, spec: ArraySpec) -> DeviceArray:
        """Allocate an uninitialized array."""
        return DeviceArray(self.device, self.allocate_buffer(name, spec.nbytes).address, spec, self._allocations[-1])

    def detach_array(self, array: DeviceArray) -> DeviceArray:
        """Transfer ownership of `array` to the caller, so that it outlives the arena, and return it."""
        self._allocations.remove(array.owner)
        return array

    def free(self, retained_arrays: Collection[DeviceArray] = ()) -> None:
        """Free every allocation except those of the arrays in `retained_arrays`."""
        allocations, self._allocations = self._allocations, [array.owner for array in retained_arrays]
        for allocation in allocations:
            if allocation not in self._allocations:
                allocation.free()
