"""Defines the messages between a worker process and its thread in the parent, and the channel that carries them.

The thread sends a chunk, which is a sequence of `BatchItem`. The worker sends any number of `DeviceRequest`, each of
which the thread answers with a `DeviceResponse`, and finally a `ChunkResult`. Messages are pickled through a socket.
Pixels and JPEG bytes go through shared memory, and a message holds only their `SharedArray`.
"""

import mmap
import pickle
import socket
from typing import Any, NamedTuple

import numpy as np

from cudatool.backends.jpeg_codec import JpegLayout, JpegSettings
from cudatool.batch.job_runner import JobResult
from cudatool.core.arrays import Array, DType
from cudatool.core.diagnostics import Level
from cudatool.core.geometry import Shape
from cudatool.core.report import Report
from cudatool.execution.hyperstack import VolumeLayout

SHARED_BUFFER_BYTES = 192 << 20  # a page uses memory only once it is touched


class SharedArray(NamedTuple):
    """The location of an array in a `SharedBuffer`."""

    offset: int
    shape: Shape
    dtype: DType


class DeviceTask(NamedTuple):
    """The computation of a request. Files with equal tasks can share a request."""

    pickled_problem: bytes
    volume_layout: VolumeLayout | None
    jpeg_format: tuple[JpegLayout, JpegSettings] | None
    """How to decode the inputs and encode the results, which are then JPEG bytes. With None, both are pixels."""


class DeviceRequest(NamedTuple):
    """Asks the parent to run `task` on each of `inputs`, and to fill in the corresponding report."""

    task: DeviceTask
    inputs: list[SharedArray]
    scalars: list[Array]
    """The second operand, if it is a number. The parent already has one that is a file."""
    reports: list[Report]


DeviceResponse = list[tuple[SharedArray, Report]]
"""The result and report of each input, up to the first one that the parent could not process."""


class ChunkResult(NamedTuple):
    """The outcome of a chunk."""

    results: dict[int, JobResult]
    """By index in the chunk. The thread itself runs the job of an item that has no entry."""
    messages: list[tuple[Level, str]]
    """The notes and warnings of the jobs."""


class SharedBuffer:
    """Memory that holds the arrays of one message. It must be created before the fork."""

    def __init__(self) -> None:
        self.memory = np.frombuffer(mmap.mmap(-1, SHARED_BUFFER_BYTES), np.uint8)
        self._used_bytes = 0

    def clear(self) -> None:
        """Start a new message."""
        self._used_bytes = 0

    def can_write(self, array: Array) -> bool:
        """Return whether `array` fits after the arrays that the message already has."""
        return self._used_bytes + array.nbytes <= SHARED_BUFFER_BYTES

    def write_array(self, array: Array) -> SharedArray:
        """Append a copy of `array`, in C order and native byte order."""
        location = SharedArray(self._used_bytes, array.shape, array.dtype.newbyteorder("="))
        np.copyto(self.get_array(location), array)
        self._used_bytes += array.nbytes
        return location

    def get_array(self, location: SharedArray) -> Array:
        """Return a view, which the next message overwrites."""
        return np.ndarray(location.shape, location.dtype, self.memory, location.offset)


class SharedBuffers(NamedTuple):
    """The two shared buffers of a worker that uses the parent's device."""

    request: SharedBuffer
    response: SharedBuffer


class Channel:
    """One end of a socket pair that carries pickled messages."""

    def __init__(self, connection: socket.socket) -> None:
        self._socket, self._reader = connection, connection.makefile("rb")

    def send(self, message: object) -> None:
        """Send `message`. Raises `OSError` if the other end is closed."""
        self._socket.sendall(pickle.dumps(message))

    def receive(self) -> Any:
        """Wait for a message. Raises `EOFError` or `OSError` if the other end is closed."""
        try:
            return pickle.load(self._reader)
        except pickle.UnpicklingError:  # the message is truncated
            raise EOFError from None

    def shutdown(self) -> None:
        """End the stream at both ends, although later workers have inherited this socket."""
        self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        """Close this process's file descriptor."""
        self._reader.close()
        self._socket.close()
