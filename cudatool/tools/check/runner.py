"""Runs test cases through the same code as the operation's command."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from cudatool.core import diagnostics
from cudatool.core.errors import (
    DeviceError,
    DeviceUnavailableError,
    MismatchError,
    OutOfDeviceMemoryError,
    ResultOverflowError,
)
from cudatool.core.geometry import format_shape
from cudatool.core.report import Report
from cudatool.execution.device_selection import open_device
from cudatool.execution.runner import Runner
from cudatool.execution.settings import Settings
from cudatool.frontend.binding.user_kernel import UserKernel
from cudatool.ops.generate import generate_inputs
from cudatool.ops.pixels import ARRAY_TRAITS
from cudatool.tools.check.cases import CheckCase


class CaseResult(NamedTuple):
    case: CheckCase
    report: Report
    is_fatal: bool = False
    """No further case should run, because this one timed out or left the GPU unusable."""

    @property
    def has_passed(self) -> bool:
        return self.report.status == "done"

    def to_dict(self) -> dict[str, Any]:
        record, case = self.report.to_dict(), self.case
        launch = {"size": [*case.size], "block": [*case.block], "options": dict(case.options)}
        return launch | {"passed": self.has_passed, "faults": record["faults"], "error": record["error"]}


@dataclass
class CaseRunner:
    kernel: UserKernel
    settings: Settings
    """Settings that select `kernel`, and a device other than `auto`."""
    messages: dict[str, tuple[diagnostics.Level, str]] = field(default_factory=dict)
    """The first diagnostic for each source line, since most cases repeat it."""

    def run_cases(self, cases: Sequence[CheckCase]) -> Iterator[CaseResult]:
        for index, case in enumerate(cases):
            diagnostics.emit_progress(f"case {index + 1} of {len(cases)}: {format_shape(case.size)}")
            yield (result := self.run_case(case))
            if result.is_fatal:
                return

    def run_case(self, case: CheckCase) -> CaseResult:
        operation, settings = self.kernel.operation, replace(self.settings, block=case.block)
        runner, report = Runner(operation, case.options, settings), Report(op=operation.name)
        options = {**self.kernel.hard_coded_options, **case.options}
        inputs = generate_inputs(operation, case.size, settings.dtype, 0, **options)
        try:
            with diagnostics.redirect_diagnostics(self._record_message):
                runner.compute_result(runner.create_problem(inputs, report, ARRAY_TRAITS), inputs, report)
        except (DeviceUnavailableError, OutOfDeviceMemoryError):
            raise
        except (DeviceError, MismatchError, ResultOverflowError) as error:
            report.mark_failed(error)
            is_timeout = any(fault.kind == "timeout" for fault in report.faults)
            return CaseResult(case, report, is_timeout or not self._is_device_usable())
        return CaseResult(case, report)

    def _is_device_usable(self) -> bool:
        """Return False after a sticky error, such as an illegal address, which fails every later CUDA call."""
        device = open_device(self.settings.device)
        try:
            with device.activate():
                device.synchronize()
        except DeviceError:
            return False
        return True

    def _record_message(self, level: diagnostics.Level, message: str) -> None:
        if level != "progress":
            self.messages.setdefault(message.partition(": ")[0], (level, message))

    def is_fixed_by(self, case: CheckCase, kernel: UserKernel) -> bool:
        """Return whether `case` passes with a modified `kernel`, and discard its diagnostics."""
        return CaseRunner(kernel, replace(self.settings, user_kernel=kernel)).run_case(case).has_passed

    def format_command(self, case: CheckCase) -> str:
        """Return a command line that reproduces `case`."""
        kernel, settings, block = self.kernel, self.settings, case.block
        argv = ["cudatool", kernel.operation.name, "--source", kernel.request.source, *kernel.request.format_flags()]
        argv += ["--size", format_shape(case.size), "--block", str(block).removesuffix("x1").removesuffix("x1")]
        options = {
            **case.options,
            "dtype": None if kernel.binding else settings.dtype,
            "atol": settings.atol,
            "rtol": settings.rtol,
            "kernel": None if kernel.replaced_variant == "naive" else kernel.replaced_variant,
            "device": settings.device,
        }
        for name, value in options.items():
            argv += [] if value is None else [f"--{name.replace('_', '-')}", *[str(value)] * (value is not True)]
        return shlex.join(argv)
