"""Describes the roles that a user kernel's parameters can have. Each operation's `roles.py` defines its `ROLES`."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from cudatool.core.arrays import Array
from cudatool.core.geometry import Shape
from cudatool.frontend.indexing.terms import SymbolValues
from cudatool.frontend.indexing.trace import Trace
from cudatool.ops.broadcast import pad_shape
from cudatool.ops.problem import Expectation, Problem


@dataclass(frozen=True, kw_only=True)
class ParameterRoles:
    """The parameter roles of one operation. The defaults describe an elementwise operation.

    Parameter names are matched in lowercase, without underscores.
    """

    extents: tuple[str, ...] = ("depth", "rows", "cols")
    """The names of the dimensions, in the order of `--size`."""
    output_axes: tuple[str, ...] = ("depth", "rows", "cols")
    min_extent_count: int = 1
    is_elementwise: bool = True
    """Whether a kernel may take the element count as one `size`, and the order of its dimensions is irrelevant."""
    merges_axes: bool = True
    """Whether several input axes may be merged for a kernel that has fewer dimensions."""
    pitches: Mapping[str, str] = field(default_factory=lambda: dict.fromkeys(("a", "b", "out"), "cols"))
    """For each array, the dimension by which its row index is multiplied."""
    get_shape: Callable[[Problem], Shape] = lambda problem: problem.operands[0].shape
    """Returns a problem's dimensions, followed by the channel count if it has one."""
    channels: tuple[int, ...] = (1, 2, 3, 4)
    """The allowed channel counts. The first is the default if the source does not determine it."""
    preserves_channels: bool = True

    name_patterns: Mapping[str, str] = field(default_factory=dict)
    """Regular expressions for unambiguous names, each with its role or constant. They override the common ones."""
    tiebreak_patterns: Mapping[str, str] = field(default_factory=lambda: {"[mi]|n?y": "rows", "[nj]|n?x": "cols"})
    """Regular expressions for names that only break a tie."""
    options: Mapping[str, tuple[str, Callable[[Any], Any]]] = field(default_factory=dict)
    """Additional roles, each with the option that sets it and a function that returns its value for a problem."""
    check_values: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)
    """The values that `check` tests for each option that the kernel takes."""
    infer_role: Callable[[str, Trace, SymbolValues], str | None] = lambda name, trace, values: None
    """Infers a parameter's role from its use in the kernel, if its name matches no pattern."""
    infer_options: Callable[[Trace, SymbolValues], Mapping[str, Any]] = lambda trace, values: {}
    """Infers the options that are hard-coded in a kernel."""
    get_constant_input: Callable[[Any], Array] | None = None
    """Returns the values of a problem's second input, if a kernel may read that from `__constant__` memory."""
    check_problem: Callable[[Any], str | None] = lambda problem: None
    """Returns why a user kernel cannot run a problem, or None if it can."""
    problem_class: type[Problem] | None = None
    """The problem class for user kernels, if they are verified differently from the built-in kernels."""


def reshape_to_rank(shape: Shape, rank: int) -> Shape:
    """Return `shape` with `rank` axes, by merging trailing axes or adding leading ones."""
    shape = pad_shape(shape, rank)
    return (*shape[: rank - 1], math.prod(shape[rank - 1 :]))


def allow_off_by_one(expectation: Expectation, reason: str) -> Expectation:
    """Return `expectation` with a tolerance of 1, and a note that gives `reason` as the likely cause."""
    note = f"some values are 1 off the reference's exact integers, as when {reason}; --atol 0 rejects them"
    return replace(expectation, tolerance=np.ones(expectation.values.shape, np.uint8), note=note)


def infer_window_role(
    measure: Callable[[Trace, SymbolValues], int], name: str, trace: Trace, values: SymbolValues
) -> str | None:
    """Return whether parameter `name` is a "window" or a "radius", from its effect on the width from `measure`."""
    small, large = (measure(trace, {**values, name: value}) for value in (5, 7))
    return {2: "window", 4: "radius"}.get(large - small)
