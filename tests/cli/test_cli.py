"""Operation commands from file to file: outputs, JSON records, timing logs and error messages."""

import csv
import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from support import (
    assert_arrays_equal,
    compute_pmpp_gray,
    create_environment,
    generate_random_array,
    run_cli,
    run_cli_json,
    run_cli_subprocess,
)

from cudatool.io.timings import COLUMNS
from cudatool.ops.catalog import OPERATIONS

RECORD_KEYS = (
    "schema version time op status error device device_name kernel route launches block grid options inputs output ms "
    "gb_per_s gflop_per_s verified faults"
)


@pytest.fixture(autouse=True)
def input_files(working_directory, execution_mode):
    Image.fromarray(generate_random_array((62, 76, 3), "u1")).save("in.png")
    (working_directory / "a.csv").write_text("1,2,3\n4,5,6\n")
    np.save("b.npy", np.arange(6.0).reshape(3, 2))
    np.save("big.npy", np.full((2, 2), 100, "i1"))


def test_gray_converts_png_and_reports_replaced_output():
    result = run_cli("gray in.png out.png")
    assert_arrays_equal(np.asarray(Image.open("out.png")), compute_pmpp_gray(np.asarray(Image.open("in.png"))))
    assert (result.stdout, "replaced" in result.stderr) == ("", False)
    assert "replaced out.png" in run_cli("gray in.png out.png").stderr


def test_gray_reads_and_writes_jpeg():
    Image.new("RGB", (16, 8), (200, 100, 50)).save("in.jpg")
    run_cli("gray in.jpg OUT.JPG")
    assert abs(np.asarray(Image.open("OUT.JPG"), int) - 117).max() <= 2


def test_transpose_preserves_image_channels():
    run_cli("transpose in.png out.npy")
    assert np.load("out.npy").shape == (76, 62, 3)
    run_cli("transpose out.npy back.png")
    assert_arrays_equal(np.asarray(Image.open("back.png")), np.asarray(Image.open("in.png")))


def test_result_goes_to_stdout_without_output_path():
    assert run_cli("matmul a.csv b.npy").stdout == "16.0,22.0\n34.0,49.0\n"
    assert run_cli("add a.csv a.csv -q").output == "2,4,6\n8,10,12\n"


@pytest.mark.parametrize("name", OPERATIONS)
def test_operation_without_files_verifies_seeded_random_input(name):
    result = run_cli(f"{name} --json")
    record = json.loads(result.stdout)
    assert (record["verified"], record["options"]["seed"], record["inputs"][0]["path"]) == (True, 0, None)
    assert "random" in result.stderr
    output, same_seed_output, other_seed_output = (
        run_cli(f"{name} --size 3 --print --seed {seed}").stdout for seed in (1, 1, 2)
    )
    assert output == same_seed_output != other_seed_output


def test_json_record_has_documented_keys_and_values():
    record = run_cli_json("matmul --tile 16 --size 5x6x7 --dtype int8")
    assert list(record) == RECORD_KEYS.split()
    assert list(record["ms"]) == ["startup", "read", "compile", "upload", "kernel", "download", "write", "total"]
    assert record["options"].items() >= {"tile": 16, "precision": "full", "repeat": 1, "seed": 0}.items()
    assert record["inputs"][1] == {"path": None, "shape": [6, 7], "dtype": "int8"}
    assert record["output"] == {"path": None, "shape": [5, 7], "dtype": "int32"}
    assert [record[key] for key in ("device", "kernel", "block", "grid")] == ["cpu", None, None, None]
    assert run_cli_json("gray in.png out.png")["verified"] is None


def test_failed_job_prints_json_record():
    record = run_cli_json("gray missing.png out.png", status=1)
    assert (record["status"], record["inputs"][0]["path"]) == ("failed", "missing.png")
    assert "missing.png" in record["error"]


def test_timings_option_appends_csv_and_jsonl_rows(working_directory):
    for log in ("log.csv", "log.jsonl"):
        run_cli(f"gray in.png =1+1.png --timings {log}")
        run_cli(f"add a.csv b.npy --timings {log}", status=1)
    with (working_directory / "log.csv").open(newline="") as stream:
        done_row, failed_row = csv.DictReader(stream)
    assert tuple(done_row) == COLUMNS
    assert (done_row["input_shape"], done_row["output_path"]) == ("62x76x3", "'=1+1.png")
    assert failed_row["status"] == "failed"
    assert [json.loads(line)["op"] for line in (working_directory / "log.jsonl").read_text().splitlines()] == [
        "gray",
        "add",
    ]


def test_log_with_different_columns_is_rejected_before_job_runs(working_directory):
    assert "other columns" in run_cli("gray in.png out.png --timings a.csv", status=1).stderr
    assert (working_directory / "a.csv").read_text() == "1,2,3\n4,5,6\n"
    assert not (working_directory / "out.png").exists()


@pytest.mark.parametrize(
    ("command_line", "status", "message"),
    [
        ("gray missing.png out.npy", 1, "missing.png: No such file"),
        ("gray cut.png out.npy", 1, "cut.png: "),
        ("transpose cut.npy out.npy", 1, "truncated"),
        ("add a.csv b.npy out.npy", 1, "A is 2x3 and B is 3x2"),
        ("matmul a.csv big.npy out.npy", 1, "A is 2x3 and B is 2x2"),
        ("add big.npy big.npy out.npy", 1, "--overflow"),
        ("gray in.png out.npy --no-clobber", 1, "--no-clobber"),
        ("gray in.png nowhere/out.npy", 1, "directory does not exist"),
        ("gray in.png out.npy --block 33x32", 2, "1024"),
        ("gray in.png out.npy --kernel fast", 2, "choose naive, vector"),
        ("gray in.png out.npy --kernel vector --block 16x16", 2, "1-D block"),
        ("gray in.png out.npy --weights 1,2", 2, "--weights"),
        ("gray in.png out.npy --size 4", 2, "--size"),
        ("gray in.png out.npy --seed 0", 2, "--seed"),
        ("gray in.png out.npy --format png", 2, "conflicts"),
        ("gray in.png out.xyz", 2, "--format"),
        ("gray in.png", 2, "OUT is missing"),
        ("matmul a.csv b.npy out.npy --tile 0", 2, "1 to 32"),
        ("matmul --tile 33", 2, "1 to 32"),
        ("matmul --tile 16 --block 32x8", 2, "conflicts"),
        ("matmul --tile 16 --kernel naive", 2, "conflicts"),
        ("matmul --size 2x3", 2, "N, MxKxN or"),
        ("matmul --overflow saturate", 2, "--overflow"),
        ("matmul a.csv", 2, "A B"),
        ("add - - out.npy", 2, "stdin"),
        ("add a.csv a.csv --json", 2, "stdout"),
        ("add --repeat 0", 2, "--repeat"),
        ("add --dtype text", 2, "--dtype"),
        ("add --device gpu", 2, "--device"),
        ("add --timings log.txt", 2, ".jsonl"),
        ("add --size 99999999x99999999", 1, "more than memory allows"),
    ],
)
def test_invalid_input_prints_short_error_and_preserves_output(working_directory, command_line, status, message):
    (working_directory / "cut.png").write_bytes((working_directory / "in.png").read_bytes()[:5000])
    (working_directory / "cut.npy").write_bytes((working_directory / "b.npy").read_bytes()[:-1])
    (working_directory / "out.npy").write_text("old")
    files_before = set(working_directory.iterdir())
    stderr = run_cli(f"{command_line} -q", status).stderr
    assert message in stderr
    assert len(stderr.splitlines()) <= 2
    assert ((working_directory / "out.npy").read_text(), set(working_directory.iterdir())) == ("old", files_before)


def test_verification_mismatch_writes_no_output(working_directory, monkeypatch):
    reference_results = iter([np.zeros((2, 3), int), np.ones((2, 3), int)])
    monkeypatch.setattr(
        OPERATIONS["add"].problem_class, "compute_reference", lambda *arguments: next(reference_results)
    )
    record = run_cli_json("add a.csv a.csv out.npy --verify", status=3)
    assert (record["verified"], "first at [0, 0]" in record["error"]) == (False, True)
    assert not (working_directory / "out.npy").exists()


def test_auto_warns_and_cuda_fails_without_gpu():
    auto_result = run_cli_subprocess("matmul --tile 16 --size 8 -q --device auto", CUDA_VISIBLE_DEVICES="")
    (warning,) = auto_result.stderr.splitlines()
    assert (auto_result.returncode, warning.startswith("warning: running on the CPU: ")) == (0, True)
    assert "had no effect" in warning
    cuda_result = run_cli_subprocess("matmul --size 8 -q --device cuda", CUDA_VISIBLE_DEVICES="")
    assert (cuda_result.returncode, cuda_result.stderr.count("\n"), "--device cpu" in cuda_result.stderr) == (
        1,
        1,
        True,
    )


def test_help_imports_neither_numpy_nor_pycuda():
    command = [sys.executable, "-X", "importtime", "-m", "cudatool", "gray", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, env=create_environment())
    assert "--weights" in result.stdout
    assert "numpy" not in result.stderr
    assert "pycuda" not in result.stderr
