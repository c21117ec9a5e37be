"""Runs one launch end to end: parses the source, selects a device, binds the arguments and collects the arrays."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from cudatool.backends.array import Arena, DeviceArray
from cudatool.backends.protocol import Device
from cudatool.core.arrays import Array
from cudatool.core.errors import DeviceUnavailableError
from cudatool.core.report import ArrayInfo, Report
from cudatool.execution.device_selection import fall_back_to_simulator, open_device_for_source
from cudatool.execution.launch.arguments import ArgumentBinder
from cudatool.execution.launch.launcher import Launcher
from cudatool.execution.launch.request import LaunchRequest
from cudatool.frontend.reflection import create_user_program, resolve_parameter_types
from cudatool.frontend.source.kernels import KernelSource
from cudatool.io.document import Document, ReadOptions


@dataclass(frozen=True)
class LaunchOutputs:
    """The arrays after a launch, by name."""

    arrays: dict[str, Array | DeviceArray]
    unwritten_messages: dict[str, str]
    """A message for each `empty:` array that the kernel did not write completely."""
    sources: dict[str, Document]
    """The contents of each file argument, by path."""


class LaunchJob:
    """Runs one launch. It updates `report` at each stage, so that a failed launch has a partial report."""

    def __init__(
        self, request: LaunchRequest, arguments: Mapping[str, Any], output_names: Collection[str] | None, report: Report
    ) -> None:
        """Parse the source and check the argument names. `output_names` selects the arrays to return; None is all."""
        self._request, self._arguments, self._output_names, self._report = request, arguments, output_names, report
        report.block, report.grid = [*request.block], [*request.grid]
        report.options = {
            "source": str(request.path),
            "shared": request.shared_bytes,
            "repeat": request.repeat or 1,
            "seed": request.seed,
        }
        with report.ms.time_stage("compile"):
            self._source = KernelSource(request.path, request.includes, request.defines)
            self._kernel = self._source.resolve_kernel(request.kernel)
            report.kernel = self._kernel.entry
            self._binder = ArgumentBinder(self._source, self._kernel, arguments, output_names or ())

    def run(self, read_options: ReadOptions) -> LaunchOutputs:
        """Run on the requested device. `auto` falls back to the simulator if the GPU is unavailable."""
        with self._report.ms.time_stage("startup"):
            device = open_device_for_source(self._request.device)
        try:
            return self.run_on_device(device, read_options)
        except DeviceUnavailableError as error:  # A toolkit that the driver does not support fails only on first use.
            if device.is_simulated:
                raise
            return self.run_on_device(fall_back_to_simulator(self._request.device, error), read_options)

    def run_on_device(self, device: Device, read_options: ReadOptions) -> LaunchOutputs:
        """Run on `device`. If any argument is a `DeviceArray`, the results stay on the device."""
        request, report, variables = self._request, self._report, self._binder.variables
        report.device, report.device_name = device.kind, device.name
        program = create_user_program(self._source, self._kernel, [variable.name for variable in variables])
        with device.activate(), Arena(device) as arena:
            with report.ms.time_stage("compile"):
                types = resolve_parameter_types(device, self._source, self._kernel, variables)
            with report.ms.time_stage("read"):
                values = self._binder.bind_values(types, request.seed, read_options)
            launcher = Launcher(arena, program, types, values, report.ms)
            report.options["arrays"] = launcher.array_names
            report.options["scalars"] = {
                name: _encode_scalar(value.array) for name, value in values.items() if name not in launcher.array_names
            }
            report.inputs = [
                ArrayInfo(values[name].path, [*values[name].array.shape], types[name].dtype.name)
                for name in launcher.array_names
            ]
            launcher.run(request)
            report.launches = 1
            names = launcher.array_names if self._output_names is None else self._output_names
            unwritten = {name: message for name in names if (message := launcher.describe_unwritten(name))}
            has_device_arguments = any(isinstance(value, DeviceArray) for value in self._arguments.values())
            get_array = launcher.copy_array if has_device_arguments else launcher.download_array
            arrays = {name: get_array(name) for name in names}
        sources = {value.path: value.document for value in values.values() if value.path and value.document}
        return LaunchOutputs(arrays, unwritten, sources)


def _encode_scalar(array: Any) -> Any:
    """Return `array` as numbers, or as a string if it holds NaN or infinity, which JSON cannot represent."""
    return array.tolist() if np.isfinite(array).all() else str(array)
