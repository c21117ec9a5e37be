"""Embeds the figure of `grid --plot`, which shows how the grid covers the data, in the page's colors."""

import itertools
import math
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

from cudatool.core.geometry import Shape
from cudatool.tools.grid import figure
from cudatool.tools.grid.coverage import Coverage
from cudatool.tools.grid.drawing import Box, Text
from cudatool.tools.profile.launch import ProfiledLaunch
from cudatool.tools.profile.page.diagrams import draw_legend
from cudatool.tools.profile.page.markup import create_svg, create_tag

_CSS_CLASS_BY_COLOR = {
    figure.ACTIVE_COLOR: "active",
    figure.DIVERGENT_COLOR: "conflict",
    figure.IDLE_COLOR: "unused",
    figure.MUTED_COLOR: "muted",
    "white": "rule",
    None: "outline",
}


def render_coverage(launch: ProfiledLaunch, array_shapes: Sequence[Shape]) -> Iterator[Element]:
    """Yield the heading, figure and legend. `array_shapes` are the known shapes of the command's arrays, if any."""
    counts = launch.counts
    thread_extents = [block_count * side for block_count, side in zip(counts.grid, counts.block, strict=True)]
    rank = 3 if thread_extents[2] > 1 else 2 if thread_extents[1] > 1 else 1
    if coverage := _match_array_shape(launch, array_shapes, rank):
        caption = "With one thread per element: {}. {}".format(*figure.format_headings(coverage))
    elif coverage := _infer_data_shape(launch, thread_extents, rank):
        caption = "If each active thread has one element: {}. {}".format(*figure.format_headings(coverage))
    else:
        coverage = Coverage(tuple(reversed(thread_extents[:rank])), counts.block)
        caption = (
            f"{counts.idle_threads:,} of {launch.thread_count:,} threads are idle. The shape of the data is unknown, "
            "so it is drawn as filling the grid."
        )
    drawing = figure.draw_blocks(coverage, None)
    yield from (create_tag("h2", "Grid coverage"), create_tag("p", caption))
    bottom = 10 + max(shape.y + shape.height for shape in drawing.shapes if isinstance(shape, Box))
    yield create_svg(drawing.width, bottom, caption, *_convert_shapes(drawing.shapes), top=figure.HEADINGS_HEIGHT)
    yield draw_legend((_CSS_CLASS_BY_COLOR[color], label) for color, label in figure.LEGEND)


def _match_array_shape(launch: ProfiledLaunch, array_shapes: Sequence[Shape], rank: int) -> Coverage | None:
    """Find an array that the grid covers, possibly without its channel axis, or flattened."""
    for shape in array_shapes:
        flat_shapes = [(math.prod(shape),), (math.prod(shape[:2]),)] if rank == 1 else []
        for extents in filter(math.prod, (shape[: max(rank, 2)], *flat_shapes)):
            if (coverage := Coverage(extents, launch.counts.block)).grid == launch.counts.grid:
                return coverage
    return None


def _infer_data_shape(launch: ProfiledLaunch, thread_extents: list[int], rank: int) -> Coverage | None:
    """Find the shape that ends in the last blocks and gives the counted idle threads, if there is exactly one."""
    counts, active_count = launch.counts, launch.active_thread_count
    ranges = (range(length - side + 1, length + 1) for length, side in zip(thread_extents, counts.block, strict=True))
    shapes = [shape for shape in itertools.product(*ranges) if math.prod(shape) == active_count and counts.idle_threads]
    return Coverage(tuple(reversed(shapes[0][:rank])), counts.block) if len(shapes) == 1 else None


def _convert_shapes(shapes: Sequence[Box | Text]) -> Iterator[Element]:
    """Yield SVG elements. The boxes of one color become one path, to save space. Rules and outlines come last."""
    paths: dict[str, list[str]] = {css_class: [] for css_class in _CSS_CLASS_BY_COLOR.values()}
    for shape in shapes:
        if isinstance(shape, Box):
            x, y, width, height = (round(value, 1) for value in shape[:4])
            paths[_CSS_CLASS_BY_COLOR[shape.fill]].append(f"M{x:g} {y:g}h{width:g}v{height:g}h-{width:g}z")
        else:
            selector = f"text.{_CSS_CLASS_BY_COLOR.get(shape.color, '')}"
            yield create_tag(selector, shape.text, x=shape.x, y=shape.y, font_size=shape.size, text_anchor=shape.anchor)
    yield from (create_tag(f"path.{css_class}", d="".join(boxes)) for css_class, boxes in paths.items() if boxes)
