"""This module translates the driver's error strings into faults of a user kernel."""

from dataclasses import replace

from cudatool.backends.guard_zones import SIMULATOR_HINT
from cudatool.backends.program import Program
from cudatool.core.faults import Fault

# Each table is keyed by a substring of the error message from cuGetErrorString or PyCUDA.
_RUNTIME_ERRORS = {
    "illegal memory access": ("out_of_bounds", "accessed an address outside every array"),
    "misaligned address": ("misaligned", "accessed an address that is not aligned to its type's size"),
    "assert": ("assert", "failed an assert"),
    "timed out": ("timeout", "exceeded the watchdog timeout of a GPU that drives a display"),
    "stack error": ("crash", "overflowed its stack"),
    "illegal instruction": ("crash", "trapped, or ran an illegal instruction"),
    "address space": ("crash", "accessed the wrong address space, as with an atomic on local memory"),
    "invalid program counter": ("crash", "called through an invalid function pointer"),
    "unspecified launch failure": ("crash", "trapped or crashed"),
}
_LAUNCH_ERRORS = {
    "too many resources": ("needs more registers than a block of this size can have", "use a smaller --block"),
    "cuFuncSetAttribute": ("requests more shared memory than a block can have", "use a smaller --shared"),
    "cuLaunchKernel": ("cannot be launched with this block, grid and shared memory", None),
}


def parse_runtime_fault(error: str, subject: str = "") -> Fault | None:
    """Return the fault if `error` arose in a running kernel. Its message starts with `subject`."""
    for substring, (kind, description) in _RUNTIME_ERRORS.items():
        if substring in error:
            return Fault(kind, f"{subject} {description}".strip(), hint=SIMULATOR_HINT)
    return None


def parse_kernel_fault(program: Program, error: str) -> Fault | None:
    """Return the fault if `error` arose from launching or running `program`."""
    if fault := parse_runtime_fault(error):
        return replace(fault, kernel=program.entry, file=str(program.source))
    for substring, (cause, hint) in _LAUNCH_ERRORS.items():
        if substring in error:
            return Fault("launch", f"{cause} ({error})", program.entry, str(program.source), hint=hint)
    return None
