"""Defines `Problem`, the base class of all operations, and the type and overflow rules that they share."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any, ClassVar, Literal, Self, get_args

import numpy as np

from cudatool.core.arrays import NUMBER_TYPES, Array, ArraySpec, DType, cast_contiguous, is_integer, view_region
from cudatool.core.errors import CudatoolError, InputError, ResultOverflowError, UsageError
from cudatool.core.geometry import Shape
from cudatool.core.regions import Region
from cudatool.ops.kernel import KernelVariant
from cudatool.ops.pixels import ARRAY_TRAITS, JobTraits
from cudatool.ops.sample_format import SampleFormat
from cudatool.ops.stores import Store

CANNOT_WRAP_MESSAGE = "--overflow wrap requires integer arithmetic, but this result is rounded; use --dtype float64"

Overflow = Literal["error", "wrap", "saturate"]
ChunkRunner = Callable[["Problem", Sequence[Array], Store], None]
"""Runs one chunk on its slices of the operands, and writes the result to the store."""


@dataclass(frozen=True)
class Expectation:
    """The expected values of a result, or of a sample of its rows or columns."""

    values: Array
    tolerance: Array | None = None
    """The maximum absolute error. None requires equality."""
    axis: int = 0
    sample_indices: Array | None = None
    """The indices along `axis` that `values` covers, or None for the entire result."""
    note: str | None = None
    """A note that is printed if values differ within the tolerance."""


class Problem(ABC):
    """An operation on inputs of known shapes and types, with validated options. It holds no array data."""

    name: ClassVar[str]

    operands: tuple[ArraySpec, ...]
    """The shapes and types of the inputs as the kernels receive them."""
    output: ArraySpec
    options: dict[str, Any]
    """The options as they appear in the report."""
    flops: int = 0
    is_identity: bool = False
    """Whether the result equals the input, so that no kernel runs."""
    alpha_stripped_inputs: tuple[int, ...] = ()
    """The indices of the inputs whose alpha channel is stripped. The alpha of input 0 is copied to the result."""
    pass_count: int = 1
    """The number of passes that the kernels make over the data."""
    preserves_frames: bool = True
    label_sources: tuple[Sequence[tuple[int, int]], ...] = (((0, 0),), ((0, 1),))
    """For the result's rows and then its columns, the (input, axis) pairs that can supply the labels."""
    swaps_width_and_height: bool = False
    warning: str | None = None
    produces_pixels: bool = True
    """Whether the result for an image is an image on the same intensity scale."""
    preserves_range: bool = False
    """Whether every result lies within the range of the input."""
    copies_values: bool = False
    """Whether every result is one of the input's values."""
    filters_across_frames: bool = False
    rounds_result: bool = False
    """Whether an integer result is computed in floating point and then rounded."""
    counts_clipping: bool = False
    """Whether the result saturates, and the flag word and `compute_on_cpu` return the clipped sample count."""
    counts_clipping_on_host: bool = False
    """Whether the result saturates, and only `count_clipped_on_host` returns that count."""
    sample_format: SampleFormat | None = None
    """The format to which `output` is converted on the host."""
    dtype_applies_to_result: bool = False

    @abstractmethod
    def __init__(self, inputs: Sequence[ArraySpec], traits: JobTraits = ARRAY_TRAITS) -> None: ...

    def _set_operands(self, operands: Sequence[ArraySpec]) -> None:
        """Set `operands` and every attribute derived from them. By default, `output` equals the first operand."""
        self.operands, self.output = tuple(operands), operands[0]

    @property
    def kernels(self) -> Sequence[KernelVariant[Any]]:
        """The kernel variants, from the naive one to the fastest."""
        return _load_kernels(type(self).__module__)

    def copy_with_operands(self, operands: Sequence[ArraySpec]) -> Self:
        """Return a copy of this problem with the same options for `operands` of other shapes."""
        chunk = copy.copy(self)
        chunk._set_operands(operands)
        return chunk

    def get_operand_views(self, inputs: Sequence[Array]) -> list[Array]:
        """Return views of `inputs` with the operands' shapes. The types and memory layouts are unchanged."""
        stripped = [
            array[..., :-1] if index in self.alpha_stripped_inputs else array for index, array in enumerate(inputs)
        ]
        return [array.reshape(spec.shape) for array, spec in zip(stripped, self.operands, strict=True)]

    def load_operands(self, views: Sequence[Array]) -> list[Array]:
        """Return `views` as in-memory arrays of the operands' types."""
        return [cast_contiguous(view, spec.dtype) for view, spec in zip(views, self.operands, strict=True)]

    @property
    def preserves_alpha(self) -> bool:
        return 0 in self.alpha_stripped_inputs

    @property
    def result(self) -> ArraySpec:
        """The array that the user receives: `output` after restoring alpha and converting to `sample_format`."""
        return ArraySpec(self.result_shape, self.sample_format.dtype if self.sample_format else self.output.dtype)

    @property
    def result_shape(self) -> Shape:
        shape = self.output.shape
        return (*shape[:-1], shape[-1] + 1) if self.preserves_alpha else shape

    def set_sample_format(self, traits: JobTraits) -> None:
        """Adopt `traits.sample_format`, unless it does not apply to this result or would not change it."""
        self.dtype_applies_to_result = traits.dtype_applies_to_result
        if (requested := traits.sample_format) and (self.produces_pixels or traits.converts_any_result):
            is_in_range = requested.white_level is None or self.preserves_range
            self.sample_format = None if requested.dtype == self.output.dtype and is_in_range else requested

    @property
    def extents(self) -> Shape:
        """The iteration space: the output's axes, followed by any reduction axes."""
        return self.output.shape

    def get_input_regions(self, region: Region) -> tuple[Region, ...]:
        """Return the region of each operand that is read to compute `region` of the iteration space."""
        return (region,) * len(self.operands)

    def slice_operands(self, operands: Sequence[Array], regions: Sequence[Region]) -> list[Array]:
        """Return each operand sliced to its region in `regions`."""
        return list(map(view_region, operands, regions))

    def sum_chunks(self, terms: Sequence[Sequence[Array]], run: ChunkRunner) -> Array:
        """Run the chunks of a split reduction axis, whose operands are `terms`, and return the sum of their results."""
        raise NotImplementedError

    @property
    def host_bytes(self) -> int:
        """The approximate memory use of `compute_reference`, including its operands and temporaries."""
        return 8 * self.output.nbytes

    @abstractmethod
    def compute_reference(self, *operands: Array) -> Array:
        """Return the NumPy reference result."""

    def compute_on_cpu(self, *operands: Array) -> tuple[Array, int]:
        """Return the result of `compute_reference`, and the number of samples that saturated."""
        return self.compute_reference(*operands), 0

    def count_clipped_on_host(self, pixels: Array) -> int:
        """Return the number of samples that saturate for the first operand `pixels`."""
        raise NotImplementedError

    def correct_clip_count(self, operands: Sequence[Array], counted_region: Region) -> int:
        """Return the adjustment that restricts a run's count of clipped samples to `counted_region`."""
        return 0

    def iter_expectations(self, *operands: Array) -> Iterator[Expectation]:
        """Yield the expectations against which a result is verified."""
        yield Expectation(self.compute_reference(*operands))

    def explain_mismatch(self, actual: Array, expected: Array) -> str | None:
        """Return the likely cause of a failed verification, or None if it is unknown."""
        return None

    @property
    def bytes_moved(self) -> int:
        """The minimum memory traffic: every input is read once and the output is written once."""
        return sum(spec.nbytes for spec in (*self.operands, self.output))

    def estimate_step_count(self, kernel: str) -> int:
        """Estimate the number of memory accesses of `kernel`, plus a few for each thread's start-up."""
        return self.flops + 8 * self.output.size

    @property
    def may_set_error_flag(self) -> bool:
        return is_integer(self.output.dtype)

    def create_flag_error(self) -> CudatoolError:
        """Return the error to raise when a kernel sets the error flag."""
        wider_type = "int64" if self.output.dtype.itemsize < 8 else "float64"
        fix = "--dtype float64" if self.rounds_result else f"a wider --dtype, such as {wider_type}, or --overflow wrap"
        return ResultOverflowError(f"{self.name}: a result does not fit in {self.output.dtype}; use {fix}")


@cache
def _load_kernels(problem_module: str) -> Sequence[KernelVariant[Any]]:
    """Return `KERNELS` of the `registry.py` in the same directory as `problem_module`."""
    kernels: Sequence[KernelVariant[Any]] = import_module("..registry", problem_module).KERNELS
    return kernels


def get_common_type(operation: str, inputs: Sequence[ArraySpec]) -> DType:
    """Return NumPy's promoted type of `inputs`, treating bool as uint8.

    Raises `InputError` for an unsupported type, or if promotion would convert integers to floats.
    """
    types = [np.dtype(np.uint8) if spec.dtype.kind == "b" else spec.dtype for spec in inputs]
    for dtype in types:
        if dtype.name not in NUMBER_TYPES:
            hint = "; convert it with --dtype" if dtype.kind in "fc" else ""
            raise InputError(f"{operation} cannot compute with {dtype}{hint}")
    promoted = np.dtype(np.result_type(*types).name)
    if all(map(is_integer, types)) and not is_integer(promoted):
        raise InputError(f"no integer type holds both {types[0]} and {types[1]}; choose one with --dtype")
    return promoted


def get_sum_type(dtype: DType) -> DType:
    """Return the accumulator type for `dtype`. Integers are unsigned, since C++ defines only unsigned wraparound."""
    return np.dtype(f"u{max(dtype.itemsize, 4)}") if is_integer(dtype) else np.promote_types(dtype, np.float32)


def parse_overflow(value: str | None, saturates: bool, allowed: Sequence[str] = get_args(Overflow)) -> Overflow:
    """Return the `--overflow` mode, or raise `UsageError`. The default is saturate if `saturates`, otherwise error."""
    if value is None:
        return "saturate" if saturates else "error"
    if value not in allowed:
        raise UsageError(f"--overflow is {value!r}; choose {', '.join(allowed)}")
    return value  # type: ignore[return-value]
