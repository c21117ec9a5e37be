"""Tests that overwriting an input array file preserves its other content, or requires --force."""

import gzip
import io
import shlex
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from containers import FORMATS, load_arrays, read_tensors, save_arrays, write_tensors
from PIL import Image
from safetensors import safe_open
from safetensors.numpy import save_file
from support import COMMAND, assert_arrays_equal, create_environment, generate_random_array, load_array, run_cli

pytestmark = pytest.mark.usefixtures("working_directory")
A, B = generate_random_array((2, 3), "f4"), generate_random_array((3, 2), "i4")


def assert_requires_force(command, path, message):
    before = Path(path).read_bytes()
    error = run_cli(command, 1).stderr
    assert (message in error, "--force" in error, Path(path).read_bytes()) == (True, True, before), error
    run_cli(f"{command} --force")
    assert Path(path).read_bytes() != before


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    "arguments", ["{0} {0}", "{0}:w {0}", "{0} {0}:w", "{0} {0} --force", "{0} --out-dir . --force"]
)
def test_array_name_is_preserved(format, arguments):
    save_arrays(path := f"m.{format}", {"w": A})
    run_cli(f"increment {arguments.format(path)}")
    np.testing.assert_equal(load_arrays(path), {"w": A + 1})


@pytest.mark.parametrize("format", FORMATS)
def test_dropping_other_arrays_requires_force(format):
    save_arrays(path := f"m.{format}", {"w": A, "b": B})
    assert_requires_force(f"increment {path}:w {path}", path, f"write {path}:w")
    np.testing.assert_equal(load_arrays(path), {"w": A + 1})


@pytest.mark.parametrize("format", FORMATS)
def test_in_place_batch_preserves_other_arrays(format):
    save_arrays(path := f"m.{format}", {"w": A, "b": B})
    run_cli(f"increment {path}:w --out-dir . --force")
    np.testing.assert_equal(load_arrays(path), {"w": A + 1, "b": B})


@pytest.mark.parametrize("format", FORMATS)
def test_output_that_is_not_an_input_is_replaced(format):
    save_arrays(path := f"m.{format}", {"w": A, "b": B})
    np.save("a.npy", A)
    assert f"replaced {path}" in run_cli(f"increment a.npy {path}").stderr
    assert list(load_arrays(path)) == ["result" if format == "mat" else "arr_0"]


@pytest.mark.parametrize("others", [{}, {"b": B}])
def test_compression_is_preserved(others):
    np.savez_compressed("m.npz", w=np.zeros((99, 99)), **others)
    scipy.io.savemat("m.mat", {"w": np.zeros((99, 99)), **others}, do_compression=True)
    for path in ("m.npz", "m.mat"):
        run_cli(f"increment {path}:w {path}" + " --force" * bool(others))
        assert Path(path).stat().st_size < 9999
        np.testing.assert_array_equal(load_arrays(path)["w"], np.ones((99, 99)))


def test_metadata_and_the_logical_class_are_preserved():
    save_file({"w": A}, "m.safetensors", {"format": "pt"})
    np.savez("m.npz", w=A)
    with zipfile.ZipFile("m.npz", "a") as archive:
        archive.comment = b"run 7"
    scipy.io.savemat("m.mat", {"mask": A > 0})
    for format in FORMATS:
        run_cli(f"transpose m.{format} m.{format}")
    with safe_open("m.safetensors", "numpy") as tensors, zipfile.ZipFile("m.npz") as archive:
        assert (tensors.metadata(), archive.comment) == ({"format": "pt"}, b"run 7")
    assert scipy.io.whosmat("m.mat") == [("mask", (3, 2), "logical")]


@pytest.mark.parametrize("output", ["m.safetensors", "m.safetensors:q"])
def test_bfloat16_is_stored_back_only_if_exact(output):
    write_tensors("m.safetensors", {"q": ("BF16", [1, 2], b"\x80\x3f\x00\x40")})
    run_cli(f"multiply m.safetensors:q 2 {output}")
    assert read_tensors("m.safetensors") == {"q": ("BF16", [1, 2], b"\x00\x40\x80\x40")}
    assert_requires_force(f"add m.safetensors:q 0.001 {output}", "m.safetensors", "bfloat16")
    assert_arrays_equal(load_arrays("m.safetensors")["q"], np.float32([[2, 4]]) + np.float32(0.001))


def test_explicit_dtype_widens_bfloat16():
    write_tensors("m.safetensors", {"q": ("BF16", [1], b"\x80\x3f")})
    run_cli("convert m.safetensors m.safetensors --dtype float32")
    assert_arrays_equal(load_arrays("m.safetensors")["q"], np.float32([1]))


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "dia", "bsr"])
def test_sparse_npz_requires_force(layout):
    scipy.sparse.save_npz("s.npz", scipy.sparse.eye_array(3).asformat(layout))
    assert_requires_force("transpose s.npz s.npz", "s.npz", "sparse")
    assert_arrays_equal(load_array("s.npz"), np.eye(3))


@pytest.mark.parametrize("version", ["4", "5"])
@pytest.mark.parametrize("output", ["s.mat", "s.mat:s"])
def test_sparse_mat_requires_force(version, output):
    scipy.io.savemat("s.mat", {"s": scipy.sparse.eye_array(3).tocsc()}, format=version)
    assert_requires_force(f"transpose s.mat {output}", "s.mat", "sparse")
    np.testing.assert_equal(load_arrays("s.mat"), {"s": np.eye(3)})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("coordinate real general\n1 1 1\n1 1 2", "sparse"),
        ("coordinate pattern general\n1 1 1\n1 1", "pattern"),
        ("array real symmetric\n2 2\n1\n2\n3", "symmetric"),
        ("array real general\n% one comment\n1 1\n2", "comments"),
        ("array real general\n% empty\n0 3", "comments"),
    ],
)
def test_matrix_market_storage_requires_force(text, message):
    Path("m.mtx").write_text(f"%%MatrixMarket matrix {text}\n")
    assert_requires_force("transpose m.mtx m.mtx", "m.mtx", message)
    run_cli("transpose m.mtx m.mtx")


def test_trailing_data_requires_force():
    np.save(npy := io.BytesIO(), A)
    Path("a.npy").write_bytes(npy.getvalue() + b"{}")
    assert_requires_force("increment a.npy a.npy", "a.npy", "data after the array")
    for path in (f"m.{format}" for format in FORMATS):
        save_arrays(path, {"w": A})
        Path(path).write_bytes(Path(path).read_bytes() + b"{}")
        assert_requires_force(f"increment {path} {path}", path, "other variables" if "mat" in path else "damaged")


@pytest.mark.parametrize(
    ("path", "content", "message"),
    [
        ("a.csv", gzip.compress(b"1,2\n", mtime=0), "its compression"),
        ("a.csv.xz", gzip.compress(b"1,2\n", mtime=0), "its compression"),
        ("a.npy", b"1,2\n", "its format"),
        ("a.csv", b"1\t2\n", "its format"),
        ("a.txt", b"%%MatrixMarket matrix array real general\n1 1\n2\n", "its format"),
    ],
)
def test_format_mismatch_with_suffix_requires_force(path, content, message):
    Path(path).write_bytes(content)
    assert_requires_force(f"increment {path} {path}", path, message)
    run_cli(f"increment {path} {path}")


@pytest.mark.parametrize("path", ["a.csv", "a.tsv", "a.txt", "a.csv.gz", "a.mtx.xz"])
@pytest.mark.parametrize("size", ["3x1", "1x3", "0x3"])
def test_format_matching_suffix_requires_no_force(path, size):
    run_cli(f"gen {path} --size {size}")
    expected = load_array(path).T
    run_cli(f"transpose {path} {path}")
    np.testing.assert_array_equal(load_array(path), expected)


def test_big_endian_byte_order_is_preserved():
    values = A.astype(">f4")
    values.tofile("a.bin")
    np.save("a.npy", values)
    np.savez("a.npz", w=values)
    for arguments in ("a.bin:>f4:2x3 a.bin", "a.npy a.npy", "a.npz a.npz"):
        run_cli(f"increment {arguments}")
    for result in (np.fromfile("a.bin", ">f4").reshape(2, 3), np.load("a.npz")["w"], np.load("a.npy")):
        assert_arrays_equal(result, (A + 1).astype(">f4"))


def test_redirected_stdin_is_an_input():
    scipy.sparse.save_npz("s.npz", scipy.sparse.eye_array(3).tocsr())
    with Path("s.npz").open("rb") as stdin:
        command = [*COMMAND, *shlex.split("transpose - s.npz")]
        result = subprocess.run(command, stdin=stdin, env=create_environment(), capture_output=True, text=True)
    assert (result.returncode, "sparse" in result.stderr) == (1, True)


def test_launch_preserves_metadata_of_overwritten_image():
    Image.new("L", (2, 1), 7).save("a.png", dpi=(254, 254))
    Path("k.cu").write_text("__global__ void k(unsigned char *x) { x[threadIdx.x] += 1; }")
    run_cli("launch k.cu x=a.png --grid 1 --block 2 --device sim --save x=a.png")
    with Image.open("a.png") as image:
        assert (np.asarray(image).tolist(), image.info["dpi"]) == ([[8, 8]], (254, 254))
