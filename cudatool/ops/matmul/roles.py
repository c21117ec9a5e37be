"""Defines the roles that the parameters of a user kernel for matmul can have."""

from typing import Any

from cudatool.ops.matmul.problem import Matmul
from cudatool.ops.roles import ParameterRoles

_ROWS, _COLS = "(rows?|height|h)", "(col(umn)?s?|width|w)"


def _format_dimension_pattern(extent: str, matrices: str) -> str:
    """Return a regular expression for parameter names such as `numARows`, `rows_a` and `wB`."""
    return f"(num|n)?([{matrices}](num)?{extent}|{extent}[{matrices}])"


def _get_dimensions(problem: Any) -> tuple[int, ...]:
    return problem.m, problem.k, problem.n


def _get_unsupported_reason(problem: Matmul) -> str | None:
    is_supported = problem.product_count <= 1 and not any(problem.is_transposed)
    return None if is_supported else "takes two matrices, with no stack and no transpose option"


ROLES = ParameterRoles(
    extents=("m", "k", "n"),
    output_axes=("m", "n"),
    min_extent_count=3,
    is_elementwise=False,
    pitches={"a": "k", "b": "n", "out": "n"},
    get_shape=_get_dimensions,
    check_problem=_get_unsupported_reason,
    channels=(1,),
    name_patterns={
        _format_dimension_pattern(_ROWS, "ac"): "m",
        f"{_format_dimension_pattern(_COLS, 'a')}|{_format_dimension_pattern(_ROWS, 'b')}|lda|inner.*|common.*": "k",
        f"{_format_dimension_pattern(_COLS, 'bc')}|ld[bc]": "n",
        "alpha": "1",
        "beta": "0",
    },
    # Courses disagree on which of M, N and K is summed over.
    tiebreak_patterns={"m|.*rows|height": "m", "k": "k", "n|.*cols": "n"},
)
