"""The function `launch`, which runs any kernel of a CUDA file."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cudatool.api.placement import convert_to_host_array, find_common_device, unwrap_result
from cudatool.core import diagnostics
from cudatool.core.errors import UsageError
from cudatool.core.geometry import Extents
from cudatool.core.report import Report
from cudatool.execution.array_interop import find_array_device, import_device_array
from cudatool.execution.launch.job import LaunchJob
from cudatool.execution.launch.request import LaunchRequest
from cudatool.frontend.binding.request import convert_to_strings
from cudatool.io.document import ReadOptions

Path = str | os.PathLike[str]


@dataclass(frozen=True)
class LaunchResult:
    """The return value of `launch`."""

    arrays: dict[str, Any]
    """Each array after the launch, by name. They are `DeviceArray`s if an argument was on a device."""
    report: Report


def launch(
    path: Path,
    arguments: Mapping[str, Any] | None = None,
    kernel: str | None = None,
    *,
    block: Extents | None = None,
    grid: Extents | None = None,
    size: Extents | None = None,
    shared: int = 0,
    device: str | None = None,
    includes: Path | Sequence[Path] = (),
    defines: str | Sequence[str] | Mapping[str, object] = (),
    repeat: int | None = None,
    seed: int = 0,
) -> LaunchResult:
    """Run one kernel of the file `path` on copies of `arguments`: arrays, numbers, or text as on the command line.

    The keywords are the options of `cudatool launch`. Raises `KernelFault` if the kernel faults.
    """
    if not isinstance(arguments := {} if arguments is None else arguments, Mapping):
        raise UsageError('`arguments` must be a mapping by name, as in {"a": a, "n": 100}')
    values = {name: unwrap_result(value) for name, value in arguments.items()}
    devices = {name: find_array_device(value) for name, value in values.items()}
    common_device = find_common_device(devices.values(), device)
    request = LaunchRequest.parse(
        path,
        kernel=kernel,
        includes=convert_to_strings(includes),
        defines=convert_to_strings(defines),
        device=common_device.kind if common_device else device,
        block=block,
        grid=grid,
        size=size,
        shared=shared,
        repeat=repeat,
        seed=seed,
    )
    values |= {name: _convert_host_argument(value) for name, value in values.items() if not devices[name]}
    with (report := Report(op="launch")).ms.time_stage("total"):
        if common_device:
            with common_device.activate():
                values |= {name: import_device_array(values[name], common_device) for name in values if devices[name]}
                outcome = LaunchJob(request, values, None, report).run_on_device(common_device, ReadOptions())
        else:
            outcome = LaunchJob(request, values, None, report).run(ReadOptions())
    for message in outcome.unwritten_messages.values():
        diagnostics.warn(f"{report.kernel}: {message}")
    return LaunchResult(outcome.arrays, report)


def _convert_host_argument(value: Any) -> Any:
    """A Python number is passed as text, which holds an integer of any size."""
    if isinstance(value, int | float):
        return str(value)
    return value if isinstance(value, str | os.PathLike) else convert_to_host_array(value)
