"""Tests raw binary and .safetensors files."""

import json
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from support import assert_arrays_equal, generate_random_array, load_array, run_cli

import cudatool
from cudatool.core.arrays import REAL_TYPES

pytestmark = pytest.mark.usefixtures("working_directory")


def write_tensor(entry, content, index_bytes=128):
    index = json.dumps({"x": entry}).encode().ljust(index_bytes)
    Path("a.safetensors").write_bytes(len(index).to_bytes(8, "little") + index + content)


@pytest.mark.parametrize("dtype", REAL_TYPES)
@pytest.mark.parametrize("shape", [(), (0, 3), (3, 4, 5)], ids=str)
def test_safetensors_round_trips_with_reference_library(dtype, shape):
    values = generate_random_array(shape, dtype)
    save_file({"model.weight": values, "other": np.ones(3)}, "a.safetensors", {"format": "pt"})
    assert_arrays_equal(cudatool.read("a.safetensors:model.weight"), values)
    cudatool.write("b.safetensors", values.astype(values.dtype.newbyteorder()))
    assert_arrays_equal(load_file("b.safetensors")["arr_0"], values)


def test_matmul_reads_both_operands_from_one_container():
    items, query = generate_random_array((3000, 400), "f4"), generate_random_array((2, 400), "f4", 1)
    save_file({"items": items, "query": query}, "e.safetensors")
    assert "pick one of items, query" in run_cli("matmul e.safetensors e.safetensors", 1).stderr
    run_cli("matmul e.safetensors:query e.safetensors:items scores.npy --transpose-b")
    np.testing.assert_allclose(np.load("scores.npy"), query @ items.T, atol=1e-4)
    assert "other arrays" in run_cli("transpose e.safetensors:query e.safetensors", 1).stderr


@pytest.mark.parametrize("index_bytes", [128, 0x280, 0x8B1F], ids=["default", "pickle signature", "gzip signature"])
def test_bfloat16_is_read_as_float32(index_bytes):
    write_tensor({"dtype": "BF16", "shape": [3], "data_offsets": [0, 6]}, b"\x80\x3f\x49\xc0\x80\x7f", index_bytes)
    assert_arrays_equal(load_array("a.safetensors"), np.float32([1, -3.140625, np.inf]))


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"dtype": "F8_E4M3", "shape": [4], "data_offsets": [0, 4]}, "F8_E4M3"),
        ({"dtype": "F32", "shape": [2], "data_offsets": [0, 4]}, "damaged"),
        ({"dtype": "F32", "shape": [2**40], "data_offsets": [0, 2**42]}, "truncated"),
        ({"dtype": "F32"}, "damaged"),
    ],
)
def test_invalid_tensor_entries_are_rejected(entry, message):
    write_tensor(entry, bytes(4))
    with pytest.raises(cudatool.InputError, match=message):
        load_array("a.safetensors")


def test_raw_description_overrides_format_detection():
    Path("a.bin").write_bytes(b"\x1f\x8b\x00\x01")  # the gzip signature
    assert_arrays_equal(cudatool.read("a.bin:uint8:2x2"), np.uint8([[31, 139], [0, 1]]))
    assert_arrays_equal(cudatool.read("a.bin:>u2:2"), np.uint16([0x1F8B, 1]))
    assert run_cli("convert -- -:int16:2", stdin=b"\x01\x00\xff\xff").stdout == "1\n-1\n"
    cudatool.write("b.raw", np.asfortranarray(np.arange(6, dtype=">i4").reshape(2, 3)))
    assert np.fromfile("b.raw", "i4").tolist() == [*range(6)]


def test_raw_binary_errors_name_the_cause():
    np.ones(6, "f4").tofile("a.bin")
    assert "it has 24 bytes, but 2x3 float64 needs 48" in run_cli("convert a.bin:float64:2x3", 1).stderr
    assert "a.bin:float32:512x512" in run_cli("convert a.bin", 1).stderr
    assert "'real' in FILE:DTYPE:SHAPE" in run_cli("convert a.bin:real:6", 2).stderr
