"""Describes how a user kernel for convolve is bound and verified."""

import itertools
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from cudatool.core.arrays import Array, ArraySpec
from cudatool.frontend.indexing.terms import SymbolValues
from cudatool.frontend.indexing.trace import Trace
from cudatool.ops.convolve.problem import Convolve
from cudatool.ops.halo import Border
from cudatool.ops.pixels import ARRAY_TRAITS, JobTraits
from cudatool.ops.problem import Expectation
from cudatool.ops.roles import ParameterRoles, infer_window_role


class UserConvolve(Convolve):
    """A user kernel's convolution, which diagnoses a mismatch in the border mode or the weights' orientation."""

    def __init__(self, inputs: Sequence[ArraySpec], traits: JobTraits = ARRAY_TRAITS, **options: Any) -> None:
        super().__init__(inputs, traits, **options)
        self._arguments = inputs, traits

    def compute_expectation(self, *operands: Array) -> Expectation:
        self._values = operands[0]
        return super().compute_expectation(*operands)

    def explain_mismatch(self, actual: Array, expected: Array) -> str | None:
        """Find the options that reproduce `actual`. Most textbooks pad with zeros and do not flip the weights."""
        requested = self.options["border"], self.options["correlate"]
        for border, correlate in itertools.product(Border.__members__, (requested[1], not requested[1])):
            alternative = Convolve(*self._arguments, border=border, correlate=correlate, overflow=self.overflow)
            if (border, correlate) != requested and actual.shape == self._values.shape:
                values = alternative.compute_reference(self._values)
                if np.allclose(actual, values, 0, 1e-4 * abs(values).max()):
                    flags = f"--border {border}{' --correlate' * correlate}"
                    return f"The output matches {flags}. If that is intended, pass those options."
        return None


def _measure_window(trace: Trace, values: SymbolValues) -> int:
    """Return the most common trip count above 1 of the kernel's loops, or 0."""
    lengths = Counter(length for length in trace.count_loop_iterations(values).values() if length > 1)
    return max(lengths, key=lambda length: (lengths[length], length), default=0)


def _get_unsupported_reason(problem: Convolve) -> str | None:
    if problem.pass_count > 1:
        return "runs once, so it takes no --steps"
    is_cube = len({*problem.operands[1].shape}) == 1 and len(problem.operands[1].shape) == len(problem.output.shape)
    return None if is_cube else "takes weights with equal sides, and as many axes as the input"


ROLES = ParameterRoles(
    merges_axes=False,
    pitches={"a": "cols", "out": "cols"},
    channels=(1,),
    name_patterns={"r|.*radius": "radius", "(mask|filter|kernel|k|f)(width|size|dim|len(gth)?)": "window"},
    options={
        "radius": ("window", lambda problem: max(problem.weights.shape) // 2),
        "window": ("window", lambda problem: max(problem.weights.shape)),
    },
    check_values={"window": (3, 5)},
    infer_role=partial(infer_window_role, _measure_window),
    infer_options=lambda trace, values: {"window": window} if (window := _measure_window(trace, values)) else {},
    get_constant_input=lambda problem: problem.original_weights,
    check_problem=_get_unsupported_reason,
    problem_class=UserConvolve,
)
