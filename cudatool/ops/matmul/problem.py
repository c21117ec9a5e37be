"""Validates the shapes and options of a matrix product, and computes and verifies it on the CPU."""

import copy
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cudatool.backends.plan import IN_A, IN_B, Pointer
from cudatool.core.arrays import Array, ArraySpec, DType, is_integer
from cudatool.core.errors import InputError, ResultOverflowError, UsageError
from cudatool.core.geometry import Shape, format_shape
from cudatool.core.regions import Region
from cudatool.ops.broadcast import compute_broadcast_shape, encode_broadcast_axes, get_broadcast_region, pad_shape
from cudatool.ops.matmul import reference
from cudatool.ops.pixels import ARRAY_TRAITS, JobTraits
from cudatool.ops.problem import ChunkRunner, Expectation, Problem, get_common_type, parse_overflow
from cudatool.ops.stores import ArrayStore

_MAX_FLOPS_TO_VERIFY = 2 * 10**11  # a few seconds of float64 BLAS
_SAMPLE_SIZE = 128  # rows, and columns, that are verified in a larger product
_LOW_BITS, _LOW_MASK = 32, 2**32 - 1


class Matmul(Problem):
    """The product C (m x n) = A (m x k) B (k x n), or a stack of such products."""

    name = "matmul"
    label_sources: tuple[Sequence[tuple[int, int]], ...] = (((0, 0),), ((1, 1),))
    m: int
    k: int
    n: int
    dtype: DType
    operand_pointers = IN_A, IN_B
    """The device buffers that hold A and B."""
    is_embedded = False
    """Whether this is the real embedding of a complex product."""

    def __init__(
        self,
        inputs: Sequence[ArraySpec],
        kind: JobTraits = ARRAY_TRAITS,
        *,
        precision: str = "full",
        overflow: str | None = None,
        transpose_a: bool = False,
        transpose_b: bool = False,
    ) -> None:
        a, b = (spec.shape for spec in inputs)
        self.is_transposed = bool(transpose_a) and len(a) > 1, bool(transpose_b) and len(b) > 1
        """Whether A, and B, are stored transposed. Transposition has no effect on a vector."""
        has_channels = (
            kind.is_image and not kind.first_input_is_array and len(a) == 3 + (0 in kind.stack_inputs) and a[-1] <= 4
        )
        self.produces_pixels = has_channels and not self.is_transposed[0] and 0 < len(b) <= 2 and max(b) <= 4
        if self.produces_pixels and kind.has_alpha(a) and b == (a[-1] - 1,) * 2:
            a, self.alpha_stripped_inputs = (*a[:-1], a[-1] - 1), (0,)
        operand_shapes, self._result_shape = _resolve_shapes(a, b, *self.is_transposed)
        self.label_sources = (((0, int(self.is_transposed[0])),), ((1, int(not self.is_transposed[1])),))
        requested_overflow = parse_overflow(overflow, saturates=False)
        if requested_overflow == "saturate" and not kind.sample_format:
            raise UsageError("matmul takes --overflow saturate only with an integer --dtype or an image format as OUT")
        self.overflow = "wrap" if requested_overflow == "wrap" else "error"
        dtype = get_common_type(self.name, inputs)
        if precision not in reference.INPUT_ROUNDING:
            raise UsageError(f"--precision is {precision!r}; choose {', '.join(reference.INPUT_ROUNDING)}")
        if precision != "full" and dtype != np.float32:
            raise InputError(f"--precision {precision} is for float32, but the input is {dtype}; add --dtype float32")
        self.precision = precision
        self._set_operands([ArraySpec(shape, dtype) for shape in operand_shapes])
        self.options = {"precision": precision, "overflow": requested_overflow}
        flags = {"transpose_a": transpose_a, "transpose_b": transpose_b}
        self.options |= {name: True for name, is_set in flags.items() if is_set}

    def _set_operands(self, operands: Sequence[ArraySpec]) -> None:
        self.operands, self.dtype = tuple(operands), operands[0].dtype
        (*a_stack, row_count, self.k), (*b_stack, _, self.n) = self._get_logical_shapes()
        stack = compute_broadcast_shape(tuple(a_stack), tuple(b_stack)) or ()
        is_widened = is_integer(self.dtype) and self.dtype.itemsize < 4
        self.output = ArraySpec((*stack, row_count, self.n), np.dtype(np.int32) if is_widened else self.dtype)
        self.flops = (8 if self.dtype.kind == "c" else 2) * self.output.size * self.k
        self.m, self.matrix_counts = row_count, (math.prod(a_stack), math.prod(b_stack))
        # Kernels treat a stack times one matrix as one tall product.
        if self.matrix_counts[1] == 1 and not self.is_transposed[0]:
            self.m, self.matrix_counts, a_stack = row_count * self.matrix_counts[0], (1, 1), b_stack
        self.stack_axes = encode_broadcast_axes(tuple(a_stack), tuple(b_stack))
        """One row per stack axis: its extent, and the strides of A and B in matrices."""
        self.product_count = int(self.stack_axes[:, 0].prod())

    def _get_logical_shapes(self) -> Iterator[Shape]:
        return map(_transpose_shape, (spec.shape for spec in self.operands), self.is_transposed)

    def embed_as_real(self, operand_pointers: tuple[Pointer, Pointer]) -> "Matmul":
        """Return the real product, with no transposed operand, that matmul/embed_complex.cu derives from this one."""
        real, dtype = copy.copy(self), np.finfo(self.dtype).dtype
        real.is_transposed, real.operand_pointers, real.is_embedded = (False, False), operand_pointers, True
        a, b = self._get_logical_shapes()
        real._set_operands(
            [ArraySpec((*a[:-1], 2 * self.k), dtype), ArraySpec((*b[:-2], 2 * self.k, 2 * self.n), dtype)]
        )
        return real

    def apply_transposes(self, operands: Sequence[Array]) -> list[Array]:
        """Return views of `operands` with `transpose_a` and `transpose_b` applied."""
        return [
            operand.swapaxes(-1, -2) if is_transposed else operand
            for operand, is_transposed in zip(operands, self.is_transposed, strict=True)
        ]

    @property
    def result_shape(self) -> Shape:
        return super().result_shape if self.preserves_alpha else self._result_shape

    @property
    def extents(self) -> Shape:
        return *self.output.shape, self.k

    def get_input_regions(self, region: Region) -> tuple[Region, ...]:
        *stack, rows, cols, k_range = region
        return tuple(
            (*get_broadcast_region(tuple(stack), spec.shape[:-2]), *(ranges[::-1] if is_transposed else ranges))
            for spec, ranges, is_transposed in zip(
                self.operands, ((rows, k_range), (k_range, cols)), self.is_transposed, strict=True
            )
        )

    def sum_chunks(self, terms: Sequence[Sequence[Array]], run: ChunkRunner) -> Array:
        """Add the products of chunks of K on the host, without rounding or wrapping a partial sum."""
        dtype = self.output.dtype
        if is_integer(dtype) and self.overflow == "error":
            return self._sum_with_overflow_check(terms, run)
        chunk_type = self.dtype if is_integer(dtype) else np.promote_types(dtype, np.float32)
        total_type = dtype if is_integer(dtype) else np.promote_types(dtype, np.float64)
        with np.errstate(all="ignore"):
            total = sum(self._multiply_chunk(pair, chunk_type, run).astype(total_type) for pair in terms)
            return np.asarray(total, dtype)

    def _multiply_chunk(self, operands: Sequence[Array], dtype: DType, run: ChunkRunner) -> Array:
        chunk = self.copy_with_operands([ArraySpec(operand.shape, dtype) for operand in operands])
        result = ArrayStore(chunk.output)
        run(chunk, operands, result)
        return result.array

    def _sum_with_overflow_check(self, chunks: Sequence[Sequence[Array]], run: ChunkRunner) -> Array:
        """Add the high and low 32 bits separately, because a partial sum may be out of range when the total is not."""
        wide_type = np.dtype(np.uint64 if self.dtype == np.uint64 else np.int64)
        high: Any = 0
        low: Any = 0
        for operands in chunks:
            try:
                product = self._multiply_chunk(operands, wide_type, run)
            except ResultOverflowError:
                a, b = self.apply_transposes(operands)
                product = reference.compute_exact_product(a, b, wide_type)
            high, low = high + (product >> _LOW_BITS), low + (product & _LOW_MASK)
        high, low = high + (low >> _LOW_BITS), low & _LOW_MASK
        if high.min() < np.iinfo(wide_type).min >> _LOW_BITS or high.max() > np.iinfo(wide_type).max >> _LOW_BITS:
            raise self.create_flag_error()
        total = (high.astype(wide_type) << _LOW_BITS) + low.astype(wide_type)
        result = total.astype(self.output.dtype)
        if not np.array_equal(result, total):
            raise self.create_flag_error()
        return np.asarray(result)

    @property
    def host_bytes(self) -> int:
        input_size = sum(spec.size for spec in self.operands)
        if is_integer(self.dtype):  # The CPU stores 16-bit limbs in float64.
            return (24 + 8 * self.dtype.itemsize) * input_size + 128 * self.output.size
        return max(self.dtype.itemsize, 6) * (input_size + 2 * self.output.size)

    def compute_reference(self, *operands: Array) -> Array:
        return self._multiply_on_cpu(*self.apply_transposes(operands))

    def _multiply_on_cpu(self, a: Array, b: Array) -> Array:
        if a.ndim > 2 and math.prod(b.shape[:-2]) == 1 and a.flags.c_contiguous and a.size:  # Use one BLAS call.
            product = self._multiply_on_cpu(a.reshape(-1, a.shape[-1]), b.reshape(b.shape[-2:]))
            return product.reshape(*a.shape[:-1], b.shape[-1])
        if is_integer(a.dtype):
            product, is_in_range = reference.compute_integer_product(a, b, self.output.dtype)
            if self.overflow == "error" and not is_in_range:
                raise self.create_flag_error()
            return product
        with np.errstate(all="ignore"):
            return np.asarray(np.matmul(a, b, dtype=np.promote_types(a.dtype, np.float32)), a.dtype)

    def iter_expectations(self, *operands: Array) -> Iterator[Expectation]:
        (a, b), shape = self.apply_transposes(operands), self.output.shape
        max_limb_count = max(self.dtype.itemsize // 2, 1) if is_integer(self.dtype) else 1
        if self.flops * max_limb_count**2 <= _MAX_FLOPS_TO_VERIFY or min(shape[-2:]) <= 2 * _SAMPLE_SIZE:
            yield self._compute_expectation(a, b)
            return
        rows, cols = map(_sample_indices, shape[-2:])
        yield replace(self._compute_expectation(a[..., rows, :], b), axis=-2, sample_indices=rows)
        yield replace(self._compute_expectation(a, b[..., cols]), axis=-1, sample_indices=cols)

    def _compute_expectation(self, a: Array, b: Array) -> Expectation:
        if is_integer(a.dtype):
            return Expectation(self._multiply_on_cpu(a, b))
        return reference.compute_float_expectation(a, b, self.precision)


def _transpose_shape(shape: Shape, is_transposed: bool) -> Shape:
    return (*shape[:-2], shape[-1], shape[-2]) if is_transposed else shape


def _resolve_shapes(a: Shape, b: Shape, transpose_a: bool, transpose_b: bool) -> tuple[list[Shape], Shape]:
    """Return the operand shapes padded to one rank, and the result shape that `numpy.matmul` would give."""
    left, right = _transpose_shape(a, transpose_a), _transpose_shape(b, transpose_b)
    a_name, b_name = "A" + ", transposed," * transpose_a, "B" + ", transposed," * transpose_b
    description = f"{a_name} is {format_shape(left)} and {b_name} is {format_shape(right)}"
    if not a or not b:
        raise InputError(f"matmul needs matrices or vectors, but {description}")
    if left[-1] != right[-min(len(b), 2)]:
        raise InputError(f"matmul needs as many columns in A as rows in B, but {description}")
    if (stack := compute_broadcast_shape(a[:-2], b[:-2])) is None:
        raise InputError(f"matmul needs stacks whose dimensions are equal or broadcast, but {description}")
    operand_shapes = [pad_shape(shape, len(stack) + 2) for shape in (a, b if len(b) > 1 else (*b, 1))]
    return operand_shapes, (*stack, *left[-2:-1], *right[-1:] * (len(b) > 1))


def _sample_indices(extent: int) -> Array:
    """Return the first and last index, where tiling bugs appear, and seeded random indices between them."""
    interior = np.random.default_rng(extent).choice(np.arange(1, extent - 1), _SAMPLE_SIZE - 2, replace=False)
    return np.sort(np.r_[0, interior, extent - 1])
