"""Exit statuses and messages that scripts rely on, with closed streams, conflicting paths and unusual arguments."""

import os
import subprocess
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import (
    COMMAND,
    assert_arrays_equal,
    create_environment,
    generate_random_array,
    load_array,
    run_cli,
    run_cli_subprocess,
)

import cudatool

pytestmark = pytest.mark.usefixtures("working_directory", "execution_mode")


def run_with_closed_pipe(command_line):
    read_fd, write_fd = os.pipe()
    os.close(read_fd)
    with os.fdopen(write_fd) as pipe:
        return subprocess.run([*COMMAND, *command_line.split()], stdout=pipe, env=create_environment()).returncode


@pytest.mark.parametrize(
    ("command_line", "status"),
    [
        ("diff a.csv b.csv", 3),
        ("info a.csv missing", 1),
        ("transpose missing out.csv --json", 1),
        ("transpose a.csv", 0),
    ],
)
def test_closed_pipe_preserves_exit_status(command_line, status):
    Path("a.csv").write_text("1")
    Path("b.csv").write_text("2")
    assert run_with_closed_pipe(command_line) == status


def test_batch_completes_after_stdout_pipe_closes():
    Path("in").mkdir()
    for index in range(30):
        np.save(f"in/{index}.npy", [index])
    assert (run_with_closed_pipe("increment --out-dir out in --json"), len([*Path("out").iterdir()])) == (0, 30)


@pytest.mark.parametrize(
    ("closed_fd", "command_line", "status"),
    [
        (1, "transpose a.csv", 1),
        (1, "transpose a.csv /dev/stdout --format csv", 1),
        (1, "info a.csv", 1),
        (0, "transpose - out.csv", 1),
        (1, "transpose a.csv out.csv", 0),
        (2, "transpose a.csv out.csv", 0),
    ],
)
def test_closed_standard_stream_fails_only_when_used(closed_fd, command_line, status):
    Path("a.csv").write_text("1,2")
    result = subprocess.run(
        [*COMMAND, *command_line.split()],
        stderr=subprocess.PIPE,
        env=create_environment(),
        preexec_fn=lambda: os.close(closed_fd),
    )
    assert (result.returncode, b"Traceback" in result.stderr) == (status, False)
    assert result.stderr.startswith(b"error: ") if status else Path("out.csv").read_text() == "1\n2\n"


@pytest.mark.parametrize(
    "command_line",
    [
        "transpose a.csv log.csv --timings log.csv",
        "transpose a.csv link.csv --timings ./log.csv",
        "transpose a.csv new.csv --timings new.csv",
        "transpose log.csv out.npy --timings log.csv",
        "transpose --out-dir out a.csv --timings out/a.csv",
        "transpose a.csv my.cu --format csv --source my.cu --device sim",
        "bench transpose log.csv --output log.csv",
    ],
)
def test_path_with_two_roles_is_rejected(command_line):
    Path("a.csv").write_text("1,2")
    Path("my.cu").write_text("// user kernel")
    Path("link.csv").symlink_to("log.csv")
    run_cli("add --size 3 --timings log.csv")
    contents_before = {path: path.read_bytes() for path in Path().iterdir()}
    assert "is both" in run_cli(command_line, status=2).stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == contents_before


def test_batch_excludes_timings_log_from_inputs():
    Path("a.csv").write_text("1,2")
    for _ in range(2):
        assert "1 done" in run_cli("transpose --out-dir out . --timings log.csv").stderr


def test_repeated_option_prints_warning():
    assert "warning: --size is given 2 times" in run_cli("add --size 3 --size=4 -q").stderr
    assert "warning: --source" in run_cli("bench add --source a.cu --source b.cu", status=1).stderr
    assert "warning" not in run_cli("bench add --size 3 --size 4 -q -q", status=1).stderr


def test_directory_input_error_suggests_batch():
    Path("photos").mkdir()
    assert "--out-dir out photos" in run_cli("gray photos out", status=2).stderr


def test_cpu_fallback_warns_once_and_names_environment_variable():
    for index in range(6):
        run_cli(f"gen {index}.png --size 4")
    stderr = run_cli_subprocess("gray --out-dir out . --jobs 4", CUDATOOL_DEVICE="auto", CUDA_VISIBLE_DEVICES="").stderr
    assert (stderr.count("running on the CPU"), stderr.count("CUDATOOL_DEVICE=cpu")) == (1, 1)


def test_batch_handles_deeply_nested_directories():
    nested_path = "d/" * 1200
    subprocess.run(["mkdir", "-p", nested_path], check=True)
    try:
        np.save(f"{nested_path}a.npy", [1])
        run_cli("increment --out-dir out d")
        assert load_array(f"out/{nested_path[2:]}a.npy").tolist() == [2]
    finally:
        # pytest's recursive cleanup would exceed the recursion limit.
        subprocess.run(["rm", "-rf", "d", "out"], check=True)


@pytest.mark.parametrize(
    "by",
    [
        np.float32(2**30),
        np.array(2**30, "f4"),
        np.longdouble(2**30),
        np.complex64(2**30),
        Fraction(2**30),
        "1073741824.0",
    ],
)
def test_integer_valued_increment_is_exact_for_any_numeric_type(by):
    assert cudatool.increment([1], by=by).array.tolist() == [2**30 + 1]


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda: cudatool.transpose([[1, 2], [3]]), cudatool.InputError),
        (lambda: cudatool.blur([[1]], radius=1.5), cudatool.UsageError),
        (lambda: cudatool.add([1], [1], repeat=2.0), cudatool.UsageError),
        (lambda: cudatool.increment([1], by=[1, 2]), cudatool.UsageError),
    ],
)
def test_invalid_api_arguments_raise_cudatool_errors(call, error):
    with pytest.raises(error):
        call()


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int32", "complex64"])
def test_matmul_accepts_zero_size_dimensions(dtype):
    for size in ("0x4x4", "4x0x4", "4x4x0", "0"):
        assert "verified" in run_cli(f"matmul --size {size} --dtype {dtype}").stderr


@pytest.mark.parametrize(("mode", "name"), [("P", "in.png"), ("CMYK", "in.tif"), ("1", "in.png")])
def test_pillow_image_matches_its_decoded_file(mode, name):
    image = Image.fromarray(generate_random_array((9, 7, 3), "u1")).convert(mode)
    image.save(name)
    assert_arrays_equal(cudatool.increment(image, by=0).array, load_array(name))
