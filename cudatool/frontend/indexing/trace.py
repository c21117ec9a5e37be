"""Holds the result of tracing a kernel: its array accesses, bounds checks, loops and shared arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from cudatool.frontend.indexing.terms import AXES, LOOP_PREFIX, SymbolValues, Term

_MAX_ITERATIONS = 130


@dataclass(frozen=True)
class Access:
    """Describes a read or a write of `array`. `index` is the flat index that results from `subscripts`."""

    array: str
    index: Term
    subscripts: tuple[Term, ...]
    is_write: bool


class Guard(NamedTuple):
    """Describes a bounds check, which compares a thread's position in the grid with a limit."""

    position: Term
    limit: Term
    limit_text: str
    includes_limit: bool
    """Whether the limit itself passes the check, as with `i <= n` and `if (i > n) return`."""
    location: str
    """The source location, as `FILE:LINE`."""


@dataclass
class Trace:
    """Collects what the tracer finds in a function and in the functions that it calls."""

    accesses: list[Access] = field(default_factory=list)
    guards: list[Guard] = field(default_factory=list)
    coordinates: list[tuple[Term, str]] = field(default_factory=list)
    """The values of variables that depend on `blockIdx`, each with its source location."""
    loops: dict[str, Term] = field(default_factory=dict)
    """The condition of each `for` loop, by the symbol that counts its iterations."""
    shared_arrays: dict[str, tuple[Term, ...]] = field(default_factory=dict)
    """The extents of the statically sized `__shared__` arrays."""
    has_dynamic_shared: bool = False
    names: set[str] = field(default_factory=set)
    """The variables, functions and built-ins, such as `blockIdx.x`, that the code refers to."""
    literals: set[float] = field(default_factory=set)
    launch_blocks: dict[str, tuple[Term, ...]] = field(default_factory=dict)
    """For host code, the block dimensions with which it launches each kernel."""

    def get_indices(self, array: str, is_write: bool) -> list[Term]:
        """Return the known indices at which `array` is written, or read."""
        indices = (access.index for access in self.accesses if (access.array, access.is_write) == (array, is_write))
        return [index for index in indices if index.is_known]

    def get_main_index(self, array: str, is_write: bool) -> Term | None:
        """Return the index with the most symbols, which reveals the most about a thread's position."""
        return max(self.get_indices(array, is_write), key=lambda index: len(index.symbols), default=None)

    def count_loop_iterations(self, values: SymbolValues) -> dict[str, int]:
        """Return the iteration count of each loop that is short enough to evaluate."""
        counts = {
            loop: next((i for i in range(_MAX_ITERATIONS) if not condition.evaluate({**values, loop: i})), 0)
            for loop, condition in self.loops.items()
        }
        return {loop: count for loop, count in counts.items() if count}

    def get_used_axes(self, builtin: str) -> str:
        """Return the axes of a built-in variable such as `blockIdx` that the code refers to, as in `"xy"`."""
        return "".join(axis for axis in AXES if f"{builtin}.{axis}" in self.names)

    def get_axis_guards(self, axis: str) -> list[Guard]:
        """Return the guards that depend on no grid axis other than `axis`."""
        other_axes = [f"blockIdx.{other}" for other in AXES if other != axis]
        return [guard for guard in self.guards if not guard.position.depends_on(*other_axes)]


def compute_axis_strides(index: Term, values: SymbolValues) -> list[float]:
    """Return the nonzero strides of `index` per thread, or else per block, along x, y and z."""
    strides = (
        index.compute_stride(f"threadIdx.{axis}", values) or index.compute_stride(f"blockIdx.{axis}", values)
        for axis in AXES
    )
    return list(filter(None, strides))


def get_builtin_values(block: Sequence[int]) -> dict[str, int]:
    """Return the built-in variables for the first thread of an interior block of a large grid."""
    vectors = {"blockDim": block, "blockIdx": (2, 2, 2), "gridDim": (1009, 1013, 1019)}
    return {f"{name}.{axis}": vector[index] for name, vector in vectors.items() for index, axis in enumerate(AXES)}


def depends_on_grid_size(term: Term) -> bool:
    """Return whether `term` depends on `gridDim` in the first iteration. The index of a grid-stride loop does not."""
    values = dict.fromkeys(term.symbols, 1_000_003) | get_builtin_values((16, 16, 16))
    values |= {name: 0 for name in term.symbols if name.startswith((LOOP_PREFIX, "threadIdx."))}
    return bool(term.evaluate(values) != term.evaluate(values | {f"gridDim.{axis}": 7 for axis in AXES}))
