"""Renders the panel that explains the requests of the selected source line."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from cudatool.backends.counters import SiteCounts
from cudatool.tools.grid.messages import format_count
from cudatool.tools.profile.launch import ProfiledLaunch, SourceLocation
from cudatool.tools.profile.memory_access import find_best_padding
from cudatool.tools.profile.messages import annotate_line, format_kind, format_occupancy, get_array_name
from cudatool.tools.profile.page.diagrams import draw_banks, draw_branch_paths, draw_legend, draw_sectors
from cudatool.tools.profile.page.markup import create_tag
from cudatool.tools.profile.totals import GLOBAL_KINDS, SHARED_KINDS, compute_excess, group_sites, merge_sites
from cudatool.tools.profile.warp import BANK_BYTES, SECTOR_BYTES, WarpPattern


def render_line_details(launch: ProfiledLaunch, location: SourceLocation) -> Iterator[Element]:
    """Yield a heading, and a figure for each request kind and array on the line, the most wasteful first."""
    yield create_tag("h2", f"Line {location.line}", create_tag("small", location.file))
    groups = group_sites(launch.sites_by_location.get(location, ()), lambda site: (site.kind, site.array))
    for site in sorted(map(merge_sites, groups.values()), key=lambda site: -compute_excess(site)):
        array = create_tag("code", site.array) if site.array else None
        name = create_tag("strong", format_kind(site.kind).capitalize(), array)
        caption = create_tag("figcaption", name, create_tag("span", *map(str, annotate_line([site]))))
        yield create_tag("figure", caption, *_render_site(launch, site))
    if location == launch.signature_location:
        yield _render_occupancy(launch)


def _render_site(launch: ProfiledLaunch, site: SiteCounts) -> Iterator[Element]:
    if site.kind == "barrier":
        yield create_tag("p", "Each warp waits here until all warps of its block arrive.")
    elif site.kind == "branch" and not site.cost:
        yield create_tag("p", "In every warp, all lanes take the same path.")
    elif site.worst_request and site.kind in (*GLOBAL_KINDS, *SHARED_KINDS, "branch"):
        warp, name = launch.get_worst_warp(site), f"warp {site.worst_request.warp} of block {site.worst_request.block}"
        name = f"The worst, {name}," if compute_excess(site) and site.kind != "branch" else name.capitalize()
        if site.kind in GLOBAL_KINDS:
            yield from _render_global_access(name, warp)
        elif site.kind in SHARED_KINDS:
            yield from _render_shared_access(name, launch, site)
        else:
            yield create_tag("p", f"{name} diverges, and runs its paths serially.")
            yield draw_branch_paths(warp)
            yield draw_legend([("used", "active"), ("unused", "inactive")])
    else:
        total = format_count(site.lanes, "lane")
        yield create_tag("p", f"{total} in total. Operations on the same address are serialized.")


def _render_global_access(warp_name: str, warp: WarpPattern) -> Iterator[Element]:
    sector_count, byte_count = len(warp.sectors), sum(map(len, warp.byte_ranges))
    text = f"{warp_name} requests {byte_count:,} bytes. Memory transfers sectors of {SECTOR_BYTES} bytes, so it takes "
    sectors = create_tag("b", format_count(sector_count, "sector"))
    yield create_tag("p", text, sectors, f", or {sector_count * SECTOR_BYTES:,} bytes.")
    yield draw_sectors(warp)
    yield draw_legend([("used", "requested bytes"), ("unused", "transferred but unused")])


def _render_shared_access(warp_name: str, launch: ProfiledLaunch, site: SiteCounts) -> Iterator[Element]:
    def render_wavefronts(text: str, pattern: WarpPattern) -> tuple[Element, Element]:
        wavefronts = create_tag("b", format_count(pattern.wavefront_count, "wavefront"))
        return create_tag("p", text, wavefronts, "."), draw_banks(pattern)

    warp = launch.get_worst_warp(site)
    note = f", and accesses of {warp.width} bytes are issued per partial warp" * (warp.width > BANK_BYTES)
    yield from render_wavefronts(f"A bank serves one word at a time{note}. {warp_name} takes ", warp)
    if compute_excess(site) and (padding := find_best_padding(launch, site)):
        fix = padding.format_fix(get_array_name(site))
        yield from render_wavefronts(f"If you {fix}, it takes ", padding.apply_to(warp))
    yield draw_legend([("used", "no conflict"), ("conflict", "bank conflict")])


def _render_occupancy(launch: ProfiledLaunch) -> Element:
    block_count, warp_count, max_warps = launch.occupancy.block_count, launch.occupancy.warp_count, launch.gpu.max_warps
    slots = create_tag("div.slots", *(create_tag("i" + ".occupied" * (slot < warp_count)) for slot in range(max_warps)))
    text = f"An SM holds {format_count(block_count, 'block')} at a time: {warp_count} of its {max_warps} warps."
    caption = create_tag("figcaption", create_tag("strong", "Occupancy"))
    return create_tag("figure", caption, create_tag("p", f"{text} That is {format_occupancy(launch)}."), slots)
