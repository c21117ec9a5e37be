"""Selects and stacks the frames of a file, and limits how much decoding a small file can demand."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cudatool.core.arrays import ArraySpec
from cudatool.core.errors import InputError
from cudatool.io.document import Document, ReadOptions
from cudatool.io.metadata import FRAME_TIMING
from cudatool.io.resource_limits import check_pixel_count

MAX_FRAME_COUNT = 200_000
_MAX_EXPANSION_RATIO = 16_384  # more than Deflate or LZW reach on a blank image
_BASE_IMAGE_LIMIT_BYTES, _BASE_ANIMATION_LIMIT_BYTES = 200_000_000, 2_000_000_000  # allowed for any file size


def check_frame_count(frame_count: int) -> None:
    if frame_count > MAX_FRAME_COUNT:
        raise InputError(f"it has more than {MAX_FRAME_COUNT:,} pages or frames, which is the limit")


def check_expansion(
    pixel_count: int, pixel_bytes: int, file_bytes: int, options: ReadOptions, frame_count: int = 1
) -> None:
    """Raise `InputError` if the decoded size is out of proportion to `file_bytes`.

    `frame_count` is the number of frames that must be decoded to reach the selected one.
    """
    if options.max_pixels != ReadOptions.max_pixels:  # an explicit --max-pixels replaces these limits
        return
    frame_bytes, limit_bytes = pixel_count * pixel_bytes, file_bytes * _MAX_EXPANSION_RATIO
    is_frame_too_large = frame_bytes > max(limit_bytes, _BASE_IMAGE_LIMIT_BYTES)
    if is_frame_too_large or frame_bytes * frame_count > max(limit_bytes, _BASE_ANIMATION_LIMIT_BYTES):
        size = f"{frame_count:,} frames of " * (frame_count > 1) + f"{pixel_count:,} pixels"
        raise InputError(
            f"its {size} are too many for a file of {file_bytes:,} bytes; "
            f"if you trust it, add --max-pixels {pixel_count}"
        )


def select_frames(frame_count: int, options: ReadOptions, is_animation: bool = False) -> tuple[range, tuple[str, ...]]:
    """Return the indices of the frames to read, and the content that reading them drops.

    Raises `InputError` if `options.frame` is out of range, or is None for a file with several frames.
    """
    if options.frame == "all":
        return range(frame_count), (FRAME_TIMING,) * (is_animation and frame_count > 1)
    if options.frame is None and frame_count > 1:
        raise InputError(
            f"it has {frame_count} pages or frames; select one with --frame, from 0 to {frame_count - 1}, "
            "or use --frame all"
        )
    if (index := options.frame or 0) >= frame_count:
        raise InputError(f"--frame {index} is out of range; its pages or frames are 0 to {frame_count - 1}")
    return range(index, index + 1), ("other pages or frames",) * (frame_count > 1)


def stack_frames(
    frames: Iterator[Document],
    frame_count: int,
    file_bytes: int,
    options: ReadOptions,
    dropped_content: tuple[str, ...],
) -> Document:
    """Return `frames` as one stack with the first frame's metadata, or the only frame without `--frame all`.

    Raises `InputError` if the frames differ in shape or type, or if the stack exceeds a limit.
    """
    first = next(frames)
    dropped_content = tuple(dict.fromkeys(dropped_content + first.dropped_content))
    if options.frame != "all":
        return replace(first, dropped_content=dropped_content)
    (rows, cols, *channels), spec = first.array.shape, ArraySpec.from_array(first.array)
    pixel_bytes = max(channels, default=1) * spec.dtype.itemsize
    check_pixel_count(frame_count * rows, cols, pixel_bytes, options)
    check_expansion(frame_count * rows * cols, pixel_bytes, file_bytes, options)
    stack, metadata = np.empty((frame_count, *spec.shape), first.array.dtype), replace(first.metadata, is_stack=True)
    for index, frame in enumerate(itertools.chain([first], frames)):
        if ArraySpec.from_array(frame.array) != spec:
            raise InputError(
                f"its frame 0 is {spec} and its frame {index} is {ArraySpec.from_array(frame.array)}, "
                "so they cannot be stacked; select one with --frame"
            )
        stack[index] = frame.array
        if frame.metadata.white_level != first.metadata.white_level:
            metadata = replace(metadata, white_level=None)
        dropped_content += tuple(name for name in frame.dropped_content if name not in dropped_content)
    return replace(first, array=stack, metadata=metadata, dropped_content=dropped_content)
