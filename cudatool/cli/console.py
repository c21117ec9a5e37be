"""Prints messages and progress on stderr, and text and tables on stdout."""

import sys
import warnings
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager, suppress

import click

from cudatool.core import diagnostics
from cudatool.core.diagnostics import escape_control_characters


def _get_erase_sequence() -> str:
    """Return the escape sequence that erases the progress line, or "" if stderr is not a terminal."""
    return "\r\x1b[K" if sys.stderr.isatty() else ""


def print_stderr(text: str) -> None:
    """Print a line on stderr, with control characters escaped. Write errors are ignored."""
    with suppress(OSError):
        sys.stderr.write(f"{_get_erase_sequence()}{escape_control_characters(text)}\n")


def print_stdout(text: str, end: str = "\n") -> None:
    """Print `text` on stdout. A closed pipe neither stops the job nor changes the exit status."""
    from cudatool.io.atomic import open_output
    from cudatool.io.formats import STDIO

    with suppress(BrokenPipeError), open_output(STDIO):
        click.echo(text + end, nl=False)


def show_progress(text: str) -> None:
    """Replace the progress line with `text`, if stderr is a terminal."""
    if erase_sequence := _get_erase_sequence():
        print(erase_sequence + text, end="", file=sys.stderr, flush=True)


@contextmanager
def print_diagnostics(quiet: bool) -> Iterator[None]:
    """Print each distinct diagnostic or library warning once. With `quiet`, print only warnings."""
    printed_messages: set[str] = set()

    def print_diagnostic(level: diagnostics.Level, message: str) -> None:
        if quiet and level != "warning":
            return
        if level == "progress":
            show_progress(message)
        elif message not in printed_messages:
            printed_messages.add(message)
            print_stderr(f"{level}: {message}")

    with diagnostics.redirect_diagnostics(print_diagnostic), warnings.catch_warnings():
        warnings.showwarning = lambda message, *args, **kwargs: diagnostics.warn(str(message))
        yield


def format_table(header: Sequence[str], rows: Sequence[Sequence[object]], right_aligned: Container[int] = ()) -> str:
    """Format `rows` as aligned columns. `right_aligned` holds column indices."""
    lines = [[escape_control_characters(str(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join(
            cell.rjust(widths[i]) if i in right_aligned else cell.ljust(widths[i]) for i, cell in enumerate(line)
        ).rstrip()
        for line in lines
    )
