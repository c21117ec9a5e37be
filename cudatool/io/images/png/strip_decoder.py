"""Decodes a large PNG on two threads: one inflates a strip of rows while the other unfilters the previous strip.

On two cores, an 18-megapixel photograph takes 0.16 s this way, 0.35 s in one call of libpng, and 0.48 s in Pillow.
libpng decodes a 1080p photograph in 0.034 s, so small files do not use this module.
"""

import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import imagecodecs
import numpy as np
from isal import igzip_lib

from cudatool.core.arrays import Array, ArraySpec
from cudatool.core.errors import InputError
from cudatool.io.images.png.chunks import END_CHUNK, Chunk, encode_chunk, encode_header

STRIP_BYTES = 1 << 20


def decode_in_strips(chunks: Sequence[Chunk], spec: ArraySpec) -> Array:
    """Decode the IDAT `chunks` to `spec`, which is rows x columns x channels. Raises `InputError` for invalid data."""
    pixels, (rows, cols, channels) = np.empty(spec.shape, spec.dtype), spec.shape
    scanline_bytes = 1 + pixels[0].nbytes
    strip_rows, inflater = max(STRIP_BYTES // scanline_bytes, 1), _Inflater(iter(chunks))
    previous_row = bytes(scanline_bytes - 1)
    with ThreadPoolExecutor(1) as pool:
        next_scanlines = pool.submit(inflater.read_bytes, min(strip_rows, rows) * scanline_bytes)
        for top in range(0, rows, strip_rows):
            scanlines, strip = next_scanlines.result(), pixels[top : top + strip_rows]
            next_scanlines = pool.submit(inflater.read_bytes, min(strip_rows, rows - top - len(strip)) * scanline_bytes)
            # libpng unfilters only entire images, so wrap the previous row and the strip in an uncompressed PNG.
            data_chunk = encode_chunk(b"IDAT", zlib.compress(b"".join((b"\0", previous_row, *scanlines)), 0))
            image = b"".join((encode_header(len(strip) + 1, cols, channels, pixels.itemsize), data_chunk, END_CHUNK))
            strip[...] = imagecodecs.png_decode(image)[1:].reshape(strip.shape)
            previous_row = strip[-1].astype(spec.dtype.newbyteorder(">")).tobytes()
    inflater.verify_end()
    return pixels


class _Inflater:
    """Inflates the zlib stream that spans `chunks`, a requested number of bytes at a time."""

    def __init__(self, chunks: Iterator[Chunk]) -> None:
        self._chunks, self._decompressor = chunks, igzip_lib.IgzipDecompressor(flag=igzip_lib.DECOMP_ZLIB)

    def read_bytes(self, byte_count: int) -> list[bytes]:
        parts = []
        while byte_count:
            parts.append(self._inflate_bytes(byte_count))
            byte_count -= len(parts[-1])
        return parts

    def verify_end(self) -> None:
        """Read to the end of the zlib stream, which verifies its checksum, and verify the remaining chunks."""
        while not self._decompressor.eof:
            if self._inflate_bytes(1):
                raise InputError("it has more pixels than its header declares")
        for chunk in self._chunks:
            chunk.verify_checksum()

    def _inflate_bytes(self, max_bytes: int) -> bytes:
        try:
            # The decompressor may request input while it still has buffered output, so drain that first.
            if (pending := self._decompressor.decompress(b"", max_bytes)) or self._decompressor.eof:
                return pending
            chunk = next(self._chunks)
            chunk.verify_checksum()
            return self._decompressor.decompress(chunk.body, max_bytes)
        except (StopIteration, EOFError, igzip_lib.IsalError):  # type: ignore[misc]
            raise InputError("its pixel data is damaged or truncated") from None
