"""Wraps a non-blocking CUDA stream, whose work does not wait for the default stream."""

from typing import Any

from cudatool.backends.cuda import libcuda
from cudatool.backends.protocol import Buffer, Device
from cudatool.core.arrays import Array, view_bytes


class NonBlockingStream:
    """A stream for one thread. It needs the context to be current, but not the lock of the device's `activate`."""

    def __init__(self, driver: Any, device: Device) -> None:
        """Create the stream. `driver` is the module `pycuda.driver`."""
        self._driver, self._device, self._stream = driver, device, driver.Stream(libcuda.NON_BLOCKING)
        self.handle: int = self._stream.handle

    def synchronize(self) -> None:
        """Wait for the stream, with the GIL released."""
        self._stream.synchronize()

    def copy_rows(
        self,
        target_address: int,
        target_pitch: int,
        source_address: int,
        source_pitch: int,
        *,
        row_bytes: int,
        row_count: int,
    ) -> None:
        """Copy `row_count` rows of `row_bytes` within device memory. A pitch is the distance between rows in bytes."""
        copy = self._driver.Memcpy2D()
        copy.set_src_device(source_address)
        copy.set_dst_device(target_address)
        copy.src_pitch, copy.dst_pitch = source_pitch, target_pitch
        copy.width_in_bytes, copy.height = row_bytes, row_count
        copy(self._stream)

    def download(self, buffer: Buffer, array: Array) -> None:
        """Copy `buffer`, which holds at most `STAGING_BYTES`, to `array`, and wait for the copy."""
        with self._device.acquire_staging_buffer() as pinned:
            self._driver.memcpy_dtoh_async(pinned[: array.nbytes], buffer.address, self._stream)
            self.synchronize()
            view_bytes(array)[:] = pinned[: array.nbytes]
