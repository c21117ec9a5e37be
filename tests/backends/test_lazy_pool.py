import threading
from concurrent.futures import ThreadPoolExecutor

from cudatool.backends.lazy_pool import LazyPool
from cudatool.core.errors import OutOfDeviceMemoryError


def test_pool_grows_only_under_contention_and_again_after_reset():
    initialized, cleared = [], []
    pool = LazyPool("ab", initialized.append)
    for _ in range(3):
        pool.release(pool.acquire())
    assert initialized == []
    for round_count in (1, 2):
        assert (pool.acquire(), pool.acquire(), initialized) == ("a", "b", ["b"] * round_count)
        pool.release("a")
        pool.release("b")
        pool.reset(cleared.append)
    assert cleared == [*"abab"]


def test_acquire_returns_released_member_during_initialization():
    has_started, may_finish = threading.Event(), threading.Event()
    pool = LazyPool("ab", lambda member: (has_started.set(), may_finish.wait(30)))
    first = pool.acquire()
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(pool.acquire)
        assert has_started.wait(30)
        pool.release(first)
        assert future.result(30) == "a"
    may_finish.set()
    assert pool.acquire() == "b"


def test_member_that_fails_to_initialize_is_dropped():
    def initialize_member(member):
        was_attempted.set()
        raise OutOfDeviceMemoryError("out of memory")

    was_attempted, pool = threading.Event(), LazyPool("ab", initialize_member)
    first = pool.acquire()
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(lambda: [pool.acquire(), pool.acquire()])
        assert was_attempted.wait(30)
        pool.release(first)
        pool.release(first)
        assert future.result(30) == ["a", "a"]
