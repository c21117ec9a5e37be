"""Reads and writes PBM, PGM and PPM. Samples are not scaled, and maxval is the white level."""

import re
from typing import IO, NamedTuple

import numpy as np

from cudatool.core import diagnostics
from cudatool.core.arrays import Array
from cudatool.core.errors import InputError
from cudatool.io.document import Document, ReadOptions
from cudatool.io.images.frames import check_frame_count, select_frames, stack_frames
from cudatool.io.metadata import TRAILING_DATA, Metadata
from cudatool.io.resource_limits import check_not_truncated, check_pixel_count

_COMMENT = re.compile(rb"#([^\r\n]*+)")
_SEPARATOR = rb"(?:\s|#[^\r\n]*+)++"
_HEADER = re.compile(
    rb"\s*+P(?:([14])%b(\d+)%b(\d+)|([2356])%b(\d+)%b(\d+)%b(\d+))(?:#[^\r\n]*+)?\s" % ((_SEPARATOR,) * 5),
)
_BITMAP_VARIANTS, _ASCII_VARIANTS, _COLOR_VARIANTS = (1, 4), (1, 2, 3), (3, 6)


class _PnmFrame(NamedTuple):
    variant: int
    """The digit of the magic number."""
    shape: tuple[int, ...]
    maxval: int
    header: bytes
    raster: memoryview


def read_pnm(content: bytes, options: ReadOptions) -> Document:
    """Decode the frames that `options` selects. Raises `InputError` if the file is damaged or exceeds a limit."""
    frames, offset = [], 0
    while header := _HEADER.match(content, offset):  # binary images may follow one another
        variant, cols, rows, maxval = (*(int(part) for part in header.groups() if part), 1)[:4]
        if not (rows and cols and 0 < maxval < 65536):
            raise InputError(f"its PNM header is damaged: the size is {rows}x{cols} and maxval is {maxval}")
        row_samples = cols * (3 if variant in _COLOR_VARIANTS else 1)
        row_bytes = (cols + 7) // 8 if variant == 4 else row_samples * (2 if variant > 4 and maxval > 255 else 1)
        check_pixel_count(rows, cols, 8, options)
        check_not_truncated(header.end() + rows * row_bytes, len(content))
        offset = len(content) if variant in _ASCII_VARIANTS else header.end() + rows * row_bytes
        shape = (rows, cols, 3) if variant in _COLOR_VARIANTS else (rows, cols)
        frames.append(_PnmFrame(variant, shape, maxval, header[0], memoryview(content)[header.end() : offset]))
        check_frame_count(len(frames))
    if not frames:
        raise InputError("its PNM header is damaged, or of an unsupported variant")
    indices, dropped_content = select_frames(len(frames), options)
    dropped_content += (TRAILING_DATA,) * bool(content[offset:].strip())
    documents = (_decode_frame(frames[index]) for index in indices)
    return stack_frames(documents, len(indices), len(content), options, dropped_content)


def _decode_frame(frame: _PnmFrame) -> Document:
    dtype, sample_count = np.dtype("u2" if frame.maxval > 255 else "u1"), int(np.prod(frame.shape))
    if frame.variant in _ASCII_VARIANTS:
        samples = _parse_ascii_samples(frame, sample_count, dtype)
    elif frame.variant == 4:
        packed_rows = np.frombuffer(frame.raster, np.uint8).reshape(frame.shape[0], -1)
        samples = np.unpackbits(packed_rows, axis=1, count=frame.shape[1])
    else:
        samples = np.frombuffer(frame.raster, dtype.newbyteorder(">")).astype(dtype)
    samples = samples.reshape(frame.shape)
    white_level = None if frame.maxval == np.iinfo(dtype).max else frame.maxval
    if frame.variant in _BITMAP_VARIANTS:
        samples, white_level = (samples == 0) * np.uint8(255), None
    elif white_level and samples.max() > white_level:
        diagnostics.warn(f"its samples reach {samples.max()}, so its maxval of {white_level} was ignored")
        white_level = None
    metadata = Metadata(white_level=white_level, comments=tuple(_COMMENT.findall(frame.header)), comment_format="pnm")
    dropped_content = ("its 1-bit depth",) * (frame.variant in _BITMAP_VARIANTS)
    dropped_content += ("its ASCII encoding",) * (frame.variant in _ASCII_VARIANTS)
    return Document(samples, "pnm", metadata, dropped_content)


def _parse_ascii_samples(frame: _PnmFrame, sample_count: int, dtype: np.dtype) -> Array:
    tokens = _COMMENT.sub(b" ", frame.raster).split()
    if frame.variant == 1:  # its digits need no separator
        samples = np.frombuffer(b"".join(tokens)[:sample_count], np.uint8) - np.uint8(ord("0"))
    else:
        samples = np.array(list(map(int, tokens[:sample_count])), np.int64)
    if len(samples) < sample_count:
        raise InputError(f"it is truncated: it has {len(samples):,} of {sample_count:,} samples")
    if samples.min() < 0 or samples.max() > frame.maxval:
        raise InputError(f"it is damaged: it has samples outside the range from 0 to its maxval of {frame.maxval}")
    return samples.astype(dtype)


def write_pnm(stream: IO[bytes], pixels: Array, metadata: Metadata) -> None:
    """Write `pixels`, which are rows x columns x 1 or 3 and do not exceed the white level."""
    rows, cols, channels = pixels.shape
    maxval = metadata.white_level or np.iinfo(pixels.dtype).max
    comments = b"".join(b"#%b\n" % comment for comment in metadata.comments)
    stream.write(b"P%d\n%b%d %d\n%d\n" % (5 if channels == 1 else 6, comments, cols, rows, maxval))
    stream.write(np.ascontiguousarray(pixels, ">u2" if maxval > 255 else "u1").reshape(-1).view(np.uint8).data)
