"""Defines the problems of add, subtract, multiply and divide."""

from collections.abc import Iterator, Sequence

import numpy as np

from cudatool.core.arrays import Array, ArraySpec, DType, is_integer
from cudatool.core.errors import InputError
from cudatool.core.regions import Region
from cudatool.ops.arithmetic.reference import Arithmetic, combine_into, compute_result_range
from cudatool.ops.arithmetic.shapes import align_shapes
from cudatool.ops.broadcast import compute_broadcast_shape, get_broadcast_region
from cudatool.ops.pixels import ARRAY_TRAITS, JobTraits
from cudatool.ops.problem import CANNOT_WRAP_MESSAGE, Expectation, Problem, get_common_type, parse_overflow
from cudatool.ops.result_types import choose_float_type, find_integer_type, get_integer_range


class ArithmeticProblem(Problem):
    """An elementwise operation on two operands that broadcast. Subclasses set `operator`."""

    operator: Arithmetic
    label_sources = (((0, 0), (1, 0)), ((0, 1), (1, 1)))

    def __init__(
        self, inputs: Sequence[ArraySpec], traits: JobTraits = ARRAY_TRAITS, *, overflow: str | None = None
    ) -> None:
        a, b, self.alpha_stripped_inputs = align_shapes(self.name, inputs[0].shape, inputs[1].shape, traits)
        self.overflow = parse_overflow(overflow, traits.is_image and not traits.widens_result)
        a_type, b_type, self._dtype = self._choose_types(inputs, traits)
        self.rounds_result = is_integer(self._dtype) and (self.operator == Arithmetic.divide or not is_integer(b_type))
        if self.rounds_result and self.overflow == "wrap":
            raise InputError(CANNOT_WRAP_MESSAGE)
        self._set_operands([ArraySpec(a, a_type), ArraySpec(b, b_type)])
        self.options = {"overflow": self.overflow}
        self.counts_clipping = traits.counts_clipping and self.overflow == "saturate" and is_integer(self._dtype)

    def _choose_types(self, inputs: Sequence[ArraySpec], traits: JobTraits) -> tuple[DType, DType, DType]:
        """Return the types of the two operands and of the result."""
        if traits.widens_result and (widened := self._choose_wide_types(inputs, traits)):
            return widened
        if not traits.widens_result and self._preserves_type(inputs, traits):
            a, b = (get_common_type(self.name, [spec]) for spec in inputs)
            return a, a if np.can_cast(b, a) else b, a
        common = get_common_type(self.name, inputs)
        if self.operator == Arithmetic.divide and is_integer(common):
            return common, common, np.dtype(np.float64)
        is_magnitude = self.operator == Arithmetic.distance and common.kind == "c"
        return common, common, np.finfo(common).dtype if is_magnitude else common

    def _choose_wide_types(self, inputs: Sequence[ArraySpec], traits: JobTraits) -> tuple[DType, DType, DType] | None:
        """Return types whose result holds every exact value, or None if NumPy's promotion should apply."""
        a, b = (get_common_type(self.name, [spec]) for spec in inputs)
        if not is_integer(a) or b.kind == "c":
            return None
        if is_integer(b) and self.operator != Arithmetic.divide:
            result = find_integer_type(*compute_result_range(self.operator, get_integer_range(a), get_integer_range(b)))
            return None if result is None else (a, b, result)
        result = choose_float_type(traits, [ArraySpec(inputs[0].shape, a), ArraySpec(inputs[1].shape, b)])
        return a, b if np.can_cast(b, result) else result, result

    def _preserves_type(self, inputs: Sequence[ArraySpec], traits: JobTraits) -> bool:
        a, b = inputs
        return traits.is_image and not traits.first_input_is_array and a.dtype.kind in "biu" and b.dtype.kind != "c"

    def _set_operands(self, operands: Sequence[ArraySpec]) -> None:
        a, b = self.operands = tuple(operands)
        self.output = ArraySpec(compute_broadcast_shape(a.shape, b.shape) or (), self._dtype)
        self.flops, self.is_uniform = self.output.size, a == b == self.output

    def get_input_regions(self, region: Region) -> tuple[Region, ...]:
        return tuple(get_broadcast_region(region, spec.shape) for spec in self.operands)

    @property
    def host_bytes(self) -> int:
        return self.bytes_moved

    def compute_reference(self, *operands: Array) -> Array:
        return self.compute_on_cpu(*operands)[0]

    def compute_on_cpu(self, *operands: Array) -> tuple[Array, int]:
        result = np.empty(self.output.shape, self._dtype)
        overflow_count = combine_into(result, self.operator, operands[0], operands[1], self.overflow)
        if overflow_count and self.overflow == "error":
            raise self.create_flag_error()
        return result, overflow_count

    def iter_expectations(self, *operands: Array) -> Iterator[Expectation]:
        values = self.compute_reference(*operands)
        if operands[0].dtype.kind != "c" or self.operator in (Arithmetic.add, Arithmetic.subtract):
            yield Expectation(values)
            return
        info = np.finfo(values.dtype)  # these operators round several times, and a compiler may fuse the steps
        with np.errstate(all="ignore"):
            tolerance = 4 * (float(info.eps) * abs(values.astype(np.complex128)) + float(info.smallest_subnormal))
        yield Expectation(values, np.asarray(np.nan_to_num(tolerance, posinf=0)))


class Add(ArithmeticProblem):
    name, operator = "add", Arithmetic.add

    def _preserves_type(self, inputs: Sequence[ArraySpec], traits: JobTraits) -> bool:
        """Return False for inputs of equal shape, whose sum has their common type."""
        return inputs[0].shape != inputs[1].shape and super()._preserves_type(inputs, traits)


class Subtract(ArithmeticProblem):
    name = "subtract"

    def __init__(
        self,
        inputs: Sequence[ArraySpec],
        traits: JobTraits = ARRAY_TRAITS,
        *,
        abs: bool = False,
        overflow: str | None = None,
    ) -> None:
        self.operator = Arithmetic.distance if abs else Arithmetic.subtract
        super().__init__(inputs, traits, overflow=overflow)
        self.options["abs"] = bool(abs)


class Multiply(ArithmeticProblem):
    name, operator = "multiply", Arithmetic.multiply


class Divide(ArithmeticProblem):
    name, operator = "divide", Arithmetic.divide
