"""Other operating systems, and Python builds for Linux that omit optional functions."""

import os
import subprocess
import sys

import pytest
from support import ROOT, create_environment

from cudatool.backends.memfd import create_memfd
from cudatool.cli.main import COMMAND_SUMMARIES

LINUX_ONLY_NAMES = ["os.O_PATH", "os.sched_getaffinity", "os.posix_fallocate", "_socket.SO_PEERCRED"]
MISSING_NAMES = {
    "darwin": LINUX_ONLY_NAMES,
    "win32": [
        *LINUX_ONLY_NAMES,
        *("fcntl", "resource", "pwd", "grp", "termios"),
        *("os.geteuid", "os.environb", "os.fork", "os.O_DIRECTORY", "os.O_NOFOLLOW", "os.sysconf", "os.uname"),
        *("_signal.SIGHUP", "_signal.SIGQUIT", "_signal.SIGUSR1", "_signal.SIGKILL", "_socket.AF_UNIX"),
    ],
}
PLATFORM_PRELUDE = """
import importlib, runpy, sys
for name in {missing_names!r}:
    module, _, attribute = name.partition(".")
    if attribute:
        delattr(importlib.import_module(module), attribute)
    else:
        sys.modules[module] = None
sys.platform = {platform!r}
"""


def run_on_platform(platform, code, *argv):
    prelude = PLATFORM_PRELUDE.format(platform=platform, missing_names=MISSING_NAMES[platform])
    command = [sys.executable, "-c", prelude + code, *argv]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=60, env=create_environment(CUDATOOL_SERVER="")
    )


@pytest.mark.parametrize("platform", MISSING_NAMES)
def test_commands_exit_with_one_line_error_on_unsupported_platform(platform):
    for argv in ([], ["--help"], ["--version"], *([command] for command in COMMAND_SUMMARIES)):
        result = run_on_platform(platform, "runpy.run_module('cudatool', run_name='__main__')", *argv)
        assert (result.returncode, result.stdout, len(result.stderr.splitlines())) == (1, "", 1)
        assert result.stderr.startswith("error: cudatool needs Linux")


@pytest.mark.parametrize("platform", MISSING_NAMES)
def test_package_and_client_import_on_unsupported_platform(platform):
    result = run_on_platform(platform, "import cudatool, cudatool.client; print(cudatool.CudatoolError.__name__)")
    assert (result.stdout, result.stderr) == ("CudatoolError\n", "")


def test_simulator_runs_without_optional_os_functions(tmp_path):
    code = f"""
import os, runpy, signal
for name in ("memfd_create", "copy_file_range", "pidfd_open", "pidfd_send_signal", "eventfd", "getrandom"):
    vars(os).pop(name, None), vars(signal).pop(name, None)
runpy.run_path({str(ROOT / "cudatool/__main__.py")!r})
"""
    command = [sys.executable, "-c", code, "add", "--size", "5", "--device", "sim"]
    result = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, timeout=120, env=create_environment()
    )
    assert (result.returncode, "verified against the CPU reference" in result.stderr) == (0, True)


def test_create_memfd_is_not_inheritable_and_sets_errno_on_failure():
    with os.fdopen(create_memfd("test"), "wb") as stream:
        assert not os.get_inheritable(stream.fileno())
    with pytest.raises(OSError, match="Invalid argument"):
        create_memfd("x" * 300)


@pytest.mark.parametrize("platform", MISSING_NAMES)
def test_api_import_raises_import_error_on_unsupported_platform(platform):
    result = run_on_platform(platform, "from cudatool import gray")
    assert result.stderr.splitlines()[-1].startswith("ImportError: cudatool needs Linux")
