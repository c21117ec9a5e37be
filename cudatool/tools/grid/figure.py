"""Draws the figure of `grid --plot`: the blocks that cover the array, and the warps of each block kind."""

import itertools
from collections.abc import Iterator
from typing import Any

from cudatool.core.geometry import WARP_SIZE, Dim3, ceil_div
from cudatool.tools.grid.coverage import BlockKind, Coverage, compute_linear_index, select_visible_blocks
from cudatool.tools.grid.drawing import Box, Drawing, Text
from cudatool.tools.grid.messages import format_axes, format_count, format_data_shape, format_thread_counts

TEXT_COLOR, MUTED_COLOR, MARKER_COLOR = "#1d2733", "#5b6775", "#d0202f"
ACTIVE_COLOR, DIVERGENT_COLOR, IDLE_COLOR = "#8fbfe8", "#f2a63b", "#d5d9de"

LEGEND = (
    (ACTIVE_COLOR, "active thread"),
    (DIVERGENT_COLOR, "active, in a warp that diverges"),
    (IDLE_COLOR, "idle thread"),
)
HEADINGS_HEIGHT = 130
_GRID_AREA = Box(150, 235, 740, 560, None)
_KINDS_AREA = Box(960, 215, 580, 590, None)
_MAX_VISIBLE_BLOCKS = 8


def draw_figure(coverage: Coverage, element: dict[str, Any] | None) -> Drawing:
    """Draw the complete figure. `element` is a result of `Coverage.locate_element`, which is highlighted."""
    drawing, (title, summary) = draw_blocks(coverage, element), format_headings(coverage)
    heading = _fit_text(60, 72, title, 36, TEXT_COLOR, 1480)
    drawing.shapes[:0] = heading, _fit_text(60, 114, summary, 24, MUTED_COLOR, 1480)
    legend = [*LEGEND]
    if element:
        legend.append((MARKER_COLOR, f"element ({', '.join(map(str, element['index']))})"))
    for x, (color, text) in zip((60, 280, 660, 860), legend, strict=False):
        drawing.shapes += [Box(x, 842, 24, 24, color), Text(x + 34, 862, text, 21, TEXT_COLOR)]
    return drawing


def format_headings(coverage: Coverage) -> tuple[str, str]:
    title = f"{format_data_shape(coverage)}, in blocks of {format_axes(coverage, coverage.block)}"
    summary = (
        f"Grid {format_axes(coverage, coverage.grid)}: {format_count(coverage.grid.volume, 'block')}, "
        f"{format_count(coverage.thread_count, 'thread')}, {format_thread_counts(coverage)}. "
        f"{coverage.count_warps('divergent'):,} of {format_count(coverage.count_warps(), 'warp')} diverge."
    )
    return title, summary


def draw_blocks(coverage: Coverage, element: dict[str, Any] | None) -> Drawing:
    """Draw the grid and the block kinds, without headings or a legend."""
    return Drawing(1600, 900, [*_draw_grid(coverage, element), *_draw_block_kinds(coverage)])


def _fit_text(x: float, y: float, text: str, size: float, color: str, max_width: float) -> Text:
    return Text(x, y, text, min(size, max_width / (0.52 * len(text))), color)


def _get_thread_color(kind: BlockKind, thread: int) -> str:
    warp, lane = divmod(thread, WARP_SIZE)
    if not kind.active_masks[warp][lane]:
        return IDLE_COLOR
    return DIVERGENT_COLOR if kind.warp_states[warp] == "divergent" else ACTIVE_COLOR


def _draw_cells(x: float, y: float, width: float, height: float, rows: list[list[str]]) -> Iterator[Box]:
    """Draw each run of equal colors as one box, with white lines between cells that are large enough to count."""
    for row, colors in enumerate(rows):
        col = 0
        for color, run in itertools.groupby(colors):
            length = len(list(run))
            overlap = 0.4 if row + 1 < len(rows) else 0  # Otherwise viewers show hairlines between the rows.
            yield Box(x + col * width, y + row * height, length * width, height + overlap, color)
            col += length
    col_count = len(rows[0])
    if width >= 4:
        yield from (Box(x + col * width - 0.3, y, 0.6, len(rows) * height, "white") for col in range(1, col_count))
    if height >= 4:
        yield from (Box(x, y + row * height - 0.3, col_count * width, 0.6, "white") for row in range(1, len(rows)))


def _select_blocks_around(count: int, marked_index: int | None) -> list[int | None]:
    blocks = select_visible_blocks(count, _MAX_VISIBLE_BLOCKS)
    if marked_index is None or marked_index in blocks:
        return blocks
    return [0, 1, None, marked_index, *([None] if marked_index < count - 3 else []), count - 2, count - 1]


def _draw_grid(coverage: Coverage, element: dict[str, Any] | None) -> Iterator[Box | Text]:
    block, grid = coverage.block, coverage.grid
    block_z, plane = (element["block"][2], element["thread"][2]) if element else (0, 0)
    plane_note = f", at plane {block_z * block.z + plane}" if len(coverage.size) == 3 else ""
    yield Text(60, 175, f"Blocks over the data{plane_note}", 24, TEXT_COLOR)
    marked_x, marked_y = element["block"][:2] if element else (None, None)
    x_indices, y_indices = _select_blocks_around(grid.x, marked_x), _select_blocks_around(grid.y, marked_y)
    width, height = _GRID_AREA.width / len(x_indices), _GRID_AREA.height / len(y_indices)
    cell = min(width / block.x, height / block.y, 60)
    # Threads are square, unless that would leave a block too thin to see.
    width, height = max(cell * block.x, min(width, 70)), max(cell * block.y, min(height, 60))

    for col, x in enumerate(x_indices):
        label = "..." if x is None else f"x={x}"
        size = min(19, width / (0.6 * len(label)))
        yield Text(_GRID_AREA.x + (col + 0.5) * width, _GRID_AREA.y - 12, label, size, MUTED_COLOR, "middle")
    for row, y in enumerate(y_indices):
        label = "..." if y is None else f"y={y}"
        size = min(19, 130 / (0.6 * len(label)))
        yield Text(_GRID_AREA.x - 12, _GRID_AREA.y + (row + 0.5) * height + 6, label, size, MUTED_COLOR, "end")
    frames = []
    for (row, y), (col, x) in itertools.product(enumerate(y_indices), enumerate(x_indices)):
        if x is None or y is None:
            continue
        kind = coverage.get_block_kind(Dim3(x, y, block_z))
        left, top = _GRID_AREA.x + col * width, _GRID_AREA.y + row * height
        colors = [
            [_get_thread_color(kind, compute_linear_index(Dim3(i, j, plane), block)) for i in range(block.x)]
            for j in range(block.y)
        ]
        cell_width, cell_height = width / block.x, height / block.y
        yield from _draw_cells(left, top, cell_width, cell_height, colors)
        frames.append(Box(left, top, width, height, None, TEXT_COLOR, 1.5))
        if element and element["block"][:2] == [x, y]:
            corner = left + element["thread"][0] * cell_width, top + element["thread"][1] * cell_height
            frames.insert(0, Box(*corner, cell_width, cell_height, MARKER_COLOR, MARKER_COLOR, 3))
    yield from reversed(frames)


def _draw_block_kinds(coverage: Coverage) -> Iterator[Box | Text]:
    yield Text(_KINDS_AREA.x, 175, "Kinds of block: each row is a warp of 32 threads", 24, TEXT_COLOR)
    kinds, warp_count = coverage.block_kinds, len(coverage.block_kinds[0].active_masks)
    column_count = 1 if len(kinds) <= 2 or (len(kinds) <= 4 and warp_count <= 8) else 2
    width, height = _KINDS_AREA.width / column_count, _KINDS_AREA.height / ceil_div(len(kinds), column_count)
    cell_width = (width - 20) / WARP_SIZE
    cell_height = min(cell_width, (height - 68) / warp_count)
    height = min(height, warp_count * cell_height + 90)
    for index, kind in enumerate(kinds):
        x, y = _KINDS_AREA.x + index % column_count * width, _KINDS_AREA.y + index // column_count * height
        activity = f"{kind.active_extent.volume:,} of {coverage.block.volume:,} active"
        divergence = f"{len(kind.find_warps('divergent'))} of {format_count(warp_count, 'warp')} diverge"
        yield _fit_text(x, y + 8, f"{kind.name}: {format_count(kind.count, 'block')}", 20, TEXT_COLOR, width - 20)
        yield _fit_text(x, y + 30, f"{activity}, {divergence}", 17, MUTED_COLOR, width - 20)
        lanes = [
            [_get_thread_color(kind, warp * WARP_SIZE + lane) for lane in range(len(active))]
            for warp, active in enumerate(kind.active_masks)
        ]
        yield from _draw_cells(x, y + 40, cell_width, cell_height, lanes)
