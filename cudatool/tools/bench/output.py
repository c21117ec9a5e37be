"""Formats benchmark rows as table cells, JSON Lines, CSV, Markdown or a chart."""

import io
import itertools
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, fields

from cudatool.core.diagnostics import escape_control_characters
from cudatool.core.geometry import format_shape
from cudatool.io.timings import format_csv_line
from cudatool.tools.bench.row import Row

NUMERIC_COLUMNS = range(2, 11)
_COLORS = {"default": "#1f6fb4", "kernel": "#8fbfe8", "source": "#4f9d69", "peer": "#f2a63b"}


def _group_by_case(rows: Sequence[Row]) -> Iterator[list[Row]]:
    return (list(group) for _, group in itertools.groupby(rows, lambda row: row.case))


def format_environment(row: Row) -> str:
    """Format the GPU name and the software versions."""
    versions = ", ".join(f"{name} {version}" for name, version in row.versions.items())
    return f"{row.device_name}; cudatool {row.version}, {versions}"


def format_ceiling(rows: Sequence[Row]) -> str:
    row = rows[0]
    return f"ceiling: {row.ceiling}, {format_rate(row.ceiling_rate)} {row.unit}" if row.ceiling else "nothing ran"


def format_rate(rate: float | None) -> str:
    return "" if rate is None else f"{rate:,.0f}" if rate >= 100 else f"{rate:.3g}"


def get_column_names(row: Row) -> list[str]:
    timing_columns = ["median ms", "min ms", "spread", row.unit, "of ceiling", "x naive"]
    return ["kernel", "block", *timing_columns, "registers", "shared", "occupancy", "limited by", "note"]


def format_cells(row: Row) -> list[str]:
    """Format `row` as table cells, in the column order of `get_column_names`."""

    def format_optional(value: float | None, format_spec: str) -> str:
        return "" if value is None else format(value, format_spec)

    warnings = ("noisy" * bool(row.noisy), "WRONG" * (row.status == "wrong"))
    note = "; ".join(filter(None, ("default" * row.default, row.route, *warnings, row.reason)))
    return [
        escape_control_characters(row.kernel),
        format_shape(row.block) if row.block else "",
        format_optional(row.median_ms, ".4f"),
        format_optional(row.min_ms, ".4f"),
        format_optional(row.spread, ".1%"),
        format_rate(row.rate),
        format_optional(row.percent_of_ceiling and row.percent_of_ceiling / 100, ".1%"),
        format_optional(row.speedup, ".2f"),
        format_optional(row.registers, "d"),
        format_optional(row.shared_bytes, ",d"),
        format_optional(row.occupancy, ".0%"),
        row.limited_by or "",
        escape_control_characters(" ".join(note.split())),
    ]


def format_json_lines(rows: Sequence[Row]) -> str:
    return "".join(json.dumps(asdict(row)) + "\n" for row in rows)


def format_csv(rows: Sequence[Row]) -> str:
    header = format_csv_line(field.name for field in fields(Row))
    return header + "".join(format_csv_line(asdict(row).values()) for row in rows)


def format_markdown_table(column_names: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    escaped = [
        [re.sub(r"[\\|`*_<>\[\]&]", r"\\\g<0>", cell).replace("\n", " ") for cell in row]
        for row in (column_names, *rows)
    ]
    return "".join(f"| {' | '.join(row)} |\n" for row in (escaped[0], ["---"] * len(column_names), *escaped[1:]))


def format_markdown(rows: Sequence[Row]) -> str:
    tables = [
        f"**{case[0].case}** ({format_ceiling(case)})\n\n"
        f"{format_markdown_table(get_column_names(case[0]), [*map(format_cells, case)])}"
        for case in _group_by_case(rows)
    ]
    return "\n".join([*tables, format_environment(rows[0]) + "\n"])


def render_chart(rows: Sequence[Row], image_format: str) -> bytes:
    """Render a bar chart of throughput for each case."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch

    cases = list(_group_by_case([row for row in rows if row.rate])) or [[]]
    heights = [0.3 * len(case) + 1 for case in cases]
    # Labels contain file names, so do not parse them as TeX, and keep them as text in SVG.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "cudatool", "text.parse_math": False}):
        figure = Figure(figsize=(9, sum(heights) + 0.7), layout="constrained")
        subplots = figure.subplots(len(cases), squeeze=False, height_ratios=heights)[:, 0]
        for axes, case in zip(subplots, cases, strict=True):
            if not case:
                continue
            labels = [" ".join(format_cells(row)[:2]).strip() for row in case]
            colors = [_COLORS["default" if row.default else row.kind] for row in case]
            bars = axes.barh(range(len(case)), [row.rate or 0 for row in case], color=colors, tick_label=labels)
            axes.bar_label(bars, [format_rate(row.rate) for row in case], padding=3)
            axes.axvline(case[0].ceiling_rate or 0, color="#5b6775", linestyle=":", zorder=0)
            x_label = f"{case[0].unit} (dotted {format_ceiling(case)})"
            axes.set(xlabel=x_label, xmargin=0.1, ylim=(len(case) - 0.4, -0.6))
            axes.set_title(escape_control_characters(case[0].case), loc="left")
            axes.spines[["top", "right"]].set_visible(False)
        kinds = {"default" if row.default else row.kind for row in rows}
        legend = [Patch(color=color, label=kind) for kind, color in _COLORS.items() if kind in kinds]
        title = format_environment(rows[0])
        figure.legend(handles=legend, loc="outside lower center", ncols=4, frameon=False, title=title, title_fontsize=7)
        stream = io.BytesIO()
        figure.savefig(stream, format=image_format, dpi=150)
    return stream.getvalue()
