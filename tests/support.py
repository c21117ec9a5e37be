"""Provides test helpers, and reference results that are independent of the package's reference implementations."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner, Result

from cudatool.cli.main import main
from cudatool.execution.device_selection import open_device
from cudatool.io.document import ReadOptions
from cudatool.io.reader import read_file
from cudatool.ops.catalog import OPERATIONS
from cudatool.ops.inputs import get_input_specs
from cudatool.ops.kernel import find_kernel
from cudatool.simulator.device import SimDevice

ROOT = Path(__file__).parents[1]
COMMAND = [sys.executable, "-m", "cudatool"]

# One element, one row, one column, primes, the textbook's image, and multiples and non-multiples of the tile size.
SHAPES = [(1, 1), (1, 301), (301, 1), (13, 97), (62, 76), (128, 256), (130, 259)]


class SimulatedGpu(SimDevice):
    """Adds the members that `bench` needs to the simulator. Its timings are meaningless."""

    l2_bytes = 1 << 20

    def compute_occupancy(self, function, threads, shared_bytes):
        return 0.5, "registers"

    def get_versions(self):
        return {"driver": "none", "nvcc": "none"}


def patch_bench_gpu(monkeypatch):
    """Make `bench` run on the simulator, with the shortest multiply-add ceiling."""
    monkeypatch.setattr("cudatool.execution.device_selection.open_device", lambda name: SimulatedGpu())
    monkeypatch.setattr("cudatool.tools.bench.ceiling._FMA_ITERATIONS", 1)


def get_kernel_names(operation):
    return [kernel.name for kernel in OPERATIONS[operation].kernels]


def create_problem_from_size(operation, size, dtype, **options):
    """Create a problem whose inputs are broadcast ones, which allocate no memory."""
    shapes = OPERATIONS[operation].get_input_shapes(size, **options)
    inputs = [np.broadcast_to(np.ones((), dtype), shape) for shape in shapes]
    return OPERATIONS[operation].problem_class(get_input_specs(OPERATIONS[operation], inputs), **options)


def skip_if_unsupported(device, operation, kernel, *arrays, **options):
    problem = OPERATIONS[operation].problem_class(get_input_specs(OPERATIONS[operation], arrays), **options)
    if reason := find_kernel(problem.kernels, kernel).get_unsupported_reason(problem, open_device(device).limits):
        pytest.skip(f"{kernel} {reason}")


def generate_random_array(shape, dtype, seed=0):
    """Return integers that are uniform over the full range of `dtype`, or normally distributed floats."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind in "iu":
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    values = rng.standard_normal(shape)
    return np.asarray(values + 1j * rng.standard_normal(shape) if dtype.kind == "c" else values).astype(dtype)


def assert_arrays_equal(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)
    assert actual.flags.c_contiguous


def cast_with_overflow(exact, dtype, overflow):
    """Cast the Python integers in `exact` to `dtype`, wrapping or saturating according to `overflow`."""
    info = np.iinfo(dtype)
    if overflow == "saturate":
        return np.clip(exact, info.min, info.max).astype(dtype)
    return ((exact - info.min) % 2**info.bits + info.min).astype(dtype)


def compute_pmpp_gray(pixels):
    """Convert to gray with the textbook's weights: 0.21, 0.72 and 0.07."""
    return (pixels[..., :3].astype(np.int64) @ np.array([21, 72, 7]) // 100).astype(pixels.dtype)


def assert_product(actual, a, b):
    if a.dtype.kind in "iu":
        dtype = a.dtype if a.dtype.itemsize >= 4 else np.dtype(np.int32)
        assert_arrays_equal(actual, (a.astype(np.uint64) @ b.astype(np.uint64)).astype(dtype))
        return
    assert actual.dtype == a.dtype
    reference_dtype = np.clongdouble if a.dtype.kind == "c" else np.longdouble
    exact, magnitude = (
        a.astype(reference_dtype) @ b.astype(reference_dtype),
        abs(a).astype(float) @ abs(b).astype(float),
    )
    sum_eps, result_eps = np.finfo(np.promote_types(a.dtype, "f4")).eps, np.finfo(a.dtype).eps
    assert actual.shape == exact.shape
    assert np.all(abs(actual - exact) <= 8 * sum_eps * magnitude + result_eps * abs(exact) + 1e-7 * (a.itemsize == 2))


def run_cli(command_line, status=0, stdin=None):
    """Run the CLI and assert its exit status. It runs in this process unless a fixture has enabled the server."""
    argv = shlex.split(command_line) if isinstance(command_line, str) else command_line
    if "CUDATOOL_SERVER" in os.environ:
        result = CliRunner().invoke(main, argv, input=stdin)
        assert not isinstance(result.exception, Exception), result.exc_info
    else:
        stdin_bytes = stdin.encode() if isinstance(stdin, str) else stdin or b""
        completed = subprocess.run(
            [*COMMAND, *argv], input=stdin_bytes, capture_output=True, timeout=120, env=create_environment()
        )
        result = Result(
            CliRunner(),
            completed.stdout,
            completed.stderr,
            completed.stdout + completed.stderr,
            None,
            completed.returncode,
            None,
        )
    assert result.exit_code == status, result.stderr
    return result


def run_cli_json(command_line, status=0):
    return json.loads(run_cli(f"{command_line} --json", status).stdout)


def create_environment(**variables):
    return os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")])} | variables


def run_cli_subprocess(command_line, **variables):
    """Run the CLI in a subprocess, with `variables` added to its environment."""
    return subprocess.run(
        [*COMMAND, *shlex.split(command_line)],
        capture_output=True,
        text=True,
        timeout=120,
        env=create_environment(**variables),
    )


def load_array(path, **options):
    """Read the array in `path` with cudatool's reader."""
    return read_file(str(path), ReadOptions(**options)).array
