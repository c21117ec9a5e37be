"""The functions `read` and `write`, which treat files as the commands do."""

import os
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from cudatool.api.operations import convert
from cudatool.api.placement import convert_to_host_array, unwrap_result
from cudatool.api.provenance import Provenance, attach_provenance, find_provenance
from cudatool.core import diagnostics
from cudatool.core.arrays import Array, ArraySpec, cast_contiguous, parse_dtype, validate_conversion
from cudatool.execution.classification import choose_sample_format
from cudatool.execution.undeclared_alpha import resolve_undeclared_alpha
from cudatool.io import reader, writer
from cudatool.io.document import Document
from cudatool.io.formats import IMAGE_FORMATS, resolve_output_format
from cudatool.io.metadata import Metadata
from cudatool.io.options import build_read_options, build_write_options
from cudatool.io.overwrite import find_replaced_sources, prepare_overwrite
from cudatool.ops.problem import parse_overflow

Path = str | os.PathLike[str]


def read(
    path: Path,
    *,
    dtype: DTypeLike | None = None,
    frame: int | Literal["all"] | None = None,
    delimiter: str | None = None,
    decimal: Literal[".", ","] | None = None,
    header: bool | None = None,
    index_col: int | None = None,
    missing: Literal["nan"] | None = None,
    encoding: str | None = None,
    no_comments: bool = False,
    max_pixels: int | None = None,
    image: bool | None = None,
) -> Array:
    """Return a file's array. `path` may be `FILE:NAME` or `FILE:DTYPE:SHAPE`. The keywords are the reading options.

    The functions treat the array of an image or a table as the commands treat the file, unless `image` is False.
    Raises `InputError` for a file that cannot be read, or whose values `dtype` cannot hold.
    """
    name = os.fspath(path)
    source = reader.read_file(name, build_read_options(locals()))
    array, stored_dtype = source.array, ArraySpec.from_array(source.array).dtype
    result_dtype = stored_dtype if dtype is None else parse_dtype(dtype)
    array = cast_contiguous(array if dtype is None else validate_conversion(array, result_dtype, name), result_dtype)
    array = array if array.flags.writeable else array.copy()
    document = Document(array, "npy") if image is False else replace(source, array=array)
    if dtype is not None:
        white_level = document.metadata.white_level if result_dtype == stored_dtype else None
        document = replace(document, metadata=replace(document.metadata, white_level=white_level, integer_dtype=None))
    placeholder = np.broadcast_to(np.zeros((), source.array.dtype), source.array.shape)  # it takes no memory
    sources = {os.path.abspath(name): replace(source, array=placeholder)}  # noqa: PTH100 (keeps a :NAME suffix intact)
    return attach_provenance(Provenance(document, result_dtype, sources=sources))


def write(
    path: Path,
    array: Any,
    *,
    format: str | None = None,
    quality: int | None = None,
    compression: int | None = None,
    rescale: bool = False,
    no_clobber: bool = False,
    dtype: DTypeLike | None = None,
    overflow: Literal["saturate"] | None = None,
    image: bool | None = None,
    force: bool = False,
) -> None:
    """Write `array` atomically. It may be a `Result`, or on a GPU. The keywords are the commands' writing options.

    Where an image format cannot hold the values, a result of 8-bit pixels is rounded and clamped, with a warning that
    counts the clipped samples. Other values raise an error, unless `overflow` is "saturate". Without `force`, raises
    `OutputError` if `array` was computed from the file at `path` and writing it would lose other content.
    """
    format = resolve_output_format(name := os.fspath(path), format)
    options = build_write_options(locals(), format)
    parse_overflow(overflow, True, allowed=("saturate",))
    writer.check_output(name, format, options)
    array = unwrap_result(array if dtype is None else convert(array, dtype=dtype, overflow=overflow))
    if not (provenance := find_provenance(array)):
        array = convert_to_host_array(array)
        provenance = Provenance(Document(array, "npy"), ArraySpec.from_array(array).dtype)
    values, metadata = provenance.document.array, provenance.document.metadata
    if not find_replaced_sources(name, format, provenance.sources):
        metadata = metadata.strip_descriptive_fields()
    if image is not None:
        metadata = replace(metadata, has_alpha=image)
    elif not provenance.document.is_image:
        metadata = resolve_undeclared_alpha(values, format, metadata, rescale)
    if format in IMAGE_FORMATS:
        values, metadata = _convert_to_samples(name, format, provenance, metadata, overflow, rescale)
    options = prepare_overwrite(
        name, format, provenance.sources, ArraySpec.from_array(values), metadata, options, force
    )
    writer.write_file(name, format, values, metadata, options)


def _convert_to_samples(
    name: str, format: str, provenance: Provenance, metadata: Metadata, overflow: str | None, rescale: bool
) -> tuple[Array, Metadata]:
    values, pixel_dtype, sample_format = provenance.document.array, provenance.pixel_dtype, None
    is_widened = pixel_dtype != ArraySpec.from_array(values).dtype
    if format != "tiff" and not rescale:
        overflow = "saturate" if is_widened and provenance.is_within_pixel_range else overflow
        is_image = provenance.document.is_image
        sample_format = choose_sample_format(format, pixel_dtype, is_image, metadata.white_level, overflow)
    if sample_format and (sample_format.dtype != values.dtype or sample_format.white_level):
        values, clipped_count = sample_format.convert(values)
        if clipped_count:
            diagnostics.warn(f"{name}: {clipped_count:,} of {values.size:,} samples were clipped")
    elif metadata.white_level and (is_widened or values.max(initial=0) > metadata.white_level):
        metadata = replace(metadata, white_level=None)
    return values, metadata
