"""Reports the progress of a long job, and interrupts a job that another thread has stopped."""

import time
from collections.abc import Callable

from cudatool.core import diagnostics

QUIET_SECONDS, _INTERVAL_SECONDS = 1.0, 0.2


class Progress:
    """Tracks one job. Nothing is shown during its first `QUIET_SECONDS`."""

    def __init__(self, operation: str, is_stopped: Callable[[], bool]) -> None:
        self._operation, self._is_stopped = operation, is_stopped
        self._next_update_time = time.monotonic() + QUIET_SECONDS
        self.start_chunks(1)

    def start_chunks(self, chunk_count: int) -> None:
        """Restart the count for a job of `chunk_count` chunks."""
        self.chunk_count, self._completed_chunks = chunk_count, 0.0

    def add_work(self, chunk_fraction: float) -> None:
        """Count this fraction of one chunk as completed. Raises `KeyboardInterrupt` if the job was stopped."""
        if self._is_stopped():
            raise KeyboardInterrupt
        self._completed_chunks += chunk_fraction
        if (now := time.monotonic()) >= self._next_update_time:
            self._next_update_time = now + _INTERVAL_SECONDS
            suffix = f" of {self.chunk_count:,} chunks" if self.chunk_count > 1 else ""
            diagnostics.emit_progress(f"{self._operation}: {self._completed_chunks / self.chunk_count:.0%}{suffix}")
