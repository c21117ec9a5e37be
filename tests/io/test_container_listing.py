"""Tests that `info` lists the arrays of a container."""

from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from containers import FORMATS, save_arrays, write_tensors
from support import run_cli, run_cli_json

pytestmark = pytest.mark.usefixtures("working_directory")


def list_arrays(path):
    return [(array["name"], array["shape"], array["dtype"]) for array in run_cli_json(f"info {path}")["arrays"]]


@pytest.mark.parametrize("format", FORMATS)
def test_every_array_is_listed(format):
    save_arrays(path := f"m.{format}", {"a": np.ones((2, 3), "f4"), "b": np.ones((4, 1), bool)})
    expected = f"{path}: {format}, 2 arrays\n  a: 2x3 float32\n  b: 4x1 bool\n"
    assert run_cli(f"info {path}").stdout == expected
    assert run_cli("info -", stdin=Path(path).read_bytes()).stdout == expected.replace(path, "-")
    assert list_arrays(path) == [("a", [2, 3], "float32"), ("b", [4, 1], "bool")]
    assert run_cli_json(f"info {path}:a")["max"] == 1
    Path(path).write_bytes(Path(path).read_bytes()[:-4])
    assert "truncated" in run_cli_json(f"info {path}", 1)["error"]


@pytest.mark.parametrize("format", FORMATS)
def test_single_array_listing_includes_value_range(format):
    save_arrays(f"m.{format}", {"w": np.int16([[1, 5]])})
    record = run_cli_json(f"info m.{format}")
    assert (record["shape"], record["dtype"], record["min"], record["max"]) == ([1, 2], "int16", 1, 5)
    assert record["arrays"] == [{"name": "w", "shape": [1, 2], "dtype": "int16"}]


def test_non_numpy_dtypes_are_listed():
    write_tensors("m.safetensors", {"q": ("BF16", [1], bytes(2)), "k": ("F8_E4M3", [2], bytes(2))}, {"format": "pt"})
    assert list_arrays("m.safetensors") == [("q", [1], "bfloat16"), ("k", [2], "float8_e4m3")]
    np.savez("m.npz", objects=np.array([{}], object), scalar=np.float32(1))
    assert list_arrays("m.npz") == [("objects", [1], "object"), ("scalar", [], "float32")]


@pytest.mark.parametrize("version", ["4", "5"])
def test_matlab_classes_are_listed(version):
    huge = scipy.sparse.coo_array(([1.0], ([0], [0])), (10**9, 9))
    scipy.io.savemat("m.mat", {"text": "hello", "s": huge, "z": np.eye(2) * 1j}, format=version)
    assert list_arrays("m.mat") == [("text", [1, 5], "char"), ("s", [10**9, 9], "float64"), ("z", [2, 2], "complex128")]


def test_sparse_npz_is_listed_as_one_matrix():
    scipy.sparse.save_npz("s.npz", scipy.sparse.eye_array(3).tocsr())
    assert run_cli_json("info s.npz")["shape"] == [3, 3]
