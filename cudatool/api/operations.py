"""The operations as Python functions.

Their keywords are the options of the commands. Each raises `InputError` for an input that it cannot use, `UsageError`
for an invalid option, `ResultOverflowError` for an integer result that does not fit, and `DeviceError` for a failure
of the device.
"""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, TypedDict, Unpack

from numpy.typing import DTypeLike

from cudatool.api.dispatch import run_operation
from cudatool.api.placement import convert_to_host_array, unwrap_result
from cudatool.api.result import Result
from cudatool.core.geometry import Extents
from cudatool.execution.array_interop import find_array_device
from cudatool.ops.catalog import OPERATIONS
from cudatool.ops.conversion import CONVERT

ArrayLike = Any
"""Anything that NumPy converts, a Pillow image, a `Result`, or a GPU array with DLPack or the CUDA array interface."""


class RunOptions(TypedDict, total=False):
    """The options that all operations accept. They have the meanings of the command-line options."""

    device: str | None
    kernel: str | None
    block: Extents | None
    source: str | PathLike[str] | None
    includes: Sequence[str | PathLike[str]]
    """The include directories, as for `-I`."""
    defines: Sequence[str] | Mapping[str, object]
    """The macro definitions, as for `-D`."""
    args: Mapping[str, str | float]
    """The roles or values of the kernel's parameters, as for `--arg`."""
    zero_output: bool
    grid: Extents | None
    shared: int | None
    dtype: DTypeLike | None
    verify: bool
    atol: float | None
    rtol: float | None
    repeat: int | None
    max_memory: int | str | None


def gray(
    pixels: ArrayLike,
    *,
    weights: str | Sequence[float] = "pmpp",
    overflow: str | None = None,
    image: bool | None = None,
    **run_options: Unpack[RunOptions],
) -> Result:
    """Return the weighted sum of R, G and B: H x W for H x W x 3, and gray with alpha for H x W x 4."""
    return run_operation(OPERATIONS["gray"], [pixels], {"weights": weights, "overflow": overflow}, run_options, image)


def transpose(
    array: ArrayLike,
    *,
    axes: Extents | None = None,
    overflow: str | None = None,
    image: bool | None = None,
    **run_options: Unpack[RunOptions],
) -> Result:
    """Permute the axes like `numpy.transpose`, in C order. An image's width and height swap, and its channels stay."""
    return run_operation(OPERATIONS["transpose"], [array], {"axes": axes, "overflow": overflow}, run_options, image)


def add(
    a: ArrayLike,
    b: ArrayLike,
    *,
    overflow: str | None = None,
    image: bool | None = None,
    **run_options: Unpack[RunOptions],
) -> Result:
    """Return A + B, broadcast. An image keeps its alpha, and is widened unless `image=True` or `overflow` is given."""
    return run_operation(OPERATIONS["add"], [a, b], {"overflow": overflow}, run_options, image)


def subtract(
    a: ArrayLike,
    b: ArrayLike,
    *,
    abs: bool = False,
    overflow: str | None = None,
    image: bool | None = None,
    **run_options: Unpack[RunOptions],
) -> Result:
    """Return A - B, typed as in `add`. `abs` gives the exact distance, of unsigned values too."""
    return run_operation(OPERATIONS["subtract"], [a, b], {"abs": abs, "overflow": overflow}, run_options, image)


def multiply(
    a: ArrayLike,
    b: ArrayLike,
    *,
    overflow: str | None = None,
    image: bool | None = None,
    **run_options: Unpack[RunOptions],
) -> Result:
    """Return A * B, typed as in `add`. With `image=True`, integers keep their type, rounded to nearest."""
    return run_operation(OPERATIONS["multiply"], [a, b], {"overflow": overflow}, run_options, image)


def divide(
    a: ArrayLike,
    b: ArrayLike,
    *,
    overflow: str | None = None,
    image: bool | None = None,
    **run_options: Unpack[RunOptions],
) -> Result:
    """Return A / B, broadcast. Integers give float64, unless `image=True`."""
    return run_operation(OPERATIONS["divide"], [a, b], {"overflow": overflow}, run_options, image)


def convolve(
    array: ArrayLike,
    weights: ArrayLike,
    *,
    border: str = "reflect",
    correlate: bool = False,
    steps: int = 1,
    overflow: str | None = None,
    image: bool | None = None,
    **run_options: Unpack[RunOptions],
) -> Result:
    """Convolve `steps` times like `scipy.ndimage.convolve`. An image is filtered per channel, and keeps its alpha."""
    options = {"border": border, "correlate": correlate, "steps": steps, "overflow": overflow}
    return run_operation(OPERATIONS["convolve"], [array, weights], options, run_options, image)


def matmul(
    a: ArrayLike,
    b: ArrayLike,
    *,
    tile: int | None = None,
    precision: str = "full",
    overflow: str | None = None,
    transpose_a: bool = False,
    transpose_b: bool = False,
    image: bool | None = None,
    **run_options: Unpack[RunOptions],
) -> Result:
    """Return A @ B, for vectors, matrices or stacks. `tile` runs the textbook's shared-memory kernel."""
    options = {"precision": precision, "overflow": overflow, "transpose_a": transpose_a, "transpose_b": transpose_b}
    return run_operation(OPERATIONS["matmul"], [a, b], options, {**run_options, "tile": tile}, image)


def increment(
    array: ArrayLike,
    *,
    by: complex = 1,
    overflow: str | None = None,
    image: bool | None = None,
    **run_options: Unpack[RunOptions],
) -> Result:
    """Add `by` to every element. An image is typed as in `add`."""
    return run_operation(OPERATIONS["increment"], [array], {"by": by, "overflow": overflow}, run_options, image)


def blur(
    pixels: ArrayLike,
    *,
    radius: int = 1,
    sigma: float | Sequence[float] | None = None,
    border: str | None = None,
    volume: bool = False,
    overflow: str | None = None,
    image: bool | None = None,
    **run_options: Unpack[RunOptions],
) -> Result:
    """Return the mean of each pixel's window, or with `sigma` a Gaussian. `volume` also blurs across frames.

    `sigma` is one number, (Y, X) or (Z, Y, X). For a plain array with 2 or 4 channels, `image` must say whether the
    last one is alpha.
    """
    options = {"sigma": sigma, "border": border, "volume": volume, "overflow": overflow}
    options |= {} if sigma is not None and radius == 1 else {"radius": radius}
    return run_operation(OPERATIONS["blur"], [pixels], options, run_options, image)


def convert(
    array: ArrayLike, *, dtype: DTypeLike | None = None, drop_alpha: bool = False, overflow: str | None = None
) -> Result:
    """Return the same values in another type, on the host.

    A value that an integer `dtype` cannot hold is an error, unless `overflow="saturate"` rounds and clamps it.
    """
    value = unwrap_result(array)
    options = {"drop_alpha": drop_alpha, "overflow": overflow}
    return run_operation(
        CONVERT,
        [convert_to_host_array(value) if find_array_device(value) else value],
        options,
        {"device": "cpu", "dtype": dtype},
    )
