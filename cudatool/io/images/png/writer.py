"""Writes a PNG as strips of rows, which are filtered and compressed in parallel."""

import struct
import zlib
from collections.abc import Iterator
from typing import IO

import numpy as np
from isal import isal_zlib

from cudatool.core.arrays import Array
from cudatool.core.threads import get_core_count, map_in_threads
from cudatool.io.images.png.chunks import END_CHUNK, XMP_KEYWORD, encode_chunk, encode_header
from cudatool.io.metadata import Metadata

STRIP_BYTES = 1 << 20  # independent of the core count, so that the file is the same on every machine
_MAX_SERIAL_STRIP_COUNT = 2
_MIN_PAETH_BYTES = 8 << 20
# Thresholds for a strip's compressed size over its raw size after the first pass. The lower that ratio is, the more a
# higher zlib level gains and the less time it takes.
_SMOOTH_RATIO, _FLAT_RATIO, _NEARLY_BLANK_RATIO = 2 / 3, 1 / 8, 1 / 32
_ZLIB_HEADER, _FINAL_DEFLATE_BLOCK = b"\x78\x01", b"\x03\x00"
_ADLER_MODULUS = 65521
_MAX_CHUNK_BYTES = 1 << 30
_NONE_FILTER, _UP_FILTER, _PAETH_FILTER = 0, 2, 4
_Candidate = tuple[memoryview, bytes]
"""A strip's filtered scanlines and their Deflate blocks, which end on a byte boundary so that strips can be joined."""


def write_png(stream: IO[bytes], pixels: Array, metadata: Metadata, level: int | None) -> None:
    """Write `pixels`, which are rows x columns x channels of 8 or 16 bits. `level` is that of `--compression`."""
    rows, cols, channels = pixels.shape
    stream.write(b"".join((encode_header(rows, cols, channels, pixels.itemsize), *_encode_metadata(metadata))))
    strip_rows = max(STRIP_BYTES // (pixels.nbytes // rows), 1)

    def encode_strip(top: int) -> tuple[list[bytes], int, int]:
        candidates = _iter_candidates(pixels, top, min(top + strip_rows, rows), level)
        scanlines, deflated = min(candidates, key=lambda candidate: len(candidate[1]))
        body = _ZLIB_HEADER * (top == 0) + deflated
        offsets = range(0, len(body), _MAX_CHUNK_BYTES)
        chunks = [encode_chunk(b"IDAT", body[offset : offset + _MAX_CHUNK_BYTES]) for offset in offsets]
        return chunks, len(scanlines), isal_zlib.adler32(scanlines)

    top_rows, adler_low, adler_high = range(0, rows, strip_rows), 1, 0
    thread_count = get_core_count() if len(top_rows) > _MAX_SERIAL_STRIP_COUNT else 1
    with map_in_threads(encode_strip, top_rows, thread_count) as strips:
        for chunks, inflated_bytes, adler32 in strips:
            stream.writelines(chunks)
            # Combine the strip's Adler-32 checksum into that of the entire stream.
            adler_high = (adler_high + (adler32 >> 16) + inflated_bytes * (adler_low - 1)) % _ADLER_MODULUS
            adler_low = (adler_low + (adler32 & 0xFFFF) - 1) % _ADLER_MODULUS
    stream.write(encode_chunk(b"IDAT", _FINAL_DEFLATE_BLOCK + struct.pack(">HH", adler_high, adler_low)) + END_CHUNK)


def _encode_metadata(metadata: Metadata) -> Iterator[bytes]:
    if metadata.icc_profile:
        yield encode_chunk(b"iCCP", b"ICC Profile\0\0" + zlib.compress(metadata.icc_profile))
    if metadata.dpi:
        yield encode_chunk(b"pHYs", struct.pack(">IIB", *(round(dpi / 0.0254) for dpi in metadata.dpi), 1))
    if metadata.exif:
        yield encode_chunk(b"eXIf", metadata.exif.removeprefix(b"Exif\0\0"))
    if metadata.xmp:  # uncompressed, with no language and no translated keyword
        yield encode_chunk(b"iTXt", XMP_KEYWORD + bytes(5) + metadata.xmp)
    for chunk_type, body in metadata.png_chunks:
        yield encode_chunk(chunk_type, body)


def _iter_candidates(pixels: Array, top: int, bottom: int, level: int | None) -> Iterator[_Candidate]:
    """Yield the encodings of the rows from `top` to `bottom` that `level` allows, the fastest first."""
    if level == 0:
        yield _deflate_with_zlib(_apply_none_filter(pixels, top, bottom), 0)
        return
    uses_up_filter = level == 1 or (level is None and pixels.nbytes < _MIN_PAETH_BYTES)
    scanlines = (_apply_up_filter if uses_up_filter else _apply_paeth_filter)(pixels, top, bottom)
    compressor = isal_zlib.compressobj(1, wbits=-zlib.MAX_WBITS)
    deflated = compressor.compress(scanlines) + compressor.flush(isal_zlib.Z_SYNC_FLUSH)
    yield scanlines, deflated
    ratio = len(deflated) / len(scanlines)
    if level is None:
        level = 6 if ratio < _FLAT_RATIO else 2 if ratio < _SMOOTH_RATIO and not uses_up_filter else 1
    if level == 1:
        return
    scanlines = _apply_paeth_filter(pixels, top, bottom) if uses_up_filter else scanlines
    yield _deflate_with_zlib(scanlines, 1, zlib.Z_RLE)  # in a smooth photograph, short matches cost more than they save
    if level >= 3:
        yield _deflate_with_zlib(scanlines, level)
        if ratio < _NEARLY_BLANK_RATIO or level == 9:
            yield _deflate_with_zlib(_apply_none_filter(pixels, top, bottom), level)


def _deflate_with_zlib(scanlines: memoryview, level: int, strategy: int = zlib.Z_DEFAULT_STRATEGY) -> _Candidate:
    compressor = zlib.compressobj(level, wbits=-zlib.MAX_WBITS, strategy=strategy)
    return scanlines, compressor.compress(scanlines) + compressor.flush(zlib.Z_SYNC_FLUSH)


def _apply_none_filter(pixels: Array, top: int, bottom: int) -> memoryview:
    """Return the rows from `top` to `bottom` as scanlines that begin with their filter type, as each filter does."""
    return np.insert(_pack_big_endian(pixels[top:bottom]), 0, _NONE_FILTER, axis=1).ravel().data


def _apply_up_filter(pixels: Array, top: int, bottom: int) -> memoryview:
    """Subtract the row above. This takes one pass, and most images compress to within a few percent of Paeth's size."""
    rows, is_first = _pack_big_endian(pixels[max(top - 1, 0) : bottom]), int(top == 0)
    scanlines = np.empty((bottom - top, 1 + rows.shape[1]), np.uint8)
    scanlines[:, 0], scanlines[:is_first, 1:] = _UP_FILTER, rows[:is_first]
    np.subtract(rows[1:], rows[:-1], out=scanlines[is_first:, 1:])
    return scanlines.ravel().data


def _apply_paeth_filter(pixels: Array, top: int, bottom: int) -> memoryview:
    """Subtract the Paeth predictor. All arithmetic is on one-dimensional uint8 arrays, for which NumPy is fastest."""
    pixel_bytes, pitch = pixels[0, 0].nbytes, pixels[0, 0].nbytes + pixels[0].nbytes
    padded = np.zeros((bottom - top + 1, pitch), np.uint8)  # zeros left of and above the image
    padded[int(top == 0) :, pixel_bytes:] = _pack_big_endian(pixels[max(top - 1, 0) : bottom])
    flat = padded.ravel()
    left, above, upper_left = flat[pitch:-pixel_bytes], flat[pixel_bytes:-pitch], flat[: -pitch - pixel_bytes]

    # The predictor is `upper_left` if that lies in the middle third between `left` and `above`, or else one of those.
    low, high = np.minimum(left, above), np.maximum(left, above)
    predicted = np.minimum(np.maximum(upper_left, low), high)
    low_distance, high_distance = np.subtract(predicted, low, out=low), np.subtract(high, predicted, out=high)
    predicted += high_distance * (low_distance <= high_distance // 2).view(np.uint8)
    predicted -= low_distance * (high_distance <= low_distance // 2).view(np.uint8)

    residuals = np.empty_like(padded[1:])
    np.subtract(flat[pitch + pixel_bytes :], predicted, out=residuals.ravel()[pixel_bytes:])
    residuals[:, pixel_bytes - 1] = _PAETH_FILTER
    return residuals[:, pixel_bytes - 1 :].ravel().data


def _pack_big_endian(rows: Array) -> Array:
    return np.ascontiguousarray(rows, rows.dtype.newbyteorder(">")).reshape(len(rows), -1).view(np.uint8)
