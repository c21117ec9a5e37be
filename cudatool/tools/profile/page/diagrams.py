"""Draws SVG diagrams that map a warp's 32 lanes to sectors, banks or branch paths."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from xml.etree.ElementTree import Element

from cudatool.core.geometry import WARP_SIZE
from cudatool.tools.grid.messages import format_count, format_ranges
from cudatool.tools.profile.page.markup import create_svg, create_tag
from cudatool.tools.profile.warp import BANK_BYTES, BANK_COUNT, SECTOR_BYTES, WarpPattern

_MARGIN, _PITCH, _CELL_SIZE = 62, 17, 15
_LANES_WIDTH = WARP_SIZE * _PITCH
_WIDTH = _MARGIN + _LANES_WIDTH
_LANES_BOTTOM, _LINKS_BOTTOM = _CELL_SIZE + 2, 58


def draw_sectors(warp: WarpPattern) -> Element:
    """Draw the accessed sectors. A gap replaces each range of sectors that the warp does not access."""
    sectors, offsets = warp.sectors, {lane.value for lane in warp.lanes}
    has_gap = [next_sector > sector + 1 for sector, next_sector in pairwise(sectors)]
    gap = min(12, _LANES_WIDTH / 4 / max(sum(has_gap), 1))
    width, height = min((_LANES_WIDTH - 2 - gap * sum(has_gap)) / len(sectors), 150), 26
    x_by_sector = {sector: _MARGIN + index * width + gap * sum(has_gap[:index]) for index, sector in enumerate(sectors)}
    x_by_offset = {n: x_by_sector[n // SECTOR_BYTES] + n % SECTOR_BYTES * width / SECTOR_BYTES for n in offsets}
    access_width, top, next_label_x = warp.width * width / SECTOR_BYTES, _LINKS_BOTTOM, 0.0
    shapes = [*_draw_lanes(warp), _draw_label(top + 17, "sectors"), _draw_label(top + height + 14, "offset")]
    shapes += [_draw_link(lane.lane_id, x_by_offset[lane.value] + access_width / 2) for lane in warp.lanes]
    shapes += [_draw_box("unused", x, top, width, height) for x in x_by_sector.values()]
    shapes += [_draw_box("used", x, top, access_width, height) for x in x_by_offset.values()]
    for sector, x in x_by_sector.items():
        lane_ids = format_ranges([lane.lane_id for lane in warp.lanes if lane.value // SECTOR_BYTES == sector])
        label = f"{sector * SECTOR_BYTES:,}"
        tooltip = f"bytes {label} to {(sector + 1) * SECTOR_BYTES - 1:,}: lane {lane_ids}"
        shapes.append(_draw_box("frame", x, top, width, height, tooltip))
        if next_label_x <= x <= _WIDTH - 6 * len(label):
            shapes.append(create_tag("text.axis", label, x=x, y=top + height + 14))
            next_label_x = x + 6 * len(label) + 10
    description = f"{len(warp.lanes)} lanes in {format_count(len(sectors), 'sector')}"
    return create_svg(_WIDTH, top + height + 20, description, *shapes)


def draw_banks(warp: WarpPattern) -> Element:
    """Draw the banks as columns, with one row per wavefront."""
    row_count, top = warp.wavefront_count, _LINKS_BOTTOM + 15
    pitch = _PITCH if row_count <= 8 else 12 if row_count <= 16 else 6.5
    shapes = [*_draw_lanes(warp), _draw_label(_LINKS_BOTTOM + 11, "bank")]
    shapes += [_draw_link(lane.lane_id, _get_center_x(lane.value // BANK_BYTES % BANK_COUNT)) for lane in warp.lanes]
    for bank in range(BANK_COUNT):
        shapes.append(create_tag("text.axis.middle", str(bank), x=_get_center_x(bank), y=_LINKS_BOTTOM + 11))
        shapes.append(_draw_box("bank", _MARGIN + bank * _PITCH, top, _CELL_SIZE, row_count * pitch))
    for row in range(row_count):
        if row_count <= 16 or row in (0, row_count - 1) or ((row + 1) % 8 == 0 and row < row_count - 2):
            shapes.append(_draw_label(top + (row + 0.5) * pitch + 3.5, f"{'wavefront ' * (row == 0)}{row + 1}"))
    for (row, bank, is_conflict), lane_ids in warp.bank_accesses.items():
        y, tooltip = top + row * pitch, f"wavefront {row + 1}, bank {bank}: lane {format_ranges(lane_ids)}"
        css_class = "conflict" if is_conflict else "used"
        shapes.append(_draw_box(css_class, _MARGIN + bank * _PITCH, y + 0.5, _CELL_SIZE, pitch - 1, tooltip))
        if pitch >= 12:
            selector, label = f"text.inside.{'dark' * is_conflict}", f"{lane_ids[0]}{'+' * (len(lane_ids) > 1)}"
            shapes.append(create_tag(selector, label, x=_get_center_x(bank), y=y + pitch / 2 + 3))
    description = f"{len(warp.lanes)} lanes in {format_count(row_count, 'wavefront')}"
    return create_svg(_WIDTH, top + row_count * pitch + 6, description, *shapes)


def draw_branch_paths(warp: WarpPattern) -> Element:
    """Draw one row per branch path, since the warp runs them serially."""
    paths = list(dict.fromkeys(lane.value for lane in warp.lanes))
    shapes, top = list(_draw_lanes(warp)), _LANES_BOTTOM + 10
    for row, path in enumerate(paths):
        shapes.append(_draw_label((y := top + row * (_PITCH + 2)) + 11, f"path {row + 1}"))
        for lane_id, _, lane_path in warp.lanes:
            css_class, state = ("used", "active") if lane_path == path else ("unused", "inactive")
            x = _MARGIN + lane_id * _PITCH
            shapes.append(_draw_box(css_class, x, y, _CELL_SIZE, _CELL_SIZE, f"lane {lane_id} is {state}"))
    height = top + len(paths) * (_PITCH + 2)
    return create_svg(_WIDTH, height, f"{len(warp.lanes)} lanes take {format_count(len(paths), 'path')}", *shapes)


def draw_legend(entries: Iterable[tuple[str, str]]) -> Element:
    """Draw a color swatch for each pair of a CSS class and a label."""
    swatches = ((_draw_box(css_class, 0, 0, 12, 12), label) for css_class, label in entries)
    items = (create_tag("span", create_tag("svg", box, viewBox="0 0 12 12"), label) for box, label in swatches)
    return create_tag("p.legend", *items)


def _draw_lanes(warp: WarpPattern) -> Iterator[Element]:
    active_lanes = {lane.lane_id: lane for lane in warp.lanes}
    yield _draw_label(12, "lane")
    for lane_id in range(WARP_SIZE):
        lane, x = active_lanes.get(lane_id), _MARGIN + lane_id * _PITCH
        state = f"thread {lane.thread_index}" + f", byte {lane.value:,}" * bool(warp.width) if lane else "idle"
        yield _draw_box("lane" if lane else "lane.idle", x, 1, _CELL_SIZE, _CELL_SIZE, f"lane {lane_id}: {state}")
        if lane:
            yield create_tag("text.number", str(lane_id), x=_get_center_x(lane_id), y=11.5)


def _get_center_x(column: int) -> float:
    return _MARGIN + column * _PITCH + _CELL_SIZE / 2


def _draw_link(lane_id: int, end_x: float) -> Element:
    start_x, middle_y = _get_center_x(lane_id), (_LANES_BOTTOM + _LINKS_BOTTOM) / 2
    curve = f"M{start_x:g} {_LANES_BOTTOM}C{start_x:g} {middle_y:g} {end_x:g} {middle_y:g} {end_x:g} {_LINKS_BOTTOM}"
    return create_tag("path.link", d=curve)


def _draw_box(css_class: str, x: float, y: float, width: float, height: float, tooltip: str = "") -> Element:
    title = create_tag("title", tooltip) if tooltip else None
    return create_tag(f"rect.{css_class}", title, x=x, y=y, width=width, height=height)


def _draw_label(y: float, text: str) -> Element:
    return create_tag("text.axis.end", text, x=_MARGIN - 6, y=y)
