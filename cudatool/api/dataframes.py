"""Refuses labelled operands (pandas, Polars, xarray) whose labels disagree with their positions."""

from collections.abc import Sequence
from typing import Any

from cudatool.core.errors import InputError
from cudatool.io.document import Labels

_LIBRARY_BY_TYPE: dict[type, str | None] = {}
_HINT = "reindex B like A, or pass B.to_numpy() to combine them by position"


def check_label_alignment(first: object, second: object, axis_pairs: Sequence[tuple[int, int]]) -> None:
    """Raise `InputError` unless the paired axes of `first` and `second` have the same labels in the same order.

    `axis_pairs` has the axes of two matrices: one pair for a product, and both for an elementwise operation.
    """
    if not (axis_pairs and _get_library(type(first)) and _get_library(type(second))):
        return
    first_axes, second_axes = _get_axes(first), _get_axes(second)
    if not (first_axes and second_axes):
        return
    if len(axis_pairs) == 1:
        first_rank, second_rank = len(first_axes), len(second_axes)
        pairs = [(max(first_rank - 2 + axis_pairs[0][0], 0), max(second_rank - 2 + axis_pairs[0][1], 0))]
    else:  # broadcasting pairs the trailing axes
        pairs = list(zip(reversed(range(len(first_axes))), reversed(range(len(second_axes))), strict=False))
        _check_dimension_names(first, second, pairs)
    for first_axis, second_axis in pairs:
        _check_axis(first_axes, first_axis, second_axes, second_axis)


def get_table_labels(value: Any) -> Labels | None:
    """Return the labels of a pandas DataFrame, or None for any other value."""
    if _get_library(type(value)) != "pandas" or value.ndim != 2:
        return None
    return Labels(columns=tuple(map(str, value.columns)), rows=tuple(map(str, value.index)))


def _get_library(value_type: type) -> str | None:
    if value_type not in _LIBRARY_BY_TYPE:
        packages = {base.__module__.partition(".")[0] for base in value_type.__mro__}
        is_labelled = any(base.__name__ in ("DataFrame", "Series", "DataArray") for base in value_type.__mro__)
        _LIBRARY_BY_TYPE[value_type] = (
            min(packages & {"pandas", "polars", "xarray"}, default=None) if is_labelled else None
        )
    return _LIBRARY_BY_TYPE[value_type]


def _get_axes(value: Any) -> list[Any]:
    """Return the labels of each axis: a pandas `Index`, a list, or None for an axis without labels."""
    match _get_library(type(value)):
        case "pandas":
            return list(value.axes)
        case "xarray":
            return [value.indexes.get(dimension) for dimension in value.dims]
        case _:
            return [None, value.columns] if len(value.shape) == 2 else [None]


def _check_dimension_names(first: Any, second: Any, pairs: Sequence[tuple[int, int]]) -> None:
    if _get_library(type(first)) == _get_library(type(second)) == "xarray":
        for first_axis, second_axis in pairs:
            first_name, second_name = first.dims[first_axis], second.dims[second_axis]
            if first_name != second_name and (first_name in second.dims or second_name in first.dims):
                raise InputError(
                    f"the dimensions are not aligned: A has {first.dims} and B has {second.dims}; "
                    "broadcast and transpose B like A, or pass B.to_numpy() to combine them by position"
                )


def _check_axis(first_axes: list[Any], first_axis: int, second_axes: list[Any], second_axis: int) -> None:
    first_index, second_index = first_axes[first_axis], second_axes[second_axis]
    if (
        first_index is None
        or second_index is None
        or (hasattr(first_index, "equals") and first_index.equals(second_index))
    ):
        return
    from cudatool.io.text.label_matching import AxisLabels, find_permutation

    def describe_axis(operand: str, axes: list[Any], axis: int) -> AxisLabels:
        noun = {1: ("elements",), 2: ("rows", "columns")}.get(len(axes))
        description = f"{operand}'s {noun[axis] if noun else f'coordinates on axis {axis}'}"
        return AxisLabels(description, list(map(str, axes[axis])), is_named=True)

    first, second = describe_axis("A", first_axes, first_axis), describe_axis("B", second_axes, second_axis)
    if permutation := find_permutation(first, second, _HINT):
        index = next(index for index, source in enumerate(permutation) if index != source)
        raise InputError(
            f"{first.description} and {second.description} are not aligned: the label at index {index} is "
            f"{first.labels[index][:40]!r} in A and {second.labels[index][:40]!r} in B; {_HINT}"
        )
