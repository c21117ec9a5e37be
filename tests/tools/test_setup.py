"""Runs `devices` and `setup` against a mock driver library and mock nvcc scripts."""

import json
import os
import re
import shutil
import site
import subprocess
import sys
import sysconfig
import types
import zipfile
from importlib.machinery import ModuleSpec
from pathlib import Path

import pytest
from support import create_environment, run_cli

from cudatool.backends import discovery
from cudatool.backends.cuda import installation, libcuda
from cudatool.backends.cuda.device import CudaDevice
from cudatool.core.errors import DeviceError, DeviceUnavailableError
from cudatool.tools import setup

MOCK_DRIVER_SOURCE = """
#include <stdlib.h>
#include <string.h>
static int read_env(const char* name) { return atoi(getenv(name)); }
extern "C" {
int cuInit(int) {
    const char* visible = getenv("CUDA_VISIBLE_DEVICES");
    return visible && !*visible ? 100 : read_env("STATUS");
}
int cuGetErrorString(int, const char** text) { return *text = "mismatched module", 0; }
int cuDriverGetVersion(int* version) { return *version = read_env("VERSION"), 0; }
int cuDeviceGetCount(int* count) { return *count = 2, 0; }
int cuDeviceGet(int* device, int index) { return *device = index, 0; }
int cuDeviceGetName(char* name, int, int) { return strcpy(name, "Mock 9000"), 0; }
int cuDeviceTotalMem_v2(size_t* bytes, int) { return *bytes = 8ul << 30, 0; }
int cuDeviceGetAttribute(int* value, int key, int) {
    return *value = key == 75 ? read_env("ARCH") / 10 : key == 76 ? read_env("ARCH") % 10 : key, 0;
}
}
"""
COMPILER = shutil.which("g++")
pytestmark = pytest.mark.skipif(not COMPILER, reason="no g++")


@pytest.fixture(scope="module")
def mock_drivers(tmp_path_factory):
    directory = tmp_path_factory.mktemp("drivers")
    for name, source in {"working": MOCK_DRIVER_SOURCE, "empty": ""}.items():
        subprocess.run(
            [COMPILER, "-shared", "-fPIC", "-xc++", "-", "-o", directory / name], input=source.encode(), check=True
        )
    return directory


def create_toolkit(home, version, architectures=(75, 80, 90)):
    for part in ("bin", "include"):
        Path(home, part).mkdir(parents=True)
    for header in ("cuda.h", "cudaProfiler.h"):
        Path(home, "include", header).touch()
    codes = " ".join(f"sm_{architecture}" for architecture in architectures)
    script = Path(home, "bin/nvcc").absolute()
    script.write_text(f"#!/bin/sh\necho 'V{version}.1 {codes} INCLUDES=\"-I{script.parent}/../include\"'\n")
    script.chmod(0o755)
    return script


@pytest.fixture
def mock_machine(working_directory, monkeypatch, mock_drivers):
    """Return a function that mocks a working installation, except for the arguments that it is given."""

    def configure(driver="working", status=0, cuda=13000, arch=90, pycuda="working", nvcc_version="13.0", **variables):
        monkeypatch.setattr(libcuda, "DRIVER_PATH", str(mock_drivers / driver))
        monkeypatch.setattr(discovery, "DEFAULT_TOOLKIT_PATTERNS", ())
        monkeypatch.setattr(setup, "find_spec", lambda name: True)  # not every environment has pip
        monkeypatch.setattr(
            sys, "path", [str(working_directory / "site"), *(p for p in sys.path if not Path(p, "nvidia").exists())]
        )
        for name in ("CUDA_HOME", "CUDA_PATH", "CUDA_VISIBLE_DEVICES", "CUDATOOL_DEVICE"):
            monkeypatch.delenv(name, raising=False)
        defaults = {
            "STATUS": status,
            "VERSION": cuda,
            "ARCH": arch,
            "PATH": working_directory / "system/bin",
            "CXX": COMPILER,
        }
        for name, value in {**defaults, "CUDATOOL_CACHE": working_directory / "cache", **variables}.items():
            monkeypatch.setenv(name, str(value))
        module = types.ModuleType("pycuda")
        module.__spec__ = ModuleSpec("pycuda", None)
        monkeypatch.setitem(sys.modules, "pycuda", module if pycuda else None)
        monkeypatch.setitem(sys.modules, "pycuda.driver", module if pycuda == "working" else None)
        if nvcc_version:
            create_toolkit("system", nvcc_version)
        libcuda.load_library.cache_clear()

    yield configure
    libcuda.load_library.cache_clear()


def query_devices(options=""):
    return json.loads(run_cli(f"devices --json {options}").stdout)


def test_devices_reports_working_installation(mock_machine):
    mock_machine()
    record = query_devices()
    assert (record["ready"], record["cuda"], record["nvcc_version"], len(record["gpus"])) == (True, "13.0", "13.0.1", 2)
    assert (record["gpus"][1]["architecture"], record["gpus"][1]["block"]) == (90, [2, 3, 4])
    assert "toolkit" not in record["gpus"][1]
    assert all(message in run_cli("devices").stdout for message in ("cuda:1  Mock 9000  sm_90  8 GiB", "is ready"))


PROBLEM_CASES = {
    "no_driver": ({"driver": "missing"}, "install one"),
    "stub_driver": ({"driver": "empty"}, "unset LD_LIBRARY_PATH"),
    "driver_fails": ({"status": 803}, "reboot"),
    "no_gpu": ({"status": 100}, "--gpus all"),
    "hidden_gpus": ({"CUDA_VISIBLE_DEVICES": ""}, "unset CUDA_VISIBLE_DEVICES"),
    "no_pycuda": ({"pycuda": None}, "cudatool setup"),
    "broken_pycuda": ({"pycuda": "broken"}, "cudatool setup"),
    "no_nvcc": ({"nvcc_version": None}, "cudatool setup"),
    "toolkit_newer_than_driver": ({"cuda": 12080}, "cudatool setup"),
    "toolkit_too_new_for_gpu": ({"arch": 61}, "cudatool setup"),
    "toolkit_too_old_for_gpu": ({"arch": 120}, "cudatool setup"),
}


@pytest.mark.parametrize("code", PROBLEM_CASES)
def test_each_problem_has_its_code_and_fix(mock_machine, code):
    mock_machine(**PROBLEM_CASES[code][0])
    (problem,) = query_devices()["problems"]
    assert (problem["code"], PROBLEM_CASES[code][1] in problem["fix"]) == (code, True)
    assert problem["fix"] in run_cli("devices").stdout
    with pytest.raises(DeviceUnavailableError) as error_info:
        CudaDevice(0)
    assert str(error_info.value) == f"{problem['cause']}; {problem['fix']}"


def test_devices_reports_invalid_gpu_index(mock_machine):
    mock_machine()
    assert [problem["code"] for problem in query_devices("--device cuda:2")["problems"]] == ["no_such_gpu"]


def test_toolkit_with_newer_minor_version_is_compatible(mock_machine):
    mock_machine(cuda=12020, nvcc_version="12.9")
    assert query_devices()["ready"]


@pytest.mark.parametrize("home", ["elsewhere", "site/nvidia/cuda_nvrtc"])
def test_first_compatible_toolkit_is_selected(mock_machine, working_directory, home):
    mock_machine(cuda=12080, CUDA_HOME=working_directory / "elsewhere")
    compatible_nvcc = create_toolkit(home, "12.9")
    assert (query_devices()["nvcc"], query_devices()["ready"]) == (str(compatible_nvcc), True)


@pytest.mark.parametrize(
    ("state", "wheels", "builds_pycuda"),
    [
        ({}, None, False),
        ({"pycuda": None}, None, True),
        ({"pycuda": None, "driver": "empty"}, None, True),
        (
            {"pycuda": None, "nvcc_version": None, "cuda": 13010},
            "[nvcc,nvvm,crt,nvrtc,cudart,cccl,profiler]>=13,<13.2",
            True,
        ),
        ({"cuda": 12040}, "[nvrtc,nvcc,cudart,cccl,profiler]==12.*", False),
        ({"arch": 61}, "[nvrtc,nvcc,cudart,cccl,profiler]==12.*", False),
    ],
)
def test_setup_lists_missing_components(mock_machine, state, wheels, builds_pycuda):
    mock_machine(**state)
    stderr = run_cli("setup --dry-run").stderr
    assert f"cuda-toolkit{wheels}" in stderr if wheels else "cuda-toolkit" not in stderr
    assert ("pycuda>=" in stderr) == builds_pycuda


@pytest.mark.parametrize(
    ("options", "answer", "is_confirmed"), [("", "", False), ("", "n\n", False), ("", "y\n", True), ("--yes", "", True)]
)
def test_setup_requires_confirmation(mock_machine, monkeypatch, options, answer, is_confirmed):
    mock_machine(pycuda=None, driver="empty")
    builds = []
    monkeypatch.setattr(setup, "_build_pycuda", builds.append)
    assert sys.prefix in run_cli(f"setup {options}", status=int(not is_confirmed), stdin=answer).stderr
    assert [list(map(os.path.realpath, includes)) for includes in builds] == [
        [os.path.realpath("system/include")]
    ] * is_confirmed


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"driver": "missing"}, "--cuda 13"),
        ({"cuda": 11080}, "update the driver"),
        ({"CXX": "no-such-c++"}, "install g++"),
    ],
)
def test_setup_reports_unmet_prerequisites(mock_machine, state, message):
    mock_machine(pycuda=None, **state)
    assert message in run_cli("setup --yes", status=1).stderr


@pytest.mark.parametrize("state", [{"driver": "missing"}, {"driver": "empty"}, {"cuda": 12080}])
def test_wsl_hint_installs_driver_in_windows(mock_machine, monkeypatch, state):
    mock_machine(**state)
    monkeypatch.setattr(os, "uname", lambda: types.SimpleNamespace(release="6.6.87.2-microsoft-standard-WSL2"))
    (problem,) = query_devices()["problems"]
    assert ("in Windows" in problem["fix"], "ubuntu-drivers" in problem["fix"]) == (True, False)


def test_pycuda_uses_driver_outside_loader_path(working_directory):
    """This is the situation on WSL. The mock PyCUDA, like the real one, loads the driver by its soname."""
    Path("wsl").mkdir(), Path("pycuda").mkdir()
    build = [COMPILER, "-shared", "-fPIC", "-xc++", "-", "-Wl,-soname,libcuda.so.1", "-o", "wsl/libcuda.so.1"]
    subprocess.run(build, input=MOCK_DRIVER_SOURCE.encode(), check=True)
    Path("pycuda/__init__.py").touch()
    Path("pycuda/driver.py").write_text("import ctypes; print(ctypes.CDLL('libcuda.so.1').cuDriverGetVersion.__name__)")
    script = f"""
from cudatool.backends.cuda import libcuda
libcuda.DRIVER_PATH = "{working_directory}/wsl/libcuda.so.1"
from cudatool.backends.cuda.installation import Installation
print(Installation().find_pycuda_problem())
"""
    result = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, env=create_environment(VERSION="13000")
    )
    assert result.stdout.split() == [b"cuDriverGetVersion", b"None"], result.stderr


MOCK_NVRTC_SOURCE = """
#include <cstddef>
extern "C" {
int nvrtcVersion(int* major, int* minor) { return *major = 13, *minor = 1, 0; }
int nvrtcGetNumSupportedArchs(int* count) { return *count = 1, 0; }
int nvrtcGetSupportedArchs(int* architectures) { return *architectures = 90, 0; }
int nvrtcCreateProgram() { return 0; }
int nvrtcCompileProgram() { return 0; }
int nvrtcGetProgramLogSize(void*, size_t* size) { return *size = 1, 0; }
int nvrtcGetProgramLog() { return 0; }
int nvrtcGetCUBINSize(void*, size_t* size) { return *size = 1, 0; }
int nvrtcGetCUBIN() { return 0; }
}
"""


def inject_nvcc_failure(script):
    """Make the mock nvcc `script` fail to compile until a file named `fixed` exists."""
    error = "mathcalls.h(206): error: exception specification is incompatible"
    with script.open("a") as stream:
        stream.write(f'[ "$1" != --cubin -o -e "{Path.cwd()}/fixed" ] || {{ echo "{error}" >&2; exit 2; }}\n')


def test_failing_nvcc_is_skipped_until_it_compiles(mock_machine, working_directory):
    mock_machine(CUDA_HOME=working_directory / "elsewhere")
    inject_nvcc_failure(working_directory / "system/bin/nvcc")
    (problem,) = query_devices()["problems"]
    assert (problem["code"], "mathcalls.h(206)" in problem["cause"]) == ("nvcc_fails", True)
    assert "nvrtc" in run_cli("setup --dry-run").stderr
    working_nvcc = create_toolkit("elsewhere", "13.2")
    assert query_devices()["nvcc"] == str(working_nvcc)
    Path("fixed").touch()
    assert query_devices()["nvcc"] == str(working_directory / "system/bin/nvcc")


@pytest.mark.parametrize("directory", ["system/lib64", "site/nvidia/cu13/lib", "site/cudatool-cuda/nvidia/cu13/lib"])
def test_nvrtc_fallback_is_selected_and_cached(mock_machine, working_directory, monkeypatch, directory):
    Path(directory).mkdir(parents=True)
    build = [COMPILER, "-shared", "-fPIC", "-xc++", "-", "-o", f"{directory}/libnvrtc.so.13"]
    subprocess.run(build, input=MOCK_NVRTC_SOURCE.encode(), check=True)
    mock_machine()
    inject_nvcc_failure(working_directory / "system/bin/nvcc")
    record = query_devices()
    assert (record["ready"], record["nvcc_version"]) == (True, "13.1")
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: pytest.fail("a compiler was started"))
    assert str(installation.Installation().toolkit.nvcc) == record["nvcc"]


def create_wheel(name, version, files=(), dependencies=()):
    stem = f"{name.replace('-', '_')}-{version}"
    extras = "".join(f"Provides-Extra: {extra}\n" for extra in re.findall(r"extra == '(\w+)'", str(dependencies)))
    requirements = "".join(f"Requires-Dist: {requirement}\n" for requirement in dependencies)
    Path("index").mkdir(exist_ok=True)
    with zipfile.ZipFile(path := Path(f"index/{stem}-py3-none-any.whl").absolute(), "w") as archive:
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{extras}{requirements}"
        archive.writestr(f"{stem}.dist-info/METADATA", metadata)
        archive.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{stem}.dist-info/RECORD", "")
        for file in files:
            archive.writestr(file, version)
    return path


@pytest.mark.parametrize(
    ("state", "name"), [({}, "nvidia-nvjpeg==13.*"), ({"cuda": 12080}, "nvjpeg-cu12"), ({"arch": 61}, "nvjpeg-cu12")]
)
def test_setup_installs_compatible_nvjpeg(mock_machine, state, name):
    mock_machine(**state)
    assert "nvjpeg" not in run_cli("setup --dry-run").stderr
    assert name in run_cli("setup --dry-run --codec gpu").stderr
    (library := Path("site/cudatool-nvjpeg/nvidia/cu13/lib/libnvjpeg.so.13")).parent.mkdir(parents=True)
    library.touch()
    assert (name in run_cli("setup --dry-run --codec gpu").stderr) == bool(state)


@pytest.mark.parametrize(("minor_version", "is_replaced"), [(0, True), (1, False), (4, False)])
def test_setup_replaces_nvjpeg_without_chroma_interpolation(mock_machine, minor_version, is_replaced):
    mock_machine(cuda=12080)
    (library := Path("site/cudatool-nvjpeg/nvidia/nvjpeg/lib/libnvjpeg.so.12")).parent.mkdir(parents=True)
    source = (
        f'extern "C" int nvjpegGetProperty(int type, int* value) {{ *value = type ? {minor_version} : 12; return 0; }}'
    )
    subprocess.run(
        ["g++", "-shared", "-x", "c++", "-", "-o", library],
        input=source,
        text=True,
        check=True,
        env={"PATH": os.defpath},
    )
    assert ("nvidia-nvjpeg-cu12>=12.1" in run_cli("setup --dry-run --codec gpu").stderr) == is_replaced


needs_pip = pytest.mark.skipif(not setup.find_spec("pip"), reason="no pip")


@needs_pip
@pytest.mark.parametrize("packages", ["site", "user"])
def test_wheels_have_matching_versions_and_are_isolated_from_pytorch(
    mock_machine, working_directory, monkeypatch, packages
):
    mock_machine(pycuda=None, nvcc_version=None, PIP_NO_INDEX=1, PIP_FIND_LINKS=working_directory / "index", PIP_USER=1)
    for version in ("13.0", "13.5"):
        create_wheel("nvidia-nvvm", version, ["nvidia/cu13/nvvm/version"])
    headers = ["nvidia/cu13/include/cuda.h", "nvidia/cu13/include/cudaProfiler.h"]
    create_wheel("nvidia-cuda-nvcc", "13.0", headers, ["nvidia-nvvm"])
    create_wheel(
        "cuda-toolkit",
        "13.0",
        dependencies=["nvidia-cuda-nvcc==13.0; extra == 'nvcc'", "nvidia-nvvm==13.0; extra == 'nvvm'"],
    )
    (pytorch_header := working_directory / "site" / headers[0]).parent.mkdir(parents=True)
    pytorch_header.write_text("pinned")
    get_path, access, builds = sysconfig.get_path, os.access, []
    monkeypatch.setattr(
        sysconfig, "get_path", lambda name: working_directory / "site" if name == "platlib" else get_path(name)
    )
    if packages == "user":
        monkeypatch.setattr(os, "access", lambda path, mode: path != working_directory / "site" and access(path, mode))
        monkeypatch.setattr(site, "ENABLE_USER_SITE", True)
        monkeypatch.setattr(site, "USER_SITE", str(working_directory / "user"))
    monkeypatch.setattr(setup, "_build_pycuda", builds.append)
    setup.Installer.from_installation(installation.Installation()).install_components()
    private_prefix = working_directory / packages / "cudatool-cuda/nvidia/cu13"
    assert ((private_prefix / "nvvm/version").read_text(), pytorch_header.read_text(), builds) == (
        "13.0",
        "pinned",
        [[private_prefix / "include"]],
    )


@needs_pip
def test_pycuda_install_does_not_upgrade_packages(working_directory, monkeypatch, capfd):
    for name, value in {"PIP_NO_INDEX": 1, "PIP_FIND_LINKS": working_directory / "index", "PIP_DRY_RUN": 1}.items():
        monkeypatch.setenv(name, str(value))
    create_wheel("click", "999")
    setup.pip.install_pycuda(create_wheel("pycuda", "1", dependencies=["click"]))
    with pytest.raises(DeviceError):
        setup.pip.install_pycuda(create_wheel("pycuda", "2", dependencies=["click>=999"]))
    assert "conflict" in capfd.readouterr().err


@needs_pip
@pytest.mark.parametrize(
    ("variable", "configured", "is_managed"),
    [("", "no", True), ("1", "no", False), ("", "true", False), ("0", "1", True)],
)
def test_externally_managed_python_respects_pip_override(
    working_directory, monkeypatch, variable, configured, is_managed
):
    Path("EXTERNALLY-MANAGED").touch()
    Path("pip.conf").write_text(f"[global]\nbreak-system-packages = {configured}\n")
    monkeypatch.setenv("PIP_CONFIG_FILE", "pip.conf")
    monkeypatch.setenv("PIP_BREAK_SYSTEM_PACKAGES", variable)
    monkeypatch.setattr(sys, "prefix", sys.base_prefix)
    monkeypatch.setattr(sysconfig, "get_path", lambda name: working_directory)
    assert setup.pip.is_externally_managed() == is_managed
