"""Parsing of blocks, computation of grids, and merging of permutation axes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cudatool import UsageError
from cudatool.core.geometry import (
    DeviceLimits,
    Dim3,
    compute_covering_grid,
    fold_grid,
    is_grid_within_limits,
    parse_block,
)
from cudatool.ops.transpose.layout import PermutationLayout


@pytest.mark.parametrize(
    ("value", "block"),
    [("16", (16, 1, 1)), ("16x8", (16, 8, 1)), ("16,16", (16, 16, 1)), ("4X4X4", (4, 4, 4)), ((8, 2), (8, 2, 1))],
)
def test_parse_block_accepts_each_format(value, block):
    assert parse_block(value) == block


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("33x32", "1056 threads; the limit is 1024"),
        ("1x1x65", "limit in z is 64"),
        ("0", "at least 1"),
        ("-4x-4", "at least 1"),
        ("2x2x2x2", "1 to 3 dimensions"),
        ("16x", "integers"),
        (1.5, "integers"),
    ],
)
def test_invalid_block_error_names_the_limit(value, message):
    with pytest.raises(UsageError, match=message):
        parse_block(value)


def generate_dim3(max_extent):
    return st.builds(Dim3, *[st.integers(1, max_extent)] * 3)


@given(generate_dim3(10**6), generate_dim3(64))
def test_grid_is_smallest_that_covers_extent(extent, block):
    for blocks, threads, length in zip(compute_covering_grid(extent, block), block, extent, strict=True):
        assert (blocks - 1) * threads < length <= blocks * threads


@given(st.integers(1, 100), st.integers(65536, 2**34))
def test_folded_grid_fits_limits_and_includes_every_block(x, y):
    folded = fold_grid(Dim3(x, y), DeviceLimits())
    assert is_grid_within_limits(folded, DeviceLimits())
    assert 0 <= folded.volume - x * y < folded.y


@given(st.lists(st.integers(1, 5), max_size=5), st.sampled_from([1, 3, 4, 40]), st.data())
def test_merged_layout_permutes_same_bytes(shape, itemsize, data):
    axes = tuple(data.draw(st.permutations(range(len(shape)))))
    layout = PermutationLayout.from_permutation(tuple(shape), axes, itemsize)
    indices = np.arange(np.prod(shape, dtype=int) * itemsize)
    expected = indices.reshape(*shape, itemsize).transpose(*axes, len(axes))
    actual = indices.reshape(*layout.shape, layout.element_bytes).transpose(*layout.axes, len(layout.axes))
    assert np.array_equal(actual.ravel(), expected.ravel())
