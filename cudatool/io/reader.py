"""Reads a file as a `Document`. The format is detected from the content."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO

from cudatool.core import diagnostics
from cudatool.core.errors import DeviceError, InputError, UsageError
from cudatool.io.arrays.npy import read_npy
from cudatool.io.arrays.raw import RAW_DESCRIPTION, is_raw_description, read_raw
from cudatool.io.compression import decompress_stream
from cudatool.io.document import Document, ReadOptions
from cudatool.io.format_detection import HEAD_BYTES, sniff_format
from cudatool.io.formats import COMPRESSIONS, CONTAINER_FORMATS, IMAGE_FORMATS, STDIO, find_format, get_suffix
from cudatool.io.resource_limits import check_extents, check_memory, measure_stream


def split_input_argument(argument: str) -> tuple[str, str | None]:
    """Split `FILE:NAME` or `FILE:DTYPE:SHAPE` after FILE, unless the entire `argument` is an existing path."""
    if not os.path.lexists(argument):
        for colon_count in range(1, argument.count(":") + 1):
            path, *name_parts = argument.rsplit(":", colon_count)
            if name_parts and (path == STDIO or os.path.lexists(path)):
                return path, ":".join(name_parts)
    return argument, None


def read_file(argument: str, options: ReadOptions) -> Document:
    """Read a path, `-`, `FILE:NAME` or `FILE:DTYPE:SHAPE`. Raises `InputError` if the file cannot be read."""
    path, name = split_input_argument(argument)
    # A container may have a name of the same form as DTYPE:SHAPE, such as kernel:0.
    is_container = name is not None and find_format(get_suffix(path)) in CONTAINER_FORMATS
    with open_input(path, name) as file:
        if name and (is_raw_description(name) if is_container else RAW_DESCRIPTION.fullmatch(name)):
            return read_raw(file, measure_stream(file), name, options.use_mmap)
        stream, format, compression = detect_format(file, path)
        document = decode_stream(stream, format, name, options)
        return replace(document, compression=compression) if compression else document


@contextmanager
def open_input(path: str, name: str | None) -> Iterator[IO[bytes]]:
    """Yield a seekable stream. A failure in the `with` block becomes an `InputError` that names the file."""
    label = "stdin" if path == STDIO else path
    try:
        file = io.BytesIO(sys.stdin.buffer.read()) if path == STDIO else Path(path).open("rb")  # noqa: SIM115
        with file, diagnostics.prefix_warnings(label):
            yield file if file.seekable() else io.BytesIO(file.read())
    except (UsageError, DeviceError):
        raise
    except InputError as error:
        may_be_raw = find_format(get_suffix(path)) == "bin" and not RAW_DESCRIPTION.fullmatch(name or "")
        hint = f". For raw binary, give its type and shape, as in {path}:float32:512x512" * may_be_raw
        raise InputError(f"{label}: {error}{hint}") from None
    except ImportError as error:
        raise InputError(f"{label}: reading it needs {error.name}; run `pip install {error.name}`") from None
    except MemoryError:
        raise InputError(f"{label}: it is larger than memory allows") from None
    except Exception as error:  # decoders raise many exception types for a damaged file
        cause = getattr(error, "strerror", None) or f"it is damaged or truncated ({error})"
        raise InputError(f"{label}: {cause}") from error


def detect_format(stream: IO[bytes], path: str) -> tuple[IO[bytes], str | None, str | None]:
    """Return the decompressed content, its format (None for text), and the compression that was removed."""
    format, compression = sniff_format(head := stream.read(HEAD_BYTES)), None
    if format in COMPRESSIONS:
        stream, path, compression = decompress_stream(stream, format), path.lower().removesuffix(f".{format}"), format
        if (format := sniff_format(head := stream.read(HEAD_BYTES))) in COMPRESSIONS:
            raise InputError("it is compressed twice; decompress it once first")
    if format is None and path.lower().endswith(".mat") and b"\0" in head[:4]:
        format = "mat"  # version 4 has no signature
    return stream, format, compression


def decode_stream(stream: IO[bytes], format: str | None, name: str | None, options: ReadOptions) -> Document:
    """Decode the uncompressed `stream` as `format`, or as text if that is None."""
    document = _call_reader(stream, format, name, options)
    check_extents(document.array.shape)
    return document


def _call_reader(stream: IO[bytes], format: str | None, name: str | None, options: ReadOptions) -> Document:
    length = measure_stream(stream)
    if name is not None and format not in (*CONTAINER_FORMATS, None):
        raise InputError(
            f"only .npz, .safetensors, .mat and Octave's files hold named arrays, so there is no {name!r} in it"
        )

    if format == "npy":
        return read_npy(stream, length, options.use_mmap)
    if format == "npz":
        from cudatool.io.arrays.npz import read_npz

        return read_npz(stream, length, name)
    if format == "safetensors":
        from cudatool.io.arrays.safetensors import read_safetensors

        return read_safetensors(stream, length, name, options.use_mmap)
    if format == "mat":
        from cudatool.io.arrays.matlab import read_mat

        return read_mat(stream, length, name)
    check_memory((length,), 1)
    if format in IMAGE_FORMATS:
        content = stream.read()
        if format == "png":
            from cudatool.io.images.png.reader import read_png_with_libpng

            if document := read_png_with_libpng(content, options):
                return document
        from cudatool.io.images.reader import read_image

        return read_image(content, format, options)
    if format == "mtx":
        from cudatool.io.arrays.matrix_market import read_mtx

        return read_mtx(stream.read())
    from cudatool.io.text.reader import read_text

    return read_text(stream, options, name)
