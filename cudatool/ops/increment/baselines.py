"""Implements increment with the baseline libraries."""

from typing import Any

from cudatool.ops.increment.problem import Increment


def create_torch_baseline(problem: Increment, library: Any) -> Any:
    by = problem.by
    return lambda values: values + by


create_cupy_baseline = create_torch_baseline
