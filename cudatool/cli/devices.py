"""Defines the `devices` command, which reports the GPUs and the state of the CUDA installation."""

import json
from typing import Any

import click

from cudatool.cli import options
from cudatool.cli.console import format_table, print_stdout
from cudatool.core.geometry import format_shape, format_version


@click.command()
@click.option("--device", metavar="cuda[:N]", help="Check this GPU. Default: CUDATOOL_DEVICE, or cuda:0.")
@options.JSON
def devices(device: str | None, as_json: bool) -> None:
    """Show the GPUs, the CUDA software, and each installation problem with its fix.

    \b
    Examples:
      cudatool devices
      cudatool devices --device cuda:1 --json
    """
    from cudatool.execution.device_selection import parse_device, parse_gpu_index

    record = _probe_installation(parse_gpu_index(parse_device(device)))
    print_stdout(json.dumps(record) if as_json else _format_record(record))


def _probe_installation(device_index: int) -> dict[str, Any]:
    """Return the `--json` record, with the problems of the GPU at `device_index`."""
    from contextlib import suppress
    from dataclasses import asdict
    from importlib import metadata

    from cudatool.backends.compiler.cache import get_cache_directory
    from cudatool.backends.cuda import libcuda
    from cudatool.backends.cuda.installation import Installation
    from cudatool.core.errors import DeviceUnavailableError
    from cudatool.simulator.toolchain import find_host_compiler

    installation = Installation(device_index, probe_policy="again")
    problems, toolkit = list(installation.iter_problems()), installation.toolkit
    record: dict[str, Any] = {
        "ready": not problems,
        "gpus": [
            {"index": index, "name": gpu.name, "memory_bytes": gpu.memory_bytes}
            | {name: limit for name, limit in asdict(gpu.limits).items() if name not in ("toolkit", "is_geforce")}
            for index, gpu in enumerate(installation.gpus)
        ],
        "driver": libcuda.get_driver_version() if installation.cuda_version else None,
        "cuda": format_version(installation.cuda_version) if installation.cuda_version else None,
        "nvcc": toolkit and str(toolkit.nvcc),
        "nvcc_version": toolkit and format_version(toolkit.version),
        **dict.fromkeys(("pycuda", "simulator", "cache")),
        "problems": list(map(asdict, problems)),
    }
    with suppress(metadata.PackageNotFoundError):
        record["pycuda"] = metadata.version("pycuda")
    with suppress(DeviceUnavailableError):
        record["simulator"] = str(find_host_compiler())
    with suppress(RuntimeError):  # The user has no home directory.
        record["cache"] = str(get_cache_directory())
    return record


def _format_record(record: dict[str, Any]) -> str:
    from cudatool.core.arrays import format_bytes

    gpu_rows = [
        [
            *(f"cuda:{gpu['index']}", gpu["name"], f"sm_{gpu['architecture']}", format_bytes(gpu["memory_bytes"])),
            *(gpu["multiprocessors"], gpu["threads"], format_shape(gpu["block"]), format_shape(gpu["grid"])),
            format_bytes(gpu["shared_bytes"]),
        ]
        for gpu in record["gpus"]
    ]
    header = ["device", "name", "arch", "memory", "SMs", "threads", "max block", "max grid", "shared"]
    components = {
        "driver": record["driver"] and f"{record['driver']}, for CUDA up to {record['cuda']}",
        "nvcc": record["nvcc"] and f"{record['nvcc_version']}, {record['nvcc']}",
        "PyCUDA": record["pycuda"],
        "simulator": record["simulator"] or "none; it needs g++",
        "cache": record["cache"],
    }
    problem_texts = [f"problem    {problem['cause']}\n  fix      {problem['fix']}" for problem in record["problems"]]
    paragraphs = [
        format_table(header, gpu_rows) if gpu_rows else "",
        "\n".join(f"{name:<11}{value or 'none'}" for name, value in components.items()),
        "\n".join(problem_texts) or "The GPU is ready.",
    ]
    return "\n\n".join(filter(None, paragraphs))
