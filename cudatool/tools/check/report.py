"""Runs `check`, and formats its result as JSON or text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from cudatool.core import diagnostics
from cudatool.core.geometry import format_shape
from cudatool.execution.device_selection import open_device_for_source
from cudatool.execution.runner import Runner
from cudatool.execution.settings import Settings
from cudatool.ops.operation import Operation
from cudatool.tools.check.cases import generate_cases
from cudatool.tools.check.diagnosis import diagnose_failure
from cudatool.tools.check.runner import CaseResult, CaseRunner


@dataclass(frozen=True)
class CheckReport:
    runner: CaseRunner
    results: Sequence[CaseResult]
    cause: str | None

    @property
    def failures(self) -> list[CaseResult]:
        return [result for result in self.results if not result.has_passed]

    def to_dict(self) -> dict[str, Any]:
        return {
            "kernel": self.runner.kernel.name,
            "binding": dict(self.runner.kernel.binding),
            "device": self.runner.settings.device,
            "passed": not self.failures,
            "cause": self.cause,
            "command": self.runner.format_command(self.failures[0].case) if self.failures else None,
            "cases": [result.to_dict() for result in self.results],
        }

    def __str__(self) -> str:
        kernel, count = self.runner.kernel, len(self.results)
        subject = f"{kernel.request.source} as {kernel.operation.name}"
        if not self.failures:
            blocks = ", ".join(dict.fromkeys(str(result.case.block) for result in self.results))
            sizes = " to ".join(dict.fromkeys(format_shape(self.results[index].case.size) for index in (0, -1)))
            return f"passed: {subject}, on {count} case{'s' * (count > 1)} of {sizes}, in blocks of {blocks}"
        smallest = self.failures[0]
        return (
            f"FAILED: {subject}, on {len(self.failures)} of {count} cases. The smallest:\n\n"
            f"  {self.runner.format_command(smallest.case)}\n\n"
            f"{smallest.report.error}\n\n"
            f"Likely cause: {self.cause}."
        )


def check_kernel(operation: Operation, options: Mapping[str, Any], settings: Settings) -> CheckReport:
    """Run all test cases on the user kernel that `settings` names, and diagnose any failure."""
    if settings.device == "auto":
        settings = replace(settings, device=open_device_for_source("auto").kind)
    settings = Runner(operation, options, settings).load_user_kernel()
    assert settings.user_kernel
    runner = CaseRunner(settings.user_kernel, settings)
    results = [*runner.run_cases(generate_cases(settings.user_kernel, settings.block, options))]
    for level, message in runner.messages.values():
        (diagnostics.warn if level == "warning" else diagnostics.emit_note)(message)
    cause = None if all(result.has_passed for result in results) else diagnose_failure(runner, results)
    return CheckReport(runner, results, cause)
