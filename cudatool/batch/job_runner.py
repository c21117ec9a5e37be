"""Runs the job of one file of a batch, in a thread or in a worker process, and turns its outcome into a result."""

import itertools
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from cudatool.batch.cancellation import Cancellation
from cudatool.batch.plan import BatchItem
from cudatool.core.errors import CudatoolError, DeviceUnavailableError, OutputError, UsageError
from cudatool.core.report import Report
from cudatool.execution.file_job import FileJob
from cudatool.execution.runner import Runner
from cudatool.io.formats import find_format, get_suffix
from cudatool.io.reader import split_input_argument

ResumeMode = Literal["skip-existing", "update"] | None
JobResult = Report | CudatoolError | None
"""A report, an error that stops the batch, or None for a canceled job, which has written nothing."""


@dataclass(frozen=True)
class JobRunner:
    """The state that all jobs of a batch share."""

    runner: Runner
    template: FileJob
    """Every job is a copy of this one, with the item's first input and output added."""
    resume_mode: ResumeMode
    cancellation: Cancellation = field(default_factory=Cancellation)

    def run_job(self, item: BatchItem, action: Callable[[FileJob, Report], None] | None = None) -> JobResult:
        """Run the job of `item`, unless `resume_mode` skips it. `action` is called instead of `FileJob.run`."""
        format = find_format(get_suffix(item.target))
        job = replace(self.template, inputs=(item.source, *self.template.inputs), output=item.target, format=format)
        report = job.create_report(self.runner.operation.name)
        if self._should_skip(item):
            report.status = "skipped"
            return report

        def start_job() -> None:
            _create_directory(Path(item.target).parent)
            if action:
                action(job, report)
            else:
                job.run(self.runner, report)

        return self.run_step(item, report, start_job)

    def run_step(self, item: BatchItem, report: Report, step: Callable[[], None]) -> JobResult:
        """Call `step`, a part of the job of `item`, and handle its errors and its cancellation."""
        # Signal handlers run only in the main thread, where they can interrupt a job just after its final rename.
        is_main_thread = threading.current_thread() is threading.main_thread()
        previous_inode = _get_inode(item.target) if is_main_thread else None
        try:
            try:
                if is_main_thread:
                    self.cancellation.is_interruptible = True
                if self.cancellation.is_requested:
                    return None
                with report.ms.time_stage("total"):
                    step()
            finally:
                if is_main_thread:
                    self.cancellation.is_interruptible = False
        except KeyboardInterrupt:
            if not self.cancellation.is_requested:
                raise
            return report if is_main_thread and _get_inode(item.target) != previous_inode else None
        except (UsageError, DeviceUnavailableError) as error:  # every file would fail with the same error
            return error
        except (CudatoolError, MemoryError, BrokenPipeError) as error:
            report.mark_failed(error)
        return report

    def _should_skip(self, item: BatchItem) -> bool:
        if self.resume_mode:
            with suppress(OSError):
                output_mtime = Path(item.target).stat().st_mtime_ns
                input_paths = (item.source, *self.template.inputs * bool(self.template.shared_input))
                input_mtimes = (Path(split_input_argument(path)[0]).stat().st_mtime_ns for path in input_paths)
                return self.resume_mode == "skip-existing" or output_mtime >= max(input_mtimes)
        return False


def _get_inode(path: str) -> int | None:
    try:
        return Path(path).stat().st_ino
    except OSError:
        return None


def _create_directory(directory: Path) -> None:
    try:
        # `parents=True` is recursive, and would overflow the stack in a very deep tree.
        for path in reversed([*itertools.takewhile(lambda path: not path.is_dir(), (directory, *directory.parents))]):
            path.mkdir(exist_ok=True)
    except OSError as error:
        raise OutputError(f"{directory}: cannot create this directory: {error.strerror}") from None
