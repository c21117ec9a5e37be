"""This module runs a user's program as a subprocess, and kills its descendants afterwards."""

import os
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from cudatool.backends.memfd import create_memfd
from cudatool.core.faults import Fault


@contextmanager
def create_memory_file(content: bytes) -> Iterator[tuple[int, str]]:
    """Yield the descriptor and path of an in-memory file. The cache may be read-only, and /tmp may be noexec."""
    with os.fdopen(create_memfd("cudatool"), "wb") as stream:
        stream.write(content)
        stream.flush()
        yield stream.fileno(), f"/proc/self/fd/{stream.fileno()}"


@contextmanager
def spawn_process(
    binary: bytes, arguments: Sequence[str], inherited_descriptors: Sequence[int], **options: Any
) -> Iterator[subprocess.Popen[bytes]]:
    """Start the executable `binary`, and kill it on leaving the `with` block. `options` are passed to `Popen`."""
    has_process_group = "stdin" in options or not os.isatty(0)  # only the foreground group can read the terminal
    with create_memory_file(binary) as (descriptor, path):
        group = 0 if has_process_group else None
        process = subprocess.Popen(
            arguments, executable=path, pass_fds=[descriptor, *inherited_descriptors], process_group=group, **options
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL) if has_process_group else process.kill()
        process.wait()


def get_signal_faults(return_code: int) -> list[Fault]:
    """Return a crash fault if a signal other than SIGPIPE or SIGINT terminated the process."""
    if return_code >= 0 or -return_code in (signal.SIGPIPE, signal.SIGINT):
        return []
    return [Fault("crash", f"the program was terminated by signal {-return_code} ({signal.strsignal(-return_code)})")]
