"""Runs `profile` on operations and on `launch`."""

import json
from pathlib import Path

import numpy as np
import pytest
import tutorial
from profile_support import get_finding_kinds, run_profile
from support import load_array, run_cli, run_cli_json

from cudatool.ops.catalog import OPERATIONS

COUNTER_KEYS = {
    *("load_requests", "load_sectors", "store_requests", "store_sectors", "shared_loads", "shared_stores"),
    *("shared_wavefronts", "shared_wavefronts_ideal", "branches", "divergent_branches", "barriers", "atomics"),
}


def test_json_line_counters_sum_to_launch_totals(working_directory):
    (launch,) = run_profile("matmul --tile 16 --size 32")
    assert (launch["kernel"], launch["grid"], launch["block"]) == ("matmul_tiled", [2, 2, 1], [16, 16, 1])
    assert (launch["sampled"], launch["occupancy"], launch["limited_by"]) == (False, 1, "threads")
    assert (launch["load_requests"], launch["barriers"], launch["findings"]) == (32 * 2 * 2, 32 * 2 * 2, [])
    assert all(set(line) == {"file", "line", *COUNTER_KEYS} for line in launch["lines"])
    assert all(sum(line[key] for line in launch["lines"]) == launch[key] for key in COUNTER_KEYS)


@pytest.mark.parametrize(
    ("op", "size", "block"),
    [
        ("gray", "62x76", "16x16"),
        ("gray", "62x76", "7x9"),
        ("transpose", "33x65", "32x8"),
        ("add", "1000", "96"),
        ("increment", "9x10x11", "4x4x4"),
    ],
)
def test_counters_match_grid_command(working_directory, op, size, block):
    (launch,) = run_profile(f"{op} --kernel naive --size {size} --block {block}")
    grid = run_cli_json(f"grid --size {size} --block {block}")
    assert (launch["idle_threads"], launch["divergent_branches"]) == (grid["idle"], grid["divergent_warps"])
    assert launch["store_requests"] == grid["warps"] - grid["idle_warps"]


@pytest.mark.parametrize("op", OPERATIONS)
def test_default_kernels_have_no_findings(working_directory, op):
    assert set().union(*map(get_finding_kinds, run_profile(op))) == set()


def test_sampled_launch_is_scaled_and_not_verified(working_directory):
    result = run_cli("profile --output p.json transpose --kernel naive --size 2001x3000 --block 32x8 --json")
    (launch,), record = json.loads(Path("p.json").read_text())["launches"], json.loads(result.stdout)
    assert (launch["sampled"], record["verified"], record["options"]["sampled"]) == (True, None, True)
    assert (launch["store_requests"], launch["store_sectors"]) == (2001 * 94, 2001 * 3000)
    assert "sampled" in result.stderr


def test_output_file_disables_sampling(working_directory):
    run_cli("gen a.npy --size 2048x2048")
    (launch,) = run_profile("transpose a.npy b.npy --kernel naive")
    assert not launch["sampled"]
    np.testing.assert_array_equal(load_array("b.npy"), load_array("a.npy").T)


def test_profile_goes_to_stderr_when_stdout_has_data(working_directory):
    Path("a.csv").write_text("1,2\n3,4\n")
    result = run_cli("profile transpose a.csv --kernel naive")
    assert (result.stdout, "out[col * rows + row]" in result.stderr) == ("1,3\n2,4\n", True)
    result = run_cli("profile transpose a.csv b.csv --kernel naive")
    assert ("out[col * rows + row]" in result.stdout, " ms" in result.stdout + result.stderr) == (True, False)


def test_user_kernel_finding_has_line_cost_and_fix(working_directory):
    source = "// 转置\ntemplate <int N> __global__ void transpose(const float* in, float* out) {\n"
    source += "    int x = threadIdx.x, y = blockIdx.x;\n    out[x * N + y] = in[y * N + x];\n}\n"
    Path("my kernel.cu").write_text(source, encoding="gbk", newline="\r\n")
    result = run_cli("profile launch 'my kernel.cu:transpose<64>' in=ones:64x64 out=empty:64x64 --grid 64 --block 64")
    assert (
        "line 4: each store touches 32 sectors instead of 4. "
        "Adjacent threads write 256 bytes apart; use threadIdx.x as the column index of out"
    ) in " ".join(result.stdout.split())
    assert "! 4 |     out[x * N + y] = in[y * N + x];\n" in result.stdout


def test_kernel_fault_suppresses_profile(working_directory):
    Path("k.cu").write_text("__global__ void k(float* a) { a[threadIdx.x] = 1; }\n")
    result = run_cli("profile --output p.html launch k.cu a=zeros:31 --size 32 --block 32", status=1)
    assert ("k.cu:1" in result.stderr, result.stdout, Path("p.html").exists()) == (True, "", False)


@pytest.mark.parametrize(
    ("line", "status", "reason"),
    [
        ("matmul --kernel wgmma", 2, "tensor cores and TMA"),
        ("gray --device cuda", 2, "--device cuda"),
        ("gray --device cpu", 2, "--device cpu"),
        ("launch ptx.cu a=zeros:1 --size 1 --block 1", 1, "inline PTX"),
        ("run ptx.cu", 1, "inline PTX"),
    ],
)
def test_unsupported_command_error_suggests_ncu(working_directory, line, status, reason):
    Path("ptx.cu").write_text('__global__ void k(int* a) { asm("mov.u32 %0, %%smid;" : "=r"(*a)); }\nint main() {}\n')
    message = run_cli(f"profile {line}", status).stderr
    assert (reason in message, "ncu" in message, message.count("\n")) == (True, True, 1)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("bench gray", "goes in front of"),
        ("--output p.csv gray", ".json or .html"),
        ("gray --gpu sm_80", "goes before gray"),
        ("--output p.json add --timings p.json", "a file of its own"),
    ],
)
def test_invalid_command_line_is_usage_error(working_directory, line, message):
    assert message in run_cli(f"profile {line}", status=2).stderr


@pytest.mark.parametrize("step", tutorial.parse_steps())
def test_tutorial_matches_actual_output(working_directory, step):
    tutorial.write_kernels()
    assert tutorial.parse_steps()[step]
    for command, expected_output in tutorial.parse_steps()[step]:
        output = " ".join(run_cli(f"profile {command}").stdout.split())
        assert expected_output.strip()
        assert [line for line in expected_output.splitlines() if " ".join(line.split()) not in output] == []
