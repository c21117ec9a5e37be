"""Stops a batch without losing the report of any job that has written its output."""

import mmap
import signal
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import takewhile
from types import FrameType

from cudatool.core.ipc import FATAL_SIGNALS

STOP_SIGNALS = tuple(signal.Signals[name] for name in ("SIGINT", *FATAL_SIGNALS))
# One event can deliver a signal twice: `timeout` signals its child and then the group, and a shell forwards SIGHUP.
_DUPLICATE_WINDOW_SECONDS = 1


class Cancellation:
    """The stop request of one batch, shared by its threads and forked workers."""

    def __init__(self) -> None:
        self._shared_signal = mmap.mmap(-1, 1)
        """The number of the signal that requested the stop, or 0."""
        self._error: BaseException | None = None
        self._first_signal_time: float | None = None
        self._callbacks: list[Callable[[], None]] = []
        self.is_interruptible = False
        """True while the main thread runs a job. A stop signal then raises `KeyboardInterrupt` in it, once."""

    @property
    def is_requested(self) -> bool:
        """Whether the parent or any worker has requested the stop."""
        return bool(self._shared_signal[0])

    def take_until_requested[Item](self, items: Iterable[Item]) -> Iterator[Item]:
        """Iterate over `items` until the stop is requested."""
        return takewhile(lambda item: not self.is_requested, items)

    def add_callback(self, callback: Callable[[], None]) -> None:
        """Register `callback` for the first `cancel`, which may run in any thread or in a signal handler."""
        self._callbacks.append(callback)

    def cancel(self, error: BaseException) -> None:
        """Request the stop. `defer_signals` raises the first `error` on exit."""
        if self._error is None:
            self._error, self._shared_signal[0] = error, signal.SIGTERM
            for callback in self._callbacks:
                callback()

    def handle_worker_signal(self, number: int, frame: FrameType | None) -> None:
        """Request the stop from a worker process, and interrupt its current job."""
        self._shared_signal[0] = number
        self._interrupt_job()

    def _interrupt_job(self) -> None:
        if self.is_interruptible:
            self.is_interruptible = False
            raise KeyboardInterrupt

    @contextmanager
    def defer_signals(self) -> Iterator[None]:
        """Postpone the exception of a stop signal's handler to the end of the block. A later signal is not deferred."""
        handlers = {int(number): handler for number in STOP_SIGNALS if callable(handler := signal.getsignal(number))}

        def handle_signal(number: int, frame: FrameType | None) -> None:
            try:
                handlers[number](number, frame)  # the server's SIGTERM handler returns, so its job continues
            except (KeyboardInterrupt, SystemExit) as error:
                self._first_signal_time = self._first_signal_time or time.monotonic()
                if time.monotonic() - self._first_signal_time > _DUPLICATE_WINDOW_SECONDS:
                    raise
                self.cancel(error)
                self._interrupt_job()

        try:
            for number in handlers:
                signal.signal(number, handle_signal)
            yield
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
        if self.is_requested:  # without an error, only a worker received the signal
            raise self._error or SystemExit(128 + self._shared_signal[0])
