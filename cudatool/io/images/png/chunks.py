"""Parses and encodes the chunks of a PNG."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from isal import isal_zlib

from cudatool.core import diagnostics
from cudatool.core.errors import InputError
from cudatool.io.document import ReadOptions
from cudatool.io.images.frames import check_frame_count
from cudatool.io.resource_limits import check_not_truncated, check_pixel_count

SIGNATURE = b"\x89PNG\r\n\x1a\n"
XMP_KEYWORD = b"XML:com.adobe.xmp"
_MAX_DEFLATE_RATIO = 1032
_COLOR_TYPE_BY_CHANNELS, _PALETTE_COLOR_TYPE = {1: 0, 2: 4, 3: 2, 4: 6}, 3
_CHANNELS_BY_COLOR_TYPE = {_PALETTE_COLOR_TYPE: 1} | {code: count for count, code in _COLOR_TYPE_BY_CHANNELS.items()}
_IMAGE_TYPES, _ANIMATION_TYPES = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND"), (b"acTL", b"fcTL", b"fdAT")


class Chunk(NamedTuple):
    type: bytes
    encoded: memoryview
    """The length, type, body and checksum."""
    offset: int

    @property
    def body(self) -> memoryview:
        return self.encoded[8:-4]

    def verify_checksum(self) -> None:
        if isal_zlib.crc32(self.encoded[4:-4]) != int.from_bytes(self.encoded[-4:]):
            raise InputError(f"it is damaged: the checksum of the chunk at byte {self.offset:,} is wrong")


class PngFrame(NamedTuple):
    cols: int
    rows: int
    chunks: list[Chunk]


class PngFile:
    """The header fields of a PNG, and its chunks divided into those that define the pixels and the ancillary ones.

    The constructor raises `InputError` if the file is damaged or exceeds a limit.
    """

    def __init__(self, content: bytes, options: ReadOptions) -> None:
        self._required_chunks: list[Chunk] = []
        self.ancillary_chunks: list[Chunk] = []
        self.skipped_types: list[bytes] = []
        """The types of the chunks that are neither decoded nor in `ancillary_chunks`."""
        frame_count = 0
        for chunk in _iter_chunks(content):
            if chunk.type == b"IDAT":  # its checksum is verified when it is decoded
                self._required_chunks.append(chunk)
            elif chunk.type in _IMAGE_TYPES + _ANIMATION_TYPES or chunk.type[:1].isupper():
                chunk.verify_checksum()
                self._required_chunks.append(chunk)
                check_frame_count(frame_count := frame_count + (chunk.type == b"fcTL"))
            else:
                try:
                    chunk.verify_checksum()
                    self.ancillary_chunks.append(chunk)
                except InputError as error:
                    diagnostics.warn(f"{error}; it is an ancillary chunk, so it was skipped")
                    self.skipped_types.append(chunk.type)
        header, end = self._required_chunks[0], self._required_chunks[-1]
        if not content.startswith(SIGNATURE) or header.type != b"IHDR":
            raise InputError("its PNG header is damaged")
        self.cols, self.rows, self.depth, color_type, is_interlaced = struct.unpack(">IIBBxxB", header.body)
        self.channels = _CHANNELS_BY_COLOR_TYPE[color_type]
        self.has_palette = color_type == _PALETTE_COLOR_TYPE
        decoded_types = {*_IMAGE_TYPES, b"fcTL", b"fdAT"} - (set() if self.has_palette else {b"PLTE"})
        self.skipped_types += [chunk.type for chunk in self._required_chunks if chunk.type not in decoded_types]
        self.has_trailing_data = any(content[end.offset + len(end.encoded) :])
        self.transparency = next((chunk.body for chunk in self._required_chunks if chunk.type == b"tRNS"), None)
        self.needs_expansion = self.depth < 8 or self.has_palette or is_interlaced or self.transparency is not None
        """False if the unfiltered scanlines are the pixels."""
        self.frames = self._group_frames()
        check_pixel_count(self.rows, self.cols, 8 if self.needs_expansion else self.channels * self.depth // 8, options)
        check_not_truncated(self.compute_inflated_bytes(self.frames[0]) / _MAX_DEFLATE_RATIO, len(content))

    def compute_inflated_bytes(self, frame: PngFrame) -> int:
        return int(frame.rows * (1 + (frame.cols * self.channels * self.depth + 7) // 8))

    def strip_metadata(self, keep_animation: bool) -> bytes:
        """Return the file with only the chunks that define its pixels, so that no other chunk can fail a decoder."""
        chunk_types = _IMAGE_TYPES + _ANIMATION_TYPES * keep_animation
        chunks = [chunk for chunk in self._required_chunks if chunk.type in chunk_types]
        for chunk in chunks:
            chunk.verify_checksum()
        return b"".join((SIGNATURE, *(chunk.encoded for chunk in chunks)))

    def _group_frames(self) -> list[PngFrame]:
        frames, is_animated = [PngFrame(self.cols, self.rows, [])], False
        for chunk in self._required_chunks:
            is_animated |= chunk.type == b"acTL"
            if chunk.type == b"IDAT":
                frames[0].chunks.append(chunk)
            elif chunk.type == b"fcTL" and is_animated and frames[0].chunks:
                cols, rows = struct.unpack_from(">II", chunk.body, 4)
                frames.append(PngFrame(cols, rows, []))
            elif chunk.type == b"fdAT" and len(frames) > 1:
                frames[-1].chunks.append(chunk)
        return frames


def _iter_chunks(content: bytes) -> Iterator[Chunk]:
    view, offset, chunk_type = memoryview(content), len(SIGNATURE), b""
    while chunk_type != b"IEND":
        end = offset + 12 + int.from_bytes(content[offset : offset + 4])
        chunk_type = content[offset + 4 : offset + 8]
        check_not_truncated(end, len(content))
        yield Chunk(chunk_type, view[offset:end], offset)
        offset = end


def encode_chunk(chunk_type: bytes, body: bytes) -> bytes:
    checksum = isal_zlib.crc32(body, isal_zlib.crc32(chunk_type))
    return b"".join((len(body).to_bytes(4), chunk_type, body, checksum.to_bytes(4)))


def encode_header(rows: int, cols: int, channels: int, itemsize: int) -> bytes:
    """Return the signature and the IHDR chunk of a non-interlaced PNG without a palette."""
    fields = struct.pack(">IIBBxxx", cols, rows, 8 * itemsize, _COLOR_TYPE_BY_CHANNELS[channels])
    return SIGNATURE + encode_chunk(b"IHDR", fields)


END_CHUNK = encode_chunk(b"IEND", b"")
