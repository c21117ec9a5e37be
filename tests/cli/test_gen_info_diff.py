"""The `gen`, `info` and `diff` commands."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import load_array, run_cli, run_cli_json

pytestmark = pytest.mark.usefixtures("working_directory")


@pytest.mark.parametrize(
    ("arguments", "shape", "dtype"),
    [
        ("a.npy --size 2x3x4", (2, 3, 4), "f4"),
        ("a.csv --size 5 --dtype int16", (5, 1), "i8"),
        ("a.png --size 20x30", (20, 30, 3), "u1"),
        ("a.png --size 20x30x4 --dtype uint16", (20, 30, 4), "u2"),
        ("a.pgm --size 20x30", (20, 30), "u1"),
    ],
)
def test_gen_output_is_determined_by_seed(arguments, shape, dtype):
    def generate_array(seed):
        run_cli(f"gen {arguments} --seed {seed}")
        return load_array(arguments.split()[0])

    array, same_seed_array, other_seed_array = generate_array(1), generate_array(1), generate_array(2)
    assert (array.shape, array.dtype) == (shape, dtype)
    assert (np.array_equal(array, same_seed_array), np.array_equal(array, other_seed_array)) == (True, False)


def test_info_reports_format_shape_dtype_and_range():
    Path("a.csv").write_text("x,y\n1.5,nan\n-2,inf\n")
    assert run_cli("info a.csv").stdout == "a.csv: csv, 2x2 float64, -2 to 1.5, 1 nan, 1 inf\n"
    record, error_record = map(json.loads, run_cli("info a.csv absent --json", status=1).stdout.splitlines())
    assert [record[key] for key in ("format", "shape", "dtype", "min", "max")] == ["csv", [2, 2], "float64", -2, 1.5]
    assert "No such file" in error_record["error"]


def test_diff_compares_values_across_formats():
    np.save("a.npy", np.float32([1, np.nan, 4]))
    Path("same.csv").write_text("1\nnan\n4\n")
    Path("near.csv").write_text("1\nnan\n4.01\n")
    run_cli("diff a.npy same.csv")
    assert run_cli_json("diff a.npy near.csv", status=3)["first"] == [2]
    for tolerance, status in (("--atol 0.02", 0), ("--atol 0.001", 3), ("--rtol 0.01", 0), ("--rtol 0.001", 3)):
        run_cli(f"diff a.npy near.csv {tolerance}", status)


@pytest.mark.parametrize(
    ("a", "b"),
    [([[1, 2]], [[1], [2]]), ([2**53 + 1], [2.0**53]), ([np.nan], [0.0]), ([np.inf], [1e308]), (["a"], [1])],
)
def test_diff_detects_shape_precision_nonfinite_and_dtype_differences(a, b):
    np.save("a.npy", a)
    np.save("b.npy", b)
    for paths in ("a.npy b.npy", "b.npy a.npy"):
        assert "differ" in run_cli(f"diff {paths} --atol 0.5", status=3).stdout


def test_no_image_reads_palette_indices():
    image = Image.new("P", (2, 2), 1)
    image.putpalette([0, 0, 0, 200, 10, 10])
    image.save("palette.png")
    np.save("indices.npy", np.ones((2, 2), "u1"))
    assert "2x2 uint8, 1 to 1" in run_cli("info palette.png --no-image").stdout
    run_cli("diff palette.png indices.npy --no-image")
    run_cli("diff palette.png indices.npy", 3)
