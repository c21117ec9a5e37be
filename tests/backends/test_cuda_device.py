import json
import os
import re
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image
from support import (
    COMMAND,
    assert_arrays_equal,
    compute_pmpp_gray,
    create_environment,
    generate_random_array,
    run_cli,
    run_cli_subprocess,
)

import cudatool
from cudatool.backends.discovery import iter_nvcc_paths
from cudatool.execution.device_selection import open_device

pytestmark = pytest.mark.gpu


def test_gray_and_matmul_commands_run_on_gpu_by_default(working_directory):
    pixels = generate_random_array((62, 76, 3), "u1")
    Image.fromarray(pixels).save("in.png")
    gray = run_cli_subprocess("gray in.png out.png --json", CUDATOOL_DEVICE="auto")
    assert (gray.returncode, json.loads(gray.stdout)["device"]) == (0, "cuda"), gray.stderr
    assert_arrays_equal(np.asarray(Image.open("out.png")), compute_pmpp_gray(pixels))

    record = json.loads(run_cli_subprocess("matmul --tile 16 --json", CUDATOOL_DEVICE="auto").stdout)
    assert (record["device"], record["kernel"], record["verified"]) == ("cuda", "tiled", True)
    assert (record["block"], record["grid"]) == ([16, 16, 1], [64, 64, 1])
    assert min(record["ms"]["kernel"], record["gb_per_s"], record["gflop_per_s"]) > 0


def test_nvcc_runs_only_on_cache_miss(working_directory):
    (working_directory / "nvcc").write_text(f'#!/bin/sh\necho >> "$LOG"\nexec {next(iter_nvcc_paths())} "$@"\n')
    (working_directory / "nvcc").chmod(0o755)

    def is_nvcc_started(cache=working_directory / "cache"):
        (working_directory / "log").unlink(missing_ok=True)
        path = f"{working_directory}:{os.environ['PATH']}"
        result = run_cli_subprocess(
            "add --device cuda --size 9", PATH=path, LOG=str(working_directory / "log"), CUDATOOL_CACHE=str(cache)
        )
        assert result.returncode == 0, result.stderr
        return (working_directory / "log").exists()

    assert [is_nvcc_started(), is_nvcc_started()] == [True, False]
    for cubin in (working_directory / "cache").iterdir():
        cubin.write_bytes(cubin.read_bytes()[:100])
    assert is_nvcc_started()
    assert is_nvcc_started(cache=working_directory / "nvcc" / "not-a-directory")


def test_broken_nvcc_falls_back_to_next_candidate(working_directory):
    real_nvcc = next(iter_nvcc_paths())
    (working_directory / "nvcc").write_text(
        f'#!/bin/sh\ncase "$*" in *--cubin*) exit 1;; esac\nexec {real_nvcc} "$@"\n'
    )
    (working_directory / "nvcc").chmod(0o755)
    variables = {"PATH": f"{working_directory}:{os.environ['PATH']}", "CUDA_HOME": str(real_nvcc.parents[1])}
    for _ in range(2):
        result = run_cli_subprocess("add --device cuda", CUDATOOL_CACHE=str(working_directory / "cache"), **variables)
        assert result.returncode == 0, result.stderr


def test_setup_fills_the_cache(working_directory):
    assert "in the cache" in run_cli_subprocess("setup", CUDATOOL_CACHE="cache").stderr
    cubins = sorted(working_directory.glob("cache/*.cubin"))
    Image.fromarray(generate_random_array((300, 500, 3), "u1")).save("in.png")
    np.save("a.npy", generate_random_array((1500, 1500), "f4"))
    for command in ("gray in.png out.png", "matmul a.npy a.npy out.npy", "add a.npy a.npy out.npy"):
        assert run_cli_subprocess(f"{command} --device cuda", CUDATOOL_CACHE="cache").returncode == 0
        assert sorted(working_directory.glob("cache/*.cubin")) == cubins, command


def test_auto_falls_back_when_nvcc_cannot_compile(working_directory):
    real_nvcc = next(iter_nvcc_paths())  # the wrapper passes the probe, but fails on built-in kernels
    (working_directory / "nvcc").write_text(
        f'#!/bin/sh\ncase "$*" in *kernel.cu*) exit 1;; esac\nexec {real_nvcc} "$@"\n'
    )
    (working_directory / "nvcc").chmod(0o755)
    variables = {
        "PATH": f"{working_directory}:{os.environ['PATH']}",
        "CUDATOOL_CACHE": str(working_directory / "cache"),
    }
    result = run_cli_subprocess("add --device auto --json", **variables)
    assert (result.returncode, json.loads(result.stdout)["device"]) == (0, "cpu")
    assert "warning: running on the CPU: nvcc" in result.stderr
    assert run_cli_subprocess("add --device cuda", **variables).returncode == 1


@pytest.mark.huge
def test_job_is_chunked_to_fit_free_memory():
    import pycuda.driver

    device, values = open_device("cuda"), np.arange(2**29, dtype="i4")
    with device.activate():
        reserved = device.allocate("other process", pycuda.driver.mem_get_info()[0] - 2**30)
    try:
        result = cudatool.increment(values, device="cuda")
    finally:
        with device.activate():
            device.free(reserved)
    assert result.report.options["pieces"] > 1
    assert np.array_equal(result.array, values + 1)


@pytest.mark.parametrize("command", ["add --source slow.cu", "launch bare.cu"])
def test_ctrl_c_does_not_wait_for_a_kernel(working_directory, command):
    sleep_loop = "for (int i = 0; i < 40000; ++i) __nanosleep(1000000);"
    source = run_cli("kernels add --show naive").stdout
    (working_directory / "slow.cu").write_text(re.sub(r"\) \{", ") { " + sleep_loop, source, count=1))
    (working_directory / "bare.cu").write_text(f"__global__ void bare() {{ {sleep_loop} }}")
    child = subprocess.Popen(
        [*COMMAND, *command.split(), "--device", "cuda", "--size", "9"],
        env=create_environment(CUDATOOL_CACHE=str(working_directory / "cache")),
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        while not list(working_directory.glob("cache/*.cubin")):
            assert child.poll() is None
            time.sleep(0.05)
        time.sleep(1)
        child.send_signal(signal.SIGINT)
        assert child.wait(20) == 130
    finally:
        child.kill()


def test_allocation_beyond_free_memory_raises_device_error():
    import pycuda.driver

    device = open_device("cuda")
    with device.activate(), pytest.raises(cudatool.DeviceError, match="out of GPU memory: all needs"):
        device.allocate("all", pycuda.driver.mem_get_info()[1] - 1)


def test_missing_gpu_is_reported_without_traceback(working_directory):
    assert "there is no GPU 99" in run_cli("add --device cuda:99", status=1).stderr
    hidden = run_cli_subprocess("add --device cuda", CUDA_VISIBLE_DEVICES="")
    assert (hidden.returncode, "Traceback" in hidden.stderr) == (1, False)


def test_concurrent_calls_return_correct_results():
    with ThreadPoolExecutor(4) as pool:
        sums = list(pool.map(lambda i: int(cudatool.add([i], [i], device="cuda").array[0]), range(16)))
    assert sums == list(range(0, 32, 2))


@pytest.mark.parametrize("limit", ["", "--max-memory 3M"])
def test_batch_handles_varying_image_sizes(working_directory, limit):
    """The images exceed the pinned part of the workers' shared memory, and then the maximum pinned size."""
    (working_directory / "in").mkdir()
    images = [
        generate_random_array((side, side + 1, 3), "u1", seed=side)
        for side in (3, 3, 40, 90, 700, 900, 20, 2400, 2500, 30, 800)
    ]
    for index, pixels in enumerate(images):
        Image.fromarray(pixels).save(f"in/{index:02}.bmp")
    for _ in range(2):  # the second run may get the same addresses
        run_cli(f"gray --out-dir out in --device cuda --jobs 2 {limit}")
        for index, pixels in enumerate(images):
            assert_arrays_equal(np.asarray(Image.open(f"out/{index:02}.bmp")), compute_pmpp_gray(pixels))
