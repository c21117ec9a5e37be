"""Defines the interface of a JPEG codec that runs on a GPU."""

from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from cudatool.core.arrays import Array
from cudatool.core.errors import DeviceError
from cudatool.core.geometry import Shape


class JpegLayout(NamedTuple):
    """The shape of a JPEG as stored, and its EXIF orientation: first the axes are swapped, then some are reversed."""

    shape: Shape
    swaps_axes: bool
    reversed_axes: tuple[int, ...]


class JpegSettings(NamedTuple):
    """The parameters of the encoder."""

    quality: int
    subsampling: tuple[int, int]
    """The horizontal and vertical chroma subsampling factors of a color image."""


class UnsupportedJpegError(DeviceError):
    """The codec rejects this image. It is still usable for others."""


class JpegSession(Protocol):
    """A decoder, an encoder and a stream, for one thread. Images are uint8 in C order, rows x columns x 1 or 3."""

    def decode(self, content: bytes | memoryview, address: int, shape: Shape) -> None:
        """Decode `content` to the device memory at `address`, and wait for it. Raises `UnsupportedJpegError`."""

    def encode(self, address: int, shape: Shape, settings: JpegSettings) -> Array:
        """Return the JPEG bytes, which are valid until the session's next use. Raises `UnsupportedJpegError`."""


class JpegCodec(Protocol):
    """A pool of sessions."""

    def acquire_session(self) -> AbstractContextManager[JpegSession]:
        """Wait for a free session. The caller must not be inside the device's `activate`."""


class JpegCodecProvider(Protocol):
    """A device that has a JPEG codec."""

    def get_jpeg_codec(self) -> JpegCodec:
        """Return the codec, which is created on first use. Raises `DeviceUnavailableError` without its library."""
