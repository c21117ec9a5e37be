"""Defines the `grid` command, which shows how threads, warps and blocks map to array elements."""

import json
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import click

from cudatool.cli import options
from cudatool.cli.console import format_table, print_stdout
from cudatool.core.errors import UsageError
from cudatool.core.geometry import WARP_SIZE, DeviceLimits, Dim3, parse_block, parse_extents, parse_size

if TYPE_CHECKING:
    from cudatool.tools.grid.coverage import Coverage


@click.command()
@click.option("--size", required=True, metavar="SHAPE", help="Set the array shape: N, ROWSxCOLS or DEPTHxROWSxCOLS.")
@click.option("--block", metavar="X[xY[xZ]]", help="Set the threads per block. Default: 256, 16x16 or 8x8x4.")
@click.option("--at", metavar="[PLANE,]ROW,COL", help="Show which thread processes this element.")
@click.option("--plot", type=click.Path(), metavar="FILE", help="Draw the launch as .svg or .png.")
@options.JSON
def grid(size: str, block: str | None, at: str | None, plot: str | None, as_json: bool) -> None:
    """Show how a launch with one thread per element covers an array. No GPU is needed.

    \b
    Examples:
      cudatool grid --size 62x76 --block 16x16 --at 16,0
      cudatool grid --size 64x128x256 --block 4x4x4 --plot grid.svg
    """
    from cudatool.tools.grid.coverage import Coverage

    coverage = Coverage(parse_size(size), None if block is None else parse_block(block))
    element = None if at is None else coverage.locate_element(parse_extents(at, "--at"))
    if plot is not None:
        _save_figure(coverage, element, plot)
    if as_json:
        print_stdout(json.dumps(coverage.to_dict() | ({"at": element} if element else {})))
    else:
        print_stdout(_format_coverage(coverage, element))


def _save_figure(coverage: "Coverage", element: dict[str, Any] | None, path: str) -> None:
    from cudatool.io.atomic import open_output
    from cudatool.tools.grid.figure import draw_figure

    suffix = PurePath(path).suffix.lower()
    if suffix not in (".svg", ".png"):
        raise UsageError(f"--plot {path}: the name must end in .svg or .png")
    drawing = draw_figure(coverage, element)
    with open_output(path) as stream:
        stream.write(drawing.encode_svg() if suffix == ".svg" else drawing.encode_png())


def _format_active_threads(coverage: "Coverage") -> str:
    from cudatool.tools.grid.coverage import select_visible_blocks

    x_indices = select_visible_blocks(coverage.grid.x, 10)  # None marks omitted blocks.
    header, rows = ["", *("..." if x is None else f"x={x}" for x in x_indices)], []
    for y in select_visible_blocks(coverage.grid.y, 8):
        kinds = (None if x is None or y is None else coverage.get_block_kind(Dim3(x, y, 0)) for x in x_indices)
        rows.append(["..." if y is None else f"y={y}", *(kind.active_extent.volume if kind else "" for kind in kinds)])
    return format_table(header, rows, right_aligned=range(len(header)))


def _format_coverage(coverage: "Coverage", element: dict[str, Any] | None) -> str:
    from cudatool.tools.grid.messages import (
        format_axes,
        format_count,
        format_data_shape,
        format_ranges,
        format_thread_counts,
    )

    block, grid = coverage.block, coverage.grid
    lines = [
        f"data     {format_data_shape(coverage)}",
        f"block    {format_axes(coverage, block)}: {format_count(block.volume, 'thread')}",
        f"grid     {format_axes(coverage, grid)}: {format_count(grid.volume, 'block')}",
        f"threads  {coverage.thread_count:,}: {format_thread_counts(coverage)}",
        f"warps    {coverage.count_warps():,}: {coverage.count_warps('divergent'):,} diverge at the bounds check, "
        f"{coverage.count_warps('idle'):,} are fully idle",
    ]
    if lane_count := block.volume % WARP_SIZE:
        lines.append(f"note     the last warp of each block uses only {lane_count} of its {WARP_SIZE} lanes")
    if not coverage.is_within_limits:
        max_grid = DeviceLimits().grid
        lines.append(f"note     a GPU allows a grid of at most {max_grid}; cudatool folds larger ones to fit")
    lines += ["", f"Active threads in each block{' with z=0' if grid.z > 1 else ''}:", _format_active_threads(coverage)]

    kind_rows = [
        [
            *(kind.name, f"{kind.count:,}", kind.active_extent.volume, format_axes(coverage, kind.active_extent)),
            *(format_ranges(kind.find_warps("divergent")), format_ranges(kind.find_warps("idle"))),
        ]
        for kind in coverage.block_kinds
    ]
    header = ["kind", "blocks", "active", "over data", "divergent warps", "idle warps"]
    lines += ["", format_table(header, kind_rows, right_aligned=(1, 2))]

    if element:
        warp_and_lane = f"warp {element['warp']}, lane {element['lane']}"
        lines += [
            "",
            f"element ({', '.join(map(str, element['index']))})",
            f"  block             {format_axes(coverage, element['block'])}",
            f"  thread            {format_axes(coverage, element['thread'])} ({warp_and_lane})",
            f"  global thread id  {element['global_thread_id']}",
            f"  row-major         {element['row_major']}",
            f"  column-major      {element['column_major']}",
            f"  RGB byte offset   {element['rgb_offset']}",
        ]
    return "\n".join(lines)
