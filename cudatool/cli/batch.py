"""Implements the `--out-dir` form of an operation's command, which runs it on many files."""

import os
import re
import sys
from collections import Counter
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from cudatool.batch.job_runner import JobRunner, ResumeMode
from cudatool.batch.plan import ARRAY_INPUT_FORMATS, IMAGE_INPUT_FORMATS, BatchPlan
from cudatool.batch.scheduler import run_jobs
from cudatool.cli.console import print_diagnostics, print_stderr, show_progress
from cudatool.cli.recorder import ReportRecorder
from cudatool.core.diagnostics import emit_note
from cudatool.core.errors import InputError, MismatchError, OutputError, UsageError
from cudatool.core.threads import get_core_count
from cudatool.execution.file_job import FileJob, parse_scalar_operand
from cudatool.execution.runner import Runner
from cudatool.io.atomic import is_replaced_by_writing
from cudatool.io.formats import STDIO, parse_format
from cudatool.io.options import build_write_options
from cudatool.io.reader import split_input_argument


def run_batch(runner: Runner, template: FileJob, params: Mapping[str, Any]) -> None:
    """Run a copy of `template` for each input, and print a summary. Raises `click`'s `Exit` if any job failed."""
    if STDIO in params["files"] or params["prints"]:
        raise UsageError("a batch reads and writes files, so - and --print conflict with --out-dir")
    if not params["files"] and params["files_from"] is None:
        raise UsageError("--out-dir needs inputs: files, directories or --files-from")
    if params["skip_existing"] and params["update"]:
        raise UsageError("--skip-existing conflicts with --update")
    operation, second_input = runner.operation, params.get("fixed")
    if len(operation.inputs) > 1 and second_input is None:
        raise UsageError(f"a batch of {operation.name} needs --with {operation.inputs[1]}, its second input")
    is_file = second_input is not None and parse_scalar_operand(operation, second_input) is None
    shared_input_path = split_input_argument(params["fixed"])[0] if is_file else None
    format = params["format"] and parse_format(params["format"])
    plan = BatchPlan(
        output_directory=params["out_dir"],
        input_formats=IMAGE_INPUT_FORMATS if operation.takes_images else ARRAY_INPUT_FORMATS,
        suffix=format and params["format"].lower().removeprefix("."),
        base=params["base"],
        force=params["force"],
        shard=_parse_shard(params["shard"] or "0/1"),
        shared_input_path=shared_input_path,
    )
    items = plan.list_items([*params["files"], *_read_file_list(params["files_from"])], params["timings"])
    existing_targets = {item.target for item in items if is_replaced_by_writing(item.target)}
    resume_mode: ResumeMode = "skip-existing" if params["skip_existing"] else "update" if params["update"] else None
    template = replace(template, write_options=build_write_options(params, format))
    if second_input is not None:
        shared_input = template.read_second_input(operation, second_input) if is_file else None
        template = replace(template, inputs=(second_input,), shared_input=shared_input)
    jobs = JobRunner(runner, template, resume_mode)
    input_paths = [*template.inputs, *(item.source for item in items)]
    recorder = ReportRecorder(params, input_paths, (item.target for item in items))

    runner.load_user_kernel()  # before notes are suppressed
    status_counts: Counter[str] = Counter()
    replaced_count = mismatch_count = cpu_codec_count = clipped_count = 0
    # A note for each file would hide the warnings.
    with print_diagnostics(quiet=True), closing(run_jobs(jobs, items, params["jobs"] or get_core_count())) as reports:
        for report in reports:
            status_counts[report.status] += 1
            mismatch_count += report.verified is False
            if report.status == "done":
                replaced_count += report.output.path in existing_targets
                cpu_codec_count += report.options.get("codec", "gpu") != "gpu"
                clipped_count += report.options.get("clipped", 0)
            if report.error:
                source = report.inputs[0].path
                print_stderr(f"error: {'' if report.error.startswith(f'{source}:') else f'{source}: '}{report.error}")
            try:
                recorder.write_report(report)
            except OutputError as error:  # the other destination still gets the records of the running jobs
                jobs.cancellation.cancel(error)
            if not params["quiet"]:
                with suppress(OSError):  # the terminal was closed
                    show_progress(f"{status_counts.total():,} of {len(items):,} files")
    if replaced_count:
        emit_note(f"replaced {replaced_count:,} of the outputs")
    if clipped_count:
        emit_note(f"clipped {clipped_count:,} samples; `clipped` in the records gives the count for each file")
    if cpu_codec_count:
        emit_note(f"the CPU decoded or encoded {cpu_codec_count:,} of the JPEGs; `codec` in their records says which")
    if status_counts["failed"] or not params["quiet"]:
        print_stderr(", ".join(f"{status_counts[status]} {status}" for status in ("done", "skipped", "failed")))
    if status_counts["failed"]:
        raise click.exceptions.Exit(MismatchError.exit_status if mismatch_count == status_counts["failed"] else 1)


def _parse_shard(text: str) -> tuple[int, int]:
    if (match := re.fullmatch(r"(\d{1,9})/(\d{1,9})", text)) and int(match[1]) < int(match[2]):
        return int(match[1]), int(match[2])
    raise UsageError(f"--shard is {text!r}; it takes I/N, with I from 0 to N-1")


def _read_file_list(path: str | None) -> list[str]:
    """Return the paths in the file `path`, which are separated by NUL if it has any, and otherwise by newlines."""
    if path is None:
        return []
    try:
        content = sys.stdin.buffer.read() if path == STDIO else Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"--files-from {path}: {error.strerror}") from None
    if content.startswith((b"\xff\xfe", b"\xfe\xff")):  # as PowerShell writes it
        content = content.decode("utf-16", "replace").encode()
    names = content.split(b"\0") if b"\0" in content else content.removeprefix(b"\xef\xbb\xbf").splitlines()
    return [f"./{STDIO}" if name == b"-" else os.fsdecode(name) for name in names if name]
