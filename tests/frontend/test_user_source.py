"""Tests `--source` kernels that have the fixed signature of a built-in kernel."""

import json

import numpy as np
import pytest
from support import generate_random_array, run_cli, run_cli_json, run_cli_subprocess

import cudatool
from cudatool.ops.catalog import OPERATIONS

pytestmark = pytest.mark.usefixtures("working_directory")

ADD_SIGNATURE = 'extern "C" __global__ void add_naive(const T* a, const T* b, T* c, Index n, int* overflow)'


def write_edited_kernel(directory, arguments, old="", new=""):
    """Write the output of `kernels ARGUMENTS` to my.cu with `old` replaced, and return the line number of `old`."""
    source = run_cli(f"kernels {arguments}").stdout
    assert old in source
    (directory / "my.cu").write_text(source.replace(old, new))
    return source[: source.index(old)].count("\n") + 1


def test_kernels_command_lists_every_variant():
    rows = [json.loads(line) for line in run_cli("kernels --json").stdout.splitlines()]
    expected = [(name, kernel.name) for name, operation in OPERATIONS.items() for kernel in operation.kernels]
    assert [(row["op"], row["kernel"]) for row in rows] == expected
    assert [tuple(line.split()[:2]) for line in run_cli("kernels").stdout.splitlines()[1:]] == expected


@pytest.mark.parametrize(("name", "kernel"), [*((name, "naive") for name in OPERATIONS), ("matmul", "tiled")])
def test_shown_source_runs_unmodified(working_directory, device, name, kernel):
    write_edited_kernel(working_directory, f"{name} --show {kernel}")
    record = run_cli_json(f"{name} --kernel {kernel} --source my.cu --size 37 --device {device}")
    assert (record["verified"], record["kernel"], record["options"]["source"]) == (True, kernel, "my.cu")


def test_mismatch_reports_count_and_first_index(working_directory, device):
    write_edited_kernel(
        working_directory, "matmul --show tiled", "Output(sum)", "Output(row == 5 && col > 6 ? 0 : sum)"
    )
    error = run_cli(f"matmul --tile 4 --source my.cu --size 10 --device {device}", status=3).stderr
    assert "in 3 of 100 values, first at [5, 7]" in error


def test_unwritten_output_fails_verification(working_directory, device):
    write_edited_kernel(working_directory, "add --show naive", "i < n", "i < n - 1")
    for dtype in ("float32", "int32"):
        assert "[8]" in run_cli(f"add --size 9 --dtype {dtype} --source my.cu --device {device}", status=3).stderr


def test_compiler_error_reports_user_source_line(working_directory, device):
    line = write_edited_kernel(working_directory, "gray --show naive", "offset = row", "offset = typo + row")
    error = run_cli(f"gray --source my.cu --device {device}", status=1).stderr
    assert f"my.cu:{line}:" in error or f"my.cu({line})" in error


@pytest.mark.parametrize(
    ("old", "new"),
    [("Index n", "int n"), ("const T* b", "const int* b"), ("add_naive", "renamed"), ('extern "C"', "")],
)
def test_signature_mismatch_reports_expected_signature(working_directory, device, old, new):
    write_edited_kernel(working_directory, "add --show naive", old, new)
    assert ADD_SIGNATURE in run_cli(f"add --source my.cu --device {device}", status=1).stderr


def test_concrete_types_compile_and_header_edit_invalidates_cache(working_directory, device):
    (working_directory / "my.cu").write_text(
        '#include <cuda_runtime.h>\n#include "combine.h"\n'
        'extern "C" __global__ void add_naive(float* a, float* __restrict__ b, float* c, size_t n, int*) {\n'
        "  static __shared__ float unused[4];\n"
        "  for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)\n"
        "    c[i] = COMBINE(a[i], b[i]);\n}\n"
    )
    for body, expected in (("x + y", 7), ("sqrtf(x * x + y * y)", 5)):
        (working_directory / "combine.h").write_text(f"#pragma once\n#define COMBINE(x, y) ({body})\n")
        assert cudatool.add(np.float32([3]), np.float32([4]), source="my.cu", device=device).array == expected


def test_fixed_signature_job_does_not_import_tree_sitter(working_directory):
    write_edited_kernel(working_directory, "add --show naive")
    result = run_cli_subprocess("add --size 9 --source my.cu --device sim", PYTHONPROFILEIMPORTTIME="1")
    assert (result.returncode, "fixed_signature" in result.stderr, "tree_sitter" in result.stderr) == (0, True, False)


def test_shuffles_votes_and_atomics_match_numpy(working_directory, device):
    (working_directory / "my.cu").write_text(
        ADD_SIGNATURE
        + """{
        __shared__ int total, slots[96];
        if (blockIdx.x) return;
        const int t = threadIdx.x, value = a[t];
        if (t == 0) total = 0;
        const int odd = __syncthreads_count(value & 1);
        int sum = value;
        for (int step = 16; step; step /= 2) sum += __shfl_down_sync(~0u, sum, step);
        if (t % 32 == 0) atomicAdd(&total, sum);
        slots[t] = value;
        __syncwarp();
        c[t] = slots[t ^ 1];
        __syncthreads();
        c[96 + t] = total + odd;
        c[192 + t] = __shfl_up_sync(~0u, value, 3, 8);
        c[288 + t] = __popc(__ballot_sync(~0u, value > 0)) + __shfl_sync(~0u, value, 5);
        c[384 + t] = t % 32 < 16 ? __shfl_xor_sync(0xffff, value, 2) : 0;
    }"""
    )
    values, tid = generate_random_array(480, "i4") // 1000, np.arange(96)
    a, warps = values[:96], values[:96].reshape(3, 32)
    expected = [
        a[tid ^ 1],
        np.full(96, a.sum() + (a & 1).sum()),
        a[np.where(tid % 8 >= 3, tid - 3, tid)],
        np.repeat((warps > 0).sum(axis=1) + warps[:, 5], 32),
        np.where(tid % 32 < 16, a[tid ^ 2], 0),
    ]
    actual = cudatool.add(values, values, source="my.cu", block=96, device=device).array
    np.testing.assert_array_equal(actual.reshape(5, 96), expected)


def test_auto_device_falls_back_to_simulator_and_cpu_is_rejected(working_directory):
    write_edited_kernel(working_directory, "add --show naive")
    result = run_cli_subprocess("add --size 9 --source my.cu --device auto --json", CUDA_VISIBLE_DEVICES="")
    assert (json.loads(result.stdout)["device"], "running on the simulator" in result.stderr) == ("sim", True)
    assert "--device sim" in run_cli("add --source my.cu --device cpu", status=2).stderr
    assert "naive or tiled" in run_cli("add --source my.cu --kernel vector --device sim", status=2).stderr
    assert "absent.cu" in run_cli("add --source absent.cu --device sim", status=1).stderr


@pytest.mark.gpu
def test_block_exceeding_register_limit_is_rejected(working_directory):
    register_heavy_code = """
        T registers[150];
        _Pragma("unroll") for (int j = 0; j < 150; ++j) registers[j] = a[(i + j) % n];
        for (int round = 0; round < n; ++round) {
            _Pragma("unroll")
            for (int j = 0; j < 150; ++j) registers[j] = registers[j] * b[round] + registers[(j + 1) % 150];
        }
        c[i] = registers[0] +"""
    write_edited_kernel(working_directory, "add --show naive", "c[i] =", register_heavy_code)
    assert "registers per thread" in run_cli("add --size 9 --source my.cu --block 1024 --device cuda", status=2).stderr


@pytest.mark.gpu
def test_gpu_fault_reports_one_error(working_directory):
    write_edited_kernel(working_directory, "add --show naive", "c[i] =", "c[i + (int64(n) << 36)] =")
    result = run_cli_subprocess("add --size 9 --source my.cu --device cuda -q")
    assert (result.returncode, result.stderr.count("\n"), "add_naive" in result.stderr) == (1, 2, True), result.stderr
    assert "hint: --device sim" in result.stderr
