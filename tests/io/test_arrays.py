"""Tests the .npy, .npz, .mat and Matrix Market readers."""

import gzip
import zipfile
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from support import assert_arrays_equal, generate_random_array, load_array, run_cli

pytestmark = pytest.mark.usefixtures("working_directory")


def test_matmul_accepts_fortran_order_and_big_endian_inputs():
    a, b = np.arange(6.0).reshape(2, 3), np.arange(12.0).reshape(3, 4)
    np.save("a.npy", np.asfortranarray(a))
    np.save("b.npy", b.astype(">f8"))
    for device in ("cpu", "sim"):
        run_cli(f"matmul a.npy b.npy c.npy --device {device}")
        assert_arrays_equal(np.load("c.npy"), a @ b)


def test_pickles_are_never_loaded():
    np.save("in.npy", np.array([{}], object))
    np.savez("in.npz", np.array([{}], object))
    for name in ("in.npy", "in.npz"):
        assert "pickled" in run_cli(f"transpose {name}", status=1).stderr


def test_header_with_oversized_shape_is_rejected():
    with Path("in.npy").open("wb") as stream:
        np.lib.format.write_array_header_1_0(stream, {"descr": "<f8", "fortran_order": False, "shape": (10**7, 10**7)})
    assert "truncated" in run_cli("transpose in.npy", status=1).stderr
    Path("in.mtx").write_text("%%MatrixMarket matrix coordinate real general\n9999999 9999999 1\n1 1 1\n")
    assert "memory allows" in run_cli("transpose in.mtx", status=1).stderr


def test_concatenated_npy_arrays_are_rejected():
    with Path("in.npy").open("wb") as stream:
        np.save(stream, [1])
        np.save(stream, [2])
    assert "several arrays" in run_cli("transpose in.npy", status=1).stderr


@pytest.mark.parametrize(
    ("name", "save"),
    [("in.npz", lambda name, arrays: np.savez_compressed(name, **arrays)), ("in.mat", scipy.io.savemat)],
)
def test_container_array_is_selected_by_name(name, save):
    a, b = generate_random_array((2, 3), "f4"), generate_random_array((3, 2), "c16")
    save(name, {"only": a})
    np.testing.assert_array_equal(load_array(name), a, strict=True)
    save(name, {"left": a, "right": b})
    np.testing.assert_array_equal(load_array(f"{name}:right"), b, strict=True)
    for argument in (name, f"{name}:middle"):
        assert "left, right" in run_cli(f"transpose {argument}", status=1).stderr
    assert "would lose other arrays" in run_cli(f"transpose {name}:left {name}", status=1).stderr


def test_mat_reader_accepts_sparse_and_version_4_but_rejects_struct():
    scipy.io.savemat("sparse.mat", {"s": scipy.sparse.eye(2).tocsc()})
    scipy.io.savemat("old.mat", {"a": np.eye(2)}, format="4")
    scipy.io.savemat("old sparse.mat", {"a": scipy.sparse.csc_array(np.eye(2))}, format="4")
    assert load_array("old sparse.mat").tolist() == [[1, 0], [0, 1]]
    assert load_array("sparse.mat").tolist() == load_array("old.mat").tolist() == [[1, 0], [0, 1]]
    scipy.io.savemat("struct.mat", {"s": {"field": 1}})
    assert "struct" in run_cli("transpose struct.mat", status=1).stderr


def test_spreadsheet_error_names_the_format():
    with zipfile.ZipFile("in.xlsx", "w") as archive:
        archive.writestr("xl/workbook.xml", "")
    assert "xlsx" in run_cli("transpose in.xlsx", status=1).stderr.split(":", 2)[2]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("coordinate real symmetric\n% c\n2 2 2\n1 1 1.5\n2 1 +2D+0", [[1.5, 2], [2, 0]]),
        ("coordinate pattern general\n2 2 1\n1 2\n", [[0, 1], [0, 0]]),
        ("coordinate integer skew-symmetric\n2 2 1\n2 1 9007199254740993\n", [[0, -(2**53 + 1)], [2**53 + 1, 0]]),
        ("coordinate complex hermitian\n2 2 1\n2 1 1 2\n", [[0, 1 - 2j], [1 + 2j, 0]]),
        ("array real general\n2 2\n1\n2\n3\n4\n", [[1, 3], [2, 4]]),
    ],
)
def test_matrix_market_is_read_as_dense_matrix(text, expected):
    content = f"%%MatrixMarket matrix {text}".encode()
    Path("in.mtx").write_bytes(content)
    Path("in.mtx.gz").write_bytes(gzip.compress(content))
    assert load_array("in.mtx").tolist() == load_array("in.mtx.gz").tolist() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("coordinate real general\n2 2 1\n1 1 1,5\n", "line 3"),
        ("coordinate integer general\n2 2 2\n1 1 1\n2 2 1.5\n", "line 4"),
        ("array real symmetric\n2 2\n1\n2\n", "declares 3 entries"),
        ("coordinate real general\n2 2 1\n3 1 1\n", "in.mtx: "),
    ],
)
def test_invalid_matrix_market_file_is_rejected(text, message):
    Path("in.mtx").write_text(f"%%MatrixMarket matrix {text}")
    assert message in run_cli("transpose in.mtx", status=1).stderr
