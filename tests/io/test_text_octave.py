"""Tests the Octave text reader on the layouts that Octave 10 writes."""

import numpy as np
import pytest
from support import assert_arrays_equal
from text_support import read_array

from cudatool import InputError


def format_octave_file(**variables):
    blocks = (f"# name: {name}\n# type: {body}\n\n\n" for name, body in variables.items())
    return "# Created by Octave 10.3.0\n" + "".join(blocks)


def format_matrix(type_name, rows, columns, storage):
    return f"{type_name}\n# rows: {rows}\n# columns: {columns}\n{storage}"


RANGE = "double_range\n# base, limit, increment\n"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("scalar\n3.5", [[3.5]]),
        ("bool\n1", [[True]]),
        ("complex scalar\n(1,-2)", [[1 - 2j]]),
        ("uint64 scalar\n18446744073709551615", np.array([[2**64 - 1]], "u8")),
        (format_matrix("global matrix", 2, 2, " 1 2\n 3 4"), [[1, 2], [3, 4]]),
        (format_matrix("matrix", 1, 3, " 1.5 NA -Inf"), [[1.5, np.nan, -np.inf]]),
        (format_matrix("matrix", 0, 3, ""), np.empty((0, 3))),
        (format_matrix("float complex matrix", 1, 2, " (0,1) (2,0)"), np.array([[1j, 2]], "c8")),
        ("int8 matrix\n# ndims: 2\n 2 2\n 1\n -3\n 2\n 4", np.array([[1, 2], [-3, 4]], "i1")),
        ("bool matrix\n# ndims: 2\n 1 2\n 1\n 0", [[True, False]]),
        ("matrix\n# ndims: 3\n 2 1 2\n 1\n 2\n 3\n 4", [[[1, 3]], [[2, 4]]]),
        (format_matrix("diagonal matrix", 2, 3, "2.5\n3"), [[2.5, 0, 0], [0, 3, 0]]),
        ("permutation matrix\n# size: 3\n# orient: c\n2\n3\n1", np.eye(3, dtype=int)[:, [1, 2, 0]]),
        ("permutation matrix\n# size: 3\n# orient: r\n2\n3\n1", np.eye(3, dtype=int)[[1, 2, 0]]),
        (format_matrix("sparse matrix\n# nnz: 2", 2, 3, "2 1 6\n1 2 5.5"), [[0, 5.5, 0], [6, 0, 0]]),
        (format_matrix("sparse complex matrix\n# nnz: 1", 1, 2, "1 2 (0,5)"), [[0, 5j]]),
        (format_matrix("sparse matrix\n# nnz: 0", 1, 2, ""), [[0.0, 0]]),
        (RANGE + "5 0 -2", [[5, 3, 1]]),
        (RANGE + "0 0.29999999999999999 0.10000000000000001", [[0, 0.1, 0.2, 0.3]]),
        (RANGE + "-0.29999999999999999 0 0.10000000000000001", [[-0.3, -0.3 + 0.1, -0.3 + 0.2, 0]]),
        ("lazy_index\n# name: index_value\n# type: " + format_matrix("matrix", 1, 2, " 2 3"), [[2, 3]]),
    ],
)
def test_every_storage_type_is_read_as_dense_array(body, expected):
    array, warnings = read_array(format_octave_file(x=body).replace("\n", "\r\n"))
    assert_arrays_equal(array, np.asarray(expected))
    assert not warnings


def test_variable_is_selected_by_name():
    struct = "scalar struct\n# ndims: 2\n 1 1\n# length: 1\n# name: a\n# type: scalar\n9"
    text = format_octave_file(a="scalar\n1", s=struct, b="scalar\n2")
    assert [read_array(text, name)[0].item() for name in "ab"] == [1, 2]
    with pytest.raises(InputError, match="a, s, b as FILE:NAME"):
        read_array(text)
    with pytest.raises(InputError, match=r"struct.*save FILE M"):
        read_array(text, "s")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (format_matrix("matrix", 2, 2, " 1 2"), "truncated"),
        (format_matrix("sparse matrix\n# nnz: 2", 2, 2, "1 1 1"), "truncated"),
        (format_matrix("sparse matrix\n# nnz: 1", 2, 2, "0 1 1"), "damaged"),
        (format_matrix("sparse matrix\n# nnz: 0", 10**8, 10**8, ""), "memory"),
        (RANGE + "1 1e15 1", "memory"),
        ("string\n# elements: 1\n# length: 3\n1 2", "not an array of numbers"),
    ],
)
def test_invalid_or_non_numeric_variable_is_rejected(body, message):
    with pytest.raises(InputError, match=message):
        read_array(format_octave_file(x=body))


def test_non_octave_text_has_no_named_variables():
    assert read_array("# name: run 4\n# type: voltage\n1,2")[0].tolist() == [[1, 2]]
    with pytest.raises(InputError, match="no 'a'"):
        read_array("1,2", "a")
