"""Defines the problem of gray, which converts color pixels to grayscale."""

from collections.abc import Iterator, Sequence

import numpy as np

from cudatool.core.arrays import Array, ArraySpec, cast_contiguous, is_integer
from cudatool.core.errors import InputError
from cudatool.core.geometry import format_shape
from cudatool.core.regions import Region, get_full_region
from cudatool.ops.gray.weights import NAMED_WEIGHTS, Weights, parse_weights
from cudatool.ops.pixels import ARRAY_TRAITS, Destination, JobTraits, get_image_layout
from cudatool.ops.problem import Expectation, Problem, get_common_type, parse_overflow
from cudatool.ops.result_types import choose_mean_type

_STRIP_PIXELS = 1 << 17  # NumPy's temporaries stay in the cache


class Gray(Problem):
    """A weighted sum of red, green and blue. Alpha is copied, and a gray input is returned unchanged."""

    name = "gray"
    may_set_error_flag = False

    def __init__(
        self,
        inputs: Sequence[ArraySpec],
        traits: JobTraits = ARRAY_TRAITS,
        *,
        weights: str | Sequence[float] = "pmpp",
        overflow: str | None = None,
    ) -> None:
        parse_overflow(overflow, True, allowed=("saturate",))
        self.weights, shape, dtype = parse_weights(weights), inputs[0].shape, get_common_type(self.name, inputs)
        if len(shape) == 3 and shape[0] in (3, 4) and shape[2] > 4 and not traits.stack_inputs:
            raise InputError(
                f"the {format_shape(shape)} array is ambiguous: it is either {shape[0]} color planes, or {shape[0]} "
                "frames that are gray already; for planes, move the channels last with `transpose --axes 1,2,0`"
            )
        traits.check_stack_is_unambiguous(shape)
        self.is_stack = bool(traits.infer_stack(shape).stack_inputs)
        self._set_operands([ArraySpec(shape, dtype)])
        self.is_identity, terms = self.channels < 3, self.weights.terms
        self.preserves_range = self.is_identity or (min(terms) >= 0 and sum(terms) <= self.weights.divisor)
        if traits.destination == Destination.INTEGER_IMAGE and not self.preserves_range:
            traits = traits._replace(destination=Destination.MEMORY)  # the conversion to samples then checks the range
        float_type = choose_mean_type(traits, inputs[0], preserves_uint8=self.weights.name in NAMED_WEIGHTS)
        if float_type is not None and not self.is_identity:
            self._set_operands([ArraySpec(shape, float_type)])
        may_clip = is_integer(self.output.dtype) and not self.preserves_range
        self.counts_clipping_on_host = traits.counts_clipping and may_clip
        if self.output.dtype.kind == "c":
            raise InputError(f"gray needs real pixels, not {self.output.dtype}")
        self.options = {"weights": self.weights.name}
        if abs((total := sum(self.weights.fractions)) - 1) > 0.005:
            self.warning = f"--weights {self.weights.name} add up to {total:g}, not 1; they are not normalized"

    def _set_operands(self, operands: Sequence[ArraySpec]) -> None:
        shape, dtype = operands[0].shape, operands[0].dtype
        frames, rows, self.cols, self.channels = get_image_layout(shape, self.is_stack, self.name)
        self.rows, self.operands = frames * rows, tuple(operands)  # kernels treat a stack as one tall image
        self.output = ArraySpec({3: shape[:-1], 4: (*shape[:-1], 2)}.get(self.channels, shape), dtype)

    def get_input_regions(self, region: Region) -> tuple[Region, ...]:
        rank = 2 + self.is_stack
        return ((*region[:rank], *get_full_region(self.operands[0].shape)[rank:]),)

    def choose_sum_type(self) -> str:
        """Return the narrowest type that holds every partial sum."""
        dtype, weights = self.output.dtype, self.weights
        if not is_integer(dtype):
            return "float64" if dtype == np.float64 else "float32"
        info = np.iinfo(dtype)
        max_magnitude = sum(map(abs, weights.terms)) * max(info.max, -info.min) + weights.bias
        if info.min == 0 and min(weights.terms) >= 0 and max(max_magnitude, weights.divisor) < 2**32:
            return "uint32"
        max_magnitude = max(max_magnitude + weights.divisor, info.max)
        return "int32" if max_magnitude < 2**31 else "int64" if max_magnitude < 2**63 else "__int128"

    def compute_reference(self, *operands: Array) -> Array:
        if self.is_identity:
            return operands[0].copy()
        pixels = operands[0].reshape(-1, self.channels)
        output = np.empty(self.output.shape, self.output.dtype)
        result = output.reshape(len(pixels), self.channels - 2)
        for start in range(0, len(pixels), _STRIP_PIXELS):
            strip = slice(start, start + _STRIP_PIXELS)
            with np.errstate(all="ignore"):
                result[strip, 0] = self._compute_luma(pixels[strip])
        result[:, 1:] = pixels[:, 3:]
        return output

    def count_clipped_on_host(self, pixels: Array) -> int:
        info, weights, clipped_count = np.iinfo(self.output.dtype), self.weights, 0
        pixels = pixels.reshape(-1, self.channels)
        for start in range(0, len(pixels), _STRIP_PIXELS):
            strip = cast_contiguous(pixels[start : start + _STRIP_PIXELS], self.output.dtype)
            sums = _compute_weighted_sum(strip, weights.terms, self.choose_sum_type())
            gray = (sums + weights.bias) // weights.divisor
            clipped_count += int(np.count_nonzero((gray < info.min) | (gray > info.max)))
        return clipped_count

    def _compute_luma(self, pixels: Array) -> Array:
        if not is_integer(pixels.dtype):
            return _compute_weighted_sum(pixels, self.weights.fractions, "float64")
        info, weights = np.iinfo(pixels.dtype), self.weights
        high, may_saturate = weights.compute_sum_range(info.min, info.max)[1], weights.may_saturate(info.min, info.max)
        is_narrow = min(info.min, *weights.terms) >= 0 and max(high, weights.divisor) < 2**16
        if is_narrow and pixels.dtype == np.uint8 and pixels.flags.c_contiguous:
            return _compute_packed_luma(pixels, weights, may_saturate)
        gray = _compute_weighted_sum(pixels, weights.terms, "uint16" if is_narrow else self.choose_sum_type())
        gray += weights.bias
        gray //= weights.divisor
        return np.asarray(np.clip(gray, info.min, info.max)) if may_saturate else gray

    def iter_expectations(self, *operands: Array) -> Iterator[Expectation]:
        values = self.compute_reference(*operands)
        if is_integer(values.dtype) or self.is_identity:
            yield Expectation(values)
            return
        info = np.finfo(values.dtype)
        magnitude = _compute_weighted_sum(abs(operands[0]), [*map(abs, self.weights.fractions)], "float64")
        tolerance = np.zeros((*magnitude.shape, self.channels - 2))
        tolerance[..., 0] = 4 * (float(info.eps) * magnitude + float(info.smallest_subnormal))
        yield Expectation(values, tolerance.reshape(values.shape))

    def explain_mismatch(self, actual: Array, expected: Array) -> str | None:
        if not is_integer(actual.dtype) or np.any(np.maximum(actual, expected) - np.minimum(actual, expected) > 1):
            return None
        return (
            "Every difference is 1, as when the weights are floats: 0.21f * r + ... is slightly below an "
            "integer for some colors, depending on how the compiler fuses it. The reference uses exact integers."
        )


def _compute_packed_luma(pixels: Array, weights: Weights, may_saturate: bool) -> Array:
    """Compute sums below 2^16 in the upper half of a 32-bit word, with one strided pass instead of three."""
    (red, green, blue), words = weights.terms, np.empty(len(pixels), np.uint32)
    words[:-1] = np.ndarray(len(pixels) - 1, "<u4", pixels, 0, pixels.strides[:1])
    words[-1] = int.from_bytes(pixels[-1].tobytes(), "little")  # a fourth byte may lie past the array
    greens = words & 0xFF00
    greens *= green << 8
    words &= 0xFF00FF
    words *= red << 16 | blue
    words += greens
    if weights.bias:
        words += weights.bias << 16
    words //= weights.divisor << 16
    return np.minimum(words, 255) if may_saturate else words


def _compute_weighted_sum(pixels: Array, weights: Sequence[float], sum_type: str) -> Array:
    dtype = "object" if sum_type == "__int128" else sum_type
    with np.errstate(all="ignore"):
        red, green, blue = (np.multiply(pixels[..., i], weights[i], dtype=dtype, casting="unsafe") for i in range(3))
        red += green
        red += blue
        return np.asarray(red)
