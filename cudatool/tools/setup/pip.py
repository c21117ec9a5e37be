"""Runs pip without changing any installed package."""

import os
import re
import shlex
import shutil
import site
import subprocess
import sys
import sysconfig
import tempfile
from importlib import metadata
from pathlib import Path

from cudatool.backends.discovery import TOOLKIT_WHEEL_DIRECTORY
from cudatool.core.errors import DeviceError

_PIP = (sys.executable, "-m", "pip", "--disable-pip-version-check", "--no-input")
_TRUE_VALUES = ("y", "yes", "t", "true", "on", "1")
# pip rejects the entire constraints file if one version violates PEP 440, as some system packages do.
_VERSION = re.compile(r"(\d+!)?\d+(\.\d+)*((a|b|rc)\d+)?(\.post\d+)?(\.dev\d+)?(\+[a-z\d.]+)?")


def is_externally_managed() -> bool:
    """Return whether the system manages this Python (PEP 668) and pip is not configured to override that."""
    if sys.prefix != sys.base_prefix or not Path(sysconfig.get_path("stdlib"), "EXTERNALLY-MANAGED").exists():
        return False
    if not (override := os.environ.get("PIP_BREAK_SYSTEM_PACKAGES")):
        settings = subprocess.run([*_PIP, "config", "list"], capture_output=True, text=True).stdout
        override = ["no", *re.findall(r"^(?:global|install)\.break-system-packages='(\w+)'", settings, re.M)][-1]
    return override.lower() not in _TRUE_VALUES


def get_wheel_directory(name: str = TOOLKIT_WHEEL_DIRECTORY) -> Path:
    """Return the directory `name` in the environment's site-packages, or in the user's if that is read-only."""
    site_packages = Path(sysconfig.get_path("platlib"))
    nearest_existing = next(directory for directory in (site_packages, *site_packages.parents) if directory.exists())
    is_writable = os.access(nearest_existing, os.W_OK)
    return Path(site_packages if is_writable or not site.ENABLE_USER_SITE else site.getusersitepackages(), name)


def install_isolated(requirement: str, directory: Path) -> None:
    """Replace `directory` with `requirement` and its dependencies, independently of the versions that PyTorch pins."""
    try:
        directory.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".cudatool-", dir=directory.parent) as temporary_directory:
            target = Path(temporary_directory, "wheels")
            run_pip("install", "--no-user", "--no-warn-conflicts", "--target", str(target), requirement)
            shutil.rmtree(directory, ignore_errors=True)
            target.rename(directory)
    except OSError as error:
        raise DeviceError(f"{directory} cannot be written ({error.strerror}); use a `python3 -m venv`") from None


def install_pycuda(source: Path) -> None:
    """Install PyCUDA and its missing dependencies. Raise `DeviceError` instead of changing an installed package."""
    pins: dict[str, str] = {}
    for distribution in metadata.distributions():
        if (name := distribution.name) and _VERSION.fullmatch(distribution.version or ""):
            pins.setdefault(re.sub(r"[-_.]+", "-", name).lower(), distribution.version)  # the first is the one imported
    constraints = source.with_name("installed.txt")
    constraints.write_text("".join(f"{name}=={version}\n" for name, version in pins.items() if name != "pycuda"))
    run_pip("install", "--constraint", str(constraints), str(source))


def run_pip(*arguments: str) -> None:
    run_command([*_PIP, "--quiet", *arguments])


def run_command(command: list[str]) -> None:
    """Run `command`, and raise `DeviceError` if it fails."""
    if status := subprocess.run(command, stdin=subprocess.DEVNULL).returncode:
        raise DeviceError(f"`{shlex.join(command)}` failed with status {status}; see its output above")
