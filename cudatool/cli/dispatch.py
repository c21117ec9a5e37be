"""Validates the arguments of an operation's command, and runs it as a single job or as a batch."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from cudatool.cli.console import print_diagnostics
from cudatool.cli.options import get_binding_options, get_operation_options
from cudatool.cli.recorder import ReportRecorder
from cudatool.core.errors import InputError, UsageError
from cudatool.core.geometry import parse_size
from cudatool.core.threads import get_core_count
from cudatool.execution.file_job import FileJob
from cudatool.execution.runner import Runner
from cudatool.execution.settings import Settings
from cudatool.io.formats import STDIO, find_format, get_suffix, resolve_output_format
from cudatool.io.options import build_read_options, build_write_options
from cudatool.ops.operation import Operation

_SETTING_NAMES = ("device", "kernel", "block", "tile", "source", "dtype", "atol", "rtol", "repeat", "max_memory")
_BATCH_OPTION_NAMES = ("files_from", "base", "skip_existing", "update", "jobs", "shard")


def dispatch_operation(operation: Operation, params: Mapping[str, Any]) -> None:
    """Run `operation` with the click parameters `params`. Raise `UsageError` if they conflict."""
    is_batch = params["out_dir"] is not None
    has_files = is_batch or bool(params["files"])
    if has_files and (params["size"] is not None or params["seed"] is not None):
        raise UsageError("--size and --seed describe random input, and conflict with input files")
    if "" in params["files"]:
        raise UsageError("a file name is empty")
    if has_files and params.get("window") is not None:
        raise UsageError("--window describes random input, and conflicts with input files")
    with print_diagnostics(params["quiet"]):
        setting_values = {name: params.get(name) for name in _SETTING_NAMES} | get_binding_options(params)
        settings = Settings.parse_options(operation, verify=params["verify"] or not has_files, **setting_values)
        runner = Runner(operation, get_operation_options(operation, params), settings)
        job = FileJob(force=params["force"], image=params["image"], read_options=build_read_options(params))
        if params.get("codec") == "gpu":
            from cudatool.execution.gpu_codec import GpuCodec

            job = replace(job, codec=GpuCodec(runner, (params["jobs"] or get_core_count()) if is_batch else 1))
        if is_batch:
            from cudatool.cli.batch import run_batch

            run_batch(runner, job, params)
        else:
            _run_single_job(runner, _configure_single_job(job, operation, params), params)


def _run_single_job(runner: Runner, job: FileJob, params: Mapping[str, Any]) -> None:
    if params["as_json"] and (job.output in (STDIO, "/dev/stdout") or job.should_print):
        raise UsageError("--json and the result cannot both go to stdout; pass an OUT file, or use --timings")
    recorder = ReportRecorder(params, job.inputs, [job.output, STDIO if job.should_print else None])
    with recorder.track_job(report := job.create_report(runner.operation.name)):
        job.run(runner, report)


def _configure_single_job(job: FileJob, operation: Operation, params: Mapping[str, Any]) -> FileJob:
    """Return `job` with the inputs, the output and the write options that `params` specifies."""
    input_names = " ".join(operation.inputs)
    for name in _BATCH_OPTION_NAMES:
        if params[name] not in (None, False):
            raise UsageError(f"--{name.replace('_', '-')} is a batch option, and needs --out-dir")
    if params.get("fixed") is not None:
        raise UsageError(f"--with is a batch option, and needs --out-dir; for a single job, pass {input_names}")
    files, arity = params["files"], len(operation.inputs)
    inputs, output = files[:arity], files[arity] if len(files) > arity else None
    usage = f"{operation.name} takes {input_names} and then OUT, or no files"
    if len(files) > arity + 1 or 0 < len(inputs) < arity:
        batch_flags = "--out-dir" + f" and --with {operation.inputs[-1]}" * (arity > 1)
        raise UsageError(f"{usage}; {len(files)} given; for a batch, use {batch_flags}")
    if inputs.count(STDIO) > 1:
        raise UsageError("only one input can be - (stdin)")

    if inputs and os.path.isdir(inputs[0]):  # noqa: PTH112 (unlike `Path.is_dir`, it never raises)
        error_type = UsageError if arity == 1 and not find_format(get_suffix(output or "")) else InputError
        batch_args = " ".join(["--out-dir", output or "DIR", *(f"--with {path}" for path in inputs[1:]), inputs[0]])
        raise error_type(f"{inputs[0]} is a directory; for a batch, use {batch_args}")
    if inputs and output is None and operation.takes_images and not (params["prints"] or params["format"]):
        raise UsageError(f"{usage}; OUT is missing (- is stdout)")
    if not inputs and params["format"] and not params["prints"]:
        raise UsageError("--format needs --print or input files, because a job on random input writes no output")
    if output is None and (params["format"] or (inputs and not params["prints"])):
        output = STDIO
    format = resolve_output_format(output or STDIO, params["format"])
    return replace(
        job,
        inputs=inputs,
        output=output,
        format=format,
        size=None if params["size"] is None else parse_size(params["size"]),
        seed=params["seed"] or 0,
        should_print=params["prints"],
        write_options=build_write_options(params, format),
    )
