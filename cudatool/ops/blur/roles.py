"""Describes how a user kernel for the box blur is bound and verified."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cudatool.core.arrays import Array, ArraySpec, is_integer
from cudatool.frontend.indexing.terms import SymbolValues
from cudatool.frontend.indexing.trace import Trace
from cudatool.ops.blur.problem import Blur, check_single_image_box
from cudatool.ops.pixels import ARRAY_TRAITS, NO_ALPHA_TRAITS, JobTraits
from cudatool.ops.problem import Expectation
from cudatool.ops.roles import ParameterRoles, allow_off_by_one, infer_window_role


class UserBlur(Blur):
    """A user kernel's blur, which treats alpha as an ordinary channel and may round or sum in the pixel type."""

    def __init__(self, inputs: Sequence[ArraySpec], traits: JobTraits = ARRAY_TRAITS, **options: Any) -> None:
        super().__init__(inputs, NO_ALPHA_TRAITS._replace(stack_inputs=traits.stack_inputs), **options)

    def iter_expectations(self, *operands: Array) -> Iterator[Expectation]:
        for expectation in super().iter_expectations(*operands):
            yield allow_off_by_one(expectation, "the mean is rounded") if is_integer(self.output.dtype) else expectation

    def compute_expectation(self, *operands: Array) -> Expectation:
        expectation, (pixels,) = super().compute_expectation(*operands), operands
        if expectation.tolerance is None:
            return expectation
        summation_error = self.window_size * float(np.finfo(pixels.dtype).eps) * self.compute_mean(abs(pixels))
        return replace(expectation, tolerance=expectation.tolerance + np.nan_to_num(summation_error, posinf=0))

    def explain_mismatch(self, actual: Array, expected: Array) -> str | None:
        interior = (slice(self.radius, -self.radius),) * 2
        atol = int(is_integer(actual.dtype))
        if actual[interior].size and np.allclose(actual[interior], expected[interior], rtol=1e-3, atol=atol):
            return "Only the border differs. At the border, average only the window's pixels inside the image."
        return None


def _measure_window(trace: Trace, values: SymbolValues) -> int:
    """Return the largest trip count above 2 that two of the kernel's loops share, or 0."""
    lengths = Counter(trace.count_loop_iterations(values).values())
    return max((length for length, loop_count in lengths.items() if loop_count > 1 and length > 2), default=0)


def _infer_radius(trace: Trace, values: SymbolValues) -> dict[str, Any]:
    return {"radius": window // 2} if (window := _measure_window(trace, values)) else {}


ROLES = ParameterRoles(
    extents=("rows", "cols"),
    output_axes=("rows", "cols"),
    min_extent_count=2,
    is_elementwise=False,
    name_patterns={".*radius": "radius"},
    options={
        "radius": ("radius", lambda problem: problem.options["radius"]),
        "window": ("radius", lambda problem: 2 * problem.options["radius"] + 1),
    },
    check_values={"radius": (1, 3)},
    infer_role=partial(infer_window_role, _measure_window),  # a name such as `blurSize` may be either
    infer_options=_infer_radius,
    check_problem=check_single_image_box,
    problem_class=UserBlur,
)
