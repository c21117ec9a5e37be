"""Arrays with 2 or 4 channels, of which neither a file nor the user says whether the last is alpha."""

from dataclasses import replace

import numpy as np

from cudatool.core.arrays import Array, cast_contiguous, view_region
from cudatool.core.errors import InputError
from cudatool.core.geometry import format_shape
from cudatool.core.regions import iter_contiguous_regions
from cudatool.io.formats import IMAGE_FORMATS
from cudatool.io.metadata import Metadata
from cudatool.ops.pixels import IMAGE_OPTION_HINT

_STRIP_SIZE = 1 << 18


def has_opaque_last_channel(array: object) -> bool:
    """Return whether `array` is a host array whose possible alpha is fully opaque, and so would change nothing."""
    if not isinstance(array, np.ndarray) or not _may_have_alpha(array) or array.dtype.kind not in "uf":
        return False
    alpha, opaque = array[..., -1], 1 if array.dtype.kind == "f" else np.iinfo(array.dtype).max
    return all(
        (cast_contiguous(view_region(alpha, region), alpha.dtype) == opaque).all()
        for region in iter_contiguous_regions(alpha.shape, _STRIP_SIZE)
    )


def resolve_undeclared_alpha(array: Array, format: str, metadata: Metadata, rescale: bool) -> Metadata:
    """Return the metadata with which to write `array`. Raises `InputError` if alpha would change its values."""
    if format not in IMAGE_FORMATS or not _may_have_alpha(array) or has_opaque_last_channel(array):
        return metadata
    if rescale or format not in ("png", "webp", "tiff"):
        raise InputError(
            f"the last of the {array.shape[-1]} channels of the {format_shape(array.shape)} array "
            f"may be alpha or data, which {'--rescale' if rescale else format} treats differently; "
            f"add --image or --no-image {IMAGE_OPTION_HINT}"
        )
    return replace(metadata, has_alpha=format != "tiff")  # PNG and WebP have no other kind of extra channel


def _may_have_alpha(array: Array) -> bool:
    return array.ndim in (3, 4) and array.shape[-1] in (2, 4)
