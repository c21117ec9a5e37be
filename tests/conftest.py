"""Configures pytest and Hypothesis, and defines the device, directory and server fixtures."""

import inspect
import os
from functools import cache
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from support import run_cli_subprocess

from cudatool.core.errors import DeviceUnavailableError
from cudatool.execution import kernel_launch
from cudatool.execution.device_selection import open_device

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

os.environ.setdefault("CUDATOOL_CACHE", str(Path(__file__).parents[1] / "build" / "test-cache"))
os.environ.pop("CUDATOOL_DEVICE", None)
os.environ["CUDATOOL_SERVER"] = "off"
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # otherwise JAX reserves most GPU memory


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="fail GPU tests instead of skipping them")


@cache
def get_gpu_unavailable_reason():
    try:
        open_device("cuda")
    except DeviceUnavailableError as error:
        return str(error)
    return None


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and (reason := get_gpu_unavailable_reason()):
        (pytest.fail if item.config.getoption("--require-gpu") else pytest.skip)(reason)


@pytest.fixture
def monkeypatch(monkeypatch):
    """Clear the plan cache before and after the test, so that cached plans neither bypass nor retain a patch."""
    kernel_launch.clear_plan_cache()
    yield monkeypatch
    kernel_launch.clear_plan_cache()


@pytest.fixture(params=["sim", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    """Parametrize the test over the devices that run kernels."""
    return request.param


@pytest.fixture(params=["cpu", "sim", pytest.param("cuda", marks=pytest.mark.gpu)])
def any_device(request):
    return request.param


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    """Change to an empty temporary directory, and make the CPU the default device."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CUDATOOL_DEVICE", "cpu")
    return tmp_path


@pytest.fixture
def server(working_directory, tmp_path_factory, monkeypatch):
    """Start a server for this test only. CLI subprocesses connect to it."""
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path_factory.mktemp("runtime")))
    monkeypatch.delenv("CUDATOOL_SERVER")
    assert run_cli_subprocess("server start --idle 2").returncode == 0
    yield
    run_cli_subprocess("server stop")


@pytest.fixture(scope="session")
def session_server(tmp_path_factory):
    """Yield the runtime directory of a server that all tests share, which exposes state that leaks between jobs."""
    variables = {"XDG_RUNTIME_DIR": str(tmp_path_factory.mktemp("runtime")), "CUDATOOL_DEVICE": "cpu"}
    assert run_cli_subprocess("server start", **variables).returncode == 0
    yield variables["XDG_RUNTIME_DIR"]
    assert run_cli_subprocess("server stop", **variables).stderr == "The server has ended.\n"


@pytest.fixture(params=["standalone", "server"])
def execution_mode(request, monkeypatch):
    """Run the test once in this process and once through a server."""
    if request.param == "server":
        if "monkeypatch" in inspect.signature(request.function).parameters:
            pytest.skip("monkeypatch does not affect the server process")
        monkeypatch.setenv("XDG_RUNTIME_DIR", request.getfixturevalue("session_server"))
        monkeypatch.delenv("CUDATOOL_SERVER")
