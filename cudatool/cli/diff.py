"""Defines the `diff` command, and the array comparison that `launch --expect` shares with it."""

import json
from typing import TYPE_CHECKING, Any

import click

from cudatool.cli import options
from cudatool.cli.console import print_diagnostics, print_stdout
from cudatool.core.errors import MismatchError, UsageError
from cudatool.core.geometry import Shape, format_shape

if TYPE_CHECKING:
    from cudatool.core.arrays import Array


@click.command()
@click.argument("a", type=click.Path(readable=False))
@click.argument("b", type=click.Path(readable=False))
@options.TOLERANCES
@options.IMAGE
@options.READING
@options.JSON
@options.QUIET
def diff(a: str, b: str, atol: float | None, rtol: float | None, as_json: bool, quiet: bool, **params: Any) -> None:
    """Compare the values in two files of any format, and exit 3 if they differ.

    Values match if they differ by at most atol + rtol * |B|; both default to 0. NaN matches NaN. The
    largest errors are reported too.

    \b
    Examples:
      cudatool diff a.npy a.npy --rtol 1e-6
    """
    from cudatool.execution.settings import check_tolerances
    from cudatool.io.formats import STDIO
    from cudatool.io.options import build_read_options
    from cudatool.io.reader import read_file

    check_tolerances(atol, rtol)
    if a == b == STDIO:
        raise UsageError("only one input can be - (stdin)")
    with print_diagnostics(quiet):
        arrays = [read_file(path, build_read_options(params)).array for path in (a, b)]
        comparison = compare_arrays(*arrays, atol=atol, rtol=rtol)
    if as_json or not quiet:
        print_stdout(json.dumps(comparison) if as_json else comparison["message"])
    if not comparison["equal"]:
        raise click.exceptions.Exit(MismatchError.exit_status)


def _is_equivalent_shape(a: Shape, b: Shape) -> bool:
    """Ignore axes of size 1 that formats add or drop: a vector is a column in text, and an image omits one channel."""
    shorter, longer = sorted((a, b), key=len)
    padding = (1,) * (len(longer) - len(shorter))
    return longer == shorter + padding or (len(shorter) == 1 and longer == padding + shorter)


def compare_arrays(a: "Array", b: "Array", *, atol: float | None, rtol: float | None) -> dict[str, Any]:
    """Compare `a` with the reference `b`, and return the record that `diff --json` prints."""
    import numpy as np

    from cudatool.execution.largest_errors import ERROR_KEYS, find_largest_errors, format_largest_errors
    from cudatool.execution.verification import compute_tolerance, find_mismatches

    incomparable = {"equal": False, "differing": None, "first": None} | dict.fromkeys(ERROR_KEYS)
    is_numeric = a.dtype.kind in "biufc" and b.dtype.kind in "biufc"
    if not _is_equivalent_shape(a.shape, b.shape):
        return incomparable | {"message": f"the shapes differ: {format_shape(a.shape)} and {format_shape(b.shape)}"}
    if not is_numeric and a.dtype.newbyteorder("=") != b.dtype.newbyteorder("="):
        return incomparable | {"message": f"the types differ: {a.dtype} and {b.dtype}"}
    b = b.reshape(a.shape) if is_numeric else b.reshape(a.shape).astype(a.dtype)
    mismatches = find_mismatches(a, b, compute_tolerance(b, atol, rtol) if is_numeric and (atol or rtol) else None)
    errors = find_largest_errors(a, b) if is_numeric else dict.fromkeys(ERROR_KEYS)
    count, index, message = 0, None, f"all {a.size:,} values agree"
    if mismatches.any():
        count, index = int(mismatches.sum()), [int(i) for i in np.unravel_index(mismatches.argmax(), mismatches.shape)]
        message = f"{count:,} of {a.size:,} values differ, first at {index}: {a[*index]!s} and {b[*index]!s}"
    message += format_largest_errors(errors)
    return {"equal": not count, "differing": count, "first": index, "message": message} | errors
