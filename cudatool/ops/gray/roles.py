"""Describes how a user kernel for gray is bound and verified."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from cudatool.core.arrays import Array, ArraySpec, is_integer
from cudatool.frontend.indexing.terms import SymbolValues
from cudatool.frontend.indexing.trace import Trace
from cudatool.ops.gray.problem import Gray
from cudatool.ops.gray.weights import NAMED_WEIGHTS
from cudatool.ops.problem import Expectation
from cudatool.ops.roles import ParameterRoles, allow_off_by_one

_WEIGHT_RANGES = ((0.2, 0.32), (0.57, 0.73), (0.06, 0.13))
_DIVISORS = (1, 100, 256, 1000, 1024, 10000, 65536)


class UserGray(Gray):
    """A user kernel's conversion, which writes no alpha and probably computes in float32."""

    def _set_operands(self, operands: Sequence[ArraySpec]) -> None:
        super()._set_operands(operands)
        self.output = ArraySpec((self.rows, self.cols), self.output.dtype)

    def _strip_alpha(self, pixels: Array) -> tuple[Gray, Array]:
        colors = np.ascontiguousarray(pixels[..., :3])
        return Gray([ArraySpec.from_array(colors)], weights=self.weights.name), colors

    def compute_reference(self, *operands: Array) -> Array:
        builtin, colors = self._strip_alpha(operands[0])
        return builtin.compute_reference(colors)

    def iter_expectations(self, *operands: Array) -> Iterator[Expectation]:
        builtin, colors = self._strip_alpha(operands[0])
        for expectation in builtin.iter_expectations(colors):
            yield allow_off_by_one(expectation, "the weights are floats") if is_integer(colors.dtype) else expectation

    def explain_mismatch(self, actual: Array, expected: Array) -> str | None:
        if np.mean(abs(actual.astype(np.float64) - expected) > 0.01 * expected) < 0.5:
            return super().explain_mismatch(actual, expected)
        weights = ", ".join(f"{weight:.4g}" for weight in self.weights.fractions)
        return f"An index or a weight is wrong. The expected RGB weights are {weights}; --weights changes them."


def _infer_weights(trace: Trace, values: SymbolValues) -> dict[str, Any]:
    """Find three literals in the kernel that are plausible RGB weights.

    They are assigned to channels by magnitude, so a kernel that swaps two of them still fails verification.
    """
    literals = sorted(trace.literals)
    for divisor in _DIVISORS:
        candidates = ([term for term in literals if low <= term / divisor <= high] for low, high in _WEIGHT_RANGES)
        for terms in itertools.product(*candidates):
            weights = [term / divisor for term in terms]
            if abs(sum(weights) - 1) < 0.011:
                for name, preset in NAMED_WEIGHTS.items():
                    if np.allclose(preset.fractions, weights, 0, 1e-4):
                        return {"weights": name}
                return {"weights": ",".join(map(str, weights))}
    return {}


ROLES = ParameterRoles(
    extents=("rows", "cols"),
    output_axes=("rows", "cols"),
    min_extent_count=2,
    channels=(3, 4),
    preserves_channels=False,
    infer_options=_infer_weights,
    check_problem=lambda problem: "takes one image, not a stack" if problem.is_stack else None,
    problem_class=UserGray,
)
