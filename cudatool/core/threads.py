"""Maps a function over items in a thread pool, for work that releases the GIL."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future


def get_core_count() -> int:
    """Return the number of CPU cores that this process may use."""
    return len(os.sched_getaffinity(0))


@contextmanager
def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], thread_count: int
) -> Iterator[Iterator[Result]]:
    """Yield an iterator over the results of `function`, in the order of `items`.

    Leaving the `with` block cancels the items that have not started, and waits for the others.
    """
    if thread_count == 1:
        yield map(function, items)
        return
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(thread_count)
    try:
        yield _iter_results(pool, function, items, thread_count)
    finally:
        pool.shutdown(cancel_futures=True)


def _iter_results[Item, Result](
    pool: "Executor", function: Callable[[Item], Result], items: Iterable[Item], thread_count: int
) -> Iterator[Result]:
    """Yield the results in order. Few items are pending at a time, so memory does not grow with their number."""
    pending: deque[Future[Result]] = deque()
    for item in items:
        pending.append(pool.submit(function, item))
        if len(pending) > 4 * thread_count:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()
