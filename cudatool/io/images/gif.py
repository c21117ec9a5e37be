"""Reads and writes GIF. The blocks are scanned first, since Pillow allocates any canvas that a frame declares."""

import io
import re
import struct
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image
from PIL.GifImagePlugin import GifImageFile

from cudatool.core import diagnostics
from cudatool.core.arrays import Array
from cudatool.core.errors import InputError
from cudatool.io.document import Document, ReadOptions
from cudatool.io.images.frames import check_expansion, check_frame_count, select_frames, stack_frames
from cudatool.io.images.pillow_adapter import convert_pillow_image, create_image, encode_image, iter_frames, open_image
from cudatool.io.metadata import FRAME_TIMING, TRAILING_DATA, Metadata
from cudatool.io.resource_limits import check_pixel_count

_INTRODUCER = re.compile(rb"[!,;]")  # of an extension, a frame, or the trailer
_FRAME, _TRAILER = b",", b";"
_HEADER_BYTES, _DESCRIPTOR_BYTES = 13, 9
_COMMENT_LABEL, _GRAPHIC_CONTROL_LABEL = b"\xfe", b"\xf9"
_SQUARE_ASPECT_CODES = (0, 49)
_IDENTITY_PALETTE = bytes(level for level in range(256) for _ in "RGB")
_RGB_PACKING_WEIGHTS = np.array([1 << 16, 1 << 8, 1], np.uint32)


class _PaletteGifImageFile(GifImageFile):
    """Keeps an identity palette, which Pillow would discard and then fail to draw a color frame over."""

    def _is_palette_needed(self, p: bytes) -> bool:
        return True


def read_gif(content: bytes, options: ReadOptions) -> Document:
    """Decode the frames that `options` selects. Raises `InputError` if the file is damaged or exceeds a limit."""
    if not (canvases := _scan_canvases(content)):
        raise InputError("it is truncated: it has no frames")
    indices, dropped_frames = select_frames(len(canvases), options, is_animation=True)
    rows, cols, is_gray = canvases[indices[-1]]
    check_pixel_count(rows, cols, 8, options)
    check_expansion(rows * cols, 4, len(content), options, indices.stop)
    metadata, dropped_content = _inspect_blocks(content)
    if options.image is False:
        metadata = replace(metadata, gif_palette=None)
        dropped_content += ("its palette",) * (not is_gray)
        image = open_image(_replace_palettes_with_identity(content), "gif")
        arrays = (np.asarray(frame.getchannel(0)) for frame in iter_frames(image, indices))
    else:
        image = open_image(content, "gif")
        if image.mode == "L" and not is_gray:
            image = _PaletteGifImageFile(io.BytesIO(content))
        arrays = (convert_pillow_image(frame) for frame in iter_frames(image, indices))
    frames = (Document(pixels, "gif", metadata, dropped_content) for pixels in arrays)
    return stack_frames(frames, len(indices), len(content), options, dropped_frames)


def _iter_blocks(content: bytes) -> Iterator[tuple[bytes, int]]:
    """Yield the introducer of each block, and the offset that follows it."""
    offset = _HEADER_BYTES + len(_get_palette(content))
    while match := _INTRODUCER.search(content, offset):
        introducer, start = match[0], match.end()
        yield introducer, start
        if introducer == _TRAILER:
            return
        offset = start + 1
        if introducer == _FRAME:
            offset += _DESCRIPTOR_BYTES + len(_get_palette(content, start))
        while offset < len(content) and content[offset]:
            offset += 1 + content[offset]


def _scan_canvases(content: bytes) -> list[tuple[int, int, bool]]:
    """Return, for each frame, the rows and columns drawn so far, and whether every palette so far is the identity."""
    cols, rows = struct.unpack_from("<HH", content, 6)
    global_palette, canvases, is_gray = _get_palette(content), [], True
    for introducer, start in _iter_blocks(content):
        if introducer == _FRAME:
            left, top, width, height = struct.unpack_from("<4H", content, start)
            rows, cols = max(rows, top + height), max(cols, left + width)
            is_gray &= _IDENTITY_PALETTE.startswith(_get_palette(content, start) or global_palette)
            canvases.append((rows, cols, is_gray))
            check_frame_count(len(canvases))
    return canvases


def _replace_palettes_with_identity(content: bytes) -> bytes:
    """Return the GIF with palettes that map index i to gray level i, so that it decodes to its indices."""
    frame_starts = (start for introducer, start in _iter_blocks(content) if introducer == _FRAME)
    palettes = [(_HEADER_BYTES, _get_palette(content))]
    palettes += [(start + _DESCRIPTOR_BYTES, _get_palette(content, start)) for start in frame_starts]
    patched = bytearray(content)
    for start, palette in palettes:
        patched[start : start + len(palette)] = _IDENTITY_PALETTE[: len(palette)]
    return bytes(patched)


def _inspect_blocks(content: bytes) -> tuple[Metadata, tuple[str, ...]]:
    """Return the metadata of the first frame, and the content that no writer preserves."""
    palette, comments, dropped_metadata, dropped_content = None, [], [], []
    for introducer, start in _iter_blocks(content):
        label = content[start : start + 1]
        if introducer == _FRAME:
            palette = palette or _get_palette(content, start) or _get_palette(content)
        elif introducer == _TRAILER:
            dropped_content += [TRAILING_DATA] * any(content[start:])
        elif label == _COMMENT_LABEL:
            comments.append(_join_sub_blocks(content, start + 1))
        elif label != _GRAPHIC_CONTROL_LABEL:
            dropped_metadata.append("its application or plain text extensions")
        elif any(content[start + 3 : start + 5]):  # the delay
            dropped_content.append(FRAME_TIMING)
    dropped_metadata += ["its pixel aspect ratio"] * (content[_HEADER_BYTES - 1] not in _SQUARE_ASPECT_CODES)
    dropped = tuple(dict.fromkeys(dropped_metadata))
    metadata = Metadata(comments=tuple(comments), comment_format="gif", gif_palette=palette, dropped_metadata=dropped)
    return metadata, tuple(dict.fromkeys(dropped_content))


def _join_sub_blocks(content: bytes, offset: int) -> bytes:
    parts = []
    while offset < len(content) and content[offset]:
        parts.append(content[offset + 1 : offset + 1 + content[offset]])
        offset += 1 + content[offset]
    return b"".join(parts)


def _get_palette(content: bytes, frame_start: int | None = None) -> bytes:
    """Return the local palette of the frame at `frame_start`, or by default the global palette. It may be empty."""
    start = _HEADER_BYTES if frame_start is None else frame_start + _DESCRIPTOR_BYTES
    flags = content[10 if frame_start is None else start - 1]
    return content[start : start + (6 << (flags & 7))] if flags & 128 else b""


def encode_gif(pixels: Array, metadata: Metadata) -> bytes:
    """Encode uint8 `pixels`, whose alpha is 0 or 255. Unlike Pillow's quantizer, this keeps up to 256 colors exact."""
    channels = pixels.shape[2]
    arguments: dict[str, Any] = {"optimize": False, "comment": b"\n".join(metadata.comments)}
    if channels == 1:
        return encode_image(create_image(pixels), "gif", Metadata(), **arguments)
    rgb = pixels[..., :3] if channels > 2 else pixels[..., :1].repeat(3, axis=2)
    is_transparent = pixels[..., -1] == 0 if channels != 3 else np.zeros(pixels.shape[:2], bool)
    max_color_count, transparent_index = 255 if is_transparent.any() else 256, 255
    colors = rgb.astype(np.uint32) @ _RGB_PACKING_WEIGHTS
    if (palette := metadata.gif_palette) and (mapping := _map_to_palette(colors, is_transparent, palette)):
        indices, transparent_index = mapping
    elif len(unique_colors := np.unique(colors)) <= max_color_count:
        indices = np.searchsorted(unique_colors, colors)
        palette = unique_colors.astype(">u4").view(np.uint8).reshape(-1, 4)[:, 1:].tobytes().ljust(768, b"\0")
    else:
        diagnostics.warn(f"GIF supports 256 colors; the {len(unique_colors):,} colors of the image were quantized")
        quantized = Image.fromarray(rgb).quantize(max_color_count)
        indices, palette = np.asarray(quantized), bytes(quantized.getpalette() or []).ljust(768, b"\0")
    image = Image.fromarray(np.where(is_transparent, transparent_index, indices).astype(np.uint8))
    image.putpalette(palette)
    if is_transparent.any():
        arguments["transparency"] = transparent_index
    return encode_image(image, "gif", Metadata(), **arguments)


def _map_to_palette(colors: Array, is_transparent: Array, palette: bytes) -> tuple[Array, int] | None:
    """Return the indices of the packed `colors` in `palette` and the transparent index, or None if it lacks a color."""
    palette_colors = np.frombuffer(palette, np.uint8).reshape(-1, 3).astype(np.uint32) @ _RGB_PACKING_WEIGHTS
    unique_colors, first_indices = np.unique(palette_colors, return_index=True)
    indices = first_indices[np.searchsorted(unique_colors, colors).clip(max=len(unique_colors) - 1)]
    if not np.array_equal(palette_colors[indices], colors):
        return None
    if not is_transparent.any():
        return indices, 0
    # The transparent entry must have the color of the transparent pixels, and no opaque pixel may use it.
    candidates = np.setdiff1d(np.flatnonzero(palette_colors == colors[is_transparent][0]), indices[~is_transparent])
    return (indices, int(candidates[0])) if candidates.size else None
