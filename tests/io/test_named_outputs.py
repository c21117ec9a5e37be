"""Tests that OUT:NAME writes one array of a container and preserves the others."""

import io
import json
import os
import struct
import tracemalloc
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from containers import (
    FORMATS,
    encode_element,
    encode_mat,
    encode_variable,
    load_arrays,
    read_tensors,
    save_arrays,
    write_tensors,
)
from safetensors import safe_open
from support import assert_arrays_equal, generate_random_array, load_array, run_cli, run_cli_subprocess

import cudatool

pytestmark = pytest.mark.usefixtures("working_directory")
A, B = generate_random_array((2, 3), "f4"), generate_random_array((3, 2), "i4")


@pytest.mark.parametrize("format", FORMATS)
def test_every_command_adds_or_replaces_one_array(format):
    path = f"m.{format}"
    np.save("a.npy", A)
    run_cli(f"convert a.npy {path}:a")
    run_cli(f"gen {path}:generated --size 4x5")
    cudatool.write(f"{path}:b", B)
    assert "replaced" not in run_cli(f"transpose {path}:a {path}:t").stderr
    assert f"replaced {path}:a" in run_cli(f"increment {path}:a {path}:a").stderr
    arrays = load_arrays(path)
    assert arrays.pop("generated").shape == (4, 5)
    np.testing.assert_equal(arrays, {"a": A + 1, "b": B, "t": A.T})
    assert sorted(entry.name for entry in Path().iterdir()) == ["a.npy", path]


@pytest.mark.parametrize("format", FORMATS)
def test_launch_saves_several_arrays_to_one_file(format):
    path = f"m.{format}"
    save_arrays(path, {"x": A, "b": B})
    Path("k.cu").write_text("__global__ void k(float *x, float *y) { y[threadIdx.x] = x[threadIdx.x] *= 2; }")
    launch = f"launch k.cu x={path}:x y=zeros:2x3 --grid 1 --block 6 --device sim"
    run_cli(f"{launch} --save x={path}:x --save y={path}:y")
    np.testing.assert_equal(load_arrays(path), {"x": 2 * A, "y": 2 * A, "b": B})
    assert "is both" in run_cli(f"{launch} --save x={path}:x --save y={path}:x", 2).stderr
    assert "is both" in run_cli(f"{launch} --save x={path}:x --save y={path}", 2).stderr
    assert "would lose other arrays" in run_cli(f"{launch} --save x={path}", 1).stderr


@pytest.mark.parametrize("format", FORMATS)
def test_concurrent_writers_preserve_all_arrays(format):
    def write_array(index):
        if index < 3:
            assert run_cli_subprocess(f"gen m.{format}:v{index} --size 50x50").returncode == 0
        for _ in range(5 * (index >= 3)):
            cudatool.write(f"m.{format}:v{index}", A)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write_array, range(30)))
    assert set(load_arrays(f"m.{format}")) == {f"v{index}" for index in range(30)}
    assert not list(Path().glob(".*"))


@pytest.mark.parametrize("format", FORMATS)
def test_other_arrays_are_streamed(format):
    save_arrays(f"m.{format}", {"large": np.zeros((4096, 1024)), "a": A})
    cudatool.write(f"m.{format}:a", B)  # imports the writer
    tracemalloc.start()
    cudatool.write(f"m.{format}:a", A)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 8 << 20


@pytest.mark.parametrize("format", FORMATS)
def test_no_clobber_applies_to_the_name(format):
    save_arrays(f"m.{format}", {"a": A})
    run_cli(f"gen m.{format}:b --size 2x2 --no-clobber")
    assert f"m.{format}:a exists" in run_cli(f"gen m.{format}:a --size 2x2 --no-clobber", 1).stderr
    np.testing.assert_array_equal(load_arrays(f"m.{format}")["a"], A)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("damage", ["truncated", "text", "npy", "spreadsheet"])
def test_damaged_file_or_wrong_format_is_rejected(format, damage):
    save_arrays(path := f"m.{format}", {"a": A, "b": B})
    if damage == "spreadsheet":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("xl/workbook.xml", "")
    else:
        np.save(npy := io.BytesIO(), A)
        contents = {"truncated": Path(path).read_bytes()[:-9], "text": b"1,2\n", "npy": npy.getvalue()}
        Path(path).write_bytes(contents[damage])
    before = Path(path).read_bytes()
    assert "cannot update the existing file" in run_cli(f"gen {path}:c --size 2x2", 1).stderr
    assert Path(path).read_bytes() == before


def test_sparse_npz_and_fifo_are_rejected():
    scipy.sparse.save_npz("s.npz", scipy.sparse.eye_array(3).tocsr())
    assert "sparse" in run_cli("gen s.npz:data --size 3", 1).stderr
    os.mkfifo("pipe.npz")
    assert "regular file" in run_cli("gen pipe.npz:a --size 3", 1).stderr


@pytest.mark.parametrize("format", FORMATS)
def test_failed_write_leaves_file_unchanged(format):
    save_arrays(path := f"m.{format}", {"a": A})
    before = Path(path).read_bytes()
    with pytest.raises(cudatool.OutputError):
        cudatool.write(f"{path}:b", np.array([{}], object))
    assert (Path(path).read_bytes(), list(Path().glob(".*"))) == (before, [])


@pytest.mark.parametrize(
    "argument",
    [
        *(f"m.mat:{name}" for name in ("1a", "_a", "a.b", "a/b", "é", "end", "a" * 64)),
        *(f"m.npz:{name}" for name in ("", "/a", "../a", "a//b", "a\\b", "a.npy", "a\nb", "float32:2x3")),
        "m.safetensors:__metadata__",
        "m.npy:a",
    ],
)
def test_invalid_names_are_refused_before_reading(argument):
    assert "missing.npy" not in run_cli(["transpose", "missing.npy", argument], 2).stderr
    assert not list(Path().iterdir())


@pytest.mark.parametrize("format", ["npz", "safetensors"])
@pytest.mark.parametrize("name", ["layers.0.weight", "dense/kernel:0", "a:b:c", "w.bin", "xl/w", "é", "0"])
def test_unusual_names_round_trip(format, name):
    cudatool.write(f"m.{format}:{name}", A)
    assert list(load_arrays(f"m.{format}")) == [name]
    assert_arrays_equal(cudatool.read(f"m.{format}:{name}"), A)


def test_colon_in_directory_name_is_not_a_separator():
    Path("run.npz:1").mkdir()
    cudatool.write("run.npz:1/m.npz:a", A)
    assert_arrays_equal(np.load("run.npz:1/m.npz")["a"], A)


def test_timings_log_must_differ_from_container():
    np.save("a.npy", A)
    assert "is both" in run_cli("transpose a.npy m.npz:a --timings m.npz", 2).stderr


def test_update_preserves_symlink_and_permissions():
    np.savez("real.npz", a=A)
    Path("real.npz").chmod(0o640)
    Path("link.npz").symlink_to("real.npz")
    cudatool.write("link.npz:b", B)
    assert (list(np.load("real.npz")), Path("real.npz").stat().st_mode & 0o777) == (["a", "b"], 0o640)


def test_npz_members_are_copied_without_recompression():
    np.save(npy := io.BytesIO(), A)
    with zipfile.ZipFile("m.npz", "w") as archive:
        archive.comment = b"run 7"
        archive.writestr("a.npy", npy.getvalue(), zipfile.ZIP_BZIP2)
        archive.getinfo("a.npy").comment = b"weights"
        archive.writestr("notes_X.txt", "text " * 99, zipfile.ZIP_DEFLATED, 0)
        archive.writestr("z.npy", npy.getvalue(), zipfile.ZIP_LZMA)
        start, end = archive.getinfo("notes_X.txt").header_offset, archive.start_dir
    before = Path("m.npz").read_bytes().replace(b"notes_X", b"notes_\x82")  # a name that is not UTF-8
    Path("m.npz").write_bytes(before)
    cudatool.write("m.npz:a", B)
    cudatool.write("m.npz:new", B)
    assert before[start:end] in Path("m.npz").read_bytes()
    assert Path("m.npz").read_bytes().count(b"notes_\x82") == 2
    with zipfile.ZipFile("m.npz") as archive:
        assert (archive.testzip(), archive.comment, archive.getinfo("a.npy").comment) == (None, b"run 7", b"weights")
        assert [(member.filename, member.compress_type) for member in archive.infolist()] == [
            ("a.npy", zipfile.ZIP_BZIP2),
            ("notes_é.txt", zipfile.ZIP_DEFLATED),
            ("z.npy", zipfile.ZIP_LZMA),
            ("new.npy", zipfile.ZIP_DEFLATED),
        ]
    assert_arrays_equal(np.load("m.npz")["a"], B)


def test_safetensors_update_preserves_metadata_order_and_unsupported_dtypes():
    tensors = {"w": ("F32", [1], bytes(4)), "half": ("BF16", [2], b"\x80\x3f\x49\xc0"), "a": ("F8_E4M3", [4], b"1234")}
    write_tensors("m.safetensors", tensors, {"format": "pt", "note": "é"})
    cudatool.write("m.safetensors:w", A)
    assert list(read_tensors("m.safetensors").items()) == list((tensors | {"w": ("F32", [2, 3], A.tobytes())}).items())
    with safe_open("m.safetensors", "numpy") as file:
        assert (file.metadata(), file.offset_keys()) == ({"format": "pt", "note": "é"}, ["w", "half", "a"])


def test_safetensors_update_preserves_alignment():
    save_arrays("m.safetensors", {"a": np.ones(2), "b": A})
    cudatool.write("m.safetensors:a", np.ones(3, "u1"))
    cudatool.write("m.safetensors:c", np.ones(3))
    content = Path("m.safetensors").read_bytes()
    index = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    assert {name: entry["data_offsets"][0] for name, entry in index.items()} == {"c": 0, "b": 24, "a": 48}
    assert_arrays_equal(load_arrays("m.safetensors")["b"], A)


@pytest.mark.parametrize("is_compressed", [False, True])
def test_mat_update_preserves_other_classes_and_compression(is_compressed):
    others = {"text": "hello", "s": {"field": 1}, "c": np.array([[1, "x"]], object), "sp": scipy.sparse.eye(2).tocsc()}
    content = encode_mat({"a": A} | others, do_compression=is_compressed)
    Path("m.mat").write_bytes(content)
    cudatool.write("m.mat:a", B)
    cudatool.write("m.mat:zeros", np.zeros((99, 99)))
    updated = Path("m.mat").read_bytes()
    assert updated[:128] == content[:128]
    assert encode_mat(others, do_compression=is_compressed)[128:] in updated
    assert (len(updated) < 9999) == is_compressed
    assert [name for name, *_ in scipy.io.whosmat("m.mat")] == ["a", *others, "zeros"]
    np.testing.assert_array_equal(scipy.io.loadmat("m.mat", variable_names=["a"])["a"], B, strict=True)


@pytest.mark.parametrize(("order", "mark"), [("<", b"\0\1IM"), (">", b"\1\0MI")])
def test_mat_update_preserves_globals_byte_order_and_subsystem_data(order, mark):
    global_variable = encode_variable(0x406, b"g", (1, 1), encode_element(2, b"\7", order), order=order)
    subsystem = encode_variable(9, b"", (1, 8), encode_element(2, b"objects!", order), order=order)
    header = b"MATLAB 5.0".ljust(116) + struct.pack(f"{order}Q", 128 + len(global_variable)) + mark
    Path("m.mat").write_bytes(header + global_variable + subsystem)
    run_cli("increment m.mat m.mat")
    cudatool.write("m.mat:z", A * 1j)
    content, loaded = Path("m.mat").read_bytes(), scipy.io.loadmat("m.mat")
    assert content[struct.unpack_from(f"{order}Q", content, 116)[0] :] == subsystem
    assert (loaded["__globals__"], loaded["g"].tolist()) == (["g"], [[8]])
    np.testing.assert_array_equal(loaded["z"], A * 1j)


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u4", "f2", "f4", "f8", "c8"])
def test_mat_update_preserves_version_4(dtype):
    Path("m.mat").write_bytes(before := encode_mat({"a": np.eye(2), "text": "hello"}, format="4"))
    cudatool.write("m.mat:b", values := generate_random_array((2, 3), dtype))
    assert Path("m.mat").read_bytes().startswith(before)
    assert scipy.io.loadmat("m.mat")["b"].tolist() == load_array("m.mat:b").tolist() == values.tolist()


@pytest.mark.parametrize("values", [np.ones((2, 2, 2)), np.int64([2**53 + 1]), np.uint64([2**64 - 1])])
def test_version_4_mat_rejects_unrepresentable_arrays(values):
    scipy.io.savemat("m.mat", {"a": np.eye(2)}, format="4")
    with pytest.raises(cudatool.OutputError, match="version 4"):
        cudatool.write("m.mat:b", values)
