"""Tests byte order, dtype names, and values at the limits of each dtype."""

import numpy as np
import pytest
import scipy.io
from containers import load_arrays
from support import assert_arrays_equal, generate_random_array, load_array, run_cli

import cudatool
from cudatool.core.arrays import NUMBER_TYPES

pytestmark = pytest.mark.usefixtures("working_directory")


@pytest.mark.parametrize("dtype", [">f4", ">i2", ">c8", "<f8"])
@pytest.mark.parametrize("command", ["convert a.npy", "transpose a.npy", "add a.npy 1", "gen --size 3x4"])
def test_the_byte_order_of_dtype_is_written(command, dtype):
    np.save("a.npy", np.arange(12).reshape(3, 4))
    run_cli(f"{command} native.npy --dtype {np.dtype(dtype).name}")
    expected = np.load("native.npy").astype(dtype)
    for output in ("out.bin", "out.npy", "out.npz", "out.npz:named"):
        run_cli(f"{command} {output} --dtype {dtype}")
    assert_arrays_equal(np.fromfile("out.bin", dtype).reshape(expected.shape), expected)
    for array in (np.load("out.npy"), *load_arrays("out.npz").values()):
        assert_arrays_equal(array, expected)


@pytest.mark.parametrize("output", ["out.mat", "out.safetensors", "out.csv", "out.mtx"])
def test_byte_order_is_ignored_for_fixed_order_formats(output):
    np.save("a.npy", values := generate_random_array((2, 3), "f4"))
    assert "no effect" in run_cli(f"convert a.npy {output} --dtype >f4").stderr
    np.testing.assert_array_equal(load_array(output), values)


@pytest.mark.parametrize("name", ["half", "single", "double", "short", "long", "uint", "intc", "complex", "f4"])
def test_dtype_option_and_raw_description_agree(name):
    np.save("a.npy", np.arange(6))
    run_cli(f"convert a.npy a.bin --dtype {name}")
    assert_arrays_equal(cudatool.read(f"a.bin:{name}:6"), np.arange(6).astype(name))


@pytest.mark.parametrize("builtin", [float, int])
def test_ambiguous_type_names_are_refused(builtin):
    name = builtin.__name__
    assert f"use {name}32 or {name}64" in run_cli(f"gen a.bin --size 6 --dtype {name}", 2).stderr
    np.arange(6, dtype=f"{name}32").tofile("a.bin")
    assert_arrays_equal(cudatool.read(f"a.bin:{name}:6", dtype=builtin), np.arange(6, dtype=f"{name}64"))


@pytest.mark.parametrize("format", ["mat", "mtx", "npz"])
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("dtype", NUMBER_TYPES)
def test_extreme_values_are_exact(format, order, dtype):
    limits = np.iinfo(dtype) if "int" in dtype else np.finfo(dtype)
    values = generate_random_array((3, 4), dtype)
    values[0, :3] = limits.min, limits.max, getattr(limits, "smallest_subnormal", 1)
    cudatool.write(path := f"a.{format}", values.astype(values.dtype.newbyteorder(order)))
    (reference,) = [scipy.io.mmread(path)] if format == "mtx" else load_arrays(path).values()
    assert reference.tolist() == load_array(path).tolist() == values.tolist()


@pytest.mark.parametrize("dtype", ["int64", "uint64", "float64", "complex128"])
def test_empty_mtx_preserves_dtype(dtype):
    cudatool.write("a.mtx", np.zeros((0, 3), dtype))
    assert_arrays_equal(load_array("a.mtx"), np.zeros((0, 3), dtype))


def test_mat_refuses_to_round_long_double():
    with pytest.raises(cudatool.OutputError, match="64 bits"):
        cudatool.write("a.mat", np.ones(2, np.longdouble) / 3)
