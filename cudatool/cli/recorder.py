"""Writes each job's report to the `--timings` log, to stdout as JSON, and to stderr as a summary."""

import math
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar

import cudatool
from cudatool.cli.console import print_stderr, print_stdout
from cudatool.core.geometry import format_shape
from cudatool.core.report import ArrayInfo, Report
from cudatool.io.atomic import check_distinct_files
from cudatool.io.reader import split_input_argument
from cudatool.io.timings import TimingsLog


class ReportRecorder:
    """Writes reports to the destinations that a command's options select."""

    is_server: ClassVar[bool] = False
    """The server process sets this, so that its reports have `options.server`."""

    def __init__(self, params: Mapping[str, Any], inputs: Iterable[str], outputs: Iterable[str | None]) -> None:
        """Raise `UsageError` if one file has two roles among the log, the `--source`, `inputs` and `outputs`."""
        log_role, source = {"the --timings log": params["timings"]}, params["source"]
        if source:
            from cudatool.frontend.source.kernels import split_kernel_name

            source = str(split_kernel_name(source)[0])
        if params["timings"] or source:
            for output in outputs:
                check_distinct_files(log_role | {"the output": output}, [("the --source", source)])
            check_distinct_files(log_role, (("an input", split_input_argument(path)[0]) for path in inputs))
        self._params = params
        self._log = TimingsLog(params["timings"]) if params["timings"] else None

    @contextmanager
    def track_job(self, report: Report) -> Iterator[None]:
        """Time a command's only job and record `report`, even on failure. On success, also print a summary."""
        report.ms.startup = report.ms.total = (time.perf_counter() - cudatool.IMPORTED_AT) * 1e3
        try:
            with report.ms.time_stage("total"):
                yield
        except BrokenPipeError:  # A reader that closes stdout early does not make the job fail.
            raise
        except BaseException as error:
            report.mark_failed(error)
            raise
        finally:
            self.write_report(report)
        if "on_report" in self._params:  # `profile` prints its own output instead of the summary.
            self._params["on_report"](report)
        elif not self._params["quiet"]:
            print_stderr(_format_summary(report))

    def write_report(self, report: Report) -> None:
        """Append `report` to the `--timings` log, and print it if `--json` is set."""
        if self.is_server:
            report.options["server"] = True
        try:
            if self._log:
                self._log.append(report)
        finally:
            if self._params["as_json"]:
                print_stdout(report.to_json())


def _format_summary(report: Report) -> str:
    inputs = " and ".join(map(_format_array_info, report.inputs))
    if report.op == "launch":
        named_inputs = zip(report.options["arrays"], report.inputs, strict=True)
        inputs = ", ".join(f"{name} = {_format_array_info(info)}" for name, info in named_inputs) or "no arrays"
    lines = [f"{report.op}: {inputs}" + (f" -> {_format_array_info(report.output)}" if report.output.dtype else "")]
    lines.append(f"  device  {report.device} ({report.device_name})")
    if report.block and report.grid:
        route = f" ({report.route})" if report.route else ""
        launches = f", {report.launches} launches" if report.launches > 1 else ""
        block, grid = format_shape(report.block), format_shape(report.grid)
        lines.append(f"  kernel  {report.kernel}{route}, block {block}, grid {grid}{launches}")
    lines.append(f"  speed   {_format_speed(report)}")
    labels = {"kernel": "simulating"} if report.is_simulated else {}
    stages = (f"{labels.get(stage, stage)} {ms:,.1f}" for stage, ms in vars(report.ms).items() if ms >= 0.05)
    lines.append(f"  ms      {', '.join(stages)}")
    if clipped_count := report.options.get("clipped"):
        lines.append(f"  clipped {clipped_count:,} of {math.prod(report.output.shape or ()):,} samples")
    if report.verified:
        lines.append(f"  verified against {'the --expect files' if report.op == 'launch' else 'the CPU reference'}")
    return "\n".join(lines)


def _format_speed(report: Report) -> str:
    if report.is_simulated:
        return "not measured: simulator times do not predict GPU times"
    rates = [(report.gb_per_s, "GB/s"), (report.gflop_per_s, "GFLOP/s")]
    fields = [f"{report.ms.kernel:.4g} ms", *(f"{rate:,.1f} {unit}" for rate, unit in rates if rate)]
    median = f" (median of {report.options['repeat']})" if report.options["repeat"] > 1 else ""
    return f"{', '.join(fields)}{median}"


def _format_array_info(info: ArrayInfo) -> str:
    spec = f"{format_shape(info.shape or ())} {info.dtype}"
    return f"{info.path} ({spec})" if info.path else spec
