"""Defines the problem of convolve: a weighted sum over each element's neighborhood."""

import math
from collections.abc import Sequence

import numpy as np

from cudatool.core.arrays import Array, ArraySpec, DType, cast_contiguous, is_integer
from cudatool.core.errors import InputError, ResultOverflowError, UsageError
from cudatool.core.geometry import Extents, Shape, format_shape, parse_integer
from cudatool.core.regions import Region, get_full_region, get_region_shape, make_region_relative
from cudatool.ops.broadcast import pad_shape
from cudatool.ops.correlation import correlate_values
from cudatool.ops.halo import Border, HaloProblem
from cudatool.ops.pixels import ARRAY_TRAITS, IMAGE_OPTION_HINT, Destination, JobTraits
from cudatool.ops.problem import CANNOT_WRAP_MESSAGE, Expectation, get_common_type, parse_overflow
from cudatool.ops.result_types import choose_float_type, find_exact_type, get_integer_range
from cudatool.ops.sample_format import SampleFormat

_MAX_STEPS, _MAX_WEIGHTS = 10**6, 2**24


class Convolve(HaloProblem):
    """A convolution or correlation along the last 1 to 3 axes, repeated `pass_count` times."""

    name = "convolve"
    border: Border

    def __init__(
        self,
        inputs: Sequence[ArraySpec],
        traits: JobTraits = ARRAY_TRAITS,
        *,
        border: str = "reflect",
        correlate: bool = False,
        steps: int = 1,
        overflow: str | None = None,
        window: Extents | None = None,
    ) -> None:
        """Validate the options. `window` is ignored, since it only sets the shape of generated weights."""
        values, weights_spec = inputs
        self.border, self.pass_count = Border.parse(border), parse_integer(steps, "--steps")
        if not 1 <= self.pass_count <= _MAX_STEPS:
            raise UsageError(f"--steps is {steps}; it must be 1 to {_MAX_STEPS:,}")
        shape, is_image = values.shape, traits.is_image and not traits.first_input_is_array
        traits, preserves_type = traits.infer_stack(shape), is_image and not traits.widens_result
        self._has_channels = is_image and len(shape) == 3 + bool(traits.stack_inputs) and shape[-1] <= 4
        if self._has_channels and traits.has_alpha(shape):
            shape, self.alpha_stripped_inputs = (*shape[:-1], shape[-1] - 1), (0,)
        self.overflow = parse_overflow(overflow, preserves_type)
        self.original_weights = _load_weights(weights_spec)
        self.weights = self._align_weights(self.original_weights, shape)
        if traits.is_undeclared and _may_mix_channels(values, self.original_weights):
            raise InputError(
                f"the last axis of the {format_shape(shape)} array may hold an image's channels, which the "
                f"{format_shape(weights_spec.shape)} weights would mix; add --image to filter each channel, or "
                f"--no-image to filter along the last axes {IMAGE_OPTION_HINT}"
            )
        dtype = self._choose_types(inputs, traits, preserves_type)
        self.counts_clipping = traits.counts_clipping and self.overflow == "saturate" and is_integer(dtype)
        self.filters_across_frames = 0 in traits.stack_inputs and self.weights.shape[0] > 1
        # The kernels correlate, so flip the weights. An anchor is the index of the weight at the output element.
        self.anchors = tuple(length // 2 if correlate else (length - 1) // 2 for length in self.weights.shape)
        self.weights = self.weights.conj() if correlate else np.flip(self.weights)
        self.halo = tuple(self.pass_count * (length // 2) for length in self.weights.shape)
        self._set_operands([ArraySpec(shape, dtype), ArraySpec(weights_spec.shape, weights_spec.dtype)])
        self.options = {
            "border": border,
            "correlate": bool(correlate),
            "steps": self.pass_count,
            "overflow": self.overflow,
        }

    def _align_weights(self, weights: Array, shape: Shape) -> Array:
        """Return `weights` with the input's rank. Unit axes may be dropped, since a table stores a vector as 2-D."""
        axes = shape[: len(shape) - self._has_channels]
        max_rank = min(len(axes), 3)
        extents = weights.shape if weights.ndim <= max_rank else tuple(extent for extent in weights.shape if extent > 1)
        if len(extents) > max_rank or not axes:
            hint = "; for a volume, use --no-image" * self._has_channels
            raise InputError(
                "convolve needs weights of 1 to 3 axes, and no more than the input has, "
                f"but IN is {format_shape(shape)} and WEIGHTS is {format_shape(weights.shape)}{hint}"
            )
        extents = pad_shape(extents, len(axes))
        if max(extents) > 1 < max(axes) and all(1 in pair for pair in zip(axes, extents, strict=True)):
            self.warning = (
                f"the weights, {format_shape(weights.shape)}, are orthogonal to the input, {format_shape(shape)}, so "
                "they combine no neighbors; check whether one of them must be transposed"
            )
        return weights.reshape(extents + (1,) * self._has_channels)

    def _choose_types(self, inputs: Sequence[ArraySpec], traits: JobTraits, preserves_type: bool) -> DType:
        """Set `sum_type` and `weight_type`, and return the type of the values and of the result."""
        value_dtype, weight_dtype = (get_common_type(self.name, [spec]) for spec in inputs)
        dtype, self.rounds_result = value_dtype, preserves_type and is_integer(value_dtype) and weight_dtype.kind == "f"
        if is_integer(value_dtype) and is_integer(weight_dtype):
            dtype = value_dtype if preserves_type else self._choose_wide_integer_type(inputs, value_dtype, traits)
            self._choose_integer_types(value_dtype if self.pass_count == 1 else dtype, dtype)
            return dtype
        if is_integer(value_dtype) and not self.rounds_result:
            value_spec = ArraySpec(inputs[0].shape, value_dtype)
            dtype = choose_float_type(traits, [value_spec]) if traits.widens_result else np.dtype(np.float64)
        if weight_dtype.kind == "c":
            dtype = np.promote_types(dtype, np.complex64)
        if self.rounds_result and self.overflow == "wrap":
            raise InputError(CANNOT_WRAP_MESSAGE)
        magnitudes, float32 = abs(self.weights[self.weights != 0].astype(np.complex128)), np.finfo(np.float32)
        lowest, highest = float(float32.tiny), float(float32.max)
        is_extreme = magnitudes.size and not lowest <= magnitudes.min() <= magnitudes.max() <= highest
        self.weight_type = np.promote_types(dtype, np.float64 if is_integer(value_dtype) or is_extreme else np.float32)
        if is_extreme and dtype == np.complex64:
            dtype = self.weight_type
        self.sum_type = self.weight_type.name
        return dtype

    def _choose_wide_integer_type(self, inputs: Sequence[ArraySpec], input_dtype: DType, traits: JobTraits) -> DType:
        """Return the promoted type, at least int32. A widened result gets the type that the weights' gain needs."""
        if traits.widens_result and input_dtype != np.uint64:
            gain = sum(map(abs, self.weights.ravel().tolist()))
            fits_int32 = gain ** min(self.pass_count, 32) * max(map(abs, get_integer_range(input_dtype))) < 2**31
            is_image_file = traits.destination in (Destination.TIFF, Destination.INTEGER_IMAGE)
            return np.dtype(np.int32 if fits_int32 and (is_image_file or inputs[1].dtype.itemsize < 8) else np.int64)
        dtype = get_common_type(self.name, inputs)
        return dtype if dtype.itemsize >= 4 else np.dtype(np.int32)

    def _choose_integer_types(self, value_dtype: DType, dtype: DType) -> None:
        gain = sum(map(abs, self.weights.ravel().tolist()))
        bound = gain * max(map(abs, get_integer_range(value_dtype)))
        if self.overflow == "wrap":
            self.sum_type = f"uint{8 * max(dtype.itemsize, 4)}"
            self.weight_type = np.dtype(self.sum_type)
        elif gain < 2**63:
            self.sum_type = str(find_exact_type(-bound, bound, *get_integer_range(dtype)))
            self.weight_type = np.dtype(np.int32 if gain < 2**31 else np.int64)
        else:
            raise ResultOverflowError("convolve: the weights add up to 2^63 or more; use --dtype float64")

    def _set_operands(self, operands: Sequence[ArraySpec]) -> None:
        super()._set_operands(operands)
        self.flops = 2 * self.pass_count * int(np.count_nonzero(self.weights)) * self.output.size

    @property
    def channels(self) -> int:
        return self.output.shape[-1] if self._has_channels else 1

    @property
    def axes(self) -> list[tuple[int, int, int]]:
        """The (extent, window extent, anchor) of the volume, plane, row and column axes."""
        axes = [*zip(self.output.shape, self.weights.shape, self.anchors, strict=True)]
        axes = [(1, 1, 0)] * 3 + [axis for axis in axes[: len(axes) - self._has_channels] if axis[:2] != (1, 1)]
        count = math.prod(extent for extent, _, _ in axes[:-3])
        return [(count, 1, 0), *axes[-3:]]

    @property
    def host_bytes(self) -> int:
        """The memory use, or 0 to disable chunking if the halo is so wide that chunks would mostly overlap."""
        has_thin_halo = all(8 * halo <= extent for halo, extent in zip(self.halo, self.extents, strict=True))
        return self.output.size * (200 if self.sum_type == "__int128" else 32) * has_thin_halo

    def estimate_step_count(self, kernel: str) -> int:
        return self.pass_count * self.output.size * (8 + self.weights.size)

    def compute_reference(self, *operands: Array) -> Array:
        return self.compute_on_cpu(*operands)[0]

    def compute_on_cpu(self, *operands: Array) -> tuple[Array, int]:
        return self._run_steps(operands[0], None)

    def _run_steps(self, values: Array, counted_region: Region | None) -> tuple[Array, int]:
        """Return the result, and the number of samples that saturate in `counted_region` (None for all)."""
        clipped_count = 0
        for _ in range(self.pass_count if values.size else 0):
            sums = self._compute_sums(values)
            if not is_integer(values.dtype) or self.overflow == "wrap":
                with np.errstate(all="ignore"):
                    values = np.array(sums, values.dtype, order="C")
                continue
            values, count = _saturate_sums(sums, values.dtype)
            if count and self.overflow == "error":
                raise self.create_flag_error()
            clipped_count += count if counted_region is None else _saturate_sums(sums[counted_region], values.dtype)[1]
        return values if values.size else values.copy(), clipped_count

    def correct_clip_count(self, operands: Sequence[Array], counted_region: Region) -> int:
        """Recompute the slabs around `counted_region` on the CPU, whose integers equal the kernels'."""
        correction, shape = 0, self.output.shape
        for axis, span in enumerate(counted_region) if self.counts_clipping else ():
            for margin in (slice(0, span.start), slice(span.stop, shape[axis])):
                slab = (*counted_region[:axis], margin, *get_full_region(shape[axis + 1 :]))
                if math.prod(get_region_shape(slab)):
                    regions = self.get_input_regions(slab)
                    values = cast_contiguous(self.slice_operands(operands, regions)[0], self.output.dtype)
                    correction -= self._run_steps(values, make_region_relative(slab, regions[0]))[1]
        return correction

    def _compute_sums(self, values: Array) -> Array:
        sum_type = self.sum_type
        if sum_type == "__int128":
            max_sum = max(int(values.max()), -int(values.min())) * int(abs(self.weights.astype(object)).sum())
            sum_type = "int64" if max_sum < 2**63 else "object"
        return correlate_values(values, self.weights, self.anchors, self.border, np.dtype(sum_type))

    def compute_expectation(self, *operands: Array) -> Expectation:
        values = operands[0]
        if is_integer(values.dtype) or not values.size:
            return Expectation(self.compute_reference(values))
        wide_type, result_info = np.promote_types(values.dtype, np.float64), np.finfo(values.dtype)
        tap_count = (int(np.count_nonzero(self.weights)) + 2) * (3 if wide_type.kind == "c" else 1)
        sum_error = tap_count * float(np.finfo(self.weight_type).eps)
        underflow_error = tap_count * float(result_info.smallest_subnormal)
        magnitudes, real_type = abs(self.weights.astype(wide_type)), np.dtype(np.float64)
        with np.errstate(all="ignore"):
            exact, tolerance = values.astype(wide_type), np.zeros(values.shape)
            for _ in range(self.pass_count):
                # Each step propagates the previous error, and adds the rounding errors of its sum and its store.
                input_error = np.nan_to_num(tolerance + sum_error * abs(exact), posinf=0)
                tolerance = correlate_values(input_error, magnitudes, self.anchors, self.border, real_type)
                exact = correlate_values(exact, self.weights, self.anchors, self.border, wide_type)
                may_overflow = tolerance > sum_error * float(result_info.max)
                tolerance = tolerance + float(result_info.eps) * abs(exact) + underflow_error
        # Whether a partial sum overflows depends on its precision, so any value is accepted there.
        return Expectation(exact, np.where(may_overflow, np.inf, np.nan_to_num(tolerance, posinf=0)))


def _saturate_sums(sums: Array, dtype: DType) -> tuple[Array, int]:
    if sums.dtype != object:
        return SampleFormat(dtype, saturates=True).convert(sums)
    clamped = sums.clip(*get_integer_range(dtype))
    return clamped.astype(dtype, order="C"), int(np.count_nonzero(clamped != sums))


def _may_mix_channels(values: ArraySpec, weights: Array) -> bool:
    """Return whether `values` has the shape of an image with channels, and `weights` that of a filter for one."""
    shape = values.shape
    if len(shape) not in (3, 4) or shape[-1] > 4 or weights.ndim > 2 or weights.size == 1:
        return False
    return values.dtype == np.uint8 or min(shape[-3:-1]) > shape[-1]


def _load_weights(spec: ArraySpec) -> Array:
    if not 0 < spec.size <= _MAX_WEIGHTS:
        raise InputError(f"convolve takes 1 to {_MAX_WEIGHTS:,} weights, not {format_shape(spec.shape)}")
    dtype = get_common_type("convolve", [spec])
    assert spec.content is not None, "the weights are a compile-time input"
    weights = np.frombuffer(spec.content, spec.dtype).reshape(spec.shape).astype(dtype)
    if not np.isfinite(weights).all():
        raise InputError("convolve needs finite weights, but these have NaN or infinity")
    return weights
