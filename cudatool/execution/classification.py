"""Decides what a job's inputs stand for and which type its result gets. Commands and Python functions share it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cudatool.core.arrays import DType, is_integer
from cudatool.core.errors import InputError
from cudatool.execution.settings import Settings
from cudatool.execution.undeclared_alpha import has_opaque_last_channel
from cudatool.io.document import Document
from cudatool.io.formats import IMAGE_FORMATS
from cudatool.io.metadata import Metadata
from cudatool.ops.operation import SUM_OVERFLOW, Operation
from cudatool.ops.pixels import Destination, JobTraits
from cudatool.ops.problem import Problem
from cudatool.ops.sample_format import SampleFormat

_UINT8, _UINT16 = np.dtype(np.uint8), np.dtype(np.uint16)
_FORMATS_WITH_16_BITS = ("png", "pnm", "pgm", "ppm")


def classify_inputs(documents: Sequence[Document], image: bool | None) -> JobTraits:
    """Return what the inputs stand for. `image` is the user's `--image` or `--no-image`, if any."""
    is_image = any(document.is_image for document in documents) if image is None else image
    return JobTraits(
        is_image=is_image,
        may_have_alpha=image is not False and all(document.metadata.has_alpha for document in documents),
        stack_inputs=tuple(index for index, document in enumerate(documents) if document.metadata.is_stack),
        first_input_is_array=is_image and not image and not documents[0].is_image,
        has_text_input=not all(document.stores_shape for document in documents),
    )


def classify_job(
    operation: Operation,
    options: Mapping[str, Any],
    settings: Settings,
    documents: Sequence[Document],
    image: bool | None,
    format: str | None = None,
    rescale: bool = False,
) -> JobTraits:
    """Return what the inputs stand for, and what becomes of the result.

    `format` is the output's, or None for a Python call. The result's type follows from the inputs' types and the
    options, never from the values. Raises `InputError` if the inputs' axes do not suit the operation.
    """
    is_image_output, first = format in IMAGE_FORMATS, documents[0]
    is_implied_image = image is None and is_image_output and operation.infers_image_from_output
    traits = classify_inputs(documents, is_implied_image or image)
    if traits.stack_inputs:
        _check_frame_axes(operation, documents)
    if settings.source:  # a user's kernel fixes the types
        return traits
    is_undeclared = image is None and not first.is_image and not is_implied_image
    if is_undeclared and operation.takes_images and options.get("border") != "zero":
        is_undeclared = not has_opaque_last_channel(first.array)
    traits = traits._replace(is_undeclared=is_undeclared, counts_clipping=True)

    overflow, dtype = options.get("overflow"), settings.dtype
    if dtype is not None and is_integer(dtype) and _applies_to_result(dtype, operation, documents, overflow):
        return traits._replace(
            destination=Destination.ARRAY_FILE,
            widens_result=True,
            sample_format=SampleFormat(dtype, overflow == "saturate", nodata=_parse_nodata(first.metadata, dtype)),
            converts_any_result=True,
            dtype_applies_to_result=True,
        )

    pixel_dtype = get_pixel_dtype(operation, documents, format) if dtype is None else dtype
    keeps_bytes = pixel_dtype == _UINT8 and (
        is_image_output and not rescale if traits.is_image else operation.takes_images and format is None
    )
    if overflow is not None or image or (keeps_bytes and first.array.dtype.kind != "b"):
        destination = Destination.INPUT_TYPE
    elif format == "tiff" or (is_image_output and rescale and not operation.takes_images):
        destination = Destination.TIFF
    elif is_image_output:
        destination = Destination.INTEGER_IMAGE
    else:
        destination = Destination.ARRAY_FILE if format else Destination.MEMORY
    sample_format = None
    if format and is_image_output and not rescale:
        sample_format = _choose_output_samples(operation, documents, traits, format, dtype, overflow)
    return traits._replace(
        destination=destination,
        widens_result=destination != Destination.INPUT_TYPE
        and (traits.is_image or (are_masks(documents) and is_image_output)),
        sample_format=sample_format,
        converts_any_result=overflow == "saturate",
    )


def _applies_to_result(dtype: DType, operation: Operation, documents: Sequence[Document], overflow: str | None) -> bool:
    """Return whether converting the inputs to the integer `dtype` would round them or lose their missing samples."""
    if documents[0].metadata.nodata is not None and documents[0].array.dtype.kind == "f":
        return True
    inputs_fit = all(np.can_cast(document.array.dtype, dtype) for document in documents)
    return overflow == "saturate" and not (inputs_fit and SUM_OVERFLOW in operation.options)


def _choose_output_samples(
    operation: Operation,
    documents: Sequence[Document],
    traits: JobTraits,
    format: str,
    dtype: DType | None,
    overflow: str | None,
) -> SampleFormat | None:
    first, pixel_dtype = documents[0], get_pixel_dtype(operation, documents, format)
    if format == "tiff":
        return choose_sample_format(format, pixel_dtype if dtype is None else dtype, traits.is_image, None, overflow)
    is_stored_by_writer = first.array.dtype.kind == "b" or (first.metadata.integer_dtype and overflow is None)
    if dtype is None and operation.problem_class.copies_values and is_stored_by_writer:
        return None
    if dtype is None and are_masks(documents):
        return SampleFormat(_UINT8, saturates=True, white_level=1)
    if dtype is not None and (dtype.kind == "u" or not first.is_image):
        pixel_dtype = dtype
    elif dtype is not None and overflow is None:  # the pixels keep their depth, but are not rounded unasked
        overflow = "error"
    elif operation.takes_images and first.metadata.integer_dtype:  # a mean around missing samples is a float
        overflow = "saturate"
    white_level = (
        first.metadata.white_level if pixel_dtype == first.array.dtype and dtype in (None, pixel_dtype) else None
    )
    sample_format = choose_sample_format(format, pixel_dtype, traits.is_image, white_level, overflow)
    return sample_format and sample_format._replace(nodata=_parse_nodata(first.metadata, sample_format.dtype))


def choose_sample_format(
    format: str, pixel_dtype: DType, is_image: bool, white_level: int | None, overflow: str | None
) -> SampleFormat | None:
    """Return the samples in which the image format `format` stores a result of pixels of type `pixel_dtype`.

    None leaves the result to the writer, which stores it exactly or refuses it.
    """
    saturates = overflow == "saturate"
    if pixel_dtype == _UINT8 and is_image:
        return SampleFormat(_UINT8, saturates or overflow is None, white_level)
    if format == "tiff" or pixel_dtype.kind == "b":
        return None
    if pixel_dtype == _UINT16 and (is_image or saturates):
        return SampleFormat(_UINT16, saturates, white_level)
    if is_image and is_integer(pixel_dtype) and pixel_dtype.itemsize > 1 and format in _FORMATS_WITH_16_BITS:
        return SampleFormat(_UINT16, saturates)
    return SampleFormat(_UINT8, saturates=True) if saturates else None


def derive_metadata(
    operation: Operation, settings: Settings, problem: Problem, traits: JobTraits, documents: Sequence[Document]
) -> Metadata:
    """Return the metadata of the inputs that still describes the result of `problem`."""
    first = documents[0]
    is_one_frame = not first.metadata.is_stack or len(first.array) == 1
    is_broadcast_to_stack = operation.accepts_scalar and is_one_frame and 1 in traits.stack_inputs
    metadata = documents[1].metadata if is_broadcast_to_stack else first.metadata
    if not operation.preserves_metadata:
        metadata = metadata.strip_descriptive_fields() if problem.produces_pixels else Metadata()
    white_level, keeps_dtype = None, problem.result.dtype == first.array.dtype.newbyteorder("=")
    if problem.sample_format:
        white_level = problem.sample_format.white_level
    elif problem.preserves_range and keeps_dtype:
        white_level = metadata.white_level
    elif traits.sample_format and problem.preserves_range:
        white_level = traits.sample_format.white_level
    is_widened = traits.widens_result and problem.produces_pixels and settings.dtype is None
    return replace(
        metadata.transpose_axes() if problem.swaps_width_and_height else metadata,
        has_alpha=traits.may_have_alpha,
        is_stack=metadata.is_stack and problem.preserves_frames,
        white_level=white_level,
        integer_dtype=metadata.integer_dtype if problem.copies_values and settings.dtype is None else None,
        pixel_dtype=first.array.dtype.name if is_widened else None,
    )


def get_pixel_dtype(operation: Operation, documents: Sequence[Document], format: str | None) -> DType:
    """Return the type of the first input's pixels, or that of the second's if it is deeper."""
    first, second = documents[0], documents[-1]
    dtype: DType = first.array.dtype.newbyteorder("=")
    if first.metadata.integer_dtype and format != "tiff":
        return np.dtype(first.metadata.integer_dtype)
    if dtype.itemsize > 1 or dtype.kind == "i" or 1 in operation.compile_time_inputs:
        return dtype
    if format == "tiff":
        holds_pixels = second.is_image or second.array.shape == first.array.shape
    else:
        holds_pixels = second.is_image and second.array.dtype.kind == "u"
    is_deeper = second.array.dtype.itemsize > 1 or dtype.kind == "b"
    return second.array.dtype.newbyteorder("=") if holds_pixels and is_deeper else dtype


def are_masks(documents: Sequence[Document]) -> bool:
    """Return whether all inputs are bool, so that 1 is white in an image of their result."""
    return all(document.array.dtype.kind == "b" for document in documents)


def _parse_nodata(metadata: Metadata, dtype: DType) -> int | None:
    if metadata.nodata is None:
        return None
    from cudatool.io.images.nodata import parse_nodata

    sample = parse_nodata(metadata.nodata, dtype)
    return None if sample is None else int(sample.item())


def _check_frame_axes(operation: Operation, documents: Sequence[Document]) -> None:
    layouts = [[axis for axis in document.metadata.frame_axes if axis[1] > 1] for document in documents]
    if operation.combines_channels and len(documents[0].array.shape) == 3 and (count := dict(layouts[0]).get("C")):
        raise InputError(
            f"the stack stores its {count} channels as separate frames, which {operation.name} would return unchanged; "
            "convert it to RGB first"
        )
    if operation.accepts_scalar and all(layouts) and layouts[0] != layouts[1]:
        is_declared = all(letter in "TZC" for layout in layouts for letter, _ in layout)
        if is_declared and len({math.prod(length for _, length in layout) for layout in layouts}) == 1:
            first, second = (" ".join(f"{letter}={length}" for letter, length in layout) for layout in layouts)
            raise InputError(
                f"A's frames are ordered as {first} and B's as {second}, so they do not correspond; "
                "save both with the same axes, or convert one to .npy to combine them by position"
            )
