"""Lists the content of a text file that the writer would not reproduce."""

from collections.abc import Iterator

from cudatool.io.document import Labels, ReadOptions
from cudatool.io.formats import SEPARATORS
from cudatool.io.text.comments import TableContent
from cudatool.io.text.label_matching import escape_label, format_labels, normalize_label
from cudatool.io.text.layout import TableLayout


def list_dropped_content(
    content: TableContent, layout: TableLayout, labels: Labels, encoding: str | None, options: ReadOptions
) -> Iterator[str]:
    """Yield a description of each such item. `encoding` is None if the file is UTF-8 without a byte order mark."""
    has_header = bool(labels.columns)
    if len(layout.titles) > has_header:
        yield "its title rows"
    if content.has_comments:
        yield "its comments"
    if content.has_separator_line:
        yield "its sep= line"
    if layout.delimiter not in SEPARATORS.values():
        yield f"its delimiter {layout.delimiter!r}"
    if encoding:
        yield f"its encoding ({encoding})"
    if layout.columns.stop < layout.width:
        yield "its text columns at the right"
    if layout.columns.start - layout.margin > 1:
        yield "its separate label columns"
    if not options.labels:
        if has_header:
            yield "its header (which --labels keeps)"
        if layout.has_row_labels:
            yield "its row labels (which --labels keeps)"
    elif any(escape_label(label) != label for label in (labels.corner, *labels.columns, *labels.rows)):
        yield "the exact text of labels that start like a formula"


def list_lost_labels(labels: Labels, written: Labels) -> tuple[str, ...]:
    """Describe the input's `labels` that are not among the `written` labels, as the corner is not after a transpose."""
    preserved = {normalize_label(label) for label in ("", written.corner, *written.columns, *written.rows)}
    input_labels = (labels.corner, *labels.columns, *labels.rows)
    lost = [label for label in input_labels if normalize_label(label) not in preserved]
    return (f"its labels {format_labels(lost)}",) if lost else ()
