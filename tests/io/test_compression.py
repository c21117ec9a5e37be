"""Tests gzip, bzip2 and xz, and the decompression limits."""

import bz2
import gzip
import io
import lzma
import zipfile
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from support import load_array, run_cli

from cudatool.core.errors import InputError
from cudatool.io import resource_limits

pytestmark = pytest.mark.usefixtures("working_directory")
CODECS = {"gz": gzip, "bz2": bz2, "xz": lzma}
parametrize_codecs = pytest.mark.parametrize(("suffix", "codec"), CODECS.items())


def encode_npy_header(shape, descr="<f8"):
    np.lib.format.write_array_header_1_0(
        header := io.BytesIO(), {"descr": descr, "fortran_order": False, "shape": shape}
    )
    return header.getvalue()


@parametrize_codecs
def test_batch_reads_and_writes_compressed_text(suffix, codec):
    Path("in").mkdir()
    Path(f"in/a.csv.{suffix.upper()}").write_bytes(codec.compress(b"1,2\n3,4\n"))
    stderr = run_cli(f"transpose --out-dir out in --format tsv.{suffix} --compression 0").stderr
    assert "no effect" not in stderr
    assert codec.decompress(Path(f"out/a.tsv.{suffix}").read_bytes()) == b"1\t3\n2\t4\n"


@parametrize_codecs
def test_compressed_binary_formats_are_read(suffix, codec):
    np.save("a.npy", np.eye(2))
    np.savez("a.npz", np.eye(2))
    scipy.io.savemat("a.mat", {"a": np.eye(2)}, format="4")
    for name in ("a.npy", "a.npz", "a.mat"):
        Path(f"{name}.{suffix}").write_bytes(codec.compress(Path(name).read_bytes()))
        assert load_array(f"{name}.{suffix}").tolist() == [[1, 0], [0, 1]]


@parametrize_codecs
def test_concatenated_streams_are_all_decoded(suffix, codec):
    first, second = codec.compress(b"1,2\n"), codec.compress(b"3,4\n")
    Path("in").write_bytes(first + bytes(4) + second + bytes(8))
    assert load_array("in").tolist() == [[1, 2], [3, 4]]
    for damaged in (b"?" + second[1:], second[:-5]):
        Path("in").write_bytes(first + damaged)
        assert "truncated" in run_cli("transpose in", status=1).stderr


@parametrize_codecs
def test_decompression_bomb_is_rejected(suffix, codec):
    Path("in").write_bytes(codec.compress(b"0,0,0,0\n" * 2**17) * 4096)
    assert "limit of 64 MiB" in run_cli("transpose in", status=1).stderr
    Path("in").write_bytes(codec.compress(encode_npy_header((2**15, 2**13)) + bytes(2**20)))
    assert "limit of 512 MiB" in run_cli("transpose in", status=1).stderr
    Path("in").write_bytes(codec.compress(codec.compress(b"1")))
    assert "compressed twice" in run_cli("transpose in", status=1).stderr


def test_npy_with_declared_size_may_exceed_stream_limit():
    Path("in.npy.gz").write_bytes(
        gzip.compress(encode_npy_header((80, 2**20), "|u1")) + gzip.compress(bytes(2**20)) * 80
    )
    assert load_array("in.npy.gz").shape == (80, 2**20)


SAVERS = {
    "a.npz": np.savez_compressed,
    "a.mat": lambda name, a: scipy.io.savemat(name, {"a": a}, do_compression=True),
    "s.npz": lambda name, a: scipy.sparse.save_npz(name, scipy.sparse.coo_array(a)),
    "s.mat": lambda name, a: scipy.io.savemat(name, {"a": scipy.sparse.csc_array(a)}),
    "4.mat": lambda name, a: scipy.io.savemat(name, {"a": scipy.sparse.csc_array(a)}, format="4"),
    "s.mtx": lambda name, a: scipy.io.mmwrite(name, scipy.sparse.coo_array(a)),
}


@pytest.mark.parametrize("name", SAVERS)
def test_environment_variable_raises_decompression_limit(name, monkeypatch):
    for limit in (resource_limits.ARRAY_LIMIT, resource_limits.SPARSE_LIMIT):
        monkeypatch.setitem(vars(limit), "min_bytes", 2**20)
    SAVERS[name](name, np.zeros((2**16, 8)))
    with pytest.raises(InputError, match="CUDATOOL_MAX_UNPACKED_MIB"):
        load_array(name)
    monkeypatch.setenv("CUDATOOL_MAX_UNPACKED_MIB", "4")
    assert load_array(name).shape == (2**16, 8)
    monkeypatch.setenv("CUDATOOL_MAX_UNPACKED_MIB", "lots")
    assert "number of MiB" in run_cli(f"transpose {name}", status=2).stderr


@pytest.mark.parametrize(
    ("shape", "descr", "message"),
    [
        ((10**9, 10**9), "|V0", "holds no values"),
        ((10**9, 10**9), "<U0", "holds no values"),
        ((10**17, 0), "<f8", "it is empty"),
        ((-1, 2), "<f8", "damaged"),
    ],
)
def test_invalid_zero_byte_shape_is_rejected(shape, descr, message):
    Path("in.npy").write_bytes(content := encode_npy_header(shape, descr) + bytes(16))
    with zipfile.ZipFile("in.npz", "w") as archive:
        archive.writestr("a.npy", content)
    for name in ("in.npy", "in.npz"):
        assert message in run_cli(f"transpose {name} out.npy", status=1).stderr
