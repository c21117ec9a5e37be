"""Tests that the simulator device detects bugs in kernels and in their launches."""

import re
from dataclasses import replace

import numpy as np
import pytest
from support import generate_random_array, run_cli, run_cli_json

import cudatool
from cudatool.backends.array import Arena
from cudatool.backends.pipeline import Pipeline
from cudatool.backends.program import CUDA_SRC
from cudatool.core.arrays import ArraySpec
from cudatool.core.geometry import DeviceLimits, Dim3
from cudatool.execution.device_selection import open_device
from cudatool.execution.kernel_launch import get_named_buffers
from cudatool.ops.catalog import OPERATIONS

pytestmark = pytest.mark.usefixtures("working_directory")

LOCATION = r"at my\.cu:\d+: block \(\d+, \d+, \d+\), thread \(\d+, \d+, \d+\) "
TILED = "matmul --tile 8 --size 20x21x22"


def write_faulty_kernel(directory, kernel, old, new):
    source = (CUDA_SRC / f"{kernel}.cu").read_text()
    assert old in source
    (directory / "my.cu").write_text(source.replace(old, new))
    return directory / "my.cu"


@pytest.mark.parametrize(
    ("command", "old", "new", "status", "message"),
    [
        ("add --size 1000", "i < n", "i <= n", 1, LOCATION + r"reads out of bounds: [ab]\[1000\], but . has 1000"),
        ("add --size 1000", "c[i] =", "c[i - 1] =", 1, LOCATION + r"writes out of bounds: c\[-1\]"),
        ("add --size 1000", "c[i] =", "c[i] +=", 1, LOCATION + r"reads c\[0\], which was never written"),
        ("add --size 1000", "i < n", "i < n - 3", 3, r"3 of 1,000 values of the output were never .* first at \[997\]"),
        ("add --size 1000", "blockDim.x", "gridDim.x", 3, "never written"),
        (
            "add --size 1000",
            "add(a[i], b[i], overflow)",
            "((const float4*)(a + 1))->x",
            1,
            LOCATION + "makes a misaligned",
        ),
        ("add --size 1000", "add(a[i], b[i], overflow)", "n / (n - 1000)", 1, "divides an integer by zero"),
        ("add --size 1000", "c[i] =", "*(T*)(n - 1000L) =", 1, "in no buffer"),
        ("add --size 1000", "c[i] =", "assert(i != 300); c[i] =", 1, r"block \(1, 0, 0\), thread \(44, 0, 0\) stops"),
        ("add --size 1000", "c[i] =", "memset(c + i, 0, 8); c[i] =", 1, LOCATION + "writes out of bounds"),
        ("add --size 64", "c[i] =", "if (i % 2) __syncwarp(); __syncthreads(); c[i] =", 1, "not all lanes of its mask"),
        ("add --size 9", "c[i] =", "__shared__ T s[20000]; s[i] = 1; c[i] = s[0] +", 1, "80000 bytes of shared memory"),
        ("gray --size 62x76", "row < rows && ", "", 1, LOCATION + "reads out of bounds"),
        ("transpose --size 20x30", "col * rows", "col * cols", 1, "writes out of bounds"),
        ("transpose --size 20x30", "out[col * rows + row]", "out[row * cols + col]", 3, r"598 of 600 .* at \[0, 1\]"),
        ("increment --size 5x6x7 --block 4x4x4", "plane < depth && ", "", 1, LOCATION + "reads out of bounds"),
        (TILED, "(row < m && start + tx < k) ?", "true ?", 1, LOCATION + "reads out of bounds"),
        (
            TILED,
            "__syncthreads();  // the tiles",
            "//",
            1,
            LOCATION + ".*_tile.*, which thread .* with no barrier in between",
        ),
        (
            TILED,
            "__syncthreads();  // all threads",
            "//",
            1,
            LOCATION + r".*_tile(?s:.*)is a __syncthreads\(\) missing",
        ),
        (
            TILED,
            "Sum sum = 0;",
            "if (row >= m) return; Sum sum = 0;",
            1,
            LOCATION + ".* only part of the block reaches",
        ),
        (TILED, "Sum sum = 0;", "if (tx) __syncthreads(); Sum sum = 0;", 1, LOCATION + ".* waits at another"),
        (TILED, "i < TILE", "i <= TILE", 1, LOCATION + "goes out of bounds: index 8"),
        (TILED, "b_tile[i][tx]", "((Sum*)b_tile)[i * TILE + tx + 1]", 1, LOCATION + ".* the shared array b_tile"),
    ],
)
def test_injected_kernel_bug_is_detected(working_directory, command, old, new, status, message):
    write_faulty_kernel(working_directory, f"{command.split()[0]}/{'tiled' if command == TILED else 'naive'}", old, new)
    error = run_cli(f"{command} --source my.cu --device sim -q", status).stderr
    assert re.search(message, error), error


def test_infinite_loop_times_out(working_directory, monkeypatch):
    monkeypatch.setattr("cudatool.simulator.process._HANG_TIMEOUT_SECONDS", 1)
    write_faulty_kernel(working_directory, "add/naive", "if (i < n)", "while (i < n)")
    assert "does a loop never end" in run_cli("add --size 9 --source my.cu --device sim", status=1).stderr


@pytest.mark.parametrize(
    ("modify_launch", "message"),
    [
        (lambda launch: replace(launch, grid=Dim3(760 // 16, 620 // 16)), "never written"),
        (lambda launch: replace(launch, grid=launch.block, block=launch.grid), "limit is 1024"),
        (lambda launch: replace(launch, block=Dim3(1, 1, 65)), "limit in z is 64"),
        (lambda launch: replace(launch, arguments=launch.arguments[:-1]), "bytes of parameters"),
    ],
    ids=["grid rounded down", "grid and block swapped", "z over 64", "missing parameter"],
)
def test_injected_launch_bug_is_detected(monkeypatch, modify_launch, message):
    naive = OPERATIONS["gray"].kernels[0]

    def create_faulty_plan(*arguments):
        plan = naive.create_plan(*arguments)
        return replace(plan, main=modify_launch(plan.main))

    monkeypatch.setattr(OPERATIONS["gray"].problem_class, "kernels", [replace(naive, create_plan=create_faulty_plan)])
    with pytest.raises(cudatool.CudatoolError, match=message):
        cudatool.gray(generate_random_array((620, 760, 3), "u1"), device="sim")


def test_grid_exceeding_limits_is_rejected(monkeypatch):
    monkeypatch.setattr("cudatool.backends.pipeline.is_grid_within_limits", lambda grid, limits: True)
    with pytest.raises(cudatool.DeviceError, match="65535"):
        cudatool.gray(np.zeros((70_000, 1, 3), "u1"), device="sim", kernel="naive", block=1)


def run_last_increment_block(source):
    """Run only the last block, on buffers whose other pages are never accessed, and return the last element."""
    device, count = open_device("sim"), 2**31 + 256
    problem = OPERATIONS["increment"].problem_class([ArraySpec((count,), np.dtype("u1"))])
    plan = problem.kernels[0].create_plan(problem, None, DeviceLimits())
    last_block = {**plan.main.program.constants, "blockIdx": f"(uint3{{{plan.main.grid.x - 1}, 0, 0}})"}
    launch = replace(plan.main, grid=Dim3(1), program=replace(plan.main.program, source=source, constants=last_block))
    with Arena(device) as arena:
        values, out = (arena.allocate_array(name, problem.output) for name in ("in", "out"))
        device.upload(values.view_region(last := (slice(count - 256, count),)).buffer, np.zeros(256, "u1"))
        Pipeline(device, replace(plan, main=launch)).run(arena, get_named_buffers([values], out))
        return out.view_region(last).get()[-1]


def test_int32_index_overflow_is_detected(working_directory):
    assert run_last_increment_block(CUDA_SRC / "increment/naive.cu") == 1
    with pytest.raises(cudatool.DeviceError, match=r"in\[-2147483648\]"):
        run_last_increment_block(write_faulty_kernel(working_directory, "increment/naive", "Index i =", "int i ="))


def test_report_has_launch_but_no_throughput():
    record = run_cli_json("matmul --tile 16 --size 40 --device sim")
    assert (record["device"], record["grid"], record["verified"]) == ("sim", [3, 3, 1], True)
    assert (record["gb_per_s"], record["gflop_per_s"]) == (None, None)


def test_long_simulation_warns_before_launch(monkeypatch):
    def raise_interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr("cudatool.simulator.device.SimDevice.launch", raise_interrupt)
    assert "warning: simulating this may take" in run_cli("matmul --tile 16 --size 2048 --device sim -q", 130).stderr


def test_gpu_only_kernels_are_listed_but_not_selected():
    assert "GPU only: tensor cores" in run_cli("kernels matmul").stdout
    assert run_cli_json("matmul --size 16x64x16 --dtype float16 --device sim")["kernel"] == "register"
    assert "only on a GPU" in run_cli("matmul --size 9 --device sim --kernel wgmma", status=2).stderr
