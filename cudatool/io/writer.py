"""Writes arrays to files in any supported format."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import IO, NamedTuple

from cudatool.core import diagnostics
from cudatool.core.arrays import Array, ArraySpec
from cudatool.core.errors import OutputError, UsageError
from cudatool.core.geometry import Shape
from cudatool.core.regions import Region
from cudatool.io.arrays.mapped import RegionWriter
from cudatool.io.arrays.npy import write_npy, write_npy_header
from cudatool.io.arrays.raw import write_raw
from cudatool.io.atomic import check_writable, is_replaced_by_writing, is_terminal, open_output
from cudatool.io.compression import open_compressor
from cudatool.io.document import WriteOptions
from cudatool.io.formats import (
    CONTAINER_FORMATS,
    IMAGE_FORMATS,
    SEPARATORS,
    STDIO,
    TEXT_FORMATS,
    has_ome_suffix,
    split_output,
)
from cudatool.io.images.format_conversion import select_metadata_for_format
from cudatool.io.images.writer import write_image
from cudatool.io.metadata import Metadata
from cudatool.io.text.writer import write_text


class Output(NamedTuple):
    """Holds one array to write, with its destination and options."""

    argument: str
    """A path, or FILE:NAME."""
    format: str
    array: Array
    metadata: Metadata
    options: WriteOptions


def split_target(argument: str, format: str | None) -> tuple[str, str | None]:
    """Return the path that is written, and the array name if `argument` has one."""
    return split_output(argument) if format in CONTAINER_FORMATS else (argument, None)


def check_output(argument: str, format: str | None, options: WriteOptions) -> None:
    """Raise the `UsageError` or `OutputError` that `write_file` would raise for `argument`, before the job runs."""
    path, name = split_target(argument, format)
    if format and name is not None:
        from cudatool.io.arrays.container_update import check_array_name, check_update

        check_array_name(path, format, name)
        check_update(path, format, name, options.no_clobber)
        return
    if format not in TEXT_FORMATS and is_terminal(path):
        raise UsageError(f"{format} is binary, so it is not written to a terminal; name a file, or use a pipe")
    check_writable(path, options.no_clobber)


def write_file(argument: str, format: str, array: Array, metadata: Metadata, options: WriteOptions) -> None:
    """Write `array` to a path, `-` or `FILE:NAME`. Raises `OutputError` on failure."""
    write_outputs([Output(argument, format, array, metadata, options)])


def write_outputs(outputs: Sequence[Output]) -> None:
    """Write all `outputs` before replacing any file. Several may name different arrays of one container."""
    updates: dict[str, dict[str, Output]] = {}
    with ExitStack() as stack:
        for output in outputs:
            path, name = split_target(output.argument, output.format)
            options = output.options
            if name is None and options.updates_container:
                name = options.array_name
            if name is not None:
                updates.setdefault(os.path.realpath(path), {})[name] = output._replace(argument=path)
                continue
            if has_ome_suffix(path):
                options = replace(options, is_ome=True)
            stream = stack.enter_context(_open_and_report(path, options))
            with _prefix_messages(path):
                metadata = output.metadata.strip_descriptive_fields() if options.strip else output.metadata
                _encode_array(stream, output.format, output.array, metadata, options)
        for real_path in sorted(updates):  # a global lock order prevents deadlock between processes
            from cudatool.io.arrays.container import NewArray
            from cudatool.io.arrays.container_update import update_container

            arrays = {
                name: NewArray(_apply_byte_order(output.array, output.options), output.options)
                for name, output in updates[real_path].items()
            }
            first_output = next(iter(updates[real_path].values()))
            stack.enter_context(update_container(first_output.argument, first_output.format, arrays))


def _apply_byte_order(array: Array, options: WriteOptions) -> Array:
    return array.astype(array.dtype.newbyteorder(options.byte_order), copy=False) if options.byte_order else array


def write_jpeg(path: str, encoded: memoryview, channels: int, metadata: Metadata, options: WriteOptions) -> None:
    """Write a JPEG that is already `encoded`, for example on the GPU, and insert `metadata` into it."""
    from cudatool.io.images.jpeg.writer import attach_jpeg_metadata

    with _open_and_report(path, options) as stream, _prefix_messages(path):
        metadata = metadata.strip_descriptive_fields() if options.strip else metadata
        stream.writelines(attach_jpeg_metadata(select_metadata_for_format(metadata, channels, "jpeg"), encoded))


@contextmanager
def _prefix_messages(path: str) -> Iterator[None]:
    """Prefix the warnings and errors of the block with the name of the output."""
    label = "stdout" if path == STDIO else path
    try:
        with diagnostics.prefix_warnings(label):
            yield
    except OutputError as error:
        raise OutputError(f"{label}: {error}") from None
    except ImportError as error:
        raise OutputError(f"{label}: writing it needs {error.name}; run `pip install {error.name}`") from None


@contextmanager
def open_npy_region_writer(
    path: str, spec: ArraySpec, region_shape: Shape, options: WriteOptions
) -> Iterator[Callable[[Region, Array], None]]:
    """Yield a function that writes one region of a .npy file that holds an array of `spec`.

    The regions index `region_shape`, which has as many elements as `spec`.
    """
    with _open_and_report(path, options) as stream:
        dtype = spec.dtype.newbyteorder(options.byte_order) if options.byte_order else spec.dtype
        write_npy_header(stream, ArraySpec(spec.shape, dtype))
        write_region = RegionWriter(stream, ArraySpec(region_shape, dtype))
        yield lambda region, values: write_region(region, _apply_byte_order(values, options))


@contextmanager
def _open_and_report(path: str, options: WriteOptions) -> Iterator[IO[bytes]]:
    is_replacement = is_replaced_by_writing(path)
    with open_output(path, options.no_clobber) as stream:
        yield stream
    if is_replacement:
        diagnostics.emit_note(f"replaced {path}")


def _encode_array(stream: IO[bytes], format: str, array: Array, metadata: Metadata, options: WriteOptions) -> None:
    format, _, compression = format.partition(".")
    if compression:
        with open_compressor(stream, compression, options.compression) as compressor:
            _encode_array(compressor, format, array, metadata, options)
    elif format in IMAGE_FORMATS:
        write_image(stream, format, array, metadata, options)
    elif format in SEPARATORS:
        write_text(stream, array, SEPARATORS[format], options.table_labels)
    elif format == "mtx":
        from cudatool.io.arrays.matrix_market import write_mtx

        write_mtx(stream, array)
    elif format == "mat":
        from cudatool.io.arrays.matlab import write_mat

        write_mat(stream, array, options.array_name, options.compresses_array)
    elif format == "npz":
        from cudatool.io.arrays.npz import write_npz

        write_npz(stream, _apply_byte_order(array, options), options)
    elif format == "safetensors":
        from cudatool.io.arrays.safetensors import write_safetensors

        write_safetensors(stream, array, options)
    elif format == "bin":
        write_raw(stream, array, options.byte_order)
    else:
        write_npy(stream, _apply_byte_order(array, options))
