"""Defines the problem of blur, which is a box filter or a Gaussian filter."""

import math
from collections.abc import Sequence

import numpy as np

from cudatool.backends.plan import create_builtin_program
from cudatool.backends.program import Program
from cudatool.core.arrays import Array, ArraySpec, is_integer
from cudatool.core.errors import InputError, UsageError
from cudatool.core.geometry import format_shape, parse_integer
from cudatool.ops.blur.reference import compute_box_mean, compute_gaussian_mean, get_gaussian_radius
from cudatool.ops.halo import Border, HaloProblem
from cudatool.ops.pixels import ARRAY_TRAITS, IMAGE_OPTION_HINT, Destination, JobTraits, get_image_layout
from cudatool.ops.problem import Expectation, get_common_type, parse_overflow
from cudatool.ops.result_types import choose_mean_type, get_integer_range
from cudatool.ops.sample_format import SampleFormat

_MAX_SIGMA = 10_000
_NO_IMAGE_HINT = "If the last channel is data, use --no-image (in Python, image=False)"


class Blur(HaloProblem):
    """A blur of an image, of each frame of a stack, or of a volume. Colors are weighted by alpha, if there is one."""

    name = "blur"
    preserves_range = True

    def __init__(
        self,
        inputs: Sequence[ArraySpec],
        traits: JobTraits = ARRAY_TRAITS,
        *,
        radius: int | None = None,
        sigma: float | str | Sequence[float] | None = None,
        border: str | None = None,
        volume: bool = False,
        overflow: str | None = None,
    ) -> None:
        parse_overflow(overflow, True, allowed=("saturate",))
        shape, dtype = inputs[0].shape, get_common_type(self.name, inputs)
        self._choose_window(radius, sigma, border, volume)
        volume = self.filters_across_frames = volume or len(self.sigmas) == 3
        if not volume:
            traits.check_stack_is_unambiguous(shape)
        traits = traits._replace(stack_inputs=(0,)) if volume and not traits.is_image else traits.infer_stack(shape)
        if traits.is_undeclared and traits.has_alpha(shape):
            raise InputError(
                f"the last of the {shape[-1]} channels of the {format_shape(shape)} array may be alpha or data; add "
                f"--image to weight the other channels by it, or --no-image to blur each separately {IMAGE_OPTION_HINT}"
            )
        preserves_uint8 = not (traits.is_image and traits.destination in (Destination.ARRAY_FILE, Destination.TIFF))
        float_type = choose_mean_type(traits, inputs[0], preserves_uint8)
        dtype, self._is_widened = dtype if float_type is None else float_type, float_type is not None
        self.is_stack, self.is_volume, self.has_alpha = bool(traits.stack_inputs), bool(volume), traits.has_alpha(shape)
        if volume and (not self.is_stack or len(shape) < 3):
            raise InputError(
                f"--volume needs a stack of frames, as --frame all reads one, but the input is {format_shape(shape)}"
            )
        self.options |= {"volume": True} if volume else {}
        self.axes = (0, 1, 2) if volume else (1, 2)
        """The blurred axes, as indices into (frames, rows, columns, channels)."""
        self._set_operands([ArraySpec(shape, dtype)])
        if dtype.kind == "c":
            raise InputError(f"blur cannot take {dtype} pixels; use --dtype float64")
        if self.has_alpha and (dtype.kind == "i" or dtype == np.uint64):
            raise InputError(f"blur cannot take {dtype} alpha; use --dtype uint8, uint16 or float64. {_NO_IMAGE_HINT}")

    def _choose_window(
        self, radius: int | None, sigma: float | str | Sequence[float] | None, border: str | None, volume: bool
    ) -> None:
        self.sigmas: tuple[float, ...] = ()
        """The Gaussian's standard deviation along each of `axes`. It is empty for a box."""
        self.is_gaussian = sigma is not None
        if sigma is None:
            if border is not None:
                raise UsageError("--border needs --sigma; a box blur averages only the pixels inside the image")
            if (radius := parse_integer(1 if radius is None else radius, "--radius")) < 0:
                raise UsageError(f"--radius is {radius}; it cannot be negative")
            self.options = {"radius": radius}
            return
        if radius is not None:
            raise UsageError(f"--radius {radius} conflicts with --sigma; pass only one of them")
        sigmas, self.border = _parse_sigmas(sigma), Border.parse(border or "reflect")
        if volume and len(sigmas) == 2:
            raise UsageError(f"--sigma {sigma} has 2 values, but --volume needs 1, or 3 as Z,Y,X")
        self.sigmas = sigmas * (2 + bool(volume)) if len(sigmas) == 1 else sigmas
        self.options = {"sigma": sigmas[0] if len(sigmas) == 1 else list(sigmas), "border": self.border.name}

    def _set_operands(self, operands: Sequence[ArraySpec]) -> None:
        (self.output,) = self.operands = tuple(operands)
        self.layout = get_image_layout(self.output.shape, self.is_stack, self.name)
        self.frames, self.rows, self.cols, self.channels = self.layout
        extents = [self.layout[axis] for axis in self.axes]
        # A box radius larger than the image gives the same result.
        radii = [*map(get_gaussian_radius, self.sigmas)] or [min(self.options["radius"], max(extents))] * len(extents)
        self.axis_radii: dict[int, int] = dict(zip(self.axes, radii, strict=True))
        self.radius: int = max(radii)
        self.window_size = math.prod(min(2 * radius + 1, extent) for radius, extent in zip(radii, extents, strict=True))
        self.radii = [self.axis_radii.get(axis, 0) for axis in range(not self.is_stack, 4)][: len(self.extents)]
        """The radius along each axis of the input."""
        self.halo = (*self.radii[: 2 + self.is_stack], *self.extents[2 + self.is_stack :])  # channels are never split

    @property
    def gaussian_type(self) -> np.dtype[np.floating]:
        """The accumulator type of the Gaussian, whose error is far below the result's resolution."""
        dtype = self.output.dtype
        is_narrow = dtype.itemsize <= (1 if is_integer(dtype) else 4) and not self._is_widened
        return np.dtype(np.float32 if is_narrow else np.float64)

    @property
    def host_bytes(self) -> int:
        if self.is_gaussian:
            return self.output.size * 32 * (8 * self.radius <= min(self.layout[axis] for axis in self.axes))
        needs_python_integers = is_integer(self.output.dtype) and self.max_window_sum >= 2**63
        return self.output.size * (400 if needs_python_integers else 80)

    @property
    def max_window_sum(self) -> int:
        """The largest magnitude of a window's sum, for integer pixels."""
        return int(max(map(abs, get_integer_range(self.output.dtype))) ** (1 + self.has_alpha) * self.window_size)

    @property
    def is_single_image_box(self) -> bool:
        return not self.is_gaussian and not self.is_stack

    @property
    def sum_type(self) -> tuple[str, int]:
        """The name and the size in bytes of the kernels' accumulator type."""
        if self.is_gaussian:
            return self.gaussian_type.name, self.gaussian_type.itemsize
        if not is_integer(self.output.dtype):
            return "float64", 8
        if self.output.dtype.kind == "u" and self.max_window_sum < 2**32:
            return "uint32", 4
        return ("int64", 8) if self.max_window_sum + self.window_size < 2**63 else ("__int128", 16)

    def create_program(self, kernel: str, **constants: object) -> Program:
        """Return the program of blur/`kernel`.cu, with the parameters of blur/mean.cuh and `constants`."""
        is_signed_integer = self.output.dtype.kind == "i" and not self.is_gaussian
        types = {"T": self.output.dtype.name, "Sum": self.sum_type[0]}
        constants |= {"CHANNELS": self.channels, "WEIGHS_BY_ALPHA": self.has_alpha}
        return create_builtin_program(f"blur/{kernel}", types, IS_SIGNED_INTEGER=is_signed_integer, **constants)

    def estimate_step_count(self, kernel: str) -> int:
        naive_steps = self.window_size if self.is_single_image_box else len(self.axes) * 2 * self.radius
        return self.output.size * (8 + {"naive": naive_steps, "separable": self.radius}.get(kernel, 0))

    @property
    def may_set_error_flag(self) -> bool:
        return self.has_alpha and not is_integer(self.output.dtype)

    def create_flag_error(self) -> InputError:
        return InputError(
            f"blur treats the last of {self.channels} channels as alpha, but it has negative values. {_NO_IMAGE_HINT}"
        )

    def compute_mean(self, pixels: Array, is_precise: bool = True) -> Array:
        """Return the blurred pixels: exact and rounded down for an integer box, otherwise as floats.

        A Gaussian is summed in float64 if `is_precise`, otherwise in `gaussian_type`.
        """
        values = pixels.reshape(self.layout)
        with np.errstate(all="ignore"):
            if self.border is None:
                return compute_box_mean(values, self.radius, self.has_alpha, self.axes).reshape(pixels.shape)
            dtype = np.dtype(np.float64) if is_precise else self.gaussian_type
            sigmas = dict(zip(self.axes, self.sigmas, strict=True))
            return compute_gaussian_mean(values, sigmas, self.border, self.has_alpha, dtype).reshape(pixels.shape)

    def compute_reference(self, *operands: Array) -> Array:
        (pixels,) = operands
        if self.has_alpha and (pixels[..., -1] < 0).any():
            raise self.create_flag_error()
        if not pixels.size:
            return pixels.copy()
        means = self.compute_mean(pixels, is_precise=False)
        if self.is_gaussian and is_integer(pixels.dtype):
            return SampleFormat(pixels.dtype, saturates=True).convert(means)[0]
        with np.errstate(all="ignore"):
            return means.astype(pixels.dtype, copy=False)

    def compute_expectation(self, *operands: Array) -> Expectation:
        (pixels,) = operands
        if not pixels.size or (is_integer(pixels.dtype) and not self.is_gaussian):
            return Expectation(self.compute_reference(pixels))
        values, magnitude = self.compute_mean(pixels), self.compute_mean(abs(pixels.astype(np.float64)))
        term_count, epsilon = self.window_size, float(np.finfo(float).eps)
        if self.is_gaussian:
            term_count, epsilon = len(self.axes) * (self.radius + 1), float(np.finfo(self.gaussian_type).eps)
        with np.errstate(all="ignore"):
            tolerance = 4 * (term_count + 2) * epsilon * magnitude
            if is_integer(pixels.dtype):
                return Expectation(values, tolerance + 0.5)
            info = np.finfo(pixels.dtype)
            underflow_error = float(info.smallest_subnormal) * (2 * term_count if self.is_gaussian else 1)
            tolerance = np.nan_to_num(tolerance + float(info.eps) * abs(values), posinf=0)
            return Expectation(values, tolerance + underflow_error)


def check_single_image_box(problem: Blur) -> str | None:
    return None if problem.is_single_image_box else "supports only a box blur of a single image"


def _parse_sigmas(value: float | str | Sequence[float]) -> tuple[float, ...]:
    try:
        sigmas = tuple(map(float, value.split(",") if isinstance(value, str) else np.atleast_1d(value)))
    except (TypeError, ValueError):
        sigmas = ()
    if not 1 <= len(sigmas) <= 3 or not all(0 <= sigma <= _MAX_SIGMA for sigma in sigmas):
        raise UsageError(f"--sigma is {value}; it must be a number from 0 to {_MAX_SIGMA:,}, or Y,X, or Z,Y,X")
    return sigmas
