"""Converts the entries of a sparse matrix to a dense array.

SciPy's `toarray` is not used, because it lets integer sums wrap and does not check indices against the shape.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from cudatool.core.arrays import Array, DType, format_index, is_integer
from cudatool.core.errors import InputError
from cudatool.core.geometry import Shape, format_shape
from cudatool.io.resource_limits import SPARSE_LIMIT, check_memory

SPARSE_STORAGE = "its sparse storage"
"""The entry in `Document.dropped_content` for a sparse input."""


def check_dense_size(shape: Shape, itemsize: int, stored_bytes: int) -> None:
    """Raise `InputError` if a dense array of `shape` exceeds memory, or the limit for a file of `stored_bytes`."""
    check_memory(shape, itemsize)
    SPARSE_LIMIT.check_size(math.prod(shape) * itemsize, stored_bytes)


def densify_entries(shape: Shape, indices: Sequence[Array], values: Array) -> Array:
    """Return the array that has `values` at `indices`, or raise `InputError` if the entries are invalid.

    Duplicate entries are summed. Integers are widened to 64 bits if a sum requires it.
    """
    if len(indices) != len(shape) or any(index.shape != values.shape for index in indices):
        raise InputError("it is damaged: its indices and values have different shapes")
    if values.dtype.kind not in "biufc":
        raise InputError(f"its entries are {values.dtype}, not numbers")
    if not values.size:
        return np.zeros(shape, values.dtype)
    if any(index.min() < 0 or index.max() >= extent for index, extent in zip(indices, shape, strict=True)):
        raise InputError(f"it is damaged: an entry lies outside its {format_shape(shape)} matrix")
    flat_indices = np.ravel_multi_index(tuple(indices), shape)
    dtype = _select_sum_dtype(shape, flat_indices, values) if is_integer(values.dtype) else np.dtype(values.dtype.type)
    matrix = np.zeros(math.prod(shape), dtype)
    with np.errstate(invalid="ignore", over="ignore"):
        np.add.at(matrix, flat_indices, values.astype(dtype))
    return matrix.reshape(shape)


def _select_sum_dtype(shape: Shape, flat_indices: Array, values: Array) -> DType:
    input_dtype: DType = np.dtype(values.dtype.type)
    if max(int(values.max()), -int(values.min())) * values.size <= np.iinfo(input_dtype).max:
        return input_dtype
    order = np.argsort(flat_indices, kind="stable")
    flat_indices, values = flat_indices[order], values[order]
    starts = np.flatnonzero(np.r_[True, flat_indices[1:] != flat_indices[:-1]])
    if starts.size == flat_indices.size:
        return input_dtype
    sums = np.add.reduceat(values.astype(object if input_dtype.itemsize == 8 else np.int64), starts)
    for dtype in (input_dtype, np.dtype(f"{input_dtype.kind}8")):
        if (fits := (sums >= np.iinfo(dtype).min) & (sums <= np.iinfo(dtype).max)).all():
            return dtype
    overflow_index = np.argmin(fits)
    coordinates = format_index(flat_indices[starts[overflow_index]], shape)
    raise InputError(f"its entries at {coordinates} sum to {sums[overflow_index]}, which {dtype} cannot hold")


def expand_index_pointers(pointers: Array, major_count: int, max_entries: int) -> Array:
    """Return the row (CSR) or column (CSC) of each entry, from the offsets at which each row or column starts."""
    lengths: Array = np.diff(pointers.astype(np.int64, casting="same_kind"))
    if pointers.shape != (major_count + 1,) or pointers[0] or pointers[-1] > max_entries or (lengths < 0).any():
        raise InputError("it is damaged: its row or column pointers are invalid")
    return np.repeat(np.arange(major_count), lengths)


def read_scipy_entries(
    layout: str, shape: Shape, values: Array, read_member: Callable[[str], Array], has_coords: bool
) -> tuple[Sequence[Array], Array]:
    """Return the indices and values that `scipy.sparse.save_npz` stored. `read_member` reads one array by name."""
    if layout == "coo":
        return list(read_member("coords")) if has_coords else [read_member("row"), read_member("col")], values
    if layout == "dia":
        values = values[:, : shape[1]]
        cols = np.broadcast_to(np.arange(values.shape[1]), values.shape)
        rows = cols - read_member("offsets").reshape(len(values), 1)
        is_in_bounds = (rows >= 0) & (rows < shape[0])
        return [rows[is_in_bounds], cols[is_in_bounds]], values[is_in_bounds]
    height, width = values.shape[1:] if layout == "bsr" else (1, 1)
    major_count = 1 if len(shape) == 1 else shape[1] if layout == "csc" else shape[0] // height
    # The major axis is the compressed one: rows in CSR and BSR, and columns in CSC.
    major = expand_index_pointers(read_member("indptr"), major_count, len(values))
    minor, values = read_member("indices")[: len(major)], values[: len(major)]
    if layout == "bsr":
        block_rows, block_cols = np.indices((height, width))
        rows = major[:, None, None] * height + block_rows
        cols = minor[:, None, None] * np.int64(width) + block_cols
        return [rows.ravel(), cols.ravel()], values.ravel()
    return [minor] if len(shape) == 1 else [minor, major] if layout == "csc" else [major, minor], values
