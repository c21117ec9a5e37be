"""Runs the jobs of a batch on a thread pool, and decides whether the threads delegate them to worker processes."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import AbstractContextManager

from cudatool.backends.cuda import libcuda
from cudatool.batch.job_runner import JobResult, JobRunner
from cudatool.batch.plan import BatchItem
from cudatool.core.errors import CudatoolError
from cudatool.core.report import Report
from cudatool.core.threads import map_in_threads
from cudatool.io.formats import IMAGE_FORMATS
from cudatool.io.resource_limits import can_map

_MIN_FILES_PER_PROCESS = 4


def run_jobs(jobs: JobRunner, items: Sequence[BatchItem], job_count: int) -> Generator[Report, None, None]:
    """Yield the report of each item, in order, with `job_count` jobs running concurrently.

    After a stop signal or a fatal error, yield the report of every job that completes, and only then raise.
    """

    def stop_runner() -> None:
        jobs.runner.is_stopped = True

    jobs.cancellation.add_callback(stop_runner)
    with jobs.cancellation.defer_signals(), _start_pool(jobs, items, job_count) as results:
        try:
            for result in results:
                if isinstance(result, CudatoolError):
                    jobs.cancellation.cancel(result)
                elif result:
                    yield result
        finally:
            stop_runner()


def _start_pool(
    jobs: JobRunner, items: Sequence[BatchItem], job_count: int
) -> AbstractContextManager[Iterator[JobResult]]:
    runner, device_name = jobs.runner, jobs.runner.settings.device
    if job_count > 1 and len(items) >= _MIN_FILES_PER_PROCESS * job_count:
        # `auto` is known to be the CPU, without waiting for a context, only if there is no driver.
        may_be_cpu = device_name == "cpu" or (device_name == "auto" and not libcuda.get_cuda_version())
        # A compute-bound operation runs in BLAS, which already uses every core.
        uses_cpu = may_be_cpu and not runner.operation.is_compute_bound and not runner.device
        is_offloadable = device_name != "cpu" and items[0].formats <= {*IMAGE_FORMATS} and not runner.settings.source
        if uses_cpu or (is_offloadable and can_map(2**40)):  # the shared buffers would count against `ulimit -v`
            from cudatool.batch.worker_pool import map_in_workers

            return map_in_workers(jobs, items, job_count, uses_device=not uses_cpu)
    return map_in_threads(jobs.run_job, jobs.cancellation.take_until_requested(items), job_count)
