"""Tests the conversion of sparse files to dense arrays."""

from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from support import assert_arrays_equal, generate_random_array, load_array, run_cli

pytestmark = pytest.mark.usefixtures("working_directory")


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr", "dia"])
@pytest.mark.parametrize("dtype", ["?", "i1", "u8", "f4", "c16"])
@pytest.mark.parametrize("shape", [(4, 6), (6, 4), (0, 3)])
def test_every_scipy_layout_is_read(layout, dtype, shape):
    for matrix in (
        generate_random_array(shape, dtype) * (generate_random_array(shape, "f4", 1) > 0),
        np.zeros(shape, dtype),
    ):
        blocks = {"blocksize": (2, shape[1] // 2)} if layout == "bsr" else {}
        scipy.sparse.save_npz("in.npz", getattr(scipy.sparse, f"{layout}_matrix")(matrix, **blocks))
        assert_arrays_equal(load_array("in.npz"), matrix)


@pytest.mark.parametrize(("layout", "shape"), [("coo", (5,)), ("csr", (5,)), ("coo", (2, 3, 4))])
def test_sparse_arrays_of_rank_1_and_3_are_read(layout, shape):
    scipy.sparse.save_npz(
        "in.npz", getattr(scipy.sparse, f"{layout}_array")(array := generate_random_array(shape, "f8").round())
    )
    assert_arrays_equal(load_array("in.npz"), array)


def test_component_array_is_selected_by_name():
    scipy.sparse.save_npz("in.npz", scipy.sparse.csr_array([[0, 7], [8, 0]]))
    assert load_array("in.npz:data").tolist() == [7, 8]


@pytest.mark.parametrize(
    ("values", "total"),
    [
        (np.int8([100, 100]), np.int64(200)),
        (np.int8([100, 100, -100]), np.int8(100)),
        (np.uint32([2**32 - 1, 1]), np.uint64(2**32)),
        (np.int64([2**62, 2**62, -1]), np.int64(2**63 - 1)),
        (np.array([True, True]), np.True_),
    ],
)
def test_duplicate_entries_are_summed_exactly(values, total):
    np.savez("in.npz", format="csr", shape=(1, 1), data=values, indices=[0] * len(values), indptr=[0, len(values)])
    assert_arrays_equal(load_array("in.npz"), np.array([[total]]))


@pytest.mark.parametrize(
    "text",
    [
        f"coordinate integer general\n2 2 2\n1 1 {2**62}\n1 1 {2**62}",
        f"coordinate unsigned-integer general\n2 2 2\n1 1 {2**63}\n1 1 {2**63}",
        f"coordinate integer symmetric\n2 2 2\n2 1 {2**62}\n1 2 {2**62}",
        f"coordinate integer skew-symmetric\n2 2 2\n2 1 {-(2**62)}\n2 1 {-(2**62)}",
        f"coordinate integer skew-symmetric\n2 2 1\n2 1 {-(2**63)}",
        f"array integer skew-symmetric\n2 2\n{-(2**63)}",
    ],
)
def test_matrix_market_integer_overflow_is_an_error(text):
    Path("in.mtx").write_text(f"%%MatrixMarket matrix {text}\n")
    assert "int64 cannot hold" in run_cli("transpose in.mtx", status=1).stderr


@pytest.mark.parametrize(
    "text",
    ["coordinate unsigned-integer skew-symmetric\n2 2 1\n2 1 5", "array unsigned-integer skew-symmetric\n2 2\n5"],
)
def test_skew_symmetric_unsigned_entry_is_negated(text):
    Path("in.mtx").write_text(f"%%MatrixMarket matrix {text}\n")
    assert load_array("in.mtx").tolist() == [[0, -5], [5, 0]]


@pytest.mark.parametrize(
    ("indices", "indptr"),
    [([0, 2], [0, 1, 2]), ([0, -1], [0, 1, 2]), ([0, 1], [0, 10**12, 0]), ([0], [0, 1, 2]), ([0, 1], [0, 2])],
)
def test_invalid_indices_are_rejected(indices, indptr):
    np.savez("in.npz", format="csr", shape=(2, 2), data=[1.0, 2.0], indices=indices, indptr=indptr)
    assert "damaged" in run_cli("transpose in.npz", status=1).stderr


@pytest.mark.parametrize("sizes", ["coordinate real general\n12000 12000 1\n1 1 1", f"array real general\n{10**15} 0"])
def test_oversized_dense_shape_is_rejected(sizes):
    Path("in.mtx").write_text(f"%%MatrixMarket matrix {sizes}\n")
    assert "past the limit" in run_cli("transpose in.mtx", status=1).stderr
