"""Builds and runs a user's CUDA program that has a `main` function, on a GPU or on the simulator."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from cudatool.backends.counters import LaunchCounts
from cudatool.backends.cuda import executable
from cudatool.core import diagnostics
from cudatool.core.errors import DeviceUnavailableError, InputError
from cudatool.core.faults import Fault
from cudatool.execution.device_selection import parse_gpu_index
from cudatool.frontend.source.program_sources import ProgramSources
from cudatool.simulator import executable as simulator_executable

SCHEMA = 1


@dataclass
class ProgramReport:
    """The result of `cudatool run`."""

    device: str
    return_code: int = 1
    """The program's exit status, or the negated number of the signal that terminated it."""
    error: str | None = None
    faults: list[Fault] = field(default_factory=list)
    warnings: list[Fault] = field(default_factory=list)
    launches: list[LaunchCounts] = field(default_factory=list)

    @property
    def exit_status(self) -> int:
        """The exit status of the command, with a shell's convention for signals."""
        if self.faults:
            return 1
        return self.return_code if self.return_code >= 0 else 128 - self.return_code

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON record for `--report`. Only the simulator lists launches."""
        record = {"schema": SCHEMA, "device": self.device, "exit": self.exit_status, "error": self.error}
        problems = {"faults": [*map(Fault.to_dict, self.faults)], "warnings": [*map(Fault.to_dict, self.warnings)]}
        launches = [
            {"kernel": launch.kernel, "grid": launch.grid, "block": launch.block}
            | {"shared_bytes": launch.dynamic_shared_bytes, "static_shared_bytes": launch.static_shared_bytes}
            for launch in self.launches
        ]
        return record | problems | ({"launches": launches} if self.device == "sim" else {})


def run_program(
    program: ProgramSources, arguments: Sequence[str], device_name: str, timeout: float | None, record_launches: bool
) -> ProgramReport:
    """Build and run `program`. A compile error is returned in the report's `error`.

    Raise `DeviceUnavailableError` if `device_name` selects a GPU that is unusable; `auto` falls back to the simulator.
    """
    report, device_index, compiler = ProgramReport("sim"), parse_gpu_index(device_name), None
    if device_name != "sim":
        try:
            compiler, report.device = executable.find_compiler(device_index), "cuda"
        except DeviceUnavailableError as error:
            if device_name != "auto":
                raise DeviceUnavailableError(f"{error}. --device sim works without a GPU or nvcc") from None
            diagnostics.emit_note(f"running on the simulator: {str(error).splitlines()[0]}")
    try:
        if compiler:
            binary = executable.build_executable(program, *compiler)
            report.return_code, report.faults = executable.run_executable(
                binary, [program.name, *arguments], device_index, timeout
            )
        else:
            report.return_code, result = simulator_executable.simulate_program(
                program, arguments, timeout, record_launches
            )
            report.faults, report.warnings, report.launches = result.faults, result.warnings, result.launches
    except InputError as error:
        report.error = str(error)
    return report
