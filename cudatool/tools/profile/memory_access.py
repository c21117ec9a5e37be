"""Finds uncoalesced global memory requests, shared memory bank conflicts, and the padding that removes conflicts."""

from collections.abc import Iterator
from typing import NamedTuple

from cudatool.backends.counters import SiteCounts
from cudatool.core.geometry import WARP_SIZE, ceil_div
from cudatool.tools.grid.messages import format_count
from cudatool.tools.profile.launch import Finding, ProfiledLaunch, get_location
from cudatool.tools.profile.messages import format_kind, format_mean, get_array_name
from cudatool.tools.profile.totals import GLOBAL_KINDS, SHARED_KINDS, compute_excess, group_sites, merge_sites
from cudatool.tools.profile.warp import BANK_BYTES, BANK_COUNT, SECTOR_BYTES, WarpPattern, find_period

_MIN_COST_RATIO, _MIN_EXCESS_FRACTION = 1.5, 0.05
_MAX_ACCESS_BYTES, _MAX_STRUCT_BYTES = 16, 64
_MIN_TILE_TO_HALO_RATIO = 8
_BANK_ROW_BYTES = BANK_COUNT * BANK_BYTES


def _get_access_verb(site: SiteCounts) -> str:
    return "read" if site.kind.endswith("load") else "write"


def find_uncoalesced_accesses(launch: ProfiledLaunch) -> Iterator[Finding]:
    """Yield a finding for each line, access kind and global array whose requests touch avoidable sectors."""
    accesses = (site for site in launch.sites if site.kind in GLOBAL_KINDS and site.worst_request)
    groups = group_sites(accesses, lambda site: (get_location(site), site.kind, site.array))
    for site in map(merge_sites, groups.values()):
        if _has_avoidable_sectors(launch, site):
            actual, ideal = format_mean(site.cost, site.requests), format_mean(site.ideal, site.requests)
            fix = _suggest_coalescing_fix(launch, site)
            message = f"each {site.kind} touches {actual} sectors instead of {ideal}. {fix}"
            yield Finding("uncoalesced", get_location(site), message, compute_excess(site) / launch.totals.traffic)


def _has_avoidable_sectors(launch: ProfiledLaunch, site: SiteCounts) -> bool:
    # Lanes that read the same address lower the ideal, but a request is not required to reach that lower bound.
    required = max(site.ideal, site.lanes * site.width / SECTOR_BYTES)
    if site.cost < _MIN_COST_RATIO * required or site.cost - required < _MIN_EXCESS_FRACTION * launch.totals.sectors:
        return False
    warp = launch.get_worst_warp(site)
    # The next warp uses the rest of a misaligned range's sector.
    if len(warp.byte_ranges) == 1 or len(warp.lanes) <= 2:
        return False
    is_vectorized_struct = site.width == _MAX_ACCESS_BYTES and _accesses_entire_struct(launch, site, warp)
    return not (is_vectorized_struct or _is_masked(warp) or _is_halo_load(launch, site, warp))


def _is_masked(warp: WarpPattern) -> bool:
    """Return whether the addresses are consecutive, and the set of active lanes depends on the data."""
    active = {lane.lane_id for lane in warp.lanes}
    is_consecutive = warp.stride is not None and abs(warp.stride) <= warp.width
    return is_consecutive and warp.has_gaps and not find_period({lane: lane in active for lane in range(WARP_SIZE)})


def _is_halo_load(launch: ProfiledLaunch, site: SiteCounts, warp: WarpPattern) -> bool:
    """Return whether `site` is a small load beside a vector load or a tile, whose sectors other threads also use."""

    def is_main_load(other: SiteCounts) -> bool:
        if other.width > site.width and other.width == warp.stride == launch.get_worst_warp(other).stride:
            return True
        is_tile = other.lanes * other.width >= _MIN_TILE_TO_HALO_RATIO * site.lanes * site.width
        return is_tile and 2 * site.cost <= other.cost < _MIN_COST_RATIO * other.ideal

    other_loads = _find_similar_sites(launch, site) if site.kind == "load" else []
    return any(is_main_load(other) for other in other_loads if other.worst_request)


def _find_similar_sites(launch: ProfiledLaunch, site: SiteCounts) -> list[SiteCounts]:
    return [other for other in launch.sites if (other.kind, other.array) == (site.kind, site.array)]


def _accesses_entire_struct(launch: ProfiledLaunch, site: SiteCounts, warp: WarpPattern) -> bool:
    """Return whether each thread also accesses the bytes that this request skips, as other fields or in a loop."""
    if not warp.stride or not site.width < abs(warp.stride) <= _MAX_STRUCT_BYTES:
        return False
    sites = _find_similar_sites(launch, site)
    field_bytes = sum(other.width for other in sites)
    bytes_per_thread = sum(other.lanes * other.width for other in sites) / max(launch.active_thread_count, 1)
    return max(field_bytes, bytes_per_thread) >= 0.75 * abs(warp.stride)


def _suggest_coalescing_fix(launch: ProfiledLaunch, site: SiteCounts) -> str:
    warp, array, verb = launch.get_worst_warp(site), get_array_name(site), _get_access_verb(site)
    if warp.stride is None:
        return (
            f"The lanes {verb} scattered elements of {array}; map adjacent threads to adjacent elements, "
            "or gather the elements in shared memory"
        )
    if (stride := abs(warp.stride)) <= site.width:
        return _suggest_fix_for_short_ranges(launch, site, warp)
    cause = f"Adjacent threads {verb} {stride:,} bytes apart"
    is_transposed = warp.row_stride is not None and abs(warp.row_stride) <= site.width
    if stride > _MAX_STRUCT_BYTES or is_transposed:
        return f"{cause}; use threadIdx.x as the column index of {array}{_suggest_shared_tile(launch, site)}"
    if _accesses_entire_struct(launch, site, warp):
        return (
            f"{cause}, {site.width} at a time; use a separate array for each field of {array} (a struct of arrays), "
            f"or access {_MAX_ACCESS_BYTES} bytes at once with float4 or uint4"
        )
    return f"{cause}, and skip the bytes in between; store the accessed elements of {array} contiguously"


def _suggest_shared_tile(launch: ProfiledLaunch, site: SiteCounts) -> str:
    """Return an extra sentence if swapping x and y would make the accesses to another array uncoalesced."""
    if launch.counts.block.y == launch.counts.grid.y == 1:
        return ""
    for other in launch.sites:
        is_opposite_kind = other.kind in GLOBAL_KINDS and other.kind != site.kind and other.requests == site.requests
        if is_opposite_kind and other.worst_request and launch.get_worst_warp(other).stride == other.width:
            return f". To keep the accesses to {get_array_name(other)} coalesced, transpose a tile in shared memory"
    return ""


def _suggest_fix_for_short_ranges(launch: ProfiledLaunch, site: SiteCounts, warp: WarpPattern) -> str:
    array, ranges, block_width = get_array_name(site), warp.byte_ranges, launch.counts.block.x
    if warp.has_gaps:
        cause = f"Only {len(warp.lanes)} scattered lanes are active, so they skip much of {array}"
        return f"{cause}; assign the work to adjacent threads"
    row_bytes = max(map(len, ranges))
    coverage = f"covers {len(ranges)} rows of {array}, {row_bytes} bytes of each"
    if block_width < WARP_SIZE and row_bytes <= block_width * site.width:
        fix = f"The block is {block_width} threads wide, so a warp {coverage}; make it {WARP_SIZE} wide"
    else:
        fix = f"A warp {coverage}; map {WARP_SIZE} adjacent threads to one row"
    if row_bytes >= SECTOR_BYTES and len(warp.sectors) > sum(ceil_div(len(row), SECTOR_BYTES) for row in ranges):
        padding_fix = f"pad them to a multiple of {SECTOR_BYTES} bytes, as cudaMallocPitch does"
        return f"{fix}. The rows are also misaligned; {padding_fix}"
    return fix


class Padding(NamedTuple):
    """Unused elements after each row. If the addresses show no rows, a row is one word of every bank."""

    row_elements: int
    pad_elements: int
    element_bytes: int
    has_rows: bool

    def apply_to(self, warp: WarpPattern) -> WarpPattern:
        return warp.pad_rows(self.row_elements * self.element_bytes, self.pad_elements * self.element_bytes)

    def format_fix(self, array: str) -> str:
        row_elements, pad_elements = self.row_elements, self.pad_elements
        if self.has_rows:
            return f"pad each row of {array} from {row_elements} to {row_elements + pad_elements} elements"
        return f"skip {format_count(pad_elements, 'element')} of {array} after every {row_elements}"


def find_best_padding(launch: ProfiledLaunch, site: SiteCounts) -> Padding | None:
    """Return the smallest padding that minimizes the array's total wavefronts, since it can slow other accesses."""
    warp = launch.get_worst_warp(site)
    if warp.stride is None:
        return None
    pitch = max(abs(warp.stride), abs(warp.row_stride or 0))
    is_1d_block = launch.counts.block.y == launch.counts.block.z == 1
    has_rows = pitch > site.width and pitch % site.width == 0 and (pitch >= _BANK_ROW_BYTES or not is_1d_block)
    row_elements = (pitch if has_rows else _BANK_ROW_BYTES) // site.width
    accesses = [
        (other.requests, launch.get_worst_warp(other))
        for other in launch.sites
        if other.kind in SHARED_KINDS and other.array == site.array and other.worst_request
    ]
    alignment = max(pattern.width for _, pattern in accesses)  # Rows must stay aligned for the widest access.
    pad_sizes = range(0, _BANK_ROW_BYTES if has_rows else 2 * alignment, alignment)
    candidates = [Padding(row_elements, pad_bytes // site.width, site.width, has_rows) for pad_bytes in pad_sizes]

    def count_wavefronts(padding: Padding) -> tuple[int, int]:
        array_total = sum(requests * padding.apply_to(pattern).wavefront_count for requests, pattern in accesses)
        return array_total, padding.apply_to(warp).wavefront_count

    best = min(candidates, key=count_wavefronts)
    array_total, site_total = count_wavefronts(best)
    return best if array_total < count_wavefronts(candidates[0])[0] and site_total < warp.wavefront_count else None


def find_bank_conflicts(launch: ProfiledLaunch) -> Iterator[Finding]:
    """Yield a finding for each line and shared array whose requests take too many wavefronts."""
    accesses = (site for site in launch.sites if site.kind in SHARED_KINDS and site.worst_request)
    conflicts = (site for site in accesses if site.cost >= _MIN_COST_RATIO * site.ideal)
    for sites in group_sites(conflicts, lambda site: (get_location(site), site.array)).values():
        site = merge_sites(sites)
        # A few wide accesses in each half or quarter warp also exceed the ideal, without any bank conflict.
        has_conflict = any(access.is_conflict for access in launch.get_worst_warp(site).bank_accesses)
        if has_conflict and (excess := compute_excess(site)) >= _MIN_EXCESS_FRACTION * launch.totals.shared_wavefronts:
            kind = format_kind(site.kind) if len({other.kind for other in sites}) == 1 else "shared access"
            actual, ideal = format_mean(site.cost, site.requests), format_mean(site.ideal, site.requests)
            message = f"each {kind} takes {actual} wavefronts instead of {ideal}. {_suggest_bank_fix(launch, site)}"
            yield Finding("bank_conflict", get_location(site), message, excess / launch.totals.traffic)


def _suggest_bank_fix(launch: ProfiledLaunch, site: SiteCounts) -> str:
    warp, array, verb = launch.get_worst_warp(site), get_array_name(site), _get_access_verb(site)
    fix = "map adjacent threads to adjacent elements"
    if warp.stride is None:
        return f"The lanes {verb} scattered words of {array}, and several use the same bank; {fix} where possible"
    if is_strided := abs(warp.stride) > site.width:
        bank_count = len({access.bank for access in warp.bank_accesses})
        banks = f"use only {bank_count} of the {BANK_COUNT} banks" if bank_count > 1 else "all use the same bank"
        cause = f"Adjacent threads {verb} {abs(warp.stride):,} bytes apart, so they {banks}"
    else:
        cause = f"A warp covers {len(warp.byte_ranges)} rows of {array}, which map to the same banks"
        fix = f"map {WARP_SIZE} adjacent threads to one row"
    if not (padding := find_best_padding(launch, site)):
        return f"{cause}; {fix} of {array}"
    padding_fix = padding.format_fix(array)
    return f"{cause}; {padding_fix}" if padding.has_rows and is_strided else f"{cause}; {fix}, or {padding_fix}"
