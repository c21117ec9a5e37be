"""This module defines the simulator's profile counters, which count per warp, as the hardware does."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from cudatool.core.geometry import Dim3

if TYPE_CHECKING:
    from cudatool.backends.program import Program

SiteKind = Literal["load", "store", "shared_load", "shared_store", "atomic", "shared_atomic", "branch", "barrier"]


@dataclass(frozen=True)
class WarpRequest:
    """One execution of an instruction by one warp."""

    block: tuple[int, int, int]
    warp: int
    lanes: tuple[int | None, ...]
    """One value per lane: the array offset of an access, the path number of a branch, or None if inactive."""


@dataclass(frozen=True)
class SiteCounts:
    """The counters of one instruction. A source line may have several instructions."""

    kind: SiteKind
    file: str
    line: int
    requests: int
    lanes: int
    """Active lanes, summed over the requests."""
    cost: int = 0
    """The number of global memory sectors, shared memory wavefronts or divergent branches."""
    ideal: int = 0
    """The minimum number of sectors or wavefronts for the same distinct bytes."""
    array: str = ""
    width: int = 0
    """The access size per lane, in bytes."""
    worst_request: WarpRequest | None = None
    """The first request whose cost exceeded the ideal by the most."""


@dataclass(frozen=True)
class LaunchCounts:
    """The counters of one kernel launch."""

    kernel: str
    grid: Dim3
    block: Dim3
    static_shared_bytes: int
    dynamic_shared_bytes: int
    sites: tuple[SiteCounts, ...]
    idle_threads: int
    """The number of threads that accessed neither global nor shared memory."""
    sampled: bool = False
    """Only some blocks ran, edges included, and the counts are scaled to the whole grid."""
    program: "Program | None" = None
    """None if a user's host program made the launch."""


@dataclass
class ProfilingSession:
    """The options and results of one profiling session."""

    may_sample: bool
    """Sampling leaves the output incomplete, so it disables the check for unwritten memory."""
    on_compile: "Callable[[Program], object] | None" = None
    launches: list[LaunchCounts] = field(default_factory=list)


_sessions: list[ProfilingSession] = []


def get_profiling_session() -> ProfilingSession | None:
    """Return the innermost active profiling session, if any."""
    return _sessions[-1] if _sessions else None


def was_sampled() -> bool:
    """Return whether any launch of the active session ran only a sample of its blocks."""
    return bool(_sessions) and any(launch.sampled for launch in _sessions[-1].launches)


@contextmanager
def collect_launch_counts(
    may_sample: bool = False, on_compile: "Callable[[Program], object] | None" = None
) -> Iterator[list[LaunchCounts]]:
    """Collect the counters of every launch that the simulator completes inside the `with` block."""
    _sessions.append(ProfilingSession(may_sample, on_compile))
    try:
        yield _sessions[-1].launches
    finally:
        _sessions.pop()
