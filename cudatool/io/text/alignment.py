"""Aligns two tables by their labels, and finds the labels of a result."""

from collections.abc import Sequence
from dataclasses import replace

from cudatool.core import diagnostics
from cudatool.core.errors import InputError
from cudatool.core.geometry import Shape
from cudatool.io.document import Document, Labels
from cudatool.io.text.label_matching import AxisLabels, find_permutation, format_labels, normalize_label

_POSITIONAL_HINT = (
    "to combine the tables by position, remove the labels of one with `cudatool convert B.csv B.npy` "
    "(in Python, numpy.array(b))"
)
_INDEX_HINT = "--index-col applies to both inputs, so if only one has that column, `cudatool convert` it to .npy first"


def derive_result_labels(
    tables: Sequence[Labels], sources: Sequence[Sequence[tuple[int, int]]], shape: Shape
) -> Labels:
    """Return the labels of a result of `shape`, taken from the labels of the inputs in `tables`.

    `sources` lists, for the result's rows and then its columns, each (input index, axis) that may supply labels.
    """
    if len(shape) not in (1, 2):
        return Labels()
    shape = (*shape, 1)[:2]

    def select_labels(axis: int) -> tuple[tuple[str, ...], str]:
        if shape[axis] == 1 and len(sources[axis]) > 1 and _have_conflicting_labels(tables, axis, shape[1 - axis] > 1):
            return (), ""
        for index, source_axis in sources[axis]:
            names = tables[index].columns if source_axis else tables[index].rows
            if len(names) == shape[axis]:
                return names, "" if source_axis else tables[index].corner
        return (), ""

    (rows, corner), (columns, _) = select_labels(0), select_labels(1)
    return Labels(columns, rows, corner)


def _have_conflicting_labels(vectors: Sequence[Labels], axis: int, may_be_transposed: bool) -> bool:
    """Return whether `vectors` disagree on the single label of `axis`, so that neither describes their result."""
    names = set()
    for vector in vectors:
        axes = (vector.rows, vector.columns)
        candidates = (axes[axis], axes[1 - axis]) if may_be_transposed else (axes[axis],)
        names.add(next((normalize_label(labels[0]) for labels in candidates if len(labels) == 1), ""))
    return len(names - {""}) > 1


def align_tables(first: Document, second: Document, axis_pairs: Sequence[tuple[int, int]]) -> Document:
    """Return `second` with its values and labels in the order of the labels of `first`.

    `axis_pairs` has the axes of `first` and `second` that the operation pairs: both for an elementwise operation, and
    the contracted ones for a product. Raises `InputError` if the labels of a pair do not correspond one to one.
    """
    for table in (first, second):
        if len(table.array.shape) != 2 or not (_get_labels(table, 0) or _get_labels(table, 1)):
            return second
    is_elementwise = len(axis_pairs) == 2
    if is_elementwise:
        second = _resolve_index(first, second)
        if first.array.shape == second.array.shape[::-1] != second.array.shape and 1 in first.array.shape:
            axis_pairs = ((0, 1),) if first.array.shape[1] == 1 else ((1, 0),)  # the long axes of a column and a row
        else:
            _check_not_transposed(first, second)
    has_forced_index = any(table.labels.read_without_index for table in (first, second))
    hint = _POSITIONAL_HINT + f"; {_INDEX_HINT}" * has_forced_index
    for first_axis, second_axis in axis_pairs:
        if first_axis == second_axis == 1 and first.array.shape[1] == second.array.shape[1] == 1:
            continue  # the header of a single column names the vector, like the name of a pandas Series
        first_labels = _get_axis_labels(first, first_axis, "A", _get_labels(second, second_axis))
        second_labels = _get_axis_labels(second, second_axis, "B", _get_labels(first, first_axis))
        if permutation := find_permutation(first_labels, second_labels, hint):
            second = _permute_axis(second, second_axis, permutation)
    return second


def _get_labels(table: Document, axis: int) -> tuple[str, ...]:
    names = (table.labels.columns or table.labels.comment_columns) if axis else table.labels.rows
    return names if len(names) == table.array.shape[axis] else ()


def _get_axis_labels(table: Document, axis: int, operand: str, other_labels: Sequence[str] = ()) -> AxisLabels:
    """Return the labels of `axis`. Labels in a comment count only if `other_labels` has one at another index."""
    names = _get_labels(table, axis)
    if axis and names and not table.labels.columns:
        other_indices = {name: index for index, name in enumerate(other_labels)}
        if all(other_indices.get(name, index) == index for index, name in enumerate(names)):
            names = ()
    is_named = not axis and table.labels.corner not in ("", "Unnamed: 0")
    return AxisLabels(f"{operand}'s {'columns' if axis else 'rows'}", names, is_named)


def _permute_axis(table: Document, axis: int, permutation: list[int]) -> Document:
    names = table.labels.columns if axis else table.labels.rows
    names = tuple(names[index] for index in permutation) if names else ()
    labels = Labels(names, table.labels.rows, table.labels.corner) if axis else replace(table.labels, rows=names)
    return replace(table, array=table.array.take(permutation, axis), labels=labels)


def _check_not_transposed(first: Document, second: Document) -> None:
    """Raise `InputError` if the row labels of one table are the column labels of the other, and not of itself."""
    for axis in (0, 1):
        first_labels, second_labels = _get_axis_labels(first, axis, "A"), _get_axis_labels(second, 1 - axis, "B")
        have_equal_length = 1 < len(first_labels.labels) == len(second_labels.labels)
        if not have_equal_length or first_labels.is_default or second_labels.is_default:
            continue
        keys = set(map(normalize_label, first_labels.labels))
        if keys != set(map(normalize_label, second_labels.labels)) or keys == {""}:
            continue
        # In a matrix with the same labels on both axes, each axis aligns with its counterpart.
        counterparts = _get_labels(second, axis), _get_labels(first, 1 - axis)
        if all(set(map(normalize_label, names)) == keys for names in counterparts):
            continue
        if second_labels.labels == first_labels.labels in counterparts:
            continue
        raise InputError(
            f"{second_labels.description} have the labels of {first_labels.description} "
            f"({format_labels(first_labels.labels)}); transpose B first, as `cudatool transpose --labels` does, "
            f"or, {_POSITIONAL_HINT}"
        )


def _may_lack_index(table: Document, other: Document) -> bool:
    """Return whether the columns that `--index-col` took from `table` correspond to value columns of `other`."""
    if not table.labels.read_without_index or table.array.shape[1] >= other.array.shape[1]:
        return False
    if table.labels.columns and other.labels.columns:
        extra_columns = [name for name in other.labels.columns if name not in table.labels.columns]
        return sorted(" ".join(extra_columns).split()) == sorted(table.labels.corner.split())
    index_count = len(table.labels.rows[-1].split())
    is_other_index = len(table.array) > 1 and not set(table.labels.rows).isdisjoint(other.labels.rows)
    return table.array.shape[1] + index_count == other.array.shape[1] and not is_other_index


def _resolve_index(first: Document, second: Document) -> Document:
    """Return `second` with its first columns as values if `--index-col` is evidently meant only for `first`."""
    if _may_lack_index(first, second):
        raise InputError(f"A seems to have no label column, unlike B; {_INDEX_HINT}")
    if not (_may_lack_index(second, first) and second.labels.read_without_index):
        return second
    if not second.labels.columns and second.labels.rows[0] in first.labels.rows:
        raise InputError(f"B's first cell, {second.labels.rows[0]}, may be a row label or a value; {_INDEX_HINT}")
    diagnostics.emit_note("B has no label column, so --index-col applies only to A")
    return second.labels.read_without_index()
