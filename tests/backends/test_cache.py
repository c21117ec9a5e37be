import os

import pytest

from cudatool.backends.compiler.cache import get_or_build
from cudatool.backends.compiler.nvcc import compute_cubin_key
from cudatool.backends.program import Program


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDATOOL_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_cache_hit_skips_build(cache_directory):
    assert get_or_build(["key"], ".cubin", lambda: b"first") == b"first"
    assert get_or_build(["key"], ".cubin", lambda: b"second") == b"first"
    assert get_or_build(["other"], ".cubin", lambda: b"third") == b"third"
    assert len(list(cache_directory.iterdir())) == 2


@pytest.mark.parametrize("corrupt", [lambda data: b"", lambda data: data[:-1], lambda data: b"F" + data[1:]])
def test_corrupt_entry_is_rebuilt(cache_directory, corrupt):
    get_or_build(["key"], ".cubin", lambda: b"first")
    (entry,) = cache_directory.iterdir()
    entry.write_bytes(corrupt(entry.read_bytes()))
    assert get_or_build(["key"], ".cubin", lambda: b"second") == b"second"
    assert get_or_build(["key"], ".cubin", lambda: b"third") == b"second"


def test_unwritable_cache_returns_built_content(cache_directory):
    cache_directory.write_text("a file where the directory should be")
    assert get_or_build(["key"], ".cubin", lambda: b"code") == b"code"


def test_cubin_key_depends_on_source_headers_architecture_compiler_and_flags(tmp_path, monkeypatch):
    source, header, wrapper, nvcc = (tmp_path / name for name in ("k.cu", "k.cuh", "nvcc", "real-nvcc"))
    source.write_text('#include "k.cuh"\n')
    header.write_text("// one")
    wrapper.write_text(f'#!/bin/sh\nexec {nvcc} "$@"\n')
    nvcc.write_text("13.0")

    def compute_key(architecture="sm_90", **constants):
        return tuple(
            compute_cubin_key(Program(source, "k", constants=constants).generate_source(), architecture, wrapper)
        )

    keys = [compute_key(), compute_key("sm_80"), compute_key(TILE=16)]
    assert compute_key() == keys[0]
    for modify in (
        lambda: source.write_text('#include "k.cuh"\nint x;'),
        lambda: header.write_text("// two"),
        lambda: os.utime(nvcc, (1, 1)),
        lambda: monkeypatch.setenv("NVCC_APPEND_FLAGS", "--use_fast_math"),
    ):
        modify()
        keys.append(compute_key())
    assert len(set(keys)) == len(keys)
