"""Emits notes, warnings and progress messages.

Python callers receive only warnings, through `warnings`. The command line registers a listener that prints all three.
"""

import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal

Level = Literal["note", "warning", "progress"]
Listener = Callable[[Level, str], None]


class CudatoolWarning(UserWarning):
    """The job continued, but not exactly as requested."""


def _emit_python_warning(level: Level, message: str) -> None:
    if level == "warning":
        warnings.warn(message, CudatoolWarning, stacklevel=4)


_listeners: list[Listener] = [_emit_python_warning]
_warning_prefix = ContextVar("warning_prefix", default="")


def escape_control_characters(text: str) -> str:
    """Escape the characters in `text` that could control a terminal or make XML invalid."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", lambda match: ascii(match[0])[1:-1], text)


def emit_diagnostic(level: Level, message: str) -> None:
    """Pass `message` to the most recently registered listener."""
    _listeners[-1](level, message)


def emit_note(message: str) -> None:
    emit_diagnostic("note", message)


def emit_progress(message: str) -> None:
    emit_diagnostic("progress", message)


def warn(message: str) -> None:
    emit_diagnostic("warning", _warning_prefix.get() + message)


@contextmanager
def prefix_warnings(name: str) -> Iterator[None]:
    """Prefix this thread's warnings with the file name `name` inside the `with` block."""
    token = _warning_prefix.set(f"{name}: ")
    try:
        yield
    finally:
        _warning_prefix.reset(token)


@contextmanager
def redirect_diagnostics(listener: Listener) -> Iterator[None]:
    """Send all messages to `listener` inside the `with` block."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)
