"""Binds nvJPEG, NVIDIA's JPEG library, through ctypes, which releases the GIL during each call.

Threads may share its handle, but not its states. So each thread acquires a session, which has states and a stream.
"""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from ctypes import byref, c_int, c_size_t, c_void_p
from functools import lru_cache
from pathlib import Path

import numpy as np

from cudatool.backends.cuda import libcuda
from cudatool.backends.cuda.installation import MIN_CUDA_13_ARCHITECTURE, Installation
from cudatool.backends.cuda.stream import NonBlockingStream
from cudatool.backends.discovery import NVJPEG_WHEEL_DIRECTORY, iter_toolkit_libraries, iter_wheel_libraries
from cudatool.backends.jpeg_codec import JpegSettings, UnsupportedJpegError
from cudatool.backends.lazy_pool import LazyPool
from cudatool.core.arrays import Array
from cudatool.core.errors import DeviceError, DeviceUnavailableError, OutOfDeviceMemoryError
from cudatool.core.geometry import Shape, round_up

_MAX_SESSIONS = 8  # more are no faster, and each adds to the startup and exit time
_PINNED_BYTES = 4 << 20  # a copy to pageable memory blocks the driver for every thread
# From nvjpeg.h.
_STRICT, _INTERPOLATES_CHROMA = 1 << 2, 1 << 5  # as libjpeg does
_LUMA, _INTERLEAVED_RGB = 2, 5
_SAMPLINGS, _SAMPLING_GRAY = {(1, 1): 0, (2, 1): 1, (2, 2): 2, (1, 2): 3}, 6
_MINOR_VERSION = 1  # from libraryPropertyType
_GRAY_PITCH_ALIGNMENT = 8  # some versions of nvjpegEncodeYUV reject any other pitch
_ALLOCATOR_FAILURE = 5
_UNSUPPORTED_REASONS = {
    **dict.fromkeys((2, 4, 9), "nvJPEG does not support its coding"),
    **dict.fromkeys((3, 10), "nvJPEG reports that it is corrupt"),
}


def find_library(installation: Installation) -> Path | None:
    """Return the first nvJPEG that the driver and the GPU support: from `setup`, another wheel, or a toolkit."""
    needs_cuda_12 = installation.gpu and installation.gpu.limits.architecture < MIN_CUDA_13_ARCHITECTURE
    max_major = 12 if needs_cuda_12 else (*installation.cuda_version, 99)[0]
    paths = (*iter_wheel_libraries("nvjpeg", NVJPEG_WHEEL_DIRECTORY), *iter_toolkit_libraries("nvjpeg"))
    return next((path for path in paths if int(path.suffix[1:]) <= max_major and _is_supported(path)), None)


def _is_supported(library: Path) -> bool:
    """Versions before 12.1 lack `_INTERPOLATES_CHROMA`, without which the pixels differ from libjpeg's."""
    if (major := int(library.suffix[1:])) != 12:
        return major > 12
    ctypes.CDLL(str(library)).nvjpegGetProperty(_MINOR_VERSION, byref(minor := c_int()))
    return minor.value >= 1


class _Image(ctypes.Structure):
    _fields_ = (("channels", c_void_p * 4), ("pitches", c_size_t * 4))


@lru_cache(256)
def _get_image_pointer(address: int, pitch: int) -> object:
    return byref(_Image((address,), (pitch,)))


class _Library:
    def __init__(self, path: Path) -> None:
        self._library = ctypes.CDLL(str(path))
        # This call keeps the GIL, because it takes less time than reacquiring the GIL would.
        self._library.nvjpegGetImageInfo = ctypes.PyDLL(str(path)).nvjpegGetImageInfo  # type: ignore[attr-defined]

    def __call__(self, name: str, *arguments: object) -> None:
        if not (status := getattr(self._library, f"nvjpeg{name}")(*arguments)):
            return
        if status == _ALLOCATOR_FAILURE:
            raise OutOfDeviceMemoryError("out of GPU memory in nvJPEG; use a smaller --jobs, or --codec cpu")
        if status in _UNSUPPORTED_REASONS:
            raise UnsupportedJpegError(_UNSUPPORTED_REASONS[status])
        raise DeviceError(f"nvjpeg{name} failed with status {status}; use --codec cpu")


class _Session:
    """A `JpegSession` that creates its nvJPEG states on first use, and again after `free_states`."""

    def __init__(self, call: _Library, handle: c_void_p, stream: NonBlockingStream) -> None:
        self._call, self._handle, self._resources = call, handle, ExitStack()
        self._stream, self._stream_handle = stream, c_void_p(stream.handle)
        self._cols, self._rows, self._ignored, self._length = (c_int * 4)(), (c_int * 4)(), byref(c_int()), c_size_t()
        self._decoder = c_void_p()
        self._pinned: ctypes.Array[ctypes.c_uint8] | None = None
        self._encoders: dict[tuple[int, int], tuple[c_void_p, c_void_p]] = {}
        self._padded_memory, self._padded_address, self._padded_bytes = ExitStack(), 0, 0

    def free_states(self) -> None:
        self._stream.synchronize()
        self._decoder, self._pinned = c_void_p(), None
        self._encoders.clear()
        self._padded_bytes = 0
        self._padded_memory.close()
        self._resources.close()

    def _create_object(self, type_name: str, *arguments: object) -> c_void_p:
        self._call(f"{type_name}Create", self._handle, byref(handle := c_void_p()), *arguments)
        self._resources.callback(self._call, f"{type_name}Destroy", handle)
        return handle

    def get_decoder(self) -> c_void_p:
        self._decoder = self._decoder or self._create_object("JpegState")
        return self._decoder

    def decode(self, content: bytes | memoryview, address: int, shape: Shape) -> None:
        data = content if isinstance(content, bytes) else byref(ctypes.c_char.from_buffer(content))
        call, handle, length = self._call, self._handle, c_size_t(len(content))
        call("GetImageInfo", handle, data, length, self._ignored, self._ignored, self._cols, self._rows)
        if (self._rows[0], self._cols[0]) != shape[:2]:  # nvJPEG would write out of bounds
            raise UnsupportedJpegError("nvJPEG reads a different image size from its header")
        layout, image = _INTERLEAVED_RGB if shape[2] == 3 else _LUMA, _get_image_pointer(address, shape[1] * shape[2])
        call("Decode", handle, self.get_decoder(), data, length, layout, image, self._stream_handle)
        self._stream.synchronize()

    def _get_encoder(self, sampling: int, quality: int) -> tuple[c_void_p, c_void_p]:
        if (sampling, quality) not in self._encoders:
            state = self._create_object("EncoderState", self._stream_handle)
            params = self._create_object("EncoderParams", self._stream_handle)
            self._call("EncoderParamsSetSamplingFactors", params, sampling, self._stream_handle)
            self._call("EncoderParamsSetQuality", params, quality, self._stream_handle)
            self._encoders[sampling, quality] = state, params
        return self._encoders[sampling, quality]

    def _copy_with_pitch(self, address: int, rows: int, cols: int, pitch: int) -> int:
        """Return the address of a copy of a gray image whose rows are `pitch` bytes apart.

        The padding repeats the last column, as in libjpeg, because an encoder may include it in the last 8×8 block.
        """
        if rows * pitch > self._padded_bytes:
            self._padded_bytes = 0
            self._padded_memory.close()
            self._padded_address = self._padded_memory.enter_context(libcuda.allocate_memory(rows * pitch))
            self._padded_bytes = rows * pitch
        target = self._padded_address
        self._stream.copy_rows(target, pitch, address, cols, row_bytes=cols, row_count=rows)
        for column in range(cols, pitch):
            self._stream.copy_rows(target + column, pitch, address + cols - 1, cols, row_bytes=1, row_count=rows)
        return target

    def encode(self, address: int, shape: Shape, settings: JpegSettings) -> Array:
        rows, cols, channels = shape
        sampling = _SAMPLINGS[settings.subsampling] if channels == 3 else _SAMPLING_GRAY
        state, params = self._get_encoder(sampling, settings.quality)
        pitch = 3 * cols if channels == 3 else round_up(cols, _GRAY_PITCH_ALIGNMENT)
        if pitch != cols * channels:
            address = self._copy_with_pitch(address, rows, cols, pitch)
        name, layout = ("EncodeImage", _INTERLEAVED_RGB) if channels == 3 else ("EncodeYUV", _SAMPLING_GRAY)
        image = _get_image_pointer(address, pitch)
        self._call(name, self._handle, state, params, image, layout, cols, rows, self._stream_handle)
        if self._pinned is None:
            self._pinned = self._resources.enter_context(libcuda.allocate_pinned_memory(_PINNED_BYTES))
        try:
            length = self._retrieve_bitstream(state, self._pinned, _PINNED_BYTES)
            return np.frombuffer(memoryview(self._pinned), np.uint8, length)
        except DeviceError:  # either the JPEG is larger than the pinned buffer, or the next call fails too
            encoded = np.empty(self._retrieve_bitstream(state, None, 0), np.uint8)
            return encoded[: self._retrieve_bitstream(state, c_void_p(encoded.ctypes.data), len(encoded))]

    def _retrieve_bitstream(self, state: c_void_p, target: object, capacity: int) -> int:
        """Copy the JPEG to `target`, unless that is None, and return its length."""
        self._length.value = capacity
        self._call("EncodeRetrieveBitstream", self._handle, state, target, byref(self._length), self._stream_handle)
        self._stream.synchronize()
        return self._length.value


class Nvjpeg:
    """The `JpegCodec` of a GPU. `push_context` makes the GPU's context current for a `with` block."""

    def __init__(
        self,
        installation: Installation,
        push_context: Callable[[], AbstractContextManager[None]],
        create_stream: Callable[[], NonBlockingStream],
    ) -> None:
        if not (path := find_library(installation)):
            raise DeviceUnavailableError(
                "--codec gpu needs NVIDIA's nvJPEG 12.1 or later; run `cudatool setup --codec gpu`"
            )
        call, handle, self._push_context = _Library(path), c_void_p(), push_context
        with push_context():
            call("CreateEx", 0, None, None, _STRICT | _INTERPOLATES_CHROMA, byref(handle))
            sessions = [_Session(call, handle, create_stream()) for _ in range(_MAX_SESSIONS)]
        self._sessions = LazyPool(sessions, self._initialize_session)

    def _initialize_session(self, session: _Session) -> None:
        with self._push_context():
            session.get_decoder()

    @contextmanager
    def acquire_session(self) -> Iterator[_Session]:
        """Wait for a free session, and make the context current."""
        session = self._sessions.acquire()
        try:
            with self._push_context():
                try:
                    yield session
                except BaseException:  # the states may hold a partly processed image
                    session.free_states()
                    raise
        finally:
            self._sessions.release(session)

    def free_sessions(self) -> None:
        """Free the states of all sessions. No job may be running."""
        with self._push_context():
            self._sessions.reset(_Session.free_states)
