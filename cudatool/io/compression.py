"""Compresses and decompresses entire files with gzip, bzip2 and xz."""

import io
from collections.abc import Iterator
from typing import IO, cast

from cudatool.core.errors import InputError
from cudatool.io.arrays.npy import read_declared_length
from cudatool.io.format_detection import HEAD_BYTES, sniff_format
from cudatool.io.resource_limits import ARRAY_LIMIT, STREAM_LIMIT, check_memory, measure_stream

_BLOCK_BYTES, _COMPRESSED_BLOCK_BYTES = 1 << 20, 1 << 16
_DEFAULT_LEVEL = 6


def decompress_stream(stream: IO[bytes], compression: str) -> IO[bytes]:
    """Return the content of `stream` in memory. Raises `InputError` if it exceeds a decompression limit."""
    compressed_bytes, content, declared_bytes = measure_stream(stream), io.BytesIO(), 0
    for block in _iter_gzip_blocks(stream) if compression == "gz" else _iter_bz2_or_xz_blocks(stream, compression):
        if not content.tell() and sniff_format(block[:HEAD_BYTES]) == "npy":
            declared_bytes = read_declared_length(io.BytesIO(block))
            ARRAY_LIMIT.check_size(declared_bytes, compressed_bytes)
        content.write(block)
        if content.tell() > declared_bytes:  # the ratio uses the bytes read so far, to refuse a long file early
            STREAM_LIMIT.check_size(content.tell(), stream.tell())
        check_memory((content.tell(),), 1)
    content.seek(0)
    return content


def _iter_gzip_blocks(stream: IO[bytes]) -> Iterator[bytes]:
    import gzip

    with gzip.open(stream) as gzip_file:
        while block := gzip_file.read(_BLOCK_BYTES):
            yield block


def _iter_bz2_or_xz_blocks(stream: IO[bytes], compression: str) -> Iterator[bytes]:
    """Replace `bz2.open` and `lzma.open`, which stop silently at a later stream that is damaged or follows padding."""
    import bz2
    import lzma

    compressed = b""
    while compressed := compressed or stream.read(_COMPRESSED_BLOCK_BYTES):
        if not (compressed := compressed.lstrip(b"\0")):
            continue
        decompressor = bz2.BZ2Decompressor() if compression == "bz2" else lzma.LZMADecompressor(lzma.FORMAT_XZ)
        while not decompressor.eof:
            if decompressor.needs_input and not (compressed := compressed or stream.read(_COMPRESSED_BLOCK_BYTES)):
                raise InputError("it is truncated: its compressed data has no end")
            yield decompressor.decompress(compressed, _BLOCK_BYTES)
            compressed = b""
        compressed = decompressor.unused_data


def open_compressor(stream: IO[bytes], compression: str, level: int | None) -> IO[bytes]:
    """Return a stream that writes compressed data to `stream`. Closing it leaves `stream` open."""
    level = _DEFAULT_LEVEL if level is None else level
    if compression == "gz":
        import gzip

        return cast(IO[bytes], gzip.GzipFile("", "wb", level, stream, mtime=0))
    if compression == "bz2":
        import bz2

        return bz2.BZ2File(stream, "wb", compresslevel=max(level, 1))
    import lzma

    return lzma.LZMAFile(stream, "wb", preset=level)
