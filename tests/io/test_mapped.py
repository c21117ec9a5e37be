"""Tests memory-mapped .npy files."""

import errno
import os
import resource
import subprocess
import sys

import numpy as np
import pytest
from support import COMMAND, assert_arrays_equal, create_environment, generate_random_array, run_cli

from cudatool.core.arrays import cast_contiguous, get_file_mapping
from cudatool.core.errors import InputError
from cudatool.io.arrays import mapped, npy
from cudatool.io.document import ReadOptions
from cudatool.io.reader import read_file

pytestmark = pytest.mark.usefixtures("working_directory")
VIEWS = [np.s_[...], np.s_[1:, 2:5], np.s_[..., :3], np.s_[::-2, 3, ::50], np.s_[:, None, 1], np.s_[1, 2, 3, ...]]


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("can_gather", [True, False])
@pytest.mark.parametrize("scratch_bytes", [700, 1 << 20])
def test_strided_views_of_mapped_array_are_read(monkeypatch, order, can_gather, scratch_bytes):
    monkeypatch.setattr(npy, "MIN_MAPPED_BYTES", 1)
    monkeypatch.setattr(mapped, "_SCRATCH_BYTES", scratch_bytes)
    if not can_gather:
        monkeypatch.setattr(mapped, "_try_gather_runs", lambda *_: False)
    np.save("a.npy", array := np.asarray(generate_random_array((41, 37, 130), "f4"), ">f4", order=order))
    mapped_array = read_file("a.npy", ReadOptions(use_mmap=True)).array
    assert get_file_mapping(mapped_array)
    for view in VIEWS:
        for dtype in (array.dtype, np.dtype("f8")):
            assert_arrays_equal(cast_contiguous(mapped_array[view], dtype), np.asarray(array[view], dtype))


TRUNCATING_SCRIPT = """
import os, sys
from cudatool.cli.main import run_and_exit
from cudatool.io.arrays import npy

def map_and_truncate(*arguments, map_array=npy.map_array):
    array = map_array(*arguments)
    os.truncate("a.npy", 5000)
    return array

npy.map_array = map_and_truncate
run_and_exit()
"""


@pytest.mark.parametrize(
    ("order", "arguments"),
    [
        ("C", "transpose a.npy out.npy --device cpu"),
        ("F", "increment a.npy out.npy --device cpu --verify"),
        ("C", "increment a.npy out.npy --device cpu --dtype int32"),
        ("F", "increment a.npy out.npy --device sim"),
        ("C", "increment a.npy out.npy --device sim"),
    ],
)
def test_input_truncated_during_job_is_an_error(working_directory, order, arguments):
    np.save("a.npy", np.ones((1024, 1024), order=order))
    command = [sys.executable, "-c", TRUNCATING_SCRIPT, *arguments.split()]
    result = subprocess.run(command, capture_output=True, text=True, env=create_environment())
    assert (result.returncode, "a.npy: it was truncated" in result.stderr, len([*working_directory.iterdir()])) == (
        1,
        True,
        1,
    )


def test_input_modified_after_mapping_is_an_error():
    np.save("a.npy", np.ones((1024, 1024)))
    os.utime("a.npy", (0, 0))
    mapped_array = read_file("a.npy", ReadOptions(use_mmap=True)).array
    np.save("a.npy", np.zeros((1024, 1024)))
    with pytest.raises(InputError, match="changed while"):
        cast_contiguous(mapped_array, mapped_array.dtype)


def test_address_space_error_names_ulimit():
    np.lib.format.open_memmap("a.npy", "w+", "u1", (2**16, 2**16))
    result = subprocess.run(
        [*COMMAND, "transpose", "a.npy", "out.npy"],
        capture_output=True,
        text=True,
        env=create_environment(OPENBLAS_NUM_THREADS="1", CUDATOOL_DEVICE="cpu"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31)),
    )
    assert (result.returncode, "`ulimit -v`" in result.stderr) == (1, True)


@pytest.mark.parametrize(("code", "status"), [(errno.EBADF, 0), (errno.ENOSYS, 0), (errno.ENOSPC, 1)])
def test_only_no_space_errors_from_fallocate_are_fatal(monkeypatch, code, status):
    def raise_os_error(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "posix_fallocate", raise_os_error)
    np.save("a.npy", array := generate_random_array((3, 4), "f4"))
    run_cli("transpose a.npy out.npy", status=status)
    assert not os.path.lexists("out.npy") if status else np.array_equal(np.load("out.npy"), array.T)
