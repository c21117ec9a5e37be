"""Describes how a user kernel for increment is bound and verified."""

import numpy as np

from cudatool.core.arrays import Array
from cudatool.frontend.indexing.terms import SymbolValues
from cudatool.frontend.indexing.trace import Trace
from cudatool.ops.increment.problem import Increment
from cudatool.ops.roles import ParameterRoles


class UserIncrement(Increment):
    """A user kernel's increment, which diagnoses the common mistakes."""

    def explain_mismatch(self, actual: Array, expected: Array) -> str | None:
        if actual.size > 1 and actual.min() == actual.max() and np.isfinite(actual.min()):
            return f"Every value is {actual.min()}: the kernel assigns to the elements instead of adding to them."
        errors = actual.astype(np.float64) - expected
        if actual.size > 1 and np.allclose(errors, error := errors.flat[0], atol=1e-5):
            return f"Every value is off by {error:g}. If the kernel is meant to add {self.by + error:g}, pass --by."
        return None


def _infer_amount_role(name: str, trace: Trace, values: SymbolValues) -> str | None:
    """Return "by" for a parameter that the kernel uses, but not in an index, a bounds check or a loop limit."""
    terms = [access.index for access in trace.accesses]
    terms += [guard.limit for guard in trace.guards]
    terms += trace.loops.values()
    return "by" if name in trace.names and not any(name in term.symbols for term in terms) else None


ROLES = ParameterRoles(
    name_patterns={"by|val(ue)?|inc.*|amount|delta|scalar|addend|bright.*": "by"},
    options={"by": ("by", lambda problem: problem.by)},
    check_values={"by": (3,)},
    infer_role=_infer_amount_role,
    problem_class=UserIncrement,
)
