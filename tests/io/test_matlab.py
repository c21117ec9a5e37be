"""Tests the .mat reader and writer."""

import io
import struct
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from containers import encode_element, encode_mat, encode_variable
from support import generate_random_array, load_array, run_cli

from cudatool.core.errors import InputError, OutputError
from cudatool.io.arrays.matlab import write_mat

pytestmark = pytest.mark.usefixtures("working_directory")


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i8", "f4", "f8", "c8", "c16"])
@pytest.mark.parametrize("is_compressed", [False, True])
def test_scipy_output_is_read(dtype, is_compressed):
    for shape in [(1, 1), (3, 5), (2, 3, 4), (0, 3), (70, 90)]:
        Path("in.mat").write_bytes(
            encode_mat({"a": (array := generate_random_array(shape, dtype))}, do_compression=is_compressed)
        )
        np.testing.assert_array_equal(load_array("in.mat"), array, strict=True)
        assert load_array("in.mat").flags.writeable


def test_big_endian_doubles_stored_as_int16_are_read():
    values = encode_element(3, np.array([1, -2, 3, 4], ">i2").tobytes(), ">")
    Path("in.mat").write_bytes(
        b"MATLAB 5.0".ljust(124) + b"\1\0MI" + encode_variable(6, b"a", (2, 2), values, order=">")
    )
    np.testing.assert_array_equal(load_array("in.mat"), np.array([[1.0, 3], [-2, 4]]), strict=True)


def test_non_numeric_variables_are_skipped():
    object_variable = encode_variable(17, b"when", (), encode_element(1, b"MCOS"), encode_element(1, b"datetime"))
    subsystem_data = encode_variable(9, b"", (1, 8), encode_element(2, bytes(8)))
    content = encode_mat({"note": "text", "a": np.eye(2), "s": {"field": 1}})
    Path("in.mat").write_bytes(content[:128] + object_variable + content[128:] + subsystem_data)
    result = run_cli("transpose in.mat -")
    assert (result.stdout, "warning" in result.stderr) == ("1.0,0.0\n0.0,1.0\n", False)
    assert load_array("in.mat:a").tolist() == [[1, 0], [0, 1]]
    assert "when is a MATLAB object" in run_cli("transpose in.mat:when", status=1).stderr
    assert "would lose other variables" in run_cli("transpose in.mat in.mat", status=1).stderr


def test_damage_in_another_variable_is_a_warning():
    content = encode_mat({"a": np.eye(2)})
    Path("in.mat").write_bytes(content[:128] + encode_element(15, b"no zlib!") + content[128:])
    assert "warning: in.mat: a was read, but" in run_cli("transpose in.mat:a -").stderr
    assert "damaged" in run_cli("transpose in.mat:b", status=1).stderr


def test_invalid_checksum_is_an_error():
    content = encode_mat({"a": generate_random_array((99, 99), "f8")}, do_compression=True)
    Path("in.mat").write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    assert "damaged" in run_cli("transpose in.mat", status=1).stderr


@pytest.mark.parametrize("options", [{}, {"do_compression": True}, {"format": "4"}])
@pytest.mark.parametrize("create_matrix", [np.asarray, scipy.sparse.csc_array])
def test_corrupted_byte_yields_array_or_input_error(create_matrix, options):
    content = encode_mat({"a": create_matrix(np.eye(3) * (1 + 2j))}, **options)
    for offset in range(0 if "format" in options else 128, len(content)):
        Path("in.mat").write_bytes(content[:offset])
        if offset > 20:
            with pytest.raises(InputError):
                load_array("in.mat")
        for byte in (b"\0", b"\x13", b"\xff"):
            Path("in.mat").write_bytes(content[:offset] + byte + content[offset + 1 :])
            with suppress(InputError):
                assert load_array("in.mat").dtype.kind in "biufc"


@pytest.mark.parametrize(("dtype", "count"), [("u1", 2**31), ("f8", 2**28), ("f2", 2**28)])
def test_variable_of_2_gib_is_rejected(dtype, count):
    with pytest.raises(OutputError, match="2 GiB"):
        write_mat(io.BytesIO(), np.broadcast_to(np.zeros((), dtype), (2, count // 2)))


def test_complex_int64_is_not_rounded():
    header = encode_mat({})
    for real, is_exact in ((2**53, True), (2**53 + 1, False)):
        parts = (encode_element(12, struct.pack("<q", value)) for value in (real, 1))
        Path("in.mat").write_bytes(header + encode_variable(0x80E, b"z", (1, 1), *parts))
        assert ("would round" in run_cli("transpose in.mat -", int(not is_exact)).stderr) != is_exact
