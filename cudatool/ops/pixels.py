"""Interprets arrays as images, and describes a job's inputs and destination.

An image is H x W or H x W x C, where the last of 2 or 4 channels is alpha. A stack has a leading frame axis.
"""

from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

from cudatool.core.errors import InputError, UsageError
from cudatool.core.geometry import Shape, format_shape
from cudatool.core.regions import Region, get_full_region

if TYPE_CHECKING:
    from cudatool.ops.sample_format import SampleFormat

_MAX_BANDS = 32
IMAGE_OPTION_HINT = "(in Python, image=True or image=False)"


class Destination(Enum):
    """The category of a job's output, which determines the result type."""

    INPUT_TYPE = auto()
    """Pixels are rounded and saturated to the input type: for an 8-bit image in an image format, or on request."""
    INTEGER_IMAGE = auto()
    """An image format that has only 8- or 16-bit samples."""
    TIFF = auto()
    ARRAY_FILE = auto()
    """An array or text format."""
    MEMORY = auto()
    """The return value of a Python function."""


class JobTraits(NamedTuple):
    """How a job's inputs are interpreted and where its result goes. A problem derives its types from this."""

    is_image: bool = False
    may_have_alpha: bool = True
    stack_inputs: tuple[int, ...] = ()
    """The indices of the inputs whose first axis is the frame axis."""
    first_input_is_array: bool = False
    """Whether the first input is an array, and only a later one is an image."""
    is_undeclared: bool = False
    """Whether no file or option declares the inputs as images or arrays. A result that depends on it is an error."""
    has_text_input: bool = False
    """Whether an input comes from a text file, which does not distinguish row vectors from column vectors."""
    destination: Destination = Destination.INPUT_TYPE
    widens_result: bool = False
    """Whether an integer result gets a type that holds every exact value."""
    sample_format: "SampleFormat | None" = None
    """The format to which the result's pixels are converted."""
    converts_any_result: bool = False
    """Whether the user requested `sample_format`, so that it also applies to a result that is not pixels."""
    dtype_applies_to_result: bool = False
    """Whether `--dtype` selects `sample_format`, while the inputs keep their types."""
    counts_clipping: bool = False

    def has_alpha(self, shape: Shape, index: int = 0) -> bool:
        """Return whether input `index`, which has `shape`, has an alpha channel."""
        return self.may_have_alpha and len(shape) == 3 + (index in self.stack_inputs) and shape[-1] in (2, 4)

    def infer_stack(self, shape: Shape) -> "JobTraits":
        """Return these traits with the first input marked as a stack if its `shape` cannot be a single image."""
        return self._replace(stack_inputs=(0,)) if len(shape) == 4 or (len(shape) == 3 and shape[2] > 4) else self

    def check_stack_is_unambiguous(self, shape: Shape) -> None:
        """Raise `InputError` if `infer_stack` would treat as a stack what is more likely an image with many bands."""
        is_volume = self.is_undeclared and not self.stack_inputs and len(shape) == 3
        if is_volume and 4 < shape[2] <= min(_MAX_BANDS, shape[0] // 2, shape[1] // 2):
            raise InputError(
                f"the {format_shape(shape)} array is ambiguous; if its last axis has bands, move that axis first with "
                f"`transpose --axes 2,0,1`; if it is {shape[0]} frames of {format_shape(shape[1:])}, "
                "add --no-image (in Python, image=False)"
            )


ARRAY_TRAITS, IMAGE_TRAITS, NO_ALPHA_TRAITS = JobTraits(), JobTraits(is_image=True), JobTraits(may_have_alpha=False)


def create_size_error(size: Shape, operation: str, forms: str) -> UsageError:
    """Return the error for a `--size` that has none of the `forms` that `operation` accepts."""
    return UsageError(f"--size {format_shape(size)}: {operation} takes {forms}")


def get_image_layout(shape: Shape, is_stack: bool, operation: str) -> tuple[int, int, int, int]:
    """Return `shape` as (frames, rows, columns, channels), or raise `InputError` if it is not an image or a stack."""
    layout = (*(1,) * (not is_stack), *shape)
    if len(layout) == 3 or (len(layout) == 4 and 1 <= layout[3] <= 4):
        return layout[0], layout[1], layout[2], (*layout, 1)[3]
    raise InputError(
        f"{operation} needs an image, HxW or HxWxC with C from 1 to 4, or a stack of them, not {format_shape(shape)}"
    )


def get_color_region(shape: Shape) -> Region:
    """Return the region of all channels except alpha."""
    return get_full_region((*shape[:-1], shape[-1] - 1))


def get_alpha_region(shape: Shape) -> Region:
    """Return the region of the alpha channel."""
    return (*get_full_region(shape[:-1]), slice(shape[-1] - 1, shape[-1]))


def get_image_shape(size: Shape, operation: str) -> Shape:
    """Return the image shape for `--size`, RGB unless it includes a channel count. Raises `UsageError` if invalid."""
    if len(size) > 4 or (len(size) > 2 and not 1 <= size[-1] <= 4):
        raise create_size_error(size, operation, "N, ROWSxCOLS, or [FRAMESx]ROWSxCOLSxCHANNELS with 1 to 4 channels")
    return size if len(size) > 2 else (size[0], size[-1], 3)
