"""Runs `check` on the kernels in `exercises/OP.cu`, whose comments give the expected diagnosis."""

import json
import os
import re
import shlex
from pathlib import Path

import pytest
from support import ROOT, run_cli, run_cli_json, run_cli_subprocess

from cudatool.core.errors import KernelFault
from cudatool.core.faults import Fault
from cudatool.simulator.device import SimDevice

pytestmark = pytest.mark.usefixtures("working_directory")

EXERCISES = ROOT / "tests" / "exercises"
ANNOTATED_KERNELS = [
    (file.stem, name, cause)
    for file in sorted(EXERCISES.glob("*.cu"))
    for cause, name in re.findall(
        r"^// (?:right|wrong: (.*))\n(?:template.*\n)?(?:__global__ void |TILED\()(\w+)", file.read_text(), re.MULTILINE
    )
]


def format_arguments(op, name):
    return f"{op} {shlex.quote(f'{EXERCISES / op}.cu:{name}')}"


@pytest.mark.parametrize(("op", "name"), [(op, name) for op, name, cause in ANNOTATED_KERNELS if not cause])
def test_correct_kernel_passes(device, op, name):
    record = run_cli_json(f"check {format_arguments(op, name)} --device {device}")
    assert (record["passed"], {case["passed"] for case in record["cases"]}) == (True, {True})


@pytest.mark.parametrize(("op", "name", "cause"), [kernel for kernel in ANNOTATED_KERNELS if kernel[2]])
def test_incorrect_kernel_gets_cause_and_reproducing_command(op, name, cause):
    record = run_cli_json(f"check {format_arguments(op, name)}", status=3)
    assert not record["passed"]
    assert cause in record["cause"]
    smallest = next(case for case in record["cases"] if not case["passed"])
    rerun = run_cli_json(record["command"].removeprefix("cudatool "), status=1 if smallest["faults"] else 3)
    assert (rerun["error"], rerun["faults"]) == (smallest["error"], smallest["faults"])


@pytest.mark.gpu
@pytest.mark.parametrize(("op", "name"), [("add", "unchecked"), ("increment", "byGridDim"), ("matmul", "roundsDown")])
def test_incorrect_kernel_fails_on_gpu(op, name):
    result = run_cli_subprocess(f"check {format_arguments(op, name)} --device cuda --json")
    assert (result.returncode, json.loads(result.stdout)["passed"]) == (3, False), result.stderr


@pytest.mark.parametrize(
    ("op", "name", "block", "passing_size"),
    [("increment", "byGridDim", "2x2x2", [4, 4, 4]), ("add", "unchecked", "32", [32])],
)
def test_single_block_shape_exposes_size_dependent_bug(op, name, block, passing_size):
    cases = run_cli_json(f"check {format_arguments(op, name)} --block {block}", status=3)["cases"]
    assert len({str(case["block"]) for case in cases}) == 1
    assert [case["passed"] for case in cases if case["size"] == passing_size] == [True]


def test_timeout_skips_remaining_cases(monkeypatch):
    def raise_timeout(*arguments):
        raise KernelFault(Fault("timeout", "is still running"))

    monkeypatch.setattr(SimDevice, "launch", raise_timeout)
    record = run_cli_json(f"check {format_arguments('add', 'vecAddKernel')}", status=3)
    assert (len(record["cases"]), "never ends" in record["cause"]) == (1, True)


def test_text_report_has_command_fault_and_cause():
    result = run_cli(f"check {format_arguments('add', 'unchecked')}", status=3)
    assert re.search(r"FAILED.*--size 1 --block 32 --device sim\n.*add\.cu:\d+.*Likely cause", result.stdout, re.DOTALL)
    assert run_cli(f"check {format_arguments('add', 'vecAddKernel')} -q").output == ""


def test_suggested_flags_make_kernel_pass():
    assert run_cli_json(f"check {format_arguments('matmul', 'accumulates')} --zero-output")["passed"]
    assert run_cli_json(f"check {format_arguments('increment', 'addsTen')} --by 10")["passed"]
    cause = run_cli_json(f"check {format_arguments('transpose', 'backwards')}", status=3)["cause"]
    flags = cause.partition(", pass ")[2]
    assert run_cli_json(f"check {format_arguments('transpose', 'backwards')} {flags}")["passed"]


@pytest.mark.parametrize(("op", "kernel"), [("increment", "naive"), ("blur", "naive"), ("matmul", "tiled")])
def test_builtin_kernels_pass_with_three_block_shapes(op, kernel):
    Path("my.cu").write_text(run_cli(f"kernels {op} --show {kernel}").stdout)
    assert len({str(case["block"]) for case in run_cli_json(f"check {op} my.cu")["cases"]}) == 3


def test_fixed_signature_kernel_gets_cause():
    source = run_cli("kernels matmul --show tiled").stdout
    head, _, tail = source.rpartition("__syncthreads();")
    Path("my.cu").write_text(head + tail)
    record = run_cli_json("check matmul my.cu --tile 4", status=3)
    assert "barrier is missing" in record["cause"]
    assert run_cli_json(record["command"].removeprefix("cudatool "), status=1)["faults"]


def test_compile_error_emits_json_record():
    Path("my.cu").write_text("__global__ void add(float* a, float* b, float* c, int n) {\n c[0] = typo;\n}")
    record = run_cli_json("check add my.cu", status=1)
    assert (record["passed"], record["cases"], "my.cu:2" in record["error"]) == (False, [], True)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("add vector_add.cu", None),
        ("gray gray.cu", None),
        ("transpose transpose.cu", None),
        ("matmul tiled_program.cu", None),
        ("matmul matrix_mul.cu", "a bounds check is missing."),
        ("increment volume_program.cu", "gridDim.x is used instead of blockDim.x, at volume_program.cu:14"),
    ],
)
def test_study_note_kernels_get_expected_cause(monkeypatch, line, cause):
    if not (directory := Path(os.environ.get("CUDATOOL_TEST_DATA", "")) / "study-notes").is_dir():
        pytest.skip("CUDATOOL_TEST_DATA has no study-notes")
    monkeypatch.chdir(directory)
    record = run_cli_json(f"check {line}", status=3 if cause else 0)
    assert record["cause"].startswith(cause) if cause else record["passed"]
