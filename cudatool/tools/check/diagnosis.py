"""Infers a failure's likely cause from the source, the faults, the failing cases and modified reruns."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from cudatool.core.errors import CudatoolError
from cudatool.execution.device_selection import open_device
from cudatool.frontend.binding.loader import load_user_kernel
from cudatool.frontend.indexing.terms import AXES
from cudatool.frontend.indexing.trace import Trace, depends_on_grid_size
from cudatool.tools.check.cases import CheckCase
from cudatool.tools.check.runner import CaseResult, CaseRunner

_CAUSE_BY_FAULT = {
    "barrier": "not every thread of a block reaches the same __syncthreads(). Keep barriers out of bounds checks",
    "shared_race": (
        "a barrier is missing. A tile needs __syncthreads() after it is loaded, and again before it is overwritten"
    ),
    "timeout": "a loop never ends. Check that its counter advances toward its limit",
    "misaligned": "a vector is read or written at an address that is not a multiple of its size",
}
_CAUSE_BY_WARNING = {
    "before it is set": "a local variable is uninitialized. A sum must start at 0",
    "has returned": (
        "threads past the edge return before a barrier, so they never load their part of the tile. "
        "Let them load zeros, and check the bounds only on each load and store"
    ),
}
_CAUSE_BY_SECONDARY_FAULT = {
    "global_race": "two threads work on one element. A thread must not read or write an element that another writes",
    "out_of_bounds": (
        "an index is out of bounds even where the block divides the size. "
        "Check that it is row * width + column, and that each neighbor index has a bounds check"
    ),
    "uninitialized": "memory is read before it is written, such as a part of a tile that no thread loaded",
}
_SWAPPABLE_ROLES = {"rows and columns": {"rows": "cols", "cols": "rows"}, "the two inputs": {"a": "b", "b": "a"}}


def diagnose_failure(runner: CaseRunner, results: Sequence[CaseResult]) -> str:
    """Return the most specific cause that explains `results`, of which at least one must be a failure."""
    return next(_iter_causes(runner, results), "an index or the arithmetic is wrong, or a sum does not start at zero")


def _iter_causes(runner: CaseRunner, results: Sequence[CaseResult]) -> Iterator[str]:
    failures = [result for result in results if not result.has_passed]
    fault_kinds = {fault.kind for result in failures for fault in result.report.faults}
    yield from _diagnose_source(runner.kernel.trace, fault_kinds)
    if not results[-1].is_fatal:
        yield from _diagnose_by_rerunning(runner, failures)
    yield from (cause for kind, cause in _CAUSE_BY_FAULT.items() if kind in fault_kinds)
    warnings = " ".join(message for _, message in runner.messages.values())
    yield from (cause for phrase, cause in _CAUSE_BY_WARNING.items() if phrase in warnings)
    if not results[-1].is_fatal:
        yield from _diagnose_failure_pattern(runner.kernel.trace, results, fault_kinds)
    yield from (cause for kind, cause in _CAUSE_BY_SECONDARY_FAULT.items() if kind in fault_kinds)
    _, _, explanation = str(failures[-1].report.error).partition("\n")  # The operation may append a diagnosis.
    if explanation and not fault_kinds:
        yield explanation[0].lower() + explanation[1:].removesuffix(".")
    if "never written" in str(failures[0].report.error):
        yield "no thread writes a part of the output: a bounds check is too strict, or an index is wrong"


def _diagnose_source(trace: Trace, fault_kinds: set[str]) -> Iterator[str]:
    for term, location in trace.coordinates:
        for axis in AXES:
            is_position = {f"blockIdx.{axis}", f"threadIdx.{axis}", f"gridDim.{axis}"} <= term.symbols
            if is_position and depends_on_grid_size(term) and not term.depends_on("blockDim."):
                yield (
                    f"gridDim.{axis} is used instead of blockDim.{axis}, at {location}. gridDim counts a grid's blocks "
                    "and blockDim a block's threads, so this works only while the two are equal"
                )
    for guard in trace.guards:
        if guard.includes_limit and guard.limit.function is None and "out_of_bounds" in fault_kinds:
            location, limit = guard.location, guard.limit_text
            yield f"the bounds check at {location} is off by one: it admits {limit}, and the last index is {limit} - 1"


def _diagnose_by_rerunning(runner: CaseRunner, failures: Sequence[CaseResult]) -> Iterator[str]:
    """Yield a cause for each change of the binding that makes failing cases pass."""
    kernel, cases = runner.kernel, [failures[0].case, failures[-1].case]
    if not kernel.needs_zeroed_output and kernel.in_place_input_index is None:
        zeroing_kernel = copy.copy(kernel)
        zeroing_kernel.needs_zeroed_output = True
        aligned_cases = [case for case, _, _ in failures if case.has_only_full_blocks and case.is_square]
        if aligned_cases and runner.is_fixed_by(aligned_cases[0], zeroing_kernel):
            yield (
                "it adds to its output, which is uninitialized. Sum in a local variable that starts "
                "at 0; or, if the host clears the output first, pass --zero-output"
            )
    for subject, opposite_roles in _SWAPPABLE_ROLES.items():
        swapped = {name: opposite_roles[role] for name, role in kernel.binding.items() if role in opposite_roles}
        if set(swapped.values()) == set(opposite_roles):
            args = tuple(f"{name}={role}" for name, role in (kernel.request.roles | swapped).items())
            device, flags = open_device(runner.settings.device), " ".join(f"--arg {arg}" for arg in args)
            with suppress(CudatoolError):
                swapped_kernel = load_user_kernel(kernel.operation, replace(kernel.request, args=args), None, device)
                if all(runner.is_fixed_by(case, swapped_kernel) for case in cases):
                    yield f"{subject} are swapped. If {' and '.join(swapped)} are meant to be swapped, pass {flags}"


def _diagnose_failure_pattern(trace: Trace, results: Sequence[CaseResult], fault_kinds: set[str]) -> Iterator[str]:
    def is_correct_when(predicate: Callable[[CheckCase], bool]) -> bool:
        passes = [result.has_passed for result in results if predicate(result.case)]
        return bool(passes) and all(passes)

    unchecked_axes = [axis for axis in trace.get_used_axes("blockIdx") if not trace.get_axis_guards(axis)]
    missing_check = f"a bounds check is missing{'' if not trace.guards else ' along ' + ' and '.join(unchecked_axes)}"
    ignores_block = not trace.get_used_axes("blockIdx") and trace.get_used_axes("threadIdx")
    has_pass = any(result.has_passed for result in results)
    if ignores_block and has_pass and not is_correct_when(lambda case: not case.is_single_block):
        yield "it never uses blockIdx, so it covers one block. Index by blockIdx.x * blockDim.x + threadIdx.x"
    if is_correct_when(lambda case: case.block.x == case.block.y) and "y" in trace.get_used_axes("threadIdx"):
        yield "x and y are mixed up in an index, as in blockIdx.y * blockDim.x. That works only for square blocks"
    if is_correct_when(lambda case: case.is_square):
        yield "two extents are mixed up, such as width and height, in an index or a bounds check. Square arrays pass"
    if is_correct_when(lambda case: case.has_only_full_blocks and case.is_square):
        if unchecked_axes:
            yield f"{missing_check}. Unless the block divides the size, some threads are past the end of the data"
        if is_correct_when(lambda case: case.has_only_full_blocks):
            yield _diagnose_partial_blocks(trace, fault_kinds)
        yield "two extents are mixed up, such as width and height, and partial blocks also fail"
    if is_correct_when(lambda case: case.is_single_block):
        yield "it is correct only in the first block. Check blockIdx.x * blockDim.x + threadIdx.x, and any stride"
    if unchecked_axes and not trace.guards and "out_of_bounds" in fault_kinds:
        yield f"{missing_check}, and there is a second bug, because sizes that the block divides also fail"


def _diagnose_partial_blocks(trace: Trace, fault_kinds: set[str]) -> str:
    symptom = "It is correct only where the block divides the size"
    if not (trace.shared_arrays or trace.has_dynamic_shared):
        return f"a bounds check is missing or incomplete; check that it joins its conditions with &&. {symptom}"
    if "out_of_bounds" in fault_kinds:
        return f"a bounds check is missing on a tile's load or store. {symptom}"
    return (
        "the last, partial tile is mishandled. Round the number of tiles up, and let every thread load, "
        f"with zeros past the edge. {symptom}"
    )
