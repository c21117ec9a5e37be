"""This module finds nvcc and NVIDIA's shared libraries, in CUDA toolkits and in Python wheels.

It yields every candidate in the order that docs/install.md documents, so that a caller can skip those that do not
match the driver or the GPU.
"""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

TOOLKIT_WHEEL_DIRECTORY, NVJPEG_WHEEL_DIRECTORY = "cudatool-cuda", "cudatool-nvjpeg"
"""The private subdirectories of site-packages into which `cudatool setup` installs NVIDIA's wheels."""
DEFAULT_TOOLKIT_PATTERNS = ("usr/local/cuda", "usr/local/cuda-*", "opt/cuda", "usr/lib/cuda")


def iter_nvcc_paths() -> Iterator[Path]:
    """Yield each nvcc: from the PATH, then from the toolkit roots, then from wheels."""
    yield from _find_nvcc([None])
    yield from _find_nvcc(root / "bin" for root in _iter_toolkit_roots())
    for root in _get_wheel_roots(TOOLKIT_WHEEL_DIRECTORY):
        yield from _find_nvcc(sorted(root.glob("*/bin")))


def iter_toolkit_libraries(name: str) -> Iterator[Path]:
    """Yield each lib`name`.so.NN that belongs to a toolkit, starting with the toolkits that have an nvcc."""
    nvcc_roots = [nvcc.resolve().parent.parent for nvcc in iter_nvcc_paths()]
    for root in dict.fromkeys([*nvcc_roots, *_iter_toolkit_roots()]):
        for prefix in (*root.glob("targets/*"), root):
            yield from _find_versions(prefix, f"lib*/lib{name}")


def iter_wheel_libraries(name: str, private_directory: str = TOOLKIT_WHEEL_DIRECTORY) -> Iterator[Path]:
    """Yield each lib`name`.so.NN that belongs to a wheel, starting with the wheels in `private_directory`."""
    for root in _get_wheel_roots(private_directory):
        yield from _find_versions(root, f"*/lib/lib{name}")


def _iter_toolkit_roots() -> Iterator[Path]:
    for variable in ("CUDA_HOME", "CUDA_PATH"):
        if root := os.environ.get(variable):
            yield Path(root).absolute()
    for pattern in DEFAULT_TOOLKIT_PATTERNS:
        yield from sorted(Path("/").glob(pattern), reverse=True)
    yield Path(sys.prefix)  # a conda environment that is not activated


def _get_wheel_roots(private_directory: str) -> list[Path]:
    return [
        Path(entry, name, "nvidia") for name in (private_directory, "") for entry in filter(os.path.isabs, sys.path)
    ]


def _find_nvcc(directories: Iterable[Path | None]) -> Iterator[Path]:
    """Yield the nvcc of each directory that has one. None searches the PATH."""
    return (Path(nvcc).absolute() for directory in directories if (nvcc := shutil.which("nvcc", path=directory)))


def _find_versions(directory: Path, pattern: str) -> list[Path]:
    """Return one library per major version, newest first."""
    by_version = {library.suffix: library for library in sorted(directory.glob(f"{pattern}.so.[0-9][0-9]"))}
    return [by_version[suffix] for suffix in sorted(by_version, reverse=True)]
