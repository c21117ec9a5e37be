"""Runs a simulated program as a child process, and monitors its progress, run time and memory use."""

import ctypes
import mmap
import os
import select
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from cudatool.backends.counters import get_profiling_session
from cudatool.backends.subprocess_runner import create_memory_file, get_signal_faults, spawn_process
from cudatool.core import diagnostics
from cudatool.core.arrays import format_bytes
from cudatool.core.faults import Fault
from cudatool.simulator.build import Executable
from cudatool.simulator.records import SimulationResult, SourceLine, parse_records

_HANG_TIMEOUT_SECONDS = 10
"""A kernel counts as hung if none of its threads ends within this much CPU time."""
_POLL_SECONDS, _KILL_GRACE_SECONDS, _FIRST_NOTE_SECONDS, _NOTE_INTERVAL_SECONDS = 0.1, 2, 5, 30
_MAX_MEMORY_FRACTION = 0.75


class _Progress(ctypes.Structure):
    """Mirrors `Progress` in `runtime/state.h`, which the child process updates in shared memory."""

    _fields_ = (
        ("heartbeat_count", ctypes.c_uint64),
        ("finished_blocks", ctypes.c_uint64),
        ("total_blocks", ctypes.c_uint64),
        ("kernel", ctypes.c_char * 104),
    )


class _Watchdog:
    """Stops a process that exceeds `timeout`, hangs or exhausts memory, and reports the progress of a slow one."""

    def __init__(
        self, process: subprocess.Popen[bytes], page_fd: int, hang_timeout: float, timeout: float | None
    ) -> None:
        self._process, self._hang_timeout, self._timeout = process, hang_timeout, timeout
        self._progress_page, self._last_progress = mmap.mmap(page_fd, 0), _Progress()
        self._start_time = self._launch_time = self._check_time = time.monotonic()
        self._next_note_time, self._stop_time = self._start_time + _FIRST_NOTE_SECONDS, 0.0
        self._heartbeat_cpu_seconds = 0.0
        self._max_bytes = _MAX_MEMORY_FRACTION * os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE
        self.stop_reason: Fault | None = None

    def check_process(self) -> None:
        if (now := time.monotonic()) <= self._check_time + _POLL_SECONDS:
            return
        self._check_time, progress, previous = now, _Progress.from_buffer_copy(self._progress_page), self._last_progress
        if self.stop_reason:
            if now > self._stop_time + _KILL_GRACE_SECONDS:
                self._process.kill()
            return
        cpu_seconds, resident_bytes = self._read_resource_usage()
        if progress.heartbeat_count != previous.heartbeat_count or not progress.total_blocks:
            self._heartbeat_cpu_seconds = cpu_seconds
        if progress.total_blocks != previous.total_blocks or progress.finished_blocks < previous.finished_blocks:
            self._launch_time = now
        self._last_progress = progress
        if self._timeout and now > self._start_time + self._timeout:
            self._stop_process("timeout", f"is still running after {self._timeout:g} s", "does a loop never end?")
        elif not self._timeout and cpu_seconds > self._heartbeat_cpu_seconds + self._hang_timeout:
            message = f"is still running, and no thread has ended for {self._hang_timeout:.0f} s"
            self._stop_process("timeout", message, "does a loop never end? If it is only slow, use a smaller size")
        elif resident_bytes > self._max_bytes:
            message = f"uses {format_bytes(resident_bytes)}, most of this machine's memory"
            self._stop_process("crash", message, "use smaller arrays")
        elif progress.total_blocks and now > self._start_time + 1:
            self._report_progress(now, progress)

    def _read_resource_usage(self) -> tuple[float, int]:
        with suppress(OSError):
            fields = Path(f"/proc/{self._process.pid}/stat").read_bytes().rpartition(b")")[2].split()
            return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK"), int(fields[21]) * mmap.PAGESIZE
        return 0, 0

    def _stop_process(self, kind: str, message: str, hint: str) -> None:
        self.stop_reason, self._stop_time = Fault(kind, message, hint=hint), self._check_time
        self._process.send_signal(signal.SIGVTALRM)  # The runtime responds with a fault at its current location.

    def _report_progress(self, now: float, progress: _Progress) -> None:
        finished, total = progress.finished_blocks, progress.total_blocks
        text = f"simulating {progress.kernel.decode(errors='replace')}: {finished:,} of {total:,} blocks"
        diagnostics.emit_progress(text)
        if now > self._next_note_time and progress.heartbeat_count:
            self._next_note_time = now + _NOTE_INTERVAL_SECONDS
            remaining_seconds = (now - self._launch_time) * (total - finished) / finished if finished else 0
            estimate = f", about {remaining_seconds:,.0f} s to go in this launch" if remaining_seconds > 1 else ""
            diagnostics.emit_note(f"{text}{estimate}. A smaller size, or fewer repeats, shows the same faults sooner")


def run_executable(
    executable: Executable,
    argv: Sequence[str],
    buffer_fds: Sequence[int] = (),
    *,
    extra_hang_seconds: float = 0,
    timeout: float | None = None,
    lists_launches: bool = False,
    **streams: Any,
) -> tuple[int, SimulationResult]:
    """Run `executable`, which inherits `buffer_fds`, and return its exit status and result.

    `timeout` limits the wall time. Without it, the hang timeout applies, extended by `extra_hang_seconds`.
    `streams` holds the `stdin`, `stdout` and `stderr` arguments of `subprocess.Popen`.
    """
    profiling, (read_fd, write_fd), records = get_profiling_session(), os.pipe(), bytearray()
    runtime_options = (lists_launches, bool(profiling), bool(profiling and profiling.may_sample))
    reader, writer = os.fdopen(read_fd, "rb", 0), os.fdopen(write_fd, "wb")
    with reader, writer, create_memory_file(bytes(128)) as (page_fd, _):
        settings = " ".join(str(int(value)) for value in (write_fd, page_fd, *runtime_options))
        environment = os.environ | {"CUDATOOL_SIM": settings}
        inherited_fds = [write_fd, page_fd, *buffer_fds]
        with spawn_process(executable.code, argv, inherited_fds, env=environment, **streams) as process:
            writer.close()
            watchdog = _Watchdog(process, page_fd, _HANG_TIMEOUT_SECONDS + extra_hang_seconds, timeout)
            poller = select.poll()  # `select.select` rejects descriptors above 1,023.
            poller.register(reader, select.POLLIN)
            while True:
                if poller.poll(1000 * _POLL_SECONDS):
                    if not (chunk := reader.read(1 << 16)):
                        break
                    records += chunk
                elif process.poll() is not None:  # It has exited, but one of its children keeps the pipe open.
                    break
                watchdog.check_process()
            status = process.wait()
    text = records.decode(errors="replace")
    for note in dict.fromkeys(line.removeprefix("note\t") for line in text.split("\n") if line.startswith("note\t")):
        diagnostics.emit_note(note)
    result = parse_records(text, executable.code)
    result.warnings[:0] = [
        replace(warning, source=SourceLine(str(warning.file), warning.line or 0).read_code())
        for warning in executable.warnings
    ]
    result.faults = _merge_stop_reason(result.faults, watchdog.stop_reason) or get_signal_faults(status)
    return status, result


def _merge_stop_reason(faults: list[Fault], reason: Fault | None) -> list[Fault]:
    """Combine the location at which the program stopped with the watchdog's reason for stopping it."""
    if not reason or (faults and faults[-1].kind != "timeout"):
        return faults
    last_fault = faults[-1] if faults else reason
    message = reason.message if last_fault.thread else f"the program {reason.message}"
    return [*faults[:-1], replace(last_fault, kind=reason.kind, message=message, hint=reason.hint)]
