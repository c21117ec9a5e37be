"""Formats the phrases that the findings, the terminal text and the HTML page share."""

from collections.abc import Sequence
from typing import NamedTuple, get_args

from cudatool.backends.counters import SiteCounts, SiteKind
from cudatool.core.geometry import format_shape
from cudatool.tools.grid.messages import format_count
from cudatool.tools.profile.launch import ProfiledLaunch
from cudatool.tools.profile.totals import GLOBAL_KINDS, SHARED_KINDS, group_sites, merge_sites

SAMPLING_NOTE = "only some blocks ran, edges included, and their counts are scaled to the grid"


def format_mean(total: int, count: int) -> str:
    return f"{total / count:.1f}".removesuffix(".0")


def format_kind(kind: str) -> str:
    return kind.replace("_", " ")


def get_array_name(site: SiteCounts) -> str:
    return site.array or "the array"


class LineAnnotation(NamedTuple):
    """The formatted counters of one kind of request on a source line."""

    request_count: str
    kind: str
    cost: str

    def __str__(self) -> str:
        return f"{self.request_count} {self.kind}{'' if self.cost[:1] in '×' else ','} {self.cost}".rstrip()


def annotate_line(sites: Sequence[SiteCounts]) -> list[LineAnnotation]:
    """Return one annotation for each kind of request among `sites`."""
    by_kind = group_sites(sites, lambda site: site.kind)
    merged = (merge_sites(by_kind[kind]) for kind in get_args(SiteKind) if kind in by_kind)
    labels = ((format_count(site.requests, format_kind(site.kind)).partition(" "), site) for site in merged)
    return [LineAnnotation(count, kind, _format_cost(site)) for (count, _, kind), site in labels]


def _format_cost(site: SiteCounts) -> str:
    if site.kind not in GLOBAL_KINDS + SHARED_KINDS:
        return f"{site.cost:,} diverge{'s' * (site.cost == 1)}" if site.kind == "branch" and site.cost else ""
    actual, ideal = format_mean(site.cost, site.requests), format_mean(site.ideal, site.requests)
    unit = "sector" if site.kind in GLOBAL_KINDS else "wavefront"
    return f"× {actual} {unit}{'s' * (actual != '1')}" + f" (best {ideal})" * (actual != ideal)


def format_configuration(launch: ProfiledLaunch) -> str:
    """Return text such as `grid 4x4, block 256`, without trailing dimensions of 1."""
    grid, block = (
        format_shape(dims if dims.z > 1 else dims[:2] if dims.y > 1 else dims[:1])
        for dims in (launch.counts.grid, launch.counts.block)
    )
    return f"grid {grid}, block {block}"


def format_occupancy(launch: ProfiledLaunch) -> str:
    occupancy, usage = launch.occupancy, launch.resource_usage
    is_known = usage.registers is not None
    registers = f"{usage.registers} registers" if is_known else f"registers unknown ({usage.unknown_reason})"
    return (
        f"{'' if is_known else 'at most '}{occupancy.fraction:.0%} on {launch.gpu}, limited by {occupancy.limited_by}; "
        f"{registers}, {launch.shared_bytes:,} bytes of shared memory"
    )
