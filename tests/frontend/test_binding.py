"""Tests the parameter roles, block and grid that are inferred for a `--source` kernel with an arbitrary signature."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, assert_arrays_equal, generate_random_array, load_array, run_cli, run_cli_json

import cudatool

INDEX_GUARD = "int i = blockIdx.x * blockDim.x + threadIdx.x; if (i < n)"


@pytest.fixture(autouse=True)
def exercise_files(working_directory):
    shutil.copytree(ROOT / "tests" / "exercises", working_directory, dirs_exist_ok=True)


def write_kernel(parameters, body):
    Path("my.cu").write_text(f"__global__ void k({parameters}) {{ {body} }}\nint main() {{ only a sketch }}")


def test_binding_is_reported_and_sets_input_dtype(device):
    command = f"matmul --source matmul.cu:summedOverN --size 5x6x7 --device {device}"
    assert "a=a, b=b, c=out, m=m, n=k, k=n; int32" in run_cli(command).stderr
    record = run_cli_json(command)
    assert (record["kernel"], record["verified"], record["output"]["dtype"]) == ("summedOverN", True, "int32")
    assert (record["options"]["source"], record["options"]["binding"]["n"]) == ("matmul.cu", "k")


@pytest.mark.parametrize(
    ("command", "block", "grid"),
    [
        ("matmul --source matmul.cu:gemmDownRows --size 40x3x5", [16, 16, 1], [3, 1, 1]),
        ("matmul --source 'matmul.cu:flatBlock<4>' --size 9x3x5", [16, 1, 1], [3, 2, 1]),
        ("matmul --source matmul.cu:coarsened --size 33", [8, 8, 1], [2, 5, 1]),
        ("matmul --source matmul.cu:dynamicTiles --size 9 --tile 4 --shared 128", [4, 4, 1], [3, 3, 1]),
        ("transpose --source transpose.cu:sizedByGrid --size 64", [32, 8, 1], [2, 2, 1]),
        ("add --source add.cu:inPlaceStrided --size 999 --grid 2 --block 32", [32, 1, 1], [2, 1, 1]),
        ("add --source add.cu:sumMatrix --size 9x40 --grid cols,rows/2", [16, 16, 1], [3, 5, 1]),
        ("add --source add.cu:matAdd", [16, 16, 1], [2, 2, 1]),
    ],
)
def test_block_and_grid_are_inferred(device, command, block, grid):
    record = run_cli_json(f"{command} --device {device}")
    assert (record["block"], record["grid"], record["verified"]) == (block, grid, True)


def test_host_launch_determines_block():
    Path("my.cu").write_text(
        f"__global__ void k(float* a, int n) {{ __shared__ float s[1024];"
        f" {INDEX_GUARD} a[i] += s[threadIdx.x] = 1; }}\n"
        "const int T = 32;\nint main() { dim3 threads(2 * T); k<<<blocks, threads>>>(d_a, n) }"
    )
    assert run_cli_json("increment --source my.cu --size 70 --device sim")["block"] == [64, 1, 1]
    assert "written for a block of 64x1x1" in run_cli("increment --source my.cu --size 9 --block 8 --device sim").stderr


def test_ambiguous_role_requires_arg_option(device):
    write_kernel("float* p, float* q, float* r, int n, int offset", f"{INDEX_GUARD} r[i] = p[i + offset] + q[i];")
    command = f"add --source my.cu --size 9 --device {device}"
    assert "--arg offset=ROLE" in run_cli(command, status=2).stderr
    assert run_cli_json(f"{command} --arg offset=0")["verified"]
    write_kernel("float* p, float* q, float* r, int n", f"{INDEX_GUARD} r[i] = p[i] + q[i], q[i] = 0;")
    assert "which array is the output" in run_cli(command, status=2).stderr
    assert run_cli_json(f"{command} --arg r=out")["verified"]


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("add --source add.cu", 2, "add.cu:vecAddKernel"),
        ("add --source add.cu:vecAddKernel --arg m=size", 2, "there is no parameter m in vecAddKernel(float* A"),
        ("add --source add.cu:vecAddKernel --arg n=out", 2, "or a number"),
        ("add --source add.cu:vecAddKernel --arg A=out --arg B=out", 2, "one each of a, b, out"),
        ("add --source add.cu:vecAddKernel --arg n", 2, "NAME=ROLE"),
        ("add --source add.cu:vecAddKernel --arg n=0.5 --size 4", 1, "int32 cannot hold"),
        ("add --source add.cu:vecAddKernel --grid wide", 2, "size/32"),
        ("add --source add.cu:vecAddKernel --dtype int32", 2, "takes float32"),
        ("add --zero-output", 2, "needs --source"),
        ("gray --source add.cu:vecAddKernel", 2, "takes 3 arrays"),
        ("matmul --source matmul.cu:MatrixMulKernel --size 2x3x4", 1, "only squares"),
        ("add --source add.cu:blockEach --size 7", 1, "written for 1000"),
        ("blur --source blur.cu:blurKernel --size 8x8x3", 1, "takes 1 value"),
        ("add a.npy a.npy add.cu --source add.cu:vecAddKernel --format npy", 2, "the --source"),
    ],
)
def test_invalid_binding_is_rejected(command, status, message):
    assert message in run_cli(f"{command} --device sim", status).stderr


def test_uninitialized_constant_is_rejected():
    Path("my.cu").write_text(
        f"__constant__ float by;\n__global__ void k(float* a, int n) {{ {INDEX_GUARD} a[i] += by; }}"
    )
    assert "cudatool launch" in run_cli("increment --source my.cu --device sim", status=1).stderr


def test_inputs_are_converted_to_integer_dtype_only_if_exact(device):
    Path("a.csv").write_text("1,2\n3,4\n")
    Path("b.csv").write_text("1,2\n3,4.5\n")
    command = f"--source matmul.cu:summedOverN --device {device}"
    assert run_cli(f"matmul a.csv a.csv {command}").stdout == "7,10\n15,22\n"
    assert "b.csv" in run_cli(f"matmul a.csv b.csv {command}", status=1).stderr


def test_repeat_resets_output_and_preserves_inputs(device):
    a, b = generate_random_array((9, 9), "f4"), generate_random_array((9, 9), "f4", 1)
    device_b = cudatool.to_device(b, device)
    assert_arrays_equal(np.asarray(cudatool.add(a, device_b, source="add.cu:inPlaceStrided", repeat=2)), a + b)
    assert_arrays_equal(device_b.get(), b)
    options = {"zero_output": True, "repeat": 2, "verify": True, "device": device}
    assert cudatool.matmul(a, b, source="matmul.cu:accumulates", **options).report.verified


@pytest.mark.parametrize(
    "signature",
    [
        "__global__ void k(int* a, int* b, int* c, int n)",
        'extern "C" __global__ void add_naive(T* a, T* b, T* c, Index n, int*)',
    ],
)
def test_includes_and_defines_apply_and_host_code_is_ignored(device, signature):
    Path("my headers").mkdir()
    Path("my headers/combine.h").write_text("#define COMBINE(x, y) (x + SCALE * y)\n")
    Path("my.cu").write_text(
        f"#include <combine.h>\n{signature} {{ {INDEX_GUARD} c[i] = COMBINE(a[i], b[i]); }}\nint main() {{ oops }}"
    )
    assert run_cli_json(f"add --source my.cu -I 'my headers' -D SCALE=1 --size 9 --dtype int32 --device {device}")[
        "verified"
    ]
    options = {"source": "my.cu", "includes": ["my headers"], "defines": {"SCALE": 10}, "device": device}
    assert cudatool.add(np.int32([1]), np.int32([2]), **options).array == 21


def test_builtin_name_with_different_signature_is_inferred(device):
    Path("my.cu").write_text(
        f'extern "C" __global__ void add_naive(int* c, int* a, int* b, int n) {{ {INDEX_GUARD} c[i] = a[i] + b[i]; }}'
    )
    assert run_cli_json(f"add --source my.cu --size 9 --device {device}")["options"]["binding"]["c"] == "out"


def test_gray_tolerates_off_by_one_with_note(device):
    write_kernel(
        "unsigned char* out, uchar3* in, int n",
        f"{INDEX_GUARD} out[i] = 0.21f * in[i].x + 0.72f * in[i].y + 0.07f * in[i].z;",
    )
    command = f"gray --source my.cu --size 200 --device {device}"
    assert "some values are 1 off" in run_cli(command).stderr
    assert "Every difference is 1" in run_cli(f"{command} --atol 0", status=3).stderr


def test_chunking_is_rejected_if_it_needs_wider_dtype():
    options = "--device sim --max-memory 4K"
    assert run_cli_json(f"add --source add.cu:inPlaceStrided --size 999 {options}")["options"]["pieces"] > 1
    assert "wider type" in run_cli(f"matmul --source matmul.cu:summedOverN --size 1x999x1 {options}", status=1).stderr


def test_batch_runs_user_kernel(device):
    Path("in").mkdir()
    for name, size in (("a", "5x9"), ("b", "20x3")):
        run_cli(f"gen in/{name}.png --size {size}")
    assert "rgb=a, gray=out" in run_cli(f"gray in --out-dir out --source gray.cu:flatIntegers --device {device}").stderr
    assert_arrays_equal(
        load_array("out/b.png"), (load_array("in/b.png") @ np.array([77, 150, 29]) >> 8).astype(np.uint8)
    )
