"""Provides a thread-safe pool for objects that take far longer to initialize than to use."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import SimpleQueue

from cudatool.core.errors import CudatoolError


class LazyPool[Member]:
    """Starts with one uninitialized member, and initializes more in the background while callers have to wait."""

    def __init__(self, members: Sequence[Member], initialize: Callable[[Member], object]) -> None:
        self._members, self._initialize, self._growth_lock = members, initialize, threading.Lock()
        self.reset(lambda member: None)

    def acquire(self) -> Member:
        """Wait for an idle member, and return it."""
        if self._uninitialized and self._idle.empty() and self._growth_lock.acquire(blocking=False):
            threading.Thread(target=self._add_member, daemon=True).start()
        return self._idle.get()

    def release(self, member: Member) -> None:
        """Return `member` to the pool."""
        self._idle.put(member)

    def _add_member(self) -> None:
        try:
            with suppress(CudatoolError, IndexError):  # if memory runs out, the pool continues with fewer members
                self._initialize(member := self._uninitialized.pop())
                self._idle.put(member)
        finally:
            self._growth_lock.release()

    def reset(self, clear: Callable[[Member], None]) -> None:
        """Call `clear` on every member, and shrink the pool to one. No member may be in use."""
        with self._growth_lock:
            for member in self._members:
                clear(member)
            self._idle, self._uninitialized = SimpleQueue[Member](), list(self._members[1:])
            self._idle.put(self._members[0])
