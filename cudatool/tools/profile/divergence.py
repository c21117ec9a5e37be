"""Finds divergent branches, other than the bounds checks at the edges of the data."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from cudatool.backends.counters import SiteCounts
from cudatool.core.geometry import WARP_SIZE
from cudatool.tools.profile.launch import Finding, ProfiledLaunch, get_location
from cudatool.tools.profile.totals import group_sites
from cudatool.tools.profile.warp import find_period

_MIN_DIVERGENCE_RATE, _MIN_IF_ELSE_DIVERGENCE_RATE = 0.25, 0.9
_MIN_MINORITY_FRACTION = 0.2  # Fewer lanes than this are leader threads, which write their group's result.
_MIN_LOOP_EFFICIENCY = 0.7
_MIN_BRANCH_FRACTION = 0.02


def find_divergent_branches(launch: ProfiledLaunch) -> Iterator[Finding]:
    """Yield a finding for each line whose divergence is frequent and avoidable."""
    branches = (site for site in launch.sites if site.kind == "branch" and site.worst_request and site.cost)
    for location, sites in group_sites(branches, get_location).items():
        site = max(sites, key=lambda site: site.cost)
        fraction = site.cost / launch.totals.branches
        if fraction >= _MIN_BRANCH_FRACTION and (fix := _suggest_fix(launch, site)):
            message = f"this branch diverges in {site.cost:,} of {site.requests:,} executions. {fix}"
            yield Finding("divergence", location, message, fraction / 2)


def _suggest_fix(launch: ProfiledLaunch, site: SiteCounts) -> str | None:
    warp, source = launch.get_worst_warp(site), launch.get_source(site.file)
    lane_count, rate = len(warp.lanes), site.cost / site.requests
    minority_count = lane_count - max(Counter(lane.value for lane in warp.lanes).values())
    is_repeated = site.requests >= 3 * launch.warp_count and 2 * site.cost >= launch.warp_count
    if is_repeated and source.is_in_loop(site.line) and site.lanes < _MIN_LOOP_EFFICIENCY * lane_count * site.requests:
        return (
            f"The lanes run different numbers of iterations, so only {site.lanes / site.requests:.0f} of {lane_count} "
            "are active on average; give adjacent threads equal amounts of work, or use one warp per work item"
        )
    if rate < _MIN_DIVERGENCE_RATE or minority_count < _MIN_MINORITY_FRACTION * lane_count:
        return None
    # A bounds check changes the path once per block row, and a range check twice. Both are unavoidable at the edges of
    # the data and in the last steps of a tree reduction.
    path_changes = max(sum(left.value != right.value for left, right in pairwise(row)) for row in warp.rows)
    if path_changes > 2 and (period := find_period({lane.lane_id: lane.value for lane in warp.lanes})):
        return (
            f"The branch path repeats every {period} threads, so a warp runs each path with only some of its lanes; "
            "assign each path to adjacent threads, as `threadIdx.x < n` does"
        )
    if path_changes > 2 and source.has_long_paths(site.line):
        return (
            "Adjacent threads take different paths, so a warp runs the paths serially; "
            "sort or group the work so that they take the same path"
        )
    depends_on_lane_id = rate >= _MIN_IF_ELSE_DIVERGENCE_RATE and launch.counts.block.x > WARP_SIZE
    if path_changes <= 2 and depends_on_lane_id and source.has_else(site.line):
        return (
            f"{minority_count} of a warp's {lane_count} lanes take the other path, so it runs both paths serially; "
            f"branch on the warp index, `threadIdx.x / {WARP_SIZE}`"
        )
    return None
